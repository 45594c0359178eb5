"""Bypassing the arcs with given labels, by the best route over them.

Routes are kept as a forest: step k takes arc `steps[k, 1]` after step `steps[k, 0]`, or first if
that is -1. A step always comes later than the one before it.
"""

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.index import at, empty_ints, filled_ints, group_by, with_room
from gtnpy.jit.decorators import i64, inline, kernel, routine, u32
from gtnpy.jit.gil import POLL_EVERY, interrupted

POSITIVE_CYCLE = -1
WASTEFUL = -2
_BREADTH_FIRST_SWEEPS = 4
_UNSET = -2


@inline
def is_better(score: float, best: float, weight: float) -> bool:
    """Whether a route, whose last arc has `weight`, gains more than rounding could. NaN wins."""
    if score != score or score == np.inf:
        return best == best and best != score
    return score - best > 1e-14 * abs(score) + 1e-14 * abs(weight)


@routine
def has_loop(arcs: Array, visited: Array, via: Array, stamps: Array) -> bool:
    """Whether following each node's arc `via` backwards ever comes round."""
    for node in visited:
        stamps[node] = -1
    for origin in visited:
        node = origin
        while stamps[node] < 0 and via[node] >= 0:
            stamps[node], node = origin, arcs[SRC, via[node]]
        if stamps[node] == origin:
            return True
    return False


@inline
def _route_to(
    node: int, arcs: Array, via: Array, step_of: Array, stack: Array, steps: Array, count: int
) -> int:
    """Adds the steps to `node` that are not there yet. Returns the new count."""
    height = 0
    while at(step_of, node) == _UNSET:
        stack[height], node = node, arcs[SRC, at(via, node)]
        height += 1
    for k in range(height - 1, -1, -1):
        if count < len(steps):
            steps[count, 0], steps[count, 1] = step_of[node], via[stack[k]]
        node = stack[k]
        step_of[node] = count
        count += 1
    return count


@routine
def _sort_topologically(
    heads: Array,
    followed: Array,
    bounds: Array,
    leaving: Array,
    visited: Array,
    cursors: Array,
    order: Array,
) -> None:
    """Lists `visited`, which its first node reaches, so that only arcs on cycles lead backwards."""
    for node in visited:
        cursors[node] = -1  # Later, the place in `leaving` of its next arc.
    stack = empty_ints(visited.size)
    stack[0] = visited[0]
    cursors[visited[0]] = bounds[visited[0]]
    height = 1
    unplaced = visited.size
    while height:
        node = stack[height - 1]
        if cursors[node] == bounds[node + 1]:
            height -= 1
            unplaced -= 1
            order[unplaced] = node
            continue
        arc = leaving[cursors[node]]
        cursors[node] += 1
        if followed[arc] and cursors[heads[arc]] < 0:
            cursors[heads[arc]] = bounds[heads[arc]]
            stack[height] = heads[arc]
            height += 1


@routine
def _order_by_depth(
    heads: Array, lengths: Array, bounds: Array, leaving: Array, visited: Array, depths: Array
) -> None:
    """Reorders `visited` as a breadth-first walk from its first node would, without the shortcuts.

    An arc counts as `lengths[arc]` arcs in a row, and 0 means that it is not followed.
    """
    done = -1  # The depth of a node that has had its turn.
    for node in visited:
        depths[node] = np.iinfo(np.int32).max
    # Pairs of a node and the depth at which an arc arrives there, in the order of the walk.
    waiting = filled_ints(2, 0)
    waiting[0] = visited[0]
    depths[visited[0]] = 0
    size = 2
    count = 0
    while size:
        depth = waiting[1]
        for i in range(1, size, 2):
            depth = min(depth, waiting[i])
        later = empty_ints(size)
        filled = 0
        for i in range(0, size, 2):
            node = waiting[i]
            if waiting[i + 1] != depths[node]:
                continue
            later = with_room(later, filled + 2 + 2 * (bounds[node + 1] - bounds[node]))
            if depths[node] > depth:
                later[filled] = node
                later[filled + 1] = depths[node]
                filled += 2
                continue
            visited[count] = node
            count += 1
            depths[node] = done
            for arc in leaving[bounds[node] : bounds[node + 1]]:
                if lengths[arc] and depth + lengths[arc] <= depths[heads[arc]]:
                    depths[heads[arc]] = depth + lengths[arc]
                    later[filled] = heads[arc]
                    later[filled + 1] = depth + lengths[arc]
                    filled += 2
        waiting = later
        size = filled


@kernel
def bypass(
    arcs: Array,
    node_flags: Array,
    visiting_order: Array,
    weights: Array,
    ilabel: int,
    olabel: int,
    lengths: Array,
    survivors: Array,
    found: Array,
    steps: Array,
    most: int,
    spare: int,
) -> tuple[int, int, int]:
    """Returns how many survivors, arcs and steps there are, even past the room for the last two.

    It stops counting once either of those is above `most`, and gives WASTEFUL once its work is
    `spare` more than the arcs explain. If the graph has shortcuts, `lengths` has each removable
    arc's length, and 0 for the others.
    Rows of `survivors` are (marks, last step to acceptance), and columns of `found` are
    (src, dst, ilabel, olabel, the arc it copies, last step before that).
    """
    nodes = node_flags.size
    bounds, leaving = group_by(arcs[SRC], nodes, visiting_order)
    removable, numbers = np.empty(arcs.shape[1], np.bool_), filled_ints(nodes, -1)
    for arc in range(removable.size):
        removable[arc] = (arcs[ILABEL, arc] == ilabel) & (arcs[OLABEL, arc] == olabel)
        if not removable[arc]:
            numbers[u32(arcs[DST, arc])] = 0
    kept = 0
    for node in range(nodes):
        if numbers[node] == 0 or node_flags[node] & START:
            numbers[node] = kept
            kept += 1

    owner, queue, via = filled_ints(nodes, -1), empty_ints(nodes), empty_ints(nodes)
    step_of, scratch, best = empty_ints(nodes), empty_ints(nodes), np.empty(nodes)
    order = empty_ints(nodes)
    size = count = work = polled = 0
    for root in range(nodes):
        if numbers[root] < 0:
            continue
        owner[root], queue[0], via[root], best[root], step_of[root] = root, root, -1, 0.0, -1
        reached, changed = 1, True
        sweeps = 0
        while changed:  # Breadth first, and again for as long as a better route turns up.
            if sweeps == _BREADTH_FIRST_SWEEPS:  # That order can need a sweep for every node.
                visited = queue[:reached]
                _sort_topologically(arcs[DST], removable, bounds, leaving, visited, scratch, order)
            is_sorted = sweeps >= _BREADTH_FIRST_SWEEPS
            sweeps += 1
            changed = False
            done = 0
            while done < reached:
                node = u32(order[done] if is_sorted else queue[done])
                done += 1
                work += 1 + bounds[node + 1] - bounds[node]
                for i in range(u32(bounds[node]), u32(bounds[node + 1])):
                    arc = u32(leaving[i])
                    if removable[arc]:
                        head, score = u32(arcs[DST, arc]), best[node] + weights[arc]
                        if owner[head] != root:
                            owner[head], queue[reached], step_of[head] = root, head, _UNSET
                            best[head], via[head] = score, arc
                            reached += 1
                        elif is_better(score, best[head], weights[arc]):
                            best[head], via[head], changed = score, arc, True
            if changed and has_loop(arcs, queue[:reached], via, scratch):
                return POSITIVE_CYCLE, 0, 0
            if work > polled + POLL_EVERY:
                polled = work
                if interrupted():
                    return 0, 0, 0
        if lengths.size and reached > 2:
            _order_by_depth(arcs[DST], lengths, bounds, leaving, queue[:reached], scratch)

        ending = -1
        for k in range(reached):
            node = u32(queue[k])
            if node_flags[node] & ACCEPT and (
                ending < 0 or is_better(best[node], best[ending], 0.0)
            ):
                ending = i64(node)
            for i in range(u32(bounds[node]), u32(bounds[node + 1])):
                arc = u32(leaving[i])
                if not removable[arc]:
                    count = _route_to(i64(node), arcs, via, step_of, scratch, steps, count)
                    if size < found.shape[1]:
                        found[SRC, size] = numbers[root]
                        found[DST, size] = at(numbers, arcs[DST, arc])
                        found[ILABEL, size] = arcs[ILABEL, arc]
                        found[OLABEL, size] = arcs[OLABEL, arc]
                        found[4, size], found[5, size] = arc, step_of[node]
                    size += 1
        survivors[numbers[root], 0], survivors[numbers[root], 1] = node_flags[root] & START, -1
        if ending >= 0:
            count = _route_to(ending, arcs, via, step_of, scratch, steps, count)
            survivors[numbers[root], 0] |= ACCEPT
            survivors[numbers[root], 1] = step_of[ending]
        if work - 8 * size > spare:
            return WASTEFUL, 0, 0
        if max(size, count) > most:
            break
    return kept, size, count


@kernel
def route_weights(steps: Array, weights: Array, out: Array) -> None:
    """The weight of the route that ends with each step, then a 0 for step -1."""
    out[len(steps)] = 0
    for k in range(len(steps)):
        out[k] = out[steps[k, 0]] + weights[steps[k, 1]]


@kernel
def route_gradients(steps: Array, ends: Array, out: Array) -> None:
    """The transpose of `route_weights`: adds into `out`, and uses up `ends`."""
    for k in range(len(steps) - 1, -1, -1):
        ends[steps[k, 0]] += ends[k]
        out[steps[k, 1]] += ends[k]
