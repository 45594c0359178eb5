"""What the Functions that work on a frame's scores share."""

import numpy as np

from gtnpy.core.arguments import Unfit
from gtnpy.core.constants import Array
from gtnpy.core.topology import LinearTopology
from gtnpy.graph import Graph


def frame_scores(emissions: Graph, name: str) -> Array:
    """A linear graph's weights as frames x classes. They must not be written to."""
    value = emissions._snapshot()
    if not isinstance(value.topology, LinearTopology):
        raise Unfit(
            ValueError, "must be a linear_graph or an emissions_graph, with no arc added", name
        )
    return value.weights.reshape(value.topology.num_frames, value.topology.num_classes)


def softmax(scores: Array) -> tuple[Array, Array]:
    """Each row's probabilities and log-sum-exp, in float64. A row of -inf has zeros."""
    top = scores.max(axis=1, keepdims=True, initial=-np.inf).astype(np.float64)
    with np.errstate(invalid="ignore", divide="ignore"):
        chances = np.exp(scores - np.where(top > -np.inf, top, 0))
        total = chances.sum(axis=1, keepdims=True)
        return chances / np.maximum(total, 1), (top + np.log(total))[:, 0]
