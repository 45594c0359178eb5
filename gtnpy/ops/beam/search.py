"""One beam search, as Python sees it. It owns the arrays, and grows them when the kernel asks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.topology import MAX_COUNT, check_size
from gtnpy.ops.beam.memory import (
    BACK_POINTER,
    COUNTS,
    FINISHED,
    LATTICE_ARC,
    NEEDS_ARCS,
    NEEDS_BACK_POINTERS,
    NEEDS_HYPOTHESES,
    TOTALS,
    Chunk,
    Memory,
    Options,
)

SEARCH_NAME = "the beam search"
_FIRST_CAPACITY = 256
_FIRST_BACK_POINTERS = 1024
_FIRST_ARCS = 16_384  # With this many, the kernel's arrays are large enough for it to free the GIL.
_GROWTH = 4


class BestPath(NamedTuple):
    """The end of the best active hypothesis's path."""

    back_pointer: int
    score: float
    acoustic_score: float
    lm_score: float


def grown(records: Array, size: int) -> Array:
    grown = np.empty(size, records.dtype)
    # NumPy may copy records field by field, which is slower than copying their bytes.
    grown.view(np.uint8)[: records.nbytes] = records.view(np.uint8)
    return grown


def _first_memory(starts: Array, keeps_lattice: bool) -> Memory:
    capacity = max(_FIRST_CAPACITY, 1 << len(starts).bit_length())
    counts = np.zeros(1, COUNTS)
    counts["frame"] = -1
    counts["num_active"] = len(starts)
    return Memory(
        hypotheses=grown(starts, 2 * capacity),
        totals=np.zeros(2 * capacity, TOTALS),
        back_pointers=np.empty(0 if keeps_lattice else _FIRST_BACK_POINTERS, BACK_POINTER),
        arcs=np.empty(_FIRST_ARCS if keeps_lattice else 0, LATTICE_ARC),
        counts=counts,
    )


class Search:
    """A search that takes its frames a chunk at a time.

    `kernel(request)` is a model's kernel, which hands the request on to `search_frames`. `starts` is
    an array of HYPOTHESIS.
    """

    def __init__(self, kernel: Callable[[Any], int], starts: Array, options: Options) -> None:
        self._kernel = kernel
        self._options = options._replace(max_active=min(options.max_active, MAX_COUNT))
        self.num_starts = len(starts)
        self.memory = _first_memory(starts, options.keeps_lattice)

    def count(self, name: str) -> int:
        """A field of COUNTS."""
        return self.memory.counts[name].item()

    def advance(self, scores: Array, shifts: Array, finish: bool) -> bool:
        """Takes more frames, and then perhaps ends. False if no hypothesis could go on."""
        chunk = Chunk(scores, shifts, max(self.count("frame"), 0), finish)
        while True:
            # Numba takes in plain tuples far faster than named ones.
            outcome = self._kernel((tuple(chunk), tuple(self._options), tuple(self.memory)))
            if outcome == NEEDS_HYPOTHESES:
                self._grow_hypotheses()
            elif outcome == NEEDS_BACK_POINTERS:
                pointers = self._grown_history(self.memory.back_pointers)
                self.memory = self.memory._replace(back_pointers=pointers)
            elif outcome == NEEDS_ARCS:
                self.memory = self.memory._replace(arcs=self._grown_history(self.memory.arcs))
            else:
                return outcome == FINISHED

    def best_path(self) -> BestPath:
        """For a search that keeps back-pointers."""
        totals = self.memory.totals[0]
        return BestPath(
            self.memory.hypotheses["history"].item(0),
            float(totals["score"]),
            float(totals["acoustic_score"]),
            float(totals["lm_score"]),
        )

    def _grow_hypotheses(self) -> None:
        memory = self.memory
        size = _GROWTH * len(memory.hypotheses)
        check_size(SEARCH_NAME, size, 0)
        self.memory = memory._replace(
            hypotheses=grown(memory.hypotheses, size), totals=grown(memory.totals, size)
        )

    def _grown_history(self, records: Array) -> Array:
        size = _GROWTH * len(records)
        check_size(SEARCH_NAME, self.count("num_nodes"), size)
        return grown(records, size)
