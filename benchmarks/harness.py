"""Times the contenders of a row in turn, checks that they agree, and prints the row."""

import gc
import importlib
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# Sets a run up, untimed, and returns the work to time. That returns a function for its answer.
Contender = Callable[[], Callable[[], Callable[[], Any]]]
_SECONDS_A_ROUND = 0.08
_ROUNDS = 7
_FEWEST_ROUNDS = 3
_SECONDS_A_ROW = 10  # After this, the fewest rounds are enough.


class Missing(Exception):
    """A peer, or data, that a row needs is not there."""


def peer(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Missing(f"{name} is not installed") from None


def test_data(*names: str) -> Path:
    if not os.environ.get("GTNPY_TEST_DATA"):
        raise Missing("GTNPY_TEST_DATA is not set")
    return Path(os.environ["GTNPY_TEST_DATA"], *names)


def speech(name: str) -> Path:
    return test_data("speech", name)


@dataclass
class Row:
    """`make(True)` gives gtnpy's contender, and `make(False)` that of the one it is `against`."""

    name: str
    against: str
    target: float
    make: Callable[[bool], Contender]
    tolerance: float = 2e-3  # The peers add float32 logarithms.
    repeats: int = 1  # How many times the work does what the row names.


def time_round(contender: Contender) -> float:
    times = []
    gc.collect()  # Before the clock starts: with torch loaded, it takes longer than a round.
    began = time.perf_counter()
    while not times or time.perf_counter() - began < _SECONDS_A_ROUND:
        work = contender()
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        del result, work
    return statistics.median(times)


def median_times(time_each: Callable[[], list[float]]) -> list[float]:
    """Each contender's median time, from rounds in which they take turns."""
    rounds = []
    deadline = time.perf_counter() + _SECONDS_A_ROW
    while len(rounds) < (_ROUNDS if time.perf_counter() < deadline else _FEWEST_ROUNDS):
        rounds.append(time_each())
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def alternate(contenders: list[Contender]) -> list[float]:
    return median_times(lambda: [time_round(contender) for contender in contenders])


def _flat(answer: Any) -> np.ndarray:
    parts = answer if isinstance(answer, tuple) else (answer,)
    return np.concatenate([np.asarray(part, float).ravel() for part in parts])


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:  # Three digits round this up to 1.
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


HEADER = "| Work | gtnpy | Against | Its time | Ratio | Target |\n|---|--:|---|--:|--:|--:|"


def measure(row: Row) -> str:
    contenders = [row.make(True)]
    try:
        contenders.append(row.make(False))
    except Missing as missing:
        skipped = f"skipped: {missing}"
    answers = [_flat(contender()()()) for contender in contenders]
    np.testing.assert_allclose(
        answers[0], answers[-1], row.tolerance, row.tolerance, err_msg=row.name
    )
    ours, *theirs = (seconds / row.repeats for seconds in alternate(contenders))
    if not theirs:
        return f"| {row.name} | {duration(ours)} | {row.against} | {skipped} | | {row.target:g} |"
    ratio = theirs[0] / ours
    verdict = f"{row.target:g}" + (" (missed)" if ratio < row.target else "")
    times = f"{duration(ours)} | {row.against} | {duration(theirs[0])}"
    return f"| {row.name} | {times} | {ratio:.3g} | {verdict} |"
