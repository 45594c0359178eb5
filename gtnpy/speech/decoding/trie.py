"""Tries of symbols in arrays, whose children are found through one hash table."""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import at, mix
from gtnpy.jit.decorators import i64, inline, u32

# The first columns of any trie's nodes.
PARENT = 0
SYMBOL = 1
CHILD_BITS = 2  # A bit for each child's symbol, which spares most look-ups that would fail.

NO_CHILD = 0  # An empty slot of the table. Node 0 is a root, and so is no node's child.


def empty_table(max_nodes: int) -> Array:
    """Its size is a power of two, and it will be at most half full."""
    return np.zeros(2 << max_nodes.bit_length(), np.int32)


@inline
def symbol_bit(symbol: int) -> int:
    return 1 << u32(symbol) % 31


@inline
def child_slot(nodes: Array, table: Array, node: int, symbol: int) -> int:
    """Where a child's number is in the table, or would go."""
    slot = i64(mix(np.uint64(i64(node) << 32 | symbol)) >> np.uint64(1))
    while True:
        slot &= table.size - 1
        child = u32(at(table, slot))
        if child == NO_CHILD:
            return slot
        if nodes[child, PARENT] == node and nodes[child, SYMBOL] == symbol:
            return slot
        slot += 1


@inline
def child_of(nodes: Array, table: Array, node: int, symbol: int) -> int:
    """NO_CHILD if there is none."""
    if not nodes[u32(node), CHILD_BITS] & symbol_bit(symbol):
        return NO_CHILD
    return i64(at(table, child_slot(nodes, table, node, symbol)))


@inline
def add_child(nodes: Array, table: Array, count: int, node: int, symbol: int) -> int:
    """The child, which becomes node `count` if it is new."""
    slot = child_slot(nodes, table, node, symbol)
    if table[slot] == NO_CHILD:
        table[slot] = count
        nodes[count, PARENT] = node
        nodes[count, SYMBOL] = symbol
        nodes[node, CHILD_BITS] |= symbol_bit(symbol)
    return i64(table[slot])


@inline
def as_float(bits: int) -> float:
    """A float32 that is kept among a row's integers, so that one cache line serves."""
    return np.float64(np.int32(bits).view(np.float32))


@inline
def as_bits(number: float) -> np.int32:
    return np.float32(number).view(np.int32)
