"""Sums over the paths through a grid of frames x labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import FLOAT32, FLOAT64, Array
from gtnpy.core.threads import pool
from gtnpy.engine.kernels import grid
from gtnpy.engine.kernels.wide import NEGLIGIBLE_IN_DOUBLE, NEGLIGIBLE_IN_SINGLE

_ARCS_A_CALL = 1 << 15


class Move(NamedTuple):
    """A kind of arc, which leaves every cell. It must advance by a frame or a label at least."""

    frames: int
    labels: int
    may_end: bool  # Whether it may be a path's last. If so, it must advance by a frame.


class GridSums(NamedTuple):
    totals: Array  # In float64: -inf for an item with no path, and NaN for NaN or +inf on one.
    # Times the seed. They are 0 with no path, and NaN with a total of NaN.
    posteriors: Array | None


class Grid:
    """A batch of grids, whose arcs' weights come as batch x frames x width x moves.

    Only a window of each frame has arcs: `weights[b, t, w]` are those of the cell that has read t
    frames and `starts[b, t] + w` labels. Row b of `bounds` has the labels and frames of the node
    where item b's paths begin, and then of the one where they end. Both arrays are int64, and the
    caller has checked that each item begins before it ends, within the frames.
    """

    def __init__(self, moves: Sequence[Move], starts: Array, bounds: Array) -> None:
        self.moves = np.array(moves, np.int64)
        self.starts = np.array(starts, np.int64, order="C")
        self.bounds = np.array(bounds, np.int64, order="C")

    def sum_paths(self, weights: Array, seed: float = 0.0) -> GridSums:
        """With a seed of 0, it leaves out the posteriors."""
        weights = np.require(weights, requirements=["C", "W"])
        totals = np.empty(len(weights))
        out = np.zeros(weights.shape, weights.dtype) if seed else weights
        exponent = NEGLIGIBLE_IN_SINGLE if weights.dtype == FLOAT32 else NEGLIGIBLE_IN_DOUBLE

        def sum_some(items: slice) -> None:
            layout = self._layout(items)
            grid.sum_grids(weights[items], *layout, totals[items], 2.0**exponent, seed, out[items])

        pool.run_in_slices(sum_some, len(weights), weights.size // _ARCS_A_CALL, grid.sum_grids)
        return GridSums(totals, out if seed else None)

    def hvp(self, weights: Array, directions: Array) -> Array:
        """How the posteriors move as the weights move along `directions`, in float64."""
        totals, posteriors = self.sum_paths(weights.astype(FLOAT64, copy=False), seed=1.0)
        assert posteriors is not None
        costs = np.require(directions, FLOAT64, ["C", "W"])
        out = np.where(np.isnan(posteriors), np.nan, 0)

        def move_some(items: slice) -> None:
            grid.move_posteriors(posteriors[items], *self._layout(items), costs[items], out[items])

        pool.run_in_slices(move_some, len(totals), out.size // _ARCS_A_CALL, grid.move_posteriors)
        return out

    def _layout(self, items: slice) -> tuple[Array, Array, Array]:
        return self.starts[items], self.bounds[items], self.moves
