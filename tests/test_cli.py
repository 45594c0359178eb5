from gtnpy.cli import main


def test_demo(capsys):
    assert main(["demo"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("CTC loss") == 4
    assert "1.52  2.08  DISPOSED" in printed
