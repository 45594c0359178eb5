"""The targets, lengths and reductions of torch's losses, before an op looks at their values."""

from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from gtnpy.core.arguments import ArgumentError, as_int
from gtnpy.criterion.checks import LossInputError
from gtnpy.recursions.batches import wrong_batch
from gtnpy.torch.tensors import all_on_cpu, as_integers

Reduction = Literal["none", "mean", "sum"]
Index: TypeAlias = Annotated[int, as_int]


class GivenTargets(NamedTuple):
    tokens: Tensor  # Padded, or end to end.
    own_lengths: list[int] | None = None  # If they came as a list of targets.
    are_texts: bool = False  # Whether those were strings, so that the tokens are code points.


def _is_a_list_of_targets(value: Any) -> bool:
    if not (isinstance(value, (list, tuple)) and value):
        return False
    first = value[0]
    return isinstance(first, (list, tuple, range)) or getattr(first, "ndim", 0) == 1


def as_targets(value: Any) -> GivenTargets:
    if not _is_a_list_of_targets(value):
        return GivenTargets(as_integers(value))
    if isinstance(value[0], Tensor):
        rows = [as_integers(target).reshape(-1) for target in value]
        return GivenTargets(torch.cat(rows), [len(row) for row in rows])
    tokens = [token for target in value for token in _as_list(target)]
    return GivenTargets(as_integers(tokens), [len(target) for target in value])


def _as_list(target: Any) -> Any:
    if isinstance(target, (np.ndarray, Tensor)) and target.ndim == 1:
        return target.tolist()
    if not isinstance(target, (list, tuple, range)):
        raise ArgumentError(TypeError, f"must hold only lists of tokens, not {target!r}")
    return target


def _as_texts(value: Any) -> GivenTargets:
    if isinstance(value, (list, tuple)) and value and all(isinstance(text, str) for text in value):
        code_points = as_integers([ord(letter) for text in value for letter in text])
        return GivenTargets(code_points, [len(text) for text in value], are_texts=True)
    return as_targets(value)


Targets: TypeAlias = Annotated[Any, as_targets, "Tensor | Sequence[Sequence[int]]"]
Texts: TypeAlias = Annotated[Any, _as_texts, "Tensor | Sequence[str | Sequence[int]]"]


class Transcripts(NamedTuple):
    """On the CPU."""

    input_lengths: Tensor
    targets: Tensor
    target_lengths: Tensor


def or_the_most(lengths: Tensor | None, batch: int, most: int) -> Tensor:
    if lengths is None:
        return torch.full((batch,), most, device="cpu")
    return lengths if lengths.ndim == 1 else lengths.reshape(-1)


def _target_lengths(targets: GivenTargets, lengths: Tensor | None, batch: int) -> Tensor:
    own = targets.own_lengths
    if own is not None:
        if len(own) != batch:
            raise wrong_batch(len(own), batch, "targets")
        can_be_read = lengths is not None and not torch.compiler.is_compiling()
        if can_be_read and lengths is not None and lengths.reshape(-1).tolist() != own:
            problem = "must be the lengths of the lists in targets"
            raise ArgumentError(LossInputError, problem, "target_lengths")
        return as_integers(own)
    shape = targets.tokens.shape
    if lengths is None and batch and len(shape) != 2 and (batch != 1 or not shape):
        problem = f"must have {batch} rows, or be flat and have lengths, not {tuple(shape)}"
        raise ArgumentError(LossInputError, problem, "targets")
    return or_the_most(lengths, batch, shape[-1] if shape else 0)


def transcripts(
    scores: Tensor,
    targets: GivenTargets,
    input_lengths: Tensor | None,
    target_lengths: Tensor | None,
) -> Transcripts:
    """For scores whose first two axes are the batch and the frames."""
    batch, num_frames = scores.shape[:2]
    num_inputs = or_the_most(input_lengths, batch, num_frames)
    num_tokens = _target_lengths(targets, target_lengths, batch)
    return Transcripts(*all_on_cpu([num_inputs, targets.tokens, num_tokens]))


def batch_major(log_probs: Tensor, batch_first: bool) -> Tensor:
    """Checks the shape of a loss's scores, and gives them as batch x frames x classes."""
    if log_probs.ndim != 3:
        order = "batch x frames" if batch_first else "frames x batch"
        problem = f"must be {order} x classes, not {tuple(log_probs.shape)}"
        raise ArgumentError(LossInputError, problem, "log_probs")
    return log_probs if batch_first else log_probs.transpose(0, 1)


def reduced(
    losses: Tensor, reduction: str, zero_infinity: bool = False, lengths: Tensor | None = None
) -> Tensor:
    """With `lengths`, the mean is of each loss divided by its target's length, as for torch's CTC."""
    if zero_infinity:
        losses = losses.masked_fill(losses == torch.inf, 0)
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if lengths is not None:
        losses = losses / lengths.clamp(min=1)
    return losses.mean()
