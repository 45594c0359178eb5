"""A graph's best path and its score."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gtnpy.core.arguments import Flag
from gtnpy.core.constants import ILABEL, OLABEL, Array
from gtnpy.core.origins import Origin
from gtnpy.core.topology import SCORE, Topology, chain, empty_topology
from gtnpy.core.values import Value
from gtnpy.engine import BestPath, best_paths
from gtnpy.graph import Graph, snapshot, snapshots
from gtnpy.list_forms import batched, operation
from gtnpy.ops.paths import AnyPaths, paths_of
from gtnpy.ops.paths.batches import ProductBatch
from gtnpy.ops.paths.forms import Form
from gtnpy.ops.paths.locating import PathOrigin, locate
from gtnpy.ops.paths.products import ProductPaths
from gtnpy.ops.paths.rules import ThroughProduct
from gtnpy.ops.products.chains import labels_of
from gtnpy.ops.products.lazy import LazyProduct
from gtnpy.ops.results import from_rule, needs_gradient
from gtnpy.tape.arc_maps import ArcMap, Gather, one_weight
from gtnpy.tape.lazy import Sparse
from gtnpy.tape.nodes import Gradients, Parents, Rule


class _AlongPath(ArcMap):
    """From a lazy product's factors to the arcs of one path of its sweep."""

    __slots__ = ("form", "gather")

    def __init__(self, form: Form, gather: Gather) -> None:
        self.form = form
        self.gather = gather

    def forward(self, *weights: Array) -> Array:
        return self.gather.forward(*self.form.to_sweep(weights, absent=0))

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return self.form.to_factors(*self.gather.backward(delta, (None, None)))


class _Summed(ArcMap):
    """The sum of the weights that another map gives."""

    __slots__ = ("original", "size")

    def __init__(self, original: ArcMap, size: int) -> None:
        self.original = original
        self.size = size

    def forward(self, *weights: Array) -> Array:
        total = self.original.forward(*weights).sum(dtype=np.float64)
        return one_weight(float(total), weights[0].dtype)

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return self.original.backward(delta.repeat(self.size), parents)


class _OnLattice(ArcMap):
    """From a built lattice to the steps of a path that was found without it."""

    __slots__ = ("arcs", "num_arcs", "num_steps", "steps")

    def __init__(self, product: LazyProduct, path: Array) -> None:
        self.arcs, self.steps = locate(product, path)
        self.num_arcs = len(product.built().weights)
        self.num_steps = path.shape[1]

    def forward(self, *weights: Array) -> Array:
        return Sparse(self.num_steps, self.steps, weights[0].take(self.arcs)).resolve()

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return (Sparse(self.num_arcs, self.arcs, delta.take(self.steps)),)


def _scored(paths: AnyPaths) -> Any:
    """What finds the best path. For a lazy product, its operands are the frames and one graph."""
    return paths.swept if isinstance(paths, ProductPaths) else paths


def _rule(paths: AnyPaths, gather: Gather, finish: Callable[[ArcMap], ArcMap]) -> Rule:
    """That of `finish`, applied to the weights along the path."""
    if not isinstance(paths, ProductPaths):
        return finish(gather)
    product = paths.product
    form = paths.form

    def from_lattice() -> ArcMap:
        return finish(_OnLattice(product, form.path_to_factors(gather.indexes)))

    return ThroughProduct(finish(_AlongPath(form, gather)), len(product.factors()), from_lattice)


def _score_graph(value: Value, paths: AnyPaths, path: BestPath) -> Graph:
    gather = Gather(path.arcs, *map(len, _scored(paths).weights))
    rule = _rule(paths, gather, functools.partial(_Summed, size=path.arcs.shape[1]))
    return from_rule(SCORE, path.score, rule, value)


def _path_topology(value: Value, paths: AnyPaths, gather: Gather) -> Topology:
    if not isinstance(paths, ProductPaths):
        (arcs,) = gather.indexes
        topology = chain(
            labels_of(value.topology, ILABEL, arcs), labels_of(value.topology, OLABEL, arcs)
        )
        topology.origin = Origin(gather.indexes, value.topology)
        return topology
    product = paths.product
    rows = paths.form.path_to_factors(gather.indexes)
    factors = [factor.topology for factor in product.factors()]
    if product.chain is None:
        topology = chain(
            labels_of(factors[0], ILABEL, rows[0]), labels_of(factors[1], OLABEL, rows[1])
        )
    else:
        shown = (product.chain.input, product.chain.output)
        topology = chain(*[product.chain.shown_labels(side, rows) for side in shown])
    topology.origin = PathOrigin(rows, *factors)
    return topology


def path_graph(value: Value, paths: AnyPaths, path: BestPath) -> Graph:
    """One of a graph's paths, as a chain. If its score is -inf, there is none."""
    weights = _scored(paths).weights
    gather = Gather(path.arcs, *map(len, weights))
    topology = _path_topology(value, paths, gather)
    if path.score == -math.inf:
        origin = topology.origin
        topology = empty_topology()
        topology.origin = origin
    return from_rule(
        topology, gather.forward(*weights), _rule(paths, gather, lambda along: along), value
    )


def _all_at_once(
    graphs: list[Graph], make_graph: Callable[..., Graph], always_trace: bool
) -> list[Graph] | None:
    values = snapshots(graphs)
    batch = ProductBatch.of(values)
    if batch is None:
        return None
    found = best_paths(batch.for_engine(), trace=always_trace or any(map(needs_gradient, values)))
    return list(map(make_graph, values, batch.paths(), found))


@operation
@batched(lambda graphs, allow_cycles: _all_at_once(graphs, _score_graph, always_trace=False))
def viterbi_score(g: Graph, *, allow_cycles: Flag = False) -> Graph:
    """The highest score of any accepting path.

    A path's score is the sum of its weights, epsilon arcs included. The gradient is 1 on the arcs
    of `viterbi_path`. A lazy product is not built.

    Args:
        g: Any graph without failure arcs.
        allow_cycles: Whether to accept a cycle on an accepting path. Without it, such a cycle is a
            ValueError.

    Returns:
        A scalar graph, whose number `item()` gives. With no path it is -inf, and the gradient is
        zero.

    Raises:
        ValueError: If there is a cycle that is not allowed, or one of positive weight.
    """
    value = snapshot(g)
    paths = paths_of(value, allow_cycles)
    return _score_graph(value, paths, _scored(paths).best(needs_gradient(value)))


@operation
@batched(lambda graphs, allow_cycles: _all_at_once(graphs, path_graph, always_trace=True))
def viterbi_path(g: Graph, *, allow_cycles: Flag = False) -> Graph:
    """An accepting path of the highest score.

    Of equal paths into a node, the one by the first incoming arc wins. On a lazy product, which is
    not built, the choice is another fixed one. The gradient of each weight goes to the arc that it
    came from.

    Args:
        g: Any graph without failure arcs.
        allow_cycles: Whether to accept a cycle on an accepting path. Without it, such a cycle is a
            ValueError.

    Returns:
        A chain with the path's arcs in order, epsilon arcs included. With no path it has no nodes.

    Raises:
        ValueError: If there is a cycle that is not allowed, or one of positive weight.
    """
    value = snapshot(g)
    paths = paths_of(value, allow_cycles)
    return path_graph(value, paths, _scored(paths).best(True))
