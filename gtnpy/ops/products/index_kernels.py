"""An *index* lists each node's outgoing arcs in the order of the label that a product matches.

It travels as one int32 array. An arc's *place* is its position in that list.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import DST, EPSILON, FAILURE, SRC, START, Array
from gtnpy.core.index import empty_ints, group_by, sort_range
from gtnpy.jit.decorators import i64, inline, kernel, u32
from gtnpy.jit.spans import span

NUM_NODES, NUM_ARCS, NUM_STARTS, HAS_EPSILONS = range(4)
_HEADER = 4


class Index(NamedTuple):
    node_flags: Array
    bounds: Array  # Node n has the places from bounds[n] to bounds[n + 1].
    labels: Array  # This and the next three have an entry for each place.
    numbers: Array
    heads: Array
    ranks: Array  # The arc's position if each node's arcs were in visiting order.
    visited: Array  # The inverse of `ranks`.
    starts: Array


@inline
def unpack(packed: Array) -> Index:
    num_nodes = i64(packed[NUM_NODES])
    size = i64(packed[NUM_ARCS])
    first = _HEADER + 2 * num_nodes + 1
    return Index(
        node_flags=span(packed, _HEADER, num_nodes),
        bounds=span(packed, _HEADER + num_nodes, num_nodes + 1),
        labels=span(packed, first, size),
        numbers=span(packed, first + size, size),
        heads=span(packed, first + 2 * size, size),
        ranks=span(packed, first + 3 * size, size),
        visited=span(packed, first + 4 * size, size),
        starts=span(packed, first + 5 * size, packed[NUM_STARTS]),
    )


@inline
def _fill_nodes(index: Index, node_flags: Array, bounds: Array) -> None:
    count = 0
    for node in range(node_flags.size):
        index.node_flags[node] = node_flags[node]
        index.bounds[node] = bounds[node]
        if node_flags[node] & START:
            index.starts[count] = node
            count += 1
    index.bounds[node_flags.size] = bounds[node_flags.size]


@kernel
def make_index(arcs: Array, node_flags: Array, row: int, visiting_order: Array) -> Array:
    num_nodes = node_flags.size
    size = arcs.shape[1]
    num_starts = 0
    for node in range(num_nodes):
        num_starts += node_flags[node] & START
    packed = empty_ints(_HEADER + 2 * num_nodes + 1 + 5 * size + num_starts)
    packed[NUM_NODES] = num_nodes
    packed[NUM_ARCS] = size
    packed[NUM_STARTS] = num_starts
    index = unpack(packed)  # Its spans are safe, since `packed` is returned.

    bounds, leaving = group_by(arcs[SRC], num_nodes, visiting_order)
    _fill_nodes(index, node_flags, bounds)
    keys = np.empty(size, np.int64)  # A label, and then a rank.
    for rank in range(size):
        keys[rank] = i64(arcs[row, u32(leaving[rank])]) << 32 | rank
    for node in range(num_nodes):
        sort_range(keys, bounds[node], bounds[node + 1])
    has_epsilons = False
    for place in range(size):
        rank = u32(keys[place])
        arc = u32(leaving[rank])
        index.labels[place] = keys[place] >> 32
        index.numbers[place] = arc
        index.heads[place] = arcs[DST, arc]
        index.ranks[place] = rank
        index.visited[rank] = place
        has_epsilons |= index.labels[place] == EPSILON
    packed[HAS_EPSILONS] = has_epsilons
    return packed


@inline
def first_at_least(labels: Array, first: int, end: int, label: int) -> int:
    """The first of the places [first, end) with at least this label, or `end`."""
    count = end - first
    if count > 4 and labels[end - 1] - labels[first] == count - 1:
        guess = first + label - labels[first]  # The labels look consecutive.
        if first < guess < end and labels[guess - 1] < label <= labels[guess]:
            return guess
    while count > 1:
        half = count >> 1
        first += half if labels[first + half - 1] < label else 0
        count -= half
    return first + 1 if count == 1 and labels[first] < label else first


@inline
def has_failure_arc(index: Index, node: int) -> bool:
    """Its label sorts first, so it is at the node's first place."""
    first = index.bounds[node]
    return first < index.bounds[node + 1] and index.labels[first] == FAILURE


@inline
def has_epsilon(index: Index, node: int) -> bool:
    first = index.bounds[node] + 1 if has_failure_arc(index, node) else index.bounds[node]
    return first < index.bounds[node + 1] and index.labels[first] == EPSILON
