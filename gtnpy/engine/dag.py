"""Scores of a graph without cycles, in float64.

A *schedule* is one array. It lists the nodes in topological order, then where the incoming arcs of
each in turn begin, then those arcs' numbers, and then their sources. The last two end in padding.
"""

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, SRC, START, Array
from gtnpy.core.index import at, empty_ints, filled_ints, group_by
from gtnpy.engine.wide import exp_below_one, maximum
from gtnpy.jit.decorators import i64, kernel, routine, u32
from gtnpy.jit.lanes import (
    LANES,
    as_double,
    as_lanes,
    gather,
    if_greater,
    lane_numbers,
    load,
    max_of,
    store,
    sum_of,
)

_NEW, _FINISHED = -1, -2


@routine
def unpack(schedule: Array, nodes: int) -> tuple[Array, Array, Array, Array]:
    arcs = 2 * nodes + 1
    sources = arcs + (schedule.size - arcs) // 2
    return schedule[:nodes], schedule[nodes:arcs], schedule[arcs:sources], schedule[sources:]


@kernel
def make_schedule(arcs: Array, nodes: int, visiting_order: Array, cyclic: bool) -> Array:
    """The schedule, with each node's arcs in the order given. Empty for a cycle, unless `cyclic`."""
    size = arcs.shape[1]
    schedule = empty_ints(2 * nodes + 1 + 2 * (size + LANES))
    order, bounds, numbers, sources = unpack(schedule, nodes)
    starts, entering = group_by(arcs[DST], nodes, visiting_order)
    tails, bounds[0] = arcs[SRC], 0
    for i in range(size, size + LANES):
        numbers[i] = sources[i] = 0

    # Depth first along incoming arcs. Nodes that are numbered in topological order keep it.
    cursors, stack = filled_ints(nodes, _NEW), empty_ints(nodes)
    placed = 0
    for root in range(nodes):
        if cursors[root] != _NEW:
            continue
        cursors[root], stack[0], height = starts[root], root, 1
        while height:
            node = stack[height - 1]
            i, end = cursors[node], starts[node + 1]
            while i < end and at(cursors, at(tails, at(entering, i))) == _FINISHED:
                i += 1
            if i == end:
                to = u32(bounds[placed])
                for k in range(u32(starts[node]), u32(end)):
                    numbers[to], sources[to] = entering[k], at(tails, entering[k])
                    to = u32(to + 1)
                cursors[node], order[placed], bounds[placed + 1] = _FINISHED, node, to
                placed, height = placed + 1, height - 1
                continue
            tail = tails[entering[i]]
            cursors[node] = i + 1
            if cursors[tail] == _NEW:
                cursors[tail], stack[height] = starts[tail], tail
                height += 1
            elif not cyclic:
                return schedule[:0]
    return schedule


@kernel
def total(schedule: Array, node_flags: Array, weights: Array, shares: Array) -> float:
    """The log of the sum over paths, or inf if any weight is NaN or inf.

    `shares` gets each scheduled arc's share of what reaches its node, then after LANES of padding
    the log of what reaches each node, and then each node's share of the sum.
    """
    order, bounds, numbers, sources = unpack(schedule, node_flags.size)
    reached, endings = (
        shares[-2 * node_flags.size : -node_flags.size],
        shares[shares.size - node_flags.size :],
    )
    overall_top, ordinary, lanes = -np.inf, True, lane_numbers(reached)
    for weight in weights:
        ordinary &= weight < np.inf
    for k in range(order.size):
        node, low, high = u32(order[k]), i64(bounds[k]), i64(bounds[k + 1])
        starts = node_flags[node] & START
        if high - low == 1 and not starts:
            reached[node], shares[low] = at(reached, sources[low]) + at(weights, numbers[low]), 1
        else:
            # Lanes past the node's last arc write to shares that are filled in later.
            tops = as_lanes(0.0 if starts else -np.inf, reached)
            for i in range(low, high, LANES):
                score = gather(reached, 0, sources, i) + as_double(gather(weights, 0, numbers, i))
                score = if_greater(high - i, lanes, score, -np.inf)
                store(shares, i, score)
                tops = maximum(score, tops)
            top = max_of(tops)
            mass = np.exp(-top) if starts else 0.0
            for i in range(low, high, LANES):
                part = exp_below_one(load(shares, i) - top)
                store(shares, i, part)
                mass += sum_of(part)
            mass = max(mass, 1.0)  # It is 0 if nothing arrives.
            for i in range(low, high, LANES):
                store(shares, i, load(shares, i) * (1 / mass))
            reached[node] = top + np.log(mass)
        if node_flags[node] & ACCEPT:
            overall_top = max(overall_top, reached[node])
    if not ordinary:
        return np.inf
    mass = 0.0
    for node in range(node_flags.size):
        ends = node_flags[node] & ACCEPT and reached[node] > -np.inf
        endings[node] = np.exp(reached[node] - overall_top) if ends else 0.0
        mass += endings[node]
    for node in range(node_flags.size if mass else 0):
        endings[node] /= mass
    return overall_top + np.log(mass)


@kernel
def posteriors(schedule: Array, nodes: int, shares: Array, seed: float, out: Array) -> None:
    """Writes seed * posterior for each scheduled arc."""
    order, bounds, numbers, sources = unpack(schedule, nodes)
    through = shares[shares.size - nodes :].copy()
    for k in range(nodes - 1, -1, -1):
        node = u32(order[k])
        arrived = through[node]
        for i in range(u32(bounds[k]), u32(bounds[k + 1])):
            flow = shares[i] * arrived
            through[u32(sources[i])] += flow
            out[u32(numbers[i])] = seed * flow


@kernel
def curvature(schedule: Array, nodes: int, shares: Array, costs: Array, out: Array) -> None:
    """Writes how each posterior moves as the weights move along `costs`: see curvature.py."""
    order, bounds, numbers, sources = unpack(schedule, nodes)
    spent, through = np.zeros(nodes), shares[shares.size - nodes :].copy()
    mean = 0.0
    for k, node in enumerate(order):
        for i in range(bounds[k], bounds[k + 1]):
            spent[node] += shares[i] * (spent[sources[i]] + costs[numbers[i]])
        mean += through[node] * spent[node]
    to_come = through * -mean
    for k in range(nodes - 1, -1, -1):
        node = order[k]
        for i in range(bounds[k], bounds[k + 1]):
            flow = shares[i] * through[node]
            onward = shares[i] * to_come[node] + flow * costs[numbers[i]]
            through[sources[i]] += flow
            to_come[sources[i]] += onward
            out[numbers[i]] = onward + flow * spent[sources[i]]


@kernel
def best(schedule: Array, node_flags: Array, weights: Array, path: Array) -> tuple[float, int]:
    """The best score (inf if any weight is NaN or inf), and where its arcs begin in `path`.

    `path` has room for an arc a node, and is filled from its end. Of equal candidates, the lowest
    accept node wins, then starting at a node, then the first arc into it.
    """
    order, bounds, numbers, sources = unpack(schedule, node_flags.size)
    reached, choices = np.empty(node_flags.size), empty_ints(node_flags.size)
    ordinary = True
    for k in range(order.size):
        node = u32(order[k])
        top, choice = 0.0 if node_flags[node] & START else -np.inf, -1
        for i in range(u32(bounds[k]), u32(bounds[k + 1])):
            weight = at(weights, numbers[i])
            ordinary &= weight < np.inf
            score = at(reached, sources[i]) + weight
            choice = i64(i) if score > top else choice
            top = score if score > top else top
        reached[node], choices[node] = top, choice
    top, end = -np.inf, -1
    for candidate in range(node_flags.size):
        if node_flags[candidate] & ACCEPT and reached[candidate] > top:
            top, end = reached[candidate], candidate
    begin = path.size
    while end >= 0 and choices[end] >= 0:
        begin -= 1
        path[begin] = numbers[choices[end]]
        end = sources[choices[end]]
    return top if ordinary else np.inf, begin
