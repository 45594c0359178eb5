"""The subsets that determinisation has found, and the hash table that finds them again.

A subset is a node of the result. Each of its members is a node of the operand, with a residual
weight and a residual output: what the paths to that node have yet to emit.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import at, empty_ints, filled_ints, mix, with_room
from gtnpy.jit.decorators import i64, inline, routine, u32

_FREE = 0  # A slot of the hash table.


class Members(NamedTuple):
    nodes: Array
    outputs: Array  # Numbers of strings.
    weights: Array


class Subsets(NamedTuple):
    """The caller keeps the count of the subsets. It builds a new one after the last of them."""

    members: Members  # Those of each subset in turn, in order of node.
    bounds: Array  # The members of subset s are those from bounds[s] up to bounds[s + 1].
    table: Array  # Each entry is hash << 32 | subset + 1. It has linear probing.


@routine
def new_members(room: int) -> Members:
    return Members(empty_ints(room), empty_ints(room), np.empty(room, np.float64))


@routine
def new_subsets(num_members: int) -> Subsets:
    """No subsets yet, and room for one with this many members."""
    return Subsets(new_members(num_members), filled_ints(16, 0), np.zeros(64, np.int64))


@routine
def grown_subsets(subsets: Subsets, num_subsets: int, extra: int) -> Subsets:
    """The same subsets, with room for `extra` more members in as many more subsets."""
    num_members = subsets.bounds[num_subsets] + extra
    members = Members(
        with_room(subsets.members.nodes, num_members),
        with_room(subsets.members.outputs, num_members),
        with_room(subsets.members.weights, num_members),
    )
    table = subsets.table
    while 2 * (num_subsets + extra) > table.size:
        table = _rehashed(table)
    return Subsets(members, with_room(subsets.bounds, num_subsets + extra + 1), table)


@inline
def spare_room(subsets: Subsets, num_subsets: int) -> int:
    """How many more members fit, even if each is in a subset of its own."""
    in_members = subsets.members.nodes.size - subsets.bounds[num_subsets]
    in_bounds = subsets.bounds.size - num_subsets - 1
    in_table = subsets.table.size // 2 - num_subsets
    return min(in_members, in_bounds, in_table)


@routine
def _rehashed(table: Array) -> Array:
    """A larger table. The entries hold their own hashes, so no subset has to be read."""
    larger = np.zeros(4 * table.size, np.int64)
    mask = larger.size - 1
    for entry in table:
        if entry == _FREE:
            continue
        slot = (entry >> 32) & mask
        while larger[slot] != _FREE:
            slot = (slot + 1) & mask
        larger[slot] = entry
    return larger


@inline
def _hash(members: Members, begin: int, end: int, delta: float) -> int:
    """A hash of 31 bits, for which weights are rounded to multiples of `delta`."""
    total = np.uint64(0)
    for member in range(begin, end):
        rounded = np.rint(at(members.weights, member) * (1 / delta)) + 0.0  # Makes -0 into 0.
        weight_bits = np.float64(rounded).view(np.uint64)
        node_and_output = i64(at(members.nodes, member) + 1) << 32 | at(members.outputs, member)
        total += mix(mix(weight_bits) + np.uint64(node_and_output))
    return i64(total >> np.uint64(33))


@inline
def find_or_add(subsets: Subsets, num_subsets: int, end: int, delta: float) -> int:
    """The number of the subset whose members are those after the last subset's, up to `end`.

    Weights within `delta` count as equal. A new subset is kept, and gets the number `num_subsets`.
    """
    members = subsets.members
    begin = i64(subsets.bounds[num_subsets])
    code = _hash(members, begin, end, delta)
    mask = subsets.table.size - 1
    slot = code & mask
    while subsets.table[slot] != _FREE:
        entry = subsets.table[slot]
        known = i64(u32(entry)) - 1
        if entry >> 32 == code and subsets.bounds[known + 1] - subsets.bounds[known] == end - begin:
            same = True
            for member in range(begin, end):
                other = subsets.bounds[known] + member - begin
                same &= members.nodes[member] == members.nodes[other]
                same &= members.outputs[member] == members.outputs[other]
                same &= abs(members.weights[member] - members.weights[other]) <= delta
            if same:
                return known
        slot = (slot + 1) & mask
    subsets.table[slot] = code << 32 | (num_subsets + 1)
    subsets.bounds[num_subsets + 1] = end
    return num_subsets
