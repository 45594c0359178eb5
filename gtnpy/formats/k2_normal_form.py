"""Gives a graph the shape that k2 requires, path for path."""

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import ACCEPT, DST, EPSILON, ILABEL, SRC, START, Array
from gtnpy.core.values import Value
from gtnpy.tape.arc_maps import converted

# Epsilon routes can be exponentially many.
_SPARE_ARCS = 2_000_000
_GROWTH = 10
_ADVICE = 'pass zero="epsilon", or call remove_epsilon first'


def _epsilon_arcs(src: Array | int, dst: Array | int) -> Array:
    return np.stack(np.broadcast_arrays(src, dst, EPSILON, EPSILON), dtype=np.int32)


def _with_ends(value: Value) -> tuple[Array, Array, int, int]:
    """Arcs and weights with one start state and one final state, which is the last."""
    topology = value.topology
    possible = value.weights != -np.inf  # k2 cannot read that score, and it adds to no total.
    arcs = topology.arcs.compress(possible, axis=1)
    starts = topology.nodes_with(START)
    final = topology.num_nodes + 1
    # An epsilon arc to a node that can only accept is a final arc already.
    accepting = topology.node_flags & ACCEPT != 0
    only_accepts = accepting.copy()
    only_accepts[arcs[SRC]] = False
    arcs[DST, (arcs[ILABEL:] == EPSILON).all(axis=0) & only_accepts[arcs[DST]]] = final
    entered = np.zeros(final + 1, bool)
    entered[arcs[DST]] = True
    entered[starts] = True
    parts = [arcs, _epsilon_arcs(np.flatnonzero(accepting & entered[: topology.num_nodes]), final)]
    if len(starts) == 1:
        start = int(starts[0])
    else:
        start = topology.num_nodes
        parts.append(_epsilon_arcs(start, starts))
    arcs = np.concatenate(parts, axis=1)
    return arcs, converted(value.weights[possible], arcs.shape[1], np.float64), start, final


def _without_epsilons(arcs: Array, weights: Array, final: int) -> tuple[Array, Array]:
    """A copy of an arc for each epsilon route to it. Nothing is summed, so no semiring is chosen."""
    inner = (arcs[ILABEL] == EPSILON) & (arcs[DST] != final)
    by_source = arcs[SRC].argsort(kind="stable")
    degrees = np.bincount(arcs[SRC], minlength=final)
    ends = degrees.cumsum()
    room = _SPARE_ARCS + _GROWTH * len(weights)
    kept = [arcs[:, ~inner]]
    kept_weights = [weights[~inner]]
    routes = arcs[:, inner]
    scores = weights[inner]
    while len(scores):
        looping = routes[SRC, routes[SRC] == routes[DST]]
        if len(looping):
            raise ArgumentError(
                ValueError, f"has an epsilon cycle through node {looping[0]}; {_ADVICE}", "g"
            )
        counts = degrees[routes[DST]]
        room -= int(counts.sum())
        if room < 0:
            problem = f"has too many epsilon routes to write one by one; {_ADVICE}"
            raise ArgumentError(ValueError, problem, "g")
        route = np.arange(len(scores)).repeat(counts)
        taken = by_source[np.arange(len(route)) + (ends[routes[DST]] - counts.cumsum())[route]]
        longer = arcs[:, taken]
        longer[SRC] = routes[SRC, route]
        with np.errstate(invalid="ignore", over="ignore"):
            totals = scores[route] + weights[taken]
        going = inner[taken]
        kept.append(longer[:, ~going])
        kept_weights.append(totals[~going])
        routes = longer[:, going]
        scores = totals[going]
    return np.concatenate(kept, axis=1), np.concatenate(kept_weights)


def k2_normal_form(value: Value, *, merge_epsilons: bool) -> tuple[Array, Array, int]:
    """Arcs sorted by source, from state 0 on, their weights, and the final state."""
    arcs, weights, start, final = _with_ends(value)
    if merge_epsilons:
        arcs, weights = _without_epsilons(arcs, weights, final)
    used = np.zeros(final + 1, bool)
    used[arcs[:ILABEL]] = True
    used[start] = False
    used[final] = True
    numbers = used.cumsum()
    numbers[start] = 0
    arcs[:ILABEL] = numbers[arcs[:ILABEL]]
    order = arcs[SRC].argsort(kind="stable")
    weights = converted(weights[order], len(order), value.dtype)
    return arcs.take(order, axis=1), weights, int(numbers[final])
