"""RNN-T, pruned RNN-T and TDT. Their scores are those that `criterion/transducers.py` describes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import INT32_MAX, Array
from gtnpy.criterion.checks import LossInputError, check_blank
from gtnpy.criterion.transducers import (
    RNNT_TYPES,
    Rnnt,
    RnntOptions,
    Tdt,
    Transducer,
    bounds_from_zero,
)
from gtnpy.engine.kernels.grid import FIRST_FRAME, FIRST_LABEL, LAST_FRAME, LAST_LABEL
from gtnpy.recursions.base import Evaluation, Inputs, Recursion
from gtnpy.recursions.batches import Targets, as_int64, checked_lengths, checked_targets

_FRAMES_UNKNOWN = INT32_MAX  # A plan is made without the scores.


class Options(NamedTuple):
    batch: float
    num_classes: float
    blank: float
    rnnt_type: float = 0  # Its place in RNNT_TYPES.
    delay_penalty: float = 0.0
    fastemit_lambda: float = 0.0
    sigma: float = 0.0

    def for_rnnt(self) -> RnntOptions:
        rnnt_type = RNNT_TYPES[int(self.rnnt_type)]
        return RnntOptions(rnnt_type, self.delay_penalty, self.fastemit_lambda)


class _OnGrid(Recursion):
    def transducer(self, inputs: Inputs) -> Transducer:
        raise NotImplementedError

    def evaluate(self, inputs: Inputs, wanted: Sequence[bool]) -> Evaluation:
        values, gradient = self.transducer(inputs).losses(inputs.floats[0], wanted[0])
        return Evaluation(values, [gradient])

    def hvp(self, inputs: Inputs, directions: Sequence[Array]) -> Sequence[Array]:
        return [self.transducer(inputs).hvp(inputs.floats[0], directions[0])]


class _Lengths(NamedTuple):
    """The integers of the losses that take torchaudio's arguments."""

    logit_lengths: Array
    targets: Array
    target_lengths: Array
    durations: Array | None = None  # For TDT.


class WithLengths(_OnGrid):
    """RNN-T or TDT on the whole grid."""

    def plan(self, integers: Sequence[Array], options: Sequence[float], width: int) -> Array:
        """Each item's next label at each position, or the blank where it has none."""
        given = _Lengths(*integers)
        targets = self._targets(given, options, width)
        checked_lengths(given.logit_lengths, len(targets.lengths), _FRAMES_UNKNOWN, "logit_lengths")
        return targets.padded(width, int(Options(*options).blank))

    def _targets(self, given: _Lengths, options: Sequence[float], width: int) -> Targets:
        batch, num_classes, blank = map(int, options[:3])
        targets = checked_targets(given.targets, given.target_lengths, batch, num_classes, blank)
        checked_lengths(targets.lengths, batch, width - 1, "target_lengths")
        return targets

    def transducer(self, inputs: Inputs) -> Transducer:
        given = _Lengths(*inputs.integers)
        options = Options(*inputs.options)
        batch, most_frames, width, _ = inputs.floats[0].shape
        num_frames = checked_lengths(given.logit_lengths, batch, most_frames, "logit_lengths")
        num_labels = self._targets(given, inputs.options, width).lengths
        starts = np.zeros((batch, most_frames), np.int64)
        bounds = bounds_from_zero(num_frames, num_labels)
        if given.durations is None:
            return Rnnt(starts, bounds, options.for_rnnt())
        return Tdt(starts, bounds, _checked_durations(given.durations), options.sigma)


def _checked_durations(given: Array) -> list[int]:
    durations: list[int] = as_int64(given, "durations").tolist()
    if len(set(durations)) < len(durations) or min(durations) < 0 or max(durations) == 0:
        problem = f"must be different counts of frames, with one above 0, not {durations}"
        raise ArgumentError(LossInputError, problem, "durations")
    return durations


def _checked_bounds(boundary: Array, batch: int, most_labels: int, most_frames: int) -> Array:
    if boundary.shape != (batch, 4):
        problem = f"must be {batch} x 4, not {boundary.shape}"
        raise ArgumentError(LossInputError, problem, "boundary")
    bounds = as_int64(boundary, "boundary")
    firsts = bounds[:, [FIRST_LABEL, FIRST_FRAME]]
    lasts = bounds[:, [LAST_LABEL, LAST_FRAME]]
    wrong = ((firsts < 0) | (firsts > lasts) | (lasts > [most_labels, most_frames])).any(axis=1)
    if wrong.any():
        item = int(wrong.argmax())
        problem = (
            f"is {bounds[item].tolist()}, but must be [0, 0, labels, frames] "
            f"with at most {most_labels} labels"
        )
        if most_frames != _FRAMES_UNKNOWN:
            problem += f" and {most_frames} frames"
        raise ArgumentError(LossInputError, problem, "boundary").at(item)
    return bounds


def _checked_ranges(given: Array, num_positions: int) -> Array:
    ranges = as_int64(given, "ranges")
    wrong = (ranges < 0) | (ranges >= num_positions)
    if wrong.any():
        problem = f"holds {ranges[wrong][0]}, but must be from 0 to {num_positions - 1}"
        raise ArgumentError(LossInputError, problem, "ranges").at(int(wrong.nonzero()[0][0]))
    return ranges


class _Boundaries(NamedTuple):
    """The integers of the losses that take k2's arguments."""

    symbols: Array
    boundary: Array
    ranges: Array | None = None  # If the loss is pruned.

    def bounds(self, most_frames: int) -> Array:
        batch, most_labels = self.symbols.shape
        return _checked_bounds(self.boundary, batch, most_labels, most_frames)


class WithBoundaries(_OnGrid):
    """RNN-T on the whole grid, or on a window of each frame."""

    def plan(self, integers: Sequence[Array], options: Sequence[float], width: int) -> Array:
        """The next label at each position, or at each place of each window."""
        given = _Boundaries(*integers)
        batch, num_classes, blank = map(int, options[:3])
        check_blank(blank, num_classes, "termination_symbol")
        num_labels = given.bounds(_FRAMES_UNKNOWN)[:, LAST_LABEL]
        symbols = checked_targets(given.symbols, num_labels, batch, num_classes, blank, "symbols")
        labels = symbols.padded(given.symbols.shape[1] + 1, blank)
        if given.ranges is None:
            return labels
        ranges = _checked_ranges(given.ranges, labels.shape[1])
        if (np.diff(ranges) != 1).any():
            problem = "must hold consecutive positions, as get_rnnt_prune_ranges gives them"
            raise ArgumentError(LossInputError, problem, "ranges")
        return labels[np.arange(batch)[:, None, None], ranges]

    def transducer(self, inputs: Inputs) -> Transducer:
        given = _Boundaries(*inputs.integers)
        batch, most_frames, _, _ = inputs.floats[0].shape
        starts = np.zeros((batch, most_frames), np.int64)
        if given.ranges is not None:
            starts[...] = _checked_ranges(given.ranges[:, :, 0], given.symbols.shape[1] + 1)
        return Rnnt(starts, given.bounds(most_frames), Options(*inputs.options).for_rnnt())


class PruningRanges(Recursion):
    """It has only a plan, from each frame's best start and the boundary."""

    def plan(self, integers: Sequence[Array], options: Sequence[float], width: int) -> Array:
        """Windows of `width` that move forward by at most the largest step, from corner to corner."""
        best_starts, boundary = integers
        most_labels, largest_step = map(int, options)
        batch, most_frames = best_starts.shape
        bounds = _checked_bounds(boundary, batch, most_labels, most_frames)[:, :, None]
        frames = np.arange(most_frames)
        last_start = np.maximum(bounds[:, LAST_LABEL] - width + 1, 0)
        starts = np.where(frames < bounds[:, LAST_FRAME] - 1, best_starts, last_start)
        starts = _from_the_right(np.minimum, starts)
        ramp = largest_step * frames
        starts = _from_the_right(np.maximum, starts - ramp) + ramp
        frames_gone = np.maximum(frames - bounds[:, FIRST_FRAME], 0)
        starts = np.minimum(starts, bounds[:, FIRST_LABEL] + largest_step * frames_gone)
        return starts[:, :, None] + np.arange(width)


def _from_the_right(combine: np.ufunc, matrix: Array) -> Array:
    return combine.accumulate(matrix[:, ::-1], axis=1)[:, ::-1]


class WindowRows(Recursion):
    """It has only a plan, from the ranges. Its option is each item's number of positions."""

    def plan(self, integers: Sequence[Array], options: Sequence[float], width: int) -> Array:
        """For each place of each window, its row among all the items' positions."""
        num_positions = int(options[0])
        ranges = _checked_ranges(integers[0], num_positions)
        return ranges + num_positions * np.arange(len(ranges))[:, None, None]


WITH_LENGTHS = WithLengths("transducer")
WITH_BOUNDARIES = WithBoundaries("k2 transducer")
PRUNING_RANGES = PruningRanges("pruning ranges")
WINDOW_ROWS = WindowRows("window rows")
