"""The product of two graphs, built breadth first from its start nodes and then trimmed.

An *index* is one array: the node count, then the fields of `_Index`. It lists each node's outgoing
arcs in the order of the label to match.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.kernels.index import (
    ACCEPT,
    DST,
    EPSILON,
    ILABEL,
    OLABEL,
    SRC,
    START,
    at,
    empty_ints,
    group_by,
    reachable,
    sort_range,
)
from gtnpy.kernels.jit import Array, i64, inline, kernel, routine, u32

# A node's mode says which operand last moved alone on an epsilon. The other may not do so next, or
# one pair of paths would give several.
_FREE, _LEFT, _RIGHT = 0, 1, 2
FIRST_SORTED, SECOND_SORTED = 1, 2

# The entries of `progress`.
EXPANDED, NUM_NODES, NUM_ARCS, HASHED, ROOM_WANTED, NUM_STARTS = range(6)


class _Index(NamedTuple):
    bounds: Array
    labels: Array
    numbers: Array
    heads: Array
    ranks: Array  # An arc's place in visiting order.
    visited: Array  # The inverse of `ranks`.
    starts: Array


@routine
def _unpack(index: Array) -> _Index:
    a = index[0] + 2
    size = index[a - 1]
    b, c, d, e, f = a + size, a + 2 * size, a + 3 * size, a + 4 * size, a + 5 * size
    return _Index(index[1:a], index[a:b], index[b:c], index[c:d], index[d:e], index[e:f], index[f:])


@kernel
def make_index(arcs: Array, marks: Array, side: int, visiting_order: Array) -> Array:
    nodes, size, starts = marks.size, arcs.shape[1], 0
    for node in range(nodes):
        starts += marks[node] & START
    packed = empty_ints(2 + nodes + 5 * size + starts)
    packed[0], packed[1 + nodes] = nodes, size
    index = _unpack(packed)
    for node in range(nodes - 1, -1, -1):
        if marks[node] & START:
            starts -= 1
            index.starts[starts] = node
    bounds, leaving = group_by(arcs[SRC], nodes, visiting_order)
    keys = np.empty(size, np.int64)
    for rank in range(size):
        keys[rank] = i64(arcs[side, u32(leaving[rank])]) << 32 | rank
    for node in range(nodes):
        sort_range(keys, bounds[node], bounds[node + 1])
    for node in range(nodes + 1):
        index.bounds[node] = bounds[node]
    for i in range(size):
        rank = u32(keys[i])
        arc = u32(leaving[rank])
        index.labels[i], index.numbers[i], index.heads[i] = keys[i] >> 32, arc, arcs[DST, arc]
        index.ranks[i], index.visited[rank] = rank, i
    return packed


@inline
def _first_at_least(labels: Array, low: int, high: int, label: int) -> int:
    count = high - low
    while count > 1:
        half = count >> 1
        low += half if at(labels, low + half - 1) < label else 0
        count -= half
    return low + (count == 1 and at(labels, low) < label)


@inline
def _slot(nodes: Array, table: Array, u: int, v: int, mode: int) -> int:
    """Where the hash table holds this node, or the empty place where it would go."""
    # Neighbours in the second operand stay neighbours in the table, which spares the cache.
    mixed = np.uint64((u * 3 + mode << 30) + (v >> 2)) * np.uint64(0x9E3779B97F4A7C15)
    slot = i64((mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(32))
    slot += v & 3
    while True:
        slot &= table.size - 1
        node = u32(at(table, slot))
        if node == 0:
            return slot
        node = u32(node - 1)
        if nodes[node, 0] == u and nodes[node, 1] == v and nodes[node, 2] == mode:
            return slot
        slot += 1


@inline
def _number(nodes: Array, table: Array, count: int, u: int, v: int, mode: int) -> int:
    """The number of a product node. That is `count` if it is new."""
    slot = _slot(nodes, table, u, v, mode)
    if at(table, slot):
        return at(table, slot) - 1
    table[slot] = count + 1
    nodes[count, 0], nodes[count, 1], nodes[count, 2] = u, v, mode
    return count


@inline
def _has_epsilon(index: _Index, node: int) -> bool:
    low = at(index.bounds, node)
    return low < at(index.bounds, node + 1) and at(index.labels, low) == EPSILON


@kernel
def expand(
    index1: Array,
    index2: Array,
    flags: int,
    nodes: Array,
    table: Array,
    found: Array,
    progress: Array,
) -> bool:
    """Carries on building the product. False if `nodes` or `found` has too little room.

    Rows of `nodes` are (u, v, mode), and rows of `found` are (src, dst, first arc, second arc).
    `table` has a power of two entries, twice as many as `nodes`, and is zero where not yet hashed.
    """
    one, two = _unpack(index1), _unpack(index2)
    node, count, size = progress[EXPANDED], progress[NUM_NODES], progress[NUM_ARCS]
    for old in range(progress[HASHED], count):
        u, v, mode = i64(nodes[old, 0]), i64(nodes[old, 1]), i64(nodes[old, 2])
        table[_slot(nodes, table, u, v, mode)] = old + 1
    if count == 0:
        progress[NUM_STARTS] = progress[ROOM_WANTED] = one.starts.size * two.starts.size
        if progress[NUM_STARTS] > len(nodes):
            return False
        for u in one.starts:
            for v in two.starts:
                _number(nodes, table, count, i64(u), i64(v), _FREE)
                count += 1

    keys = np.empty(max(one.labels.size, two.labels.size), np.int64)
    finished = True
    while node < count:
        u, v, mode = nodes[node, 0], nodes[node, 1], nodes[node, 2]
        low1, high1 = i64(at(one.bounds, u)), i64(at(one.bounds, u + 1))
        low2, high2 = i64(at(two.bounds, v)), i64(at(two.bounds, v + 1))
        swapped = flags & FIRST_SORTED != 0 and (
            flags & SECOND_SORTED == 0 or high1 - low1 > high2 - low2
        )
        size_before = size
        if swapped:
            size = _match(two, low2, high2, one, low1, high1, mode, keys, found, size, 3, 2)
        else:
            size = _match(one, low1, high1, two, low2, high2, mode, keys, found, size, 2, 3)
        if mode != _RIGHT:
            size = _alone(one, low1, high1, found, size, 2, 3)
        if mode != _LEFT:
            size = _alone(two, low2, high2, found, size, 3, 2)
        if size > len(found) or count + size - size_before > len(nodes):
            progress[ROOM_WANTED], size, finished = size - size_before, size_before, False
            break
        for arc in range(size_before, size):
            i, j = found[arc, 2], found[arc, 3]
            next_u, next_v, next_mode = i64(u), i64(v), _FREE
            if i >= 0:
                next_u, found[arc, 2] = at(one.heads, i), at(one.numbers, i)
            elif _has_epsilon(one, next_u):
                next_mode = _RIGHT
            if j >= 0:
                next_v, found[arc, 3] = at(two.heads, j), at(two.numbers, j)
            elif _has_epsilon(two, next_v):
                next_mode = _LEFT
            head = _number(nodes, table, count, next_u, next_v, next_mode)
            count += head == count
            found[arc, 0], found[arc, 1] = node, head
        node += 1
    progress[EXPANDED], progress[NUM_NODES], progress[NUM_ARCS] = node, count, size
    progress[HASHED] = count
    return finished


@inline
def _match(
    outer: _Index,
    low: int,
    high: int,
    inner: _Index,
    inner_low: int,
    inner_high: int,
    mode: int,
    keys: Array,
    found: Array,
    size: int,
    outer_column: int,
    inner_column: int,
) -> int:
    """Lists the places of arcs that meet, outer arcs in visiting order. Counts on past the room."""
    filtered = high - low > 4 * (inner_high - inner_low)
    candidates = high - low
    if filtered:
        # Only a few of the many outer arcs can match, so look those up rather than try them all.
        candidates, i = 0, low
        for j in range(inner_low, inner_high):
            label = at(inner.labels, j)
            i = _first_at_least(outer.labels, i, high, label)
            while i < high and at(outer.labels, i) == label:
                keys[candidates] = at(outer.ranks, i)
                candidates, i = candidates + 1, i + 1
        sort_range(keys, 0, candidates)
    for k in range(candidates):
        i = i64(at(outer.visited, keys[k] if filtered else low + k))
        label = at(outer.labels, i)
        if label == EPSILON and mode != _FREE:
            continue
        j = _first_at_least(inner.labels, inner_low, inner_high, label)
        while j < inner_high and at(inner.labels, j) == label:
            if size < len(found):
                found[size, outer_column], found[size, inner_column] = i, j
            size, j = size + 1, j + 1
    return size


@inline
def _alone(
    index: _Index, low: int, high: int, found: Array, size: int, column: int, other: int
) -> int:
    while low < high and at(index.labels, low) == EPSILON:
        if size < len(found):
            found[size, column], found[size, other] = low, -1
        size, low = size + 1, low + 1
    return size


@routine
def _renumber(found: Array, size: int, marks: Array) -> tuple[Array, int]:
    """Each node's number among those that can reach acceptance, or -1, and how many arcs remain."""
    numbers = empty_ints(marks.size)
    for node in range(marks.size):
        numbers[node] = marks[node] & ACCEPT
    # Most arcs lead to higher numbers, so one pass from the end usually settles every node.
    for arc in range(size - 1, -1, -1):
        numbers[u32(found[arc, 0])] |= at(numbers, found[arc, 1])
    kept, settled = 0, True
    for arc in range(size):
        kept += at(numbers, found[arc, 1]) != 0
        settled &= at(numbers, found[arc, 0]) >= at(numbers, found[arc, 1])
    if not settled:
        tails, heads = empty_ints(size), empty_ints(size)
        for arc in range(size):
            tails[arc], heads[arc] = found[arc, 1], found[arc, 0]
        numbers, kept = reachable(tails, heads, marks, ACCEPT), 0
        for arc in range(size):
            kept += numbers[tails[arc]]
    count = 0
    for node in range(marks.size):
        alive = numbers[node] != 0
        numbers[node] = count if alive else -1
        count += alive
    return numbers, kept


@kernel
def trim(
    arcs1: Array,
    marks1: Array,
    arcs2: Array,
    marks2: Array,
    nodes: Array,
    found: Array,
    progress: Array,
    marks: Array,
) -> Array:
    """The arcs that can reach acceptance: four rows of a topology, then each operand's arc or -1.

    Writes the remaining nodes' marks to the front of `marks`, and their count to `progress`.
    """
    for node in range(marks.size):
        accepts = at(marks1, nodes[node, 0]) & at(marks2, nodes[node, 1]) & ACCEPT
        marks[node] = accepts | (node < progress[NUM_STARTS])
    numbers, kept = _renumber(found, progress[NUM_ARCS], marks)
    progress[NUM_NODES] = 0
    for node in range(marks.size):
        if numbers[node] >= 0:
            marks[numbers[node]] = marks[node]
            progress[NUM_NODES] += 1
    out = np.empty((6, kept), np.int32)
    i = 0
    for arc in range(progress[NUM_ARCS]):
        head, first, second = at(numbers, found[arc, 1]), found[arc, 2], found[arc, 3]
        if head >= 0:
            out[SRC, i], out[DST, i] = at(numbers, found[arc, 0]), head
            out[ILABEL, i] = arcs1[ILABEL, first] if first >= 0 else EPSILON
            out[OLABEL, i] = arcs2[OLABEL, second] if second >= 0 else EPSILON
            out[4, i], out[5, i] = first, second
            i += 1
    return out
