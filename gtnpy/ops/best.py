"""A graph's best path and its score."""

import math

import numpy as np

from gtnpy.core.arguments import Flag
from gtnpy.core.constants import EPSILON, ILABEL, OLABEL, Array
from gtnpy.core.topology import EMPTY, SCORE, LinearTopology, Topology, chain
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot
from gtnpy.list_forms import operation
from gtnpy.ops.paths import AnyPaths, paths_of
from gtnpy.ops.paths.products import ProductPaths, locate
from gtnpy.ops.products.lazy import ProductItem, Replayed
from gtnpy.ops.results import from_rule, needs_gradient
from gtnpy.tape.arc_maps import ArcMap, Gather, one_weight
from gtnpy.tape.nodes import Gradients, Parents, Rule, Tracked


class _PathSum(Gather):
    """The sum of the weights that a Gather gives."""

    __slots__ = ()

    def forward(self, *weights: Array) -> Array:
        return one_weight(float(super().forward(*weights).sum(dtype=np.float64)), weights[0].dtype)

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return super().backward(delta.repeat(self.indexes.shape[1]), parents)


class _ThroughProduct(Rule):
    """A map from a lazy product's operands. Its twin from the lattice is made only on demand."""

    __slots__ = ("from_operands", "item")

    def __init__(self, from_operands: Gather, item: ProductItem) -> None:
        self.from_operands = from_operands
        self.item = item

    def _from_lattice(self) -> ArcMap:
        arcs = locate(self.item, self.from_operands.indexes)
        return type(self.from_operands)(arcs[None], len(self.item.built().weights))

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        parts = self.from_operands.backward(delta, (None, None))
        return (Replayed(parts, lambda: self._from_lattice().backward(delta, (None,))[0]),)

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        parts = self.from_operands.trace(delta, (None, None))
        return (Replayed(parts, lambda: self._from_lattice().trace(delta, (None,))[0]),)


def _rule(paths: AnyPaths, arc_map: Gather) -> Rule:
    return _ThroughProduct(arc_map, paths.item) if isinstance(paths, ProductPaths) else arc_map


def _labels(topology: Topology, row: int, arcs: Array) -> Array:
    """Those of some arcs, of which -1 is none and has epsilon."""
    labels = np.full(len(arcs), EPSILON, np.int32)
    is_arc = arcs >= 0
    if isinstance(topology, LinearTopology):
        labels[is_arc] = arcs[is_arc] % max(topology.num_classes, 1)
    else:
        labels[is_arc] = topology.arcs[row].take(arcs[is_arc])
    return labels


def _path_topology(value: Value, paths: AnyPaths, arcs: Array) -> Topology:
    operands = paths.item.operands() if isinstance(paths, ProductPaths) else (value,)
    ilabels = _labels(operands[0].topology, ILABEL, arcs[0])
    olabels = _labels(operands[-1].topology, OLABEL, arcs[-1])
    return chain(ilabels, olabels)


@operation
def viterbi_score(g: Graph, *, allow_cycles: Flag = False) -> Graph:
    """The highest weight of an accepting path, as a scalar graph.

    Its gradient is 1 on the arcs of `viterbi_path`. With no path it is -inf, and the gradient is
    zero. A cycle on an accepting path is a ValueError; with `allow_cycles`, only a positive one is.
    """
    value = snapshot(g)
    paths = paths_of(value, allow_cycles)
    score, arcs = paths.best(trace=needs_gradient(value))
    arc_map = _PathSum(arcs, *map(len, paths.weights))
    return from_rule(SCORE, score, _rule(paths, arc_map), value)


@operation
def viterbi_path(g: Graph, *, allow_cycles: Flag = False) -> Graph:
    """An accepting path of the highest weight, as a chain that keeps its epsilon arcs.

    Of equal paths into a node, the one by the first incoming arc wins; on a lazy product the
    choice is another fixed one. With no path the result has no nodes.
    """
    value = snapshot(g)
    paths = paths_of(value, allow_cycles)
    score, arcs = paths.best(trace=True)
    topology = EMPTY if score == -math.inf else _path_topology(value, paths, arcs)
    weights = paths.weights
    arc_map = Gather(arcs, *map(len, weights))
    return from_rule(topology, arc_map.forward(*weights), _rule(paths, arc_map), value)
