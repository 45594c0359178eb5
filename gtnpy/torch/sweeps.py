"""The engine's sums as a differentiable function of a tensor, with no Graph and no tape between."""

from typing import Any

import numpy as np
import torch

from gtnpy.core.constants import Array
from gtnpy.engine import PackedGraphs, PaddedBatch, Sums, Wanted, sum_paths
from gtnpy.torch.modes import eager, kept_state
from gtnpy.torch.sources import as_array, check_batch_size, on_cpu


def unweighted_batch(
    scores: torch.Tensor, lengths: Array, graphs: PackedGraphs, batch_first: bool
) -> PaddedBatch:
    """From a tensor that `on_cpu` gave, which is not copied."""
    check_batch_size(scores if batch_first else scores.transpose(0, 1))
    array = as_array(scores) if batch_first else as_array(scores).swapaxes(0, 1)
    return PaddedBatch(array, lengths, graphs, np.zeros(graphs.arcs.shape[1], array.dtype))


def _as_tensor(array: Array) -> torch.Tensor:
    return torch.from_numpy(array.swapaxes(0, 1))


class _Losses(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: torch.Tensor, sums: Sums) -> torch.Tensor:
        ctx.state = sums
        ctx.save_for_backward(scores)
        return torch.from_numpy(0 - sums.totals).to(scores.dtype)

    @staticmethod
    @eager
    def backward(ctx: Any, *deltas: torch.Tensor) -> Any:
        sums = kept_state(ctx)
        if torch.is_grad_enabled():  # Only a second derivative reads the scores again.
            return _Gradient.apply(*ctx.saved_tensors, -deltas[0], sums), None  # type: ignore[no-untyped-call]
        return _as_tensor(sums.score_gradient(-as_array(deltas[0]))), None


class _Gradient(torch.autograd.Function):
    """seeds * posteriors, as a function of the scores and of the seeds."""

    @staticmethod
    def forward(ctx: Any, scores: torch.Tensor, seeds: torch.Tensor, sums: Sums) -> torch.Tensor:
        ctx.state = sums
        ctx.save_for_backward(scores, seeds)
        return _as_tensor(sums.score_gradient(as_array(seeds)))

    @staticmethod
    @eager
    def backward(ctx: Any, *deltas: torch.Tensor) -> Any:
        sums = kept_state(ctx)
        return *_SecondDerivative.apply(*ctx.saved_tensors, deltas[0], sums), None  # type: ignore[no-untyped-call]


class _SecondDerivative(torch.autograd.Function):
    """The gradients of `_Gradient`, for the scores and for the seeds."""

    @staticmethod
    def forward(
        ctx: Any, scores: torch.Tensor, seeds: torch.Tensor, deltas: torch.Tensor, sums: Sums
    ) -> Any:
        movements = _as_tensor(sums.score_hvp(as_array(deltas).swapaxes(0, 1)))
        posteriors = _as_tensor(sums.score_gradient(np.ones(len(seeds))))
        for_scores = torch.where(movements == 0, 0, movements * seeds[:, None])
        return for_scores, torch.where(posteriors == 0, 0, posteriors * deltas).sum((0, 2))

    @staticmethod
    def backward(ctx: Any, *deltas: torch.Tensor) -> Any:
        raise RuntimeError(
            "the gradient of this loss has no second derivative; detach() it to use it as a constant"
        )


def alignment_losses(scores: torch.Tensor, lengths: Array, graphs: PackedGraphs) -> torch.Tensor:
    """Minus each item's total score, for frames x batch x classes and graphs whose weights are 0."""
    on_host = on_cpu(scores)
    wanted = Wanted.FRAMES if scores.requires_grad and torch.is_grad_enabled() else Wanted.NONE
    batch = unweighted_batch(on_host, lengths, graphs, batch_first=False)
    sums = sum_paths(batch, wanted, at_once=True)
    return _Losses.apply(on_host, sums).to(scores.device)  # type: ignore[no-untyped-call]
