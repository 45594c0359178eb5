"""RNN-T and TDT on arrays: which arcs leave a cell of the grid, and which of its scores each takes.

Scores are batch x frames x width x scores of a cell. Those are the log-probabilities of the blank
and of the next label, and for TDT then those of the durations.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.engine import Grid, Move
from gtnpy.engine.kernels.grid import LAST_FRAME

RnntType = Literal["regular", "modified", "constrained"]
RNNT_TYPES: tuple[RnntType, ...] = get_args(RnntType)
BLANK, LABEL, FIRST_DURATION = range(3)


class Losses(NamedTuple):
    values: Array  # In float64.
    gradient: Array | None  # Of each item's own loss, in the shape of the scores.


def bounds_from_zero(num_frames: Array, num_labels: Array) -> Array:
    zeros = np.zeros_like(num_frames)
    return np.stack((zeros, zeros, num_labels, num_frames), axis=1)


class Transducer:
    """An arc's weight is a sum of scores, and a bonus. The arguments are those of `Grid`."""

    def __init__(self, moves: Sequence[Move], starts: Array, bounds: Array) -> None:
        self.grid = Grid(moves, starts, bounds)

    def _to_arcs(self, scores: Array, absent: float) -> Array:
        """The sums, of scores or of directions. One that lies outside the window is `absent`."""
        raise NotImplementedError

    def _to_scores(self, by_arc: Array) -> Array:
        """The transpose of `_to_arcs`. It may reuse the array."""
        raise NotImplementedError

    def _with_bonus(self, weights: Array) -> Array:
        raise NotImplementedError

    def _weights(self, scores: Array) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            return self._with_bonus(self._to_arcs(scores, -np.inf))

    def losses(self, scores: Array, with_gradient: bool) -> Losses:
        totals, by_arc = self.grid.sum_paths(self._weights(scores), -1.0 if with_gradient else 0.0)
        return Losses(0 - totals, None if by_arc is None else self._to_scores(by_arc))

    def hvp(self, scores: Array, directions: Array) -> Array:
        """The gradient of `directions` times the gradient that `losses` gives."""
        with np.errstate(invalid="ignore", over="ignore"):
            costs = self._to_arcs(directions, 0)
            return self._to_scores(-self.grid.hvp(self._weights(scores), costs))


class RnntOptions(NamedTuple):
    rnnt_type: RnntType = "regular"
    delay_penalty: float = 0.0
    fastemit_lambda: float = 0.0


class Rnnt(Transducer):
    def __init__(self, starts: Array, bounds: Array, options: RnntOptions) -> None:
        blank = Move(frames=1, labels=0, may_end=True)
        if options.rnnt_type == "regular":
            label = Move(frames=0, labels=1, may_end=False)
        else:
            label = Move(frames=1, labels=1, may_end=True)
        super().__init__([blank, label], starts, bounds)
        self.options = options

    def _to_arcs(self, scores: Array, absent: float) -> Array:
        if self.options.rnnt_type != "constrained":
            return scores
        weights = scores.copy()
        weights[:, :, :-1, LABEL] += scores[:, :, 1:, BLANK]
        weights[:, :, -1, LABEL] = absent
        return weights

    def _to_scores(self, by_arc: Array) -> Array:
        if self.options.rnnt_type == "constrained":
            by_arc[:, :, 1:, BLANK] += by_arc[:, :, :-1, LABEL]
        return by_arc

    def _with_bonus(self, weights: Array) -> Array:
        if not self.options.delay_penalty:
            return weights
        middles = (self.grid.bounds[:, LAST_FRAME, None] - 1) / 2
        bonuses = self.options.delay_penalty * (middles - np.arange(weights.shape[1]))
        weights = weights.copy()
        weights[..., LABEL] += bonuses[:, :, None]
        return weights

    def _emphasised(self, numbers: Array) -> Array:
        """FastEmit multiplies the labels' gradient, and leaves the value alone."""
        if not self.options.fastemit_lambda:
            return numbers
        return numbers * np.array([1, 1 + self.options.fastemit_lambda], numbers.dtype)

    def losses(self, scores: Array, with_gradient: bool) -> Losses:
        values, gradient = super().losses(scores, with_gradient)
        return Losses(values, None if gradient is None else self._emphasised(gradient))

    def hvp(self, scores: Array, directions: Array) -> Array:
        return super().hvp(scores, self._emphasised(directions))


class Tdt(Transducer):
    """The token-and-duration transducer, whose blanks and labels each say how many frames to skip."""

    def __init__(
        self, starts: Array, bounds: Array, durations: Sequence[int], sigma: float
    ) -> None:
        moves = []
        self.columns = []  # Of the two scores of each move.
        for column, duration in enumerate(durations, FIRST_DURATION):
            moves.append(Move(frames=duration, labels=1, may_end=False))
            self.columns.append((LABEL, column))
            if duration:
                moves.append(Move(frames=duration, labels=0, may_end=True))
                self.columns.append((BLANK, column))
        super().__init__(moves, starts, bounds)
        self.num_scores = FIRST_DURATION + len(durations)
        self.sigma = sigma

    def _to_arcs(self, scores: Array, absent: float) -> Array:
        weights = np.empty((*scores.shape[:-1], len(self.columns)), scores.dtype)
        for move, (token, duration) in enumerate(self.columns):
            np.add(scores[..., token], scores[..., duration], out=weights[..., move])
        return weights

    def _to_scores(self, by_arc: Array) -> Array:
        by_score = np.zeros((*by_arc.shape[:-1], self.num_scores), by_arc.dtype)
        for move, (token, duration) in enumerate(self.columns):
            by_score[..., token] += by_arc[..., move]
            by_score[..., duration] += by_arc[..., move]
        return by_score

    def _with_bonus(self, weights: Array) -> Array:
        return weights - self.sigma
