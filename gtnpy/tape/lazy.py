"""Gradients kept in a cheaper form than an array with one entry for each arc."""

from typing import Any

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.tape import kernels


class Lazy:
    """A gradient that is written out only if something needs that."""

    __slots__ = ()

    def resolve(self) -> Any:
        """The gradient written out: an array, or a Tracked one under `create_graph`."""
        raise NotImplementedError


class Partial(Lazy):
    """A gradient that is zero on most of its `size` arcs."""

    __slots__ = ("size", "values")
    size: int
    values: Array

    def add_to(self, total: Array) -> None:
        raise NotImplementedError

    def resolve(self) -> Array:
        total = np.zeros(self.size, self.values.dtype)
        self.add_to(total)
        return total


class Sparse(Partial):
    """`values` at `indexes`, which may repeat. A negative index is passed over."""

    __slots__ = ("indexes",)

    def __init__(self, size: int, indexes: Array, values: Array) -> None:
        self.size = size
        self.indexes = indexes
        self.values = values

    def add_to(self, total: Array) -> None:
        kernels.add_at(total, self.indexes, self.values)


class Block(Partial):
    """`values` from arc `start` on."""

    __slots__ = ("start",)

    def __init__(self, size: int, start: int, values: Array) -> None:
        self.size = size
        self.start = start
        self.values = values

    def add_to(self, total: Array) -> None:
        total[self.start : self.start + len(self.values)] += self.values


class Columns(Partial):
    """Some columns of a frames x classes matrix of `size` entries. `values` has them row by row."""

    __slots__ = ("columns", "num_classes")

    def __init__(self, size: int, num_classes: int, columns: Array, values: Array) -> None:
        self.size = size
        self.num_classes = num_classes
        self.columns = columns
        self.values = values

    def add_to(self, total: Array) -> None:
        kernels.add_columns(total, self.num_classes, self.columns, self.values)


def resolve(gradient: Any) -> Any:
    return gradient.resolve() if isinstance(gradient, Lazy) else gradient
