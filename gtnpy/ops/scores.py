"""The sum over a graph's paths, and what derives from it."""

import math
from typing import Annotated, Any

import numpy as np

from gtnpy.core.arguments import ArgumentError, Flag, as_numbers, own_floats
from gtnpy.core.constants import Array
from gtnpy.core.topology import SCORE
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.ops import batch
from gtnpy.ops.arithmetic import dot, inner
from gtnpy.ops.paths import Paths, paths_of
from gtnpy.ops.paths.base import Arrays
from gtnpy.parallel import operation, with_shortcut
from gtnpy.tape.arc_maps import converted, one_weight
from gtnpy.tape.lazy import resolve
from gtnpy.tape.nodes import Gradients, Parents, Rule, Tracked, link, outputs_of, record, split


def _posteriors(paths: Paths, seed: float) -> list[Array]:
    return [resolve(part) for part in paths.posteriors(seed, everything=True)]


def _scaled_curvature(paths: Paths, directions: Arrays, seed: float, dtype: Any) -> Any:
    def derive(of: Paths, along: Arrays) -> Gradients:
        with np.errstate(over="ignore", invalid="ignore"):
            return [converted(part * seed, len(part), dtype) for part in of.curvature(along)]

    return paths.gradient(derive, directions)


class _Total(Rule):
    __slots__ = ("paths",)

    def __init__(self, paths: Paths) -> None:
        self.paths = paths

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        seed = delta.item()
        return (self.paths.gradient(lambda paths, _: paths.posteriors(seed)),)

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        seed = delta.weights.item()

        def derive(paths: Paths, _: Arrays) -> Gradients:
            node = link(_Posteriors(paths, seed), (parents[0], delta.node))
            return outputs_of(node, _posteriors(paths, seed))

        return (self.paths.gradient(derive),)


class _Posteriors(Rule):
    """seed * posteriors, as a function of the graph and of the seed."""

    __slots__ = ("paths", "seed")
    name = "arc_posteriors, which is the gradient of forward_score,"

    def __init__(self, paths: Paths, seed: float) -> None:
        self.paths, self.seed = paths, seed

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        paths = self.paths
        directions = split(delta, [len(weights) for weights in paths.weights])
        for_seed = None
        if parents[1] is not None:
            for_seed = one_weight(sum(map(inner, _posteriors(paths, 1), directions)), delta.dtype)
        if parents[0] is None:
            return None, for_seed
        return _scaled_curvature(paths, directions, self.seed, delta.dtype), for_seed


@operation
@with_shortcut(batch.totals)
def forward_score(g: Graph, *, allow_cycles: Flag = False) -> Graph:
    """The log of the sum of exp(path weight) over all accepting paths, as a scalar graph.

    Its gradient is each arc's posterior probability. With no path it is -inf, and the gradient is
    zero. A cycle on an accepting path is a ValueError unless `allow_cycles`, which gives the exact
    sum, or a ValueError if that diverges.
    """
    value = snapshot(g)
    paths = paths_of(value, allow_cycles)
    node = record(_Total(paths), (value.node,))
    return wrap(Value(SCORE, one_weight(paths.total(node is not None), value.dtype), node))


@operation
def arc_posteriors(g: Graph) -> Graph:
    """`g` with each weight replaced by the probability that a path takes that arc.

    Paths are drawn in proportion to exp(path weight). With no path, all are 0.
    """
    value = snapshot(g)
    paths = paths_of(Value(value.topology, value.weights, None))
    paths.total(keep=True)
    node = record(_Posteriors(paths, 1.0), (value.node, None))
    return wrap(Value(value.topology, _posteriors(paths, 1.0)[0], node))


def _as_costs(value: Any) -> Any:
    return value if isinstance(value, Graph) else as_numbers(value)


@operation
def expected_cost(g: Graph, costs: Annotated[Any, _as_costs]) -> Graph:
    """The mean over paths, drawn in proportion to exp(path weight), of the sum of their arcs' costs.

    `costs` has a number for each arc: an array, or the weights of a graph, which then get a gradient.
    """
    size = costs.num_arcs() if isinstance(costs, Graph) else costs.size
    if size != g.num_arcs():
        raise ArgumentError(
            ValueError, f"has {size} costs, but the graph has {g.num_arcs()} arcs", "costs"
        )
    if not isinstance(costs, Graph):
        costs = wrap(Value(snapshot(g).topology, own_floats(costs, g.dtype), None))
    return dot(arc_posteriors(g), costs)


class _Entropy(Rule):
    __slots__ = ("paths",)
    name = "entropy"

    def __init__(self, paths: Paths) -> None:
        self.paths = paths

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return (_scaled_curvature(self.paths, self.paths.weights, -delta.item(), delta.dtype),)


@operation
def entropy(g: Graph) -> Graph:
    """The entropy, in nats, of paths drawn in proportion to exp(path weight). 0 with no path."""
    value = snapshot(g)
    paths = paths_of(value).in_double()  # It is a small difference of two large numbers.
    result = 0.0
    if paths.total(keep=True) != -math.inf:
        weights = [np.where(np.isfinite(each), each, 0) for each in paths.weights]
        result = max(paths.score - sum(map(inner, _posteriors(paths, 1), weights)), 0.0)
    node = record(_Entropy(paths), (value.node,))
    return wrap(Value(SCORE, one_weight(result, value.dtype), node))
