"""Whether two graphs are the same but for numbering, by refining one partition of both.

Nodes of the first graph are 0..n-1 and those of the second n..2n-1. A *cell* holds nodes that nothing
has yet told apart: the same range of places in both rows of `order`. When refining stalls, one pair
is guessed to match, and the guess is undone if a cell then splits unevenly.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import empty_ints, filled_ints, group, mix
from gtnpy.jit.decorators import kernel, routine
from gtnpy.jit.gil import interrupted

_POLL_LINKS = 1 << 20


class _Partition(NamedTuple):
    order: Array
    place: Array
    cell: Array
    low: Array
    high: Array
    parent: Array  # The cell that each was split from.
    queue: Array  # Cells whose neighbours have yet to be split by them.
    queued: Array
    counts: Array  # Of cells, and of entries in the queue.


@routine
def _split_off(p: _Partition, members: Array) -> bool:
    """Makes a cell of these nodes of one cell. False if the graphs give unequal numbers of them."""
    nodes, old, new = p.order.shape[1], p.cell[members[0]], p.counts[0]
    balance = 0
    for node in members:
        balance += 1 if node < nodes else -1
    if balance or members.size == 2 * (p.high[old] - p.low[old]):
        return balance == 0
    p.low[new], p.high[new] = p.high[old] - members.size // 2, p.high[old]
    p.parent[new], p.queued[new], p.high[old] = old, 0, p.low[new]
    p.counts[0] += 1
    first = second = p.low[new]
    for node in members:
        side = int(node >= nodes)
        target = second if side else first
        first, second = first + 1 - side, second + side
        other = p.order[side, target]
        p.order[side, p.place[node]], p.place[other] = other, p.place[node]
        p.order[side, target], p.place[node], p.cell[node] = node, target, new
    # Splitting by one part does the other's work too, so the smaller is enough.
    smaller = p.queued[old] or members.size // 2 <= p.high[old] - p.low[old]
    chosen = new if smaller else old
    p.queue[p.counts[1]], p.queued[chosen] = chosen, 1
    p.counts[1] += 1
    return True


@routine
def _split_by(p: _Partition, touched: Array, signatures: Array) -> bool:
    """Splits cells wherever the touched nodes' signatures differ, and zeroes those."""
    keys = np.empty(touched.size, np.uint64)
    for i, node in enumerate(touched):
        keys[i], signatures[node] = mix(signatures[node] + np.uint64(p.cell[node])), 0
    ranks, members = np.argsort(keys, kind="mergesort"), empty_ints(touched.size)
    begin = 0
    for i in range(touched.size):
        members[i] = touched[ranks[i]]
        if i + 1 == touched.size or keys[ranks[i + 1]] != keys[ranks[i]]:
            if not _split_off(p, members[begin : i + 1]):
                return False
            begin = i + 1
    return True


@routine
def _component_sizes(bounds: Array, links: Array, heads: Array) -> Array:
    """Refining cannot tell one long cycle from two short ones, but this can."""
    sizes, queue = filled_ints(bounds.size - 2, 0), empty_ints(bounds.size)
    for root in range(sizes.size):
        if sizes[root] == 0:
            sizes[root], queue[0], done, size = 1, root, 0, 1
            while done < size:
                for i in range(bounds[queue[done]], bounds[queue[done] + 1]):
                    if sizes[heads[links[i]]] == 0:
                        sizes[heads[links[i]]], queue[size] = 1, heads[links[i]]
                        size += 1
                done += 1
            for i in range(size):
                sizes[queue[i]] = size
    return sizes


@kernel
def same_shape(node_flags: Array, tails: Array, heads: Array, kinds: Array, budget: int) -> int:
    """1 if the graphs match, 0 if not, and -1 if `budget` links were followed without an answer.

    Each arc is two links, one each way. A link's kind stands for its labels, weight and direction.
    """
    nodes = node_flags.size // 2
    bounds, links = group(tails, 2 * nodes)
    p = _Partition(
        empty_ints(2 * nodes).reshape(2, nodes),
        empty_ints(2 * nodes),
        filled_ints(2 * nodes, 0),
        filled_ints(nodes, 0),
        filled_ints(nodes, nodes),
        empty_ints(nodes),
        filled_ints(nodes, 0),
        filled_ints(nodes, 1),
        filled_ints(2, 1),
    )
    signatures, touched = np.empty(2 * nodes, np.uint64), empty_ints(2 * nodes)
    sizes = _component_sizes(bounds, links, heads)
    for node in range(2 * nodes):
        p.order[node // nodes, node % nodes], p.place[node], touched[node] = (
            node,
            node % nodes,
            node,
        )
        signatures[node] = mix(np.uint64(4 * sizes[node] + node_flags[node]))
    even = _split_by(p, touched, signatures)

    guesses = empty_ints(5 * nodes).reshape(nodes, 5)  # Cells before, place, node, first, latest.
    depth = place = 0
    pair, polled_at = empty_ints(2), budget
    while budget > 0:
        if polled_at - budget > _POLL_LINKS:
            polled_at = budget
            if interrupted():
                break
        if p.counts[1]:
            p.counts[1] -= 1
            splitter = p.queue[p.counts[1]]
            p.queued[splitter], count = 0, 0
            for k in range(2 * p.low[splitter], 2 * p.high[splitter] if even else 0):
                node = p.order[k & 1, k >> 1]
                budget -= 1 + bounds[node + 1] - bounds[node]
                for i in range(bounds[node], bounds[node + 1]):
                    head = heads[links[i]]
                    if signatures[head] == 0:
                        touched[count] = head
                        count += 1
                    signatures[head] += mix(np.uint64(kinds[links[i]] + 1))
            even = even and _split_by(p, touched[:count], signatures)
            continue
        if even:
            while place < nodes and p.high[p.cell[p.order[0, place]]] == place + 1:
                place += 1
            if place == nodes:
                return 1
            pair[0], pair[1] = p.order[0, place], p.order[1, place]
            for column, entry in enumerate((p.counts[0], np.int32(place), pair[0], pair[1])):
                guesses[depth, column] = entry
            guesses[depth, 4] = -1
            depth += 1
        else:
            if depth == 0:
                return 0
            guess = guesses[depth - 1]
            _undo(p, guess[0])
            place, pair[0], pair[1] = guess[1], guess[2], 2 * nodes
            for k in range(place, p.high[p.cell[pair[0]]]):
                budget -= 1
                if guess[4] < p.order[1, k] < pair[1] and p.order[1, k] != guess[3]:
                    pair[1] = p.order[1, k]
            guess[4] = pair[1]
            if pair[1] == 2 * nodes:
                depth -= 1
                continue
        even = _split_off(p, pair)
    return -1


@routine
def _undo(p: _Partition, cells: int) -> None:
    while p.counts[0] > cells:
        p.counts[0] -= 1
        cell = p.counts[0]
        for k in range(p.low[cell], p.high[cell]):
            p.cell[p.order[0, k]] = p.cell[p.order[1, k]] = p.parent[cell]
        p.high[p.parent[cell]] = p.high[cell]
