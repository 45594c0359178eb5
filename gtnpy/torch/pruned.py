"""Pruned RNN-T, with the names, arguments and results of k2's functions.

A cheap joiner shows where in the grid each item's paths go, and the real joiner then runs only there.
In all of these, `am` is the encoder's batch x frames x classes, `lm` is the decoder's batch x
(labels + 1) x classes, and `symbols` is batch x labels. A row of `boundary` is 0, 0, and the item's
own numbers of labels and frames; its first two entries may instead say where its paths begin.
"""

from typing import Annotated, Any, TypeAlias

import torch
from torch import Tensor

from gtnpy.core.arguments import ArgumentError, Finite, Flag, as_int, checked
from gtnpy.criterion.checks import LossInputError, check_classes, check_shape
from gtnpy.criterion.transducers import BLANK, LABEL, RNNT_TYPES, RnntType
from gtnpy.engine.kernels.grid import LAST_FRAME, LAST_LABEL
from gtnpy.recursions.transducers import PRUNING_RANGES, WINDOW_ROWS, WITH_BOUNDARIES, Options
from gtnpy.torch.batches import Index, Reduction, reduced
from gtnpy.torch.evaluation import evaluate, evaluate_with_gradient, plan
from gtnpy.torch.joiner import smoothed_scores
from gtnpy.torch.softmax import log_probs_at
from gtnpy.torch.tensors import Integers, Scores, all_on_cpu, as_options, on_cpu
from gtnpy.torch.transducers import blank_and_label, check_cells, used_cells

LossAndPosteriors: TypeAlias = Tensor | tuple[Tensor, tuple[Tensor, Tensor]]


def _check_am_and_lm(am: Tensor, lm: Tensor) -> None:
    check_shape(am.shape, "am", "batch x frames x classes", None, None, None)
    check_shape(lm.shape, "lm", "batch x (labels + 1) x classes", am.shape[0], None, None)
    if lm.device != am.device:
        raise ArgumentError(LossInputError, f"is on {lm.device}, but am is on {am.device}", "lm")


def _or_whole(boundary: Tensor | None, batch: int, num_labels: int, num_frames: int) -> Tensor:
    if boundary is not None:
        return boundary
    return as_options([0, 0, num_labels, num_frames]).long().expand(batch, 4)


def _posteriors(gradient: Tensor, rnnt_type: str) -> tuple[Tensor, Tensor]:
    """Those of the labels' and the blanks' arcs, laid out as k2 has them."""
    of_blanks = -gradient[..., BLANK].mT
    of_labels = -gradient[:, :, :-1, LABEL].mT
    if rnnt_type == "constrained":  # A label's arc has the score of the next blank in it.
        of_blanks = (of_blanks - torch.nn.functional.pad(of_labels, (0, 0, 1, 0))).clamp(min=0)
    if rnnt_type == "regular":
        of_labels = torch.nn.functional.pad(of_labels, (0, 1))
    return of_labels.contiguous(), of_blanks.contiguous()


def _smoothed_loss(
    lm: Tensor,
    am: Tensor,
    symbols: Tensor,
    blank: int,
    scales: tuple[float, float],
    boundary: Tensor | None,
    rnnt_type: RnntType,
    delay_penalty: float,
    reduction: str,
    return_grad: bool,
) -> LossAndPosteriors:
    _check_am_and_lm(am, lm)
    batch, num_frames, num_classes = am.shape
    width = lm.shape[1]
    check_classes(lm.shape[2], num_classes, "lm")
    check_shape(symbols.shape, "symbols", "batch x labels", batch, width - 1)
    integers = all_on_cpu([symbols, _or_whole(boundary, batch, width - 1, num_frames)])
    variant = (RNNT_TYPES.index(rnnt_type), delay_penalty)
    options = as_options(Options(batch, num_classes, blank, *variant))

    key = WITH_BOUNDARIES.key
    labels = plan(key, integers, options, [batch, width]).to(am.device)
    scores = on_cpu(smoothed_scores(am, lm, labels, blank, *scales))
    if not return_grad:
        return reduced(evaluate(key, [scores], integers, options), reduction).to(am.device)
    losses, gradient = evaluate_with_gradient(key, scores, integers, options)
    return reduced(losses, reduction).to(am.device), _posteriors(gradient.to(am.device), rnnt_type)


@checked
def rnnt_loss_simple(
    lm: Scores,
    am: Scores,
    symbols: Integers,
    termination_symbol: Index,
    boundary: Integers | None = None,
    rnnt_type: RnntType = "regular",
    delay_penalty: Finite = 0.0,
    reduction: Reduction = "mean",
    return_grad: Flag = False,
) -> Any:
    """The RNN-T loss for the cheap joiner `am[t] + lm[u]`, as in k2.

    Args:
        lm: The decoder's output, as batch x (labels + 1) x classes.
        am: The encoder's output, as batch x frames x classes.
        symbols: The targets, as batch x labels with any padding.
        termination_symbol: The blank's class.
        boundary: Batch x 4, whose rows are `[0, 0, labels, frames]`. By default each item has them
            all.
        rnnt_type: A "regular" label stays on its frame, a "modified" one moves to the next, and a
            "constrained" one also pays for the blank that would follow it.
        delay_penalty: With a penalty of d, a label at frame t, of the item's T, gains d * ((T - 1)
            / 2 - t).
        reduction: "none" for a loss for each item, "sum", or "mean" over the items.
        return_grad: Whether to return the posteriors too.

    Returns:
        The loss, or with `return_grad`, `(loss, (px_grad, py_grad))` for `get_rnnt_prune_ranges`.
        Those are the posteriors of the labels, as batch x labels x frames, and of the blanks, as
        batch x (labels + 1) x frames. For the "regular" type the first has one more frame, of
        zeros. An item with no path gives inf and a zero gradient.
    """
    options = (boundary, rnnt_type, delay_penalty, reduction, return_grad)
    return _smoothed_loss(lm, am, symbols, termination_symbol, (0.0, 0.0), *options)


@checked
def rnnt_loss_smoothed(
    lm: Scores,
    am: Scores,
    symbols: Integers,
    termination_symbol: Index,
    lm_only_scale: Finite = 0.1,
    am_only_scale: Finite = 0.1,
    boundary: Integers | None = None,
    rnnt_type: RnntType = "regular",
    delay_penalty: Finite = 0.0,
    reduction: Reduction = "mean",
    return_grad: Flag = False,
) -> Any:
    """`rnnt_loss_simple`, with shares of each score taken from `lm` alone and from `am` alone.

    The other arguments and the result are those of `rnnt_loss_simple`.

    Args:
        lm_only_scale: The share of `lm` alone.
        am_only_scale: The share of `am` joined with a unigram, which is the mean of `softmax(lm)`
            over the whole batch. As in k2, that mean includes the padding of `lm`.
    """
    options = (boundary, rnnt_type, delay_penalty, reduction, return_grad)
    scales = (lm_only_scale, am_only_scale)
    return _smoothed_loss(lm, am, symbols, termination_symbol, scales, *options)


def _best_starts(px_grad: Tensor, py_grad: Tensor, width: int) -> Tensor:
    """For each frame, the window that keeps most blanks, less the label that would enter from below."""
    _, num_positions, num_frames = py_grad.shape
    num_starts = num_positions - width + 1
    sums = torch.nn.functional.pad(py_grad.cumsum(1), (0, 0, 1, 0))
    kept = sums[:, width:] - sums[:, :num_starts]
    entering = torch.nn.functional.pad(px_grad[:, : num_starts - 1, :num_frames], (0, 0, 1, 0))
    return (kept - entering).argmax(1)


@checked
def get_rnnt_prune_ranges(
    px_grad: Scores,
    py_grad: Scores,
    boundary: Integers | None,
    s_range: Annotated[int, lambda count: as_int(count, 1)],
) -> Tensor:
    """Chooses, for each frame, the window of label positions on which to run the real joiner.

    The windows have a path through them if any windows of that width do. For the "regular" type,
    that needs an item to have at most `s_range - 1` labels a frame. A "constrained" label reads the
    next position too, so it has no path if `s_range` is 1.

    Args:
        px_grad: The labels' posteriors, from `rnnt_loss_simple` or `rnnt_loss_smoothed`.
        py_grad: The blanks' posteriors, from the same call.
        boundary: Batch x 4, whose rows are `[0, 0, labels, frames]`. With None, each item has
            all the labels and frames.
        s_range: The width of a window, which is cut to labels + 1.

    Returns:
        The positions, as batch x frames x `s_range`.
    """
    check_shape(py_grad.shape, "py_grad", "batch x (labels + 1) x frames", None, None, None)
    batch, num_positions, num_frames = py_grad.shape
    is_regular = px_grad.ndim == 3 and px_grad.shape[2] == num_frames + 1
    sizes = (batch, num_positions - 1, num_frames + 1 if is_regular else num_frames)
    check_shape(px_grad.shape, "px_grad", "batch x labels x frames", *sizes)
    width = min(s_range, num_positions)
    if is_regular and width == 1 and num_positions > 1:
        problem = "must be 2 or more for the regular type of RNN-T, or no path is left"
        raise ArgumentError(LossInputError, problem, "s_range")
    starts = _best_starts(px_grad.detach(), py_grad.detach(), width)
    integers = all_on_cpu([starts, _or_whole(boundary, batch, num_positions - 1, num_frames)])
    options = as_options([num_positions - 1, width - 1 if is_regular else 1])
    return plan(PRUNING_RANGES.key, integers, options, [batch, num_frames, width]).to(
        py_grad.device
    )


@checked
def do_rnnt_pruning(am: Scores, lm: Scores, ranges: Integers) -> tuple[Tensor, Tensor]:
    """Picks the joiner's two inputs at each place of each frame's window.

    Args:
        am: The encoder's output, as batch x frames x features.
        lm: The decoder's output, as batch x (labels + 1) x features. Their number may differ from
            that of `am`.
        ranges: What `get_rnnt_prune_ranges` gave.

    Returns:
        Both, each as batch x frames x `s_range` x features. The first is a view of `am`.
    """
    _check_am_and_lm(am, lm)
    check_shape(ranges.shape, "ranges", "batch x frames x s_range", am.shape[0], am.shape[1], None)
    rows = plan(WINDOW_ROWS.key, [ranges.cpu()], as_options([lm.shape[1]]), list(ranges.shape))
    lm_pruned = lm.flatten(0, 1).index_select(0, rows.to(lm.device).flatten())
    am_pruned = am[:, :, None].expand(-1, -1, ranges.shape[2], -1)
    return am_pruned, lm_pruned.reshape(*ranges.shape, lm.shape[2])


@checked
def rnnt_loss_pruned(
    logits: Scores,
    symbols: Integers,
    ranges: Integers,
    termination_symbol: Index,
    boundary: Integers | None = None,
    rnnt_type: RnntType = "regular",
    delay_penalty: Finite = 0.0,
    reduction: Reduction = "mean",
) -> Tensor:
    """The RNN-T loss over the paths that stay inside each frame's window, as in k2.

    Args:
        logits: The joiner's output on what `do_rnnt_pruning` gave, as batch x frames x `s_range` x
            classes. It is not copied, so changing it in place before `backward` is an error.
        symbols: The targets, as batch x labels with any padding.
        ranges: What `get_rnnt_prune_ranges` gave.
        termination_symbol: The blank's class.
        boundary: Batch x 4, whose rows are `[0, 0, labels, frames]`. By default each item has them
            all.
        rnnt_type: A "regular" label stays on its frame, a "modified" one moves to the next, and a
            "constrained" one also pays for the blank that would follow it.
        delay_penalty: With a penalty of d, a label at frame t, of the item's T, gains d * ((T - 1)
            / 2 - t).
        reduction: "none" for a loss for each item, "sum", or "mean" over the items.

    Returns:
        The loss, on the device of the logits. An item with no path gives inf and a zero gradient.
    """
    check_cells(logits, "logits", "s_range")
    batch, num_frames, width, num_classes = logits.shape
    check_shape(symbols.shape, "symbols", "batch x labels", batch, None)
    check_shape(ranges.shape, "ranges", "batch x frames x s_range", batch, num_frames, width)
    boundary = _or_whole(boundary, batch, symbols.shape[1], num_frames)
    integers = all_on_cpu([symbols, boundary, ranges])
    variant = (RNNT_TYPES.index(rnnt_type), delay_penalty)
    options = as_options(Options(batch, num_classes, termination_symbol, *variant))

    key = WITH_BOUNDARIES.key
    labels = plan(key, integers, options, [batch, num_frames, width]).to(logits.device)
    _, boundary, ranges = integers
    is_used = used_cells(logits, ranges, boundary[:, LAST_FRAME], boundary[:, LAST_LABEL])
    scores = log_probs_at(logits, blank_and_label(labels, termination_symbol), is_used)
    losses = evaluate(key, [on_cpu(scores)], integers, options)
    return reduced(losses, reduction).to(logits.device)
