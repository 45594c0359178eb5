"""Lays out each node's epsilon closure: what it reaches over epsilon arcs.

The *graph of routes* has, for each root, its own copy of the nodes and epsilon arcs that the root
reaches. One shortest-distance pass over it then weighs the routes from all roots at once. Root r
begins at node r of that graph, and its routes to acceptance end at node len(roots) + r.

An *exit* is an arc, other than an epsilon arc, that leaves a node which a root reaches.
"""

from typing import NamedTuple

from gtnpy.core.constants import ACCEPT, DST, EPSILON, ILABEL, OLABEL, SRC, Array
from gtnpy.core.index import empty_ints, filled_ints, group
from gtnpy.jit.decorators import i64, inline, kernel, u32
from gtnpy.jit.gil import POLL_EVERY, interrupted

# A link is an arc of the graph of routes. Its rows are SRC, DST and the arc that it copies.
LINK_ARC = 2
NO_ARC = -1  # What a link to acceptance copies.
# An exit's rows are its root, its source in the graph of routes, and the arc itself.
EXIT_ROOT, EXIT_NODE, EXIT_ARC = range(3)
_LINKS_FOR_AN_EXIT = 4  # Each exit justifies this many.


class _Walk(NamedTuple):
    """A graph, and the working space that the walks from all its roots share."""

    arcs: Array
    node_flags: Array
    bounds: Array  # A node's arcs are leaving[bounds[node] : bounds[node + 1]].
    leaving: Array
    queue: Array
    root_of: Array  # The last root to reach each node, so that a new walk need clear nothing.
    copy_of: Array  # That root's copy of each node.


class _Counts(NamedTuple):
    nodes: int
    links: int
    exits: int


@inline
def is_wasteful(num_links: int, num_exits: int, spare: int) -> bool:
    """Whether the links outnumber the arcs that they lead to by far."""
    return num_links - _LINKS_FOR_AN_EXIT * num_exits > spare


@inline
def _append(table: Array, count: int, first: int, second: int, third: int) -> int:
    """Writes one more column, if there is room. Returns the new count either way."""
    if count < table.shape[1]:
        table[0, count] = first
        table[1, count] = second
        table[2, count] = third
    return count + 1


@inline
def _unfold_root(
    walk: _Walk, roots: Array, root: int, links: Array, exits: Array, counts: _Counts
) -> _Counts:
    """Copies what the node `roots[root]` reaches, breadth first."""
    num_nodes, num_links, num_exits = counts
    origin = roots[root]
    walk.root_of[origin] = root
    walk.copy_of[origin] = root
    walk.queue[0] = origin
    reached = 1
    done = 0
    while done < reached:
        node = u32(walk.queue[done])
        done += 1
        copy = i64(walk.copy_of[node])
        if walk.node_flags[node] & ACCEPT:
            num_links = _append(links, num_links, copy, roots.size + root, NO_ARC)
        for i in range(u32(walk.bounds[node]), u32(walk.bounds[node + 1])):
            arc = u32(walk.leaving[i])
            if walk.arcs[ILABEL, arc] != EPSILON or walk.arcs[OLABEL, arc] != EPSILON:
                num_exits = _append(exits, num_exits, root, copy, i64(arc))
                continue
            head = u32(walk.arcs[DST, arc])
            if walk.root_of[head] != root:
                walk.root_of[head] = root
                walk.copy_of[head] = num_nodes
                num_nodes += 1
                walk.queue[reached] = head
                reached += 1
            num_links = _append(links, num_links, copy, i64(walk.copy_of[head]), i64(arc))
    return _Counts(num_nodes, num_links, num_exits)


@kernel
def unfold(
    arcs: Array, node_flags: Array, roots: Array, links: Array, exits: Array, most: int, spare: int
) -> tuple[int, int, int]:
    """Fills in `links` and `exits`. Returns how many nodes, links and exits there are.

    It goes on counting when it has no room, until links and exits add up to more than `most`, or
    are wasteful.
    """
    bounds, leaving = group(arcs[SRC], node_flags.size)
    walk = _Walk(
        arcs=arcs,
        node_flags=node_flags,
        bounds=bounds,
        leaving=leaving,
        queue=empty_ints(node_flags.size),
        root_of=filled_ints(node_flags.size, -1),
        copy_of=empty_ints(node_flags.size),
    )
    counts = _Counts(2 * roots.size, 0, 0)
    next_poll = POLL_EVERY
    for root in range(roots.size):
        counts = _unfold_root(walk, roots, root, links, exits, counts)
        work = counts.links + counts.exits
        if work > most or is_wasteful(counts.links, counts.exits, spare):
            break
        if work > next_poll:
            next_poll = work + POLL_EVERY
            if interrupted():
                break
    return counts.nodes, counts.links, counts.exits
