"""The two steps that sum over paths, each with the memory that it keeps between its passes."""

import math
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import FLOAT64, Array
from gtnpy.engine.kernels import dense, dense_hvp, sweep
from gtnpy.engine.kernels.sweep import BACKWARD, FORWARD, KEEP, WITH_ARCS
from gtnpy.jit.lanes import LANES

INT64 = np.dtype(np.int64)
# Recomputing costs less than touching fresh memory, so only a small record is kept whole.
WHOLE_BYTES = 1 << 19
# So many times more if a call makes both passes, since its items then reuse the memory.
_REUSED = 16
BLOCK_BYTES = 1 << 16  # A block's record, unless that would take too many checkpoints.
_TINY = 1 << 14  # Plan times scores, below which going backward costs less than a second call.
_CACHE_LINE = 64
_MOST_DENSE_BYTES = 1 << 27  # For every frame's probabilities. Past that, the general step serves.


class Movements(NamedTuple):
    """How the posteriors move as the weights move in some direction."""

    by_class: Array  # Frames x classes.
    by_arc: Array


def new_items(count: int, first_scores: Any, frame_strides: Any, num_frames: Any) -> Array:
    """The table that says where each item's frames are, from numbers or from arrays of them."""
    items = np.empty((count, sweep.ITEM_SIZE), INT64)
    items[:, sweep.FIRST_SCORE] = first_scores
    items[:, sweep.FRAME_STRIDE] = frame_strides
    items[:, sweep.NUM_FRAMES] = num_frames
    return items


def one_item(num_frames: int, num_classes: int) -> Array:
    """`new_items` for a matrix of scores alone, in a third of the time."""
    items = np.zeros((1, sweep.ITEM_SIZE), INT64)
    items[0, sweep.FRAME_STRIDE] = num_classes
    items[0, sweep.NUM_FRAMES] = num_frames
    return items


class GeneralStep:
    """Any graphs against their frames, in wide floats. The arguments are those of `sweep.run`."""

    __slots__ = ("_kept", "_posteriors", "items", "plans", "scores", "totals", "weights")

    def __init__(self, items: Array, scores: Array, plans: Array, weights: Array) -> None:
        self.items = items
        self.totals = np.empty(len(items))
        self.scores = scores
        self.plans = plans
        self.weights = weights
        self._kept: list[Array] = []
        self._posteriors: Array | None = None

    def _run(self, kept: Array, passes: int) -> Array:
        whole = WHOLE_BYTES * _REUSED if passes & FORWARD and passes & BACKWARD else WHOLE_BYTES
        return sweep.run(
            self.items,
            self.totals,
            self.scores,
            self.plans,
            self.weights,
            kept,
            passes,
            whole,
            BLOCK_BYTES,
        )

    def forward(self, keep: bool) -> None:
        """Fills in the items' totals."""
        if not keep:
            self._run(self.weights, FORWARD)
        elif self.plans.size * self.scores.size < _TINY:
            self._posteriors = self._run(self.weights, FORWARD | KEEP | BACKWARD | WITH_ARCS)
        else:
            self._kept = [self._run(self.weights, FORWARD | KEEP)]

    def backward(self, with_arcs: bool) -> Array:
        """Every item's posteriors, which may include the arcs' even if they are not asked for.

        If nothing is kept for it, each item first goes forward.
        """
        if self._posteriors is not None:
            return self._posteriors
        passes = BACKWARD | WITH_ARCS if with_arcs else BACKWARD
        try:
            kept = self._kept.pop()  # Going backward uses it up, so only one thread may have it.
        except IndexError:
            return self._run(self.weights, passes | FORWARD | KEEP)
        return self._run(kept, passes)


def aligned_empty(num_rows: int, width: int, dtype: np.dtype[Any]) -> Array:
    """From the start of a cache line, so that no load of lanes straddles two."""
    memory = np.empty(num_rows * width + _CACHE_LINE // dtype.itemsize, dtype)
    start = -memory.ctypes.data % _CACHE_LINE // dtype.itemsize
    return memory[start : start + num_rows * width].reshape(num_rows, width)


def _aligned_zeros(num_rows: int, width: int) -> Array:
    matrix = aligned_empty(num_rows, width, FLOAT64)
    matrix.fill(0)
    return matrix


def _zero_twins(num_rows: int, width: int) -> dense_hvp.Twins:
    both = _aligned_zeros(2 * num_rows, width)
    return dense_hvp.Twins(both[:num_rows], both[num_rows:])


class DenseStep:
    """One dense graph against its frames. `total` is NaN if the general step must take over."""

    __slots__ = ("dtype", "graph", "kept", "total")

    def __init__(self, graph: dense.DenseGraph, scores: Array, weights: Array, keep: bool) -> None:
        self.graph = graph
        self.dtype = scores.dtype
        self.total = math.nan
        width = len(graph.labels)
        num_rows = len(scores) if keep else 1
        if 16 * num_rows * width <= _MOST_DENSE_BYTES:
            self.kept = dense.Kept(
                probabilities=np.zeros(len(weights) + LANES),
                matrix=_aligned_zeros(len(graph.node_flags), width),
                reached=np.empty((num_rows + 1, width)),
                arriving=np.empty((num_rows, width)),
            )
            self.total = dense.forward(graph, weights, scores, self.kept)

    def backward(self, with_arcs: bool) -> Array:
        """The posteriors as the general step gives them, with a column for each node."""
        num_frames, width = self.kept.arriving.shape
        work = dense.Workspace(
            transposed=_aligned_zeros(width, width),
            pair_sums=_aligned_zeros(width, width),
            ratios=_aligned_zeros(dense.BLOCK, width),
            posteriors=np.zeros((1, width)),
        )
        size = num_frames * width
        result = np.empty(size + self.graph.arcs.shape[1] if with_arcs else size, self.dtype)
        by_node = result[:size].reshape(num_frames, width)
        dense.backward(self.graph, self.kept, work, by_node, with_arcs, result[size:])
        return result

    def hvp(self, frame_costs: Array, arc_costs: Array, with_arcs: bool) -> Movements | None:
        """Needs every frame kept, and costs in float64. None if the general step must take over."""
        num_frames, width = self.kept.arriving.shape
        costs = dense_hvp.Costs(frame_costs, arc_costs, is_on_arcs=bool(arc_costs.any()))
        work = dense_hvp.Workspace(
            costed_matrix=_aligned_zeros(width, width),
            mean_costs=_aligned_zeros(num_frames + 1, width),
            costed_reached=_aligned_zeros(dense.BLOCK, width),
            transposed=_zero_twins(width, width),
            pair_sums=_zero_twins(width, width),
            ratios=_zero_twins(dense.BLOCK, width),
            posteriors=_zero_twins(1, width),
        )
        by_class = np.zeros(frame_costs.shape)
        by_arc = np.empty(len(arc_costs) if with_arcs else 0)
        dense_hvp.hvp(self.graph, self.kept, costs, work, by_class, with_arcs, by_arc)
        # A huge cost can overflow when it is divided by the little that arrives at a node.
        if np.isfinite(by_class).all() and np.isfinite(by_arc).all():
            return Movements(by_class, by_arc)
        return None
