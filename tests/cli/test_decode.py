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
    (folder / "ref").write_text("misc-goforward go forward two meters now")
    assert run(ONE + " --ref ref") == (
        0,
        f"misc-goforward {GO}\n",
        "WER 40.00% (errors 2, words 5, files 1 of 1)\n",
    )
    status, out, err = run(ONE.replace("decode", "decode cards-005.npy") + " --ref ref")
    assert (status, out.count("\n")) == (1, 2)
    assert "no line for 'cards-005'" in err
    assert "files 1 of 2" in err


def test_options_reach_the_decoder(run, folder):
    lines = run(ONE + " --nbest 3 --beam 15")[1].splitlines()
    assert (lines[0], len(set(lines))) == (f"misc-goforward {GO}", 3)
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
