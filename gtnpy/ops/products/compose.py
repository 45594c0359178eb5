"""Composition and intersection."""

from gtnpy.core.constants import ILABEL, OLABEL
from gtnpy.core.topology import LinearTopology
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshots
from gtnpy.list_forms import batched, operation
from gtnpy.ops.beam.pruned import pruned_product
from gtnpy.ops.products.build import SortedRows, build_product
from gtnpy.ops.products.failure import with_failure_arcs_checked
from gtnpy.ops.products.layers import FEWEST_ARCS, layered_side
from gtnpy.ops.products.lazy import lazy_products
from gtnpy.ops.results import from_arc_map, two_operands
from gtnpy.ops.reweight import Beam

_FOR_COMPOSE = SortedRows(1 << OLABEL, 1 << ILABEL)
_FOR_INTERSECT = SortedRows(1 << ILABEL | 1 << OLABEL, 1 << ILABEL | 1 << OLABEL)


def _frames_side(first: Value, second: Value) -> int | None:
    """Which operand can be swept as frames, if either."""
    if type(first.topology) is LinearTopology:
        return 0
    if type(second.topology) is LinearTopology:
        return 1
    if len(first.weights) + len(second.weights) > FEWEST_ARCS:
        return layered_side(first.topology, second.topology)
    return None


def _product(g1: Graph, g2: Graph, sorted_rows: SortedRows, beam: float | None) -> Graph:
    first, second = two_operands(g1, g2)
    if (
        first.topology.has_failure_arcs is not False
        or second.topology.has_failure_arcs is not False
    ):
        second = with_failure_arcs_checked(first, second)
    if beam is not None:
        return pruned_product(first, second, beam)
    side = _frames_side(first, second)
    if side is not None:
        return lazy_products((first,), (second,), side, sorted_rows)[0]
    topology, arc_map = build_product(first.topology, second.topology, sorted_rows)
    return from_arc_map(topology, arc_map, first, second)


def _products(
    graphs1: list[Graph], graphs2: list[Graph], sorted_rows: SortedRows, beam: float | None
) -> list[Graph] | None:
    """One lazy product of them all, if one list is emissions and no item needs more care."""
    firsts = snapshots(graphs1)
    seconds = snapshots(graphs2)
    values = firsts + seconds
    if beam is not None or set(map(type, values)) != {Value}:
        return None
    if len({value.weights.itemsize for value in values}) > 1:
        return None
    if any([value.topology.has_failure() for value in values]):  # noqa: C419 (a list is quicker)
        return None
    for side, operands in enumerate((firsts, seconds)):
        if {type(value.topology) for value in operands} == {LinearTopology}:
            return lazy_products(firsts, seconds, side, sorted_rows)
    return None


@operation
@batched(lambda graphs1, graphs2, beam: _products(graphs1, graphs2, _FOR_COMPOSE, beam))
def compose(g1: Graph, g2: Graph, *, beam: Beam | None = None) -> Graph:
    """One path for each pair of paths where the output of `g1` is the input of `g2`.

    It has the input of the first, the output of the second, and the sum of their weights. Epsilons
    are ignored in matching, cycles are fine, and nothing needs sorting. Only nodes on an accepting
    path are kept. With a `linear_graph` the result is lazy: scoring it never builds it.

    In `g2`, an arc labelled `failure` is followed only to match a label that its node lacks.

    With a `beam`, one graph must be emissions. The result then holds only what stays within `beam` of
    the best score at each frame, or within a wider beam if that would leave no path.
    """
    return _product(g1, g2, _FOR_COMPOSE, beam)


@operation
@batched(lambda graphs1, graphs2, beam: _products(graphs1, graphs2, _FOR_INTERSECT, beam))
def intersect(g1: Graph, g2: Graph, *, beam: Beam | None = None) -> Graph:
    """The strings that both acceptors accept, with summed weights. On transducers, `compose`."""
    return _product(g1, g2, _FOR_INTERSECT, beam)
