"""Kernels for a graph that is built and has no cycles, in float64.

A *schedule* lists the nodes in topological order, each with its incoming arcs. It travels as one
int32 array, which `unpack` cuts up.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, SRC, START, Array
from gtnpy.core.index import at, empty_ints, filled_ints, group_by
from gtnpy.engine.kernels.wide import exp_below_one
from gtnpy.jit.decorators import i64, inline, kernel, routine, u32
from gtnpy.jit.lanes import (
    LANES,
    as_double,
    as_lanes,
    gather,
    if_greater,
    lane_numbers,
    load,
    max_of,
    maximum,
    store,
    sum_of,
)
from gtnpy.jit.spans import span

# For a node's cursor in the search:
_NEW = -1
_FINISHED = -2


class Schedule(NamedTuple):
    order: Array
    bounds: Array  # Node order[k] has the arcs from bounds[k] to bounds[k + 1] in the next two.
    arcs: Array  # Like the sources, these end in LANES of padding.
    sources: Array


class _Shares(NamedTuple):
    """What `total` leaves for the derivatives."""

    arcs: Array  # Each scheduled arc's share of what reaches its node.
    reached: Array  # The log of what reaches each node.
    endings: Array  # The share of the total that ends at each node.


@routine
def unpack(packed: Array, num_nodes: int) -> Schedule:
    arcs = 2 * num_nodes + 1
    sources = arcs + (packed.size - arcs) // 2
    return Schedule(
        packed[:num_nodes], packed[num_nodes:arcs], packed[arcs:sources], packed[sources:]
    )


@inline
def _spans(packed: Array, num_nodes: int) -> Schedule:
    """`unpack`, for kernels that must also be quick on tiny graphs."""
    start = 2 * num_nodes + 1
    size = (packed.size - start) // 2
    return Schedule(
        span(packed, 0, num_nodes),
        span(packed, num_nodes, num_nodes + 1),
        span(packed, start, size),
        span(packed, start + size, size),
    )


def shares_size(num_arcs: int, num_nodes: int) -> int:
    return num_arcs + LANES + 2 * num_nodes


@inline
def unpack_shares(shares: Array, num_nodes: int) -> _Shares:
    size = shares.size - 2 * num_nodes
    by_arc = span(shares, 0, size)
    return _Shares(by_arc, span(shares, size, num_nodes), span(shares, size + num_nodes, num_nodes))


@inline
def _sort(
    arcs: Array, starts: Array, entering: Array, cyclic: bool, packed: Array, work: Array
) -> bool:
    """Depth first along incoming arcs, so nodes that are in topological order keep it."""
    num_nodes = work.size // 2
    schedule = _spans(packed, num_nodes)
    tails = span(arcs, SRC * arcs.shape[1], arcs.shape[1])
    cursors = span(work, 0, num_nodes)
    stack = span(work, num_nodes, num_nodes)
    placed = 0
    written = 0
    for root in range(num_nodes):
        if cursors[root] != _NEW:
            continue
        cursors[root] = starts[root]
        stack[0] = root
        height = 1
        while height:
            node = stack[height - 1]
            cursor = cursors[node]
            end = at(starts, node + 1)
            while cursor < end and cursors[tails[at(entering, cursor)]] == _FINISHED:
                cursor += 1
            if cursor == end:
                for place in range(u32(at(starts, node)), u32(end)):
                    schedule.arcs[written] = entering[place]
                    schedule.sources[written] = tails[entering[place]]
                    written += 1
                cursors[node] = _FINISHED
                schedule.order[placed] = node
                placed += 1
                schedule.bounds[placed] = written
                height -= 1
                continue
            tail = tails[at(entering, cursor)]
            cursors[node] = cursor + 1
            if cursors[tail] == _NEW:
                cursors[tail] = at(starts, tail)
                stack[height] = tail
                height += 1
            elif not cyclic:
                return False
    schedule.bounds[0] = 0
    for place in range(written, written + LANES):
        schedule.arcs[place] = 0
        schedule.sources[place] = 0
    return True


@kernel
def make_schedule(arcs: Array, num_nodes: int, visiting_order: Array, cyclic: bool) -> Array:
    """The schedule, with each node's arcs in the order given. Empty for a cycle, unless `cyclic`."""
    packed = empty_ints(2 * num_nodes + 1 + 2 * (arcs.shape[1] + LANES))
    starts, entering = group_by(arcs[DST], num_nodes, visiting_order)
    if _sort(arcs, starts, entering, cyclic, packed, filled_ints(2 * num_nodes, i64(_NEW))):
        return packed
    return empty_ints(i64(0))


@inline
def _sum_arcs(
    schedule: Schedule, first: int, end: int, is_start: bool, weights: Array, shares: _Shares
) -> float:
    """The log of what reaches a node. Lanes past its last arc write to shares that come later."""
    tops = as_lanes(0.0 if is_start else -np.inf, shares.arcs)
    for place in range(first, end, LANES):
        weight = as_double(gather(weights, schedule.arcs, place))
        score = gather(shares.reached, schedule.sources, place) + weight
        score = if_greater(end - place, lane_numbers(tops), score, -np.inf)
        store(shares.arcs, place, score)
        tops = maximum(score, tops)
    top = max_of(tops)
    mass = np.exp(-top) if is_start else 0.0
    for place in range(first, end, LANES):
        part = exp_below_one(load(shares.arcs, place) - top)
        store(shares.arcs, place, part)
        mass += sum_of(part)
    mass = max(mass, 1.0)  # It is 0 if nothing arrives.
    for place in range(first, end, LANES):
        store(shares.arcs, place, load(shares.arcs, place) * (1 / mass))
    return top + np.log(mass)


@inline
def _sum_endings(node_flags: Array, shares: _Shares) -> float:
    top = -np.inf
    for node in range(node_flags.size):
        if node_flags[node] & ACCEPT:
            top = max(top, shares.reached[node])
    mass = 0.0
    for node in range(node_flags.size):
        ends = node_flags[node] & ACCEPT and shares.reached[node] > -np.inf
        shares.endings[node] = np.exp(shares.reached[node] - top) if ends else 0.0
        mass += shares.endings[node]
    if mass:
        for node in range(node_flags.size):
            shares.endings[node] /= mass
    return top + np.log(mass)


@kernel
def total(packed: Array, node_flags: Array, weights: Array, memory: Array) -> float:
    """The log of the sum over paths, or inf if any weight is NaN or inf. It fills in `shares_size`."""
    is_finite = True
    for arc in range(weights.size):
        is_finite &= weights[arc] < np.inf
    schedule = _spans(packed, node_flags.size)
    shares = unpack_shares(memory, node_flags.size)
    for rank in range(node_flags.size):
        node = u32(schedule.order[rank])
        first = i64(schedule.bounds[rank])
        end = i64(schedule.bounds[rank + 1])
        is_start = node_flags[node] & START != 0
        if end - first == 1 and not is_start:
            weight = at(weights, schedule.arcs[first])
            shares.reached[node] = shares.reached[schedule.sources[first]] + weight
            shares.arcs[first] = 1
        else:
            shares.reached[node] = _sum_arcs(schedule, first, end, is_start, weights, shares)
    return _sum_endings(node_flags, shares) if is_finite else np.inf


@routine
def _endings(shares: _Shares) -> Array:
    result = np.empty(shares.endings.size, np.float64)
    for node in range(result.size):
        result[node] = shares.endings[node]
    return result


@kernel
def posteriors(packed: Array, num_nodes: int, memory: Array, seed: float, out: Array) -> None:
    """Writes seed * posterior for each scheduled arc."""
    schedule = _spans(packed, num_nodes)
    shares = unpack_shares(memory, num_nodes)
    through = _endings(shares)  # Becomes each node's posterior.
    for rank in range(num_nodes - 1, -1, -1):
        posterior = at(through, schedule.order[rank])
        for place in range(schedule.bounds[rank], schedule.bounds[rank + 1]):
            flow = shares.arcs[place] * posterior
            through[u32(schedule.sources[place])] += flow
            out[u32(schedule.arcs[place])] = seed * flow


@kernel
def hvp(packed: Array, num_nodes: int, memory: Array, costs: Array, out: Array) -> None:
    """Writes how each posterior moves as the weights move along `costs`: see hvp.py."""
    order, bounds, arcs, sources = _spans(packed, num_nodes)
    shares = unpack_shares(memory, num_nodes)
    through = _endings(shares)
    spent = np.empty(num_nodes, np.float64)  # The mean cost of reaching each node.
    mean = 0.0
    for rank in range(num_nodes):
        node = order[rank]
        spent[node] = 0
        for place in range(bounds[rank], bounds[rank + 1]):
            spent[node] += shares.arcs[place] * (spent[sources[place]] + costs[arcs[place]])
        mean += through[node] * spent[node]

    to_come = _endings(shares)  # Each node's posterior, times (mean cost to come - mean total).
    for node in range(num_nodes):
        to_come[node] *= -mean
    for rank in range(num_nodes - 1, -1, -1):
        node = order[rank]
        for place in range(bounds[rank], bounds[rank + 1]):
            flow = shares.arcs[place] * through[node]
            onward = shares.arcs[place] * to_come[node] + flow * costs[arcs[place]]
            through[sources[place]] += flow
            to_come[sources[place]] += onward
            out[arcs[place]] = onward + flow * spent[sources[place]]


@kernel
def best(packed: Array, node_flags: Array, weights: Array, path: Array) -> tuple[float, int]:
    """The best score (inf if any weight is NaN or inf), and where its arcs begin in `path`.

    `path` has room for an arc a node, and is filled from its end. Of equal candidates, the lowest
    accept node wins, then starting at a node, then the first arc into it.
    """
    num_nodes = node_flags.size
    schedule = _spans(packed, num_nodes)
    reached = np.empty(num_nodes, np.float64)
    choices = empty_ints(num_nodes)
    is_finite = True
    for rank in range(num_nodes):
        node = u32(schedule.order[rank])
        top = 0.0 if node_flags[node] & START else -np.inf
        choice = -1
        for place in range(i64(schedule.bounds[rank]), i64(schedule.bounds[rank + 1])):
            weight = at(weights, schedule.arcs[place])
            is_finite &= weight < np.inf
            score = at(reached, schedule.sources[place]) + weight
            choice = place if score > top else choice
            top = score if score > top else top
        reached[node] = top
        choices[node] = choice

    top = -np.inf
    last = -1
    for candidate in range(num_nodes):
        if node_flags[candidate] & ACCEPT and reached[candidate] > top:
            top = reached[candidate]
            last = candidate
    start = path.size
    while last >= 0 and choices[last] >= 0:
        start -= 1
        path[start] = schedule.arcs[choices[last]]
        last = schedule.sources[choices[last]]
    return top if is_finite else np.inf, start
