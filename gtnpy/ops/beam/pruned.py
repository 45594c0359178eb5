"""The part of a product with emissions that a beam search finds."""

import functools
import math

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import ACCEPT, ILABEL, OLABEL, START, Array
from gtnpy.core.index import number_columns
from gtnpy.core.topology import MAX_COUNT, LinearTopology, Topology
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot
from gtnpy.ops.beam.graph_kernels import arcs_by_source, search_graph
from gtnpy.ops.beam.kernels import LABEL, LINK, NODES, NOTHING, PLACE, TARGET
from gtnpy.ops.beam.search import Search
from gtnpy.ops.rearrange import trimmed
from gtnpy.ops.results import SAFE_TO_ADD, from_arc_map
from gtnpy.tape.arc_maps import Gather


def _outgoing(shape: Topology) -> tuple[Array, Array, int, Array]:
    bounds = np.empty(shape.num_nodes + 1, np.int32)
    leaving = arcs_by_source(shape.arcs, shape.num_nodes, bounds)
    return bounds, leaving, int(np.diff(bounds).max(initial=0)), shape.nodes_with(START)


def pruned_product(first: Value, second: Value, beam: float) -> Graph:
    side = 0 if isinstance(first.topology, LinearTopology) else 1
    frames, graph = (second, first) if side else (first, second)
    linear, shape = frames.topology, graph.topology
    if not isinstance(linear, LinearTopology):
        raise ArgumentError(
            ValueError, "needs one of the graphs to be emissions; otherwise use prune", "beam"
        )
    for name, value in (("g1", first), ("g2", second)):
        if not (top := float(value.weights.max(initial=0))) < np.inf:
            raise ArgumentError(
                ValueError, "has a NaN or +inf weight, which no beam can rank", name
            )
        if top >= SAFE_TO_ADD:
            raise ArgumentError(
                ValueError, f"has the weight {top}, so large that sums could overflow", name
            )
    bounds, leaving, widest, start_nodes = shape.cached(_outgoing)
    kernel = functools.partial(
        search_graph,
        bounds,
        leaving,
        shape.arcs,
        OLABEL if side else ILABEL,
        shape.node_flags,
        graph.weights,
        widest,
    )
    starts = np.zeros((len(start_nodes), LINK + 1), np.int32)
    starts[:, PLACE] = start_nodes
    scores = frames.weights.reshape(linear.num_frames, linear.num_classes)
    # An empty result must mean that there is no path, so widen a beam that has lost them all.
    for width in (beam, 2 * beam + 1, 4 * beam + 4, 16 * beam + 16, math.inf):
        search = Search(kernel, starts, width, MAX_COUNT, as_lattice=True)
        if found := search.advance(scores, np.zeros(len(scores)), finish=True):
            break

    log = search.log
    ending = log[:, LABEL] == NOTHING
    node_flags = np.zeros(search.counts[NODES], np.uint8)
    node_flags[: len(starts) * found] = START
    node_flags[log[ending, LINK]] |= ACCEPT
    # A node whose score improves follows its epsilon arcs again, and so logs them again.
    numbers = number_columns(np.ascontiguousarray(log[:, [LINK, LABEL]].T))
    kept = ~ending & (np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0)
    log, cells = log[kept], search.cells(linear.num_classes)[kept]
    arcs = np.vstack((log[:, LINK], log[:, TARGET], shape.arcs[ILABEL:, log[:, LABEL]]))
    indexes = np.stack((log[:, LABEL], cells) if side else (cells, log[:, LABEL]))
    lattice = Topology(np.ascontiguousarray(arcs), node_flags, has_failure_arcs=False)
    arc_map = Gather(indexes, len(first.weights), len(second.weights))
    return trimmed(snapshot(from_arc_map(lattice, arc_map, first, second)))
