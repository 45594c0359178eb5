"""Graph isomorphism, by colour refinement with individualisation and backtracking.

One partition of the nodes of both graphs is refined until nothing more tells its cells apart. If a
cell then still holds several nodes of each graph, one pair of them is guessed to match, and refining
goes on. The guess is undone if a cell splits into unequal numbers of nodes from the two graphs.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import empty_ints, filled_ints, group, mix
from gtnpy.jit.decorators import i64, inline, kernel, routine
from gtnpy.jit.gil import interrupted
from gtnpy.ops.equivalence.cells import (
    Partition,
    merge_cells,
    new_partition,
    split_by_signature,
    split_off,
)

DIFFERENT, ISOMORPHIC, GAVE_UP = range(3)
_POLL_WORK = 1 << 20
_NO_NODE = -1


class Links(NamedTuple):
    """The arcs of both graphs, each as two links, one each way.

    The nodes of the first graph are 0 to n - 1, and those of the second are n to 2n - 1.
    """

    tails: Array
    heads: Array
    symbols: Array  # Links with the same labels, weight and direction have the same symbol.


class _Graphs(NamedTuple):
    """The links that leave a node are leaving[bounds[node] : bounds[node + 1]]."""

    links: Links
    bounds: Array
    leaving: Array


class _Guesses(NamedTuple):
    """A stack. Each guess matches a node of the first graph to one of the second, its partner."""

    num_cells: Array  # Before the guess.
    position: Array  # Where the node's cell begins.
    node: Array
    first_partner: Array  # It is tried first, and then the cell's others in rising order.
    last_partner: Array  # The latest of those others, or _NO_NODE.


@kernel
def find_isomorphism(node_flags: Array, links: Links, max_work: int) -> int:
    """ISOMORPHIC, DIFFERENT, or GAVE_UP after following about `max_work` links."""
    num_nodes = node_flags.size // 2
    graphs = _Graphs(links, *group(links.tails, 2 * num_nodes))
    partition = new_partition(num_nodes)
    signatures = np.empty(2 * num_nodes, np.uint64)
    touched = empty_ints(2 * num_nodes)
    sizes = _component_sizes(graphs)
    for node in range(2 * num_nodes):
        touched[node] = node
        signatures[node] = mix(np.uint64(4 * sizes[node] + node_flags[node]))
    if not split_by_signature(partition, touched, signatures):
        return DIFFERENT
    return _search(graphs, partition, touched, signatures, max_work)


@routine
def _search(
    graphs: _Graphs, partition: Partition, touched: Array, signatures: Array, max_work: int
) -> int:
    """Refines, guesses and backtracks. `touched` and `signatures`, which is all 0, are scratch."""
    num_nodes = partition.nodes.shape[1]
    guesses = _Guesses(
        empty_ints(num_nodes),
        empty_ints(num_nodes),
        empty_ints(num_nodes),
        empty_ints(num_nodes),
        empty_ints(num_nodes),
    )
    pair = empty_ints(2)
    depth = i64(0)
    balanced = True  # Whether every split since the latest guess took as many from each graph.
    work = 0
    next_poll = _POLL_WORK
    while work < max_work:
        if work > next_poll:
            next_poll = work + _POLL_WORK
            if interrupted():
                break
        if partition.num_splitters[0]:
            partition.num_splitters[0] -= 1
            splitter = partition.splitters[partition.num_splitters[0]]
            partition.is_splitter[splitter] = 0
            if balanced:
                count, steps = _sign_neighbours(graphs, partition, splitter, touched, signatures)
                work += steps
                balanced = split_by_signature(partition, touched[:count], signatures)
        elif balanced:
            if not _guess(partition, guesses, depth, pair):
                return ISOMORPHIC
            depth += 1
            balanced = split_off(partition, pair)
        elif depth == 0:
            return DIFFERENT
        else:
            work += _guess_again(partition, guesses, depth - 1, pair)
            if pair[1] == _NO_NODE:
                depth -= 1
            else:
                balanced = split_off(partition, pair)
    return GAVE_UP


@routine
def _component_sizes(graphs: _Graphs) -> Array:
    """The size of each node's connected component.

    Refining cannot tell one long cycle from two short ones, but this can.
    """
    num_nodes = graphs.bounds.size - 2
    sizes = filled_ints(num_nodes, 0)
    queue = empty_ints(num_nodes)
    for root in range(num_nodes):
        if sizes[root]:
            continue
        sizes[root] = 1  # Any size marks a node as seen, until the true one is known.
        queue[0] = root
        num_queued = 1
        num_done = 0
        while num_done < num_queued:
            node = queue[num_done]
            num_done += 1
            for i in range(graphs.bounds[node], graphs.bounds[node + 1]):
                head = graphs.links.heads[graphs.leaving[i]]
                if sizes[head] == 0:
                    sizes[head] = 1
                    queue[num_queued] = head
                    num_queued += 1
        for i in range(num_queued):
            sizes[queue[i]] = num_queued
    return sizes


@inline
def _sign_neighbours(
    graphs: _Graphs, partition: Partition, cell: int, touched: Array, signatures: Array
) -> tuple[int, int]:
    """Lists the cell's neighbours in `touched`, and gives each a hash of its links from the cell.

    Returns the number of neighbours and the work done.
    """
    count = 0
    work = 0
    for position in range(partition.begin[cell], partition.end[cell]):
        for side in range(2):
            node = partition.nodes[side, position]
            work += 1 + graphs.bounds[node + 1] - graphs.bounds[node]
            for i in range(graphs.bounds[node], graphs.bounds[node + 1]):
                link = graphs.leaving[i]
                head = graphs.links.heads[link]
                if signatures[head] == 0:
                    touched[count] = head
                    count += 1
                signatures[head] += mix(np.uint64(graphs.links.symbols[link] + 1))
    return count, work


@inline
def _guess(partition: Partition, guesses: _Guesses, depth: int, pair: Array) -> bool:
    """Picks a `pair` from the first cell that has several. False if every cell is one pair."""
    num_nodes = partition.nodes.shape[1]
    # The cells before that of the latest guess are single pairs already.
    position = guesses.position[depth - 1] if depth else 0
    while partition.end[partition.cell[partition.nodes[0, position]]] == position + 1:
        position += 1
        if position == num_nodes:
            return False
    pair[0] = partition.nodes[0, position]
    pair[1] = partition.nodes[1, position]
    guesses.num_cells[depth] = partition.num_cells[0]
    guesses.position[depth] = position
    guesses.node[depth] = pair[0]
    guesses.first_partner[depth] = pair[1]
    guesses.last_partner[depth] = _NO_NODE
    return True


@inline
def _guess_again(partition: Partition, guesses: _Guesses, depth: int, pair: Array) -> int:
    """Undoes a guess, and makes a `pair` of its node and the next partner, which may be _NO_NODE.

    Returns the work done.
    """
    merge_cells(partition, guesses.num_cells[depth])
    node = guesses.node[depth]
    begin = guesses.position[depth]
    end = partition.end[partition.cell[node]]
    partner = _NO_NODE
    for position in range(begin, end):
        other = partition.nodes[1, position]
        is_untried = other > guesses.last_partner[depth] and other != guesses.first_partner[depth]
        if is_untried and (partner == _NO_NODE or other < partner):
            partner = other
    guesses.last_partner[depth] = partner
    pair[0] = node
    pair[1] = partner
    return end - begin
