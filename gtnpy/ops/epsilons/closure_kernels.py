"""What each node reaches over epsilon arcs."""

from gtnpy.core.constants import ACCEPT, DST, EPSILON, ILABEL, OLABEL, SRC, Array
from gtnpy.core.index import at, empty_ints, filled_ints, group
from gtnpy.jit.decorators import inline, kernel, u32
from gtnpy.jit.gil import POLL_EVERY, interrupted


@inline
def is_wasteful(num_routes: int, num_exits: int, spare: int) -> bool:
    """Whether the routes outnumber the arcs that they lead to by far."""
    return num_routes - 4 * num_exits > spare


@kernel
def unfold(
    arcs: Array, node_flags: Array, roots: Array, routes: Array, exits: Array, most: int, spare: int
) -> tuple[int, int, int]:
    """Lays out a graph of routes: for each root, its own copy of the epsilon arcs that it reaches.

    Root r begins at node r of that graph, and node len(roots) + r is its acceptance. Columns of
    `routes` are (src, dst, the arc copied or -1), and of `exits` (root, node, a real arc from there).
    Returns the counts of nodes, routes and exits, even past the room for them, until the last
    two add up to more than `most`, or are wasteful.
    """
    bounds, leaving = group(arcs[SRC], node_flags.size)
    owner, copy_of, queue = (
        filled_ints(node_flags.size, -1),
        empty_ints(node_flags.size),
        empty_ints(node_flags.size),
    )
    nodes, num_routes, num_exits = 2 * roots.size, 0, 0
    for r, root in enumerate(roots):
        owner[root], copy_of[root], queue[0], reached, done = r, r, root, 1, 0
        before = num_routes + num_exits
        while done < reached:
            node = u32(queue[done])
            done += 1
            for i in range(bounds[node] - (node_flags[node] & ACCEPT != 0), bounds[node + 1]):
                arc = at(leaving, i) if i >= bounds[node] else -1
                if arc >= 0 and (
                    arcs[ILABEL, u32(arc)] != EPSILON or arcs[OLABEL, u32(arc)] != EPSILON
                ):
                    if num_exits < exits.shape[1]:
                        exits[0, num_exits], exits[1, num_exits] = r, copy_of[node]
                        exits[2, num_exits] = arc
                    num_exits += 1
                    continue
                target = roots.size + r
                if arc >= 0:
                    head = u32(arcs[DST, u32(arc)])
                    if owner[head] != r:
                        owner[head], copy_of[head], queue[reached] = r, nodes, head
                        nodes, reached = nodes + 1, reached + 1
                    target = copy_of[head]
                if num_routes < routes.shape[1]:
                    routes[0, num_routes], routes[1, num_routes] = copy_of[node], target
                    routes[2, num_routes] = arc
                num_routes += 1
        work = num_routes + num_exits
        if work > most or is_wasteful(num_routes, num_exits, spare):
            break
        if work // POLL_EVERY != before // POLL_EVERY and interrupted():
            break
    return nodes, num_routes, num_exits
