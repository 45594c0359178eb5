"""The padded targets, lengths and reductions of torch's losses, with their checks."""

from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import torch

from gtnpy.core.arguments import ArgumentError, as_numbers
from gtnpy.core.constants import Array
from gtnpy.criterion.checks import LossInputError, check_blank, check_tokens

Reduction = Literal["none", "mean", "sum"]


def _as_integers(value: Any) -> Array:
    array = as_numbers(value.detach().cpu() if isinstance(value, torch.Tensor) else value)
    if array.dtype.kind == "f" and not (np.isfinite(array).all() and (array % 1 == 0).all()):
        raise ArgumentError(TypeError, "must hold integers")
    return array.astype(np.int64, copy=False)


def as_targets(value: Any) -> Any:
    """An array, or a list of arrays for targets of their own lengths."""
    if isinstance(value, list | tuple) and value and np.ndim(value[0]) == 1:
        return [_as_integers(target).reshape(-1) for target in value]
    return _as_integers(value)


def _as_texts(value: Any) -> Any:
    if isinstance(value, list | tuple) and value and all(isinstance(text, str) for text in value):
        return list(value)
    return as_targets(value)


Texts: TypeAlias = Annotated[Any, _as_texts]
Lengths: TypeAlias = Annotated[Any, lambda value: _as_integers(value).reshape(-1)]
Targets: TypeAlias = Annotated[Any, as_targets]


def _for_batch(size: int) -> str:
    return f"for a batch of {size}; check the order of the scores' batch and frame axes"


def frame_counts(lengths: Array | None, batch: int, most: int, name: str, least: int = 0) -> Array:
    if lengths is None:
        return np.full(batch, most)
    if len(lengths) != batch:
        raise ArgumentError(LossInputError, f"has {len(lengths)} entries {_for_batch(batch)}", name)
    wrong = (lengths < least) | (lengths > most)
    if np.count_nonzero(wrong):
        item = int(wrong.argmax())
        problem = f"must be from {least} to {most}, not {lengths[item]}"
        raise ArgumentError(LossInputError, problem, name).at(item)
    return lengths.copy()  # The caller's may change before the backward pass.


def _joined(targets: list[Array], lengths: Array | None, batch: int) -> tuple[Array, Array]:
    own_lengths = np.array([len(target) for target in targets])
    if len(targets) != batch:
        problem = f"has {len(targets)} entries {_for_batch(batch)}"
        raise ArgumentError(LossInputError, problem, "targets")
    if lengths is not None and not np.array_equal(lengths, own_lengths):
        problem = "must be the lengths of the lists in targets"
        raise ArgumentError(LossInputError, problem, "target_lengths")
    return np.concatenate(targets), own_lengths


def _end_to_end(targets: Any, lengths: Array | None, batch: int) -> tuple[Array, Array]:
    """From a list of targets, a padded matrix of them, or their tokens end to end already."""
    if isinstance(targets, list):
        return _joined(targets, lengths, batch)
    if not batch and not targets.size:
        targets = np.zeros((0, 0), np.int32)
    if targets.ndim == 2 and len(targets) == batch:
        lengths = frame_counts(lengths, batch, targets.shape[1], "target_lengths")
        return targets[np.arange(targets.shape[1]) < lengths[:, None]], lengths
    if targets.ndim != 1 or (lengths is None and batch != 1):
        problem = f"must have {batch} rows, or be flat and have lengths, not {targets.shape}"
        raise ArgumentError(LossInputError, problem, "targets")
    lengths = frame_counts(lengths, batch, len(targets), "target_lengths")
    if lengths.sum() != len(targets):
        problem = f"adds up to {lengths.sum()}, but targets holds {len(targets)} tokens"
        raise ArgumentError(LossInputError, problem, "target_lengths")
    return targets, lengths


def unpadded(
    targets: Any, lengths: Array | None, batch: int, classes: int, blank: int | None
) -> tuple[Array, Array]:
    """The targets' int32 tokens end to end, and their lengths."""
    if blank is not None:
        check_blank(blank, classes, "blank")
    tokens, lengths = _end_to_end(targets, lengths, batch)
    check_tokens(tokens, classes, blank, "targets", lengths.cumsum())
    return tokens.astype(np.int32), lengths


def separate(tokens: Array, lengths: Array) -> list[Array]:
    return np.split(tokens, lengths.cumsum())[:-1]


def reduced(
    losses: torch.Tensor, reduction: str, zero_infinity: bool = False, lengths: Array | None = None
) -> torch.Tensor:
    """With `lengths`, the mean is of each loss divided by its target's length, as for torch's CTC."""
    if zero_infinity:
        losses = losses.masked_fill(losses == torch.inf, 0)
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if lengths is not None:
        losses = losses / torch.from_numpy(np.maximum(lengths, 1)).to(losses)
    return losses.mean()
