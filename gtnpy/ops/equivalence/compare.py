"""Three senses in which graphs are the same: arc for arc, but for numbering, and in their scores."""

import random

import numpy as np

from gtnpy.core.arguments import Count, Number
from gtnpy.core.constants import DST, EPSILON, FLOAT64, ILABEL, SRC, Array
from gtnpy.core.index import number_columns
from gtnpy.core.topology import chain, check_size
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.list_forms import operation
from gtnpy.ops.creations import unweighted
from gtnpy.ops.equivalence.isomorphism_kernels import GAVE_UP, ISOMORPHIC, Links, find_isomorphism
from gtnpy.ops.listing.sample import random_walk
from gtnpy.ops.products.compose import compose
from gtnpy.ops.results import checked_operand
from gtnpy.ops.scores import forward_score

# The search for an isomorphism can take exponential time, so it stops after a number of steps.
_BASE_WORK = 10**8
_WORK_PER_NODE_OR_ARC = 256


@operation
def equal(g1: Graph, g2: Graph) -> bool:
    """Whether the nodes, with their numbers and flags, and the arcs, in any order, are the same.

    Weights are compared exactly, so NaN equals nothing.
    """
    first = snapshot(g1)
    second = snapshot(g2)
    if first.topology.num_arcs != second.topology.num_arcs:
        return False
    if not np.array_equal(first.topology.node_flags, second.topology.node_flags):
        return False
    same_weights = np.array_equal(first.weights, second.weights)
    if same_weights and np.array_equal(first.topology.arcs, second.topology.arcs):
        return True
    first_arcs, first_weights = _sorted_arcs(first)
    second_arcs, second_weights = _sorted_arcs(second)
    return np.array_equal(first_arcs, second_arcs) and np.array_equal(first_weights, second_weights)


def _sorted_arcs(value: Value) -> tuple[Array, Array]:
    """The arcs and their weights, in an order that does not depend on the arcs' numbers."""
    order = np.lexsort((value.weights, *value.topology.arcs))
    return value.topology.arcs[:, order], value.weights[order]


@operation
def isomorphic(g1: Graph, g2: Graph) -> bool:
    """Whether some renumbering of the nodes makes the graphs `equal`.

    The search gives up with a RuntimeError on the rare, highly symmetric pair that defeats it.
    """
    first = snapshot(g1)
    second = snapshot(g2)
    num_nodes = first.topology.num_nodes
    num_arcs = first.topology.num_arcs
    if num_nodes != second.topology.num_nodes or num_arcs != second.topology.num_arcs:
        return False
    if num_nodes == 0:
        return True
    if np.isnan(first.weights).any():
        return False
    check_size("isomorphic", 5 * num_nodes, 4 * num_arcs, 32)
    node_flags = np.concatenate((first.topology.node_flags, second.topology.node_flags))
    max_work = _BASE_WORK + _WORK_PER_NODE_OR_ARC * (num_nodes + num_arcs)
    outcome = find_isomorphism(node_flags, _links(first, second), max_work)
    if outcome == GAVE_UP:
        raise RuntimeError(
            "isomorphic(): the graphs are too symmetric to settle in reasonable time"
        )
    return outcome == ISOMORPHIC


def _links(first: Value, second: Value) -> Links:
    arcs = np.concatenate((first.topology.arcs, second.topology.arcs), axis=1)
    arcs[:ILABEL, first.topology.num_arcs :] += first.topology.num_nodes
    weights = np.concatenate((first.weights, second.weights))
    forwards = 2 * _arc_symbols(arcs[ILABEL:], weights)
    backwards = forwards + 1
    return Links(
        tails=arcs[[SRC, DST]].ravel(),
        heads=arcs[[DST, SRC]].ravel(),
        symbols=np.concatenate((forwards, backwards)),
    )


def _arc_symbols(labels: Array, weights: Array) -> Array:
    """A number for each arc, which arcs with the same labels and weight share."""
    weights = weights.astype(FLOAT64) + 0  # Adding 0 makes -0 into 0.
    weight_bits = weights.view(np.int32).reshape(-1, 2).T
    columns = np.ascontiguousarray(np.vstack((labels, weight_bits)))
    return number_columns(columns).astype(np.int64)


@operation
def rand_equivalent(
    g1: Graph, g2: Graph, num_samples: Count = 1000, tol: Number = 1e-4, max_length: Count = 1000
) -> bool:
    """Whether two graphs give the same total score to randomly drawn pairs of strings.

    The pairs are the labels, without epsilons, of paths that `sample` draws from either graph.

    Args:
        g1: Any graph without failure arcs.
        g2: Another.
        num_samples: How many paths to draw.
        tol: How far two scores may differ.
        max_length: The most arcs of a path.
    """
    first = checked_operand(g1, "g1")
    second = checked_operand(g2, "g2")
    graphs = [_constant_in_double(first), _constant_in_double(second)]
    generator = random.Random(0)
    seen = set()
    for _ in range(num_samples):
        topology = generator.choice((first, second)).topology
        path = random_walk(topology, max_length, generator)
        if path is None:
            continue
        labels = topology.arcs[ILABEL:, path]
        key = labels.tobytes()
        if key in seen:
            continue
        seen.add(key)
        if not _scores_agree(graphs, labels, tol):
            return False
    return True


def _constant_in_double(value: Value) -> Graph:
    return wrap(Value(value.topology, value.weights.astype(FLOAT64), None))


def _scores_agree(graphs: list[Graph], labels: Array, tol: float) -> bool:
    """Whether both graphs accept the input and output `labels`, with scores within `tol`."""
    inputs, outputs = map(_string_acceptor, labels)
    first, second = (compose(compose(inputs, graph), outputs) for graph in graphs)
    if first.num_nodes() == 0 or second.num_nodes() == 0:
        return False
    first_score = forward_score(first).item()
    second_score = forward_score(second).item()
    # Equal infinities have no difference to measure.
    return first_score == second_score or abs(first_score - second_score) <= tol


def _string_acceptor(labels: Array) -> Graph:
    labels = labels[labels != EPSILON]
    return unweighted(chain(labels, labels), FLOAT64)
