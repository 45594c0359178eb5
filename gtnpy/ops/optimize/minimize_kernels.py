"""The steps that prepare a graph for minimisation: pushing its outputs and comparing its weights."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import DST, EPSILON, ILABEL, OLABEL, SRC, Array
from gtnpy.core.index import at, empty_ints, filled_ints, group, sort_range
from gtnpy.jit.decorators import i64, inline, kernel, u32
from gtnpy.jit.gil import POLL_EVERY, interrupted

_UNSEEN = -1


@kernel
def repeated_labels(arcs: Array, num_nodes: int) -> Array:
    """The arcs whose node has an earlier arc with the same input label."""
    bounds, leaving = group(arcs[SRC], num_nodes)
    keys = np.empty(leaving.size, np.int64)  # Each is label << 32 | arc.
    for i in range(leaving.size):
        keys[i] = i64(arcs[ILABEL, u32(leaving[i])]) << 32 | leaving[i]
    repeated = leaving  # The keys now hold all that it did, so its memory is free.
    count = 0
    for node in range(num_nodes):
        sort_range(keys, bounds[node], bounds[node + 1])
        for i in range(bounds[node] + 1, bounds[node + 1]):
            if keys[i] >> 32 == keys[i - 1] >> 32:
                repeated[count] = u32(keys[i])
                count += 1
    return repeated[:count]


class _ArcsByNode(NamedTuple):
    """The arcs that leave each node, or those that enter it."""

    bounds: Array
    arcs: Array
    far_ends: Array  # For each arc of the graph, the node at its other end.


class _Stack(NamedTuple):
    nodes: Array
    holds: Array  # 1 for each node that is on the stack.


@kernel
def push_outputs(arcs: Array, fixed: Array) -> None:
    """Moves output labels to earlier arcs that have none, except across the `fixed` nodes.

    A label crosses a node if all the arcs that leave have that label, and all that enter have none.
    """
    num_nodes = fixed.size
    olabels = arcs[OLABEL]
    leaving = _ArcsByNode(*group(arcs[SRC], num_nodes), arcs[DST])
    entering = _ArcsByNode(*group(arcs[DST], num_nodes), arcs[SRC])
    stack = _Stack(empty_ints(num_nodes), filled_ints(num_nodes, 1))
    for node in range(num_nodes):
        stack.nodes[node] = node
    height = num_nodes
    num_visits = 0
    while height:
        num_visits += 1
        if num_visits % (POLL_EVERY // 8) == 0 and interrupted():
            return
        height -= 1
        node = stack.nodes[height]
        stack.holds[node] = 0
        if fixed[node] or leaving.bounds[node] == leaving.bounds[node + 1]:
            continue
        label = i64(olabels[leaving.arcs[leaving.bounds[node]]])
        if (
            label != EPSILON
            and _all_have(olabels, leaving, node, label)
            and _all_have(olabels, entering, node, i64(EPSILON))
        ):
            height = _relabel(olabels, leaving, node, i64(EPSILON), stack, height)
            height = _relabel(olabels, entering, node, label, stack, height)


@inline
def _all_have(olabels: Array, side: _ArcsByNode, node: int, label: int) -> bool:
    i = side.bounds[node]
    while i < side.bounds[node + 1] and olabels[side.arcs[i]] == label:
        i += 1
    return i == side.bounds[node + 1]


@inline
def _relabel(
    olabels: Array, side: _ArcsByNode, node: int, label: int, stack: _Stack, height: int
) -> int:
    """Labels the arcs on one side of a node, stacks their other ends, and returns the new height."""
    for i in range(side.bounds[node], side.bounds[node + 1]):
        arc = side.arcs[i]
        olabels[arc] = label
        neighbour = side.far_ends[arc]
        if not stack.holds[neighbour]:
            stack.holds[neighbour] = 1
            stack.nodes[height] = neighbour
            height += 1
    return height


@kernel
def potentials(arcs: Array, weights: Array, finals: Array) -> Array:
    """For each node, the weight of the shortest string that it accepts. Lower labels win ties.

    Equivalent nodes agree on that string. Unlike the best weight, it exists whatever the cycles.
    The search is breadth first, backwards from the nodes that accept.
    """
    num_nodes = finals.size
    bounds, entering = group(arcs[DST], num_nodes)
    result = finals.copy()
    lengths = filled_ints(num_nodes, _UNSEEN)  # Of each node's string.
    first_labels = filled_ints(num_nodes, _UNSEEN)
    queue = empty_ints(num_nodes)
    num_queued = 0
    for node in range(num_nodes):
        if finals[node] > -np.inf:
            lengths[node] = 0
            queue[num_queued] = node
            num_queued += 1
    num_done = 0
    while num_done < num_queued:
        node = u32(queue[num_done])
        num_done += 1
        for i in range(bounds[node], bounds[node + 1]):
            arc = u32(at(entering, i))
            src = u32(arcs[SRC, arc])
            if lengths[src] == _UNSEEN:
                lengths[src] = lengths[node] + 1
                queue[num_queued] = src
                num_queued += 1
            elif lengths[src] != lengths[node] + 1 or arcs[ILABEL, arc] >= first_labels[src]:
                continue
            first_labels[src] = arcs[ILABEL, arc]
            result[src] = weights[arc] + result[node]
    return result


@kernel
def cluster_floors(sorted_weights: Array, delta: float) -> Array:
    """The lowest of each run of sorted weights that spans at most `delta`. It reuses their array.

    Rounding would part any two close weights that lie on either side of a multiple of `delta`. This
    parts them only where other weights lie just below them.
    """
    floors = sorted_weights
    count = 0
    for weight in sorted_weights:
        if count == 0 or weight > floors[count - 1] + delta:
            floors[count] = weight
            count += 1
    return floors[:count]
