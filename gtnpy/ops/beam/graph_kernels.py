"""The beam search's moves through a graph. A state's place is a node, and a move's label an arc."""

from typing import Any

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, EPSILON, SRC, Array
from gtnpy.core.index import at, group
from gtnpy.jit.decorators import i64, inline, kernel, u32
from gtnpy.ops.beam.kernels import ENDING, NOTHING, PLACE, SILENT, Frame, Traits, put_move, search


@inline
def _moves(
    model: Any,
    hyps: Array,
    h: int,
    kind: int,
    frame: Frame,
    least: float,
    moves: Array,
    gains: Array,
) -> int:
    bounds, leaving, labels, heads, node_flags, weights = model
    node, count = u32(hyps[h, PLACE]), 0
    if kind == ENDING:
        if not node_flags[node] & ACCEPT:
            return 0
        return put_move(moves, gains, 0, (0, 0, 0, 0), NOTHING, NOTHING, (0.0, 0.0, 0.0, 0.0))
    for i in range(bounds[node], bounds[node + 1]):
        arc = u32(at(leaving, i))
        label = labels[arc]
        if label == EPSILON if kind == SILENT else 0 <= label < frame.scores.size:
            state = 0, i64(heads[arc]), 0, 0
            gain = np.float64(weights[arc]), 0.0, 0.0, 0.0
            count = put_move(moves, gains, count, state, i64(label), i64(arc), gain)
    return count


@kernel
def arcs_by_source(arcs: Array, nodes: int, bounds: Array) -> Array:
    found, leaving = group(arcs[SRC], nodes)
    for node in range(nodes + 1):
        bounds[node] = found[node]
    return leaving


@kernel
def search_graph(
    bounds: Array,
    leaving: Array,
    arcs: Array,
    side: int,
    node_flags: Array,
    weights: Array,
    widest: int,
    request: Any,
    arrays: Any,
) -> int:
    """The last two are passed on to `search`."""
    model = bounds, leaving, arcs[side], arcs[DST], node_flags, weights
    return search(_moves, model, Traits(widest + 1, True, leaving[:0], 0.0), request, arrays)
