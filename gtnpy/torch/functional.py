"""The functions that stand in for torch's and torchaudio's."""

from typing import Annotated, Any, NamedTuple

import numpy as np
import torch

from gtnpy import criterion
from gtnpy.core.arguments import ArgumentError, Flag, Number, as_int, checked
from gtnpy.core.constants import Array
from gtnpy.criterion.checks import LossInputError
from gtnpy.criterion.ctc import packed_ctc_graphs
from gtnpy.engine import best_paths
from gtnpy.torch.batches import (
    Lengths,
    Reduction,
    Targets,
    as_targets,
    frame_counts,
    reduced,
    separate,
    unpadded,
)
from gtnpy.torch.bridge import to_tensor
from gtnpy.torch.modes import eager
from gtnpy.torch.sources import Scores, Source, on_cpu
from gtnpy.torch.sweeps import alignment_losses, unweighted_batch

Index = Annotated[int, as_int]


def input_frame_counts(log_probs: torch.Tensor, input_lengths: Any, batch_first: bool) -> Array:
    """Checks the shape of a loss's scores, and gives each item's number of frames."""
    if log_probs.ndim != 3:
        order = "batch x frames" if batch_first else "frames x batch"
        problem = f"must be {order} x classes, not {tuple(log_probs.shape)}"
        raise ArgumentError(LossInputError, problem, "log_probs")
    if batch_first:
        size, num_frames, _ = log_probs.shape
    else:
        num_frames, size, _ = log_probs.shape
    return frame_counts(input_lengths, size, num_frames, "input_lengths")


@eager
@checked
def ctc_loss(
    log_probs: Scores,
    targets: Targets,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: Index = 0,
    reduction: Reduction = "mean",
    zero_infinity: Flag = False,
) -> torch.Tensor:
    """`torch.nn.functional.ctc_loss`, with the true gradient whether or not the input is normalised.

    A target that cannot be aligned gives inf and a zero gradient. Half precision gives float32.
    """
    is_unbatched = log_probs.ndim == 2
    if is_unbatched:
        log_probs = log_probs[:, None]
        targets = np.reshape(targets, (1, np.size(targets)))
    num_frames = input_frame_counts(log_probs, input_lengths, batch_first=False)
    tokens, lengths = unpadded(targets, target_lengths, len(num_frames), log_probs.shape[2], blank)
    losses = alignment_losses(log_probs, num_frames, packed_ctc_graphs(tokens, lengths, blank))
    if is_unbatched and reduction == "none":
        losses = losses[0]
    return reduced(losses, reduction, zero_infinity, lengths)


@eager
@checked
def rnnt_loss(
    logits: Scores,
    targets: Targets,
    logit_lengths: Lengths,
    target_lengths: Lengths,
    blank: Index = -1,
    clamp: Number = -1,
    reduction: Reduction = "mean",
    fused_log_softmax: Flag = True,
) -> torch.Tensor:
    """`torchaudio.functional.rnnt_loss`, on batch x frames x (labels + 1) x classes, however padded.

    The logits are not copied, so changing them in place before `backward` is an error.
    """
    if logits.ndim != 4 or not logits.shape[2]:
        problem = f"must be batch x frames x (labels + 1) x classes, not {tuple(logits.shape)}"
        raise ArgumentError(LossInputError, problem, "logits")
    batch, frames, width, classes = logits.shape
    if -classes <= blank < 0:
        blank += classes
    tokens, lengths = unpadded(targets, target_lengths, batch, classes, blank)
    frame_counts(lengths, batch, width - 1, "target_lengths")
    rows = frame_counts(logit_lengths, batch, frames, "logit_lengths", least=1) * width
    graphs = Source(logits.reshape(batch, frames * width, classes), rows, borrowed=True).graphs()
    losses = criterion.rnnt_loss(
        graphs,
        separate(tokens, lengths),
        blank,
        width,
        fused_log_softmax=fused_log_softmax,
        clamp=clamp,
    )
    return reduced(to_tensor(losses).to(logits.device), reduction)


class _TypedTargets(NamedTuple):
    values: Any
    dtype: torch.dtype  # Of the labels that come back.


def _as_typed_targets(value: Any) -> _TypedTargets:
    is_short = getattr(value, "dtype", None) is torch.int32
    return _TypedTargets(as_targets(value), torch.int32 if is_short else torch.int64)


@eager
@checked
def forced_align(
    log_probs: Scores,
    targets: Annotated[Any, _as_typed_targets],
    input_lengths: Lengths | None = None,
    target_lengths: Lengths | None = None,
    blank: Index = 0,
) -> tuple[torch.Tensor, torch.Tensor]:
    """`torchaudio.functional.forced_align`, for a batch of any size: each frame's label and score.

    `log_probs` is batch x frames x classes. Frames past an item's length get the blank, and 0.
    The scores are entries of `log_probs`, and have its gradient.
    """
    num_frames = input_frame_counts(log_probs, input_lengths, batch_first=True)
    size, most_frames, num_classes = log_probs.shape
    tokens, lengths = unpadded(targets.values, target_lengths, size, num_classes, blank)
    graphs = packed_ctc_graphs(tokens, lengths, blank)
    batch = unweighted_batch(on_cpu(log_probs.detach()), num_frames, graphs, batch_first=True)
    labels = np.full((size, most_frames), blank, np.int64)
    for item, path in enumerate(best_paths(batch)):
        if path.score == -np.inf:
            frames = num_frames[item]
            problem = f"has {lengths[item]} tokens, which cannot be aligned to its {frames} frames"
            raise ArgumentError(LossInputError, problem, "targets").at(item)
        places_in_scores, _graph_arcs = path.arcs
        labels[item, : num_frames[item]] = places_in_scores % num_classes
    columns = torch.from_numpy(labels).to(log_probs.device)
    is_padding = torch.from_numpy(np.arange(most_frames) >= num_frames[:, None])
    scores = log_probs.gather(2, columns[:, :, None])[:, :, 0]
    return columns.to(targets.dtype), scores.masked_fill(is_padding.to(scores.device), 0)
