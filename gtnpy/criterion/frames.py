"""What the Functions that work on a frame's scores share."""

from typing import Any

import numpy as np

from gtnpy.arguments import Unfit
from gtnpy.draft import Value
from gtnpy.function import Function
from gtnpy.graph import Graph, wrap
from gtnpy.kernels.jit import Array
from gtnpy.tape.lazy import resolve
from gtnpy.tape.nodes import recording
from gtnpy.topology import LinearTopology, Topology


def frame_scores(emissions: Graph, name: str) -> Array:
    """A linear graph's weights as frames x classes. They must not be written to."""
    value = emissions._snapshot()
    if not isinstance(value.topology, LinearTopology):
        raise Unfit(
            ValueError, "must be a linear_graph or an emissions_graph, with no arc added", name
        )
    return value.weights.reshape(value.topology.num_frames, value.topology.num_classes)


def check_labels(target: Array, blank: int, num_classes: int) -> None:
    if blank >= num_classes:
        raise Unfit(ValueError, f"is {blank}, but there are {num_classes} classes", "blank_idx")
    for item in np.flatnonzero((target >= num_classes) | (target == blank))[:1].tolist():
        why = "the blank" if target[item] == blank else f"but there are {num_classes} classes"
        raise Unfit(ValueError, f"is {target[item]}, {why}", "target").at(item)


def softmax(scores: Array) -> tuple[Array, Array]:
    """Each row's probabilities and log-sum-exp, in float64. A row of -inf has zeros."""
    top = scores.max(axis=1, keepdims=True, initial=-np.inf).astype(np.float64)
    with np.errstate(invalid="ignore", divide="ignore"):
        chances = np.exp(scores - np.where(top > -np.inf, top, 0))
        total = chances.sum(axis=1, keepdims=True)
        return chances / np.maximum(total, 1), (top + np.log(total))[:, 0]


class SmoothMap:
    """A function from weights to weights, with its first and second derivatives."""

    topology: Topology
    weights: Array  # Of the result.

    def pull(self, delta: Array) -> Any:
        """delta times the Jacobian."""
        raise NotImplementedError

    def push(self, direction: Array) -> Array:
        """The Jacobian times a direction."""
        raise NotImplementedError

    def bend(self, delta: Array, direction: Array) -> Array:
        """How `pull(delta)` moves along a direction."""
        raise NotImplementedError


class Mapped(Function):
    """Applies a SmoothMap that was made from a graph's weights."""

    differentiable_backward = True

    def forward(self, *inputs: Any) -> Graph:
        self.graph, self.map = inputs
        return wrap(
            Value(self.map.topology, self.map.weights.astype(self.graph.dtype).ravel(), None)
        )

    def backward(self, *deltas: Any) -> Any:
        if recording.get():
            return _Pulled.apply(self.graph, deltas[0], self.map), None
        return self.map.pull(deltas[0]._snapshot().weights), None


class _Pulled(Function):
    def forward(self, *inputs: Any) -> Graph:
        graph, delta, self.map = inputs
        self.delta, result = delta.weights_to_numpy(), graph.detach()
        result.set_weights(resolve(self.map.pull(self.delta)))
        return result

    def backward(self, *deltas: Any) -> Any:
        direction = deltas[0].weights_to_numpy()
        return self.map.bend(self.delta, direction), self.map.push(direction), None
