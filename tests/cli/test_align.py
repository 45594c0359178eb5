import gzip
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from gtnpy.speech import Span, Tokens, align, format_times
from gtnpy.speech.subtitles import srt
from gtnpy.speech.text.words import split_words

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
        ("librivox-0880 " + "HE " * 100, "librivox-0880.npy: the text does not fit the speech"),
        ("Nobody read this aloud in 1984.", "which has 0 of its 5 words"),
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
    praat = pytest.importorskip("praatio.textgrid")
    (folder / "t").write_text(AWKWARD, "utf-8")
    assert run(ONE + " t --format textgrid --output out") == (0, "", "")
    grid = praat.openTextgrid("out/librivox-0880.TextGrid", False, "error")
    words = grid.getTier("words").entries
    assert [word.label for word in words] == AWKWARD.replace("若", "若 ").split()
    assert (tuple(words[5]), grid.maxTimestamp) == ((1.49, 2.11, "disposed"), 2.98)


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
        "1\n00:00:00,000 --> 00:00:01,240\nYes.\n\n"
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


FAULTY = (
    "Go forward ten meters [long pause]\nNobody ever read this aloud.\n"
    + "He was not an ill disposed young man."
)


@pytest.fixture
def faulty(folder):
    """A command whose text has a sentence that nobody says, and lacks the last one."""
    names = ["misc-goforward", "librivox-0880", "cards-005"]
    np.save("three.npy", np.concatenate([np.load(f"{name}.npy") for name in names]))
    (folder / "t").write_text(FAULTY)
    return "align three.npy --tokens vocab.json --text t"


def test_mismatches_in_each_format(run, faulty):
    cards = "EIGHT OF SPADES FOUR OF CLUBS SEVEN OF HEARTS"
    status, table, _ = run(faulty)
    assert (status, table.count("(not spoken)")) == (0, 5)
    assert table.endswith(f"{cards}  (not in the text)\n")
    content = json.loads(run(faulty + " --format json")[1])
    assert [word["spoken"] for word in content["words"]] == [True] * 5 + [False] * 5 + [True] * 8
    assert [span["text"] for span in content["unmatched"]] == [cards]
    rows = [line.split() for line in run(faulty + " --format ctm")[1].splitlines()]
    assert {len(row) for row in rows} == {6}
    assert [row[4] for row in rows[4:6] + rows[-1:]] == ["[long_pause]", "He", "<unk>"]
    subtitles = run(faulty + " --format srt")[1]
    assert "young man." in subtitles and "aloud" not in subtitles


def test_exact_forces_every_word(run, faulty):
    content = json.loads(run(faulty + " --format json --exact")[1])
    assert all(word["spoken"] for word in content["words"]) and content["unmatched"] == []


def test_mismatches_in_a_textgrid(run, faulty):
    praat = pytest.importorskip("praatio.textgrid")
    assert run(faulty + " --format textgrid --output out") == (0, "", "")
    grid = praat.openTextgrid("out/three.TextGrid", False, "error")
    assert [len(tier.entries) for tier in grid.tiers[::2]] == [13, 1]
    assert grid.getTier("unspoken").entries[0].label == "Nobody ever read this aloud."


def test_words_on_one_frame_are_one_interval(folder):
    praat = pytest.importorskip("praatio.textgrid")
    found = align(np.log([[0.1, 0.9]]), "今天", Tokens(["_", "今天"]))
    (folder / "grid").write_text(format_times(found, 0.08, "textgrid"), "utf-8")
    (entry,) = praat.openTextgrid("grid", True, "error").getTier("words").entries
    assert tuple(entry) == (0, 0.08, "今天")


def test_mismatches_in_a_plot(run, folder, faulty):
    pytest.importorskip("matplotlib")
    assert run(faulty + " --plot p.svg")[::2] == (0, "")
    picture = (folder / "p.svg").read_text("utf-8")
    assert (
        ">not spoken: Nobody ever read this aloud.<" in picture and ">not in the text<" in picture
    )
    assert "give --plot -" in run(faulty + " --plot /dev/stdout")[2]


def test_part_of_the_text_or_of_the_speech_is_enough(run, folder, faulty):
    for text in ("go forward ten meters", FAULTY + "\nNobody ever read this aloud." * 50):
        (folder / "t").write_text(text)
        assert run(faulty)[::2] == (0, "")


def test_a_short_wrong_text_fails_by_its_confidence(run, folder):
    np.save("short.npy", np.load("misc-goforward.npy")[:35])
    (folder / "t").write_text("hi")
    status, _, err = run("align short.npy --tokens vocab.json --text t")
    assert status == 1
    assert "mean confidence of 0.0" in err


def test_a_transcript_keeps_its_lines(run, folder):
    """At the start of a sentence, less evidence shows that a word is not spoken."""
    line = "align misc-goforward.npy --tokens vocab.json --text t"
    (folder / "t").write_text("go forward\nWell\nten meters")
    assert "Well  (not spoken)" in run(line)[1]
    (folder / "t").write_text("go forward Well ten meters")
    assert "not spoken" not in run(line)[1]


def test_a_number_need_not_be_an_id(run, folder):
    (folder / "t").write_text("8, of spades four of clubs seven of hearts")
    assert "8,  (wildcard)" in run("align cards-005.npy --tokens vocab.json --text t")[1]


def test_gzipped_emissions(run, folder):
    expected = run(ALL), run(ONE, "transcripts.txt")
    for path in [*folder.glob("*.npy")]:
        path.with_suffix(".npy.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert (run(ALL), run(ONE.replace(".npy", ".npy.gz"), "transcripts.txt")) == expected


def cues(text, frames_a_word):
    words = [
        Span(word.text, i * frames_a_word, (i + 1) * frames_a_word, 1.0, joined=word.joined)
        for i, word in enumerate(split_words(text))
    ]
    blocks = srt(words, 0.02, words[-1].end).split("\n\n")[:-1]
    return [block.splitlines()[2:] for block in blocks]


def test_no_cue_ends_at_a_title_or_is_only_punctuation():
    assert cues("I met Mr. Smith. Ça va ? « Oui ! »", 55) == [
        ["I met Mr. Smith."],
        ["Ça va ?"],
        ["« Oui ! »"],
    ]
    assert cues("one two Dr. No five six", 55) == [["one two"], ["Dr. No five six"]]
    words = [
        Span(text, 100 * i, 100 * i + 60, 1.0)
        for i, text in enumerate(["va", "?", "«", "Oui", "»"])
    ]
    assert srt(words, 0.02, 500).splitlines()[2::4] == ["va ?", "« Oui »"]


def test_cues_in_scripts_without_spaces():
    assert cues("猫" * 20 + "，" + "狗" * 30 + "。", 5) == [
        ["猫" * 20 + "，"],
        ["狗" * 16, "狗" * 14 + "。"],
    ]
    lines = [line for cue in cues("เขา" * 50, 5) for line in cue]
    assert len(lines) > 2 and "".join(lines) == "เขา" * 50
    assert all(line.startswith("เ") for line in lines)
