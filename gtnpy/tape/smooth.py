"""The gradient rule of a smooth function of one operand's weights, from its derivatives."""

from typing import Any

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.tape.arc_maps import converted
from gtnpy.tape.lazy import Lazy, resolve
from gtnpy.tape.nodes import Gradients, Parents, Rule, Tracked, link


def _flat(array: Array, like: Array) -> Array:
    return converted(array.reshape(-1), array.size, like.dtype)


class SmoothRule(Rule):
    """Subclasses give three products, each as an array of any shape and precision.

    They are called with NumPy's warnings about overflow and NaN turned off.
    """

    def vjp(self, delta: Array) -> Any:
        """`delta` times the Jacobian. It may be a lazy gradient."""
        raise NotImplementedError

    def jvp(self, direction: Array) -> Array:
        """The Jacobian times a direction."""
        raise NotImplementedError

    def hvp(self, delta: Array, direction: Array) -> Array:
        """How `vjp(delta)` moves as the operand moves along a direction."""
        raise NotImplementedError

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        with np.errstate(over="ignore", invalid="ignore"):
            gradient = self.vjp(delta)
        return (gradient if isinstance(gradient, Lazy) else _flat(gradient, delta),)

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        (gradient,) = self.backward(delta.weights, parents)
        node = link(_GradientRule(self, delta.weights), (parents[0], delta.node))
        return (Tracked(resolve(gradient), node),)


class _GradientRule(Rule):
    """The rule of `vjp(delta)`, as a function of the operand and of `delta`."""

    name = "the gradient of this op"

    def __init__(self, original: SmoothRule, delta: Array) -> None:
        self.original = original
        self.delta = delta

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        with np.errstate(over="ignore", invalid="ignore"):
            for_operand = self.original.hvp(self.delta, delta)
            for_delta = self.original.jvp(delta)
        return _flat(for_operand, delta), _flat(for_delta, delta)
