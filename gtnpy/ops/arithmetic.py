"""Arithmetic on weights."""

import math
from typing import NamedTuple

import numpy as np

from gtnpy.core.arguments import ArgumentError, Number
from gtnpy.core.constants import Array
from gtnpy.core.distant import DistantValue
from gtnpy.core.topology import SCORE
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.list_forms import operation
from gtnpy.ops.products.lazy import extendable_product, lazy_view, unchanged
from gtnpy.ops.results import from_arc_map, from_rule, two_operands
from gtnpy.tape.arc_maps import ArcMap, Scale, one_weight
from gtnpy.tape.nodes import Gradients, Parents, Rule, Tracked, link, record


def _not_scalar(**values: Value) -> ArgumentError:
    name = next(name for name, value in values.items() if len(value.weights) != 1)
    problem = f"must have exactly one arc, not {len(values[name].weights)}"
    return ArgumentError(RuntimeError, problem, name)


class _ScalarSum(ArcMap):
    """a + sign * b, in Python's floats: NumPy is slower on one number, and warns about inf - inf."""

    __slots__ = ("sign",)
    goes_in_step = True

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
            return from_arc_map(first.topology, self, first, second)
        except ValueError:  # From `item`.
            raise _not_scalar(g1=first, g2=second) from None


class _Negation(ArcMap):
    __slots__ = ()
    goes_in_step = True

    def forward(self, *weights: Array) -> Array:
        return -weights[0]

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return (-delta,)


_ADD = _ScalarSum(1.0)
_SUBTRACT = _ScalarSum(-1.0)
_NEGATE = _Negation()


@operation
def negate(g: Graph) -> Graph:
    """Minus a scalar graph, which turns a score into a loss. It is differentiable.

    Raises:
        RuntimeError: If the graph does not have exactly one arc, as in GTN.
    """
    value = snapshot(g)
    if len(value.weights) != 1:
        raise _not_scalar(g=value)
    return from_arc_map(value.topology, _NEGATE, value)


@operation
def add(g1: Graph, g2: Graph) -> Graph:
    """The sum of two scalar graphs, which have one arc each, as scores and losses do.

    Returns:
        A scalar graph with the nodes and labels of `g1`. It is differentiable in both.

    Raises:
        RuntimeError: If a graph does not have exactly one arc, as in GTN.
    """
    return _ADD.combine(g1, g2)


@operation
def subtract(g1: Graph, g2: Graph) -> Graph:
    """`g1` less `g2`, for scalar graphs, which have one arc each.

    Returns:
        A scalar graph with the nodes and labels of `g1`. It is differentiable in both.

    Raises:
        RuntimeError: If a graph does not have exactly one arc, as in GTN.
    """
    return _SUBTRACT.combine(g1, g2)


@operation
def scale(g: Graph, factor: Number) -> Graph:
    """A copy of a graph with every weight multiplied by a number.

    It is differentiable in the graph. A lazy product stays lazy.

    Args:
        g: Any graph. Its nodes, labels and epsilon arcs are kept.
        factor: A plain number. To learn a factor, apply it in torch before the scores become a
            graph.
    """
    value = snapshot(g)
    product = extendable_product(value)
    if product is not None and math.isfinite(factor):
        return lazy_view(value, unchanged, product.as_chain().scaled(factor), Scale(factor))
    rule = Scale(factor)
    if type(value) is DistantValue and math.isfinite(factor):
        return wrap(value.changed(rule.forward, record(rule, (value.node,))))
    return from_arc_map(value.topology, rule, value)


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


class _Bilinear(Rule):
    """A function that is linear in each of two operands.

    Each one's gradients are such functions again, so they are differentiable to any order.
    """

    __slots__ = ("first", "second")

    def __init__(self, first: Tracked, second: Tracked) -> None:
        self.first = first.weights
        self.second = second.weights

    def forward(self) -> Array:
        raise NotImplementedError

    def _gradients(self, delta: Tracked, first: Tracked, second: Tracked) -> list["_Term"]:
        raise NotImplementedError

    def _terms(self, delta: Tracked, parents: Parents) -> list["_Term"]:
        return self._gradients(
            delta, Tracked(self.first, parents[0]), Tracked(self.second, parents[1])
        )

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        terms = self._terms(Tracked(delta, None), parents)
        return [
            term.rule().forward() if parent else None
            for parent, term in zip(parents, terms, strict=True)
        ]

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        gradients = []
        for term in self._terms(delta, parents):
            rule = term.rule()
            gradients.append(
                Tracked(rule.forward(), link(rule, (term.first.node, term.second.node)))
            )
        return gradients


class _Term(NamedTuple):
    kind: type[_Bilinear]
    first: Tracked
    second: Tracked

    def rule(self) -> _Bilinear:
        return self.kind(self.first, self.second)


class _Dot(_Bilinear):
    """The sum of two vectors' products."""

    __slots__ = ()

    def forward(self) -> Array:
        return one_weight(inner(self.first, self.second), self.first.dtype)

    def _gradients(self, delta: Tracked, first: Tracked, second: Tracked) -> list[_Term]:
        return [_Term(_Multiple, delta, second), _Term(_Multiple, delta, first)]


class _Multiple(_Bilinear):
    """A scalar times a vector."""

    __slots__ = ()

    def forward(self) -> Array:
        return times(self.first, self.second)

    def _gradients(self, delta: Tracked, first: Tracked, second: Tracked) -> list[_Term]:
        return [_Term(_Dot, delta, second), _Term(_Multiple, first, delta)]


@operation
def multiply(g1: Graph, g2: Graph) -> Graph:
    """The product of two scalar graphs, which have one arc each. For a constant, use `scale`.

    Returns:
        A scalar graph with the nodes and labels of `g1`. It is differentiable in both.

    Raises:
        RuntimeError: If a graph does not have exactly one arc, as in GTN.
    """
    first, second = two_operands(g1, g2)
    if not len(first.weights) == 1 == len(second.weights):
        raise _not_scalar(g1=first, g2=second)
    rule = _Dot(first, second)
    return from_rule(first.topology, rule.forward(), rule, first, second)


@operation
def dot(g1: Graph, g2: Graph) -> Graph:
    """The sum, over arc numbers, of one graph's weight times the other's.

    Labels and nodes play no part, and 0 times inf counts as 0.

    Returns:
        A scalar graph, which is differentiable in both.

    Raises:
        ValueError: If the graphs have different numbers of arcs.
    """
    first, second = two_operands(g1, g2)
    if len(first.weights) != len(second.weights):
        problem = f"has {len(second.weights)} arcs, but the first has {len(first.weights)}"
        raise ArgumentError(ValueError, problem, "g2")
    rule = _Dot(first, second)
    return from_rule(SCORE, rule.forward(), rule, first, second)
