"""Failure arcs: what a product's second operand may have, and spelling them out for a sweep."""

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import FAILURE, ILABEL, OLABEL, SRC
from gtnpy.core.topology import EMPTY, NO_ARCS, LinearTopology, Topology, chain_flags, check_size
from gtnpy.core.values import Value
from gtnpy.engine.kernels.dag import make_schedule
from gtnpy.graph import snapshot
from gtnpy.ops.products.build import build_product
from gtnpy.ops.results import from_arc_map, refuse_failure
from gtnpy.tape.arc_maps import Gather


def _check(topology: Topology) -> None:
    arcs = topology.arcs[:, topology.arcs[ILABEL:].min(axis=0) == FAILURE]
    if (arcs[ILABEL] != FAILURE).any() or (arcs[OLABEL] >= 0).any():
        problem = "has a failure arc that is not failure:failure or failure:epsilon"
        raise ArgumentError(ValueError, problem, "g2")
    if np.bincount(arcs[SRC]).max() > 1:
        raise ArgumentError(ValueError, "has a node with more than one failure arc", "g2")
    if not len(make_schedule(np.ascontiguousarray(arcs), topology.num_nodes, NO_ARCS, False)):
        raise ArgumentError(ValueError, "has a cycle of failure arcs", "g2")


def _spelt_out(topology: Topology, num_classes: int) -> tuple[Topology, Gather]:
    """The graph with an arc of its own for each class that a node reaches by failure arcs."""
    check_size("compose", 1, num_classes)
    loops = np.zeros((4, num_classes), np.int32)
    loops[ILABEL:] = np.arange(num_classes)
    return build_product(Topology(loops, chain_flags(0)), topology)


def with_failure_arcs_checked(first: Value, second: Value) -> Value:
    """Checks both operands. Returns the second, with no failure arcs left if it is to be swept."""
    refuse_failure(first.topology, "g1")
    if not second.topology.has_failure():
        return second
    second.topology.cached(_check)
    if not isinstance(first.topology, LinearTopology):
        return second
    num_classes = first.topology.num_classes if first.topology.num_frames else 0
    topology, arc_map = second.topology.cached(_spelt_out, num_classes)
    loops = Value(EMPTY, np.zeros(num_classes, first.dtype), None)
    return snapshot(from_arc_map(topology, arc_map, loops, second))
