"""A graph as a model for the beam search. A state is a node, and a move's label is an arc's number."""

from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, EPSILON, SRC, Array
from gtnpy.core.index import at, group
from gtnpy.jit.decorators import i64, inline, kernel, u32
from gtnpy.ops.beam.frame_loop import search_frames
from gtnpy.ops.beam.interface import (
    FINAL,
    NON_EMITTING,
    NOTHING,
    Frame,
    Gain,
    Moves,
    Record,
    State,
    Traits,
    put_move,
)


class GraphModel(NamedTuple):
    bounds: Array  # A node's arcs are leaving[bounds[node] : bounds[node + 1]].
    leaving: Array
    labels: Array  # Each arc's, on the side that meets the emissions.
    destinations: Array
    weights: Array
    node_flags: Array
    max_degree: int


@inline
def _list_moves(
    graph: GraphModel, hypothesis: Record, kind: int, frame: Frame, cutoff: float, moves: Moves
) -> int:
    node = u32(hypothesis.node)
    if kind == FINAL:
        if not graph.node_flags[node] & ACCEPT:
            return 0
        no_gain = Gain(0.0, 0.0, 0.0, 0.0, 0.0)
        return put_move(moves, 0, State(0, 0, 0, 0), NOTHING, NOTHING, no_gain)

    count = 0
    for position in range(graph.bounds[node], graph.bounds[node + 1]):
        arc = u32(at(graph.leaving, position))
        label = graph.labels[arc]
        matches = label == EPSILON if kind == NON_EMITTING else 0 <= label < frame.scores.size
        if matches:
            node_after = i64(graph.destinations[arc])
            state = State(lm_state=0, node=node_after, last_token=0, hotword_state=0)
            weight = np.float64(graph.weights[arc])
            gain = Gain(score=weight, lm_score=0.0, look_ahead=0.0, credit=0.0, doubt=0.0)
            count = put_move(moves, count, state, i64(label), i64(arc), gain)
    return count


@kernel
def arcs_by_source(arcs: Array, num_nodes: int, bounds: Array) -> Array:
    """Fills in a GraphModel's `bounds`, and returns its `leaving`."""
    found, leaving = group(arcs[SRC], num_nodes)
    for node in range(num_nodes + 1):
        bounds[node] = found[node]
    return leaving


@kernel
def search_graph(graph_fields: Any, request: Any) -> int:
    """The kernel for a `Search`, given a GraphModel as a plain tuple."""
    graph = GraphModel(*graph_fields)
    traits = Traits(
        max_moves=graph.max_degree + 1,
        has_non_emitting_moves=True,
        usable_tokens=graph.leaving[:0],  # The arcs say which tokens to try, so none are listed.
        min_token_beam=0.0,
    )
    return search_frames(_list_moves, graph, traits, request)
