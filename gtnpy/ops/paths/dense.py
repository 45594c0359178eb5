"""The sum over a dense graph's paths, such as those of bigram transitions."""

import math
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.topology import Topology
from gtnpy.engine import dense
from gtnpy.jit.lanes import LANES

_FEWEST_NODES, _SPARSEST = 12, 5  # At least one in this many pairs of nodes has an arc.
_MOST_BYTES = 1 << 27  # For every frame's probabilities. Past that the sweep's checkpoints serve.


class Matrix(NamedTuple):
    topology: Topology
    columns: Array  # Each node's label.


def as_matrix(topology: Topology, row: int, num_classes: int) -> Matrix | None:
    nodes = topology.num_nodes
    if nodes < _FEWEST_NODES or topology.num_arcs * _SPARSEST < nodes * nodes:
        return None
    labels = dense.node_labels(topology.arcs, row, nodes, num_classes)
    # A twin, since the topology's own cache must not refer back to it.
    return Matrix(topology.with_sorting(0, 0), labels) if len(labels) else None


class DensePass:
    """Like a `SumPass`. It is not `exact` where the probabilities spread too far for it."""

    __slots__ = ("exact", "kept", "layout", "score", "scores", "weights")

    def __init__(self, layout: Matrix, scores: Array, weights: Array, keep: bool) -> None:
        self.layout, self.scores, self.weights = layout, scores, weights
        shape, width, frames = layout.topology, len(layout.columns), len(scores) if keep else 1
        self.score = math.nan
        if 16 * frames * width <= _MOST_BYTES:
            self.kept = (
                np.zeros(len(weights) + LANES),
                np.empty((shape.num_nodes, width)),
                np.empty((frames + 1, width)),
                np.empty((frames, width)),
            )
            graph = shape.arcs, shape.node_flags, layout.columns
            self.score = dense.forward(*graph, weights, scores, *self.kept)
        self.exact = not math.isnan(self.score)

    def posteriors(self, seed: float, num_arcs: int) -> tuple[Array, Array]:
        shape, dtype = self.layout.topology, self.scores.dtype
        by_node = np.empty((len(self.scores), len(self.layout.columns)), dtype)
        by_arc = np.empty(num_arcs, dtype)
        dense.backward(shape.arcs, shape.node_flags, *self.kept, seed, by_node, by_arc)
        return by_node, by_arc
