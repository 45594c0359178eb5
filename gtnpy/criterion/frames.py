"""Emissions as a frames x classes matrix, for the criteria that compute with whole frames."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import Array
from gtnpy.core.topology import LinearTopology
from gtnpy.graph import Graph, snapshot


def frame_scores(emissions: Graph, name: str) -> Array:
    """A linear graph's weights as frames x classes. They must not be written to."""
    value = snapshot(emissions)
    topology = value.topology
    if not isinstance(topology, LinearTopology):
        problem = "must be a linear_graph or an emissions_graph, with no arc added"
        raise ArgumentError(ValueError, problem, name)
    return value.weights.reshape(topology.num_frames, topology.num_classes)


class Softmax(NamedTuple):
    probabilities: Array  # frames x classes
    log_totals: Array  # Each frame's log-sum-exp.


def softmax(scores: Array) -> Softmax:
    """The softmax of each frame, in float64. A frame of -inf has probabilities of zero."""
    highest = scores.max(axis=1, keepdims=True, initial=-np.inf).astype(np.float64)
    with np.errstate(invalid="ignore", divide="ignore"):
        exponentials = np.exp(scores - np.where(highest > -np.inf, highest, 0))
        totals = exponentials.sum(axis=1, keepdims=True)
        # The highest score adds 1 to its total, so only that of a frame of -inf is less.
        probabilities = exponentials / np.maximum(totals, 1)
        log_totals = highest + np.log(totals)
    return Softmax(probabilities, log_totals[:, 0])
