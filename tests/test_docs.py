"""Runs the examples in the docs, and compares what they print.

A `text` block after a `python` block is its output. In a `console` block, the lines after a
command are its output. A `py` or `sh` block is not run, since it needs a download or a user's files.
"""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import gtnpy
from gtnpy.cli import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]


def check_console(session, capsys):
    before, *commands = re.split(r"^\$ ", session, flags=re.M)
    assert not before, "a console block begins with a command"
    for command in commands:
        line, _, expected = command.partition("\n")
        program, *arguments = shlex.split(line, comments=True)
        assert program == "gtnpy", "other programs go in an sh block"
        assert main(arguments) == 0, line
        printed = capsys.readouterr()
        assert printed.out + printed.err == expected, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch, capsys):
    text = page.read_text("utf-8")
    if "import torch" in text:
        pytest.importorskip("torch")
    if "import jax" in text:
        pytest.importorskip("jax")
    if "import pynini" in text:
        pytest.importorskip("pynini")
    if 'language="en"' in text:
        pytest.importorskip("num2words")
    if "--plot" in text:
        pytest.importorskip("matplotlib")
    if ("gtn.draw(" in text or "$ gtnpy draw" in text) and not shutil.which("dot"):
        pytest.skip("needs Graphviz")
    shutil.copytree(Path(gtnpy.__file__).parent / "data", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    real_gtn = {
        name: sys.modules.pop(name) for name in [*sys.modules] if name.split(".")[0] == "gtn"
    }
    try:
        names = {}
        for language, code, expected in BLOCK.findall(text):
            if language == "console":
                check_console(code, capsys)
            else:
                exec(compile(code, str(page), "exec"), names)
                printed = capsys.readouterr().out
                assert not expected or printed == expected
    finally:
        for name in [name for name in sys.modules if name.split(".")[0] == "gtn"]:
            del sys.modules[name]
        sys.modules.update(real_gtn)


def run_example(name, capsys, monkeypatch, *arguments):
    pytest.importorskip("torch")
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    return [
        float(re.findall(r"[\d.]*\d", line)[-1]) for line in capsys.readouterr().out.splitlines()
    ]


def test_a_new_loss_falls(capsys, monkeypatch):
    losses = run_example("new_loss.py", capsys, monkeypatch)
    assert losses[-1] < losses[0] / 100


def test_a_crf_beats_single_frames(capsys, monkeypatch):
    alone, together = run_example("crf.py", capsys, monkeypatch)
    assert together > alone + 15


def test_lf_mmi_learns_the_words(capsys, monkeypatch):
    before, after = run_example("lf_mmi.py", capsys, monkeypatch)
    assert before < 20 and after > 90


def test_minimum_error_training_lowers_the_errors(capsys, monkeypatch):
    errors = run_example("minimum_error.py", capsys, monkeypatch)
    assert errors[-1] < errors[0] / 2


def test_handwriting_reaches_the_error_rates_that_the_docs_quote(capsys, monkeypatch):
    pytest.importorskip("sklearn")
    page = (ROOT / "docs" / "training.md").read_text("utf-8")
    table = page.partition("| Training | Digits wrong |")[2].partition("\n\n")[0]
    quoted = [float(rate) for rate in re.findall(r"([\d.]+)%", table)]
    # Rounding differs between processors, and training magnifies that to some tenths of a point.
    assert run_example("handwriting.py", capsys, monkeypatch) == pytest.approx(quoted, abs=1.5)


def test_a_type_checker_accepts_the_examples(tmp_path, monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    for page in PAGES:
        blocks = [
            code for kind, code, _ in BLOCK.findall(page.read_text("utf-8")) if kind == "python"
        ]
        (tmp_path / f"{page.stem.replace('-', '_')}_page.py").write_text("".join(blocks), "utf-8")
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("MYPYPATH", str(ROOT))
    monkeypatch.chdir(tmp_path)
    options = "--ignore-missing-imports --follow-imports=silent --allow-redefinition"
    report, _, status = mypy.run([*options.split(), "--check-untyped-defs", "."])
    assert status == 0, report
