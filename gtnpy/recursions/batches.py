"""The checks of a batch's lengths and targets."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import Array
from gtnpy.criterion.checks import LossInputError, check_blank, check_tokens


def as_int64(array: Array, name: str | None = None) -> Array:
    if array.dtype.kind == "f" and not (np.isfinite(array).all() and (array % 1 == 0).all()):
        raise ArgumentError(TypeError, "must hold integers", name)
    return array.astype(np.int64, copy=False)


def wrong_batch(count: int, batch: int, name: str) -> ArgumentError:
    advice = "check the order of the scores' batch and frame axes"
    return ArgumentError(
        LossInputError, f"has {count} entries for a batch of {batch}; {advice}", name
    )


def checked_lengths(lengths: Array | None, batch: int, most: int, name: str) -> Array:
    """A new int64 array. None stands for the most."""
    if lengths is None:
        return np.full(batch, most)
    if lengths.size != batch and lengths.ndim > 1:
        problem = f"must have one number for each item, not the shape {lengths.shape}"
        raise ArgumentError(LossInputError, problem, name)
    lengths = as_int64(lengths, name).flatten()
    if len(lengths) != batch:
        raise wrong_batch(len(lengths), batch, name)
    wrong = (lengths < 0) | (lengths > most)
    if np.count_nonzero(wrong):
        item = int(wrong.argmax())
        problem = f"must be from 0 to {most}, not {lengths[item]}"
        raise ArgumentError(LossInputError, problem, name).at(item)
    return lengths


class Targets(NamedTuple):
    tokens: Array  # In int32, end to end.
    lengths: Array

    def items(self) -> Array:
        """The item that each token belongs to."""
        return np.arange(len(self.lengths)).repeat(self.lengths)

    def separate(self) -> list[Array]:
        return np.split(self.tokens, self.lengths.cumsum())[:-1]

    def padded(self, width: int, filler: int) -> Array:
        matrix = np.full((len(self.lengths), width), filler, np.int64)
        matrix[np.arange(width) < self.lengths[:, None]] = self.tokens
        return matrix


def _end_to_end(targets: Array, lengths: Array, batch: int, name: str) -> tuple[Array, Array]:
    """From a padded matrix of targets, or from their tokens end to end already."""
    if not batch and not targets.size:
        targets = np.zeros((0, 0), np.int32)
    if targets.ndim == 2 and len(targets) == batch:
        lengths = checked_lengths(lengths, batch, targets.shape[1], "target_lengths")
        return targets[np.arange(targets.shape[1]) < lengths[:, None]], lengths
    if targets.ndim != 1:
        problem = f"must have {batch} rows, or be flat and have lengths, not {targets.shape}"
        raise ArgumentError(LossInputError, problem, name)
    lengths = checked_lengths(lengths, batch, len(targets), "target_lengths")
    if lengths.sum() != len(targets):
        problem = f"adds up to {lengths.sum()}, but targets holds {len(targets)} tokens"
        raise ArgumentError(LossInputError, problem, "target_lengths")
    return targets, lengths


def checked_targets(
    targets: Array,
    lengths: Array,
    batch: int,
    num_classes: int,
    blank: int | None,
    name: str = "targets",
) -> Targets:
    if blank is not None:
        check_blank(blank, num_classes, "blank")
    tokens, lengths = _end_to_end(targets, lengths, batch, name)
    tokens = as_int64(tokens, name)
    check_tokens(tokens, num_classes, blank, name, lengths.cumsum())
    return Targets(tokens.astype(np.int32), lengths)
