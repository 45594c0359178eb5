"""`compose(beam=)`: the part of a graph's product with emissions that a beam search finds."""

import math
import weakref

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import ILABEL, OLABEL
from gtnpy.core.topology import MAX_COUNT, LinearTopology, empty_topology
from gtnpy.core.values import Value
from gtnpy.graph import Graph
from gtnpy.ops.beam.graphs.finish_table import make_finish_table
from gtnpy.ops.beam.graphs.records import BY_DISTANCE, BY_TABLE, NO_LOOK_AHEAD, Pruning, Weights
from gtnpy.ops.beam.graphs.search import GraphSearch, Problem, Product
from gtnpy.ops.results import SAFE_TO_ADD, from_arc_map
from gtnpy.tape.arc_maps import Gather


def _check_weights(value: Value, name: str) -> None:
    highest = float(value.weights.max(initial=0))
    if not highest < np.inf:
        raise ArgumentError(
            ValueError, "has a weight of NaN or +inf, so its paths cannot be ranked", name
        )
    if highest >= SAFE_TO_ADD:
        problem = f"has the weight {highest}, so large that sums could overflow"
        raise ArgumentError(ValueError, problem, name)


def _check_weights_once(graph: Value, name: str) -> None:
    """Reading all of a large graph's weights takes longer than searching it for an utterance."""
    last_checked = graph.topology.cache.get(_check_weights)
    if last_checked is None or last_checked() is not graph.weights:
        _check_weights(graph, name)
        graph.topology.cache[_check_weights] = weakref.ref(graph.weights)


def _search(problem: Problem, beam: float, max_active: int) -> Product | None:
    """None must mean that there is no path, so a search that loses them all is tried again."""
    for width in (beam, 2 * beam + 1, 4 * beam + 4, 16 * beam + 16, math.inf):
        search = GraphSearch(problem, Pruning(width, max_active, NO_LOOK_AHEAD))
        product = search.run()
        if product is not None:
            return product
        if search.pruning.look_ahead != NO_LOOK_AHEAD:  # It was crowded, so width will not help.
            return _search_looking_ahead(problem, beam, max_active)
    return None


def _search_looking_ahead(problem: Problem, beam: float, max_active: int) -> Product | None:
    """Keeps only nodes that can finish, from the first step on."""
    search = GraphSearch(problem, Pruning(beam, max_active, BY_DISTANCE))
    product = search.run()
    if product is not None or search.count("step") == 0:  # Then no start node is near enough.
        return product
    # Distance misleads where a path cannot wait for the last frame, or where weights are -inf.
    table = make_finish_table(*problem)
    return GraphSearch(problem, Pruning(beam, max_active, BY_TABLE), table).run()


def pruned_product(first: Value, second: Value, beam: float, max_active: int) -> Graph:
    """The paths of `compose(first, second)` that stay among each frame's best nodes."""
    if isinstance(first.topology, LinearTopology):
        linear = first.topology
        emissions = first
        graph = second
        label_row = ILABEL
        _check_weights(first, "g1")
        _check_weights_once(second, "g2")
    elif isinstance(second.topology, LinearTopology):
        linear = second.topology
        emissions = second
        graph = first
        label_row = OLABEL
        _check_weights_once(first, "g1")
        _check_weights(second, "g2")
    else:
        complaint = "needs one of the graphs to be emissions; otherwise use prune"
        raise ArgumentError(ValueError, complaint, "beam")

    scores = emissions.weights.reshape(linear.num_frames, linear.num_classes)
    problem = Problem(graph.topology, label_row, Weights(scores, graph.weights))
    product = _search(problem, float(beam), min(max_active, MAX_COUNT))
    if product is None:
        product = Product(empty_topology(), np.zeros((2, 0), np.int32))
    arc_map = Gather(product.origins, len(first.weights), len(second.weights))
    return from_arc_map(product.topology, arc_map, first, second)
