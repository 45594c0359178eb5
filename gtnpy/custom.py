"""Ops that users write: `Function`, with its own gradient, and `checkpoint`, which recomputes."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from gtnpy.autograd import grad_mode
from gtnpy.core.arguments import (
    ArgumentError,
    as_callable,
    as_numbers,
    convert_argument,
    nested_entries,
    own_floats,
    refuse_gradient,
)
from gtnpy.core.constants import Array
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.tape.arc_maps import fitted, pieces
from gtnpy.tape.lazy import Partial
from gtnpy.tape.nodes import (
    Gradients,
    Node,
    Parents,
    Rule,
    Tracked,
    outputs_of,
    record,
    recording,
    serials,
    split,
)
from gtnpy.tape.walk import walk_from

_ANOTHER_RESULT = (
    "checkpoint(): the function gave another result when it ran again; it must not be "
    "random, and graphs that it closes over must not change before backward"
)


def _snapshots(items: Sequence[Any]) -> list[Any]:
    return [snapshot(item) if isinstance(item, Graph) else item for item in items]


def _handles(items: Sequence[Any]) -> list[Any]:
    return [wrap(item) if isinstance(item, Value) else item for item in items]


class _Outputs:
    """What a user's function returned: one graph, or a tuple or list with graphs in it."""

    def __init__(self, name: str, returned: Any) -> None:
        self.container = type(returned) if type(returned) in (tuple, list) else None
        self.items = _snapshots(returned if self.container else [returned])
        self.values = [item for item in self.items if isinstance(item, Value)]
        if not self.values:
            kind = type(returned).__name__
            raise TypeError(f"{name} must return a Graph, or a tuple with one, not this {kind}")
        self.sizes = [len(value.weights) for value in self.values]

    @property
    def has_nested_graphs(self) -> bool:
        return any(isinstance(entry, Graph) for entry in nested_entries(self.items))

    def filled(self, parts: Sequence[Any], other: Callable[[Any], Any]) -> list[Any]:
        """The items, with each graph's weights replaced by the next part."""
        remaining = iter(zip(parts, self.sizes, strict=True))
        items = []
        for item in self.items:
            if isinstance(item, Value):
                part, size = next(remaining)
                part = fitted(part, size, item.dtype)
                items.append(wrap(Value(item.topology, part.weights, part.node)))
            else:
                items.append(other(item))
        return items

    def attach(self, rule: Rule, parents: Parents) -> Any:
        """The same outputs, as the results of one tape node."""
        parts = outputs_of(record(rule, parents), [value.weights for value in self.values])
        items = self.filled(parts, lambda item: item)
        self.items = [
            Value(item.topology, item.weights, None) if isinstance(item, Value) else None
            for item in self.items
        ]
        self.values = [item for item in self.items if item is not None]
        return self.container(items) if self.container else items[0]

    def deltas(self, joined: Array | Tracked) -> Sequence[Any]:
        if isinstance(joined, Tracked):
            return pieces(joined, self.sizes)
        return [Tracked(part, None) for part in split(joined, self.sizes)]


def _refuse_hidden_gradient(name: str, position: int, item: Any) -> None:
    """Only an argument that is itself a graph gets a gradient."""
    if isinstance(item, Graph):
        return
    for entry in nested_entries(item):
        if isinstance(entry, Graph) and entry.calc_grad:
            raise TypeError(
                f"{name}.apply(): argument {position} is a {type(item).__name__} of graphs, which "
                "would get no gradient; pass each as an argument of its own"
            )
        convert_argument(f"{name}.apply", position, "inputs", refuse_gradient, entry)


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
        for position, item in enumerate(inputs, 1):
            _refuse_hidden_gradient(cls.__name__, position, item)
        items, instance = _snapshots(inputs), cls()
        parents = [item.node if isinstance(item, Value) else None for item in items]
        instance.needs_input_grad = tuple(p is not None and recording.get() for p in parents)
        with grad_mode(False):
            outputs = _Outputs(f"{cls.__name__}.forward", cls.forward(instance, *_handles(items)))
        if outputs.has_nested_graphs:
            raise TypeError(
                f"{cls.__name__}.forward returned a graph inside a list or dict, where it would "
                "have no gradient; return each as an item of the one tuple"
            )
        return outputs.attach(_UserRule(instance, items, outputs), parents)


class _UserRule(Rule):
    def __init__(self, instance: Function, inputs: list[Any], outputs: _Outputs) -> None:
        self.instance, self.outputs, self.name = instance, outputs, type(instance).__name__
        self.shapes = [(len(x.weights), x.dtype) if isinstance(x, Value) else None for x in inputs]

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return [each.weights if isinstance(each, Tracked) else each for each in self._call(delta)]

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        if not self.instance.differentiable_backward:
            return super().trace(delta, parents)
        return self._call(delta)

    def _call(self, delta: Array | Tracked) -> list[Any]:
        deltas = self.outputs.filled(self.outputs.deltas(delta), lambda item: None)
        with grad_mode(isinstance(delta, Tracked)):
            returned = type(self.instance).backward(self.instance, *deltas)
        several = isinstance(returned, list | tuple) and not (
            len(self.shapes) == 1 and returned and isinstance(returned[0], int | float | np.number)
        )
        gradients = returned if several else [returned]
        if len(gradients) != len(self.shapes):
            raise RuntimeError(
                f"{self.name}.backward returned {len(gradients)} gradients, but forward took "
                f"{len(self.shapes)} inputs; return one for each, or None"
            )
        return [self._checked(position, each) for position, each in enumerate(gradients)]

    def _checked(self, position: int, gradient: Any) -> Tracked | Partial | None:
        if gradient is None or isinstance(gradient, Partial):
            return gradient
        where, shape = (
            f"{self.name}.backward: the gradient for input {position + 1}",
            self.shapes[position],
        )
        if shape is None:
            raise RuntimeError(f"{where} must be None, since that input is not a Graph")
        if isinstance(gradient, Graph):
            value: Tracked = snapshot(gradient)
        else:
            try:
                value = Tracked(own_floats(as_numbers(gradient), shape[1]), None)
            except ArgumentError as error:
                raise error.kind(f"{where} {error.problem}") from None
        if len(value.weights) != shape[0]:
            raise RuntimeError(f"{where} has {len(value.weights)} values for {shape[0]} arcs")
        return fitted(value, *shape)


class _Recompute(Rule):
    def __init__(
        self, function: Callable[..., Any], inputs: list[Any], outputs: _Outputs, first_serial: int
    ) -> None:
        self.function = function
        self.inputs = inputs
        self.outputs = outputs
        self.first_serial = first_serial  # Nodes from this one on were made inside the function.

    def _counterparts(self, parents: Parents, nodes: list[Node | None]) -> list[Node | None]:
        """Each parent in the new history. A leaf that the function makes is made anew each time."""
        frontier = _frontier(nodes, self.first_serial)
        remade = [node for node in frontier if node.serial >= self.first_serial]
        originals = [node for node in parents if node and node.serial >= self.first_serial]
        if len(remade) != len(originals):
            raise RuntimeError(_ANOTHER_RESULT)
        twins: dict[Node | None, Node] = dict(zip(originals, remade, strict=True))
        return [twins.get(parent, parent) for parent in parents]

    def backward(self, delta: Any, parents: Parents) -> Gradients:
        with grad_mode(True):
            again = _Outputs("checkpoint's function", self.function(*_handles(self.inputs)))
        before = self.outputs.values
        if len(again.values) != len(before) or not all(
            np.array_equal(new.weights, old.weights, equal_nan=True)
            for new, old in zip(again.values, before, strict=True)
        ):
            raise RuntimeError(_ANOTHER_RESULT)
        traced = isinstance(delta, Tracked)
        seeds = [
            fitted(part, len(value.weights), value.dtype)
            for part, value in zip(self.outputs.deltas(delta), before, strict=True)
        ]
        nodes = [value.node for value in again.values]
        starts: Any = zip(nodes, seeds if traced else [seed.weights for seed in seeds], strict=True)
        ends = self._counterparts(parents, list(nodes))
        gradients = walk_from(starts, traced, stop=set(ends))
        return [gradients.get(end) if end else None for end in ends]

    trace = backward


def _frontier(nodes: list[Node | None], first_serial: int) -> list[Node]:
    """The leaves, and the nodes older than `first_serial`, at which these nodes' history begins."""
    seen, frontier = set(), []
    while nodes:
        node = nodes.pop()
        if node is not None and node not in seen:
            seen.add(node)
            if node.serial < first_serial or not node.parents:
                frontier.append(node)
            else:
                nodes.extend(node.parents)
    return frontier


def checkpoint(function: Callable[..., Any], *graphs: Any) -> Any:
    """`function(*graphs)`, keeping none of its intermediate results: `backward` runs it again.

    Gradients reach the arguments and any graphs that the function closes over. It may return a
    graph or a tuple of them, and must give the same result each time.
    """
    convert_argument("checkpoint", 1, "function", as_callable, function)
    if not recording.get():
        return function(*graphs)
    inputs, first_serial = _snapshots(graphs), next(serials)
    outputs = _Outputs("checkpoint's function", function(*_handles(inputs)))
    parents = _frontier([value.node for value in outputs.values], first_serial)
    return outputs.attach(_Recompute(function, inputs, outputs, first_serial), parents)
