"""RNN-T and TDT on the joiner's whole output, of which a few numbers a cell leave its device."""

from typing import Any, Literal

import torch
from torch import Tensor

from gtnpy.core.arguments import ArgumentError, Finite, Flag, Number, checked
from gtnpy.criterion.checks import LossInputError, counted_from_end
from gtnpy.criterion.transducers import RNNT_TYPES, RnntType
from gtnpy.recursions.transducers import WITH_LENGTHS, Options
from gtnpy.torch.batches import Index, Reduction, Targets, Transcripts, reduced, transcripts
from gtnpy.torch.columns import take
from gtnpy.torch.evaluation import evaluate, plan
from gtnpy.torch.modes import one_step
from gtnpy.torch.softmax import log_probs_at
from gtnpy.torch.tensors import Integers, Scores, as_options, full_precision, is_native, on_cpu

TdtReduction = Literal["mean", "mean_batch", "mean_volume", "sum", "none"]


def check_cells(logits: Tensor, name: str, width: str = "(labels + 1)") -> None:
    if logits.ndim != 4 or logits.shape[2] == 0 or logits.shape[3] == 0:
        problem = f"must be batch x frames x {width} x classes, not {tuple(logits.shape)}"
        raise ArgumentError(LossInputError, problem, name)


def blank_and_label(labels: Tensor, blank: int) -> Tensor:
    """The two classes that each cell needs, on a new last axis."""
    return torch.stack([torch.full_like(labels, blank), labels], -1)


def used_cells(logits: Tensor, positions: Tensor, num_frames: Tensor, num_labels: Tensor) -> Any:
    """A mask of the cells that are not padding, if the logits lie where it can save work."""
    if not is_native(logits):
        return None
    frames = torch.arange(logits.shape[1], device="cpu")[:, None]
    return (frames < num_frames[:, None, None]) & (positions <= num_labels[:, None, None])


def _cell_scores(
    logits: Tensor, given: Transcripts, options: Tensor, blank: int, normalise: bool
) -> Tensor:
    """The log-probabilities of each cell's blank and next label, on the device of the logits."""
    batch, num_frames, width, _ = logits.shape
    labels = plan(WITH_LENGTHS.key, list(given), options, [batch, width])
    index = blank_and_label(labels.to(logits.device), blank)[:, None].expand(-1, num_frames, -1, -1)
    if not normalise:
        return take(logits, index)
    positions = torch.arange(width, device="cpu")
    is_used = used_cells(logits, positions, given.input_lengths, given.target_lengths)
    return log_probs_at(logits, index, is_used)


class _Clamped(torch.autograd.Function):
    """Bounds the gradient of the logits. The zeros are added to the losses, to learn their seeds."""

    generate_vmap_rule = True

    @staticmethod
    def forward(logits: Tensor, limit: Tensor) -> tuple[Tensor, Tensor]:
        return logits.view_as(logits), limit.new_zeros(logits.shape[0])

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(inputs[1])

    @staticmethod
    def backward(ctx: Any, *deltas: Tensor) -> Any:
        gradient, seeds = deltas
        limits = (ctx.saved_tensors[0] * seeds.abs()).nan_to_num(torch.inf).to(gradient)
        limits = limits[:, None, None, None]
        return gradient.clamp(-limits, limits), None


@one_step
def _clamped(logits: Tensor, limit: Tensor) -> tuple[Tensor, Tensor]:
    return _Clamped.apply(logits, limit)  # type: ignore[no-untyped-call]


@checked
def rnnt_loss(
    logits: Scores,
    targets: Targets,
    logit_lengths: Integers,
    target_lengths: Integers,
    blank: Index = -1,
    clamp: Number = -1,
    reduction: Reduction = "mean",
    fused_log_softmax: Flag = True,
    *,
    rnnt_type: RnntType = "regular",
    delay_penalty: Finite = 0.0,
    fastemit_lambda: Finite = 0.0,
) -> Tensor:
    """The RNN-T loss, with the arguments of `torchaudio.functional.rnnt_loss`.

    Args:
        logits: The joiner's output, as batch x frames x (labels + 1) x classes, with any padding.
            It is not copied, so changing it in place before `backward` is an error.
        targets: Batch x labels, with any padding.
        logit_lengths: Each item's number of frames.
        target_lengths: Each item's number of labels.
        blank: The blank's class. A negative one counts from the end.
        clamp: If positive, it bounds each entry of the gradient.
        reduction: "none" for a loss for each item, "sum", or "mean" over the items.
        fused_log_softmax: Whether the logits still need a log-softmax.
        rnnt_type: A "regular" label stays on its frame, a "modified" one moves to the next, and a
            "constrained" one also pays for the blank that would follow it.
        delay_penalty: With a penalty of d, a label at frame t, of the item's T, gains d * ((T - 1)
            / 2 - t).
        fastemit_lambda: The gradient of the labels' log-probabilities is multiplied by 1 plus this.
            The loss stays as it is.

    Returns:
        The loss, on the device of the logits. An item with no path gives inf and a zero gradient.

    Raises:
        ValueError: If a length or a label is out of range, or a target holds the blank.
    """
    check_cells(logits, "logits")
    batch, _, _, num_classes = logits.shape
    blank = counted_from_end(blank, num_classes)
    given = transcripts(logits, targets, logit_lengths, target_lengths)
    variant = (RNNT_TYPES.index(rnnt_type), delay_penalty, fastemit_lambda)
    options = as_options(Options(batch, num_classes, blank, *variant))
    zeros = None
    if clamp > 0:
        logits, zeros = _clamped(logits, as_options([clamp])[0].to(full_precision(logits)))
    scores = _cell_scores(logits, given, options, blank, fused_log_softmax)
    losses = evaluate(WITH_LENGTHS.key, [on_cpu(scores)], list(given), options)
    return reduced(losses if zeros is None else losses + zeros, reduction).to(logits.device)


def _duration_scores(duration_logits: Tensor, token_logits: Tensor, count: int) -> Tensor:
    expected = (*token_logits.shape[:3], count)
    if duration_logits.shape != expected or duration_logits.device != token_logits.device:
        problem = (
            f"must have the shape {expected}, with a class for each duration, "
            f"on {token_logits.device}, not {tuple(duration_logits.shape)} on {duration_logits.device}"
        )
        raise ArgumentError(LossInputError, problem, "duration_logits")
    index = torch.arange(count, device=duration_logits.device).expand(expected)
    return log_probs_at(duration_logits, index, None)


@checked
def tdt_loss(
    token_logits: Scores,
    duration_logits: Scores,
    targets: Targets,
    logit_lengths: Integers,
    target_lengths: Integers,
    blank: Index,
    durations: Integers,
    sigma: Finite = 0.0,
    reduction: TdtReduction = "mean",
) -> Tensor:
    """The token-and-duration transducer's loss, with arguments in the order of transformers'.

    Each blank or label also skips some frames, and a path ends with a blank that lands just after
    the last frame.

    Args:
        token_logits: Batch x frames x (labels + 1) x classes. It is not copied, so changing it in
            place before `backward` is an error.
        duration_logits: The same, with a class for each duration. The two may be slices of one
            tensor.
        targets: Batch x labels, with any padding.
        logit_lengths: Each item's number of frames.
        target_lengths: Each item's number of labels.
        blank: The blank's class.
        durations: The number of frames that each of those classes skips. A blank never takes 0.
        sigma: This is taken from each token's log-probability.
        reduction: "none", "sum", "mean", which divides each loss by its target's length,
            "mean_batch", which does not, or "mean_volume", which divides the sum by all the
            targets' length. An empty target counts as one label.

    Returns:
        The loss, on the device of the logits. An item with no path gives inf and a zero gradient.
    """
    check_cells(token_logits, "token_logits")
    if durations.ndim != 1 or not len(durations):
        raise ArgumentError(LossInputError, "must be a list of counts of frames", "durations")
    batch, _, _, num_classes = token_logits.shape
    blank = counted_from_end(blank, num_classes)
    given = transcripts(token_logits, targets, logit_lengths, target_lengths)
    options = as_options(Options(batch, num_classes, blank, sigma=sigma))
    by_duration = _duration_scores(duration_logits, token_logits, len(durations))
    by_token = _cell_scores(token_logits, given, options, blank, normalise=True)
    scores = on_cpu(torch.cat([by_token, by_duration], -1))
    losses = evaluate(WITH_LENGTHS.key, [scores], [*given, durations.cpu()], options)
    if reduction == "mean_volume":
        result = losses.sum() / given.target_lengths.sum().clamp(min=1)
    elif reduction == "mean_batch":
        result = losses.mean()
    else:
        result = reduced(losses, reduction, lengths=given.target_lengths)
    return result.to(token_logits.device)
