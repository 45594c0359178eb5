"""One partition of the nodes of two graphs, whose splits can be undone.

The nodes of the first graph are 0 to n - 1, and those of the second are n to 2n - 1. A *cell* holds
nodes that nothing has yet told apart, as many from one graph as from the other.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import empty_ints, filled_ints, mix
from gtnpy.jit.decorators import inline, routine


class Partition(NamedTuple):
    nodes: Array  # A row for each graph. A cell has the same range of positions in both.
    position: Array  # Of each node, in its row.
    cell: Array  # Of each node.
    begin: Array  # Of each cell's positions.
    end: Array
    parent: Array  # The cell that each was split from.
    num_cells: Array  # One number.
    splitters: Array  # A stack of the cells whose neighbours have yet to be split by them.
    is_splitter: Array  # 1 for each cell on that stack.
    num_splitters: Array  # One number.


@routine
def new_partition(num_nodes: int) -> Partition:
    """For two graphs of this many nodes each. All are in cell 0, which is a splitter."""
    nodes = empty_ints(2 * num_nodes)
    position = empty_ints(2 * num_nodes)
    for node in range(2 * num_nodes):
        nodes[node] = node
        position[node] = node % num_nodes
    return Partition(
        nodes=nodes.reshape(2, num_nodes),
        position=position,
        cell=filled_ints(2 * num_nodes, 0),
        begin=filled_ints(num_nodes, 0),
        end=filled_ints(num_nodes, num_nodes),
        parent=empty_ints(num_nodes),
        num_cells=filled_ints(1, 1),
        splitters=filled_ints(num_nodes, 0),
        is_splitter=filled_ints(num_nodes, 1),
        num_splitters=filled_ints(1, 1),
    )


@routine
def split_off(partition: Partition, members: Array) -> bool:
    """Makes a cell of these nodes of one cell. False if the graphs give unequal numbers of them."""
    num_nodes = partition.nodes.shape[1]
    size = 0
    for node in members:
        if node < num_nodes:
            size += 1
    if 2 * size != members.size:
        return False
    old = partition.cell[members[0]]
    size_left = partition.end[old] - partition.begin[old] - size
    if size_left == 0:
        return True

    # The new cell takes the end of the old one's range.
    new = partition.num_cells[0]
    partition.num_cells[0] += 1
    partition.end[new] = partition.end[old]
    partition.begin[new] = partition.end[old] - size
    partition.end[old] = partition.begin[new]
    partition.parent[new] = old
    partition.is_splitter[new] = 0
    _move_members(partition, members, new)

    # Hopcroft's rule: once the whole cell has been a splitter, its smaller part is enough.
    splitter = new if partition.is_splitter[old] or size <= size_left else old
    partition.splitters[partition.num_splitters[0]] = splitter
    partition.num_splitters[0] += 1
    partition.is_splitter[splitter] = 1
    return True


@inline
def _move_members(partition: Partition, members: Array, cell: int) -> None:
    """Swaps these nodes into the positions of their new cell."""
    num_nodes = partition.nodes.shape[1]
    next_in_first = partition.begin[cell]
    next_in_second = partition.begin[cell]
    for node in members:
        if node < num_nodes:
            side = 0
            target = next_in_first
            next_in_first += 1
        else:
            side = 1
            target = next_in_second
            next_in_second += 1
        displaced = partition.nodes[side, target]
        partition.nodes[side, partition.position[node]] = displaced
        partition.position[displaced] = partition.position[node]
        partition.nodes[side, target] = node
        partition.position[node] = target
        partition.cell[node] = cell


@routine
def split_by_signature(partition: Partition, touched: Array, signatures: Array) -> bool:
    """Splits cells wherever the touched nodes' signatures differ, and zeroes those signatures.

    False if the graphs give unequal numbers of nodes to some part.
    """
    keys = np.empty(touched.size, np.uint64)
    for i, node in enumerate(touched):
        keys[i] = mix(signatures[node] + np.uint64(partition.cell[node]))
        signatures[node] = 0
    order = np.argsort(keys, kind="mergesort")
    members = empty_ints(touched.size)
    begin = 0
    for i in range(touched.size):
        members[i] = touched[order[i]]
        ends_run = i + 1 == touched.size or keys[order[i + 1]] != keys[order[i]]
        if ends_run:
            if not split_off(partition, members[begin : i + 1]):
                return False
            begin = i + 1
    return True


@inline
def merge_cells(partition: Partition, num_cells: int) -> None:
    """Undoes the latest splits, until this many cells are left."""
    while partition.num_cells[0] > num_cells:
        partition.num_cells[0] -= 1
        cell = partition.num_cells[0]
        parent = partition.parent[cell]
        for position in range(partition.begin[cell], partition.end[cell]):
            partition.cell[partition.nodes[0, position]] = parent
            partition.cell[partition.nodes[1, position]] = parent
        partition.end[parent] = partition.end[cell]
