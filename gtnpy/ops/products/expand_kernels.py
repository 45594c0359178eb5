"""The product of two graphs, built breadth first from its start nodes.

A node of the product is a node of each operand and a *mode*, which says which operand last moved
alone on an epsilon. The other may not do so next, or one pair of paths would give several. This is
the epsilon filter of Mohri, Pereira and Riley.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import mix
from gtnpy.jit.decorators import i64, inline, kernel
from gtnpy.jit.gil import interrupted
from gtnpy.jit.spans import span
from gtnpy.ops.products.index_kernels import (
    HAS_EPSILONS,
    NUM_NODES,
    Index,
    has_epsilon,
    has_failure_arc,
    unpack,
)
from gtnpy.ops.products.match_kernels import ROW, Side, match, match_with_failures, move_alone

_FREE, _FIRST_MOVED, _SECOND_MOVED = range(3)
_NUM_MODES = 3
_POLL_WORK = 1 << 20

# Which operands are said to be sorted, as bits. As in GTN, that decides whose arcs are the outer loop.
FIRST_SORTED = 1
SECOND_SORTED = 2

# The columns of the table of nodes. END is the number of the product's arcs up to the node's last.
FIRST_NODE, SECOND_NODE, MODE, END = range(ROW)
# The columns of the table of arcs.
SOURCE, TARGET, FIRST_ARC, SECOND_ARC = range(ROW)
# The entries of `progress`.
EXPANDED, FOUND_NODES, FOUND_ARCS, ROOM_WANTED, IN_LOOKUP, FOUND_STARTS = range(6)
PROGRESS_SIZE = 6


class _Nodes(NamedTuple):
    rows: Array
    lookup: Array  # Holds node numbers plus 1.
    stride: int  # The second operand's nodes, if `lookup` has a place for every possible node.
    is_hashed: bool  # Otherwise it is a hash table.


@inline
def count_places(index1: Array, index2: Array) -> int:
    """How many nodes the product could have. Modes arise only with epsilons on both sides."""
    pairs = int(index1[NUM_NODES]) * int(index2[NUM_NODES])
    if index1[HAS_EPSILONS] and index2[HAS_EPSILONS]:
        return _NUM_MODES * min(pairs, 1 << 60)
    return pairs


@inline
def _hashed_place(nodes: _Nodes, first: int, second: int, mode: int) -> int:
    # Neighbours in the second operand stay neighbours in the table, which spares the cache.
    key = np.uint64((first * _NUM_MODES + mode << 30) + (second >> 2))
    place = i64(mix(key) >> np.uint64(32)) + (second & 3)
    rows = nodes.rows
    while True:
        place &= nodes.lookup.size - 1
        row = (nodes.lookup[place] - 1) * ROW
        if row < 0 or (
            rows[row + FIRST_NODE] == first
            and rows[row + SECOND_NODE] == second
            and rows[row + MODE] == mode
        ):
            return place
        place += 1


@inline
def _number(nodes: _Nodes, count: int, first: int, second: int, mode: int) -> int:
    """The number of a node of the product. That is `count` if it is new."""
    if nodes.is_hashed:
        place = _hashed_place(nodes, first, second, mode)
    else:
        place = first * nodes.stride + second + mode * (nodes.lookup.size // _NUM_MODES)
    if nodes.lookup[place]:
        return nodes.lookup[place] - 1
    nodes.lookup[place] = count + 1
    nodes.rows[count * ROW + FIRST_NODE] = first
    nodes.rows[count * ROW + SECOND_NODE] = second
    nodes.rows[count * ROW + MODE] = mode
    return count


@inline
def _list_pairs(
    one: Index, two: Index, row: Array, sorted_flags: int, scratch: Array, arcs: Array, size: int
) -> tuple[int, int]:
    """Lists a node's arcs as places in the two indexes. Returns the new size, and the work done."""
    node1 = i64(row[FIRST_NODE])
    node2 = i64(row[SECOND_NODE])
    mode = row[MODE]
    first = Side(one, i64(one.bounds[node1]), i64(one.bounds[node1 + 1]), i64(FIRST_ARC))
    second = Side(two, i64(two.bounds[node2]), i64(two.bounds[node2 + 1]), i64(SECOND_ARC))
    degree1 = first.end - first.first
    degree2 = second.end - second.first
    if has_failure_arc(two, node2):
        size = match_with_failures(first, second, node2, mode == _FREE, arcs, size)
        second = Side(two, second.first + 1, second.end, second.column)
    elif sorted_flags & FIRST_SORTED and (not sorted_flags & SECOND_SORTED or degree1 > degree2):
        size = match(second, first, mode == _FREE, scratch, arcs, size)
    else:
        size = match(first, second, mode == _FREE, scratch, arcs, size)
    if mode != _SECOND_MOVED:
        size = move_alone(first, second, node2, arcs, size)
    if mode != _FIRST_MOVED:
        size = move_alone(second, first, node1, arcs, size)
    return size, 1 + min(degree1, degree2 + 1)


@inline
def _follow(one: Index, two: Index, nodes: _Nodes, count: int, source: int, arc: Array) -> int:
    """Turns a pair of places into an arc, and numbers its target. Returns the new count of nodes."""
    node1 = i64(nodes.rows[source * ROW + FIRST_NODE])
    node2 = i64(nodes.rows[source * ROW + SECOND_NODE])
    place1 = arc[FIRST_ARC]
    place2 = arc[SECOND_ARC]
    mode = _FREE
    if place1 >= 0:
        node1 = i64(one.heads[place1])
        arc[FIRST_ARC] = one.numbers[place1]
    elif has_epsilon(one, node1):
        mode = _SECOND_MOVED
    if place2 >= 0:
        node2 = i64(two.heads[place2])
        arc[SECOND_ARC] = two.numbers[place2]
    elif has_epsilon(two, node2):
        mode = _FIRST_MOVED
    target = _number(nodes, count, node1, node2, mode)
    arc[SOURCE] = source
    arc[TARGET] = target
    return count + 1 if target == count else count


@inline
def _begin(one: Index, two: Index, nodes: _Nodes, progress: Array) -> bool:
    """Puts every node so far in the lookup, or else the start nodes. False if those lack room."""
    for node in range(progress[IN_LOOKUP], progress[FOUND_NODES]):
        row = span(nodes.rows, node * ROW, ROW)
        _number(nodes, node, i64(row[FIRST_NODE]), i64(row[SECOND_NODE]), i64(row[MODE]))
    if progress[FOUND_NODES]:
        return True
    count = one.starts.size * two.starts.size
    progress[ROOM_WANTED] = count
    if count * ROW > nodes.rows.size:
        return False
    for node in range(count):
        start1 = i64(one.starts[node // two.starts.size])
        start2 = i64(two.starts[node % two.starts.size])
        _number(nodes, node, start1, start2, i64(_FREE))
    progress[FOUND_STARTS] = count
    progress[FOUND_NODES] = count
    return True


@kernel
def expand(
    index1: Array,
    index2: Array,
    sorted_flags: int,
    node_table: Array,
    lookup: Array,
    arc_table: Array,
    progress: Array,
) -> bool:
    """Carries on building the product. False if a table lacks the room that `progress` then names.

    `lookup` has `count_places` entries or more, or else a power of two and twice as many as there is
    room for nodes. It is zero but for the first nodes, as many as `progress` says.
    """
    one = unpack(index1)
    two = unpack(index2)
    is_hashed = count_places(index1, index2) > lookup.size
    rows = span(node_table, 0, node_table.size)
    nodes = _Nodes(rows, span(lookup, 0, lookup.size), two.node_flags.size, is_hashed)
    arcs = span(arc_table, 0, arc_table.size)
    if not _begin(one, two, nodes, progress):
        return False

    scratch = np.empty(max(one.labels.size, two.labels.size), np.int64)
    node = progress[EXPANDED]
    count = progress[FOUND_NODES]
    size = progress[FOUND_ARCS]
    work = 0
    while node < count:
        end, searched = _list_pairs(
            one, two, span(rows, node * ROW, ROW), sorted_flags, scratch, arcs, size
        )
        if end > len(arc_table) or count + end - size > len(node_table):
            progress[ROOM_WANTED] = end - size
            break
        for arc in range(size, end):
            count = _follow(one, two, nodes, count, node, span(arcs, arc * ROW, ROW))
        rows[node * ROW + END] = end
        work += searched + end - size
        size = end
        node += 1
        if work > _POLL_WORK:
            work = 0
            if interrupted():
                break
    progress[EXPANDED] = node
    progress[FOUND_NODES] = count
    progress[FOUND_ARCS] = size
    progress[IN_LOOKUP] = count
    return node == count
