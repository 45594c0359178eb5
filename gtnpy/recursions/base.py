"""The interface between a framework and the losses."""

import itertools
import weakref
from collections.abc import Sequence
from typing import NamedTuple

from gtnpy.core.constants import Array


class Inputs(NamedTuple):
    # What has a gradient, in one precision. The first axis of each is the batch, or is 1 for an array
    # that all items share. The first array has the scores, and is never shared.
    floats: Sequence[Array]
    integers: Sequence[Array]  # Lengths, targets and the like, which have not been checked.
    options: Sequence[float]


class Evaluation(NamedTuple):
    values: Array
    # For each of the floats that was wanted, the gradient of each item's own value. So the first axis
    # is always the batch.
    gradients: Sequence[Array | None]


class Recursion:
    """A framework's op takes only arrays and constants, so it finds a recursion by its `key`."""

    def __init__(self, key: str | None = None) -> None:
        self.key = key or f"{type(self).__name__} {next(_serials)}"
        _by_key[self.key] = self

    def plan(self, integers: Sequence[Array], options: Sequence[float], width: int) -> Array:
        """What the framework should gather, as int64 with `width` on the last axis."""
        raise NotImplementedError

    def evaluate(self, inputs: Inputs, wanted: Sequence[bool]) -> Evaluation:
        raise NotImplementedError

    def hvp(self, inputs: Inputs, directions: Sequence[Array]) -> Sequence[Array]:
        """The gradients of the sum of directions * gradients, again with each item's apart."""
        raise NotImplementedError


_serials = itertools.count()
_by_key: weakref.WeakValueDictionary[str, Recursion] = weakref.WeakValueDictionary()


def recursion_of(key: str) -> Recursion:
    if key not in _by_key:
        raise RuntimeError(
            f"this program was traced with a loss module ({key}) that has been deleted"
        )
    return _by_key[key]
