"""Bellman-Ford and Gauss-Seidel sweeps over the schedule of a graph that may have cycles."""

import heapq

import numpy as np

from gtnpy.core.constants import DST, SRC, START, Array
from gtnpy.core.index import at, empty_ints, group
from gtnpy.engine.kernels.dag import unpack
from gtnpy.jit.decorators import i64, inline, kernel, u32
from gtnpy.jit.gil import POLL_EVERY, interrupted
from gtnpy.ops.distances.relaxation import NO_ARC, has_loop, is_better

_FINISHED = -1  # Less than any cost.
_MOST_COST = 1e290  # For one arc, so that sums stay finite.
_COST_OF_A_STEP = 1e-9  # It makes the search breadth first among equals.
_SETTLED = 1e-15  # A relative change that is only rounding.


@kernel
def nearest_first(arcs: Array, node_flags: Array, weights: Array) -> Array:
    """The reachable nodes in the order of Dijkstra's search, with positive weights taken as 0.

    If none is positive, every best path follows this order, so one sweep in it finds them all.
    """
    num_nodes = node_flags.size
    bounds, leaving = group(arcs[SRC], num_nodes)
    costs = np.full(num_nodes, np.inf)
    heap = [(0.0, node) for node in range(num_nodes) if node_flags[node] & START]
    for _, node in heap:
        costs[node] = 0
    order = empty_ints(num_nodes)
    count = 0
    while heap:
        cost, node = heapq.heappop(heap)
        if cost > costs[node]:
            continue
        costs[node] = _FINISHED
        order[count] = node
        count += 1
        for arc in leaving[bounds[node] : bounds[node + 1]]:
            head = i64(arcs[DST, arc])
            onward = cost + min(max(-weights[arc], 0), _MOST_COST) + _COST_OF_A_STEP
            if onward < costs[head] and weights[arc] > -np.inf:
                costs[head] = onward
                heapq.heappush(heap, (onward, head))
    return order[:count]


@inline
def _relax_entering_arcs(
    unpacked: tuple[Array, Array, Array, Array], place: int, weights: Array, best: Array, via: Array
) -> bool:
    """Whether the score of the node at this place in the schedule has improved."""
    order, bounds, entering, sources = unpacked
    node = u32(order[place])
    improved = False
    for i in range(u32(bounds[place]), u32(bounds[place + 1])):
        weight = at(weights, entering[i])
        score = at(best, sources[i]) + weight
        if score > best[node] and is_better(score, best[node], weight):
            best[node] = score
            via[node] = entering[i]
            improved = True
    return improved


@kernel
def best_scores(
    schedule: Array,
    arcs: Array,
    node_flags: Array,
    weights: Array,
    cyclic: bool,
    sweep_order: Array,
    best: Array,
    via: Array,
) -> bool:
    """Fills in each node's best score, and its last arc or NO_ARC. False for a positive cycle.

    Without cycles, one sweep in the schedule's order is exact. With them, the nodes in
    `sweep_order` are swept until none improves.
    """
    num_nodes = node_flags.size
    unpacked = unpack(schedule, num_nodes)
    for node in range(num_nodes):
        best[node] = 0.0 if node_flags[node] & START else -np.inf
        via[node] = NO_ARC
    if not cyclic:
        for place in range(num_nodes):
            _relax_entering_arcs(unpacked, place, weights, best, via)
        return True

    order, _, _, _ = unpacked
    place_of = empty_ints(num_nodes)
    for place in range(num_nodes):
        place_of[order[place]] = place
    scratch = empty_ints(num_nodes)
    work = 0
    while True:
        improved = False
        for turn in range(sweep_order.size):
            place = i64(at(place_of, sweep_order[turn]))
            improved |= _relax_entering_arcs(unpacked, place, weights, best, via)
        if not improved:
            return True
        if has_loop(arcs, order, via, scratch):
            return False
        work += schedule.size
        if work % POLL_EVERY < schedule.size and interrupted():
            return False


@kernel
def gauss_seidel(
    schedule: Array, shares: Array, given: Array, most_sweeps: int, backward: bool, out: Array
) -> bool:
    """Solves out[dst] = given[dst] + the sum of share * out[src], or if `backward` its transpose.

    `out` begins as zeros. Returns whether it has settled. Without cycles, one sweep is exact.
    """
    order, bounds, entering, sources = unpack(schedule, out.size)
    # The schedule has only incoming arcs, so going backward each node sends its change along them.
    unsent = given.copy()
    for sweep in range(1, most_sweeps + 1):
        largest_change = 0.0
        largest_value = 0.0
        for turn in range(order.size):
            place = order.size - 1 - turn if backward else turn
            node = u32(order[place])
            begin = u32(bounds[place])
            end = u32(bounds[place + 1])
            if backward:
                change = unsent[node]
                unsent[node] = 0.0
                for i in range(begin, end):
                    unsent[u32(sources[i])] += at(shares, entering[i]) * change
            else:
                change = given[node] - out[node]
                for i in range(begin, end):
                    change += at(shares, entering[i]) * at(out, sources[i])
            out[node] += change
            largest_change = max(largest_change, abs(change))
            largest_value = max(largest_value, abs(out[node]))
        if largest_change <= _SETTLED * largest_value:
            return True
        work = sweep * schedule.size
        if work % POLL_EVERY < schedule.size and interrupted():
            break
    return False


@kernel
def is_self_sustaining(arcs: Array, gains: Array, num_nodes: int, enough: float) -> bool:
    """Whether there is a set of nodes, each of which gains `enough` by arcs from within the set.

    It starts from all nodes, and drops those that gain too little until none does.
    """
    bounds, leaving = group(arcs[SRC], num_nodes)
    totals = np.zeros(num_nodes)
    for arc in range(gains.size):
        totals[arcs[DST, arc]] += gains[arc]
    dropped = empty_ints(num_nodes)
    num_dropped = 0
    for node in range(num_nodes):
        if totals[node] < enough:
            dropped[num_dropped] = node
            num_dropped += 1
    done = 0
    while done < num_dropped:
        node = dropped[done]
        done += 1
        for arc in leaving[bounds[node] : bounds[node + 1]]:
            head = arcs[DST, arc]
            if totals[head] >= enough:
                totals[head] -= gains[arc]
                if totals[head] < enough:
                    dropped[num_dropped] = head
                    num_dropped += 1
    return num_dropped < num_nodes


@kernel
def trace_back(sources: Array, via: Array, node: int) -> Array:
    """The arcs that `via` leads back along from a node, last arc first."""
    path = empty_ints(via.size)
    length = 0
    while via[node] != NO_ARC:
        path[length] = via[node]
        length += 1
        node = sources[via[node]]
    return path[:length]
