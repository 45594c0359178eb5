"""The engine's input: a graph and frames for each item, in lists or in padded arrays.

Items that share a large graph take the shared step together. Small items are swept in *runs*, many to
a kernel call, so that Python's cost is paid once for each run. Any other item is swept alone.
"""

import itertools
import math
from collections.abc import Container, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gtnpy.core.constants import ILABEL, Array
from gtnpy.core.threads import pool
from gtnpy.engine.kernels.planning import FIRST_ARC, FIRST_NODE, make_plans
from gtnpy.engine.prepared import PreparedGraph, may_be_dense
from gtnpy.engine.shared import shared_groups
from gtnpy.engine.steps import GeneralStep, new_items
from gtnpy.engine.swept import SweptPaths

# Work is counted in lanes times frames, each of which takes somewhat under a nanosecond.
_ITEM_WORK = 1 << 10  # What an item costs before its first frame.
_RUN_WORK = 1 << 18  # Enough to be worth a thread, and little to copy.
_MOST_PADDED_WORK = 1 << 24  # Ctrl-C waits for a run.
_MOST_PACKED_ARCS = 100_000  # Beside a larger graph's sweep, Python's cost is nothing.


class Batch(Protocol):
    def __len__(self) -> int: ...

    def item(self, index: int) -> SweptPaths:
        """One item alone."""

    def shared_groups(self) -> list[list[int]]:
        """Groups of items for the shared step."""

    def runs(self, skipped: Container[int]) -> list[range]:
        """All other items, in order. A range of one is to be swept alone."""

    def pack(self, run: range) -> GeneralStep:
        """A run's items, ready for one call."""


class ListBatch:
    """Items of one precision that each have arrays of their own. Those that share a graph repeat it."""

    def __init__(self, items: Sequence[SweptPaths]) -> None:
        self.items = items

    def __len__(self) -> int:
        return len(self.items)

    def item(self, index: int) -> SweptPaths:
        return self.items[index]

    def shared_groups(self) -> list[list[int]]:
        return shared_groups(self.items)

    def runs(self, skipped: Container[int]) -> list[range]:
        starts = []
        room = 0.0
        for index, item in enumerate(self.items):
            work = item.graph.frame_work * (item.num_frames + 1) + _ITEM_WORK
            if index in skipped:
                work = math.inf
            if work > room:
                starts.append(index)
                room = _RUN_WORK
            room -= work
        bounds = itertools.pairwise([*starts, len(self)])
        return [range(start, end) for start, end in bounds if start not in skipped]

    def pack(self, run: range) -> GeneralStep:
        items = self.items[run.start : run.stop]
        num_frames = np.array([item.num_frames for item in items])
        num_classes = np.array([item.graph.num_classes for item in items])
        sizes = num_frames * num_classes
        return GeneralStep(
            new_items(len(run), sizes.cumsum() - sizes, num_classes, num_frames),
            scores=np.concatenate([item.scores for item in items]),
            plans=np.concatenate([item.graph.plan.packed for item in items]),
            weights=np.concatenate([item.arc_weights for item in items]),
        )


class PackedGraphs(NamedTuple):
    """Acceptors end to end, with no cycle of epsilons. Each numbers its nodes from 0."""

    arcs: Array
    node_flags: Array
    # Row i has the first node and the first arc of graph i, and the last row ends them all.
    bounds: Array

    def arcs_of(self, index: int) -> slice:
        return slice(self.bounds[index, FIRST_ARC], self.bounds[index + 1, FIRST_ARC])

    def nodes_of(self, index: int) -> slice:
        return slice(self.bounds[index, FIRST_NODE], self.bounds[index + 1, FIRST_NODE])


class PaddedBatch:
    """Scores of shape batch x frames x classes, of which item i has the first `lengths[i]` frames.

    They are not copied if they are contiguous, with the batch or the frames as the outer axis.
    `weights` has one for each arc of the graphs, in the scores' precision.
    """

    def __init__(self, scores: Array, lengths: Array, graphs: PackedGraphs, weights: Array) -> None:
        self.is_time_major = (
            not scores.flags.c_contiguous and scores.swapaxes(0, 1).flags.c_contiguous
        )
        self.scores = scores if self.is_time_major else np.ascontiguousarray(scores)
        self.lengths = lengths
        self.graphs = graphs
        self.weights = weights

    def __len__(self) -> int:
        return len(self.lengths)

    def flat(self, array: Array) -> Array:
        """A view of an array that is laid out like the scores, in the order of its memory."""
        return (array.swapaxes(0, 1) if self.is_time_major else array).reshape(-1)

    def zeros(self) -> Array:
        """An array that is laid out like the scores."""
        size, num_frames, num_classes = self.scores.shape
        if self.is_time_major:
            return np.zeros((num_frames, size, num_classes), self.scores.dtype).swapaxes(0, 1)
        return np.zeros(self.scores.shape, self.scores.dtype)

    def item(self, index: int) -> SweptPaths:
        arcs = self.graphs.arcs_of(index)
        node_flags = self.graphs.node_flags[self.graphs.nodes_of(index)]
        own_arcs = np.ascontiguousarray(self.graphs.arcs[:, arcs])
        graph = PreparedGraph(own_arcs, node_flags, ILABEL, self.scores.shape[2])
        length = int(self.lengths[index])
        scores = self.scores[index, :length].ravel()
        return SweptPaths(scores, length, graph, self.weights[arcs])

    def shared_groups(self) -> list[list[int]]:
        return []

    def runs(self, skipped: Container[int]) -> list[range]:
        """Nothing is copied, so there are only as many as it takes to keep the threads busy."""
        size = len(self)
        if not size:
            return []
        num_nodes, num_arcs = (self.graphs.bounds[1:] - self.graphs.bounds[:-1]).T
        if np.count_nonzero(may_be_dense(num_nodes, num_arcs) | (num_arcs > _MOST_PACKED_ARCS)):
            count = size
        else:
            work = int(num_arcs @ self.lengths) + size * _ITEM_WORK
            for_threads = 1 if pool.size() == 1 else min(2 * pool.size(), work // _RUN_WORK)
            count = min(size, max(for_threads, work // _MOST_PADDED_WORK, 1))
        return [range(size * run // count, size * (run + 1) // count) for run in range(count)]

    def pack(self, run: range) -> GeneralStep:
        size, num_frames, num_classes = self.scores.shape
        item_stride = num_classes if self.is_time_major else num_frames * num_classes
        frame_stride = size * num_classes if self.is_time_major else num_classes
        first_scores = np.arange(run.start, run.stop) * item_stride
        items = new_items(len(run), first_scores, frame_stride, self.lengths[run.start : run.stop])
        arcs, node_flags, all_bounds = self.graphs
        bounds = all_bounds[run.start : run.stop + 1]
        plans = make_plans(arcs, ILABEL, node_flags, bounds, num_classes)
        if not len(plans):
            raise ValueError("a graph has a cycle of epsilon arcs; call remove_epsilon on it first")
        return GeneralStep(
            items, self.flat(self.scores), plans, self.weights[bounds[0, FIRST_ARC] :]
        )
