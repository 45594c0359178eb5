import shutil

import pytest
from reference import arcs_of, make

import gtnpy as gtn

FORMATS = ["gtn", "gtn-text", "openfst", "openfst-text", "k2"]


@pytest.fixture(autouse=True)
def graph(folder):
    gtn.save("g", make([(0, 1, 1, 2, 0.5), (1, 2, 3, 3, -1.5), (1, 1, 2, 1, -1.0)]))


@pytest.mark.parametrize("form", FORMATS)
def test_each_format_is_recognised(run, form):
    assert run(f"convert g other --to {form}") == (0, "", "")
    out = run("info other")[1]
    assert f"format          {form}\n" in out
    assert "useful cycles   yes" in out
    assert run("convert other back --to gtn")[0] == 0
    assert arcs_of(gtn.load("back"))[0] == (0, 1, 1, 2, 0.5)


@pytest.mark.parametrize("data", [b"0 1 2\n1\n", b"", b"\0\1\2", b"some words\n"])
def test_an_unclear_file_names_the_option(run, folder, data):
    (folder / "x").write_bytes(data)
    status, out, err = run("info x g")
    assert (status, "--from" in err, "arcs            3" in out) == (1, True, True)


def test_acceptor_and_label_offset(run, folder):
    (folder / "x").write_text("0 1 1 2\n1 2 2 3\n2\n")
    assert "pass --acceptor for a cost, or --no-acceptor" in run("info x")[2]
    run("convert x y --to gtn-text --acceptor --label-offset 1")
    assert arcs_of(gtn.loadtxt("y")) == [(0, 1, 0, 0, -2.0), (1, 2, 1, 1, -3.0)]
    assert "--label-offset=1" in run("convert y z --to openfst")[2]


@pytest.mark.parametrize("text", ["0 1 a b 0.5\n1\n", "0 1 1 2 0.5\n1\n"])
def test_draw_with_symbols(run, folder, text):
    (folder / "x").write_text(text)
    (folder / "s").write_text("<eps> 0\na 1\nb 2\n")
    assert run("draw x x.dot --isymbols s --osymbols s --label-offset 1") == (0, "", "")
    assert '"a:b/-0.5"' in (folder / "x.dot").read_text()
    if shutil.which("dot"):
        assert run("draw g g.svg") == (0, "", "")
        assert run("draw g g.nonsense")[2].count("\n") == 1
