"""Shortens the routes over a graph's silent arcs, before an op removes those arcs.

Removal follows the silent arcs from each node in turn. If many nodes lead into one long stretch of
them, that takes quadratic time for a small result. A stretch with few ends is therefore replaced
by a *shortcut* to each end, whose weight is worked out once for all the nodes that lead into it.

A *stop* is a node that routes must visit: one with an arc that is not silent, or with many ends.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.topology import NO_ARCS, Topology, check_size, epsilon_arcs
from gtnpy.core.values import Value
from gtnpy.engine import dag
from gtnpy.graph import snapshot
from gtnpy.ops.distances.distances import Distances
from gtnpy.ops.epsilons.shortcut_kernels import NO_END, collect_ends
from gtnpy.ops.results import SAFE_TO_ADD, from_arc_map, from_rule
from gtnpy.tape.arc_maps import Gather


def spare_work(topology: Topology) -> int:
    """How much work, beyond what its result explains, a removal does before it takes shortcuts."""
    return 8 * (topology.num_nodes + topology.num_arcs) + 4096


class _Ends(NamedTuple):
    is_stop: Array
    # A row for each node, padded with NO_END. Acceptance is one more node, and has column 0.
    nodes: Array


def _find_ends(topology: Topology, passable: Array, most_ends: int) -> _Ends:
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    num_nodes = topology.num_nodes
    is_stop = np.zeros(num_nodes, bool)
    is_stop[topology.arcs[SRC][~passable]] = True
    src, dst = topology.arcs[:ILABEL, ~is_stop[topology.arcs[SRC]]]
    links = sparse.coo_array((np.ones(len(src), bool), (src, dst)), (num_nodes, num_nodes))
    count, components = connected_components(links, connection="strong")

    leaves = components[src] != components[dst]
    backwards = epsilon_arcs(components[dst[leaves]], components[src[leaves]])
    schedule = dag.make_schedule(backwards, count, NO_ARCS, False)
    component_is_stop = np.zeros(count, bool)
    component_is_stop[components[is_stop]] = True
    ends = np.full((count, 1 + most_ends), NO_END, np.int32)
    ends[components[topology.node_flags & ACCEPT != 0], 0] = num_nodes
    collect_ends(schedule, dst[leaves], components, component_is_stop, ends)

    is_stop = component_is_stop[components]
    ends = ends[components]
    ends[is_stop] = NO_END
    ends[is_stop, 1] = np.flatnonzero(is_stop)
    return _Ends(is_stop, ends)


class _Pairs(NamedTuple):
    """A graph with a node for each pair of a node and an end. A pair's paths are its routes."""

    topology: Topology
    copied: Array  # The original of each arc.
    numbers: Array  # The node for each entry of `_Ends.nodes`.


def _pair_graph(topology: Topology, ends: _Ends, is_entry: Array) -> _Pairs:
    exists = ends.nodes != NO_END
    numbers = (exists.cumsum() - 1).reshape(exists.shape)
    inner = np.flatnonzero(~ends.is_stop[topology.arcs[SRC]])
    check_size("remove", int(exists.sum()), len(inner) * exists.shape[1], 16)
    arcs, head_columns = np.nonzero(exists[topology.arcs[DST, inner]])
    copied = inner[arcs].astype(np.int32)
    src, dst = topology.arcs[:ILABEL, copied]
    tail_columns = (ends.nodes[src] == ends.nodes[dst, head_columns, None]).argmax(axis=1)

    node_flags = np.zeros(exists.shape, np.uint8)
    node_flags[is_entry] = START
    node_flags[topology.node_flags & ACCEPT != 0, 0] |= ACCEPT
    node_flags[ends.is_stop, 1] |= ACCEPT
    pair_arcs = epsilon_arcs(numbers[src, tail_columns], numbers[dst, head_columns])
    return _Pairs(Topology(pair_arcs, node_flags[exists], has_failure_arcs=False), copied, numbers)


class Shortened(NamedTuple):
    value: Value
    lengths: Array  # The fewest of the original's arcs that each arc stands for, and at least 1.


def with_shortcuts(
    value: Value, labels: tuple[int, int], semiring: str, most_ends: int
) -> Shortened:
    """A graph that gives the same result once the arcs with `labels` are removed.

    Nodes keep their numbers, and other arcs their order. The last node is new, and only accepts.
    """
    topology = value.topology
    arcs = topology.arcs
    silent = (arcs[ILABEL] == labels[0]) & (arcs[OLABEL] == labels[1])
    ends = _find_ends(topology, silent & (value.weights < np.float64(SAFE_TO_ADD)), most_ends)
    kept = np.flatnonzero(ends.is_stop[arcs[SRC]])
    is_entry = topology.node_flags & START != 0
    is_entry[arcs[DST, kept]] = True
    pairs = _pair_graph(topology, ends, is_entry)

    routes = from_arc_map(pairs.topology, Gather(pairs.copied[None], topology.num_arcs), value)
    distances = Distances(pairs.topology, snapshot(routes).weights, semiring, to_accept=True)
    totals = snapshot(from_rule(distances.topology, distances.weights, distances, snapshot(routes)))
    each_arc = np.full(pairs.topology.num_arcs, -1.0)
    fewest_arcs = -Distances(pairs.topology, each_arc, "tropical", to_accept=True).weights

    # A pair that no arc leaves is a stop, or a node that accepts by itself alone.
    has_route = np.zeros(pairs.topology.num_nodes + 1, bool)
    has_route[pairs.topology.arcs[SRC]] = True
    needed = (ends.nodes != NO_END) & has_route[pairs.numbers] & is_entry[:, None]
    shortcuts = epsilon_arcs(np.nonzero(needed)[0], ends.nodes[needed])
    shortcuts[ILABEL], shortcuts[OLABEL] = labels
    node_flags = topology.node_flags
    if semiring == "log":
        # A shortcut to acceptance counts the node's own, which a sum must not repeat.
        node_flags = np.where(needed[:, 0], node_flags & START, node_flags)
    shortened = Topology(
        np.hstack((arcs[:, kept], shortcuts)),
        np.append(node_flags, np.uint8(ACCEPT)),
        has_failure_arcs=False,
    )
    sources = np.full((2, shortened.num_arcs), -1, np.int32)
    sources[0, : len(kept)] = kept
    sources[1, len(kept) :] = pairs.numbers[needed]
    arc_map = Gather(sources, topology.num_arcs, len(totals.weights))
    shortened = shortened.with_sorting(topology.sorted_by, 0)
    lengths = np.append(np.ones(len(kept)), np.maximum(fewest_arcs[pairs.numbers[needed]], 1))
    return Shortened(
        snapshot(from_arc_map(shortened, arc_map, value, totals)), lengths.astype(np.int32)
    )
