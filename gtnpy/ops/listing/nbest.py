"""The n best paths of a graph, or its n best output strings."""

import numpy as np

from gtnpy.core import memory
from gtnpy.core.arguments import Count, Flag
from gtnpy.core.constants import EPSILON, OLABEL, Array
from gtnpy.core.topology import chain, most_arcs
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.list_forms import operation
from gtnpy.ops.creations import chain_graph
from gtnpy.ops.distances.distances import Distances
from gtnpy.ops.listing.nbest_kernels import END_OF_PATH, SearchGraph, best_paths
from gtnpy.ops.listing.sample import path_graph
from gtnpy.ops.products.compose import compose
from gtnpy.ops.results import finite_operand, from_arc_map
from gtnpy.ops.scores import forward_score
from gtnpy.tape.arc_maps import Segments

_BYTES_PER_STEP = 160


@operation
def nbest(g: Graph, n: Count, *, unique: Flag = False) -> list[Graph]:
    """A graph's best paths. Gradients reach the graph, and a lazy product is built.

    Args:
        g: Any graph without failure arcs. It may have cycles.
        n: How many paths to find.
        unique: Whether to find the `n` output strings with the best paths instead, and to score and
            order them by the sum over all their paths.

    Returns:
        A list of up to `n` chains, best first. Each is a path with its epsilon arcs. With `unique`,
        each accepts its string and has the sum on its first arc, which for the empty string is an
        epsilon arc.

    Raises:
        ValueError: If a weight is NaN or +inf, or a cycle has positive weight.
    """
    value = finite_operand(g)
    paths = best_arcs(value, n, unique)
    if not unique:
        return [path_graph(value, path) for path in paths]
    strings = [_string_with_total(value, value.topology.arcs[OLABEL, path]) for path in paths]
    return sorted(strings, key=lambda string: -snapshot(string).weights[0])


def best_arcs(value: Value, n: int, unique: bool) -> list[Array]:
    """The arcs of the n best paths, or of the best path of each of the n best output strings."""
    topology = value.topology
    to_accept = Distances(topology, value.weights, "tropical", to_accept=True).weights
    graph = SearchGraph(topology.arcs, topology.node_flags, value.weights, to_accept)
    found = best_paths(graph, n, unique, most_arcs(_BYTES_PER_STEP))
    if found is None:
        raise memory.exhausted("nbest", f"the search for n={n:,} paths")
    paths = []
    begin = 0
    for end in np.flatnonzero(found == END_OF_PATH).tolist():
        paths.append(found[begin:end])
        begin = end + 1
    return paths


def _string_with_total(value: Value, olabels: Array) -> Graph:
    """A chain for this output string, whose first arc has the sum over all the string's paths."""
    string = olabels[olabels != EPSILON]
    total = forward_score(compose(wrap(value), chain_graph(string)), allow_cycles=True)
    labels = string if len(string) else [EPSILON]
    onto_first_arc = Segments([0], [1], len(labels))
    return from_arc_map(chain(labels, labels), onto_first_arc, snapshot(total))
