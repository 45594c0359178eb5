import contextlib
import pickle
import subprocess
import sys
import time
from pathlib import Path

import pytest

distributed = pytest.importorskip("distributed")

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
START_WORKER = "from distributed.cli.dask_worker import main; main()"
HIDE_GTNPY = "import sys; sys.modules['gtnpy'] = None; "
ARPA = "\\data\\\nngram 1=2\n\\1-grams:\n-1 GO\n-1 TEN\n\\end\\\n"


class Cluster:
    """A scheduler on loopback, whose worker processes run in another folder."""

    def __init__(self, stack, folder):
        self.stack = stack
        self.folder = folder
        self.local = stack.enter_context(
            distributed.LocalCluster(
                n_workers=0,
                host="127.0.0.1",
                protocol="tcp",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            )
        )
        self.scheduler = self.local.scheduler

    def add_worker(self, prelude=""):
        count = len(self.scheduler.workers)
        command = [sys.executable, "-c", prelude + START_WORKER, self.scheduler.address]
        command += ["--host=127.0.0.1", "--no-nanny", "--no-dashboard", "--nthreads=1"]
        command += ["--dashboard-address=127.0.0.1:0", f"--local-directory={self.folder}"]
        worker = subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL)
        self.stack.enter_context(worker)
        self.stack.callback(worker.kill)
        self.local.wait_for_workers(count + 1, timeout=120)
        return worker

    def command(self, line):
        options = ["--tokens", "vocab.json", "--scheduler", self.scheduler.address]
        return [sys.executable, "-m", "gtnpy", *line.split(), *options]

    def state(self):
        scheduler = self.scheduler
        parts = scheduler.tasks, scheduler.workers, scheduler.worker_plugins, scheduler.plugins
        return [set(part.copy()) for part in parts]

    def assert_returns_to(self, state):
        """The scheduler takes a moment to see that a client has gone."""
        deadline = time.monotonic() + 60
        while self.state() != state and time.monotonic() < deadline:
            time.sleep(0.05)
        assert self.state() == state


@pytest.fixture
def cluster(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Cluster(stack, tmp_path)


def test_no_result_is_lost_with_a_worker(cluster, many):
    names = many(3000)
    first = cluster.add_worker()
    with subprocess.Popen(cluster.command("decode many absent.npy"), **PIPES) as process:
        lines = [process.stdout.readline() for _ in range(200)]
        first.kill()  # With the only copy of the model.
        while cluster.scheduler.workers:
            time.sleep(0.05)
        assert process.poll() is None
        cluster.add_worker()
        lines += process.stdout.readlines()
        assert process.stderr.read() == (
            "gtnpy: absent.npy: No such file or directory\ngtnpy: 1 of 3001 files failed\n"
        )
    assert lines == [f"{name} GO FORWARD TEN METERS\n" for name in names]
    command = cluster.command("align librivox-0880.npy --text transcripts.txt")
    assert b"1.52     2.08" in subprocess.check_output(command)


def test_a_run_that_fails_or_is_killed_leaves_the_cluster_as_it_was(cluster, many):
    many(3000)
    command = cluster.command("decode many")
    cluster.add_worker()
    before = cluster.state()
    for stop in (subprocess.Popen.terminate, subprocess.Popen.kill):
        with subprocess.Popen(command, **PIPES) as process:
            assert "GO FORWARD" in process.stdout.readline()
            assert cluster.state() != before
            stop(process)
        cluster.assert_returns_to(before)

    cluster.add_worker(HIDE_GTNPY)
    before = cluster.state()
    failed = subprocess.run(command, **PIPES, timeout=240)
    assert failed.returncode == 1
    assert "every worker needs the same gtnpy" in failed.stderr
    cluster.assert_returns_to(before)


def test_no_path_is_pickled_and_every_worker_gets_the_model(cluster, many, run, monkeypatch):
    def refuse(*_):
        raise pickle.PicklingError("a path was pickled")

    many(200)
    Path("model.arpa").write_text(ARPA)
    Path("lexicon.txt").write_text("GO G O\nTEN T E N\n")
    line = "decode many --tokens vocab.json --lm model.arpa --lexicon lexicon.txt"
    expected = run(line)
    assert expected[0] == 0
    cluster.add_worker()
    cluster.add_worker()
    monkeypatch.setattr(Path, "__reduce_ex__", refuse)
    assert run(line, "--scheduler", cluster.scheduler.address) == expected
    with distributed.Client(cluster.scheduler.address, set_as_default=False) as client:
        counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert min(counts.values()) > 1
