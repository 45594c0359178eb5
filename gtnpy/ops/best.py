"""A graph's best path and its score."""

import math
from collections.abc import Callable

import numpy as np

from gtnpy.core import topology
from gtnpy.core.arguments import Flag
from gtnpy.core.constants import Array
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.ops.paths import Paths, paths_of
from gtnpy.ops.products.lazy import Factored
from gtnpy.parallel import operation
from gtnpy.tape.arc_maps import ArcMap, Gather, one_weight
from gtnpy.tape.nodes import Gradients, Parents, Rule, Tracked, record, recording


class _PathSum(Gather):
    """The sum of the weights that a Gather gives."""

    __slots__ = ()

    def forward(self, *weights: Array) -> Array:
        return one_weight(float(super().forward(*weights).sum(dtype=np.float64)), weights[0].dtype)

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return super().backward(delta.repeat(self.indexes.shape[1]), parents)


class _PastLattice(Rule):
    """A map from a deferred product's operands, and its twin from the lattice, made on demand."""

    __slots__ = ("direct", "twin")

    def __init__(self, direct: ArcMap, twin: Callable[[], ArcMap]) -> None:
        self.direct, self.twin = direct, twin

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        parts = self.direct.backward(delta, (None, None))
        return (Factored(parts, lambda: self.twin().backward(delta, (None,))[0]),)

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        parts = self.direct.trace(delta, (None, None))
        return (Factored(parts, lambda: self.twin().trace(delta, (None,))[0]),)


def _rule(paths: Paths, path: Array, kind: type[Gather]) -> Rule:
    direct, locate = kind(path, *map(len, paths.weights)), paths.locator(path)
    if locate is None:
        return direct

    def twin() -> ArcMap:
        arcs, size = locate()
        return kind(arcs[None], size)

    return _PastLattice(direct, twin)


@operation
def viterbi_score(g: Graph, *, allow_cycles: Flag = False) -> Graph:
    """The highest weight of an accepting path, as a scalar graph.

    Its gradient is 1 on the arcs of `viterbi_path`. With no path it is -inf, and the gradient is
    zero. A cycle on an accepting path is a ValueError; with `allow_cycles`, only a positive one is.
    """
    value = snapshot(g)
    paths, wanted = paths_of(value, allow_cycles), value.node is not None and recording.get()
    score, path = paths.best(wanted)
    node = record(_rule(paths, path, _PathSum), (value.node,))
    return wrap(Value(topology.SCORE, one_weight(score, value.dtype), node))


@operation
def viterbi_path(g: Graph, *, allow_cycles: Flag = False) -> Graph:
    """An accepting path of the highest weight, as a chain that keeps its epsilon arcs.

    Of equal paths into a node, the one by the first incoming arc wins; on a deferred product the
    choice is another fixed one. With no path the result has no nodes.
    """
    value = snapshot(g)
    paths = paths_of(value, allow_cycles)
    score, path = paths.best(True)
    shape = topology.EMPTY if score == -math.inf else topology.chain(*paths.path_labels(path))
    weights = Gather(path, *map(len, paths.weights)).forward(*paths.weights)
    return wrap(Value(shape, weights, record(_rule(paths, path, Gather), (value.node,))))
