"""The memory of one beam search, and the lattice that it can leave."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gtnpy.core.constants import ACCEPT, INT32, START, Array
from gtnpy.core.topology import MAX_COUNT, Topology, check_size
from gtnpy.ops.beam import kernels
from gtnpy.ops.beam.kernels import ACTIVE, ENTRIES, FRAME, FRAMES, LINK, NODES, NOTHING, TARGET


def _longer(array: Array) -> Array:
    longer = np.empty((4 * len(array), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


class Search:
    """`kernel(request, arrays)` is a model's search kernel, with its own arguments filled in."""

    def __init__(
        self, kernel: Callable[..., int], starts: Any, beam: float, most: int, as_lattice: bool
    ) -> None:
        self.kernel = kernel
        self.beam = beam
        self.most = min(most, MAX_COUNT)
        self.num_starts = len(starts)
        room = max(256, 1 << len(starts).bit_length())
        self.hyps = np.empty((2 * room, LINK + 1), INT32)
        self.hyps[: len(starts)] = starts
        self.totals = np.empty((2 * room, kernels.ACOUSTIC + 1))
        self.totals[: len(starts)] = 0
        last_column = FRAME if as_lattice else kernels.RECORDED_LABEL
        self.entries = np.empty((1024, last_column + 1), INT32)
        self.node_flags = np.empty((1024, kernels.MODEL + 1))
        self.counts = np.array([len(starts), -1, 0, 0])

    def advance(self, scores: Array, shifts: Array, finish: bool) -> bool:
        """Takes more frames, and then perhaps ends. False if no hypothesis could go on."""
        first = max(self.counts.item(FRAMES), 0)
        while True:
            arrays = self.hyps, self.totals, self.entries, self.node_flags, self.counts
            outcome = self.kernel((scores, shifts, first, self.beam, self.most, finish), arrays)
            if outcome == kernels.NEEDS_HYPOTHESES:
                check_size("the beam search", 4 * len(self.hyps), 0)
                self.hyps = _longer(self.hyps)
                self.totals = _longer(self.totals)
            elif outcome == kernels.NEEDS_ENTRIES:
                check_size("the beam search", self.counts.item(NODES), 4 * len(self.entries), 64)
                self.entries = _longer(self.entries)
                self.node_flags = _longer(self.node_flags)
            elif outcome == kernels.ENDLESS:
                raise ValueError(
                    "epsilon arcs form a cycle of positive weight, so no path is the best"
                )
            else:
                return outcome == kernels.FINISHED

    def lattice(self, ilabels: Array, olabels: Array) -> Topology:
        """After the end: the untrimmed graph with an arc for each row of `log`."""
        log = self.log
        node_flags = np.zeros(self.counts[NODES], np.uint8)
        node_flags[: self.num_starts] = START
        node_flags[self.hyps[: self.counts[ACTIVE], LINK]] |= ACCEPT
        return Topology(
            np.stack((log[:, LINK], log[:, TARGET], ilabels, olabels)),
            node_flags,
            has_failure_arcs=False,
        )

    @property
    def log(self) -> Array:
        return self.entries[: self.counts[ENTRIES]]

    def gains(self, column: int) -> Array:
        """What each row of `log` adds to a total, apart from its frame's score."""
        return self.node_flags[: self.counts[ENTRIES], column].copy()

    def cells(self, num_classes: int) -> Array:
        """Which arc of the emissions each row of `log` consumes, or -1."""
        tokens = self.log[:, kernels.TOKEN]
        return np.where(
            tokens == NOTHING, np.int32(-1), self.log[:, FRAME] * np.int32(num_classes) + tokens
        )
