"""Weighted epsilon closure, which is the first half of Mohri's epsilon removal.

The *roots* are the start nodes, and the nodes that an arc other than an epsilon arc enters. Only
they remain. closure_kernels.py describes the graph of routes from them, its links and its exits.
"""

import sys
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, EPSILON, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.topology import EMPTY, Topology, check_size, epsilon_arcs, most_arcs
from gtnpy.core.values import Value
from gtnpy.graph import snapshot
from gtnpy.ops.distances.distances import Distances
from gtnpy.ops.epsilons.closure_kernels import (
    EXIT_ARC,
    EXIT_NODE,
    EXIT_ROOT,
    LINK_ARC,
    NO_ARC,
    is_wasteful,
    unfold,
)
from gtnpy.ops.epsilons.shortcuts import LabelPair, spare_work, with_shortcuts
from gtnpy.ops.results import from_arc_map, from_rule
from gtnpy.tape.arc_maps import Gather

NO_ROUTE = -1
_ARC_BYTES = 128
_MOST_ENDS = 8  # For a stretch of epsilon arcs to get shortcuts.


class Closure(NamedTuple):
    """A graph's other arcs, each copied back over the epsilon routes that lead to it."""

    operand: Value  # The graph, perhaps with shortcuts.
    arcs: Array
    node_flags: Array  # A node accepts here only if it does so itself and by no route.
    indexes: Array  # Two rows: each arc's original in `operand`, and its route in `routes`.
    routes: Value  # The routes' total weights. The last is that of the empty string.
    endings: Array  # Each node's route to acceptance, or NO_ROUTE.


def is_epsilon(arcs: Array) -> Array:
    """Which arcs have epsilon as both labels."""
    # EPSILON is -1, which has every bit set.
    return (arcs[ILABEL] & arcs[OLABEL]) == EPSILON


class _Unfolded(NamedTuple):
    """The graph of routes."""

    num_nodes: int
    links: Array
    exits: Array


def _unfold(topology: Topology, roots: Array, spare: int) -> _Unfolded | None:
    """None if it has `spare` more links than its exits justify."""
    link_room = 2 * topology.num_arcs + topology.num_nodes
    exit_room = link_room
    most = most_arcs(_ARC_BYTES)
    while True:  # At most twice, since the first try tells how much room is needed.
        links = np.empty((3, link_room), np.int32)
        exits = np.empty((3, exit_room), np.int32)
        num_nodes, num_links, num_exits = unfold(
            topology.arcs, topology.node_flags, roots, links, exits, most, spare
        )
        if is_wasteful(num_links, num_exits, spare):
            return None
        check_size("remove_epsilon", num_nodes + 1, num_links + num_exits, _ARC_BYTES)
        if num_links <= link_room and num_exits <= exit_room:
            return _Unfolded(num_nodes, links[:, :num_links], exits[:, :num_exits])
        link_room = num_links
        exit_room = num_exits


def _acceptance(unfolded: _Unfolded, root_flags: Array) -> tuple[Array, Array]:
    """The `node_flags` and `endings` of a Closure."""
    num_roots = len(root_flags)
    num_entering = np.bincount(unfolded.links[DST], minlength=unfolded.num_nodes)
    is_on_cycle = num_entering[:num_roots] > 0
    ways_to_accept = num_entering[num_roots : 2 * num_roots]
    just_accepts = (root_flags & ACCEPT != 0) & (ways_to_accept == 1) & ~is_on_cycle
    node_flags = root_flags & START
    node_flags[just_accepts] |= ACCEPT
    has_ending = (ways_to_accept > 0) & ~just_accepts
    return node_flags, np.where(has_ending, np.arange(num_roots, 2 * num_roots), NO_ROUTE)


def _route_totals(
    operand: Value, unfolded: _Unfolded, num_roots: int, start_endings: Array, semiring: str
) -> Value:
    """The distance of each node in the graph of routes, and then the weight of the empty string.

    That is the distance of one more node, to which the start nodes' endings lead.
    """
    links = unfolded.links
    arcs = np.concatenate(
        (epsilon_arcs(links[SRC], links[DST]), epsilon_arcs(start_endings, unfolded.num_nodes)),
        axis=1,
    )
    # Every node accepts, because Distances may ignore a node that lies on no accepting path.
    node_flags = np.full(unfolded.num_nodes + 1, ACCEPT, np.uint8)
    node_flags[:num_roots] |= START
    # Each arc weighs as much as the one that it copies, if any, plus a constant 0.
    copied = np.append(links[LINK_ARC], np.full(len(start_endings), NO_ARC, np.int32))
    arc_map = Gather(np.stack((copied, np.zeros_like(copied))), operand.topology.num_arcs, 1)
    zero = Value(EMPTY, np.zeros(1, operand.dtype), None)
    routes = snapshot(from_arc_map(Topology(arcs, node_flags), arc_map, operand, zero))
    distances = Distances(routes.topology, routes.weights, semiring)
    return snapshot(from_rule(distances.topology, distances.weights, distances, routes))


def closure_of(value: Value, semiring: str) -> Closure:
    """The closure of a graph that has been trimmed."""
    is_root = value.topology.node_flags & START != 0
    is_root[value.topology.arcs[DST][~is_epsilon(value.topology.arcs)]] = True
    roots = np.flatnonzero(is_root).astype(np.int32)
    unfolded = _unfold(value.topology, roots, spare_work(value.topology))
    if unfolded is None:
        value = with_shortcuts(value, LabelPair(EPSILON, EPSILON), semiring, _MOST_ENDS).value
        unfolded = _unfold(value.topology, roots, sys.maxsize)
        assert unfolded is not None

    node_flags, endings = _acceptance(unfolded, value.topology.node_flags[roots])
    start_endings = endings[(endings != NO_ROUTE) & (node_flags & START != 0)]
    totals = _route_totals(value, unfolded, len(roots), start_endings, semiring)

    exits = unfolded.exits
    new_numbers = is_root.cumsum(dtype=np.int32) - 1
    arcs = value.topology.arcs.take(exits[EXIT_ARC], axis=1)
    arcs[SRC] = exits[EXIT_ROOT]
    arcs[DST] = new_numbers.take(arcs[DST])
    indexes = exits[[EXIT_ARC, EXIT_NODE]]
    return Closure(value, arcs, node_flags, indexes, totals, endings.astype(np.int32))
