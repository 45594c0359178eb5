"""Shortens the routes over a graph's removable arcs, before an op removes those arcs.

Removal follows the removable arcs from each node in turn. If many nodes lead into one long stretch
of them, that takes quadratic time for a small result. A stretch with few ends is therefore replaced
by a *shortcut* to each end, whose weight is worked out once for all the nodes that lead into it.

A *stop* is a node that routes must visit: one with an arc that is not removable, or with many ends.
A node's *ends* are the first stops that its routes reach, and acceptance if they reach that first.
An *entry* is a node where routes can begin: a start node, or one that an arc from a stop enters.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.topology import NO_ARCS, Topology, check_size, epsilon_arcs
from gtnpy.core.values import Value
from gtnpy.engine.kernels import dag
from gtnpy.graph import snapshot
from gtnpy.ops.distances.distances import Distances
from gtnpy.ops.epsilons.shortcut_kernels import (
    ACCEPT_COLUMN,
    FIRST_STOP_COLUMN,
    NO_END,
    collect_ends,
)
from gtnpy.ops.results import SAFE_TO_ADD, from_arc_map, from_rule
from gtnpy.tape.arc_maps import Gather

_PAIR_ARC_BYTES = 16


class LabelPair(NamedTuple):
    """The labels that make an arc removable."""

    ilabel: int
    olabel: int


def spare_work(topology: Topology) -> int:
    """How much work, beyond what its result justifies, a removal does before it takes shortcuts."""
    return 8 * (topology.num_nodes + topology.num_arcs) + 4096


class _Ends(NamedTuple):
    is_stop: Array
    table: Array  # A row for each node: see shortcut_kernels.py. A stop is its own only end.


def _find_ends(topology: Topology, passable: Array, most_ends: int) -> _Ends:
    """The ends of the routes over the arcs in the mask `passable`."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    num_nodes = topology.num_nodes
    is_stop = np.zeros(num_nodes, bool)
    is_stop[topology.arcs[SRC][~passable]] = True

    # Nodes on one cycle have the same ends, and the graph of such components has no cycle.
    src, dst = topology.arcs[:ILABEL, ~is_stop[topology.arcs[SRC]]]
    links = sparse.coo_array((np.ones(len(src), bool), (src, dst)), (num_nodes, num_nodes))
    num_components, components = connected_components(links, connection="strong")
    crosses = components[src] != components[dst]
    backwards = epsilon_arcs(components[dst[crosses]], components[src[crosses]])
    schedule = dag.make_schedule(backwards, num_components, NO_ARCS, False)

    component_is_stop = np.zeros(num_components, bool)
    component_is_stop[components[is_stop]] = True
    component_ends = np.full((num_components, 1 + most_ends), NO_END, np.int32)
    component_ends[components[topology.node_flags & ACCEPT != 0], ACCEPT_COLUMN] = num_nodes
    collect_ends(schedule, dst[crosses], components, component_is_stop, component_ends)

    is_stop = component_is_stop[components]
    table = component_ends[components]
    table[is_stop] = NO_END
    table[is_stop, FIRST_STOP_COLUMN] = np.flatnonzero(is_stop)
    return _Ends(is_stop, table)


class _Pairs(NamedTuple):
    """A graph with a node for each pair of a node and an end. A pair's paths are its routes."""

    topology: Topology
    copied: Array  # The original of each arc.
    numbers: Array  # The pair for each cell of the table of ends.


def _pair_graph(topology: Topology, ends: _Ends, is_entry: Array) -> _Pairs:
    exists = ends.table != NO_END
    numbers = (exists.cumsum() - 1).reshape(exists.shape)
    passed = np.flatnonzero(~ends.is_stop[topology.arcs[SRC]])
    check_size("remove", int(exists.sum()), len(passed) * exists.shape[1], _PAIR_ARC_BYTES)

    # An arc gets a copy for each end of its destination. Its source has that end in some column too.
    which_passed, dst_columns = np.nonzero(exists[topology.arcs[DST, passed]])
    copied = passed[which_passed].astype(np.int32)
    src, dst = topology.arcs[:ILABEL, copied]
    src_columns = (ends.table[src] == ends.table[dst, dst_columns, None]).argmax(axis=1)
    arcs = epsilon_arcs(numbers[src, src_columns], numbers[dst, dst_columns])

    node_flags = np.zeros(exists.shape, np.uint8)
    node_flags[is_entry] = START
    node_flags[topology.node_flags & ACCEPT != 0, ACCEPT_COLUMN] |= ACCEPT
    node_flags[ends.is_stop, FIRST_STOP_COLUMN] |= ACCEPT
    return _Pairs(Topology(arcs, node_flags[exists], has_failure_arcs=False), copied, numbers)


def _pair_weights(pairs: _Pairs, value: Value, semiring: str) -> Value:
    """The total or best weight of each pair's routes, on the tape."""
    arc_map = Gather(pairs.copied[None], value.topology.num_arcs)
    routes = snapshot(from_arc_map(pairs.topology, arc_map, value))
    distances = Distances(pairs.topology, routes.weights, semiring, to_accept=True)
    return snapshot(from_rule(distances.topology, distances.weights, distances, routes))


def _pair_lengths(pairs: _Pairs) -> Array:
    """The fewest arcs on any of each pair's routes."""
    minus_one_each = np.full(pairs.topology.num_arcs, -1.0)
    return -Distances(pairs.topology, minus_one_each, "tropical", to_accept=True).weights


def _needs_shortcut(pairs: _Pairs, ends: _Ends, is_entry: Array) -> Array:
    """A mask over the table of ends."""
    # A pair that no arc leaves is a stop, or a node that accepts by itself alone. The spare entry is
    # for the empty cells before the first pair, whose number is -1.
    has_route = np.zeros(pairs.topology.num_nodes + 1, bool)
    has_route[pairs.topology.arcs[SRC]] = True
    return (ends.table != NO_END) & has_route[pairs.numbers] & is_entry[:, None]


class Shortened(NamedTuple):
    value: Value
    lengths: Array  # The fewest of the original's arcs that each arc stands for, and at least 1.


def with_shortcuts(value: Value, labels: LabelPair, semiring: str, most_ends: int) -> Shortened:
    """A graph that gives the same result once the arcs with `labels` are removed.

    Nodes keep their numbers, and other arcs their order. The last node is new, and only accepts.
    """
    topology = value.topology
    arcs = topology.arcs
    removable = (arcs[ILABEL] == labels.ilabel) & (arcs[OLABEL] == labels.olabel)
    ends = _find_ends(topology, removable & (value.weights < np.float64(SAFE_TO_ADD)), most_ends)
    kept = np.flatnonzero(ends.is_stop[arcs[SRC]])
    is_entry = topology.node_flags & START != 0
    is_entry[arcs[DST, kept]] = True
    pairs = _pair_graph(topology, ends, is_entry)
    pair_weights = _pair_weights(pairs, value, semiring)

    needed = _needs_shortcut(pairs, ends, is_entry)
    needed_pairs = pairs.numbers[needed]
    shortcut_sources, _ = np.nonzero(needed)
    shortcuts = epsilon_arcs(shortcut_sources, ends.table[needed])
    shortcuts[ILABEL] = labels.ilabel
    shortcuts[OLABEL] = labels.olabel
    node_flags = topology.node_flags
    if semiring == "log":
        # A shortcut to acceptance counts the node's own, which a sum must not repeat.
        node_flags = np.where(needed[:, ACCEPT_COLUMN], node_flags & START, node_flags)
    shortened = Topology(
        np.hstack((arcs[:, kept], shortcuts)),
        np.append(node_flags, np.uint8(ACCEPT)),
        sorted_by=topology.sorted_by,
        has_failure_arcs=False,
    )

    # The arcs that are kept take their weights from the graph, and the shortcuts from their pairs.
    indexes = np.full((2, shortened.num_arcs), -1, np.int32)
    indexes[0, : len(kept)] = kept
    indexes[1, len(kept) :] = needed_pairs
    arc_map = Gather(indexes, topology.num_arcs, len(pair_weights.weights))
    lengths = np.ones(shortened.num_arcs, np.int32)
    lengths[len(kept) :] = np.maximum(_pair_lengths(pairs)[needed_pairs], 1)
    return Shortened(snapshot(from_arc_map(shortened, arc_map, value, pair_weights)), lengths)
