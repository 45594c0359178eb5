import io
import shutil
import tracemalloc
import zipfile

import numpy as np
import pytest

from gtnpy.formats.archives import read_member
from gtnpy.formats.markup import without_markup

DECODE = "decode {} --tokens vocab.json"


@pytest.fixture
def matrices(folder):
    return {path.stem: np.load(path) for path in sorted(folder.glob("*.npy"))}


@pytest.mark.parametrize("count", [1, 2])
def test_npz(run, matrices, threads, count):
    threads(count)
    np.savez_compressed("all.npz", **matrices)
    align = "align {} --tokens vocab.json --text transcripts.txt"
    assert run(align.format("all.npz")) == run(align.format("."))


def test_a_bad_member_or_archive_fails_alone(run, folder, matrices):
    np.savez("a.npz", **{"../up": matrices["misc-goforward"], "pickled": np.array([{}])})
    (folder / "b.npz").write_text("no archive")
    status, _, err = run(DECODE.format("a.npz b.npz") + " --output out")
    assert (
        status == 1
        and "a.npz, pickled: the array holds object" in err
        and "b.npz: this is not" in err
    )
    assert [path.name for path in (folder / "out").iterdir()] == ["_._up.hyp"]


@pytest.mark.parametrize(
    "kind",
    ["FloatMatrix", "DoubleMatrix", "text", "kSpeechFeature", "kTwoByteAuto", "kOneByteAuto"],
)
def test_kaldis_archives(run, folder, matrices, kind):
    kaldi = pytest.importorskip("kaldi_native_io")
    is_compressed = kind.startswith("k")
    name = "CompressedMatrix" if is_compressed else kind.replace("text", "FloatMatrix")
    with getattr(kaldi, name + "Writer")(f"ark,scp{',t' * (kind == 'text')}:a.ark,a.scp") as writer:
        for key, matrix in matrices.items():
            method = [getattr(kaldi.CompressionMethod, kind)] if is_compressed else []
            writer.write(
                key, matrix.astype(float if kind == "DoubleMatrix" else np.float32), *method
            )
    expected = run(DECODE.format("."))
    assert run(DECODE.format("a.ark")) == run(DECODE.format("a.scp")) == expected

    (folder / "cut.ark").write_bytes((folder / "a.ark").read_bytes()[:-40])
    status, out, err = run(DECODE.format("cut.ark"))
    assert (status, out.splitlines()) == (1, expected[1].splitlines()[:3])
    assert "cut.ark: byte" in err and "should begin an id" in err


def test_a_list_runs_no_command(run, folder):
    (folder / "a.scp").write_text("x touch ran |\n")
    assert "commands and ranges are not read" in run(DECODE.format("a.scp"))[2]
    assert not (folder / "ran").exists()


def test_texts_in_a_folder_and_recordings_in_subfolders(run, folder):
    for name in ("corpus/speaker", "texts"):
        (folder / name).mkdir(parents=True)
    shutil.copy("misc-goforward.npy", "corpus/speaker/u1.npy")
    (folder / "texts/u1.TXT").write_text("u1 go forward 10 meters")
    out = run("align corpus --tokens vocab.json --text texts --format ctm")[1]
    assert [line.split()[4] for line in out.splitlines()] == ["go", "forward", "10", "meters"]
    shutil.move("texts/u1.TXT", "corpus/speaker/u1.txt")
    assert (
        "would destroy an input"
        in run("align corpus --tokens vocab.json --output corpus/speaker")[2]
    )


def test_an_archive_on_standard_input(run, folder, matrices, monkeypatch):
    np.savez("all.npz", **matrices)
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO((folder / "all.npz").read_bytes()))
    )
    assert run(DECODE.format("-")) == run(DECODE.format("all.npz"))


def test_a_table_replaces_only_a_table(run, folder):
    line = "align misc-goforward.npy --tokens vocab.json --text transcripts.txt --output ."
    assert run(line)[0] == run(line)[0] == 0
    (folder / "misc-goforward.txt").write_text("My own notes")
    assert "or another text" in run(line)[2]
    assert (folder / "misc-goforward.txt").read_text() == "My own notes"


def test_two_texts_for_one_recording(run, folder):
    for speaker in ("one", "two"):
        (folder / "texts" / speaker).mkdir(parents=True)
        (folder / "texts" / speaker / "misc-goforward.txt").write_text("go forward ten meters")
    status, _, err = run("align misc-goforward.npy --tokens vocab.json --text texts")
    assert status == 1 and "its text could be" in err


def test_subtitles_say_what_they_leave_out(run, folder):
    (folder / "text").write_text("Is everybody ready? Go forward ten meters.")
    status, _, err = run("align misc-goforward.npy --tokens vocab.json --text text --format srt")
    assert status == 0 and "3 of the text's 7 words are not spoken" in err


def test_word_pieces_have_no_default_frame_time(run, folder):
    (folder / "pieces.txt").write_text("<blank>\n\u2581go\n\u2581on\nce\n", encoding="utf-8")
    np.save("u.npy", np.log(np.eye(4)[[0, 1, 0, 2]] + 1e-6))
    line = "decode u.npy --tokens pieces.txt"
    assert run(line)[1] == "u go on\n"
    assert "give --frame-seconds" in run(line + " --format ctm")[2]
    assert run(line + " --format ctm --frame-seconds 0.08")[1].startswith("u 1 0.080 0.080 go")


@pytest.mark.parametrize(
    "text",
    [
        "1\r\n00:00:00,100 --> 00:00:01,000\r\n<i>Go\r\nforward</i>\r\n\r\n"
        "2\r\n00:00:01,000 --> 00:00:02,000\r\n{\\an8}ten meters\r\n",
        "WEBVTT\n\nNOTE made up\n\n00:00.100 --> 00:02.000 line:0\n<v Al>Go forward ten meters\n",
        "1\n\n00:00:00,100 --> 00:00:01,000\n\nGo\n\nforward\n"
        "2\n00:00:01,000 --> 00:00:02,000\nten<br>meters\n",
        "[00:00.000 --> 00:01.000]  Go forward\n[00:01.000 --> 00:02.000]  ten meters\n",
        "WEBVTT\n\n00:00.100 --> 00:01.000 align:start\n \nGo<00:00.700><c> forward</c>\n\n"
        "NOTE a\nb\n\nid\n00:01.000 --> 00:02.000\nGo forward\nten<00:01.500><c> meters</c>\n",
        "Go forward [ten meters](https://example.com/x)",
    ],
)
def test_subtitles_and_markup_as_the_text(run, folder, text):
    (folder / "marked").write_bytes(text.encode())
    (folder / "plain").write_text("Go forward ten meters")
    line = "align misc-goforward.npy --tokens vocab.json --text "
    assert run(line + "marked") == run(line + "plain")
    assert run("lm marked --order 1 --output -")[2] == run("lm plain --order 1 --output -")[2]


def test_subfolders_that_are_left_out_are_named(run, folder):
    (folder / "more").mkdir()
    shutil.copy("cards-005.npy", "more/other.npy")
    assert "to include one, name it too, as more" in run(DECODE.format("."))[2]
    assert run(DECODE.format(". more"))[2] == ""
    (folder / "more/deeper").mkdir()
    shutil.move("more/other.npy", "more/deeper")
    assert "name it too, as more/deeper" in run(DECODE.format("."))[2]


def test_subtitles_with_no_words(run, folder):
    (folder / "empty.srt").write_text("1\n00:00:00,100 --> 00:00:01,000\n<i></i>\n")
    status, _, err = run("align misc-goforward.npy --tokens vocab.json --text empty.srt")
    assert status == 1 and "empty.srt: the subtitles hold no text" in err


def test_broken_words_and_repeated_cues():
    broken = "Ill dis-\nposed, well-\n  known, disposed."
    assert without_markup(broken) == "Ill disposed, well-known, disposed."
    cue = "7\n00:00:01,000 --> 00:00:02,000\n1984\n\n"
    assert without_markup(2 * cue) == "1984\n1984"


@pytest.mark.parametrize("is_ours", [True, False])
def test_lists_that_someone_edited_or_made_stay(run, folder, is_ours):
    line = "segment . --tokens vocab.json --text transcripts.txt --output out"
    (folder / "out").mkdir()
    (folder / "out/wav.scp").write_text("mine")
    if is_ours:
        assert run(line)[0] == run(line + " --lines")[0] == 0
    (folder / "out/text").write_text("corrected")
    status, _, err = run(line)
    assert status == 1 and "text was edited or made by someone else" in err
    assert (folder / "out/text").read_text() == "corrected"
    (folder / "out/text").unlink()
    assert run(line)[0] == 0 and (folder / "out/wav.scp").read_text() == "mine"


def test_the_lists_of_other_recordings_are_not_replaced(run):
    line = "segment {} --tokens vocab.json --text transcripts.txt --output out"
    assert run(line.format("cards-005.npy"))[0] == 0
    assert "lists other recordings, such as cards-005" in run(line.format("misc-goforward.npy"))[2]
    assert run(line.format("."))[0] == 0


def test_speech_outside_the_grammar_gets_a_warning(run, folder):
    (folder / "commands").write_text("stop\ngo forward ten meters\n")
    errors = run(DECODE.format("cards-005.npy misc-goforward.npy") + " --grammar commands")[2]
    assert "cards-005" in errors and "goforward" not in errors


def test_a_member_that_understates_its_size_is_not_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("u.npy", bytes(50_000_000))
        archive.getinfo("u.npy").file_size = 200
    tracemalloc.start()
    with pytest.raises(ValueError, match="the archive is damaged"):
        read_member(tmp_path / "a.npz", "u.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000
