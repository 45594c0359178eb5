"""Some entries of a large tensor's log-softmax, with no copy of that tensor but its gradient.

On the CPU in full precision, gtnpy's kernels go through the rows. Otherwise torch's own ops do, on the
tensor's device, and widen a part of it at a time.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from gtnpy.core.arguments import ArgumentError, checked
from gtnpy.torch import library
from gtnpy.torch.modes import in_front, one_step
from gtnpy.torch.tensors import Scores, full_precision, is_native

_FEWEST_PARTS = 8
_LARGEST_PART = 1 << 25  # Entries.


def _parts(logits: Tensor) -> Iterator[tuple[slice, ...]]:
    """Indexes that cut the rows into parts. The compiler fuses the widening, so it needs only one."""
    if torch.compiler.is_compiling() or logits.ndim == 1 or not logits.numel():
        yield ()
        return
    longest = max(logits.shape[:-1])
    before = (slice(None),) * logits.shape.index(longest)
    step = max(longest // max(_FEWEST_PARTS, logits.numel() // _LARGEST_PART), 1)
    for first in range(0, longest, step):
        yield (*before, slice(first, first + step))


def _below(logits: Tensor, tops: Tensor) -> Tensor:
    """In the precision of `tops`. A row of -inf stays so."""
    return logits.to(tops.dtype) - tops.clamp(min=torch.finfo(tops.dtype).min)


def _log_sums(logits: Tensor, is_used: Tensor | None) -> tuple[Tensor, Tensor]:
    """Each row's highest entry, and the log of its sum of exp(entry - highest), on a last axis of 1."""
    if is_native(logits):
        log_sums = library.log_sums(logits, is_used)
        return log_sums[..., :1].clone(), log_sums[..., 1:].clone()
    tops = logits.amax(-1, keepdim=True).to(full_precision(logits))
    totals = torch.empty_like(tops)
    for part in _parts(logits):
        totals[part] = _below(logits[part], tops[part]).exp_().sum(-1, keepdim=True)
    return tops, totals.clamp(min=1).log()


class _Normalised(torch.autograd.Function):
    """The entries at an index, and the two parts of each row's log-sum-exp. The first is a constant."""

    @staticmethod
    def forward(logits: Tensor, index: Tensor, is_used: Tensor | None) -> Any:
        return logits.gather(-1, index).to(full_precision(logits)), *_log_sums(logits, is_used)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.mark_non_differentiable(output[1])
        ctx.save_for_backward(*inputs[:2], *output[1:])

    @staticmethod
    def backward(ctx: Any, *deltas: Tensor) -> Any:
        logits, index, tops, log_totals = ctx.saved_tensors
        log_sums = torch.cat([tops, log_totals.detach()], -1)
        return _Gradient.apply(logits, index, log_sums, deltas[0], deltas[2]), None, None  # type: ignore[no-untyped-call]

    @staticmethod
    def vmap(info: Any, in_dims: Any, *arguments: Any) -> Any:
        return _Normalised.apply(*in_front(info.batch_size, in_dims, arguments)), (0, 0, 0)  # type: ignore[no-untyped-call]


class _Gradient(torch.autograd.Function):
    """factors * softmax(logits), with `at_index` added there. A row whose factor is 0 is not read."""

    @staticmethod
    def forward(
        logits: Tensor, index: Tensor, log_sums: Tensor, at_index: Tensor, factors: Tensor
    ) -> Tensor:
        if is_native(logits):
            softmax: Tensor = library.scaled_softmax(logits, log_sums, factors)
            return softmax.scatter_add_(-1, index, at_index)
        gradient = logits.new_empty(logits.shape)
        scales = factors * torch.exp(-log_sums[..., 1:])
        for part in _parts(logits):
            softmax = _below(logits[part], log_sums[part][..., :1]).exp_().mul_(scales[part])
            softmax.masked_fill_(factors[part] == 0, 0)
            gradient[part] = softmax.scatter_add_(-1, index[part], at_index[part])
        return gradient

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        logits, index, log_sums, _, factors = inputs
        ctx.save_for_backward(logits, index, log_sums, factors)

    @staticmethod
    def backward(ctx: Any, *deltas: Tensor) -> Any:
        logits, index, log_sums, factors = ctx.saved_tensors
        delta = deltas[0].to(log_sums.dtype)
        has_softmax = logits.detach().amax(-1, keepdim=True).isfinite()
        softmax = logits.where(has_softmax, 0).softmax(-1, log_sums.dtype) * has_softmax
        means = (softmax * delta).sum(-1, keepdim=True)
        for_logits = factors * softmax * (delta - means)
        return for_logits.to(logits.dtype), None, None, delta.gather(-1, index), means

    @staticmethod
    def vmap(info: Any, in_dims: Any, *arguments: Any) -> Any:
        return _Gradient.apply(*in_front(info.batch_size, in_dims, arguments)), 0  # type: ignore[no-untyped-call]


@one_step
def log_probs_at(logits: Tensor, index: Tensor, is_used: Tensor | None) -> Tensor:
    """`log_softmax_at`, unchecked. On the CPU it skips the rows that are not used, if it is told."""
    entries, tops, log_totals = _Normalised.apply(logits, index, is_used)  # type: ignore[no-untyped-call]
    return _below(entries, tops) - log_totals


@one_step
def log_sum_exp(logits: Tensor) -> Tensor:
    """Of each row, on a last axis of 1 and in full precision."""
    nowhere = logits.new_zeros((*logits.shape[:-1], 0), dtype=torch.int64)
    _, tops, log_totals = _Normalised.apply(logits, nowhere, None)  # type: ignore[no-untyped-call]
    return tops + log_totals


@checked
def log_softmax_at(logits: Scores, index: Tensor) -> Tensor:
    """`logits.log_softmax(-1).gather(-1, index)`, without the log-softmax of any other entry.

    A row whose results get no gradient gets zeros, whatever it holds. A row of -inf gives -inf.

    Args:
        logits: A tensor of any shape, with the classes last. It is not copied, so changing it in
            place before `backward` is an error.
        index: The classes to pick, in the same shape but for the last axis.

    Returns:
        A tensor shaped like `index`, on the device of the logits, and in float32 if they are in
        half precision.
    """
    if not logits.ndim or not logits.shape[-1]:
        problem = f"must have a last axis of one class or more, not {tuple(logits.shape)}"
        raise ArgumentError(ValueError, problem, "logits")
    if index.is_floating_point() or index.dtype == torch.bool:
        raise ArgumentError(TypeError, f"must hold integers, not {index.dtype}", "index")
    sizes = list(zip(index.shape[:-1], logits.shape[:-1], strict=False))
    if index.ndim != logits.ndim or any(size > most for size, most in sizes):
        problem = f"has the shape {tuple(index.shape)}, which does not fit {tuple(logits.shape)}"
        raise ArgumentError(ValueError, problem, "index")
    for axis, (size, most) in enumerate(sizes):
        if size != most:
            logits = logits.narrow(axis, 0, size)
    return log_probs_at(logits, index.to(logits.device, torch.int64), None)
