"""The n best paths, by A* search with exact distances to acceptance (Mohri and Riley).

A path's *regret* is how far the best accepting path that begins with it falls short of the best of
all. Paths are extended in order of regret, so they reach acceptance best first. An accepting path
ends with one more step, to a *superfinal* node that follows the graph's last.
"""

import heapq
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, EPSILON, OLABEL, SRC, START, Array
from gtnpy.core.index import empty_ints, filled_ints, group, mix
from gtnpy.jit.decorators import i64, kernel, routine
from gtnpy.jit.gil import interrupted

END_OF_PATH = -1
_NO_ARC = -1  # For the step to a start node, and for the step to the superfinal node.
_ROOT = 0  # The step before a path's first.
_EMPTY_STRING_HASH = 0x2545F4914F6CDD1D  # Any number will do, if it is far from 0.
_STEPS_PER_GRAPH = 16  # The graph of a path takes as much memory as this many more steps.
_POLL_STEPS = 1 << 18


class SearchGraph(NamedTuple):
    arcs: Array
    node_flags: Array
    weights: Array
    to_accept: Array  # The weight of the best path from each node to acceptance.


class _Step(NamedTuple):
    """The last step of a path. The steps form a tree."""

    previous: int
    arc: int
    output_hash: int  # Of the path's output string, if the search is for unique ones.
    length: int


class _Extension(NamedTuple):
    """A step that waits in the heap, which orders extensions by their fields in turn."""

    regret: float
    minus_previous: int  # Negated, so that a tie goes to the newest path, which then gets finished.
    arc: int
    node: int


@kernel
def best_paths(graph: SearchGraph, n: int, unique: bool, max_steps: int) -> Array | None:
    """Each path's arcs and then END_OF_PATH, best first. With `unique`, one for each output string.

    None if the search and its paths need the memory of more than `max_steps` steps.
    """
    arcs, node_flags, weights, to_accept = graph
    superfinal = node_flags.size
    bounds, leaving = group(arcs[SRC], superfinal)
    visits = filled_ints(superfinal + 1, 0)
    heap = _start_heap(node_flags, to_accept)
    steps = [_Step(_ROOT, _NO_ARC, _EMPTY_STRING_HASH, 0)]
    last_steps = [0 for _ in range(0)]  # The comprehension gives the empty list a type.
    seen = {0}  # Hashes of a node and an output string that has reached it.
    result_size = 0

    while heap and len(last_steps) < n:
        regret, minus_previous, arc, node = heapq.heappop(heap)
        if visits[node] == n:  # A later path to this node begins none of the n best.
            continue
        previous = steps[-minus_previous]
        output_hash = previous.output_hash
        if unique:
            if arc != _NO_ARC and arcs[OLABEL, arc] != EPSILON:
                output_hash = i64(mix(np.uint64(output_hash) + np.uint64(arcs[OLABEL, arc] + 1)))
            key = i64(mix(np.uint64(output_hash) - np.uint64(node + 1)))
            if key in seen:
                continue
            seen.add(key)

        visits[node] += 1
        step = len(steps)
        steps.append(_Step(-minus_previous, arc, output_hash, previous.length + 1))
        if step + len(heap) + result_size > max_steps:
            return None
        if step % _POLL_STEPS == 0 and interrupted():
            return None
        if node == superfinal:
            result_size += _STEPS_PER_GRAPH + steps[step].length
            last_steps.append(step)
            continue

        if node_flags[node] & ACCEPT:
            heapq.heappush(heap, _Extension(regret + to_accept[node], -step, _NO_ARC, superfinal))
        for i in range(bounds[node], bounds[node + 1]):
            arc = i64(leaving[i])
            dst = i64(arcs[DST, arc])
            # Rounding can make this a little negative. It is inf or NaN for an arc that is no use.
            detour = to_accept[node] - (to_accept[dst] + weights[arc])
            if detour < np.inf and visits[dst] < n:
                heapq.heappush(heap, _Extension(regret + max(detour, 0.0), -step, arc, dst))
    return _trace_back(steps, last_steps)


@routine
def _start_heap(node_flags: Array, to_accept: Array) -> list[_Extension]:
    """A heap of the steps to the start nodes that lead to acceptance."""
    best = -np.inf
    for node in range(node_flags.size):
        if node_flags[node] & START:
            best = max(best, to_accept[node])
    heap = [_Extension(0.0, 0, 0, 0) for _ in range(0)]
    for node in range(node_flags.size):
        if node_flags[node] & START and to_accept[node] > -np.inf:
            heapq.heappush(heap, _Extension(best - to_accept[node], -_ROOT, _NO_ARC, node))
    return heap


@routine
def _trace_back(steps: list[_Step], last_steps: list[int]) -> Array:
    """The arcs of the paths that end in these steps, each followed by END_OF_PATH."""
    size = 0
    for step in last_steps:
        size += steps[step].length - 1  # Two steps have no arc, and the end takes one place.
    paths = empty_ints(size)
    end = 0
    for step in last_steps:
        end += steps[step].length - 1
        position = end - 1
        paths[position] = END_OF_PATH
        while step != _ROOT:
            if steps[step].arc != _NO_ARC:
                position -= 1
                paths[position] = steps[step].arc
            step = steps[step].previous
    return paths
