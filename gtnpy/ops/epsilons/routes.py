"""Moves the weights of the routes that `remove` has bypassed onto the arcs of its result.

A route to an arc adds its weight to that arc's copy. A route to acceptance is harder, since a node
has no final weight: it goes on the arcs into its node, or on copies of them.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, SRC, START, Array
from gtnpy.core.topology import NO_ARCS, Topology
from gtnpy.core.values import Value
from gtnpy.graph import Graph
from gtnpy.ops.epsilons.remove_kernels import COPIED, ROUTE, Bypassed
from gtnpy.ops.epsilons.route_kernels import (
    EMPTY_ROUTE,
    TERM_SIGNS,
    arc_weights,
    route_gradients,
    route_weights,
)
from gtnpy.ops.results import from_arc_map
from gtnpy.tape.arc_maps import ArcMap, Gather
from gtnpy.tape.lazy import Sparse
from gtnpy.tape.nodes import Gradients, Parents


class _Layout(NamedTuple):
    """The result's arcs and nodes, and where its routes to acceptance have gone."""

    rows: Array
    node_flags: Array
    terms: Array  # The routes in each arc's weight: see TERM_SIGNS.
    unplaced: Array  # The arcs after which a path can end by a route that is on no arc.


def _weights_of_routes(steps: Array, weights: Array) -> Array:
    totals = np.empty(len(steps) + 1)
    route_weights(steps, weights, totals)
    return totals


class _Routes(ArcMap):
    """Each arc's weight is that of the arc it copies, plus or minus those of some routes."""

    __slots__ = ("copied", "size", "steps", "terms", "unplaced")

    def __init__(self, size: int, steps: Array, layout: _Layout) -> None:
        self.size = size
        self.steps = steps
        self.copied = layout.rows[COPIED]
        self.terms = layout.terms
        self.unplaced = layout.unplaced

    def forward(self, *weights: Array) -> Array:
        (operand,) = weights
        of_routes = _weights_of_routes(self.steps, operand)
        result = np.empty(len(self.copied), operand.dtype)
        arc_weights(operand, self.copied, of_routes, self.terms, result)
        return result

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        if len(self.unplaced) and delta[self.unplaced].any():
            raise RuntimeError(
                "remove has no gradient here: paths can return to a start node and end there by "
                "removed arcs of weight 0, and the result has no arc to carry that weight; "
                'use remove_epsilon(g, semiring="tropical"), or detach the graph before remove'
            )
        of_arcs = Sparse(self.size, self.copied, delta).resolve()
        of_routes = np.zeros(len(self.steps) + 1, delta.dtype)
        for sign, routes in zip(TERM_SIGNS, self.terms, strict=False):
            Sparse(len(of_routes), routes, sign * delta).add_to(of_routes)
        route_gradients(self.steps, of_routes, of_arcs)
        return (of_arcs,)


def _with_new_accept_node(node_flags: Array, replaced: Array) -> Array:
    """The flags with one more node, which accepts instead of the nodes in the mask `replaced`."""
    # If one of those is a start node, so is the new one, to keep the empty string.
    new_flags = ACCEPT | np.bitwise_or.reduce(node_flags[replaced])
    old_flags = np.where(replaced, node_flags & START, node_flags)
    return np.append(old_flags, new_flags).astype(np.uint8)


def _place_endings(bypassed: Bypassed, ending_weights: Array) -> _Layout:
    """Puts each node's route to acceptance onto arcs, in one of three ways.

    If no arc leaves the node, the arcs into it take the weight. If arcs do leave it, then copies of
    the arcs into it take the weight, and lead to a new accept node. But a route that weighs 0 keeps
    GTN's structure: it is added to the arcs in and subtracted from the arcs out, for its gradient.
    """
    rows, _, node_flags, endings = bypassed
    has_arc_in = np.zeros(len(node_flags), bool)
    has_arc_in[rows[DST]] = True
    has_arc_out = np.zeros(len(node_flags), bool)
    has_arc_out[rows[SRC]] = True
    is_start = node_flags & START != 0
    needs_copies = has_arc_out & has_arc_in & (ending_weights != 0)
    in_and_out = has_arc_out & ~needs_copies & (endings != EMPTY_ROUTE)

    # At a start node, in less out misses the paths that begin there, and no arc tells how many do.
    unplaced = np.flatnonzero((in_and_out & is_start)[rows[DST]])
    passing = np.where(in_and_out & ~is_start, endings, EMPTY_ROUTE)
    added = np.where(has_arc_out, passing, endings)[rows[DST]]
    subtracted = passing[rows[SRC]]
    if needs_copies.any():
        copies = rows[:, needs_copies[rows[DST]]]
        added = np.concatenate((added, endings[copies[DST]]))
        subtracted = np.concatenate((subtracted, passing[copies[SRC]]))
        copies[DST] = len(node_flags)
        rows = np.ascontiguousarray(np.concatenate((rows, copies), axis=1))
        node_flags = _with_new_accept_node(node_flags, needs_copies)
    return _Layout(rows, node_flags, np.stack((rows[ROUTE], added, subtracted)), unplaced)


class _Copies(Gather):
    """For routes that weigh nothing. As a class of its own it gives no `origins`, as others do not."""

    __slots__ = ()


def with_route_weights(bypassed: Bypassed, operand: Value) -> Graph:
    """The result of `remove`, from what the searches over `operand` have found."""
    size = len(operand.weights)
    layout = _Layout(bypassed.rows, bypassed.node_flags, bypassed.rows[ROUTE][None], NO_ARCS)
    of_routes = _weights_of_routes(bypassed.steps, operand.weights)
    needs_gradient = operand.node is not None and len(bypassed.steps) > 0
    arc_map: ArcMap
    if needs_gradient or np.count_nonzero(of_routes):
        if (bypassed.endings != EMPTY_ROUTE).any():
            layout = _place_endings(bypassed, of_routes[bypassed.endings])
        arc_map = _Routes(size, bypassed.steps, layout)
    else:
        arc_map = _Copies(layout.rows[COPIED][None], size)
    topology = Topology(layout.rows[:COPIED], layout.node_flags, has_failure_arcs=False)
    return from_arc_map(topology, arc_map, operand)
