"""CTC, STC and OTC, which need only the scores of the blank and of each item's own tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gtnpy import criterion
from gtnpy.core.constants import DST, Array
from gtnpy.criterion.ctc import delay_weights, packed_ctc_graphs
from gtnpy.engine import PaddedBatch, Wanted, sum_paths
from gtnpy.engine.kernels.planning import FIRST_ARC
from gtnpy.graph import Graph
from gtnpy.recursions.base import Evaluation, Inputs, Recursion
from gtnpy.recursions.batches import Targets, checked_lengths, checked_targets
from gtnpy.recursions.columns import as_places, target_columns
from gtnpy.recursions.histories import check_batch_size
from gtnpy.recursions.on_graphs import GraphRecursion, Weights


class Transcripts(NamedTuple):
    """The integers of a loss on transcripts."""

    input_lengths: Array
    targets: Array
    target_lengths: Array
    columns: Array | None = None  # If the scores were gathered.


class Options(NamedTuple):
    batch: float
    num_classes: float
    blank: float
    penalty: float = 0.0  # CTC's for delay, or that for an inserted token.
    bypass_penalty: float = 0.0


class _OnTargets(Recursion):
    def _targets(self, given: Transcripts, options: Options) -> Targets:
        sizes = (int(options.batch), int(options.num_classes), int(options.blank))
        return checked_targets(given.targets, given.target_lengths, *sizes)

    def plan(self, integers: Sequence[Array], options: Sequence[float], width: int) -> Array:
        own = Options(*options)
        targets = self._targets(Transcripts(*integers), own)
        return target_columns(targets, int(own.blank), int(own.num_classes), width)

    def targets_and_blank(self, inputs: Inputs) -> tuple[Targets, int]:
        """As columns of the scores that were given."""
        given = Transcripts(*inputs.integers)
        options = Options(*inputs.options)
        targets = self._targets(given, options)
        if given.columns is None:
            return targets, int(options.blank)
        return as_places(targets, given.columns, int(options.num_classes)), 0


class Ctc(_OnTargets):
    """It goes straight to the engine, with no Graph and no tape."""

    def batch(self, inputs: Inputs) -> PaddedBatch:
        (scores,) = inputs.floats
        check_batch_size(scores.shape)
        size, most_frames, _ = scores.shape
        num_frames = checked_lengths(inputs.integers[0], size, most_frames, "input_lengths")
        targets, blank = self.targets_and_blank(inputs)
        graphs = packed_ctc_graphs(*targets, blank)
        weights = np.zeros(graphs.arcs.shape[1], scores.dtype)
        penalty = Options(*inputs.options).penalty
        if penalty:
            items = np.arange(size).repeat(np.diff(graphs.bounds[:, FIRST_ARC]))
            dst = graphs.arcs[DST, : len(items)]
            counts = (targets.lengths[items], num_frames[items])
            weights[: len(items)] = delay_weights(dst, *counts, penalty)
        return PaddedBatch(scores, num_frames, graphs, weights)

    def evaluate(self, inputs: Inputs, wanted: Sequence[bool]) -> Evaluation:
        batch = self.batch(inputs)
        sums = sum_paths(batch, Wanted.FRAMES if wanted[0] else Wanted.NONE, at_once=True)
        gradient = sums.score_gradient(np.full(len(batch), -1.0)) if wanted[0] else None
        return Evaluation(0 - sums.totals, [gradient])

    def hvp(self, inputs: Inputs, directions: Sequence[Array]) -> Sequence[Array]:
        return [sum_paths(self.batch(inputs), Wanted.NONE).score_hvp(-directions[0])]


class _Masks(NamedTuple):
    """The integers of optax's CTC, whose padding is True wherever it lies."""

    frame_paddings: Array
    labels: Array
    label_paddings: Array
    columns: Array | None = None


def _packed(is_padding: Array) -> Array:
    """Where the entries that are not padding go, once they are moved to the front of their rows."""
    return np.arange(is_padding.shape[1]) < np.count_nonzero(~is_padding, axis=1)[:, None]


class MaskedCtc(Recursion):
    """`Ctc`, on the frames and labels that are not padding."""

    def _inputs(self, inputs: Inputs) -> Inputs:
        given = _Masks(*inputs.integers)
        num_frames = np.count_nonzero(~given.frame_paddings, axis=1)
        num_labels = np.count_nonzero(~given.label_paddings, axis=1)
        integers = [
            num_frames,
            given.labels[~given.label_paddings],
            num_labels,
            *inputs.integers[3:],
        ]
        return Inputs(
            [self._moved(inputs, inputs.floats[0], to_front=True)], integers, inputs.options
        )

    def _moved(self, inputs: Inputs, frames: Array, to_front: bool) -> Array:
        is_frame = ~_Masks(*inputs.integers).frame_paddings
        is_in_front = _packed(~is_frame)
        if np.array_equal(is_frame, is_in_front):
            return frames
        source, target = (is_frame, is_in_front) if to_front else (is_in_front, is_frame)
        moved = np.zeros_like(frames)
        moved[target] = frames[source]
        return moved

    def evaluate(self, inputs: Inputs, wanted: Sequence[bool]) -> Evaluation:
        values, (gradient,) = CTC.evaluate(self._inputs(inputs), wanted)
        if gradient is not None:
            gradient = self._moved(inputs, gradient, to_front=False)
        return Evaluation(values, [gradient])

    def hvp(self, inputs: Inputs, directions: Sequence[Array]) -> Sequence[Array]:
        (movement,) = CTC.hvp(
            self._inputs(inputs), [self._moved(inputs, directions[0], to_front=True)]
        )
        return [self._moved(inputs, movement, to_front=False)]


class Stc(_OnTargets, GraphRecursion):
    """Gathered scores end in a column for all other tokens together, which the stars stand for too."""

    def values(self, emissions: list[Graph], weights: list[Weights], inputs: Inputs) -> list[Graph]:
        targets, blank = self.targets_and_blank(inputs)
        penalty = Options(*inputs.options).penalty
        return criterion.stc_loss(emissions, targets.separate(), blank, penalty)


class Otc(_OnTargets, GraphRecursion):
    """The scores end in a column for the star."""

    def values(self, emissions: list[Graph], weights: list[Weights], inputs: Inputs) -> list[Graph]:
        targets, blank = self.targets_and_blank(inputs)
        options = Options(*inputs.options)
        return criterion.otc_loss(
            emissions,
            targets.separate(),
            blank,
            inputs.floats[0].shape[2] - 1,
            insertion_penalty=options.penalty,
            bypass_penalty=options.bypass_penalty,
        )


CTC = Ctc("ctc")
MASKED_CTC = MaskedCtc("masked ctc")
STC = Stc("stc")
OTC = Otc("otc")
