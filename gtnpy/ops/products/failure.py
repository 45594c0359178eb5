"""Failure arcs: what a product's second operand may have, and spelling them out for a beam."""

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import FAILURE, ILABEL, OLABEL, SRC
from gtnpy.core.topology import EMPTY, NO_ARCS, LinearTopology, Topology
from gtnpy.core.values import Value
from gtnpy.engine.kernels.dag import make_schedule
from gtnpy.graph import snapshot
from gtnpy.ops.products.build import build_product
from gtnpy.ops.products.links import class_loops
from gtnpy.ops.results import from_arc_map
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
    return build_product(class_loops(num_classes), topology)


def check_failure_arcs(topology: Topology) -> None:
    """For a product's second operand."""
    if topology.has_failure():
        topology.cached(_check)


def with_failures_spelt_out(value: Value, emissions: Topology) -> Value:
    if not (value.topology.has_failure() and isinstance(emissions, LinearTopology)):
        return value
    num_classes = emissions.num_classes if emissions.num_frames else 0
    topology, arc_map = value.topology.cached(_spelt_out, num_classes)
    loops = Value(EMPTY, np.zeros(num_classes, value.dtype), None)
    return snapshot(from_arc_map(topology, arc_map, loops, value))
