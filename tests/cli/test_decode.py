import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from reference import run_python

from gtnpy.cli.corpus import in_order
from gtnpy.cli.utterances import Utterance
from gtnpy.cli.workers import run_locally

GO = "GO FORWARD TEN METERS"
ONE = "decode misc-goforward.npy --tokens vocab.json"
MANY = [sys.executable, "-m", "gtnpy", "decode", "many", "--tokens", "vocab.json"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


def test_word_error_rate(run, folder):
    (folder / "ref").write_text("misc-goforward Go forward, two meters - now!")
    assert run(ONE + " --ref ref") == (
        0,
        f"misc-goforward {GO}\n",
        "WER 40.00% (errors 2, words 5, files 1 of 1): substitutions 1, insertions 0, deletions 1\n",
    )
    status, out, err = run(ONE.replace("decode", "decode cards-005.npy") + " --ref ref")
    assert (status, out.count("\n")) == (1, 2)
    assert "no line for 'cards-005'" in err
    assert "files 1 of 2" in err


def test_options_reach_the_decoder(run, folder):
    lines = run(ONE + " --nbest 3 --beam 15")[1].splitlines()
    _, scores, texts = zip(*(line.split(" ", 2) for line in lines), strict=True)
    assert (texts[0], len(set(texts))) == (GO, 3)
    assert float(scores[0]) > float(scores[1]) > float(scores[2])
    (folder / "lex").write_text("go G O\nforward F O R W A R D\nten T E N\nmetres M E T E R S\n")
    assert run(ONE + " --lexicon lex --closed")[1] == "misc-goforward go forward ten metres\n"
    assert run(ONE + " --lm nowhere")[2] == "gtnpy: nowhere: No such file or directory\n"


@pytest.mark.parametrize("count", [1, 3])
def test_bad_files_stop_no_others(run, folder, many, threads, count):
    threads(count)
    names = many(40)
    np.save("many/u0000.npy", np.array([{}]), allow_pickle=True)
    np.save("many/u0007.npy", np.zeros((5, 3)))
    (folder / "many/u0020.npy").write_text("text")
    with open("many/u0039.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**13, 32)}
        np.lib.format.write_array_header_1_0(file, header)
    status, out, err = run("decode many absent.npy --tokens vocab.json")
    good = [name for name in names if name not in ("u0000", "u0007", "u0020", "u0039")]
    assert (status, out) == (1, "".join(f"{name} {GO}\n" for name in good))
    expected = [
        "u0000.npy: the array holds object",
        "u0007.npy: emissions has 3 columns",
        "u0020.npy: this is not a .npy file",
        "u0039.npy: the header says",
        "absent.npy: No such file",
        "5 of 41 files failed",
    ]
    assert all(part in line for part, line in zip(expected, err.splitlines(), strict=True))


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8"])
def test_other_layouts(run, dtype):
    np.save("x.npy", np.asfortranarray(np.load("misc-goforward.npy")[None], dtype))
    assert run("decode x.npy --tokens vocab.json") == (0, f"x {GO}\n", "")


def test_two_files_with_one_id(run, many):
    many(1)
    shutil.copy("many/u0000.npy", ".")
    assert "have the same id, 'u0000'" in run("decode many u0000.npy --tokens vocab.json")[2]


def test_only_a_few_batches_are_started_ahead():
    started = []
    results = in_order(lambda b: started.append(b) or (lambda: b), ([n] for n in range(99)), 4)
    assert [next(results), next(results), len(started)] == [(0, 0), (1, 1), 5]


@pytest.mark.skipif(sys.platform != "linux", reason="workers are threads")
def test_a_killed_worker_is_an_error(folder, threads):
    threads(2)
    parent, corpus = os.getpid(), list(map(Utterance, folder.glob("*.npy")))
    with pytest.raises(RuntimeError, match="a worker process was killed"):
        list(run_locally(lambda _: os.getpid() == parent or os._exit(1), corpus))


@posix
@pytest.mark.parametrize("status", [130, 141])
def test_ctrl_c_and_a_closed_pipe_are_quiet(many, status):
    many(3000)  # More lines than a pipe holds.
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A shell's background jobs inherit an ignored SIGINT.
    hear = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(MANY, **pipes, start_new_session=True, preexec_fn=hear) as process:
        for _ in range(50):
            process.stdout.readline()
        if status == 130:
            os.killpg(process.pid, signal.SIGINT)
            process.stdout.read()
        process.stdout.close()
        assert (process.stderr.read(), process.wait(60)) == (b"", status)


def test_a_terminal_gets_a_progress_bar(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    _, out, err = run("decode . --tokens vocab.json")
    assert (out.count("\n"), "0/4" in err) == (4, True)


def test_heavy_packages_wait_until_needed():
    loaded = run_python("import sys, gtnpy.cli; print(*sys.modules)").split()
    assert not {"matplotlib", "distributed", "tqdm", "torch"} & set(loaded)


@pytest.mark.parametrize("comma", [",", "\uff0c", "\u3001", "\u060c"])
def test_commas_of_any_script_part_hotwords(run, comma):
    _, out, _ = run(f"{ONE} --beam 20 --hotword-score 20 --hotwords Paris{comma}metres")
    assert out == "misc-goforward GO FORWARD TEN METRES\n"


def test_times_in_the_aligners_formats(run, folder):
    aligned = run(ONE.replace("decode", "align") + " --text transcripts.txt --format srt")
    assert run(ONE + " --format srt") == aligned
    assert run(ONE + " --format ctm")[1].startswith("misc-goforward 1 0.500 0.100 GO ")
    best, second = map(json.loads, run(ONE + " --format json --nbest 2")[1].splitlines())
    assert (best["text"], best["words"][1]["start"], best["duration"]) == (GO, 0.74, 2.78)
    assert best["score"] > second["score"]
    assert "no place for --nbest" in run(ONE + " --format ctm --nbest 2")[2]
    assert run("decode . --tokens vocab.json --output out") == (0, "", "")
    assert (folder / "out/misc-goforward.hyp").read_text() == f"misc-goforward {GO}\n"


@pytest.mark.parametrize(
    "line", ["ten metres\t20", "ten metres :20", "ten metres, 20", "ten metres 20.0"]
)
def test_a_file_of_hotwords(run, folder, line):
    (folder / "hot").write_bytes(f"\ufeff# names\r\n\r\nParis\r\n{line}\r\n".encode())
    assert run(ONE + " --beam 20 --hotwords-file hot")[1].endswith("TEN METRES\n")
    (folder / "hot").write_text("ten metres 20")
    assert "put a tab or a colon before a bonus" in run(ONE + " --hotwords-file hot")[2]


def test_characters_are_counted_in_a_script_without_spaces(run, folder):
    (folder / "tokens").write_text("<blank>\n今\n天\n好\n", "utf-8")
    np.save("x.npy", np.log(np.eye(4)[[1, 0, 2, 3]] + 1e-6))
    (folder / "ref").write_text("今天，很好。", "utf-8")
    assert run("decode x.npy --tokens tokens --ref ref")[2].startswith(
        "CER 25.00% (errors 1, characters 4"
    )


def test_grammars(run, folder):
    (folder / "commands").write_text("Go back.\nGo forward ten metres!\n")
    assert run(ONE + " --grammar commands")[1] == "misc-goforward GO FORWARD TEN METRES\n"
    (folder / "words").write_text("<eps> 0\ngo 1\nforward 2\nten 3\nlitres 4\n")
    (folder / "g").write_text("0 1 go go\n1 2 forward forward\n2 3 ten ten\n3 4 litres litres\n4\n")
    assert run(ONE + " --grammar g --words words")[1] == "misc-goforward GO FORWARD TEN LITRES\n"


def test_from_a_text_to_tuned_settings(run, folder):
    (folder / "prose").write_text("Go forward ten metres. Go back ten metres!\nGo\nforward.")
    status, _, err = run("lm prose --order 2 --output model.lm")
    assert (status, err) == (0, "model.lm: 8 1-grams, 8 2-grams\n")
    assert "\tten metres\n" in run("lm prose --order 2 --output -")[1]
    assert "would destroy an input" in run("lm prose --output prose")[2]

    (folder / "ref").write_text("misc-goforward Go forward ten metres.")
    common = "misc-goforward.npy --tokens vocab.json --lm model.lm --ref ref"
    status, settings, err = run(f"tune {common} --lm-weight 0.01 --beam 15")
    before, after = err.splitlines()
    assert status == 0 and before.startswith("before: WER 25.00%")
    assert after.startswith("after: WER 0.00%")
    assert "after: " + run(f"decode {common} {settings}")[2] == after + "\n"
