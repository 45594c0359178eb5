"""Gives a graph the shape that k2 requires, path for path."""

import numpy as np

from gtnpy.arguments import Unfit
from gtnpy.draft import Value
from gtnpy.kernels.index import ACCEPT, DST, EPSILON, ILABEL, OLABEL, SRC, START
from gtnpy.kernels.jit import Array
from gtnpy.tape.linear import converted

_SPARE_ARCS, _GROWTH = 2_000_000, 10  # Epsilon routes can be exponentially many.


def _epsilon_arcs(src: Array | int, dst: Array | int) -> Array:
    return np.stack(np.broadcast_arrays(src, dst, EPSILON, EPSILON), dtype=np.int32)


def _with_ends(value: Value) -> tuple[Array, Array, int, int]:
    """Arcs and weights with one start state and one final state, which is the last."""
    shape = value.topology
    arcs, starts = shape.arcs.copy(), shape.marked(START)
    start, final = shape.num_nodes, shape.num_nodes + 1
    # An epsilon arc to a node that can only accept is a final arc already.
    accepting = shape.marks & ACCEPT != 0
    only_accepts = accepting.copy()
    only_accepts[arcs[SRC]] = False
    arcs[DST, (arcs[ILABEL] == EPSILON) & only_accepts[arcs[DST]]] = final
    entered = np.zeros(final + 1, bool)
    entered[arcs[DST]] = entered[starts] = True
    parts = [arcs, _epsilon_arcs(np.flatnonzero(accepting & entered[:start]), final)]
    if len(starts) == 1:
        start = int(starts[0])
    else:
        parts.append(_epsilon_arcs(start, starts))
    arcs = np.concatenate(parts, axis=1)
    return arcs, converted(value.weights, arcs.shape[1], np.float64), start, final


def _without_epsilons(arcs: Array, weights: Array, final: int) -> tuple[Array, Array]:
    """A copy of an arc for each epsilon route to it. Nothing is summed, so no semiring is chosen."""
    inner = (arcs[ILABEL] == EPSILON) & (arcs[DST] != final)
    for arc in np.flatnonzero(inner & (arcs[OLABEL] != EPSILON))[:1]:
        problem = (
            f"has an output label but no input on arc {arc}, which k2 allows only at the end of "
            "a path; give the arc a real input label"
        )
        raise Unfit(ValueError, problem, "g")
    by_source = arcs[SRC].argsort(kind="stable")
    degrees = np.bincount(arcs[SRC], minlength=final)
    ends, room = degrees.cumsum(), _SPARE_ARCS + _GROWTH * len(weights)
    kept, kept_weights = [arcs[:, ~inner]], [weights[~inner]]
    routes, scores = arcs[:, inner], weights[inner]
    while len(scores):
        for node in routes[SRC, routes[SRC] == routes[DST]][:1]:
            problem = f"has an epsilon cycle through node {node}; call remove_epsilon first"
            raise Unfit(ValueError, problem, "g")
        counts = degrees[routes[DST]]
        room -= int(counts.sum())
        if room < 0:
            problem = "has too many epsilon routes to write one by one; call remove_epsilon first"
            raise Unfit(ValueError, problem, "g")
        route = np.arange(len(scores)).repeat(counts)
        taken = by_source[np.arange(len(route)) + (ends[routes[DST]] - counts.cumsum())[route]]
        longer, going = arcs[:, taken], inner[taken]
        longer[SRC] = routes[SRC, route]
        with np.errstate(invalid="ignore", over="ignore"):
            totals = scores[route] + weights[taken]
        kept.append(longer[:, ~going])
        kept_weights.append(totals[~going])
        routes, scores = longer[:, going], totals[going]
    return np.concatenate(kept, axis=1), np.concatenate(kept_weights)


def k2_shape(value: Value) -> tuple[Array, Array, int]:
    """Arcs sorted by source, from state 0 on, their weights, and the final state."""
    arcs, weights, start, final = _with_ends(value)
    arcs, weights = _without_epsilons(arcs, weights, final)
    used = np.zeros(final + 1, bool)
    used[arcs[:ILABEL]] = True
    used[start], used[final] = False, True
    numbers = used.cumsum()
    numbers[start] = 0
    arcs[:ILABEL] = numbers[arcs[:ILABEL]]
    order = arcs[SRC].argsort(kind="stable")
    weights = converted(weights[order], len(order), value.dtype)
    return arcs.take(order, axis=1), weights, int(numbers[final])
