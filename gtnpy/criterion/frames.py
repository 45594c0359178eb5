"""What the Functions that work on a frame's scores share."""

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import Array
from gtnpy.core.topology import LinearTopology
from gtnpy.graph import Graph, snapshot


def frame_scores(emissions: Graph, name: str) -> Array:
    """A linear graph's weights as frames x classes. They must not be written to."""
    value = snapshot(emissions)
    if not isinstance(value.topology, LinearTopology):
        raise ArgumentError(
            ValueError, "must be a linear_graph or an emissions_graph, with no arc added", name
        )
    return value.weights.reshape(value.topology.num_frames, value.topology.num_classes)


def softmax(scores: Array) -> tuple[Array, Array]:
    """Each row's probabilities and log-sum-exp, in float64. A row of -inf has zeros."""
    top = scores.max(axis=1, keepdims=True, initial=-np.inf).astype(np.float64)
    with np.errstate(invalid="ignore", divide="ignore"):
        probabilities = np.exp(scores - np.where(top > -np.inf, top, 0))
        total = probabilities.sum(axis=1, keepdims=True)
        return probabilities / np.maximum(total, 1), (top + np.log(total))[:, 0]
