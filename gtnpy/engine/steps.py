"""The two steps that sum over paths, each with the memory that it keeps between its passes."""

import math

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.engine.kernels import dense, sweep
from gtnpy.engine.kernels.sweep import BACKWARD, FORWARD, KEEP, WITH_ARCS
from gtnpy.jit.lanes import LANES

# Recomputing costs less than touching fresh memory, so only a small record is kept whole.
WHOLE_BYTES = 1 << 19
BLOCK_BYTES = 1 << 16  # A block's record, unless that would take too many checkpoints.
_MOST_DENSE_BYTES = 1 << 27  # For every frame's probabilities. Past that, the general step serves.


class GeneralStep:
    """Any graphs against their frames, in wide floats. The arguments are those of `sweep.run`."""

    __slots__ = ("_kept", "items", "plans", "scores", "weights")

    def __init__(self, items: Array, scores: Array, plans: Array, weights: Array) -> None:
        self.items = items
        self.scores = scores
        self.plans = plans
        self.weights = weights
        self._kept: list[Array] = []

    def _run(self, kept: Array, passes: int) -> Array:
        return sweep.run(
            self.items,
            self.scores,
            self.plans,
            self.weights,
            kept,
            passes,
            WHOLE_BYTES,
            BLOCK_BYTES,
        )

    def forward(self, keep: bool) -> None:
        """Fills in the items' totals."""
        if keep:
            self._kept.append(self._run(self.weights, FORWARD | KEEP))
        else:
            self._run(self.weights, FORWARD)

    def backward(self, with_arcs: bool) -> Array:
        """Every item's posteriors. If nothing is kept for it, each item first goes forward."""
        passes = BACKWARD | WITH_ARCS if with_arcs else BACKWARD
        try:
            kept = self._kept.pop()  # Going backward uses it up, so only one thread may have it.
        except IndexError:
            return self._run(self.weights, passes | FORWARD | KEEP)
        return self._run(kept, passes)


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
                matrix=np.empty((len(graph.node_flags), width)),
                reached=np.empty((num_rows + 1, width)),
                arriving=np.empty((num_rows, width)),
            )
            self.total = dense.forward(graph, weights, scores, self.kept)

    def backward(self, with_arcs: bool) -> Array:
        """The posteriors as the general step gives them, with a column for each node."""
        num_frames, width = self.kept.arriving.shape
        work = dense.Workspace(
            transposed=np.zeros((width, width)),
            pair_sums=np.zeros((width, width)),
            ratios=np.zeros((dense.BLOCK, width)),
            posteriors=np.zeros((1, width)),
        )
        size = num_frames * width
        result = np.empty(size + self.graph.arcs.shape[1] if with_arcs else size, self.dtype)
        by_node = result[:size].reshape(num_frames, width)
        dense.backward(self.graph, self.kept, work, by_node, with_arcs, result[size:])
        return result
