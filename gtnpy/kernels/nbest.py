"""The best paths in order, by A* search with each node's exact best score to come."""

import heapq

import numpy as np

from gtnpy.kernels.gil import interrupted
from gtnpy.kernels.index import (
    ACCEPT,
    DST,
    EPSILON,
    OLABEL,
    SRC,
    START,
    empty_ints,
    filled_ints,
    group,
    mix,
)
from gtnpy.kernels.jit import Array, i64, kernel

_STOP, _POLL_BITS = -1, 18
_EMPTY = 0x2545F4914F6CDD1D  # Any hash will do for the empty string, if it is far from 0.


@kernel
def best_paths(
    arcs: Array, marks: Array, weights: Array, onward: Array, count: int, unique: bool
) -> Array:
    """Each path's arcs and then -1, best first. With `unique`, one path for each output string."""
    nodes = marks.size
    bounds, leaving = group(arcs[SRC], nodes)
    visits, best = filled_ints(nodes + 1, 0), -np.inf
    # Entries are (loss against the best path, minus the step before, the arc, its destination).
    heap = [(0.0, 0, 0, 0) for _ in range(0)]
    steps = [(0, 0, _EMPTY)]  # The step before, the arc, and a hash of the outputs. Step 0 is none.
    seen, endings = {0}, [0 for _ in range(0)]
    for node in range(nodes):
        best = max(best, onward[node]) if marks[node] & START else best
    for node in range(nodes):
        if marks[node] & START and onward[node] > -np.inf:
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
        steps.append((-before, arc, string))
        if node == nodes:
            endings.append(step)
            continue
        if marks[node] & ACCEPT:
            heapq.heappush(heap, (loss + onward[node], -step, _STOP, nodes))
        for i in range(bounds[node], bounds[node + 1]):
            head = i64(arcs[DST, leaving[i]])
            regret = onward[node] - (onward[head] + weights[leaving[i]])
            if regret < np.inf and visits[head] < count:
                heapq.heappush(heap, (loss + max(regret, 0.0), -step, i64(leaving[i]), head))
        if not step & ((1 << _POLL_BITS) - 1) and interrupted():
            return visits[:0]

    found = [0 for _ in range(0)]
    for step in endings[::-1]:
        found.append(_STOP)
        while step:
            step, arc, _ = steps[step]
            if arc >= 0:
                found.append(arc)
    paths = empty_ints(len(found))
    for i, arc in enumerate(found):
        paths[paths.size - 1 - i] = arc
    return paths
