import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from reference import run_python

import gtnpy as gtn
from gtnpy.kernels import maps, sweep
from gtnpy.kernels.index import empty_ints
from gtnpy.kernels.jit import kernel

USE_A_KERNEL = """
    import numpy as np
    from gtnpy.kernels.probe import probe
    print(probe(np.zeros(1)), len(probe.stats.cache_hits))
"""


@pytest.fixture
def copied(tmp_path):
    """Runs a kernel, whose callee is in another file, from a copy of the package."""
    folder = tmp_path / "gtnpy" / "kernels"
    shutil.copytree(
        Path(gtn.__file__).parent, folder.parent, ignore=shutil.ignore_patterns("__pycache__")
    )
    header = "from gtnpy.kernels.jit import inline, kernel\n"
    (folder / "probe.py").write_text(
        f"{header}from gtnpy.kernels.callee import callee\n@kernel\ndef probe(x): return callee()\n"
    )

    def run(answer, **environment):
        (folder / "callee.py").write_text(f"{header}@inline\ndef callee(): return {answer}\n")
        clean = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        return run_python(USE_A_KERNEL, cwd=tmp_path, env=clean | environment)

    run.folder = folder
    return run


def test_the_cache_follows_callees_and_options_and_survives_damage(copied):
    assert [copied(1), copied(1), copied(22)] == ["1 0", "1 1", "22 0"]
    assert copied(22, NUMBA_BOUNDSCHECK="1") == "22 0"
    for entry in copied.folder.glob("__pycache__/*.nbc"):
        entry.write_bytes(entry.read_bytes()[:100])
    assert [copied(22), copied(22)] == ["22 0", "22 1"]


def test_kernels_run_where_nothing_is_writable(copied):
    (blocked := copied.folder / "__pycache__").touch()
    nowhere = {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    assert [copied(1, **nowhere), copied(1, **nowhere)] == ["1 0", "1 0"]
    home = dict.fromkeys(nowhere, str(copied.folder.parents[1] / "home"))
    assert [copied(1, **home), copied(1, **home)] == ["1 0", "1 1"]


def test_a_cache_that_has_become_read_only_still_serves(copied):
    assert copied(1) == "1 0"
    (copied.folder / "__pycache__").chmod(0o555)
    assert copied(1, HOME=os.devnull, XDG_CACHE_HOME=os.devnull) == "1 1"
    (copied.folder / "__pycache__").chmod(0o755)


@kernel
def count_while_waiting(flags, turns):
    seen = 0
    for _ in range(turns):
        seen += empty_ints(1).size * flags[0]  # The allocation makes it read the flag each time.
        flags[1] = 1
        if seen:
            break
    if turns < 0:
        raise ValueError("negative")
    return seen


def test_large_calls_release_the_gil_even_when_they_raise():
    flags = np.zeros(10**5, np.int64)

    def answer():
        while not flags[1]:
            pass
        flags[0] = 1

    with pytest.raises(ValueError, match="negative"):
        count_while_waiting(flags, -1)
    (other := threading.Thread(target=answer)).start()
    assert count_while_waiting(flags, 10**9) == 1
    other.join()


def test_layouts_and_flags_of_the_input_compile_nothing_more():
    scores = np.zeros((6, 8), np.float32)
    frozen = np.frombuffer(scores.tobytes(), np.float32).reshape(6, 8)
    for given in (
        scores,
        frozen,
        scores.T,
        scores[::2, ::2],
        scores.astype(np.float16),
        scores.astype(float),
    ):
        emissions = gtn.emissions_graph(given)
        gtn.backward(gtn.criterion.ctc_loss(emissions, np.array([1, 0, 2], np.int16)[::2], 0))
        emissions.grad()
    assert [len(k.signatures) for k in (sweep.forward, sweep.backward, maps.add_columns)] == [
        2,
        2,
        2,
    ]
