"""Gradient checkpointing: a function's history is dropped, and made again when it is needed.

One tape node stands for the whole call. Its parents are the frontier of the dropped history: the
nodes that were there before the call, and any leaves that the call made. Nodes are numbered as
they are made, which tells the two apart.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gtnpy.autograd import grad_mode
from gtnpy.core.arguments import as_callable, convert_argument
from gtnpy.core.constants import Array
from gtnpy.custom.outputs import Outputs, snapshot_graphs, wrap_values
from gtnpy.tape.nodes import Gradient, Gradients, Node, Parents, Rule, Tracked, recording, serials
from gtnpy.tape.walk import walk_from

_ANOTHER_RESULT = (
    "checkpoint(): the function gave another result when it ran again; it must not be "
    "random, and graphs that it closes over must not change before backward"
)


def checkpoint(function: Callable[..., Any], *graphs: Any) -> Any:
    """Calls a function without keeping its intermediate results. `backward` runs it again.

    Args:
        function: It returns a graph or a tuple of graphs, and must give the same result each time.
        *graphs: Its arguments.

    Returns:
        What the function returns. Gradients reach the arguments, and any graphs that the function
        closes over.
    """
    convert_argument("checkpoint", 1, "function", as_callable, function)
    if not recording.get():
        return function(*graphs)
    inputs = snapshot_graphs(graphs)
    first_serial = next(serials)
    outputs = _run(function, inputs)
    parents = _frontier(outputs, first_serial)
    return outputs.attach(_Recompute(function, inputs, outputs.detached(), first_serial), parents)


def _run(function: Callable[..., Any], inputs: list[Any]) -> Outputs:
    return Outputs.read("checkpoint's function", function(*wrap_values(inputs)))


def _frontier(outputs: Outputs, first_serial: int) -> list[Node]:
    """The leaves, and the nodes older than `first_serial`, at which the outputs' history begins."""
    frontier = []
    seen = set()
    waiting = [value.node for value in outputs.values]
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        if node.serial < first_serial or not node.parents:
            frontier.append(node)
        else:
            waiting.extend(node.parents)
    return frontier


class _TorchGradMode:
    """Whether torch was recording when this was made, if the program uses torch at all.

    That decides whether a tensor becomes a leaf, so both runs of a function need the same mode.
    """

    def __init__(self) -> None:
        self.torch = sys.modules.get("torch")
        if self.torch is not None:
            self.is_inference = self.torch.is_inference_mode_enabled()
            self.is_enabled = self.torch.is_grad_enabled()

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        torch = self.torch
        if torch is None:
            yield
            return
        with torch.inference_mode(self.is_inference), torch.set_grad_enabled(self.is_enabled):
            yield


class _Recompute(Rule):
    """Runs the function again, and carries the gradient through its new history."""

    def __init__(
        self, function: Callable[..., Any], inputs: list[Any], outputs: Outputs, first_serial: int
    ) -> None:
        self.function = function
        self.inputs = inputs
        self.outputs = outputs
        self.first_serial = first_serial  # Nodes from this one on were made inside the function.
        self.torch_mode = _TorchGradMode()

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        seeds = [part.weights for part in self.outputs.split_delta(delta)]
        return self._walk_again(seeds, parents, traced=False)

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        return self._walk_again(self.outputs.split_delta(delta), parents, traced=True)

    def _walk_again(self, seeds: Sequence[Gradient], parents: Parents, traced: bool) -> Gradients:
        with grad_mode(True), self.torch_mode.restored():
            outputs = _run(self.function, self.inputs)
        if not _same_weights(outputs, self.outputs):
            raise RuntimeError(_ANOTHER_RESULT)
        ends = self._counterparts(parents, outputs)
        roots = [value.node for value in outputs.values]
        gradients = walk_from(zip(roots, seeds, strict=True), traced, stop=set(ends))
        return [None if end is None else gradients.get(end) for end in ends]

    def _counterparts(self, parents: Parents, outputs: Outputs) -> Parents:
        """Each parent in the new history. The function makes its own leaves anew, in order."""
        old_leaves = self._made_inside(parents)
        new_leaves = self._made_inside(_frontier(outputs, self.first_serial))
        if len(new_leaves) != len(old_leaves):
            raise RuntimeError(_ANOTHER_RESULT)
        replacements: dict[Node | None, Node] = dict(zip(old_leaves, new_leaves, strict=True))
        return [replacements.get(parent, parent) for parent in parents]

    def _made_inside(self, nodes: Parents) -> list[Node]:
        return [node for node in nodes if node is not None and node.serial >= self.first_serial]


def _same_weights(first: Outputs, second: Outputs) -> bool:
    if len(first.values) != len(second.values):
        return False
    pairs = zip(first.values, second.values, strict=True)
    return all(np.array_equal(one.weights, other.weights, equal_nan=True) for one, other in pairs)
