"""The memory and the kernel calls of one sweep over a plan."""

import math
from typing import Any

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.engine import hvp as curvature
from gtnpy.engine import sweep, viterbi
from gtnpy.engine.plan import unpack
from gtnpy.engine.windows import block_length, block_steps, count_blocks
from gtnpy.ops.paths.layout import Layout
from gtnpy.tape.lazy import Sparse

# Recomputing costs less than touching fresh memory, so only a small record is kept whole.
WHOLE_BYTES = 1 << 19
BLOCK_BYTES = 1 << 16  # A block's record, unless that would take too many checkpoints.


def _block_length(steps: int, state: int, record: int, keep: bool) -> int:
    return block_length(steps, state, record, keep, WHOLE_BYTES, BLOCK_BYTES)


class SumPass:
    """The sum over paths. `score` is inf for a NaN or +inf, and `exact` says whether to trust it."""

    __slots__ = ("exact", "kept", "layout", "score", "scores")

    def __init__(self, layout: Layout, scores: Array, weights: Array, keep: bool) -> None:
        steps, size, dtype = len(scores) + 1, scores.itemsize, scores.dtype
        length = _block_length(steps, 2 * layout.cells * size, layout.step_lanes * size, keep)
        self.layout, self.scores = layout, scores
        self.kept: tuple[Any, ...] = (
            length,
            np.empty(2 * layout.lanes, dtype),
            np.empty((steps, 2), np.int32),
            np.empty((count_blocks(steps, length) if keep else 1, 2 * layout.cells), dtype),
            np.empty((length - 1) * layout.step_lanes + layout.lanes if keep else 0, dtype),
        )
        self.score, self.exact = sweep.forward(layout.packed, weights, scores, *self.kept)

    def posteriors(self, seed: float, num_arcs: int) -> tuple[Array, Array]:
        """seed * posterior for each frame and used column, and for each arc unless none is asked."""
        layout, scores = self.layout, self.scores
        by_column = np.empty((len(scores), len(layout.columns)), scores.dtype)
        by_arc = np.zeros(num_arcs, scores.dtype)
        sweep.backward(layout.packed, scores, seed, by_column, by_arc, *self.kept)
        return by_column, by_arc

    def curvature(self, frame_costs: Array, arc_costs: Array) -> tuple[Array, Array]:
        """Like `posteriors`, for their movement along the costs. The pass must be in float64."""
        layout, (length, wide, windows, checkpoints, shares) = self.layout, self.kept
        costs, shares = np.empty(layout.lanes), np.empty_like(shares)
        curvature.lay_out_costs(layout.packed, arc_costs, costs)
        spent = np.zeros((length + 1, layout.cells))
        spent_before = np.zeros((len(checkpoints), layout.cells))

        def replay(block: int) -> tuple[Any, ...]:
            kept = length, wide, windows, checkpoints, shares
            sweep.record_block(layout.packed, self.scores, *kept, block)
            spent[0] = spent_before[block]
            first, last = block_steps(len(windows), length, block)
            call = layout.packed, costs, frame_costs, windows, first, last, shares, spent
            curvature.advance(*call)
            spent_before[block + 1 : block + 2] = spent[last - first]
            return call

        for block in range(len(checkpoints) - 1):
            replay(block)
        behind, by_lane = np.zeros(4 * layout.cells), np.zeros(layout.lanes)
        by_column = np.empty((len(self.scores), len(layout.columns)))
        for block in reversed(range(len(checkpoints))):
            curvature.retreat(behind, by_column, by_lane, *replay(block))
        return by_column, Sparse(len(arc_costs), unpack(layout.packed).arcs, by_lane).resolve()


def best_path(
    layout: Layout, scores: Array, weights: Array, keep: bool
) -> tuple[float, Array | None]:
    """The best score (inf for a NaN or +inf) and, if it is finite and with `keep`, the path's arcs."""
    steps, cells = len(scores) + 1, layout.cells
    length = _block_length(steps, 8 * cells, 8 * cells, keep)
    kept = (
        length,
        np.empty(layout.lanes, scores.dtype),
        np.empty((steps, 2), np.int32),
        np.empty((count_blocks(steps, length) if keep else 1, cells)),
        np.empty(length * cells if keep else 0),
    )
    score = viterbi.forward(layout.packed, weights, scores, *kept)
    if not (keep and math.isfinite(score)):
        return score, None
    return score, viterbi.trace_back(layout.packed, scores, *kept)[::-1]
