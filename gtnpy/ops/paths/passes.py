"""Runs the sweep's kernels over a plan, a block of frames at a time.

Going forward keeps only the state at the start of each block, and the last block's record. Going
back recomputes each block's record, for just the cells that can lead to where the paths then are.
A record therefore stays in the cache, memory grows as the root of the length, and Ctrl-C is prompt.
"""

import math
from collections.abc import Iterator

import numpy as np

from gtnpy.kernels import curvature, sweep, viterbi
from gtnpy.kernels.jit import Array
from gtnpy.kernels.lanes import LANES
from gtnpy.kernels.plan import unpack
from gtnpy.kernels.wide import LOG2
from gtnpy.kernels.windows import narrow_windows
from gtnpy.tape.lazy import Sparse

BLOCK_BYTES = 1 << 19  # A block's record, unless that would take too many checkpoints.
CHECKPOINT_BYTES = 1 << 25
_LANES_A_CALL = 1 << 26  # When nothing is recorded.
_EXACT_FLOAT32 = 2.0**22  # Sums of whole exponents below this are not rounded.


class Layout:
    """A packed plan, and what Python needs of it."""

    __slots__ = ("arcs", "cells", "columns", "depth", "lanes", "packed", "step_lanes")

    def __init__(self, packed: Array) -> None:
        plan = unpack(packed)
        self.packed, self.arcs, self.columns = packed, plan.arcs, plan.columns[: plan.num_columns]
        self.cells, self.depth, self.lanes = plan.num_cells, plan.depth, len(plan.arcs)
        self.step_lanes = int(plan.bounds[-2]) * LANES  # The last step has the sink's too.


class _Pass:
    """Splits the steps into blocks of equal length, the last of which ends with the last step."""

    __slots__ = ("checkpoints", "layout", "length", "record", "scores", "weights", "windows")
    checkpoints: Array
    record: Array
    weights: Array

    def __init__(self, layout: Layout, scores: Array, state: int, step: int, keep: bool) -> None:
        """`state` is the size in bytes of a checkpoint, and `step` that of one step's record."""
        self.layout, self.scores = layout, scores
        steps = len(scores) + 1
        self.windows = np.empty((steps, 2), np.int32)
        if not keep:
            length = _LANES_A_CALL // (layout.lanes + len(layout.columns) + 1)
        elif steps * step <= BLOCK_BYTES:
            length = steps
        else:
            balanced = math.isqrt(steps * state // step)
            length = max(BLOCK_BYTES // step, min(steps * state // CHECKPOINT_BYTES, balanced))
        self.length = min(max(length, 1), steps)

    def _blocks(self) -> list[tuple[int, int]]:
        steps, length = len(self.windows), self.length
        if length == steps:
            return [(0, steps)]
        return [(max(end - length, 0), end) for end in range(steps, 0, -length)][::-1]

    def _forward_calls(self, keep: bool) -> Iterator[tuple[int, int, Array, Array, Array]]:
        """The last five arguments of each call that `advance` needs."""
        for block, (first, last) in enumerate(self._blocks()):
            before, after = (max(block - 1, 0), block) if keep else (0, 0)
            record = self.record if last == len(self.windows) else self.record[:0]
            yield first, last, self.checkpoints[before], self.checkpoints[after], record

    def _allocate(self, state: int, record: int, dtype: np.dtype[np.generic], keep: bool) -> None:
        blocks = -(-len(self.windows) // self.length) if keep else 1
        self.checkpoints = np.empty((blocks, state), dtype)
        self.record = np.empty(record if keep else 0, dtype)


class SumPass(_Pass):
    """The sum over paths. `score` is inf for a NaN or +inf, and `exact` says whether to trust it."""

    __slots__ = ("exact", "score")

    def __init__(self, layout: Layout, scores: Array, weights: Array, keep: bool) -> None:
        size, cells = scores.itemsize, layout.cells
        super().__init__(layout, scores, 2 * cells * size, layout.step_lanes * size, keep)
        record = (self.length - 1) * layout.step_lanes + layout.lanes
        self._allocate(2 * cells, record, scores.dtype, keep)
        self.weights = np.empty(2 * layout.lanes, scores.dtype)
        top_weight = sweep.prepare(layout.packed, weights, self.weights, self.windows)
        top_score = left_out = 0.0
        for call in self._forward_calls(keep):
            peak, shift = sweep.advance(layout.packed, self.weights, scores, self.windows, *call)
            top_score, left_out = max(top_score, peak), left_out + shift

        exponent = self.checkpoints.item(-1, 2 * cells - LANES)
        rise = len(self.windows) * (top_score + top_weight * (layout.depth + 1))
        self.exact = size == 8 or rise == math.inf or rise + abs(exponent) < _EXACT_FLOAT32
        self.score = exponent * LOG2 + math.log(self.checkpoints.item(-1, cells - LANES)) + left_out
        if rise == math.inf:
            self.score = math.inf

    def _recompute(self, block: int, first: int, last: int, windows: Array, out: Array) -> None:
        before = self.checkpoints[max(block - 1, 0)]
        packed, after = self.layout.packed, np.empty_like(before)
        sweep.advance(packed, self.weights, self.scores, windows, first, last, before, after, out)

    def _by_arc(self, by_lane: Array, num_arcs: int) -> Array:
        return Sparse(num_arcs, self.layout.arcs, by_lane).resolve()

    def posteriors(self, seed: float, num_arcs: int | None) -> tuple[Array, Array | None]:
        """seed * posterior for each frame and used column, and for each arc if they are counted."""
        layout, dtype = self.layout, self.scores.dtype
        behind = np.zeros(2 * sweep.PLANES * layout.cells, dtype)
        by_column = np.empty((len(self.scores), len(layout.columns)), dtype)
        by_lane = np.zeros(0 if num_arcs is None else layout.lanes)
        windows, shares, blocks = self.windows, self.record, self._blocks()
        low = high = 0
        for block in range(len(blocks) - 1, -1, -1):
            first, last = blocks[block]
            if last < len(windows):
                if shares is self.record:  # Other passes over a retained tape need these intact.
                    windows, shares = windows.copy(), np.empty_like(shares)
                narrow_windows(layout.packed, windows, first, last, low, high)
                self._recompute(block, first, last, windows, shares)
            low, high = sweep.retreat(
                layout.packed, windows, first, last, shares, behind, seed, by_column, by_lane
            )
        return by_column, None if num_arcs is None else self._by_arc(by_lane, num_arcs) * seed

    def curvature(self, frame_costs: Array, arc_costs: Array) -> tuple[Array, Array]:
        """Like `posteriors`, for their movement along the costs. The pass must be in float64."""
        layout, blocks = self.layout, list(enumerate(self._blocks()))
        costs, shares = np.empty(layout.lanes), np.empty_like(self.record)
        curvature.lay_out_costs(layout.packed, arc_costs, costs)
        spent = np.zeros((self.length + 1, layout.cells))
        spent_before = np.zeros((len(blocks) + 1, layout.cells))
        common = (layout.packed, costs, frame_costs, self.windows)

        def replay(block: int, first: int, last: int) -> None:
            self._recompute(block, first, last, self.windows, shares)
            spent[0] = spent_before[block]
            curvature.advance(*common, first, last, shares, spent)

        for block, (first, last) in blocks[:-1]:
            replay(block, first, last)
            spent_before[block + 1] = spent[last - first]
        behind, by_lane = np.zeros(4 * layout.cells), np.zeros(layout.lanes)
        by_column = np.empty((len(self.scores), len(layout.columns)))
        for block, (first, last) in reversed(blocks):
            replay(block, first, last)
            curvature.retreat(*common, first, last, shares, spent, behind, by_column, by_lane)
        return by_column, self._by_arc(by_lane, len(arc_costs))


class BestPass(_Pass):
    """The best path. `score` is inf for a NaN or +inf."""

    __slots__ = ("score",)

    def __init__(self, layout: Layout, scores: Array, weights: Array, keep: bool) -> None:
        cells = layout.cells
        super().__init__(layout, scores, 8 * cells, 8 * cells, keep)
        self._allocate(cells, self.length * cells, np.dtype(np.float64), keep)
        self.weights = np.empty(layout.lanes, scores.dtype)
        peak = viterbi.prepare(layout.packed, weights, self.weights, self.windows)
        for call in self._forward_calls(keep):
            peak = max(
                peak, viterbi.advance(layout.packed, self.weights, scores, self.windows, *call)
            )
        self.score = self.checkpoints.item(-1, cells - LANES) if peak < math.inf else math.inf

    def arcs(self) -> Array:
        """The graph's arcs along the path. It uses up the pass."""
        layout, windows, parts = self.layout, self.windows, []
        room = np.empty(self.length * (layout.depth + 1), np.int32)
        cell = layout.cells - LANES
        for block, (first, last) in reversed(list(enumerate(self._blocks()))):
            if last < len(windows):
                narrow_windows(layout.packed, windows, first, last, cell, cell)
                states = self.checkpoints[max(block - 1, 0)], self.checkpoints[block]
                common = (layout.packed, self.weights, self.scores, windows)
                viterbi.advance(*common, first, last, *states, self.record)
            cell, begin = viterbi.trace_back(layout.packed, first, last, self.record, cell, room)
            parts.append(room[begin:].copy())
        return np.concatenate(parts[::-1])
