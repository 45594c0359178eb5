"""`Function`: an op for which the user writes the gradient."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gtnpy.autograd import grad_mode
from gtnpy.core.arguments import (
    ArgumentError,
    as_numbers,
    convert_argument,
    nested_entries,
    own_floats,
    refuse_gradient,
)
from gtnpy.core.constants import Array
from gtnpy.core.values import Value
from gtnpy.custom.outputs import Outputs, snapshot_graphs, wrap_values
from gtnpy.graph import Graph, snapshot
from gtnpy.tape.arc_maps import fitted
from gtnpy.tape.nodes import Gradients, Parents, Rule, Tracked, recording


class Function:
    """An op with a hand-written gradient. Subclass it, and call it with `apply`.

    Each call gets a new instance, on which `forward` can store what `backward` needs. The two may
    also be static methods that take that instance first, as in PyTorch.
    """

    differentiable_backward: ClassVar[bool] = False
    """Say True if `backward` uses only graph ops, on its arguments and on `forward`'s inputs.

    The op then has second derivatives. Otherwise asking for one is an error.
    """

    needs_input_grad: tuple[bool, ...]

    def forward(self, *inputs: Any) -> Any:
        """Returns a graph, or a tuple with graphs in it. It runs under `no_grad`."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def backward(self, *deltas: Any) -> Any:
        """Takes a graph of deltas for each output, and returns a gradient for each input.

        A gradient is a graph or an array with a number for each arc, or None.
        """
        raise NotImplementedError(f"{type(self).__name__} must define backward")

    @classmethod
    def apply(cls, *inputs: Any) -> Any:
        """Runs `forward`, and records the call so that gradients go through `backward`."""
        for position, item in enumerate(inputs, 1):
            _refuse_nested_input(cls.__name__, position, item)
        items = snapshot_graphs(inputs)
        parents = [item.node if isinstance(item, Value) else None for item in items]

        instance = cls()
        is_recording = recording.get()
        instance.needs_input_grad = tuple(is_recording and node is not None for node in parents)
        with grad_mode(False):
            # Called through the class, so that a static method gets the instance too.
            returned = cls.forward(instance, *wrap_values(items))
            outputs = Outputs.read(f"{cls.__name__}.forward", returned)
        _refuse_nested_output(cls.__name__, outputs)
        return outputs.attach(_UserRule(instance, items, outputs.detached()), parents)


def _refuse_nested_input(name: str, position: int, item: Any) -> None:
    """Only an argument that is itself a graph gets a gradient, so no other may need one."""
    if isinstance(item, Graph):
        return
    for entry in nested_entries(item):
        if isinstance(entry, Graph) and entry.calc_grad:
            raise TypeError(
                f"{name}.apply(): argument {position} is a {type(item).__name__} of graphs, which "
                "would get no gradient; pass each as an argument of its own"
            )
        convert_argument(f"{name}.apply", position, "inputs", refuse_gradient, entry)


def _refuse_nested_output(name: str, outputs: Outputs) -> None:
    # The graphs at the top level are Values by now.
    if any(isinstance(entry, Graph) for entry in nested_entries(outputs.items)):
        raise TypeError(
            f"{name}.forward returned a graph inside a list or dict, where it would "
            "have no gradient; return each as an item of the one tuple"
        )


class _GraphInput(NamedTuple):
    """What an input's gradient must match."""

    num_arcs: int
    dtype: np.dtype[Any]


class _UserRule(Rule):
    """Calls a Function's `backward`, and checks what it returns."""

    def __init__(self, instance: Function, inputs: list[Any], outputs: Outputs) -> None:
        self.name = type(instance).__name__
        self.instance = instance
        self.outputs = outputs
        self.inputs = [
            _GraphInput(len(item.weights), item.dtype) if isinstance(item, Value) else None
            for item in inputs
        ]

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        gradients = self._call_backward(delta)
        return [None if gradient is None else gradient.weights for gradient in gradients]

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        if not self.instance.differentiable_backward:
            return super().trace(delta, parents)
        return self._call_backward(delta)

    def _call_backward(self, delta: Array | Tracked) -> list[Tracked | None]:
        deltas = self.outputs.with_weights(self.outputs.split_delta(delta))
        with grad_mode(isinstance(delta, Tracked)):
            returned = type(self.instance).backward(self.instance, *deltas)
        gradients = self._as_sequence(returned)
        if len(gradients) != len(self.inputs):
            raise RuntimeError(
                f"{self.name}.backward returned {len(gradients)} gradients, but forward took "
                f"{len(self.inputs)} inputs; return one for each, or None"
            )
        return [self._checked(index, gradient) for index, gradient in enumerate(gradients)]

    def _as_sequence(self, returned: Any) -> Sequence[Any]:
        """One gradient may be returned on its own, even as a list of numbers."""
        if not isinstance(returned, list | tuple):
            return [returned]
        holds_numbers = bool(returned) and isinstance(returned[0], int | float | np.number)
        if holds_numbers and len(self.inputs) == 1:
            return [returned]
        return returned

    def _checked(self, index: int, gradient: Any) -> Tracked | None:
        if gradient is None:
            return None
        subject = f"{self.name}.backward: the gradient for input {index + 1}"
        expected = self.inputs[index]
        if expected is None:
            raise RuntimeError(f"{subject} must be None, since that input is not a Graph")

        value: Tracked
        if isinstance(gradient, Graph):
            value = snapshot(gradient)
        else:
            try:
                value = Tracked(own_floats(as_numbers(gradient), expected.dtype), None)
            except ArgumentError as error:
                raise error.kind(f"{subject} {error.problem}") from None
        size = len(value.weights)
        if size != expected.num_arcs:
            raise RuntimeError(f"{subject} has {size} values for {expected.num_arcs} arcs")
        return fitted(value, expected.num_arcs, expected.dtype)
