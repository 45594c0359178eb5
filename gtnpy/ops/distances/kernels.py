"""Sweeps over a schedule that may have cycles, to be repeated until nothing changes."""

import heapq

import numpy as np

from gtnpy.core.constants import DST, SRC, START, Array
from gtnpy.core.index import at, empty_ints, group
from gtnpy.engine.dag import unpack
from gtnpy.jit.decorators import i64, kernel, u32
from gtnpy.jit.gil import POLL_EVERY, interrupted
from gtnpy.ops.epsilons.remove_kernels import has_loop, is_better


@kernel
def nearest_first(arcs: Array, node_flags: Array, weights: Array) -> Array:
    """The reachable nodes in the order of Dijkstra's search, with positive weights taken as 0.

    If none is positive, every best path follows this order, so one sweep in it finds them all.
    """
    bounds, leaving = group(arcs[SRC], node_flags.size)
    costs, order, count = np.full(node_flags.size, np.inf), empty_ints(node_flags.size), 0
    heap = [(0.0, node) for node in range(node_flags.size) if node_flags[node] & START]
    for _, node in heap:
        costs[node] = 0
    while heap:
        cost, node = heapq.heappop(heap)
        if cost > costs[node]:
            continue
        order[count], costs[node] = node, -1
        count += 1
        for arc in leaving[bounds[node] : bounds[node + 1]]:
            # The small extra makes the search breadth first among equals.
            head, onward = i64(arcs[DST, arc]), cost + min(max(-weights[arc], 0), 1e290) + 1e-9
            if onward < costs[head] and weights[arc] > -np.inf:
                costs[head] = onward
                heapq.heappush(heap, (onward, head))
    return order[:count]


@kernel
def longest(
    schedule: Array,
    arcs: Array,
    node_flags: Array,
    weights: Array,
    turns: Array,
    best: Array,
    via: Array,
) -> bool:
    """Fills in each node's best score, and its last arc or -1. False for a positive cycle.

    With cycles, `turns` lists the nodes to visit, again and again. Without, it is empty.
    """
    order, bounds, numbers, sources = unpack(schedule, node_flags.size)
    for node in range(node_flags.size):
        best[node], via[node] = 0.0 if node_flags[node] & START else -np.inf, -1
    stamps, places, work = (
        empty_ints(node_flags.size),
        empty_ints(node_flags.size if turns.size else 0),
        0,
    )
    for k in range(places.size):
        places[order[k]] = k
    while True:
        changed = False
        for turn in range(turns.size or order.size):
            k = at(places, turns[turn]) if turns.size else turn
            node = u32(order[k])
            for i in range(u32(bounds[k]), u32(bounds[k + 1])):
                weight = at(weights, numbers[i])
                score = at(best, sources[i]) + weight
                if score > best[node] and is_better(score, best[node], weight):
                    best[node], via[node], changed = score, numbers[i], True
        if not (turns.size and changed):
            return True
        work += schedule.size
        if has_loop(arcs, order, via, stamps) or (
            work % POLL_EVERY < schedule.size and interrupted()
        ):
            return False


@kernel
def spread(
    schedule: Array, shares: Array, given: Array, sweeps: int, backward: bool, out: Array
) -> bool:
    """Solves out[dst] = given[dst] + sum of share * out[src], or its transpose, in at most `sweeps`.

    Returns whether it has settled. Without cycles, one sweep is exact.
    """
    order, bounds, numbers, sources = unpack(schedule, out.size)
    unsent = given.copy()
    for sweep in range(1, sweeps + 1):
        change = size = 0.0
        for turn in range(order.size):
            k = order.size - 1 - turn if backward else turn
            node, low, high = u32(order[k]), u32(bounds[k]), u32(bounds[k + 1])
            if backward:
                step, unsent[node] = unsent[node], 0.0
                for i in range(low, high):
                    unsent[u32(sources[i])] += at(shares, numbers[i]) * step
            else:
                step = given[node] - out[node]
                for i in range(low, high):
                    step += at(shares, numbers[i]) * at(out, sources[i])
            out[node] += step
            change, size = max(change, abs(step)), max(size, abs(out[node]))
        if change <= 1e-15 * size:
            return True
        if sweep * schedule.size % POLL_EVERY < schedule.size and interrupted():
            break
    return False


@kernel
def is_self_sustaining(arcs: Array, gains: Array, nodes: int, enough: float) -> bool:
    """Whether there is a set of nodes, each of which gains `enough` by arcs from within the set."""
    bounds, leaving = group(arcs[SRC], nodes)
    totals = np.zeros(nodes)
    for arc in range(gains.size):
        totals[arcs[DST, arc]] += gains[arc]
    dropped = empty_ints(nodes)
    count = 0
    for node in range(nodes):
        if totals[node] < enough:
            dropped[count] = node
            count += 1
    done = 0
    while done < count:
        node = dropped[done]
        done += 1
        for arc in leaving[bounds[node] : bounds[node + 1]]:
            head = arcs[DST, arc]
            if totals[head] >= enough:
                totals[head] -= gains[arc]
                if totals[head] < enough:
                    dropped[count] = head
                    count += 1
    return count < nodes


@kernel
def trace(tails: Array, via: Array, node: int) -> Array:
    """The arcs that `via` leads back along from a node, in that order."""
    path, count = empty_ints(via.size), 0
    while via[node] >= 0:
        path[count], node = via[node], tails[via[node]]
        count += 1
    return path[:count]
