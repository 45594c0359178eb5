"""Finding a path or a part of a lazy product in the lattice that is built from its factors."""

from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, EPSILON, SRC, START, Array
from gtnpy.core.index import number_columns
from gtnpy.core.origins import Origin
from gtnpy.core.topology import Topology
from gtnpy.ops.products.build import build_product
from gtnpy.ops.products.chains import with_labels
from gtnpy.ops.products.lazy import LazyProduct


class PathOrigin(Origin):
    """That of a path of a lazy product. Its operands are the factors, and no lattice lies between."""

    __slots__ = ()


class PartOrigin(PathOrigin):
    """The same for a part with any number of paths, which take their epsilons as the lattice does."""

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


def locate_part(product: LazyProduct, part: Topology, rows: Array) -> Array:
    """The lattice's arc for each arc of a part, or -1. `rows` has the factors' arcs behind those.

    With one start node, a series of the factors' arcs leads to one place in both. So if those arcs
    are made the labels, the product of the part and the lattice pairs their arcs.
    """
    labels = number_columns(np.hstack([rows, product.factor_arcs()]))
    own_labels, lattice_labels = np.split(labels, [part.num_arcs])
    own_labels[(rows < 0).all(axis=0)] = EPSILON
    lattice = with_labels(product.built().topology, lattice_labels, lattice_labels)
    _, pairs = build_product(with_labels(part, own_labels, own_labels), lattice)
    arcs = np.full(part.num_arcs, -1, np.int32)
    arcs[pairs.indexes[0]] = pairs.indexes[1]
    return arcs
