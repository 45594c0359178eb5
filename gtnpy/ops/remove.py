"""GTN's `remove`, with the weights kept."""

from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from gtnpy.arguments import Label, checked
from gtnpy.graph import Graph
from gtnpy.kernels import remove as kernels
from gtnpy.kernels.index import ACCEPT, DST, EPSILON, SRC, START
from gtnpy.kernels.jit import Array
from gtnpy.ops.results import mapped, plain
from gtnpy.parallel import operation
from gtnpy.tape.lazy import Sparse
from gtnpy.tape.linear import ArcMap, Gather, converted
from gtnpy.tape.nodes import Gradients, Parents
from gtnpy.topology import Topology, check_size, most_arcs

_COPIED, _ROUTE = 4, 5  # The rows after a topology's four.
_ARC_BYTES = 96


class _Routes(ArcMap):
    """Each arc's weight is that of the arc it copies, plus or minus those of some routes."""

    __slots__ = ("copied", "size", "steps", "terms")

    def __init__(
        self, size: int, copied: Array, steps: Array, terms: list[tuple[int, Array]]
    ) -> None:
        """A term is a sign, and for each arc a route's last step or -1."""
        self.size, self.copied, self.steps, self.terms = size, copied, steps, terms

    def forward(self, *weights: Array) -> Array:
        own = weights[0].take(self.copied)
        routes, total = _route_weights(self.steps, weights[0]), own.astype(np.float64)
        with np.errstate(over="ignore", invalid="ignore"):
            for sign, ends in self.terms:
                total += (sign * routes).take(ends)
        return converted(total, len(own), own.dtype)

    def backward(self, delta: Array, parents: Parents) -> Gradients:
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


def _bypass(
    topology: Topology, weights: Array, ilabel: int, olabel: int
) -> tuple[Array, Array, Array]:
    survivors = np.empty((topology.num_nodes, 2), np.int32)
    graph = (topology.arcs, topology.marks, topology.visiting_order(), weights)
    room = [4 * len(weights) + 256] * 2  # Pages that are never written cost nothing.
    most = most_arcs(_ARC_BYTES)
    while True:
        found, steps = np.empty((6, room[0]), np.int32), np.empty((room[1], 2), np.int32)
        kept, size, count = kernels.bypass(*graph, ilabel, olabel, survivors, found, steps, most)
        if kept == kernels.POSITIVE_CYCLE:
            raise ValueError(
                "remove(): removable arcs form a cycle of positive weight, so no route is the best"
            )
        check_size("remove", kept, max(size, count), _ARC_BYTES)
        if size <= room[0] and count <= room[1]:
            return survivors[:kept], np.ascontiguousarray(found[:, :size]), steps[:count].copy()
        room = [size, count]


def _end_routes(
    rows: Array, marks: Array, endings: Array, weights: Array
) -> tuple[Array, Array, list[tuple[int, Array]]]:
    """Puts the routes to acceptance, with these last steps and weights, onto arcs."""
    entered, left = np.zeros((2, len(marks)), bool)
    entered[rows[DST]], left[rows[SRC]] = True, True
    copied = left & entered & (weights != 0)
    # A route that weighs 0 keeps GTN's structure. Its gradient is what comes in less what goes on.
    passing = np.where(left & ~copied & (marks & START == 0), endings, -1)
    arriving = np.where(left, passing, endings)[rows[DST]]
    leaving = passing[rows[SRC]]
    if copied.any():
        copies = rows[:, copied[rows[DST]]]
        arriving = np.concatenate((arriving, endings[copies[DST]]))
        leaving = np.concatenate((leaving, passing[copies[SRC]]))
        copies[DST] = len(marks)
        rows = np.ascontiguousarray(np.concatenate((rows, copies), axis=1))
        extra = ACCEPT | np.bitwise_or.reduce(marks[copied])  # A start too, for the empty string.
        marks = np.append(np.where(copied, marks & START, marks), extra).astype(np.uint8)
    return rows, marks, [(1, arriving), (-1, leaving)]


def _removed(g: Graph, ilabel: int, olabel: int) -> Graph:
    value = plain(g)
    survivors, rows, steps = _bypass(value.topology, value.weights, ilabel, olabel)
    marks, endings = survivors[:, 0].astype(np.uint8), survivors[:, 1]
    routes = _route_weights(steps, value.weights)
    terms: list[tuple[int, Array]] = []
    if not len(steps) or (value.node is None and not np.count_nonzero(routes)):
        copied = Gather(rows[_COPIED : _COPIED + 1], len(value.weights))
        return mapped(Topology(rows[:4], marks, failing=False), copied, value)
    if (endings >= 0).any():
        rows, marks, terms = _end_routes(rows, marks, endings, routes[endings])
    arc_map = _Routes(len(value.weights), rows[_COPIED], steps, [(1, rows[_ROUTE]), *terms])
    return mapped(Topology(rows[:4], marks, failing=False), arc_map, value)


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
