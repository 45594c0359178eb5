"""Merging the nodes of a deterministic graph that have the same future."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import DST, EPSILON, ILABEL, OLABEL, SRC, Array
from gtnpy.core.index import at, empty_ints, filled_ints, group, sort_range
from gtnpy.jit.decorators import i64, inline, kernel, routine, u32
from gtnpy.jit.gil import POLL_EVERY, interrupted


@kernel
def repeated_labels(arcs: Array, nodes: int) -> Array:
    """The arcs whose node has an earlier arc with the same input label."""
    bounds, leaving = group(arcs[SRC], nodes)
    keys, count = np.empty(leaving.size, np.int64), 0
    for i in range(leaving.size):
        keys[i] = i64(arcs[ILABEL, u32(leaving[i])]) << 32 | leaving[i]
    for node in range(nodes):
        sort_range(keys, bounds[node], bounds[node + 1])
        for i in range(bounds[node] + 1, bounds[node + 1]):
            leaving[count] = u32(keys[i])
            count += keys[i] >> 32 == keys[i - 1] >> 32
    return leaving[:count]


@kernel
def push_outputs(arcs: Array, fixed: Array) -> None:
    """Moves output labels to earlier arcs that have none, except across the `fixed` nodes."""
    nodes = fixed.size
    out_bounds, leaving = group(arcs[SRC], nodes)
    in_bounds, entering = group(arcs[DST], nodes)
    stack, waiting = empty_ints(nodes), filled_ints(nodes, 1)
    for node in range(nodes):
        stack[node] = node
    height, turn = nodes, 0
    while height:
        height, turn = height - 1, turn + 1
        if not turn % (POLL_EVERY // 8) and interrupted():
            return
        node = stack[height]
        waiting[node], low, high = 0, out_bounds[node], out_bounds[node + 1]
        label = EPSILON if fixed[node] or low == high else arcs[OLABEL, leaving[low]]
        while label != EPSILON and low < high and arcs[OLABEL, leaving[low]] == label:
            low += 1
        free = in_bounds[node]
        while (
            low == high and free < in_bounds[node + 1] and arcs[OLABEL, entering[free]] == EPSILON
        ):
            free += 1
        if label == EPSILON or low < high or free < in_bounds[node + 1]:
            continue
        for side, bounds, listed, value in (
            (DST, out_bounds, leaving, i64(EPSILON)),
            (SRC, in_bounds, entering, i64(label)),
        ):
            for i in range(bounds[node], bounds[node + 1]):
                arcs[OLABEL, listed[i]], other = value, arcs[side, listed[i]]
                if not waiting[other]:
                    stack[height], waiting[other] = other, 1
                    height += 1


@kernel
def potentials(arcs: Array, weights: Array, finals: Array) -> Array:
    """For each node, the weight of its shortest string, and of those the first by label.

    Nodes with the same future agree on that string, and unlike the best weight it always exists.
    """
    nodes = finals.size
    bounds, entering = group(arcs[DST], nodes)
    depths, chosen, queue = filled_ints(nodes, -1), filled_ints(nodes, -1), empty_ints(nodes)
    result, size = finals.copy(), 0
    for node in range(nodes):
        if finals[node] > -np.inf:
            depths[node], queue[size] = 0, node
            size += 1
    done = 0
    while done < size:
        node = u32(queue[done])
        done += 1
        for i in range(bounds[node], bounds[node + 1]):
            arc = u32(at(entering, i))
            tail = u32(arcs[SRC, arc])
            if depths[tail] < 0:
                depths[tail], queue[size] = depths[node] + 1, tail
                size += 1
            elif depths[tail] != depths[node] + 1 or arcs[ILABEL, arc] >= chosen[tail]:
                continue
            chosen[tail], result[tail] = arcs[ILABEL, arc], weights[arc] + result[node]
    return result


@kernel
def cluster_floors(rising: Array, delta: float) -> Array:
    """The lowest of each run of sorted weights that spans at most `delta`. It reuses their array.

    Unlike rounding, this parts two nearly equal weights only where others crowd round them.
    """
    count = 0
    for weight in rising:
        if count == 0 or weight > rising[count - 1] + delta:
            rising[count] = weight
            count += 1
    return rising[:count]


class _Sets(NamedTuple):
    """A partition, in which marked members move to the front of their set's range of `members`."""

    members: Array
    place: Array
    set_of: Array
    spans: (
        Array  # For each set: its first place, its first unmarked one, and the one past its last.
    )
    touched: Array


@routine
def _sets(kinds: Array) -> tuple[_Sets, int]:
    count = kinds.max() + 1 if kinds.size else 0
    bounds, members = group(kinds, count)
    sets = _Sets(
        members, empty_ints(kinds.size), kinds, empty_ints(3 * kinds.size), empty_ints(kinds.size)
    )
    for i in range(kinds.size):
        sets.place[members[i]] = i
    for k in range(count):
        sets.spans[3 * k], sets.spans[3 * k + 1], sets.spans[3 * k + 2] = (
            bounds[k],
            bounds[k],
            bounds[k + 1],
        )
    return sets, i64(count)


@inline
def _mark(sets: _Sets, member: int, touched: int) -> int:
    own, place = u32(3 * at(sets.set_of, member)), at(sets.place, member)
    front = sets.spans[own + 1]
    if place >= front:
        other = at(sets.members, front)
        sets.members[u32(place)], sets.place[u32(other)] = other, place
        sets.members[u32(front)], sets.place[u32(member)] = member, front
        sets.spans[own + 1] = front + 1
        if front == sets.spans[own]:
            sets.touched[touched] = own
            return touched + 1
    return touched


@inline
def _split(sets: _Sets, touched: int, count: int) -> int:
    """Parts the marked from the unmarked in each touched set. The smaller part gets a new number."""
    for k in range(touched):
        own, new = sets.touched[k], 3 * count
        low, middle, high = sets.spans[own], sets.spans[own + 1], sets.spans[own + 2]
        if middle < high:
            if middle - low <= high - middle:
                sets.spans[new], sets.spans[new + 2], sets.spans[own] = low, middle, middle
            else:
                sets.spans[new], sets.spans[new + 2], sets.spans[own + 2] = middle, high, middle
            sets.spans[new + 1] = sets.spans[new]
            for i in range(sets.spans[new], sets.spans[new + 2]):
                sets.set_of[u32(at(sets.members, i))] = count
            count += 1
        sets.spans[own + 1] = sets.spans[own]
    return count


@kernel
def refine(arcs: Array, node_kinds: Array, arc_kinds: Array) -> None:
    """Splits the kinds, which are numbered from 0 without gaps, until like nodes have like futures.

    Sets of arcs split the sets of their sources, and sets of nodes split the sets of the arcs into
    them: the method of Valmari and Lehtinen, in O(arcs * log(nodes)).
    """
    (blocks, num_blocks), (cords, num_cords) = _sets(node_kinds), _sets(arc_kinds)
    bounds, entering = group(arcs[DST], node_kinds.size)
    block, cord = 1, 0
    while cord < num_cords:
        touched = 0
        for i in range(cords.spans[3 * cord], cords.spans[3 * cord + 2]):
            touched = _mark(blocks, arcs[SRC, u32(at(cords.members, i))], touched)
        num_blocks, cord = _split(blocks, touched, num_blocks), cord + 1
        while block < num_blocks:
            touched = 0
            for i in range(blocks.spans[3 * block], blocks.spans[3 * block + 2]):
                node = u32(at(blocks.members, i))
                for k in range(bounds[node], bounds[node + 1]):
                    touched = _mark(cords, at(entering, k), touched)
            num_cords, block = _split(cords, touched, num_cords), block + 1
        if not cord & 0x3FFFF and interrupted():
            return
