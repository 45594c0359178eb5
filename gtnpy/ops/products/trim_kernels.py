"""Keeping the part of an expanded product that can reach acceptance, and writing it out."""

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, EPSILON, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.index import at, empty_ints, reachable, with_room
from gtnpy.jit.decorators import i64, inline, kernel, routine, u32
from gtnpy.ops.products.expand_kernels import (
    END,
    FIRST_ARC,
    FIRST_NODE,
    FOUND_ARCS,
    FOUND_NODES,
    FOUND_STARTS,
    MODE,
    SECOND_ARC,
    SECOND_NODE,
    SOURCE,
    TARGET,
)
from gtnpy.ops.products.index_kernels import unpack

_QUICK_PASSES = 8
# Once a product is trimmed, two columns of its nodes hold these instead.
_NEW_NUMBER = FIRST_NODE  # -1 for a node that is dropped.
_FLAGS = MODE


@inline
def _spread_backwards(nodes: Array, arcs: Array, is_alive: Array) -> bool:
    """One pass from the last node to the first. Returns whether it changed anything."""
    has_changed = False
    for node in range(is_alive.size - 1, -1, -1):
        arc = nodes[node - 1, END] if node else 0
        while not is_alive[node] and arc < nodes[node, END]:
            if at(is_alive, arcs[u32(arc), TARGET]):
                is_alive[node] = 1
                has_changed = True
            arc += 1
    return has_changed


@routine
def _alive_nodes(nodes: Array, arcs: Array, num_arcs: int, node_flags: Array) -> Array:
    is_alive = empty_ints(node_flags.size)
    for node in range(node_flags.size):
        is_alive[node] = node_flags[node] & ACCEPT
    # Arcs are in breadth-first order, so a few passes from the end usually settle every node.
    for _ in range(_QUICK_PASSES):
        if not _spread_backwards(nodes, arcs, is_alive):
            return is_alive
    tails = empty_ints(num_arcs)
    heads = empty_ints(num_arcs)
    for arc in range(num_arcs):
        tails[arc] = arcs[arc, TARGET]
        heads[arc] = arcs[arc, SOURCE]
    return reachable(tails, heads, node_flags, ACCEPT)


@kernel
def trim(
    index1: Array, index2: Array, nodes: Array, arcs: Array, progress: Array
) -> tuple[int, int]:
    """Renumbers the nodes that can reach acceptance. Returns how many, and how many arcs they have."""
    flags1 = unpack(index1).node_flags
    flags2 = unpack(index2).node_flags
    count = progress[FOUND_NODES]
    node_flags = np.empty(count, np.uint8)
    for node in range(count):
        accepts = flags1[nodes[node, FIRST_NODE]] & flags2[nodes[node, SECOND_NODE]] & ACCEPT
        node_flags[node] = accepts | START if node < progress[FOUND_STARTS] else accepts
    is_alive = _alive_nodes(nodes, arcs, progress[FOUND_ARCS], node_flags)

    num_nodes = 0
    for node in range(count):
        nodes[node, _FLAGS] = node_flags[node]
        nodes[node, _NEW_NUMBER] = num_nodes if is_alive[node] else -1
        if is_alive[node]:
            num_nodes += 1
    num_arcs = progress[FOUND_ARCS]
    if num_nodes < count:
        for arc in range(progress[FOUND_ARCS]):
            if not at(is_alive, arcs[arc, TARGET]):
                num_arcs -= 1
    return num_nodes, num_arcs


@kernel
def write_out(
    arcs1: Array,
    arcs2: Array,
    nodes: Array,
    arcs: Array,
    progress: Array,
    node_flags: Array,
    out: Array,
    indexes: Array,
) -> None:
    """Fills in the nodes and arcs that `trim` counted, and each operand's arc behind those, or -1."""
    for node in range(progress[FOUND_NODES]):
        if nodes[node, _NEW_NUMBER] >= 0:
            node_flags[u32(nodes[node, _NEW_NUMBER])] = nodes[node, _FLAGS]
    kept = u32(0)
    for arc in range(progress[FOUND_ARCS]):
        target = nodes[u32(arcs[arc, TARGET]), _NEW_NUMBER]
        if target >= 0:
            first = arcs[arc, FIRST_ARC]
            second = arcs[arc, SECOND_ARC]
            out[SRC, kept] = nodes[u32(arcs[arc, SOURCE]), _NEW_NUMBER]
            out[DST, kept] = target
            out[ILABEL, kept] = arcs1[ILABEL, u32(first)] if first >= 0 else EPSILON
            out[OLABEL, kept] = arcs2[OLABEL, u32(second)] if second >= 0 else EPSILON
            indexes[0, kept] = first
            indexes[1, kept] = second
            kept = u32(kept + 1)


@kernel
def failures_taken(
    index2: Array, arcs2: Array, nodes: Array, arcs: Array, progress: Array, most: int
) -> Array:
    """After `trim`: pairs, end to end, of a product's arc and a failure arc that it goes over.

    It stops once there are more than `most`.
    """
    index = unpack(index2)
    pairs = empty_ints(i64(16))
    size = 0
    kept = 0
    for arc in range(progress[FOUND_ARCS]):
        if nodes[arcs[arc, TARGET], _NEW_NUMBER] < 0:
            continue
        node = nodes[arcs[arc, SOURCE], SECOND_NODE]
        taken = arcs[arc, SECOND_ARC]
        while taken >= 0 and node != arcs2[SRC, taken]:
            if size == pairs.size:
                pairs = with_room(pairs, size + 2)
            failure = index.bounds[node]
            pairs[size] = kept
            pairs[size + 1] = index.numbers[failure]
            size += 2
            node = index.heads[failure]
        kept += 1
        if size > 2 * most:
            break
    return pairs[:size]
