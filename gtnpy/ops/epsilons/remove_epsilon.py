"""Exact removal of epsilon arcs."""

import sys
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, EPSILON, ILABEL, SRC, START, Array
from gtnpy.core.topology import EMPTY, Topology, check_size, epsilon_arcs, most_arcs
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.ops.distances.distances import Distances, Semiring
from gtnpy.ops.epsilons import closure_kernels as closure
from gtnpy.ops.epsilons.shortcuts import spare_work, with_shortcuts
from gtnpy.ops.rearrange import trimmed
from gtnpy.ops.results import finite_operand, from_arc_map, from_rule
from gtnpy.parallel import operation
from gtnpy.tape.arc_maps import Gather

_ARC_BYTES = 128
_MOST_ENDS = 8  # For a stretch of epsilon arcs to get shortcuts.


class Closure(NamedTuple):
    """A graph's real arcs, each copied back over the epsilon routes that lead to it."""

    operand: Value  # The graph, perhaps with shortcuts.
    arcs: Array
    node_flags: Array  # A node accepts here only if it does so itself and by no route.
    indexes: Array  # Each arc's original in `operand`, and its route in `routes`.
    routes: Value  # The routes' total weights. The last is that of the empty string.
    endings: Array  # Each node's route to acceptance, or -1.


def is_epsilon(arcs: Array) -> Array:
    return (arcs[ILABEL] & arcs[ILABEL + 1]) == EPSILON


class _Unfolded(NamedTuple):
    """The graph of routes that `closure.unfold` lays out."""

    num_nodes: int
    routes: Array
    exits: Array


def _unfold(shape: Topology, roots: Array, spare: int) -> _Unfolded | None:
    """None if the routes are so many more than the arcs at their ends."""
    route_room = exit_room = 2 * shape.num_arcs + shape.num_nodes
    most = most_arcs(_ARC_BYTES)
    while True:
        routes = np.empty((3, route_room), np.int32)
        exits = np.empty((3, exit_room), np.int32)
        counts = closure.unfold(shape.arcs, shape.node_flags, roots, routes, exits, most, spare)
        num_nodes, num_routes, num_exits = counts
        if closure.is_wasteful(num_routes, num_exits, spare):
            return None
        check_size("remove_epsilon", num_nodes + 1, num_routes + num_exits, _ARC_BYTES)
        if num_routes <= route_room and num_exits <= exit_room:
            return _Unfolded(num_nodes, routes[:, :num_routes], exits[:, :num_exits])
        route_room = num_routes
        exit_room = num_exits


def closure_of(value: Value, semiring: str) -> Closure:
    """For a graph that has been trimmed."""
    survives = value.topology.node_flags & START > 0
    survives[value.topology.arcs[DST][~is_epsilon(value.topology.arcs)]] = True
    roots = np.flatnonzero(survives).astype(np.int32)
    found = _unfold(value.topology, roots, spare_work(value.topology))
    if found is None:
        value = with_shortcuts(value, (EPSILON, EPSILON), semiring, _MOST_ENDS).value
        found = _unfold(value.topology, roots, sys.maxsize)
        assert found is not None
    nodes, routes, exits = found
    shape = value.topology
    size = shape.num_arcs
    count = len(roots)

    # A root that accepts, and is on no epsilon cycle or other route to acceptance, just accepts.
    entering, node_flags = np.bincount(routes[DST], minlength=nodes), shape.node_flags[roots]
    simple = (
        (node_flags & ACCEPT > 0) & (entering[count : 2 * count] == 1) & (entering[:count] == 0)
    )
    endings = np.where((entering[count : 2 * count] > 0) & ~simple, np.arange(count, 2 * count), -1)
    empty = endings[(endings >= 0) & (node_flags & START > 0)]
    links = np.concatenate(
        (epsilon_arcs(routes[SRC], routes[DST]), epsilon_arcs(empty, nodes)), axis=1
    )
    ends = np.full(nodes + 1, ACCEPT, np.uint8)
    ends[:count] |= START
    copied = np.append(routes[2], np.full(len(empty), -1, np.int32))
    zero = Value(EMPTY, np.zeros(1, value.dtype), None)
    unfolded = from_arc_map(
        Topology(links, ends),
        Gather(np.stack((copied, np.zeros_like(copied))), size, 1),
        value,
        zero,
    )
    route_graph = snapshot(unfolded)
    distances = Distances(route_graph.topology, route_graph.weights, semiring)
    totals = from_rule(distances.topology, distances.weights, distances, route_graph)

    arcs = shape.arcs.take(exits[2], axis=1)
    arcs[SRC], arcs[DST] = exits[0], (survives.cumsum(dtype=np.int32) - 1).take(arcs[DST])
    node_flags = node_flags & START | simple.view(np.uint8) * ACCEPT
    return Closure(
        value, arcs, node_flags, exits[[2, 1]], snapshot(totals), endings.astype(np.int32)
    )


@operation
def remove_epsilon(g: Graph, *, semiring: Semiring = "log") -> Graph:
    """The same score for each pair of strings, with no arc whose labels are both epsilon.

    Routes over such arcs, cycles included, are summed ("log") or the best is taken ("tropical").
    Only the empty string can need one to hold its weight, and then keeps one. The result is trimmed.
    """
    value = snapshot(trimmed(finite_operand(g)))
    if not is_epsilon(value.topology.arcs).any():
        return wrap(value)
    value, arcs, node_flags, indexes, routes, endings = closure_of(value, semiring)
    # A route to acceptance goes on the arcs into its node, or on copies if the node leads on too.
    leads_on = np.zeros(len(node_flags), bool)
    leads_on[arcs[SRC]] = True
    in_place = (endings >= 0) & ~leads_on & (node_flags & START == 0)
    copied = np.flatnonzero(((endings >= 0) & ~in_place).take(arcs[DST]))
    last_routes = [np.where(in_place, endings, -1).take(arcs[DST]), endings.take(arcs[DST, copied])]
    copies, final = arcs.take(copied, axis=1), len(node_flags)
    copies[DST] = final
    parts, sources = [arcs, copies], [indexes, indexes.take(copied, axis=1)]
    added = [ACCEPT] if len(copied) else []
    for start in np.flatnonzero((endings >= 0) & (node_flags & START > 0))[:1]:
        added = [ACCEPT, START] if (arcs[DST] == start).any() else [ACCEPT]
        parts.append(epsilon_arcs(final + 1 if START in added else start, final))
        sources.append(np.array([[-1], [len(routes.weights) - 1]], np.int32))
        last_routes.append(np.array([-1], np.int32))

    node_flags = np.append(node_flags | in_place.view(np.uint8) * ACCEPT, np.array(added, np.uint8))
    shape, sizes = (
        Topology(np.concatenate(parts, axis=1), node_flags, has_failure_arcs=False),
        len(routes.weights),
    )
    result = from_arc_map(
        shape, Gather(np.concatenate(sources, axis=1), len(value.weights), sizes), value, routes
    )
    ending = np.stack((np.arange(shape.num_arcs, dtype=np.int32), np.concatenate(last_routes)))
    result = from_arc_map(shape, Gather(ending, shape.num_arcs, sizes), snapshot(result), routes)
    # A start node whose only string was the empty one may have handed that to another.
    return trimmed(snapshot(result)) if np.count_nonzero(node_flags & START) > 1 else result
