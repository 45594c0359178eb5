"""`compose(beam=)`: the part of a graph's product with emissions that a beam search finds."""

import functools
import math
from typing import NamedTuple

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import DST, ILABEL, OLABEL, START, Array
from gtnpy.core.topology import LinearTopology, Topology
from gtnpy.core.values import Value
from gtnpy.graph import Graph
from gtnpy.ops.beam.graph_kernels import GraphModel, arcs_by_source, search_graph
from gtnpy.ops.beam.lattice import Lattice, WeightSource, extract_lattice
from gtnpy.ops.beam.memory import HYPOTHESIS, Options
from gtnpy.ops.beam.search import Search
from gtnpy.ops.results import SAFE_TO_ADD


class _Index(NamedTuple):
    """What the search needs of a topology. GraphModel explains the fields."""

    bounds: Array
    leaving: Array
    max_degree: int
    start_nodes: Array


def _make_index(topology: Topology) -> _Index:
    bounds = np.empty(topology.num_nodes + 1, np.int32)
    leaving = arcs_by_source(topology.arcs, topology.num_nodes, bounds)
    max_degree = int(np.diff(bounds).max(initial=0))
    return _Index(bounds, leaving, max_degree, topology.nodes_with(START))


def _check_weights(value: Value, name: str) -> None:
    highest = float(value.weights.max(initial=0))
    if not highest < np.inf:
        raise ArgumentError(ValueError, "has a NaN or +inf weight, which no beam can rank", name)
    if highest >= SAFE_TO_ADD:
        problem = f"has the weight {highest}, so large that sums could overflow"
        raise ArgumentError(ValueError, problem, name)


def _search(graph: Value, label_row: int, scores: Array, beam: float, max_active: int) -> Lattice:
    """Matches the graph's labels in `label_row` with frames x classes of `scores`."""
    topology = graph.topology
    index = topology.cached(_make_index)
    model = GraphModel(
        bounds=index.bounds,
        leaving=index.leaving,
        labels=topology.arcs[label_row],
        destinations=topology.arcs[DST],
        weights=graph.weights,
        node_flags=topology.node_flags,
        max_degree=index.max_degree,
    )
    kernel = functools.partial(search_graph, tuple(model))
    starts = np.zeros(len(index.start_nodes), HYPOTHESIS)
    starts["node"] = index.start_nodes
    shifts = np.zeros(len(scores))

    # An empty result must mean that there is no path, so widen a beam that has lost them all.
    for width in (beam, 2 * beam + 1, 4 * beam + 4, 16 * beam + 16, math.inf):
        search = Search(kernel, starts, Options(width, max_active, keeps_lattice=True))
        if search.advance(scores, shifts, finish=True):
            break
    return extract_lattice(search).as_product()


def pruned_product(first: Value, second: Value, beam: float, max_active: int) -> Graph:
    """The paths of `compose(first, second)` that stay within `beam` of each frame's best."""
    emissions_come_first = isinstance(first.topology, LinearTopology)
    emissions = first if emissions_come_first else second
    graph = second if emissions_come_first else first
    linear = emissions.topology
    if not isinstance(linear, LinearTopology):
        problem = "needs one of the graphs to be emissions; otherwise use prune"
        raise ArgumentError(ValueError, problem, "beam")
    _check_weights(first, "g1")
    _check_weights(second, "g2")

    scores = emissions.weights.reshape(linear.num_frames, linear.num_classes)
    lattice = _search(graph, ILABEL if emissions_come_first else OLABEL, scores, beam, max_active)

    graph_arcs = lattice.arcs["label"]
    ilabels, olabels = graph.topology.arcs[ILABEL:, graph_arcs]
    emission_arcs = lattice.emission_arcs(lattice.arcs["token"], linear.num_classes)
    from_emissions = WeightSource(emissions, emission_arcs)
    from_graph = WeightSource(graph, graph_arcs)
    if emissions_come_first:
        return lattice.as_graph(ilabels, olabels, from_emissions, from_graph)
    return lattice.as_graph(ilabels, olabels, from_graph, from_emissions)
