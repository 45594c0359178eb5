"""Gathering, on the scores' own device, just the classes that a recursion needs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gtnpy.torch import library
from gtnpy.torch.batches import Transcripts
from gtnpy.torch.evaluation import plan
from gtnpy.torch.modes import in_front, one_step
from gtnpy.torch.tensors import is_native, on_cpu

# On the CPU, gathering pays only if it leaves at most one in this many classes.
_WORTH_GATHERING = 6


class _Take(torch.autograd.Function):
    """`gather` on the last axis. Unlike torch's, it keeps nothing of the scores but their shape."""

    @staticmethod
    def forward(scores: Tensor, index: Tensor) -> Tensor:
        return scores.gather(-1, index)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.num_classes = inputs[0].shape[-1]
        ctx.save_for_backward(inputs[1])

    @staticmethod
    def backward(ctx: Any, *deltas: Tensor) -> Any:
        return _Spread.apply(deltas[0], *ctx.saved_tensors, ctx.num_classes), None  # type: ignore[no-untyped-call]

    @staticmethod
    def vmap(info: Any, in_dims: Any, *arguments: Any) -> Any:
        return _Take.apply(*in_front(info.batch_size, in_dims, arguments)), 0  # type: ignore[no-untyped-call]


class _Spread(torch.autograd.Function):
    """The transpose of `_Take`."""

    @staticmethod
    def forward(values: Tensor, index: Tensor, num_classes: int) -> Tensor:
        if is_native(values):
            return library.spread(values, index, num_classes)
        return values.new_zeros((*values.shape[:-1], num_classes)).scatter_add_(-1, index, values)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.save_for_backward(inputs[1])

    @staticmethod
    def backward(ctx: Any, *deltas: Tensor) -> Any:
        return _Take.apply(deltas[0], *ctx.saved_tensors), None, None  # type: ignore[no-untyped-call]

    @staticmethod
    def vmap(info: Any, in_dims: Any, *arguments: Any) -> Any:
        return _Spread.apply(*in_front(info.batch_size, in_dims, arguments)), 0  # type: ignore[no-untyped-call]


@one_step
def take(scores: Tensor, index: Tensor) -> Tensor:
    return _Take.apply(scores, index)  # type: ignore[no-untyped-call]


def take_columns(scores: Tensor, columns: Tensor) -> Tensor:
    """From batch x frames x classes, for each item's columns. The gradient has the scores' layout."""
    index = columns.clamp(min=0)[:, None].expand(-1, scores.shape[1], -1)
    if scores.stride(0) < scores.stride(1):
        return take(scores.transpose(0, 1), index.transpose(0, 1)).transpose(0, 1)
    return take(scores, index)


class Gathered(NamedTuple):
    scores: Tensor  # On the CPU, in full precision.
    integers: list[Tensor]  # They end in the columns, if there are any.
    columns: Tensor | None = None  # On the device that the scores came from.


def gather(
    key: str, scores: Tensor, integers: Sequence[Tensor], options: Tensor, most_columns: int
) -> Gathered:
    """The scores that a recursion plans to read. A compiled program takes the most that it could."""
    batch, _, num_classes = scores.shape
    is_compiling = torch.compiler.is_compiling()
    if not (is_compiling and most_columns >= num_classes):
        width = most_columns if is_compiling else min(most_columns, num_classes)
        columns = plan(key, list(integers), options, [batch, max(width, 1)], not is_compiling)
        if columns.shape[1] < num_classes:
            on_device = columns.to(scores.device)
            return Gathered(
                on_cpu(take_columns(scores, on_device)), [*integers, columns], on_device
            )
    return Gathered(on_cpu(scores), list(integers))


def gather_targets(key: str, scores: Tensor, given: Transcripts, options: Tensor) -> Gathered:
    """The scores of the blank and of each item's tokens, unless that would save nothing."""
    batch, _, num_classes = scores.shape
    mean_width = given.targets.numel() // max(batch, 1) + 1
    if not given.targets.ndim or (
        is_native(scores) and mean_width * _WORTH_GATHERING > num_classes
    ):
        return Gathered(on_cpu(scores), list(given))
    return gather(key, scores, given, options, given.targets.shape[-1] + 1)


def gather_if_distant(
    key: str, scores: Tensor, integers: Sequence[Tensor], options: Tensor
) -> Gathered:
    """For a recursion that could read any class, and would only spread them out again on the CPU."""
    if is_native(scores):
        return Gathered(scores, list(integers))
    return gather(key, scores, integers, options, scores.shape[2])
