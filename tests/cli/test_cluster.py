import contextlib
import subprocess
import sys

import pytest

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    """A scheduler on loopback, and two worker processes that run in another folder."""
    with contextlib.ExitStack() as stack:
        options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
        local = stack.enter_context(
            distributed.LocalCluster(
                n_workers=0,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                **options,
            )
        )
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        command += ["--host=127.0.0.1", "--no-nanny", "--no-dashboard", "--nthreads=1"]
        command += ["--dashboard-address=127.0.0.1:0", f"--local-directory={tmp_path}"]
        workers = []
        for _ in range(2):
            worker = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        local.wait_for_workers(2, timeout=120)
        yield local, workers


def test_no_result_is_lost_with_a_worker(cluster, many):
    (local, workers), names = cluster, many(3000)
    command = [sys.executable, "-m", "gtnpy", "decode", "many", "absent.npy", "--tokens"]
    command += ["vocab.json", "--scheduler", local.scheduler_address]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True) as process:
        lines = [process.stdout.readline() for _ in range(200)]
        workers[0].kill()
        assert process.poll() is None
        lines += process.stdout.readlines()
        assert process.stderr.read() == (
            "gtnpy: absent.npy: No such file or directory\ngtnpy: 1 of 3001 files failed\n"
        )
    assert lines == [f"{name} GO FORWARD TEN METERS\n" for name in names]
    assert not [name for name in local.scheduler.worker_plugins if name.startswith("gtnpy")]

    command[3:6] = ["align", "librivox-0880.npy", "--text", "transcripts.txt"]
    assert b"1.52     2.08" in subprocess.check_output(command)
