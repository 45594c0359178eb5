"""The product of two graphs, built breadth first from its start nodes and then trimmed.

An *index* is one array: the node count, whether any label is epsilon, then the fields of `_Index`.
It lists each node's outgoing arcs in the order of the label to match.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, EPSILON, FAILURE, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.index import at, empty_ints, group_by, mix, reachable, sort_range, with_room
from gtnpy.jit.decorators import i64, inline, kernel, routine, u32
from gtnpy.jit.gil import interrupted

# A node's mode says which operand last moved alone on an epsilon. The other may not do so next, or
# one pair of paths would give several.
_FREE, _LEFT, _RIGHT = 0, 1, 2
FIRST_SORTED, SECOND_SORTED = 1, 2
_QUICK_PASSES = 8
_POLL_BITS = 20

# The entries of `progress`.
EXPANDED, NUM_NODES, NUM_ARCS, ROOM_WANTED, HASHED, NUM_STARTS = range(6)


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
    a = index[0] + 3
    size = index[a - 1]
    b, c, d, e, f = a + size, a + 2 * size, a + 3 * size, a + 4 * size, a + 5 * size
    return _Index(index[2:a], index[a:b], index[b:c], index[c:d], index[d:e], index[e:f], index[f:])


@kernel
def make_index(arcs: Array, node_flags: Array, side: int, visiting_order: Array) -> Array:
    nodes, size, starts = node_flags.size, arcs.shape[1], 0
    for node in range(nodes):
        starts += node_flags[node] & START
    packed = empty_ints(3 + nodes + 5 * size + starts)
    packed[0], packed[1], packed[2 + nodes] = nodes, 0, size
    index = _unpack(packed)
    for node in range(nodes - 1, -1, -1):
        if node_flags[node] & START:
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
        packed[1] |= index.labels[i] == EPSILON
    return packed


@inline
def _first_at_least(labels: Array, low: int, high: int, label: int) -> int:
    count = high - low
    if count > 4 and at(labels, high - 1) - at(labels, low) == count - 1:
        guess = low + label - at(labels, low)  # The labels look consecutive.
        if low < guess < high and at(labels, guess - 1) < label <= at(labels, guess):
            return guess
    while count > 1:
        half = count >> 1
        low += half if at(labels, low + half - 1) < label else 0
        count -= half
    return low + (count == 1 and at(labels, low) < label)


@inline
def _number(nodes: Array, table: Array, stride: int, count: int, u: int, v: int, mode: int) -> int:
    """The number of a product node. That is `count` if it is new.

    With a `stride`, the table has a place for every possible node. Otherwise it is a hash table.
    """
    if stride:
        slot = u * stride + v + mode * (table.size // 3)
    else:
        # Neighbours in the second operand stay neighbours in the table, which spares the cache.
        slot = i64(mix(np.uint64((u * 3 + mode << 30) + (v >> 2))) >> np.uint64(32)) + (v & 3)
        while True:
            slot &= table.size - 1
            node = u32(at(table, slot) - 1)
            if not at(table, slot) or (
                nodes[node, 0] == u and nodes[node, 1] == v and nodes[node, 2] == mode
            ):
                break
            slot += 1
    if at(table, slot):
        return at(table, slot) - 1
    table[slot] = count + 1
    nodes[count, 0], nodes[count, 1], nodes[count, 2] = u, v, mode
    return count


@inline
def _after_failure(index: _Index, node: int) -> int:
    """Where a node's arcs begin, but for its failure arc, which sorts first."""
    low = i64(at(index.bounds, node))
    return low + (low < at(index.bounds, node + 1) and at(index.labels, low) == FAILURE)


@inline
def _has_epsilon(index: _Index, node: int) -> bool:
    low = _after_failure(index, node)
    return low < at(index.bounds, node + 1) and at(index.labels, low) == EPSILON


@inline
def _is_stuck_without_epsilon(index: _Index, node_flags: Array, node: int) -> bool:
    """Whether a node does not accept, and has no arcs but epsilons."""
    if at(node_flags, node) & ACCEPT:
        return False
    low = i64(at(index.bounds, node))
    high = i64(at(index.bounds, node + 1))
    return low == high or (
        at(index.labels, high - 1) == EPSILON and at(index.labels, low) == EPSILON
    )


@inline
def count_places(index1: Array, index2: Array) -> int:
    """How many nodes the product could have. Modes arise only with epsilons on both sides."""
    pairs = int(index1[0]) * int(index2[0])
    return 3 * min(pairs, 1 << 60) if index1[1] and index2[1] else pairs


@kernel
def expand(
    index1: Array,
    index2: Array,
    node_flags1: Array,
    node_flags2: Array,
    flags: int,
    nodes: Array,
    table: Array,
    found: Array,
    progress: Array,
) -> bool:
    """Carries on building the product. False if `nodes` or `found` has too little room.

    Rows of `nodes` are (u, v, mode, end of its arcs), and of `found` (src, dst, both operands' arcs).
    `table` has `count_places` entries or more, or else a power of two and twice as many as `nodes`.
    It is zero but for the nodes that `progress` says are hashed.
    """
    one, two = _unpack(index1), _unpack(index2)
    node, count, size = progress[EXPANDED], progress[NUM_NODES], progress[NUM_ARCS]
    stride = index2[0] if count_places(index1, index2) <= table.size else 0
    for old in range(progress[HASHED], count):
        u, v, mode = i64(nodes[old, 0]), i64(nodes[old, 1]), i64(nodes[old, 2])
        _number(nodes, table, stride, old, u, v, mode)
    if count == 0:
        progress[NUM_STARTS] = progress[ROOM_WANTED] = one.starts.size * two.starts.size
        if progress[NUM_STARTS] > len(nodes):
            return False
        for u in one.starts:
            for v in two.starts:
                _number(nodes, table, stride, count, i64(u), i64(v), _FREE)
                count += 1

    keys = np.empty(max(one.labels.size, two.labels.size), np.int64)
    finished, work = True, 0
    while node < count:
        u, v, mode = nodes[node, 0], nodes[node, 1], nodes[node, 2]
        low1, high1 = i64(at(one.bounds, u)), i64(at(one.bounds, u + 1))
        low2, high2 = i64(at(two.bounds, v)), i64(at(two.bounds, v + 1))
        swapped = flags & FIRST_SORTED != 0 and (
            flags & SECOND_SORTED == 0 or high1 - low1 > high2 - low2
        )
        size_before = size
        if _after_failure(two, v) > low2:
            size, low2 = _match_failing(one, low1, high1, two, v, mode, found, size), low2 + 1
        elif swapped:
            size = _match(two, low2, high2, one, low1, high1, mode, keys, found, size, 3, 2)
        else:
            size = _match(one, low1, high1, two, low2, high2, mode, keys, found, size, 2, 3)
        # Moving alone bars the other operand's epsilons. If it has no other way on, that is a dead
        # end, and two chains of epsilons would have one for every pair of their nodes.
        if mode != _RIGHT and not _is_stuck_without_epsilon(two, node_flags2, v):
            size = _alone(one, low1, high1, found, size, 2, 3)
        if mode != _LEFT and not _is_stuck_without_epsilon(one, node_flags1, u):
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
            head = _number(nodes, table, stride, count, next_u, next_v, next_mode)
            count += head == count
            found[arc, 0], found[arc, 1] = node, head
        nodes[node, 3] = size
        node += 1
        # Looking for matches takes time even where there are none.
        work += 1 + size - size_before + min(high1 - low1, high2 - low2 + 1)
        if work >> _POLL_BITS:
            work = 0
            if interrupted():
                break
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
            if size >= len(found):
                size += _first_at_least(inner.labels, j, inner_high, i64(label) + 1) - j
                break
            found[size, outer_column], found[size, inner_column] = i, j
            size, j = size + 1, j + 1
    return size


@inline
def _match_failing(
    one: _Index, low: int, high: int, two: _Index, origin: int, mode: int, found: Array, size: int
) -> int:
    """Like `_match`, but a real label that a node lacks is looked for where its failure arc leads."""
    for k in range(low, high):
        i, node = at(one.visited, k), origin
        label = at(one.labels, i)
        while label != EPSILON or mode == _FREE:
            first, end = i64(at(two.bounds, node)), i64(at(two.bounds, node + 1))
            j, before = _first_at_least(two.labels, first, end, label), size
            while j < end and at(two.labels, j) == label:
                if size >= len(found):
                    size += _first_at_least(two.labels, j, end, i64(label) + 1) - j
                    break
                found[size, 2], found[size, 3] = i, j
                size, j = size + 1, j + 1
            if size > before or label == EPSILON or _after_failure(two, node) == first:
                break
            node = at(two.heads, first)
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


@kernel
def trim(
    node_flags1: Array, node_flags2: Array, nodes: Array, found: Array, progress: Array
) -> tuple[int, int]:
    """Counts the nodes and arcs that can reach acceptance.

    Each row of `nodes` becomes (its number among those or -1, v, its marks).
    """
    count, size = progress[NUM_NODES], progress[NUM_ARCS]
    node_flags, alive = np.empty(count, np.uint8), empty_ints(count)
    for node in range(count):
        alive[node] = at(node_flags1, nodes[node, 0]) & at(node_flags2, nodes[node, 1]) & ACCEPT
        node_flags[node] = alive[node] | (node < progress[NUM_STARTS])
    # Arcs are in breadth-first order, so a few passes from the end usually settle every node.
    for _ in range(_QUICK_PASSES):
        revived = False
        for node in range(count - 1, -1, -1):
            arc = nodes[node - 1, 3] if node else 0
            while not alive[node] and arc < nodes[node, 3]:
                if at(alive, found[u32(arc), 1]):
                    alive[node], revived = ACCEPT, True
                arc += 1
        if not revived:
            break
    else:
        tails, heads = empty_ints(size), empty_ints(size)
        for arc in range(size):
            tails[arc], heads[arc] = found[arc, 1], found[arc, 0]
        alive = reachable(tails, heads, node_flags, ACCEPT)
    number = 0
    for node in range(count):
        nodes[node, 0], nodes[node, 2] = number if alive[node] else -1, node_flags[node]
        number += alive[node] != 0
    kept = size
    for arc in range(size if number < count else 0):
        kept -= at(alive, found[arc, 1]) == 0
    return number, kept


@kernel
def write_out(
    arcs1: Array,
    arcs2: Array,
    nodes: Array,
    found: Array,
    progress: Array,
    node_flags: Array,
    out: Array,
) -> None:
    """Fills in what `trim` counted: four rows of a topology, then each operand's arc or -1."""
    for node in range(progress[NUM_NODES]):
        if nodes[node, 0] >= 0:
            node_flags[nodes[node, 0]] = nodes[node, 2]
    i = u32(0)
    for arc in range(progress[NUM_ARCS]):
        head, first, second = nodes[u32(found[arc, 1]), 0], found[arc, 2], found[arc, 3]
        if head >= 0:
            out[SRC, i], out[DST, i] = nodes[u32(found[arc, 0]), 0], head
            out[ILABEL, i] = arcs1[ILABEL, first] if first >= 0 else EPSILON
            out[OLABEL, i] = arcs2[OLABEL, second] if second >= 0 else EPSILON
            out[4, i], out[5, i] = first, second
            i = u32(i + 1)


@kernel
def failures_taken(
    index2: Array, arcs2: Array, nodes: Array, found: Array, progress: Array, most: int
) -> Array:
    """After `trim`: pairs, end to end, of a product's arc and a failure arc that it goes over.

    It stops once there are more than `most`.
    """
    two, pairs, count, kept = _unpack(index2), empty_ints(16), 0, 0
    for arc in range(progress[NUM_ARCS]):
        if nodes[found[arc, 1], 0] >= 0:
            node = nodes[found[arc, 0], 1]
            while found[arc, 3] >= 0 and node != arcs2[SRC, found[arc, 3]]:
                if count == pairs.size:
                    pairs = with_room(pairs, count + 2)
                pairs[count], pairs[count + 1] = kept, two.numbers[two.bounds[node]]
                count, node = count + 2, two.heads[two.bounds[node]]
            kept += 1
            if count > 2 * most:
                break
    return pairs[:count]
