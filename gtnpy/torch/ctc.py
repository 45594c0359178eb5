"""CTC's loss and alignment, which stand in for torch's and torchaudio's."""

from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gtnpy.core.arguments import ArgumentError, Finite, Flag, checked
from gtnpy.core.constants import Array
from gtnpy.criterion.checks import LossInputError
from gtnpy.engine import best_paths
from gtnpy.recursions.base import Inputs
from gtnpy.recursions.transcripts import CTC, Options
from gtnpy.torch.batches import (
    GivenTargets,
    Index,
    Reduction,
    Targets,
    as_targets,
    batch_major,
    reduced,
    transcripts,
)
from gtnpy.torch.columns import gather_targets
from gtnpy.torch.evaluation import evaluate
from gtnpy.torch.library import with_torchs_threads
from gtnpy.torch.modes import eager
from gtnpy.torch.tensors import Integers, Scores, as_options


@checked
def ctc_loss(
    log_probs: Scores,
    targets: Targets,
    input_lengths: Integers,
    target_lengths: Integers,
    blank: Index = 0,
    reduction: Reduction = "mean",
    zero_infinity: Flag = False,
    *,
    delay_penalty: Finite = 0.0,
) -> Tensor:
    """`torch.nn.functional.ctc_loss`, with the true gradient whether or not the input is normalised.

    Args:
        log_probs: Frames x batch x classes, on any device. For one item, frames x classes.
        targets: Batch x labels with any padding, all targets end to end, or a list of lists.
        input_lengths: Each item's number of frames.
        target_lengths: Each item's number of labels.
        blank: The blank's class.
        reduction: "none" for a loss for each item, "sum", or "mean", which divides each loss by its
            target's length first.
        zero_infinity: Whether an infinite loss becomes 0.
        delay_penalty: With a penalty of d, a token whose first frame is t, of the item's T, gains d
            * (T // 2 - t).

    Returns:
        A tensor on the input's device, in float32 if that is in half precision. A target that
        cannot be aligned gives inf and a zero gradient.

    Raises:
        ValueError: If a length or a label is out of range, or a target holds the blank. The message
            names the item.
    """
    is_unbatched = log_probs.ndim == 2
    if is_unbatched:
        log_probs = log_probs[:, None]
        targets = GivenTargets(targets.tokens.reshape(1, targets.tokens.numel()))
    scores = batch_major(log_probs, batch_first=False)
    given = transcripts(scores, targets, input_lengths, target_lengths)
    options = as_options(Options(scores.shape[0], scores.shape[2], blank, delay_penalty))
    gathered = gather_targets(CTC.key, scores, given, options)
    losses = evaluate(CTC.key, [gathered.scores], gathered.integers, options)
    if is_unbatched and reduction == "none":
        losses = losses[0]
    return reduced(losses, reduction, zero_infinity, given.target_lengths).to(scores.device)


class _TypedTargets(NamedTuple):
    values: GivenTargets
    dtype: torch.dtype  # Of the labels that come back.


def _as_typed_targets(value: Any) -> _TypedTargets:
    is_short = getattr(value, "dtype", None) is torch.int32
    return _TypedTargets(as_targets(value), torch.int32 if is_short else torch.int64)


def _best_columns(inputs: Inputs) -> Array:
    """Each frame's column of the scores on its item's best path, or -1 past the item's frames."""
    batch = CTC.batch(inputs)
    size, most_frames, width = batch.scores.shape
    best = np.full((size, most_frames), -1, np.int64)
    for item, path in enumerate(best_paths(batch)):
        num_frames = batch.lengths[item]
        if path.score == -np.inf:
            num_tokens = CTC.targets_and_blank(inputs)[0].lengths[item]
            problem = f"has {num_tokens} tokens, which cannot be aligned to its {num_frames} frames"
            raise ArgumentError(LossInputError, problem, "targets").at(item)
        places_in_scores, _graph_arcs = path.arcs
        best[item, :num_frames] = places_in_scores % width
    return best


@eager
@checked
def forced_align(
    log_probs: Scores,
    targets: Annotated[Any, _as_typed_targets, "Tensor | Sequence[Sequence[int]]"],
    input_lengths: Integers | None = None,
    target_lengths: Integers | None = None,
    blank: Index = 0,
) -> tuple[Tensor, Tensor]:
    """Each frame's label on the best path that gives the target, as in torchaudio, for any batch.

    Args:
        log_probs: Batch x frames x classes, on any device.
        targets: Batch x labels with any padding, all targets end to end, or a list of lists.
        input_lengths: Each item's number of frames.
        target_lengths: Each item's number of labels.
        blank: The blank's class.

    Returns:
        The labels and their scores, each as batch x frames. Frames past an item's length get the
        blank and 0. The scores are entries of `log_probs`, and have its gradient.

    Raises:
        ValueError: If a target cannot be aligned to its frames.
    """
    scores = batch_major(log_probs, batch_first=True).detach()
    given = transcripts(scores, targets.values, input_lengths, target_lengths)
    options = Options(scores.shape[0], scores.shape[2], blank)
    gathered = gather_targets(CTC.key, scores, given, as_options(options))
    integers = [tensor.numpy() for tensor in gathered.integers]
    inputs = Inputs([gathered.scores.numpy(force=True)], integers, options)
    best = torch.from_numpy(with_torchs_threads(lambda: _best_columns(inputs))).to(scores.device)
    is_padding = best < 0
    if gathered.columns is not None:
        best = gathered.columns.gather(1, best.clamp(min=0))
    labels = best.masked_fill(is_padding, blank)
    on_path = log_probs.gather(2, labels[:, :, None])[:, :, 0]
    return labels.to(targets.dtype), on_path.masked_fill(is_padding, 0)
