"""Gives a graph the form that k2 requires, with a path of the same labels and score for each path.

State 0 is the only start. The last state is the only final one, and only arcs with label -1 enter
it. Arcs are sorted by source.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import ACCEPT, DST, EPSILON, ILABEL, SRC, START, Array
from gtnpy.core.topology import epsilon_arcs
from gtnpy.core.values import Value
from gtnpy.tape.arc_maps import converted

# Epsilon routes can be exponentially many, so removing them may add only so many arcs.
_SPARE_ARCS = 2_000_000
_GROWTH = 10
_ADVICE = 'pass zero="epsilon", or call remove_epsilon first'


class SingleEnded(NamedTuple):
    """A graph with one start state and one final state, which is the last."""

    arcs: Array  # As a topology's.
    scores: Array
    start: int
    final: int


def _single_ended(value: Value) -> SingleEnded:
    """Adds epsilon arcs to a new final state, and from a new start state if one is needed."""
    topology = value.topology
    new_start = topology.num_nodes
    final = topology.num_nodes + 1
    starts = topology.nodes_with(START)
    possible = value.weights != -np.inf  # k2 cannot read that score, and it adds to no total.
    arcs = topology.arcs.compress(possible, axis=1)

    # An epsilon arc to a node that can only accept is a final arc already.
    accepts = (topology.node_flags & ACCEPT) != 0
    only_accepts = accepts.copy()
    only_accepts[arcs[SRC]] = False
    is_epsilon = (arcs[ILABEL:] == EPSILON).all(axis=0)
    arcs[DST, is_epsilon & only_accepts[arcs[DST]]] = final

    entered = np.zeros(final + 1, bool)
    entered[arcs[DST]] = True
    entered[starts] = True
    needing_final_arcs = np.flatnonzero(accepts & entered[: topology.num_nodes])
    parts = [arcs, epsilon_arcs(needing_final_arcs, final)]
    if len(starts) == 1:
        start = int(starts[0])
    else:
        start = new_start
        parts.append(epsilon_arcs(start, starts))
    arcs = np.concatenate(parts, axis=1)
    scores = converted(value.weights[possible], arcs.shape[1], np.float64)  # Added arcs score 0.
    return SingleEnded(arcs, scores, start, final)


def _refuse_cycles(routes: Array) -> None:
    nodes_on_cycles = routes[SRC, routes[SRC] == routes[DST]]
    if len(nodes_on_cycles):
        problem = f"has an epsilon cycle through node {nodes_on_cycles[0]}; {_ADVICE}"
        raise ArgumentError(ValueError, problem, "g")


def _without_epsilons(graph: SingleEnded) -> SingleEnded:
    """Copies an arc once for each route to it along epsilon arcs. Final arcs stay.

    The routes grow breadth first, each held as one arc. Scores of different routes are never
    summed, so the result is right in any semiring.
    """
    arcs = graph.arcs
    is_removed = (arcs[ILABEL] == EPSILON) & (arcs[DST] != graph.final)
    by_source = arcs[SRC].argsort(kind="stable")
    out_degrees = np.bincount(arcs[SRC], minlength=graph.final)
    source_ends = out_degrees.cumsum()  # Where each state's arcs end in `by_source`.
    room = _SPARE_ARCS + _GROWTH * len(graph.scores)

    kept_arcs = [arcs[:, ~is_removed]]
    kept_scores = [graph.scores[~is_removed]]
    routes = arcs[:, is_removed]
    route_scores = graph.scores[is_removed]
    while len(route_scores):
        _refuse_cycles(routes)
        num_next_arcs = out_degrees[routes[DST]]
        room -= int(num_next_arcs.sum())
        if room < 0:
            problem = f"has too many epsilon routes to write one by one; {_ADVICE}"
            raise ArgumentError(ValueError, problem, "g")
        # Pair each route with each arc that leaves its end.
        route = np.arange(len(route_scores)).repeat(num_next_arcs)
        shifts = source_ends[routes[DST]] - num_next_arcs.cumsum()
        next_arc = by_source[np.arange(len(route)) + shifts[route]]
        extended = arcs[:, next_arc]
        extended[SRC] = routes[SRC, route]
        with np.errstate(invalid="ignore", over="ignore"):
            extended_scores = route_scores[route] + graph.scores[next_arc]

        unfinished = is_removed[next_arc]
        kept_arcs.append(extended[:, ~unfinished])
        kept_scores.append(extended_scores[~unfinished])
        routes = extended[:, unfinished]
        route_scores = extended_scores[unfinished]
    arcs = np.concatenate(kept_arcs, axis=1)
    return graph._replace(arcs=arcs, scores=np.concatenate(kept_scores))


def _new_numbers(graph: SingleEnded) -> Array:
    """The start becomes 0. The other states keep their order, without those that have no arcs."""
    follows_start = np.zeros(graph.final + 1, bool)
    follows_start[graph.arcs[:ILABEL]] = True
    follows_start[graph.start] = False
    follows_start[graph.final] = True
    numbers = follows_start.cumsum()
    numbers[graph.start] = 0
    return numbers


def k2_normal_form(value: Value, *, merge_epsilons: bool) -> SingleEnded:
    """With `merge_epsilons`, only the final arcs are left with epsilon as their input."""
    graph = _single_ended(value)
    if merge_epsilons:
        graph = _without_epsilons(graph)
    numbers = _new_numbers(graph)
    arcs = graph.arcs
    arcs[:ILABEL] = numbers[arcs[:ILABEL]]
    order = arcs[SRC].argsort(kind="stable")
    scores = converted(graph.scores[order], len(order), value.dtype)
    return SingleEnded(arcs.take(order, axis=1), scores, start=0, final=int(numbers[graph.final]))
