import json
import os
import shlex

import numpy as np
import pytest
from sounds import RATE, tones

soundfile = pytest.importorskip("soundfile")
SENTENCES = ["Bad cab dab abc.", "Add a dad, cad!", "Dab bad cab ad."]


@pytest.fixture
def corpus(folder, tone_model):
    """A folder of recordings with a text beside each. Gives the model's option."""
    (folder / "c").mkdir()
    for name, text in (("one", "bad cab"), ("two", "dab"), ("three", "a dad")):
        soundfile.write(folder / "c" / f"{name}.flac", tones(f".{text}."), RATE)
        (folder / "c" / f"{name}.{'lab' if name == 'two' else 'txt'}").write_text(text)
    return f"--model {tone_model}"


def test_from_sound_to_subtitles(run, corpus):
    status, out, err = run(f"align c/one.flac --text c/one.txt {corpus} --format srt")
    assert (status, out, err) == (0, "1\n00:00:01,000 --> 00:00:02,000\nbad cab\n\n", "")
    assert run(f"decode c {corpus} --ref c")[1] == "one BAD CAB\nthree A DAD\ntwo DAB\n"


def test_the_error_suggests_a_model(run, corpus):
    for line in ("align c/one.flac", "decode c --tokens vocab.json"):
        status, _, err = run(line)
        assert status == 1 and "--model facebook/wav2vec2-base-960h" in err


@pytest.mark.parametrize("count", [1, 2])
def test_bad_files_are_named_and_the_rest_are_done(run, folder, corpus, threads, count):
    threads(count)
    soundfile.write("c/quiet.wav", np.zeros(RATE), RATE)
    soundfile.write("c/alone.wav", tones("a"), RATE)
    (folder / "c/broken.m4a").write_text("no sound")
    for name in ("quiet", "broken"):
        (folder / f"c/{name}.txt").write_text("cab")
    status, out, err = run(f"align c {corpus} --format ctm")
    assert (status, out.count("\n")) == (1, 5)
    expected = [
        "alone.wav: there is no alone.txt",
        "broken.m4a: this cannot be read",
        "quiet.wav: the recording is silent",
        "3 of 6",
    ]
    assert all(part in line for part, line in zip(expected, err.splitlines(), strict=True))


def test_a_run_resumes_with_only_what_has_changed(run, folder, corpus):
    line = f"align c {corpus} --format ctm --output out"
    assert run(line) == (0, "", "")
    assert run(line)[2] == "gtnpy: 3 of 3 were done by an earlier run\n"
    (folder / "out/one.ctm").unlink()
    (folder / "c/two.lab").write_text("Dab!")
    assert "1 of 3 were done" in run(line)[2]
    assert "Dab!" in (folder / "out/two.ctm").read_text() and (folder / "out/one.ctm").exists()
    assert run(line + " --exact") == (0, "", "")


def test_an_interrupted_run_keeps_its_error_counts(run, folder, monkeypatch, threads):
    threads(1)
    line = "decode . --tokens vocab.json --ref transcripts.txt --output "
    whole = run(line + "whole")[2]
    real_replace = os.replace

    def interrupted(source, target):
        if "0930" in str(target):
            raise KeyboardInterrupt
        real_replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", interrupted)
        assert run(line + "out")[0] == 130
    assert run(line + "out")[2] == "gtnpy: 2 of 4 were done by an earlier run\n" + whole
    assert sorted(os.listdir("out")) == sorted(os.listdir("whole"))


def test_segments_lists_and_clips(run, folder, corpus):
    said = ".bad cab dab abc .cc dd bb cc dd aa bb .dab bad cab ad ."
    soundfile.write("talk.wav", np.tile(tones(said, 22_050)[:, None], 2), 22_050)
    (folder / "talk.txt").write_text("Bad cab\ndab abc. Add a dad, add a cad! Dab bad cab ad.")
    status, _, err = run(f"segment talk.wav {corpus} --output out --clips")
    assert status == 0 and err.startswith("kept 2 of 3 sentences")
    assert (
        folder / "out/text"
    ).read_text() == f"talk-0001 {SENTENCES[0]}\ntalk-0003 {SENTENCES[2]}\n"
    assert (folder / "out/segments").read_text().startswith("talk-0001 talk 0.500 3.2")
    assert (folder / "out/wav.scp").read_text() == f"talk {folder / 'talk.wav'}\n"
    assert json.loads((folder / "out/rejected.jsonl").read_text())["id"] == "talk-0002"
    for line in (folder / "out/manifest.jsonl").read_text().splitlines():
        row = json.loads(line)
        assert soundfile.info(row["audio_filepath"]).duration == pytest.approx(
            row["duration"], abs=1e-3
        )
    assert run(f"decode out/clips {corpus} --ref out/text")[2].startswith("WER 0.00%")
    assert run(f"decode out/wav.scp {corpus}")[1].startswith("talk BAD CAB")


def test_sound_on_a_cluster(run, corpus):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "processes": False, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(
        protocol="tcp", scheduler_kwargs={"dashboard": False}, **options
    ) as cluster:
        assert run(f"align c {corpus} --scheduler {cluster.scheduler_address}") == run(
            f"align c {corpus}"
        )


def test_clips_of_an_earlier_run_go_and_inputs_stay(run, folder, corpus):
    soundfile.write("talk.wav", tones(".bad cab dab abc .dab bad cab ad ."), RATE)
    line = f"segment talk.wav {corpus} --output out --clips"
    for text, count in ((f"{SENTENCES[0]} {SENTENCES[2]}", 2), (SENTENCES[0], 1)):
        (folder / "talk.txt").write_text(text)
        assert run(line)[0] == 0 and len(os.listdir("out/clips")) == count
    status, _, err = run(f"segment talk.wav out/clips {corpus} --output out --clips")
    assert status == 1 and "would destroy an input" in err


def test_corrected_subtitles_are_kept(run, folder, corpus):
    line = f"align c {corpus} --format srt --output out"
    run(line)
    (folder / "out/one.srt").write_text("corrected")
    assert run(line) == (0, "", "gtnpy: 3 of 3 were done by an earlier run\n")
    for name in ("one.txt", "three.txt"):
        (folder / "c" / name).write_text((folder / "c" / name).read_text().upper())
    status, _, err = run(line)
    assert status == 1 and "one.srt was edited" in err
    assert (folder / "out/one.srt").read_text() == "corrected"
    assert "A DAD" in (folder / "out/three.srt").read_text()


@pytest.mark.parametrize(
    ("command", "other", "name"),
    [
        ("align {} --format srt", "--frame-seconds 0.5", "talk.srt"),
        ("segment {} --clips", "--lines", "clips/talk-0001.wav"),
    ],
)
def test_going_back_to_earlier_options(run, folder, corpus, command, other, name):
    soundfile.write("talk.wav", tones(".bad cab dab abc .dab bad cab ad ."), RATE)
    (folder / "talk.txt").write_text(f"{SENTENCES[0]} {SENTENCES[2]}")
    line = command.format(f"talk.wav {corpus} --output out ")
    results = []
    for options in ("", other, ""):
        assert run(f"{line} {options}")[0] == 0
        results.append((folder / "out" / name).read_bytes())
    assert results[0] == results[2] != results[1]


def test_a_run_without_a_model_leaves_the_record_of_one_with(run, corpus):
    line = f"align c {corpus} --format srt --output out"
    run(line)
    assert run("decode cards-005.npy --tokens vocab.json --output out")[0] == 0
    assert run(line) == (0, "", "gtnpy: 3 of 3 were done by an earlier run\n")


def test_the_output_of_an_utterance_that_failed_is_still_our_own(run, folder, corpus):
    line = f"decode c {corpus} --ref ref --output out"
    (folder / "ref").write_text("one bad\ntwo cab\n")
    assert "no line for 'three'" in run(line)[2]
    (folder / "ref").write_text("one bad\ntwo cab\nthree dab\n")
    before = (folder / "out/three.hyp").read_text()
    assert run(line + " --nbest 2")[0] == 0 and (folder / "out/three.hyp").read_text() != before


def test_kaldi_gets_speakers_in_order_and_a_command_for_flac(run, folder, corpus):
    for suffix in ("flac", "txt"):
        (folder / f"c/three.{suffix}").rename(folder / f"c/one(1).{suffix}")
    assert run(f"segment c {corpus} --output out")[0] == 0
    pairs = [line.split() for line in (folder / "out/utt2spk").read_text().splitlines()]
    assert pairs == sorted(pairs) == sorted(pairs, key=lambda pair: pair[::-1])
    assert len((folder / "out/spk2utt").read_text().splitlines()) == 3
    command = (folder / "out/wav.scp").read_text().splitlines()[1]
    assert str(folder / "c/one(1).flac") in shlex.split(command) and command.endswith("|")
