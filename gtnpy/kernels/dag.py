"""Scores of a graph without cycles, in float64.

A *schedule* is one array. It lists the nodes in topological order, then where each node's incoming
arcs begin, then for each of those arcs its number and its source.
"""

import numpy as np

from gtnpy.kernels.index import ACCEPT, DST, SRC, START, at, empty_ints, filled_ints, group_by
from gtnpy.kernels.jit import Array, i64, kernel, routine, u32

_NEW, _FINISHED = -1, -2


@routine
def unpack(schedule: Array, nodes: int) -> tuple[Array, Array, Array, Array]:
    arcs = 2 * nodes + 1
    sources = arcs + (schedule.size - arcs) // 2
    return schedule[:nodes], schedule[nodes:arcs], schedule[arcs:sources], schedule[sources:]


@kernel
def make_schedule(arcs: Array, nodes: int, visiting_order: Array) -> Array:
    """The schedule, with each node's arcs in the order given. Empty if there is a cycle."""
    size = arcs.shape[1]
    schedule = empty_ints(2 * nodes + 1 + 2 * size)
    order, bounds, numbers, sources = unpack(schedule, nodes)
    starts, entering = group_by(arcs[DST], nodes, visiting_order)
    for node in range(nodes + 1):
        bounds[node] = starts[node]
    for i in range(size):
        numbers[i], sources[i] = entering[i], arcs[SRC, u32(entering[i])]

    # Depth first along incoming arcs. Nodes that are numbered in topological order keep it.
    cursors, stack = filled_ints(nodes, _NEW), empty_ints(nodes)
    placed = 0
    for root in range(nodes):
        if cursors[root] != _NEW:
            continue
        cursors[root], stack[0], height = bounds[root], root, 1
        while height:
            node = stack[height - 1]
            i, end = cursors[node], bounds[node + 1]
            while i < end and at(cursors, at(sources, i)) == _FINISHED:
                i += 1
            if i == end:
                cursors[node], order[placed] = _FINISHED, node
                placed, height = placed + 1, height - 1
            elif cursors[sources[i]] == _NEW:
                cursors[node], cursors[sources[i]] = i, bounds[sources[i]]
                stack[height] = sources[i]
                height += 1
            else:
                return schedule[:0]
    return schedule


@kernel
def total(schedule: Array, marks: Array, weights: Array, shares: Array) -> float:
    """The log of the sum over paths, or inf if any weight is NaN or inf.

    `shares` gets each scheduled arc's share of what reaches its node, then each node's of the sum.
    """
    order, bounds, numbers, sources = unpack(schedule, marks.size)
    reached, endings = np.empty(marks.size), shares[shares.size - marks.size :]
    overall_top, ordinary = -np.inf, True
    for k in range(order.size):
        node = u32(order[k])
        low, high = u32(bounds[node]), u32(bounds[node + 1])
        own = 0.0 if marks[node] & START else -np.inf
        top = own
        for i in range(low, high):
            weight = at(weights, numbers[i])
            ordinary &= weight < np.inf
            shares[i] = at(reached, sources[i]) + weight
            top = max(top, shares[i])
        mass, inverse = 1.0, 0.0
        if top > -np.inf:
            mass = np.exp(-top) if own == 0 else 0.0
            for i in range(low, high):
                shares[i] = np.exp(shares[i] - top) if shares[i] < top else 1.0
                mass += shares[i]
            inverse = 1 / mass
        for i in range(low, high):
            shares[i] = shares[i] * inverse if inverse else 0.0
        reached[node] = top + np.log(mass)
        if marks[node] & ACCEPT:
            overall_top = max(overall_top, reached[node])
    if not ordinary:
        return np.inf
    mass = 0.0
    for node in range(marks.size):
        ends = marks[node] & ACCEPT and reached[node] > -np.inf
        endings[node] = np.exp(reached[node] - overall_top) if ends else 0.0
        mass += endings[node]
    for node in range(marks.size if mass else 0):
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
        for i in range(u32(bounds[node]), u32(bounds[node + 1])):
            flow = shares[i] * arrived
            through[u32(sources[i])] += flow
            out[u32(numbers[i])] = seed * flow


@kernel
def curvature(schedule: Array, nodes: int, shares: Array, costs: Array, out: Array) -> None:
    """Writes how each posterior moves as the weights move along `costs`: see curvature.py."""
    order, bounds, numbers, sources = unpack(schedule, nodes)
    spent, through = np.zeros(nodes), shares[shares.size - nodes :].copy()
    mean = 0.0
    for node in order:
        for i in range(bounds[node], bounds[node + 1]):
            spent[node] += shares[i] * (spent[sources[i]] + costs[numbers[i]])
        mean += through[node] * spent[node]
    to_come = through * -mean
    for node in order[::-1]:
        for i in range(bounds[node], bounds[node + 1]):
            flow = shares[i] * through[node]
            onward = shares[i] * to_come[node] + flow * costs[numbers[i]]
            through[sources[i]] += flow
            to_come[sources[i]] += onward
            out[numbers[i]] = onward + flow * spent[sources[i]]


@kernel
def best(schedule: Array, marks: Array, weights: Array, path: Array) -> tuple[float, int]:
    """The best score (inf if any weight is NaN or inf), and where its arcs begin in `path`.

    `path` has room for an arc a node, and is filled from its end. Of equal candidates, the lowest
    accept node wins, then starting at a node, then the first arc into it.
    """
    order, bounds, numbers, sources = unpack(schedule, marks.size)
    reached, choices = np.empty(marks.size), empty_ints(marks.size)
    ordinary = True
    for k in range(order.size):
        node = u32(order[k])
        top, choice = 0.0 if marks[node] & START else -np.inf, -1
        for i in range(u32(bounds[node]), u32(bounds[node + 1])):
            weight = at(weights, numbers[i])
            ordinary &= weight < np.inf
            score = at(reached, sources[i]) + weight
            choice = i64(i) if score > top else choice
            top = score if score > top else top
        reached[node], choices[node] = top, choice
    top, end = -np.inf, -1
    for candidate in range(marks.size):
        if marks[candidate] & ACCEPT and reached[candidate] > top:
            top, end = reached[candidate], candidate
    begin = path.size
    while end >= 0 and choices[end] >= 0:
        begin -= 1
        path[begin] = numbers[choices[end]]
        end = sources[choices[end]]
    return top if ordinary else np.inf, begin
