"""GTN's `remove`, with the weights kept."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from gtnpy.core.arguments import Label, checked
from gtnpy.core.constants import ACCEPT, DST, EPSILON, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.topology import NO_ARCS, Topology, check_size, most_arcs
from gtnpy.core.values import Value
from gtnpy.graph import Graph
from gtnpy.ops.epsilons import remove_kernels as kernels
from gtnpy.ops.epsilons.shortcuts import spare_work, with_shortcuts
from gtnpy.ops.results import checked_operand, from_arc_map
from gtnpy.parallel import operation
from gtnpy.tape.arc_maps import ArcMap, Gather, converted
from gtnpy.tape.lazy import Sparse
from gtnpy.tape.nodes import Gradients, Parents

_COPIED, _ROUTE = 4, 5  # The rows after a topology's four.
_ARC_BYTES = 96


class _Routes(ArcMap):
    """Each arc's weight is that of the arc it copies, plus or minus those of some routes."""

    __slots__ = ("copied", "size", "steps", "terms", "unplaced")

    def __init__(self, size: int, steps: Array, ended: "_Ended") -> None:
        self.size = size
        self.steps = steps
        self.copied = ended.rows[_COPIED]
        # A term is a sign, and for each arc a route's last step or -1.
        self.terms = [(1, ended.rows[_ROUTE]), *ended.terms]
        self.unplaced = ended.unplaced

    def forward(self, *weights: Array) -> Array:
        own = weights[0].take(self.copied)
        routes, total = _route_weights(self.steps, weights[0]), own.astype(np.float64)
        with np.errstate(over="ignore", invalid="ignore"):
            for sign, ends in self.terms:
                total += (sign * routes).take(ends)
        return converted(total, len(own), own.dtype)

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        if len(self.unplaced) and delta[self.unplaced].any():
            raise RuntimeError(
                "remove has no gradient here: paths can return to a start node and end there by "
                "removed arcs of weight 0, and the result has no arc to carry that weight; "
                'use remove_epsilon(g, semiring="tropical"), or detach the graph before remove'
            )
        gradient = Sparse(self.size, self.copied, delta).resolve()
        ends = np.zeros(len(self.steps) + 1, delta.dtype)
        for sign, term in self.terms:
            Sparse(len(ends), term, sign * delta).add_to(ends)
        kernels.route_gradients(self.steps, ends, gradient)
        return (gradient,)


def _route_weights(steps: Array, weights: Array) -> Array:
    routes = np.empty(len(steps) + 1)
    kernels.route_weights(steps, weights, routes)
    return routes


class _Bypassed(NamedTuple):
    """The arrays that `kernels.bypass` fills in."""

    survivors: Array
    rows: Array
    steps: Array


def _bypass(value: Value, labels: tuple[int, int], lengths: Array, spare: int) -> _Bypassed | None:
    """None if the search takes far more work than its result explains."""
    topology = value.topology
    survivors = np.empty((topology.num_nodes, 2), np.int32)
    graph = (topology.arcs, topology.node_flags, topology.visiting_order(), value.weights)
    arc_room = step_room = 4 * topology.num_arcs + 256  # Pages that are never written cost nothing.
    most = most_arcs(_ARC_BYTES)
    while True:
        found = np.empty((6, arc_room), np.int32)
        steps = np.empty((step_room, 2), np.int32)
        counts = kernels.bypass(*graph, *labels, lengths, survivors, found, steps, most, spare)
        kept, size, count = counts
        if kept == kernels.WASTEFUL:
            return None
        if kept == kernels.POSITIVE_CYCLE:
            raise ValueError(
                "remove(): removable arcs form a cycle of positive weight, so no route is the best"
            )
        check_size("remove", kept, max(size, count), _ARC_BYTES)
        if size <= arc_room and count <= step_room:
            rows = np.ascontiguousarray(found[:, :size])
            return _Bypassed(survivors[:kept], rows, steps[:count].copy())
        arc_room = size
        step_room = count


def _bypass_with_shortcuts(value: Value, labels: tuple[int, int]) -> tuple[Value, _Bypassed]:
    """The graph that was searched, and what was found."""
    bypassed = _bypass(value, labels, NO_ARCS, spare_work(value.topology))
    if bypassed is None:
        # With one end to a shortcut, its length is all that GTN's order of arcs depends on.
        value, lengths = with_shortcuts(value, labels, "tropical", most_ends=1)
        arcs = value.topology.arcs
        lengths[(arcs[ILABEL] != labels[0]) | (arcs[OLABEL] != labels[1])] = 0
        bypassed = _bypass(value, labels, lengths, sys.maxsize)
        assert bypassed is not None
    return value, bypassed


class _Ended(NamedTuple):
    rows: Array
    node_flags: Array
    terms: list[tuple[int, Array]]
    unplaced: Array  # The arcs after which a path can end by a route that is on no arc.


def _end_routes(rows: Array, node_flags: Array, endings: Array, weights: Array) -> _Ended:
    """Puts the routes to acceptance, with these last steps and weights, onto arcs."""
    entered, left = np.zeros((2, len(node_flags)), bool)
    entered[rows[DST]] = True
    left[rows[SRC]] = True
    copied = left & entered & (weights != 0)
    # A route that weighs 0 keeps GTN's structure. Its gradient is what comes in less what goes on.
    # At a start node that misses the paths which begin there, and no arc tells how many do.
    in_place = left & ~copied & (endings >= 0)
    passing = np.where(in_place & (node_flags & START == 0), endings, -1)
    is_unplaced = in_place & (node_flags & START != 0)
    arriving = np.where(left, passing, endings)[rows[DST]]
    leaving = passing[rows[SRC]]
    unplaced = np.flatnonzero(is_unplaced[rows[DST]])
    if copied.any():
        copies = rows[:, copied[rows[DST]]]
        arriving = np.concatenate((arriving, endings[copies[DST]]))
        leaving = np.concatenate((leaving, passing[copies[SRC]]))
        copies[DST] = len(node_flags)
        rows = np.ascontiguousarray(np.concatenate((rows, copies), axis=1))
        extra = ACCEPT | np.bitwise_or.reduce(
            node_flags[copied]
        )  # A start too, for the empty string.
        node_flags = np.append(np.where(copied, node_flags & START, node_flags), extra).astype(
            np.uint8
        )
    return _Ended(rows, node_flags, [(1, arriving), (-1, leaving)], unplaced)


def _removed(g: Graph, ilabel: int, olabel: int) -> Graph:
    value, (survivors, rows, steps) = _bypass_with_shortcuts(checked_operand(g), (ilabel, olabel))
    node_flags = survivors[:, 0].astype(np.uint8)
    endings = survivors[:, 1]
    routes = _route_weights(steps, value.weights)
    if not len(steps) or (value.node is None and not np.count_nonzero(routes)):
        copied = Gather(rows[_COPIED : _COPIED + 1], len(value.weights))
        return from_arc_map(Topology(rows[:4], node_flags, has_failure_arcs=False), copied, value)
    ended = _Ended(rows, node_flags, [], NO_ARCS)
    if (endings >= 0).any():
        ended = _end_routes(rows, node_flags, endings, routes[endings])
    arc_map = _Routes(len(value.weights), steps, ended)
    return from_arc_map(
        Topology(ended.rows[:4], ended.node_flags, has_failure_arcs=False), arc_map, value
    )


@operation
def _remove__one(g: Graph, label: Label = EPSILON) -> Graph:
    return _removed(g, label, label)


@checked
def _remove__two(g: Graph, ilabel: Label, olabel: Label) -> Graph:
    return _removed(g, ilabel, olabel)


@overload
def remove(g: Graph, label: int = EPSILON) -> Graph: ...
@overload
def remove(g: Graph, ilabel: int, olabel: int) -> Graph: ...
@overload
def remove(graphs: Sequence[Graph], labels: Sequence[int] = ...) -> list[Graph]: ...
def remove(*args: Any, **kwargs: Any) -> Any:
    """`g` without the arcs whose labels are both `label` (by default epsilon), or `ilabel:olabel`.

    Each remaining arc is copied back over the removed arcs that lead to it, and takes their weight.
    Of several routes between two nodes, or to acceptance, the best counts once, so each string keeps
    its best score. The empty string has no arc to carry a weight, and scores 0. A removable cycle
    of positive weight is a ValueError.
    """
    two = len(args) > 2 or "ilabel" in kwargs or "olabel" in kwargs
    return (_remove__two if two else _remove__one)(*args, **kwargs)
