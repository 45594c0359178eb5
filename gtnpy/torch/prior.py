"""`criterion.LabelPrior` on tensors, which stay on their device."""

from typing import Any

import numpy as np
import torch

from gtnpy.core.arguments import ArgumentError, Count, Flag, Number, checked
from gtnpy.criterion import prior_rule
from gtnpy.criterion.checks import LossInputError
from gtnpy.criterion.prior_rule import Fraction
from gtnpy.torch.bridge import frame_counts
from gtnpy.torch.modes import eager
from gtnpy.torch.tensors import Integers, Scores


class _SumOverProcesses(torch.autograd.Function):
    """A differentiable `all_reduce`. Its gradient is the same sum, of the processes' deltas."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor) -> torch.Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        torch.distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, *deltas: torch.Tensor) -> Any:
        return _SumOverProcesses.apply(deltas[0])  # type: ignore[no-untyped-call]


def _is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


class LabelPrior(torch.nn.Module):
    """Subtracts `scale` times the log of each class's mean probability.

    As in batch normalisation, training uses the batch's own mean, differentiates through it, and
    moves the buffer `running_prior` towards it. Evaluation uses the buffer.

    Args:
        num_classes: The size of the last axis.
        scale: The factor on the log of the prior. 0 changes nothing.
        momentum: How far each training batch moves the running prior, from 0 to 1.
        track_running_stats: Whether to keep the running prior, which evaluation needs.
        batch_first: Whether the input is batch x frames x classes, and not frames x batch x
            classes.
        synchronize: Under torch.distributed, whether the batch is that of all processes, which must
            then all call it in training.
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
        self.num_classes = num_classes
        self.scale = scale
        self.momentum = momentum
        self.batch_first = batch_first
        self.synchronize = synchronize
        uniform = prior_rule.uniform_prior(num_classes, torch)
        self.register_buffer("running_prior", uniform if track_running_stats else None)

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        """Torch's hook for `to`, `half` and the like. The buffer stays in float32 or wider.

        Half precision can hold neither a rare class's prior nor a small step towards a new one.
        """

        def at_least_float32(tensor: torch.Tensor) -> torch.Tensor:
            converted: torch.Tensor = fn(tensor)
            if converted.element_size() >= 4:
                return converted
            return tensor.to(converted.device, torch.float32)

        return super()._apply(at_least_float32, recurse)  # type: ignore[no-untyped-call]

    def _counted_frames(self, log_probs: torch.Tensor, lengths: Any) -> torch.Tensor:
        """The whole batch as frames x classes, without padding or frames that are all -inf."""
        if log_probs.ndim == 2:
            batch = log_probs[None]
        elif self.batch_first:
            batch = log_probs
        else:
            batch = log_probs.transpose(0, 1)
        counts = frame_counts(batch, lengths, "input_lengths")
        within_length = torch.from_numpy(np.arange(batch.shape[1]) < counts[:, None])
        impossible = batch.isneginf().all(-1)
        return batch[within_length.to(batch.device) & ~impossible]

    def _observe(self, log_probs: torch.Tensor, lengths: Any) -> torch.Tensor:
        """The prior of a training batch. The running prior moves towards it."""
        frames = self._counted_frames(log_probs, lengths)
        dtype = torch.promote_types(frames.dtype, torch.float32)
        totals = frames.softmax(-1, dtype).sum(0)
        if self.synchronize and _is_distributed():
            totals = _SumOverProcesses.apply(totals)  # type: ignore[no-untyped-call]
        prior: torch.Tensor = prior_rule.batch_prior(totals)
        running_prior = self.running_prior
        if running_prior is not None:
            observed = prior.detach().to(running_prior)
            updated = prior_rule.updated_prior(running_prior, observed, self.momentum, torch)
            running_prior.copy_(updated)
        return prior

    @eager
    @checked
    def forward(self, log_probs: Scores, input_lengths: Integers | None = None) -> torch.Tensor:
        """`log_probs` is frames x batch x classes, or frames x classes. Padding is not counted."""
        if log_probs.ndim not in (2, 3) or log_probs.shape[-1] != self.num_classes:
            shape = tuple(log_probs.shape)
            problem = f"must have 2 or 3 axes, the last of {self.num_classes}, not {shape}"
            raise ArgumentError(LossInputError, problem, "log_probs")
        if self.training:
            prior = self._observe(log_probs, input_lengths)
        else:
            prior = prior_rule.evaluation_prior(self.running_prior)
        return prior_rule.divide_by_prior(log_probs, prior, self.scale, torch)
