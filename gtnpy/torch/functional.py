"""The functions that stand in for torch's and torchaudio's."""

from typing import Annotated, Any

import numpy as np
import torch

from gtnpy import criterion
from gtnpy.core.arguments import ArgumentError, Flag, Number, as_int, checked
from gtnpy.criterion.checks import LossInputError
from gtnpy.criterion.ctc import alignment_loss, ctc_graphs
from gtnpy.graph import Graph
from gtnpy.ops.best import viterbi_path
from gtnpy.ops.products.compose import intersect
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
from gtnpy.torch.bridge import eager, to_tensor
from gtnpy.torch.sources import NEVER, WHEN_USED, Scores, Source

Index = Annotated[int, as_int]


def utterances(
    log_probs: torch.Tensor, input_lengths: Lengths | None, batch_first: bool
) -> list[Graph]:
    """Emissions for a loss, which has used them by the time that it returns."""
    if log_probs.ndim != 3:
        order = "batch x frames" if batch_first else "frames x batch"
        raise ArgumentError(
            LossInputError, f"must be {order} x classes, not {tuple(log_probs.shape)}", "log_probs"
        )
    scores = log_probs if batch_first else log_probs.transpose(0, 1)
    lengths = frame_counts(input_lengths, scores.shape[0], scores.shape[1], "input_lengths")
    return Source(scores, lengths, WHEN_USED).graphs()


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
    alone = log_probs.ndim == 2
    if alone:
        log_probs, targets = log_probs[:, None], np.reshape(targets, (1, np.size(targets)))
    emissions = utterances(log_probs, input_lengths, batch_first=False)
    tokens, lengths = unpadded(targets, target_lengths, len(emissions), log_probs.shape[2], blank)
    losses = to_tensor(alignment_loss(emissions, ctc_graphs(tokens, lengths, blank))).to(
        log_probs.device
    )
    return reduced(
        losses[0] if alone and reduction == "none" else losses, reduction, zero_infinity, lengths
    )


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
    blank += classes * (-classes <= blank < 0)
    tokens, lengths = unpadded(targets, target_lengths, batch, classes, blank)
    frame_counts(lengths, batch, width - 1, "target_lengths")
    rows = frame_counts(logit_lengths, batch, frames, "logit_lengths", least=1) * width
    graphs = Source(logits.reshape(batch, frames * width, classes), rows, NEVER).graphs()
    options = {"fused_log_softmax": fused_log_softmax, "clamp": clamp}
    losses = criterion.rnnt_loss(graphs, separate(tokens, lengths), blank, width, **options)
    return reduced(to_tensor(losses).to(logits.device), reduction)


@eager
@checked
def forced_align(
    log_probs: Scores,
    targets: Annotated[Any, lambda value: (as_targets(value), getattr(value, "dtype", None))],
    input_lengths: Lengths | None = None,
    target_lengths: Lengths | None = None,
    blank: Index = 0,
) -> tuple[torch.Tensor, torch.Tensor]:
    """`torchaudio.functional.forced_align`, for a batch of any size: each frame's label and score.

    `log_probs` is batch x frames x classes. Frames past an item's length get the blank, and 0.
    The scores are entries of `log_probs`, and have its gradient.
    """
    targets, kind = targets[0], torch.int32 if targets[1] is torch.int32 else torch.int64
    emissions = utterances(log_probs.detach(), input_lengths, batch_first=True)
    tokens, lengths = unpadded(targets, target_lengths, len(emissions), log_probs.shape[2], blank)
    paths = viterbi_path(intersect(emissions, ctc_graphs(tokens, lengths, blank)))
    labels = np.full(log_probs.shape[:2], blank, np.int64)
    is_padding = np.ones(labels.shape, bool)
    for item, path in enumerate(paths):
        if not path.num_nodes():
            frames = emissions[item].num_nodes() - 1
            problem = f"has {lengths[item]} tokens, which cannot be aligned to its {frames} frames"
            raise ArgumentError(LossInputError, problem, "targets").at(item)
        labels[item, : path.num_arcs()] = path.ilabels
        is_padding[item, : path.num_arcs()] = False
    columns = torch.from_numpy(labels).to(log_probs.device)
    scores = log_probs.gather(2, columns[:, :, None])[:, :, 0]
    return columns.to(kind), scores.masked_fill(torch.from_numpy(is_padding).to(scores.device), 0)
