import threading

import numpy as np
import pytest

import gtnpy as gtn
from gtnpy.core.index import empty_ints
from gtnpy.engine.kernels import sweep
from gtnpy.jit.decorators import kernel
from gtnpy.tape import kernels as maps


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
    other = threading.Thread(target=answer)
    other.start()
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
    assert [len(each.signatures) for each in (sweep.run, maps.add_columns)] == [2, 2]
