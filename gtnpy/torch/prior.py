"""`criterion.LabelPrior` on tensors, which stay on their device."""

from typing import Any

import numpy as np
import torch

from gtnpy.core.arguments import ArgumentError, Count, Flag, Number, checked
from gtnpy.criterion.checks import LossInputError
from gtnpy.criterion.prior import FLOOR, NO_STATISTICS, Fraction
from gtnpy.torch.batches import Lengths, frame_counts
from gtnpy.torch.bridge import eager
from gtnpy.torch.sources import Scores


class _SumOverProcesses(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor) -> torch.Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        torch.distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, *deltas: torch.Tensor) -> Any:
        return _SumOverProcesses.apply(deltas[0])  # type: ignore[no-untyped-call]


class LabelPrior(torch.nn.Module):
    """Subtracts `scale` times the log of each class's mean probability.

    As in batch normalisation, training uses the batch's own mean, differentiates through it, and
    moves the buffer `running_prior` towards it by `momentum`. Evaluation uses the buffer. Under
    torch.distributed the batch is that of all processes, so all must call it in training, unless
    `synchronize` is off.
    """

    running_prior: torch.Tensor | None

    @checked
    def __init__(
        self,
        num_classes: Count,
        scale: Number = 0.3,
        momentum: Fraction = 0.1,
        track_running_stats: Flag = True,
        *,
        batch_first: Flag = False,
        synchronize: Flag = True,
    ) -> None:
        super().__init__()
        self.num_classes, self.scale, self.momentum, self.batch_first = (
            num_classes,
            scale,
            momentum,
            batch_first,
        )
        self.synchronize = synchronize
        uniform = torch.ones(num_classes) / max(num_classes, 1)
        self.register_buffer("running_prior", uniform if track_running_stats else None)

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        """Half precision can hold neither a rare class's prior nor a small step towards a new one."""

        def at_least_single(tensor: torch.Tensor) -> torch.Tensor:
            moved: torch.Tensor = fn(tensor)
            return moved if moved.element_size() >= 4 else tensor.to(moved.device, torch.float32)

        return super()._apply(at_least_single, recurse)  # type: ignore[no-untyped-call]

    def _batch_prior(self, log_probs: torch.Tensor, lengths: Any) -> torch.Tensor:
        scores = log_probs if self.batch_first or log_probs.ndim == 2 else log_probs.transpose(0, 1)
        scores = scores if scores.ndim == 3 else scores[None]
        counts = frame_counts(lengths, len(scores), scores.shape[1], "input_lengths")
        real = torch.from_numpy(np.arange(scores.shape[1]) < counts[:, None]).to(scores.device)
        totals = scores[real].softmax(-1, torch.promote_types(scores.dtype, torch.float32)).sum(0)
        if (
            self.synchronize
            and torch.distributed.is_available()
            and torch.distributed.is_initialized()
        ):
            totals = _SumOverProcesses.apply(totals)  # type: ignore[no-untyped-call]
        prior = totals / totals.sum().clamp(min=0.5)  # Each frame adds up to 1.
        if self.running_prior is not None and prior.sum() > 0.5:  # Not with NaN, or no frames.
            self.running_prior.lerp_(prior.detach().to(self.running_prior), self.momentum)
        return prior

    @eager
    @checked
    def forward(self, log_probs: Scores, input_lengths: Lengths | None = None) -> torch.Tensor:
        """`log_probs` is frames x batch x classes, or frames x classes. Padding is not counted."""
        if log_probs.ndim not in (2, 3) or log_probs.shape[-1] != self.num_classes:
            shape = tuple(log_probs.shape)
            problem = f"must have 2 or 3 axes, the last of {self.num_classes}, not {shape}"
            raise ArgumentError(LossInputError, problem, "log_probs")
        prior = self._batch_prior(log_probs, input_lengths) if self.training else self.running_prior
        if prior is None:
            raise RuntimeError(NO_STATISTICS)
        return log_probs - self.scale * torch.log(prior + FLOOR)
