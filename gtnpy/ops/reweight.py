"""Ops that look at how good the paths through each node are: `prune` and `push`."""

from typing import Annotated, Any

import numpy as np

from gtnpy.core.arguments import ArgumentError, as_float
from gtnpy.core.constants import ACCEPT, DST, SRC, START
from gtnpy.core.topology import Topology, epsilon_arcs
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.ops.arithmetic import scale
from gtnpy.ops.distances.distances import Distances, Semiring
from gtnpy.ops.rearrange import trimmed
from gtnpy.ops.results import finite_operand, from_arc_map, from_rule, in_double, in_precision
from gtnpy.parallel import operation
from gtnpy.tape.arc_maps import Gather, Segments


def _as_beam(value: Any) -> float:
    if not (beam := as_float(value)) >= 0:
        raise ArgumentError(ValueError, f"must be 0 or more, not {beam}")
    return beam


Beam = Annotated[float, _as_beam]


@operation
def prune(g: Graph, beam: Beam) -> Graph:
    """Only the nodes and arcs on paths whose weight is within `beam` of the best path's."""
    value = finite_operand(g)
    shape = value.topology
    before, after = (
        Distances(shape, value.weights, "tropical", way).weights for way in (False, True)
    )
    with np.errstate(over="ignore"):
        through = before.take(shape.arcs[SRC]) + value.weights + after.take(shape.arcs[DST])
    best = float(after[shape.nodes_with(START)].max(initial=-np.inf))
    floor = max(best - beam - 1e-11 * (1 + abs(best)), np.finfo(float).min)
    node_flags = (shape.node_flags & START) * (after >= floor) | (shape.node_flags & ACCEPT) * (
        before >= floor
    )
    return trimmed(
        Value(Topology(shape.arcs, node_flags), value.weights, value.node), through >= floor
    )


def _with_free_ends(value: Value) -> Value:
    """The same paths, where no arc enters a start node or leaves an accept node but an only start."""
    shape = value.topology
    parts, node_flags = [shape.arcs], shape.node_flags
    if (node_flags.take(shape.arcs[DST]) & START).any():
        parts.append(epsilon_arcs(len(node_flags), shape.nodes_with(START)))
        node_flags = np.append(node_flags & ACCEPT, np.uint8(START))
    if (node_flags.take(shape.arcs[SRC]) == ACCEPT).any():
        ends = np.flatnonzero(node_flags == ACCEPT)
        parts.append(epsilon_arcs(ends, len(node_flags)))
        node_flags = np.append(node_flags * (node_flags != ACCEPT), np.uint8(ACCEPT))
    arcs = np.concatenate(parts, axis=1)
    return snapshot(
        from_arc_map(
            Topology(arcs, node_flags), Segments([0], [shape.num_arcs], arcs.shape[1]), value
        )
    )


@operation
def push(g: Graph, *, semiring: Semiring = "log") -> Graph:
    """`g` with its weights moved as early as they can go. Every path keeps its weight.

    From each node but a start, the paths then add up to probability 1 ("log"), or the best weighs 0
    ("tropical"). If a start node is entered, or an accept node left, epsilon arcs from a new start or
    into a new accept node hold its weight. They come after the old arcs.
    """
    value = in_double(_with_free_ends(finite_operand(g, subtracts=True)))
    shape = value.topology
    distances = Distances(shape, value.weights, semiring, to_accept=True)
    onward = from_rule(distances.topology, distances.weights, distances, value)
    nodes = np.arange(shape.num_nodes, dtype=np.int32)
    nodes[(shape.node_flags & START > 0) | (distances.weights == -np.inf)] = -1
    for side, potentials in ((DST, onward), (SRC, scale(onward, -1))):
        indexes = np.stack(
            (np.arange(shape.num_arcs, dtype=np.int32), nodes.take(shape.arcs[side]))
        )
        arc_map = Gather(indexes, shape.num_arcs, shape.num_nodes)
        value = snapshot(from_arc_map(shape, arc_map, value, snapshot(potentials)))
    return wrap(in_precision(value, g.dtype))
