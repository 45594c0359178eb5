import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

AREAS = ["paths", "products", "losses", "algorithms", "files and speech"]
READY = [f"ready: {area}" for area in AREAS]


def on_threads(count):
    return os.environ | {"GTNPY_NUM_THREADS": str(count)}


def lines_printed(command, threads):
    """With nothing cached, a warm-up takes longer than run_python waits."""
    return subprocess.check_output(command, env=on_threads(threads), text=True).splitlines()


def test_workers_compile_every_kernel():
    assert lines_printed([sys.executable, "-m", "gtnpy", "warmup"], 2) == READY
    script = shutil.which("gtnpy", path=Path(sys.executable).parent)
    assert lines_printed([script, "warmup"], 2) == READY

    # On one thread it stays in this process, where we can see which kernels it reaches.
    code = """
        import importlib.util
        import gtnpy.cli
        from gtnpy.jit.stamp import source_files
        assert gtnpy.cli.main(["warmup"]) == 0
        modules = [name for name, path in source_files().items() if b"@kernel" in path.read_bytes()]
        kernels = {
            f"{module}.{name}": value
            for module in modules
            for name, value in vars(importlib.import_module(module)).items()
            if hasattr(value, "signatures")
        }
        assert kernels
        print("unreached:", [name for name, kernel in kernels.items() if not kernel.signatures])
        print("compiled:", [name for name, kernel in kernels.items() if kernel.stats.cache_misses])
    """
    printed = lines_printed([sys.executable, "-c", textwrap.dedent(code)], 1)
    assert printed == [*READY, "unreached: []", "compiled: []"]


PROGRAM = """
import os, signal, sys, time
from gtnpy import cli
from gtnpy.cli.warmup_cases import Area

def passes(dtype):
    pass

def raises(dtype):
    raise ValueError("no good")

def dies(dtype):
    os._exit(1)

def hangs(dtype):
    print("working", flush=True)
    time.sleep(600)

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    areas = [Area(name, globals()[name], turn) for turn, name in enumerate(sys.argv[1:])]
    cli.warmup.AREAS = areas
    sys.exit(cli.main(["warmup"]))
"""


@pytest.fixture
def start_warmup(tmp_path):
    """Starts a warm-up of made-up areas. Workers inherit its pipes, so reading waits for them too."""
    program = tmp_path / "program.py"
    program.write_text(PROGRAM)

    def start(*areas, threads=2):
        command = [sys.executable, program, *areas]
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command, env=on_threads(threads), stdout=pipe, stderr=pipe, text=True
        )

    return start


@pytest.mark.parametrize("threads", [1, 2])
def test_an_error_names_its_area_and_ends_the_other_work(start_warmup, threads):
    process = start_warmup("raises", "hangs", threads=threads)
    printed, errors = process.communicate(timeout=200)
    assert process.returncode == 1
    assert "ready" not in printed
    assert errors == "gtnpy: no good (while compiling raises for float32)\n"


def test_an_area_is_not_ready_if_its_worker_dies(start_warmup):
    process = start_warmup("dies", "passes")
    printed, errors = process.communicate(timeout=200)
    assert (process.returncode, printed) == (1, "")
    assert errors.startswith("gtnpy: a worker process was killed")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_workers_end_with_the_command(start_warmup, name, status):
    process = start_warmup("hangs")
    assert process.stdout.readline().startswith("working")
    process.send_signal(getattr(signal, name))
    _, errors = process.communicate(timeout=200)
    assert process.returncode == status
    assert "Traceback" not in errors
