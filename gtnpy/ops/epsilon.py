"""Exact removal of epsilon arcs."""

from typing import NamedTuple

import numpy as np

from gtnpy.draft import Value
from gtnpy.graph import Graph, wrap
from gtnpy.kernels import closure
from gtnpy.kernels.index import ACCEPT, DST, EPSILON, ILABEL, SRC, START
from gtnpy.kernels.jit import Array
from gtnpy.ops.distances import Distances, Semiring
from gtnpy.ops.rearrange import trimmed
from gtnpy.ops.results import mapped, ordinary
from gtnpy.ops.smooth import Mapped
from gtnpy.parallel import operation
from gtnpy.tape.linear import Gather
from gtnpy.topology import EMPTY, Topology, check_size, epsilon_arcs, most_arcs

_ARC_BYTES = 128


class Closure(NamedTuple):
    """A graph's real arcs, each copied back over the epsilon routes that lead to it."""

    arcs: Array
    marks: Array  # A node accepts here only if it does so itself and by no route.
    indexes: Array  # Each arc's original, and its route in `routes`.
    routes: Value  # The routes' total weights. The last is that of the empty string.
    endings: Array  # Each node's route to acceptance, or -1.


def is_epsilon(arcs: Array) -> Array:
    return (arcs[ILABEL] & arcs[ILABEL + 1]) == EPSILON


def closure_of(value: Value, semiring: str) -> Closure:
    """For a graph that has been trimmed."""
    shape, size = value.topology, len(value.weights)
    survives = shape.marks & START > 0
    survives[shape.arcs[DST][~is_epsilon(shape.arcs)]] = True
    roots = np.flatnonzero(survives).astype(np.int32)
    room, count = [2 * size + len(survives)] * 2, len(roots)
    most = most_arcs(_ARC_BYTES)
    while True:
        routes, exits = np.empty((3, room[0]), np.int32), np.empty((3, room[1]), np.int32)
        nodes, *needed = closure.unfold(shape.arcs, shape.marks, roots, routes, exits, most)
        check_size("remove_epsilon", nodes + 1, sum(needed), _ARC_BYTES)
        if needed[0] <= room[0] and needed[1] <= room[1]:
            break
        room = needed
    routes, exits = routes[:, : needed[0]], exits[:, : needed[1]]

    # A root that accepts, and is on no epsilon cycle or other route to acceptance, just accepts.
    entering, marks = np.bincount(routes[DST], minlength=nodes), shape.marks[roots]
    simple = (marks & ACCEPT > 0) & (entering[count : 2 * count] == 1) & (entering[:count] == 0)
    endings = np.where((entering[count : 2 * count] > 0) & ~simple, np.arange(count, 2 * count), -1)
    empty = endings[(endings >= 0) & (marks & START > 0)]
    links = np.concatenate(
        (epsilon_arcs(routes[SRC], routes[DST]), epsilon_arcs(empty, nodes)), axis=1
    )
    ends = np.full(nodes + 1, ACCEPT, np.uint8)
    ends[:count] |= START
    copied = np.append(routes[2], np.full(len(empty), -1, np.int32))
    zero = Value(EMPTY, np.zeros(1, value.dtype), None)
    unfolded = mapped(
        Topology(links, ends),
        Gather(np.stack((copied, np.zeros_like(copied))), size, 1),
        value,
        zero,
    )
    totals = Mapped.apply(
        unfolded, Distances(unfolded._snapshot().topology, unfolded._snapshot().weights, semiring)
    )

    arcs = shape.arcs.take(exits[2], axis=1)
    arcs[SRC], arcs[DST] = exits[0], (survives.cumsum(dtype=np.int32) - 1).take(arcs[DST])
    marks = marks & START | simple.view(np.uint8) * ACCEPT
    return Closure(arcs, marks, exits[[2, 1]], totals._snapshot(), endings.astype(np.int32))


@operation
def remove_epsilon(g: Graph, *, semiring: Semiring = "log") -> Graph:
    """The same score for each pair of strings, with no arc whose labels are both epsilon.

    Routes over such arcs, cycles included, are summed ("log") or the best is taken ("tropical").
    Only the empty string can need one to hold its weight, and then keeps one. The result is trimmed.
    """
    value = trimmed(ordinary(g))._snapshot()
    if not is_epsilon(value.topology.arcs).any():
        return wrap(value)
    arcs, marks, indexes, routes, endings = closure_of(value, semiring)
    # A route to acceptance goes on the arcs into its node, or on copies if the node leads on too.
    leads_on = np.zeros(len(marks), bool)
    leads_on[arcs[SRC]] = True
    in_place = (endings >= 0) & ~leads_on & (marks & START == 0)
    copied = np.flatnonzero(((endings >= 0) & ~in_place).take(arcs[DST]))
    last_routes = [np.where(in_place, endings, -1).take(arcs[DST]), endings.take(arcs[DST, copied])]
    copies, final = arcs.take(copied, axis=1), len(marks)
    copies[DST] = final
    parts, sources = [arcs, copies], [indexes, indexes.take(copied, axis=1)]
    added = [ACCEPT] if len(copied) else []
    for start in np.flatnonzero((endings >= 0) & (marks & START > 0))[:1]:
        added = [ACCEPT, START] if (arcs[DST] == start).any() else [ACCEPT]
        parts.append(epsilon_arcs(final + 1 if START in added else start, final))
        sources.append(np.array([[-1], [len(routes.weights) - 1]], np.int32))
        last_routes.append(np.array([-1], np.int32))

    marks = np.append(marks | in_place.view(np.uint8) * ACCEPT, np.array(added, np.uint8))
    shape, sizes = (
        Topology(np.concatenate(parts, axis=1), marks, failing=False),
        len(routes.weights),
    )
    result = mapped(
        shape, Gather(np.concatenate(sources, axis=1), len(value.weights), sizes), value, routes
    )
    ending = np.stack((np.arange(shape.num_arcs, dtype=np.int32), np.concatenate(last_routes)))
    result = mapped(shape, Gather(ending, shape.num_arcs, sizes), result._snapshot(), routes)
    # A start node whose only string was the empty one may have handed that to another.
    return trimmed(result._snapshot()) if np.count_nonzero(marks & START) > 1 else result
