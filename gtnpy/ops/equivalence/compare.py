"""Three senses in which graphs are the same."""

import random

import numpy as np

from gtnpy.core import topology
from gtnpy.core.arguments import Count, Number
from gtnpy.core.constants import DST, EPSILON, FLOAT64, ILABEL, SRC, Array
from gtnpy.core.index import number_columns
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.ops.equivalence.isomorphism_kernels import same_shape
from gtnpy.ops.listing.sample import random_walk
from gtnpy.ops.products.compose import compose
from gtnpy.ops.results import checked_operand
from gtnpy.ops.scores import forward_score
from gtnpy.parallel import operation

_SEARCH_BUDGET = 10**8


def _sorted_arcs(value: Value) -> tuple[Array, Array]:
    order = np.lexsort((value.weights, *value.topology.arcs))
    return value.topology.arcs[:, order], value.weights[order]


@operation
def equal(g1: Graph, g2: Graph) -> bool:
    """Whether the nodes, with their numbers and marks, and the arcs, in any order, are the same.

    Weights are compared exactly, so NaN equals nothing.
    """
    first, second = snapshot(g1), snapshot(g2)
    one, two = first.topology, second.topology
    if one.num_arcs != two.num_arcs or not np.array_equal(one.node_flags, two.node_flags):
        return False
    if np.array_equal(first.weights, second.weights) and np.array_equal(one.arcs, two.arcs):
        return True
    return all(map(np.array_equal, _sorted_arcs(first), _sorted_arcs(second)))


def _kinds(labels: Array, weights: Array) -> Array:
    """A number for each arc, which arcs with the same labels and weight share."""
    bits = (
        (weights.astype(FLOAT64) + 0).view(np.int32).reshape(-1, 2).T
    )  # Adding 0 makes -0 into 0.
    return number_columns(np.ascontiguousarray(np.vstack((labels, bits)))).astype(np.int64)


@operation
def isomorphic(g1: Graph, g2: Graph) -> bool:
    """Whether some renumbering of the nodes makes the graphs `equal`.

    The search gives up with a RuntimeError on the rare, highly symmetric pair that defeats it.
    """
    first, second = snapshot(g1), snapshot(g2)
    one, two = first.topology, second.topology
    if (one.num_nodes, one.num_arcs) != (two.num_nodes, two.num_arcs) or not one.num_nodes:
        return one.num_nodes == two.num_nodes == 0
    if np.isnan(first.weights).any():
        return False
    topology.check_size("isomorphic", 5 * one.num_nodes, 4 * one.num_arcs, 32)
    arcs = np.concatenate((one.arcs, two.arcs), axis=1)
    arcs[:ILABEL, one.num_arcs :] += one.num_nodes
    kinds = 2 * _kinds(arcs[ILABEL:], np.concatenate((first.weights, second.weights)))
    links = arcs[[SRC, DST]].ravel(), arcs[[DST, SRC]].ravel(), np.concatenate((kinds, kinds + 1))
    budget = _SEARCH_BUDGET + 256 * (one.num_nodes + one.num_arcs)
    answer = same_shape(np.concatenate((one.node_flags, two.node_flags)), *links, budget)
    if answer < 0:
        raise RuntimeError(
            "isomorphic(): the graphs are too symmetric to settle in reasonable time"
        )
    return answer == 1


def _string(labels: Array) -> Graph:
    labels = labels[labels != EPSILON]
    return wrap(Value(topology.chain(labels, labels), np.zeros(len(labels)), None))


@operation
def rand_equivalent(
    g1: Graph, g2: Graph, num_samples: Count = 1000, tol: Number = 1e-4, max_length: Count = 1000
) -> bool:
    """Whether both graphs give the same total score, within `tol`, to randomly drawn string pairs.

    The pairs are the labels of paths that `sample` draws from either graph.
    """
    values = checked_operand(g1, "g1"), checked_operand(g2, "g2")
    exact = [wrap(Value(each.topology, each.weights.astype(FLOAT64), None)) for each in values]
    seeds, seen = random.Random(0), set()
    for _ in range(num_samples):
        shape = seeds.choice(values).topology
        arcs = random_walk(shape, max_length, seeds)
        if arcs is None or (key := (labels := shape.arcs[ILABEL:, arcs]).tobytes()) in seen:
            continue
        seen.add(key)
        inputs, outputs = map(_string, labels)
        one, two = (compose(compose(inputs, graph), outputs) for graph in exact)
        if not (one.num_nodes() and two.num_nodes()):
            return False
        a, b = forward_score(one).item(), forward_score(two).item()
        if not (a == b or abs(a - b) <= tol):
            return False
    return True
