"""The best paths in order, by A* search with each node's exact best score to come."""

import heapq

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, EPSILON, OLABEL, SRC, START, Array
from gtnpy.core.index import empty_ints, filled_ints, group, mix
from gtnpy.jit.decorators import i64, kernel
from gtnpy.jit.gil import interrupted

_STOP, TOO_MANY, _POLL_BITS = -1, -2, 18
_PATH_COST = 16  # A graph takes as much memory as this many steps.
_EMPTY = 0x2545F4914F6CDD1D  # Any hash will do for the empty string, if it is far from 0.


@kernel
def best_paths(
    arcs: Array,
    node_flags: Array,
    weights: Array,
    onward: Array,
    count: int,
    unique: bool,
    most: int,
) -> Array:
    """Each path's arcs and then -1, best first. With `unique`, one path for each output string.

    The result is just TOO_MANY if the search and its paths need more than `most` steps.
    """
    nodes = node_flags.size
    bounds, leaving = group(arcs[SRC], nodes)
    visits, best = filled_ints(nodes + 1, 0), -np.inf
    # Entries are (loss against the best path, minus the step before, the arc, its destination).
    heap = [(0.0, 0, 0, 0) for _ in range(0)]
    # The step before, the arc, a hash of the outputs, and the length so far. Step 0 is none.
    steps, written = [(0, 0, _EMPTY, 0)], 0
    seen, endings = {0}, [0 for _ in range(0)]
    for node in range(nodes):
        best = max(best, onward[node]) if node_flags[node] & START else best
    for node in range(nodes):
        if node_flags[node] & START and onward[node] > -np.inf:
            heapq.heappush(heap, (best - onward[node], 0, _STOP, node))

    while heap and len(endings) < count:
        loss, before, arc, node = heapq.heappop(heap)
        if visits[node] == count:  # A later way here is in none of the best paths.
            continue
        string = steps[-before][2]
        if unique:
            if arc >= 0 and arcs[OLABEL, arc] != EPSILON:
                string = i64(mix(np.uint64(string) + np.uint64(arcs[OLABEL, arc] + 1)))
            key = i64(mix(np.uint64(string) - np.uint64(node + 1)))
            if key in seen:
                continue
            seen.add(key)
        visits[node] += 1
        step = len(steps)
        steps.append((-before, arc, string, steps[-before][3] + 1))
        if step + len(heap) + written > most:
            return filled_ints(1, TOO_MANY)
        if not step & ((1 << _POLL_BITS) - 1) and interrupted():
            return visits[:0]
        if node == nodes:
            written += _PATH_COST + steps[step][3]
            endings.append(step)
            continue
        if node_flags[node] & ACCEPT:
            heapq.heappush(heap, (loss + onward[node], -step, _STOP, nodes))
        for i in range(bounds[node], bounds[node + 1]):
            head = i64(arcs[DST, leaving[i]])
            regret = onward[node] - (onward[head] + weights[leaving[i]])
            if regret < np.inf and visits[head] < count:
                heapq.heappush(heap, (loss + max(regret, 0.0), -step, i64(leaving[i]), head))

    found = [0 for _ in range(0)]
    for step in endings[::-1]:
        found.append(_STOP)
        while step:
            step, arc, _, _ = steps[step]
            if arc >= 0:
                found.append(arc)
    paths = empty_ints(len(found))
    for i, arc in enumerate(found):
        paths[paths.size - 1 - i] = arc
    return paths
