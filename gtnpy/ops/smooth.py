"""Ops whose weights are a smooth function of one operand's, given with two derivatives."""

from typing import Any

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.topology import Topology
from gtnpy.core.values import Value
from gtnpy.custom import Function
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.tape.arc_maps import converted
from gtnpy.tape.lazy import resolve
from gtnpy.tape.nodes import recording


class SmoothMap:
    """A function from weights to weights, with its first and second derivatives."""

    topology: Topology
    weights: Array  # Of the result.

    def vjp(self, delta: Array) -> Any:
        """delta times the Jacobian."""
        raise NotImplementedError

    def jvp(self, direction: Array) -> Array:
        """The Jacobian times a direction."""
        raise NotImplementedError

    def hvp(self, delta: Array, direction: Array) -> Array:
        """How `vjp(delta)` moves along a direction."""
        raise NotImplementedError


class SmoothOp(Function):
    """Applies a SmoothMap that was made from a graph's weights."""

    differentiable_backward = True

    def forward(self, *inputs: Any) -> Graph:
        self.graph, self.map = inputs
        weights = self.map.weights.flatten()
        return wrap(
            Value(self.map.topology, converted(weights, len(weights), self.graph.dtype), None)
        )

    def backward(self, *deltas: Any) -> Any:
        if recording.get():
            return _SmoothGradient.apply(self.graph, deltas[0], self.map), None
        with np.errstate(over="ignore", invalid="ignore"):
            return self.map.vjp(snapshot(deltas[0]).weights), None


class _SmoothGradient(Function):
    def forward(self, *inputs: Any) -> Graph:
        graph, delta, self.map = inputs
        self.delta, result = delta.weights_to_numpy(), graph.detach()
        with np.errstate(over="ignore", invalid="ignore"):
            result.set_weights(resolve(self.map.vjp(self.delta)))
        return result

    def backward(self, *deltas: Any) -> Any:
        direction = deltas[0].weights_to_numpy()
        with np.errstate(over="ignore", invalid="ignore"):
            return self.map.hvp(self.delta, direction), self.map.jvp(direction), None
