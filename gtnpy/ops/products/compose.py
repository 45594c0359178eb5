"""Composition and intersection."""

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import FAILURE, ILABEL, OLABEL, SRC
from gtnpy.core.topology import EMPTY, NO_ARCS, LinearTopology, Topology, chain_flags, check_size
from gtnpy.core.values import Value
from gtnpy.engine.dag import make_schedule
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.ops import batch
from gtnpy.ops.beam.pruned import pruned_product
from gtnpy.ops.paths.layered import FEWEST_ARCS, layered_side
from gtnpy.ops.products.build import build_product
from gtnpy.ops.products.kernels import FIRST_SORTED, SECOND_SORTED
from gtnpy.ops.products.lazy import Deferred, LazyProduct
from gtnpy.ops.results import from_arc_map, refuse_failure, two_operands
from gtnpy.ops.reweight import Beam
from gtnpy.parallel import operation, with_shortcut
from gtnpy.tape.arc_maps import Gather
from gtnpy.tape.nodes import record

_EITHER = 1 << ILABEL | 1 << OLABEL


def _check_failure_arcs(topology: Topology) -> bool:
    failing = topology.arcs[:, topology.arcs[ILABEL:].min(axis=0) == FAILURE]
    if (failing[ILABEL] != FAILURE).any() or (failing[OLABEL] >= 0).any():
        raise ArgumentError(
            ValueError, "has a failure arc that is not failure:failure or failure:epsilon", "g2"
        )
    if np.bincount(failing[SRC]).max() > 1:
        raise ArgumentError(ValueError, "has a node with more than one failure arc", "g2")
    if not len(make_schedule(np.ascontiguousarray(failing), topology.num_nodes, NO_ARCS, False)):
        raise ArgumentError(ValueError, "has a cycle of failure arcs", "g2")
    return True


def _spelt_out(topology: Topology, num_classes: int) -> tuple[Topology, Gather]:
    """The graph with an arc of its own for each class that a node reaches by failure arcs."""
    check_size("compose", 1, num_classes)
    loops = np.zeros((4, num_classes), np.int32)
    loops[ILABEL:] = np.arange(num_classes)
    return build_product(Topology(loops, chain_flags(0)), topology, 0)


def _honour_failure(first: Value, second: Value) -> Value:
    """Checks the operands, and returns the second as the product needs it."""
    refuse_failure(first.topology, "g1")
    if second.topology.has_failure():
        second.topology.cached(_check_failure_arcs)
        if isinstance(first.topology, LinearTopology):
            classes = first.topology.num_classes if first.topology.num_frames else 0
            topology, arc_map = second.topology.cached(_spelt_out, classes)
            return snapshot(
                from_arc_map(
                    topology, arc_map, Value(EMPTY, np.zeros(classes, first.dtype), None), second
                )
            )
    return second


def _product(
    g1: Graph, g2: Graph, first_claims: int, second_claims: int, beam: float | None
) -> Graph:
    first, second = two_operands(g1, g2)
    if (
        first.topology.has_failure_arcs is not False
        or second.topology.has_failure_arcs is not False
    ):
        second = _honour_failure(first, second)
    if beam is not None:
        return pruned_product(first, second, beam)
    left, right, parents = first.topology, second.topology, (first.node, second.node)
    flags = FIRST_SORTED if left.sorted_flags & first_claims else 0
    flags |= SECOND_SORTED if right.sorted_flags & second_claims else 0
    side = 0 if type(left) is LinearTopology else 1 if type(right) is LinearTopology else None
    if side is None and len(first.weights) + len(second.weights) > FEWEST_ARCS:
        side = layered_side(left, right)
    if side is not None:
        lattice = LazyProduct(first, second, flags, side)
        return wrap(Deferred(lattice, record(lattice, parents)))
    topology, arc_map = build_product(left, right, flags)
    weights = arc_map.forward(first.weights, second.weights)
    return wrap(Value(topology, weights, record(arc_map, parents)))


@operation
@with_shortcut(batch.products)
def compose(g1: Graph, g2: Graph, *, beam: Beam | None = None) -> Graph:
    """One path for each pair of paths where the output of `g1` is the input of `g2`.

    It has the input of the first, the output of the second, and the sum of their weights. Epsilons
    are ignored in matching, cycles are fine, and nothing needs sorting. Only nodes on an accepting
    path are kept. With a `linear_graph` the result is deferred: scoring it never builds it.

    In `g2`, an arc labelled `failure` is followed only to match a label that its node lacks.

    With a `beam`, one graph must be emissions. The result then holds only what stays within `beam` of
    the best score at each frame, or within a wider beam if that would leave no path.
    """
    return _product(g1, g2, 1 << OLABEL, 1 << ILABEL, beam)


@operation
@with_shortcut(batch.products)
def intersect(g1: Graph, g2: Graph, *, beam: Beam | None = None) -> Graph:
    """The strings that both acceptors accept, with summed weights. On transducers, `compose`."""
    return _product(g1, g2, _EITHER, _EITHER, beam)
