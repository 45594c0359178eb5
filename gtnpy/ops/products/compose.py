"""Composition and intersection."""

from itertools import repeat
from typing import Annotated

from gtnpy.core.arguments import as_int
from gtnpy.core.constants import ILABEL, OLABEL
from gtnpy.core.topology import LinearTopology, Topology
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshots
from gtnpy.list_forms import batched, operation
from gtnpy.ops.beam.pruned import pruned_product
from gtnpy.ops.products.build import SortedRows, build_product
from gtnpy.ops.products.failure import with_failure_arcs_checked
from gtnpy.ops.products.layers import FEWEST_ARCS, layered_side
from gtnpy.ops.products.lazy import LazyProduct, Operands, item_graph, operands_of
from gtnpy.ops.results import from_arc_map, two_operands
from gtnpy.ops.reweight import Beam

_FOR_COMPOSE = SortedRows(1 << OLABEL, 1 << ILABEL)
_FOR_INTERSECT = SortedRows(1 << ILABEL | 1 << OLABEL, 1 << ILABEL | 1 << OLABEL)
_MaxActive = Annotated[int, lambda count: as_int(count, 1)]
_SMALL = 64  # Arcs, or nodes.
_FEWEST_SMALL_ITEMS = 32


def _frames_side(first: Value, second: Value) -> int | None:
    """Which operand can be swept as frames, if either."""
    if type(first.topology) is LinearTopology:
        return 0
    if type(second.topology) is LinearTopology:
        return 1
    if len(first.weights) + len(second.weights) > FEWEST_ARCS:
        return layered_side(first.topology, second.topology)
    return None


def _product(
    g1: Graph, g2: Graph, sorted_rows: SortedRows, beam: float | None, max_active: int
) -> Graph:
    first, second = two_operands(g1, g2)
    if (
        first.topology.has_failure_arcs is not False
        or second.topology.has_failure_arcs is not False
    ):
        second = with_failure_arcs_checked(first, second)
    if beam is not None:
        return pruned_product(first, second, beam, max_active)
    side = _frames_side(first, second)
    if side is not None:
        sides = (
            Operands([first.topology], [first.weights]),
            Operands([second.topology], [second.weights]),
        )
        return item_graph(LazyProduct(sides, side, sorted_rows), 0, first, second)
    topology, arc_map = build_product(first.topology, second.topology, sorted_rows)
    return from_arc_map(topology, arc_map, first, second)


def _are_small(firsts: Operands, seconds: Operands) -> bool:
    """Whether Python would cost more than the kernels, if each item were composed alone."""
    if len(firsts.weights) < _FEWEST_SMALL_ITEMS:
        return False
    for side in (firsts, seconds):
        if set(map(type, side.topologies)) != {Topology} or max(map(len, side.weights)) > _SMALL:
            return False
        if max([len(topology.node_flags) for topology in side.topologies]) > _SMALL:
            return False
    return True


def _products(
    graphs1: list[Graph], graphs2: list[Graph], sorted_rows: SortedRows, beam: float | None
) -> list[Graph] | None:
    """One lazy product of them all, if one list is emissions or both are small graphs."""
    firsts = snapshots(graphs1)
    seconds = snapshots(graphs2)
    if beam is not None or set(map(type, firsts + seconds)) != {Value}:
        return None
    sides = operands_of(firsts), operands_of(seconds)
    if len({weights.itemsize for side in sides for weights in side.weights}) > 1:
        return None
    if any(map(Topology.has_failure, sides[0].topologies + sides[1].topologies)):
        return None
    are_frames = [set(map(type, side.topologies)) == {LinearTopology} for side in sides]
    if not (any(are_frames) or _are_small(*sides)):
        return None
    product = LazyProduct(sides, are_frames.index(True) if any(are_frames) else None, sorted_rows)
    return list(map(item_graph, repeat(product), range(len(firsts)), firsts, seconds))


@operation
@batched(lambda graphs1, graphs2, beam, max_active: _products(graphs1, graphs2, _FOR_COMPOSE, beam))
def compose(
    g1: Graph, g2: Graph, *, beam: Beam | None = None, max_active: _MaxActive = 10_000
) -> Graph:
    """One path for each pair of paths where the output of `g1` is the input of `g2`.

    It has the input of the first, the output of the second, and the sum of their weights. Epsilons
    are ignored in matching, cycles are fine, and nothing needs sorting. Only nodes on an accepting
    path are kept. With a `linear_graph` the result is lazy: scoring it never builds it.

    In `g2`, an arc labelled `failure` is followed only to match a label that its node lacks.

    With a `beam`, one graph must be emissions. The result then holds only what stays within `beam` of
    the best score at each frame, or within a wider beam if that would leave no path. About
    `max_active` nodes at most, the best, go on from each frame.
    """
    return _product(g1, g2, _FOR_COMPOSE, beam, max_active)


@operation
@batched(
    lambda graphs1, graphs2, beam, max_active: _products(graphs1, graphs2, _FOR_INTERSECT, beam)
)
def intersect(
    g1: Graph, g2: Graph, *, beam: Beam | None = None, max_active: _MaxActive = 10_000
) -> Graph:
    """The strings that both acceptors accept, with summed weights. On transducers, `compose`."""
    return _product(g1, g2, _FOR_INTERSECT, beam, max_active)
