"""Finding the equivalent nodes of a deterministic graph, by partition refinement.

The method is Valmari and Lehtinen's, and takes O(arcs * log(nodes)). Nodes are partitioned into
*blocks* and arcs into *cords*. A cord splits each block into the nodes that have an arc in it and
those that do not. A block splits each cord into the arcs that enter it and those that do not.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import DST, SRC, Array
from gtnpy.core.index import at, empty_ints, group
from gtnpy.jit.decorators import i64, inline, kernel, routine, u32
from gtnpy.jit.gil import interrupted

_POLL_CORDS = 1 << 18

# Where a set's members lie. Those from `begin` up to `marked_end` are marked.
_SPAN = np.dtype([("begin", np.int32), ("marked_end", np.int32), ("end", np.int32)])


class _Partition(NamedTuple):
    """The caller keeps the counts of the sets and of the touched sets."""

    members: Array  # Those of each set lie together.
    position: Array  # Of each member, in `members`.
    set_of: Array  # Of each member.
    spans: Array  # Of _SPAN, for each set.
    touched: Array  # The sets that have marked members.


@routine
def _new_partition(set_of: Array) -> tuple[_Partition, int]:
    """A partition that keeps `set_of` up to date, and its number of sets."""
    size = set_of.size
    num_sets = set_of.max() + 1 if size else 0
    bounds, members = group(set_of, num_sets)
    position = empty_ints(size)
    for i in range(size):
        position[members[i]] = i
    spans = np.empty(size, _SPAN)
    for number in range(num_sets):
        span = spans[number]
        span.begin = bounds[number]
        span.marked_end = bounds[number]
        span.end = bounds[number + 1]
    return _Partition(members, position, set_of, spans, empty_ints(size)), i64(num_sets)


@inline
def _mark(partition: _Partition, member: int, num_touched: int) -> int:
    """Swaps a member with the first unmarked one of its set. Returns the count of touched sets."""
    number = u32(at(partition.set_of, member))
    span = partition.spans[number]
    position = at(partition.position, member)
    front = span.marked_end
    if position < front:
        return num_touched
    other = at(partition.members, front)
    partition.members[u32(position)] = other
    partition.position[u32(other)] = position
    partition.members[u32(front)] = member
    partition.position[u32(member)] = front
    span.marked_end = front + 1
    if front == span.begin:
        partition.touched[num_touched] = number
        num_touched += 1
    return num_touched


@inline
def _split(partition: _Partition, num_touched: int, num_sets: int) -> int:
    """Parts the marked from the unmarked in each touched set, and returns the count of sets.

    The smaller part gets the new number, so a member is renumbered only O(log(size)) times.
    """
    for k in range(num_touched):
        old = partition.spans[partition.touched[k]]
        middle = old.marked_end
        if middle < old.end:
            new = partition.spans[num_sets]
            if middle - old.begin <= old.end - middle:
                new.begin = old.begin
                new.end = middle
                old.begin = middle
            else:
                new.begin = middle
                new.end = old.end
                old.end = middle
            new.marked_end = new.begin
            for i in range(new.begin, new.end):
                partition.set_of[u32(at(partition.members, i))] = num_sets
            num_sets += 1
        old.marked_end = old.begin
    return num_sets


@kernel
def refine(arcs: Array, node_blocks: Array, arc_symbols: Array) -> None:
    """Splits the blocks in `node_blocks` until only equivalent nodes share one.

    Blocks and symbols are numbered from 0 without gaps, and no two arcs of a node share a symbol.
    `arc_symbols` is overwritten too.
    """
    blocks, num_blocks = _new_partition(node_blocks)
    cords, num_cords = _new_partition(arc_symbols)
    bounds, entering = group(arcs[DST], node_blocks.size)
    cord = 0
    block = 1  # Splitting by all the other blocks leaves nothing for block 0 to split.
    while cord < num_cords:
        num_touched = 0
        for i in range(cords.spans[cord].begin, cords.spans[cord].end):
            arc = u32(at(cords.members, i))
            num_touched = _mark(blocks, arcs[SRC, arc], num_touched)
        num_blocks = _split(blocks, num_touched, num_blocks)
        cord += 1

        while block < num_blocks:
            num_touched = 0
            for i in range(blocks.spans[block].begin, blocks.spans[block].end):
                node = u32(at(blocks.members, i))
                for k in range(bounds[node], bounds[node + 1]):
                    num_touched = _mark(cords, at(entering, k), num_touched)
            num_cords = _split(cords, num_touched, num_cords)
            block += 1
        if cord % _POLL_CORDS == 0 and interrupted():
            return
