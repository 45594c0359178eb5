"""The best routes over removable arcs from one node, the *root*, by Bellman-Ford."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import DST, Array
from gtnpy.core.index import empty_ints, filled_ints, with_room
from gtnpy.jit.decorators import inline, routine, u32
from gtnpy.jit.gil import POLL_EVERY, interrupted
from gtnpy.ops.distances.relaxation import NO_ARC, has_loop, is_better
from gtnpy.ops.epsilons.route_kernels import EMPTY_ROUTE

FINISHED, POSITIVE_CYCLE, WASTEFUL, INTERRUPTED = range(4)  # How a search can end.
UNRECORDED = -2  # A node's route, before its steps are in the forest.
_BREADTH_FIRST_SWEEPS = 4
_UNVISITED = -1
_FINISHED_DEPTH = -1


class Search(NamedTuple):
    """A graph, and the working space that the searches from all its roots share."""

    arcs: Array
    weights: Array
    removable: Array
    bounds: Array  # A node's arcs are leaving[bounds[node] : bounds[node + 1]].
    leaving: Array
    queue: Array  # The nodes that this search has reached, breadth first.
    sorted_queue: Array  # The same in topological order, if that is needed.
    # The rest are indexed by node.
    root_of: Array  # The last root to reach the node, so that a new search need clear nothing.
    best: Array  # The weight of the best route,
    via: Array  # its last arc,
    route: Array  # and its last step.
    scratch: Array


@inline
def _sweep(search: Search, root: int, order: Array, reached: int) -> tuple[int, int, bool]:
    """Relaxes the removable arcs of the nodes in `order`, and adds new nodes to the queue.

    Returns how many nodes are reached now, the work done, and whether an old one has improved.
    """
    improved = False
    work = 0
    done = 0
    while done < reached:
        node = u32(order[done])
        done += 1
        begin = search.bounds[node]
        end = search.bounds[node + 1]
        work += 1 + end - begin
        for i in range(u32(begin), u32(end)):
            arc = u32(search.leaving[i])
            if not search.removable[arc]:
                continue
            head = u32(search.arcs[DST, arc])
            score = search.best[node] + search.weights[arc]
            if search.root_of[head] != root:
                search.root_of[head] = root
                search.route[head] = UNRECORDED
                search.queue[reached] = head
                reached += 1
            elif is_better(score, search.best[head], search.weights[arc]):
                improved = True
            else:
                continue
            search.best[head] = score
            search.via[head] = arc
    return reached, work, improved


@inline
def find_best_routes(search: Search, root: int) -> tuple[int, int, int]:
    """Fills in the queue, `best` and `via`. Returns the outcome, the queue's length and the work."""
    search.queue[0] = root
    search.root_of[root] = root
    search.best[root] = 0.0
    search.via[root] = NO_ARC
    search.route[root] = EMPTY_ROUTE
    reached, work, improved = _sweep(search, root, search.queue, 1)

    # Most searches end there. The others sweep again for as long as a better route turns up.
    num_sweeps = 1
    while improved:
        nodes = search.queue[:reached]
        if has_loop(search.arcs, nodes, search.via, search.scratch):
            return POSITIVE_CYCLE, reached, work
        if num_sweeps == _BREADTH_FIRST_SWEEPS:
            # Breadth-first order can need a sweep for every node.
            _sort_topologically(search, nodes)
        order = search.queue if num_sweeps < _BREADTH_FIRST_SWEEPS else search.sorted_queue
        reached, sweep_work, improved = _sweep(search, root, order, reached)
        num_sweeps += 1
        work += sweep_work
        if work % POLL_EVERY < sweep_work and interrupted():
            return INTERRUPTED, reached, work
    return FINISHED, reached, work


@routine
def _sort_topologically(search: Search, nodes: Array) -> None:
    """Fills in `sorted_queue` depth first, so that only arcs on cycles lead backwards."""
    cursors = search.scratch  # The place in `leaving` of each node's next arc.
    for node in nodes:
        cursors[node] = _UNVISITED
    root = nodes[0]
    cursors[root] = search.bounds[root]
    stack = empty_ints(nodes.size)
    stack[0] = root
    height = 1
    unplaced = nodes.size
    while height:
        node = stack[height - 1]
        if cursors[node] == search.bounds[node + 1]:
            height -= 1
            unplaced -= 1
            search.sorted_queue[unplaced] = node
            continue
        arc = search.leaving[cursors[node]]
        cursors[node] += 1
        head = search.arcs[DST, arc]
        if search.removable[arc] and cursors[head] == _UNVISITED:
            cursors[head] = search.bounds[head]
            stack[height] = head
            height += 1


@routine
def order_by_depth(search: Search, reached: int, lengths: Array) -> None:
    """Puts the queue in the order that a breadth-first walk would have had without shortcuts.

    A removable arc counts as `lengths[arc]` arcs in a row.
    """
    depths = search.scratch
    for k in range(reached):
        depths[search.queue[k]] = np.iinfo(np.int32).max
    root = search.queue[0]
    depths[root] = 0
    # Pairs of a node and the depth at which an arc arrives there, in the order of the walk.
    waiting = filled_ints(2, 0)
    waiting[0] = root
    size = 2
    placed = 0
    while size:
        depth = waiting[1]
        for i in range(1, size, 2):
            depth = min(depth, waiting[i])
        later = empty_ints(size)
        later_size = 0
        for i in range(0, size, 2):
            node = waiting[i]
            if waiting[i + 1] != depths[node]:
                continue  # Another arc has arrived sooner.
            begin = search.bounds[node]
            end = search.bounds[node + 1]
            later = with_room(later, later_size + 2 + 2 * (end - begin))
            if depths[node] > depth:
                later[later_size] = node
                later[later_size + 1] = depths[node]
                later_size += 2
                continue
            search.queue[placed] = node
            placed += 1
            depths[node] = _FINISHED_DEPTH
            for arc in search.leaving[begin:end]:
                head = search.arcs[DST, arc]
                arrival = depth + lengths[arc]
                if search.removable[arc] and arrival <= depths[head]:
                    depths[head] = arrival
                    later[later_size] = head
                    later[later_size + 1] = arrival
                    later_size += 2
        waiting = later
        size = later_size
