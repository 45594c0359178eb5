"""Several of the best paths."""

import numpy as np

from gtnpy.core import memory, topology
from gtnpy.core.arguments import Count, Flag
from gtnpy.core.constants import EPSILON, OLABEL, Array
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.ops.creations import chain_graph
from gtnpy.ops.distances.distances import Distances
from gtnpy.ops.listing.nbest_kernels import TOO_MANY, best_paths
from gtnpy.ops.listing.sample import path_graph
from gtnpy.ops.products.compose import compose
from gtnpy.ops.results import finite_operand, from_arc_map
from gtnpy.ops.scores import forward_score
from gtnpy.parallel import operation
from gtnpy.tape.arc_maps import Segments

_STEP_BYTES = 160


def best_arcs(value: Value, n: int, unique: bool) -> list[Array]:
    """The arcs of the n best paths, or of the best path of each of the n best output strings."""
    shape = value.topology
    onward = Distances(shape, value.weights, "tropical", to_accept=True).weights
    most = topology.most_arcs(_STEP_BYTES)
    found = best_paths(shape.arcs, shape.node_flags, value.weights, onward, n, unique, most)
    if len(found) and found[0] == TOO_MANY:
        raise memory.exhausted("nbest", f"the search for n={n:,} paths")
    return [path[:-1] for path in np.split(found, np.flatnonzero(found < 0) + 1)[:-1]]


def _string_with_total(value: Value, outputs: Array) -> Graph:
    outputs = outputs[outputs != EPSILON]
    total = forward_score(compose(wrap(value), chain_graph(outputs)), allow_cycles=True)
    labels = outputs if len(outputs) else [EPSILON]
    return from_arc_map(
        topology.chain(labels, labels), Segments([0], [1], len(labels)), snapshot(total)
    )


@operation
def nbest(g: Graph, n: Count, *, unique: Flag = False) -> list[Graph]:
    """The `n` best paths, or all if there are fewer, as chains, best first. Cycles are fine.

    With `unique`, it finds the `n` output strings with the best paths, and then scores and orders
    them by the sum over all their paths. Each chain accepts its string, with that sum on its first
    arc, which for the empty string is an epsilon arc.
    """
    value = finite_operand(g)
    paths = best_arcs(value, n, unique)
    if not unique:
        return [path_graph(value, arcs) for arcs in paths]
    strings = [_string_with_total(value, value.topology.arcs[OLABEL, arcs]) for arcs in paths]
    return sorted(strings, key=lambda chain: -snapshot(chain).weights[0])
