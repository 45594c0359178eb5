"""Arc maps: rules for ops whose weights are linear in their operands' weights.

An op that is built on one has no gradient code of its own, and is differentiable to any order.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import empty  # Looking it up at each call would be a tenth of `one_weight`.

from gtnpy.core.constants import FLOAT32, Array
from gtnpy.tape import kernels
from gtnpy.tape.lazy import Sparse, resolve
from gtnpy.tape.nodes import Gradients, Node, Parents, Rule, Tracked, link, outputs_of, split

_WANTED = Node()  # Stands for any parent that needs a gradient.
# Operands up to so many times the result's size, plus so many arcs, get their gradients written out.
_DENSE_RATIO = 4
_DENSE_SIZE = 512
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # The least number that rounds to infinity.


class ArcMap(Rule):
    """A linear `forward`, with its transpose as `backward`."""

    __slots__ = ()

    def forward(self, *weights: Array) -> Array:
        raise NotImplementedError

    def transposed(self, delta: Array, count: int) -> list[Array]:
        return [resolve(part) for part in self.backward(delta, (_WANTED,) * count)]

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        parts = self.transposed(delta.weights, len(parents))
        return outputs_of(link(_Adjoint(self, list(map(len, parts))), (delta.node,)), parts)

    def of(self, *operands: Tracked) -> Tracked:
        """The map applied on the tape, whether or not `no_grad` is in force."""
        weights = self.forward(*[operand.weights for operand in operands])
        return Tracked(weights, link(self, [operand.node for operand in operands]))


class _Adjoint(ArcMap):
    """A map's transpose, with the gradients of all its operands end to end."""

    __slots__ = ("original", "sizes")

    def __init__(self, original: ArcMap, sizes: list[int]) -> None:
        self.original = original
        self.sizes = sizes

    def forward(self, *weights: Array) -> Array:
        return np.concatenate(self.original.transposed(weights[0], len(self.sizes)))

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return (self.original.forward(*split(delta, self.sizes)),)


class _Identity(ArcMap):
    __slots__ = ()

    def forward(self, *weights: Array) -> Array:
        return weights[0]

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return (delta,)


IDENTITY = _Identity()


def one_weight(number: float, dtype: np.dtype[Any]) -> Array:
    if not -_FLOAT32_OVERFLOW < number < _FLOAT32_OVERFLOW and dtype == FLOAT32:
        number *= np.inf  # As the cast would, but without its warning.
    weights = empty(1, dtype)
    weights[0] = number
    return weights


def converted(weights: Array, size: int, dtype: Any) -> Array:
    """Cut or padded with zeros to `size`, in `dtype`. Not a copy if nothing has to change."""
    if len(weights) == size and weights.dtype == dtype:
        return weights
    result = np.zeros(size, dtype)
    with np.errstate(over="ignore"):
        result[: len(weights)] = weights[:size]
    return result


class Convert(ArcMap):
    """`converted`, as a map."""

    __slots__ = ("source", "target")

    def __init__(self, source: Array, size: int, dtype: Any) -> None:
        self.source = (len(source), source.dtype)
        self.target = (size, dtype)

    def forward(self, *weights: Array) -> Array:
        return converted(weights[0], *self.target)

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return (converted(delta, *self.source),)


def fitted(value: Tracked, size: int, dtype: Any) -> Tracked:
    """`converted`, on the tape."""
    if len(value.weights) == size and value.weights.dtype == dtype:
        return value
    return Convert(value.weights, size, dtype).of(value)


class Total(ArcMap):
    """The sum of operands of one size."""

    __slots__ = ()

    def forward(self, *weights: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return sum(weights[1:], weights[0])

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return (delta,) * len(parents)


class Scale(ArcMap):
    __slots__ = ("factor",)

    def __init__(self, factor: float) -> None:
        self.factor = factor

    def forward(self, *weights: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return weights[0] * self.factor

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return (self.forward(delta),)


class Segments(ArcMap):
    """Each operand's arcs in a row from its own offset, in a result whose other arcs weigh 0."""

    __slots__ = ("size", "spans")

    def __init__(self, offsets: Sequence[int], sizes: Sequence[int], size: int) -> None:
        self.spans = [slice(at, at + count) for at, count in zip(offsets, sizes, strict=True)]
        self.size = size

    def forward(self, *weights: Array) -> Array:
        result = np.empty(self.size, weights[0].dtype)
        end = 0
        for span, part in zip(self.spans, weights, strict=True):
            if span.start > end:
                result[end : span.start] = 0
            result[span] = part
            end = span.stop
        result[end:] = 0
        return result

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return [delta[span] for span in self.spans]


def pieces(joined: Tracked, sizes: Sequence[int]) -> Gradients:
    """The deltas of a node with several outputs, parted on the tape."""
    offsets = list(itertools.accumulate(sizes, initial=0))
    return Segments(offsets[:-1], sizes, offsets[-1]).trace(joined, [None] * len(sizes))


class Gather(ArcMap):
    """Arc i is the sum of arc `indexes[k, i]` of each operand k, for each of them.

    With several, some of an arc's indexes may be negative, for none.
    """

    __slots__ = ("indexes", "sizes")

    def __init__(self, indexes: Array, *sizes: int) -> None:
        self.indexes = indexes
        self.sizes = sizes

    def forward(self, *weights: Array) -> Array:
        if len(weights) == 1:
            return weights[0].take(self.indexes[0])
        if len(weights) > 2:
            pairs = zip(weights, self.indexes, strict=True)
            return Total().forward(
                *[np.append(own, own.dtype.type(0)).take(row) for own, row in pairs]
            )
        result = np.empty(self.indexes.shape[1], weights[0].dtype)
        kernels.take_pairs(weights[0], weights[1], self.indexes, result)
        return result

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        sizes = self.sizes
        if len(sizes) == 2 and sizes[0] + sizes[1] < _DENSE_RATIO * len(delta) + _DENSE_SIZE:
            first = np.zeros(sizes[0], delta.dtype)
            second = np.zeros(sizes[1], delta.dtype)
            kernels.add_at_pairs(first, second, self.indexes, delta)
            return first, second
        return [Sparse(size, row, delta) for size, row in zip(sizes, self.indexes, strict=True)]


class Grown(Rule):
    """The rule of a result that has had arcs added since. They come from no operand."""

    __slots__ = ("original", "size")

    def __init__(self, original: Rule, size: int) -> None:
        self.original = original
        self.size = size

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return self.original.backward(converted(delta, self.size, delta.dtype), parents)

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        return self.original.trace(fitted(delta, self.size, delta.weights.dtype), parents)
