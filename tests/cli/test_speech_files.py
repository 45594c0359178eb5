"""How `align` and `decode` treat their files: pipes, encodings, advice, and what they may replace."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gtnpy.cli import console

DECODE = "decode misc-goforward.npy --tokens vocab.json"
ALIGN = "align misc-goforward.npy --tokens vocab.json --text transcripts.txt"
LEXICON = "go G O\nforward F O R W A R D\nten T E N\nmètres M E T E R S\n"
MODEL = "\\data\\\nngram 1=4\n\\1-grams:\n-1 go\n-1 forward\n-1 ten\n-1 mètres\n\\end\\\n"
WITH_MODEL = DECODE + " --lexicon lexicon --lm model --closed"


def write_models(encoding):
    Path("lexicon").write_text(LEXICON, encoding)
    Path("model").write_text(MODEL, encoding)


@pytest.fixture
def pipe_in(monkeypatch):
    def pipe(name):
        stream = io.TextIOWrapper(io.BytesIO(Path(name).read_bytes()))
        monkeypatch.setattr(sys, "stdin", stream)

    return pipe


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (ALIGN, "transcripts.txt"),
        (ALIGN, "vocab.json"),
        (WITH_MODEL, "lexicon"),
        (WITH_MODEL, "model"),
        (DECODE + " --ref transcripts.txt", "transcripts.txt"),
    ],
)
def test_an_input_from_a_pipe(run, pipe_in, line, name):
    write_models("utf-8")
    expected = run(line)
    assert expected[0] == 0
    pipe_in(name)
    assert run(line.replace(f" {name}", " -")) == expected


def test_emissions_from_a_pipe(run, pipe_in):
    pipe_in("misc-goforward.npy")
    status, out, _ = run("decode - cards-005.npy --tokens vocab.json")
    assert (status, out.splitlines()[0]) == (0, "stdin GO FORWARD TEN METERS")
    assert "only once" in run("decode - --tokens -")[2]


def test_outputs_to_a_pipe(run):
    pytest.importorskip("matplotlib")
    assert run(ALIGN + " --output -") == run(ALIGN)
    assert "give --output DIR" in run(ALIGN + " --plot -")[2]
    command = [sys.executable, "-m", "gtnpy", *ALIGN.split(), "--plot", "-", "--output", "out"]
    assert subprocess.check_output(command).startswith(b"\x89PNG")
    assert "METERS" in Path("out/misc-goforward.txt").read_text()
    assert not Path("-").exists()


@pytest.mark.parametrize("name", ["misc-goforward.npy", "vocab.json", "transcripts.txt", "lexicon"])
def test_no_output_replaces_an_input(run, name):
    pytest.importorskip("matplotlib")
    write_models("utf-8")
    before = Path(name).read_bytes()
    os.link(name, "misc-goforward.png")
    os.link(name, "misc-goforward.ctm")
    for output in ("--plot {id}.png", "--output . --format ctm"):
        status, out, err = run(f"{ALIGN} --lexicon lexicon {output}")
        assert (status, out) == (1, "")
        assert "would destroy an input" in err
    assert Path(name).read_bytes() == before


def test_results_are_not_appended_to_an_input():
    before = Path("transcripts.txt").read_bytes()
    command = [sys.executable, "-m", "gtnpy", *DECODE.split(), "--ref", "transcripts.txt"]
    with open("transcripts.txt", "ab") as file:
        assert subprocess.run(command, stdout=file, stderr=subprocess.DEVNULL).returncode == 1
    assert Path("transcripts.txt").read_bytes() == before


def test_a_latin_1_word_is_printed_and_the_advice_mends_it(run):
    write_models("latin-1")
    status, out, err = run(WITH_MODEL)
    assert (status, out) == (0, "misc-goforward go forward ten m\ufffdtres\n")
    options = re.findall(r"--[\w-]+", err)
    assert options == ["--lexicon-encoding", "--lm-encoding"]
    mended = run(WITH_MODEL, *(f"{option}=latin-1" for option in options))
    assert mended == (0, "misc-goforward go forward ten mètres\n", "")


@pytest.mark.skipif(sys.platform != "linux", reason="file names must be Unicode")
def test_undecoded_bytes_in_json_and_in_a_plot(run):
    pytest.importorskip("matplotlib")
    shutil.copy("misc-goforward.npy", "caf\udce9.npy")
    Path("text").write_text("go forward ten meters")
    line = "align caf\udce9.npy --tokens vocab.json --text text --format json"
    assert json.loads(run(line)[1])["id"] == "caf\udce9"
    assert run(line + " --output out --plot p.svg") == (0, "", "")
    assert json.loads(Path("out/caf\udce9.json").read_text("utf-8"))["id"] == "caf\udce9"


def test_the_advice_for_an_ambiguous_lexicon_can_be_followed(run):
    Path("lexicon").write_text("go 1 G O\nforward 1 F O R W A R D\n1 1 T E N\nm 1 M E T E R S\n")
    line = DECODE + " --closed --lexicon lexicon"
    probability, token = re.findall(r"--[\w=-]+", run(line)[2])
    assert run(line, probability) == (0, "misc-goforward go forward 1 m\n", "")
    assert "lacks '1'" in run(line, token)[2]


def test_comments_in_a_lexicon(run):
    Path("lexicon").write_text(LEXICON.replace("G O", "G O # x"), "utf-8")
    assert run(DECODE + " --lexicon lexicon")[0] == 1
    assert run(DECODE + " --lexicon lexicon --comments")[0] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--lm-weight nan", "--lm-weight must be finite"),
        ("--unknown-score inf", "--unknown-score must be finite"),
        ("--beam -1", "--beam must"),
        ("--closed", "--closed needs a lexicon"),
        ("--blank 99", "--blank must be from 0 to 32"),
        ("--hotwords r2d2", "--hotwords has 'r2d2'"),
    ],
)
def test_messages_name_options(run, options, message):
    assert run(f"{DECODE} {options}")[2].startswith(f"gtnpy: {message}")


def test_zero_is_named_as_an_option(capsys):
    console.complain('give zero="epsilon", or another zero=')
    assert capsys.readouterr().err == "gtnpy: give --zero epsilon, or another --zero\n"
