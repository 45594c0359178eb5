"""Arithmetic on weights."""

from typing import Any

import numpy as np

from gtnpy.core.arguments import ArgumentError, Number
from gtnpy.core.constants import Array
from gtnpy.core.topology import SCORE
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.ops import batch
from gtnpy.ops.results import from_arc_map, two_operands
from gtnpy.parallel import operation, with_shortcut
from gtnpy.tape.arc_maps import ArcMap, Scale, one_weight
from gtnpy.tape.nodes import Gradients, Parents, Rule, Tracked, link, record


def _not_scalar(**values: Value) -> ArgumentError:
    name = next(name for name, value in values.items() if len(value.weights) != 1)
    return ArgumentError(
        RuntimeError, f"must have exactly one arc, not {len(values[name].weights)}", name
    )


class _ScalarSum(ArcMap):
    """a + sign * b, in Python's floats: NumPy is slower on one number, and warns about inf - inf."""

    __slots__ = ("sign",)

    def __init__(self, sign: float) -> None:
        self.sign = sign

    def forward(self, *weights: Array) -> Array:
        first, second = weights
        return one_weight(first.item() + self.sign * second.item(), first.dtype)

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return delta, delta if self.sign > 0 else -delta

    def combine(self, g1: Graph, g2: Graph) -> Graph:
        first, second = two_operands(g1, g2)
        try:
            weights = self.forward(first.weights, second.weights)
        except ValueError:
            raise _not_scalar(g1=first, g2=second) from None
        return wrap(Value(first.topology, weights, record(self, (first.node, second.node))))


class _Negation(ArcMap):
    __slots__ = ()

    def forward(self, *weights: Array) -> Array:
        return -weights[0]

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return (-delta,)


_ADD, _SUBTRACT, _NEGATE = _ScalarSum(1.0), _ScalarSum(-1.0), _Negation()


@operation
@with_shortcut(batch.combination(-1))
def negate(g: Graph) -> Graph:
    """A graph of one arc, with its weight negated."""
    value = snapshot(g)
    if len(value.weights) != 1:
        raise _not_scalar(g=value)
    return from_arc_map(value.topology, _NEGATE, value)


@operation
@with_shortcut(batch.combination(1, 1))
def add(g1: Graph, g2: Graph) -> Graph:
    """The sum of two graphs of one arc each. It has the nodes and labels of the first."""
    return _ADD.combine(g1, g2)


@operation
@with_shortcut(batch.combination(1, -1))
def subtract(g1: Graph, g2: Graph) -> Graph:
    """The difference of two graphs of one arc each. It has the nodes and labels of the first."""
    return _SUBTRACT.combine(g1, g2)


@operation
def scale(g: Graph, factor: Number) -> Graph:
    """`g` with every weight multiplied by a number."""
    value = snapshot(g)
    return from_arc_map(value.topology, Scale(factor), value)


def times(first: Array, second: Array) -> Array:
    """The product, in which 0 times an infinity is 0: an impossible arc's cost does not count."""
    with np.errstate(invalid="ignore", over="ignore"):
        product: Array = first * second
    spoilt = np.isnan(product)
    if spoilt.any():
        product[spoilt & ~np.isnan(first) & ~np.isnan(second)] = 0
    return product


def inner(first: Array, second: Array) -> float:
    with np.errstate(invalid="ignore", over="ignore"):
        return float(times(first, second).sum(dtype=np.float64))


class _Product(Rule):
    """The sum of two vectors' products (`summed`), or a scalar times a vector.

    Each one's gradients are made of the two again, so they are differentiable to any order.
    """

    __slots__ = ("first", "second", "summed")

    def __init__(self, first: Array, second: Array, summed: bool) -> None:
        self.first, self.second, self.summed = first, second, summed

    def forward(self) -> Array:
        if self.summed:
            return one_weight(inner(self.first, self.second), self.first.dtype)
        return times(self.first, self.second)

    def _factors(self, delta: Any, first: Any, second: Any) -> list[tuple[Any, Any, bool]]:
        if self.summed:
            return [(delta, second, False), (delta, first, False)]
        return [(delta, second, True), (first, delta, False)]

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        factors = zip(parents, self._factors(delta, self.first, self.second), strict=True)
        return [_Product(*each).forward() if parent else None for parent, each in factors]

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        first, second = Tracked(self.first, parents[0]), Tracked(self.second, parents[1])
        gradients = []
        for a, b, summed in self._factors(delta, first, second):
            rule = _Product(a.weights, b.weights, summed)
            gradients.append(Tracked(rule.forward(), link(rule, (a.node, b.node))))
        return gradients


@operation
def multiply(g1: Graph, g2: Graph) -> Graph:
    """The product of two graphs of one arc each. It has the nodes and labels of the first."""
    first, second = two_operands(g1, g2)
    if not len(first.weights) == 1 == len(second.weights):
        raise _not_scalar(g1=first, g2=second)
    rule = _Product(first.weights, second.weights, summed=True)
    return wrap(Value(first.topology, rule.forward(), record(rule, (first.node, second.node))))


@operation
def dot(g1: Graph, g2: Graph) -> Graph:
    """The sum over arc numbers of the two weights' product, as a scalar. 0 times inf counts as 0."""
    first, second = two_operands(g1, g2)
    if len(first.weights) != len(second.weights):
        problem = f"has {len(second.weights)} arcs, but the first has {len(first.weights)}"
        raise ArgumentError(ValueError, problem, "g2")
    rule = _Product(first.weights, second.weights, summed=True)
    return wrap(Value(SCORE, rule.forward(), record(rule, (first.node, second.node))))
