"""Finding a path of a lazy product's factors in the lattice that is built from them."""

from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, SRC, START, Array
from gtnpy.core.origins import Origin
from gtnpy.ops.products.lazy import LazyProduct


class PathOrigin(Origin):
    """That of a path of a lazy product. Its operands are the factors, and no lattice lies between."""

    __slots__ = ()


class Located(NamedTuple):
    arcs: Array  # Of the lattice, along the path.
    steps: Array  # For each, the step of the factors' path that takes its first factor's arc.


def locate(product: LazyProduct, path: Array) -> Located:
    """`path` has a row for each factor, of its arc at each step or -1.

    A regrouped chain may take independent epsilons in another order, so this follows each factor on
    its own, depth first. Failure arcs from several start nodes can lead to the same arcs, and then
    the best such path is meant.
    """
    topology = product.built().topology
    behind = product.factor_arcs()
    steps = [np.flatnonzero(row >= 0).tolist() for row in path]
    wanted = [[*row[row >= 0].tolist(), None] for row in path]
    ends = [len(own) for own in steps]
    # A product's arcs are in order of their source.
    bounds = topology.arcs[SRC].searchsorted(np.arange(topology.num_nodes + 1, dtype=np.int32))
    waiting: list[Any] = [
        (node, [0] * len(path), None) for node in topology.nodes_with(START).tolist()
    ]
    found = []
    while waiting:
        node, taken, history = waiting.pop()
        if taken == ends and topology.node_flags[node] & ACCEPT:
            found.append(_unwound(history))
        leaving = range(bounds[node], bounds[node + 1])
        for arc, own_arcs in zip(
            leaving, behind[:, leaving.start : leaving.stop].T.tolist(), strict=True
        ):
            movers = [factor for factor, own in enumerate(own_arcs) if own >= 0]
            if all(own_arcs[factor] == wanted[factor][taken[factor]] for factor in movers):
                step = steps[movers[0]][taken[movers[0]]]
                after = [
                    count + 1 if own >= 0 else count
                    for count, own in zip(taken, own_arcs, strict=True)
                ]
                waiting.append((topology.arcs[DST, arc], after, (arc, step, history)))
    weights = product.built().weights
    return max(found, key=lambda each: weights[each.arcs].sum(), default=_unwound(None))


def _unwound(history: Any) -> Located:
    """From the last arc, its step, and the history before it."""
    pairs = []
    while history is not None:
        arc, step, history = history
        pairs.append((arc, step))
    return Located(*np.array(pairs[::-1], np.int32).reshape(-1, 2).T.copy())
