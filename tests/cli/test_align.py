import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from gtnpy.speech import Span
from gtnpy.speech.subtitles import srt

ONE = "align librivox-0880.npy --tokens vocab.json --text"
ALL = "align . --tokens vocab.json --text transcripts.txt"
AWKWARD = '"He $w_a^s$ --> <i>an</i> íll disposed 若い man."'


def words_of(printed):
    return [word["text"] for word in json.loads(printed)["words"]]


def test_demo(run):
    status, out, _ = run("demo")
    assert (status, out.count("CTC loss")) == (0, 4)
    assert "1.52  2.08  DISPOSED" in out
    assert "decoded: GO FORWARD TEN METERS" in out


def test_table_ctm_and_json(run):
    assert "librivox-0880     1.52     2.08  " in run(ONE, "transcripts.txt")[1]
    assert "librivox-0880 1 1.520 0.560 DISPOSED " in run(ALL + " --format ctm")[1]
    lines = run(ALL + " --format json --frame-seconds 0.04")[1].splitlines()
    word = json.loads(lines[1])["words"][5]
    assert (len(lines), word["text"], word["start"], word["end_frame"]) == (
        4,
        "DISPOSED",
        3.04,
        104,
    )


@pytest.mark.parametrize(
    "text",
    [
        "He was not\nan ill disposed\n\nyoung man.",
        "\ufeffother-1 x\r\n\r\nlibrivox-0880\tHe was  not an ill disposed young man. \r\n",
    ],
)
def test_one_file_takes_text_with_or_without_an_id(run, folder, text):
    (folder / "t").write_bytes(text.encode())
    assert (
        " ".join(words_of(run(ONE + " t --format json")[1]))
        == "He was not an ill disposed young man."
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("librivox-0881 HE WAS", "give --plain"),
        ("misc-goforward GO FORWARD", "give --plain"),
        ("librivox-0880,HE WAS", "give --plain"),
        ("librivox-0880 HE\nlibrivox-0880 SHE", "line 2: the id 'librivox-0880' has another text"),
        ("\n", "holds no text"),
        ("librivox-0880 " + "HE " * 100, "librivox-0880.npy: text needs 299 frames"),
    ],
)
def test_unusable_text(run, folder, text, message):
    (folder / "t").write_text(text)
    status, out, err = run(ONE, "t")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_an_id_that_is_a_word(run, folder):
    shutil.copy("misc-goforward.npy", "go.npy")
    (folder / "t").write_text("go forward ten meters")
    line = "align go.npy --tokens vocab.json --text t --format json"
    assert "warning: t: 'go' is taken as an id" in run(line)[2]
    assert words_of(run(line, "--plain")[1]) == ["go", "forward", "ten", "meters"]


def test_a_name_with_spaces(run, folder):
    shutil.copy("misc-goforward.npy", "take 2.npy")
    (folder / "t").write_text("take 2 go forward ten meters")
    out = run("align --tokens vocab.json --text t --format ctm", "take 2.npy")[1]
    assert [line.split()[::4] for line in out.splitlines()][:2] == [
        ["take_2", "go"],
        ["take_2", "forward"],
    ]


def test_praatio_reads_the_textgrid(run, folder):
    textgrid = pytest.importorskip("praatio.textgrid")
    (folder / "t").write_text(AWKWARD, "utf-8")
    assert run(ONE + " t --format textgrid --output out") == (0, "", "")
    grid = textgrid.openTextgrid("out/librivox-0880.TextGrid", False, "error")
    words = grid.getTier("words").entries
    assert [word.label for word in words] == AWKWARD.split()
    assert (tuple(words[5]), grid.maxTimestamp) == ((1.52, 2.08, "disposed"), 2.98)


def test_srt_reads_the_subtitles_whatever_the_locale(folder):
    reader = pytest.importorskip("srt")
    (folder / "t").write_text(AWKWARD, "utf-8")
    command = [sys.executable, "-m", "gtnpy", *ONE.split(), "t", "--format", "srt"]
    out = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}).decode()
    (cue,) = reader.parse(out)
    assert cue.content.replace("\u2060", "").split() == AWKWARD.split()
    assert (cue.start.total_seconds(), out.count("-->"), out.count("<i>")) == (0.26, 1, 0)


def test_cues_end_at_sentences_and_pauses():
    spans = [("Yes.", 0, 60), ("No", 62, 70), ("more", 70, 80), ("late", 180_000, 180_010)]
    assert srt([Span(*span, 1.0) for span in spans], 0.02, 180_020) == (
        "1\n00:00:00,000 --> 00:00:01,200\nYes.\n\n"
        "2\n00:00:01,240 --> 00:00:02,240\nNo more\n\n"
        "3\n01:00:00,000 --> 01:00:00,400\nlate\n\n"
    )


def test_a_long_phrase_splits_at_its_longest_silence():
    starts = [0, 50, 100, 170, 220, 270, 320]
    words = [Span(letter, at, at + 45, 1.0) for letter, at in zip("abcdefg", starts, strict=True)]
    assert srt(words, 0.02, 400).splitlines()[2::4] == ["a b c", "d e f g"]


def test_several_utterances_need_several_files(run, folder):
    assert "give --output DIR" in run(ALL + " --format srt")[2]
    assert "needs {id}" in run(ALL + " --plot a.png")[2]
    assert run(ALL + " --format srt --output out") == (0, "", "")
    assert len(list(folder.glob("out/*.srt"))) == 4


def test_the_transcript_is_not_overwritten(run, folder):
    (folder / "librivox-0880.txt").write_text("he was")
    assert "would destroy an input" in run(ONE + " librivox-0880.txt --output .")[2]


def test_plots(run, folder):
    pytest.importorskip("matplotlib")
    (folder / "t").write_text(AWKWARD, "utf-8")
    assert run(ONE + " t --plot p/{id}.svg")[::2] == (0, "")
    assert ">$w_a^s$<" in (folder / "p/librivox-0880.svg").read_text("utf-8")
    np.save("long.npy", np.tile(np.load("misc-goforward.npy"), (40, 1)))
    (folder / "t").write_text("go forward ten meters " * 40)
    assert run("align long.npy --tokens vocab.json --text t --plot long.svg")[::2] == (0, "")
    assert "The whole recording" in (folder / "long.svg").read_text("utf-8")


def test_a_missing_extra(run, monkeypatch):
    for name in ("matplotlib", "matplotlib.backend_bases"):
        monkeypatch.setitem(sys.modules, name, None)
    status, out, err = run(ONE + " transcripts.txt --plot a.png")
    assert (status, out) == (1, "")
    assert "pip install matplotlib" in err
