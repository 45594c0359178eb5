"""Checking gradients against finite differences."""

import functools
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import numpy as np

from gtnpy.autograd import grad, grad_mode
from gtnpy.core.arguments import ArgumentError, Number, Task, as_items, checked
from gtnpy.core.constants import FLOAT64, Array
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.ops.arithmetic import add, dot
from gtnpy.tape.nodes import Node

Inputs: TypeAlias = Annotated[Any, lambda x: [x] if isinstance(x, Graph) else as_items(x)]
_OTHER_SCALE = -2.0  # A power of two changes no rounding.


class GradcheckError(AssertionError, RuntimeError):
    """A gradient is wrong. The message names the input, the arc and both values."""


def _like(graph: Graph, weights: Array, calc_grad: bool) -> Graph:
    shape = snapshot(graph).topology
    return wrap(Value(shape, np.array(weights, FLOAT64), Node() if calc_grad else None))


def _copies(inputs: list[Any]) -> list[Any]:
    """New float64 leaves, so that the check changes nothing of the caller's."""
    return [
        _like(item, item.weights_to_numpy(), item.calc_grad) if isinstance(item, Graph) else item
        for item in inputs
    ]


def _checked_positions(inputs: list[Any]) -> list[int]:
    positions = [i for i, item in enumerate(inputs) if isinstance(item, Graph) and item.calc_grad]
    if not positions:
        raise ArgumentError(
            ValueError, "has no graph with calc_grad=True, so nothing to check", "graphs"
        )
    return positions


def _outputs(function: Callable[..., Any], inputs: list[Any]) -> list[Graph]:
    returned = function(*inputs)
    items = returned if isinstance(returned, list | tuple) else [returned]
    outputs = [item for item in items if isinstance(item, Graph)]
    if not outputs:
        raise ArgumentError(
            TypeError, f"must return a Graph, not {type(returned).__name__}", "function"
        )
    return outputs


def _seeds(outputs: list[Graph], seed: int) -> list[Array]:
    """Of mixed signs, and never near 0 or 1, so that a seed that is lost or misplaced shows."""
    random = np.random.default_rng(seed)
    sizes = [output.num_arcs() for output in outputs]
    return [random.uniform(1.25, 2.5, size) * random.choice((-1, 1), size) for size in sizes]


def _gradients(
    outputs: list[Graph], seeds: list[Graph], inputs: list[Graph], twice: bool
) -> list[Graph]:
    total = functools.reduce(add, map(dot, outputs, seeds))
    if not total.calc_grad:
        return [_like(item, np.zeros(item.num_arcs()), False) for item in inputs]
    return grad(total, inputs, retain_graph=True, create_graph=twice)


class _Check:
    def __init__(
        self, name: str, function: Callable[..., Any], inputs: list[Any], seed: int
    ) -> None:
        self.name, self.function, self.inputs = name, function, _copies(inputs)
        self.positions = _checked_positions(inputs)
        self.labels = [f"input {position}" for position in self.positions]
        self.outputs = _outputs(function, self.inputs)
        self.seeds = _seeds(self.outputs, seed)

    def analytic(self, scale: float) -> list[Array]:
        seeds = [_like(o, scale * s, False) for o, s in zip(self.outputs, self.seeds, strict=True)]
        wanted = [self.inputs[position] for position in self.positions]
        return [g.weights_to_numpy() for g in _gradients(self.outputs, seeds, wanted, False)]

    def _moved(self, position: int, arc: int, weight: float) -> Array:
        inputs = _copies(self.inputs)
        weights = inputs[position].weights_to_numpy()
        weights[arc] = weight
        inputs[position].set_weights(weights)
        outputs = [output.weights_to_numpy() for output in _outputs(self.function, inputs)]
        if list(map(len, outputs)) != list(map(len, self.seeds)):
            raise GradcheckError(
                f"{self.name}: a small change to input {position}, arc {arc}, changes the number of "
                "arcs in the result, so there is no gradient to check at these weights"
            )
        return np.concatenate(outputs)

    def numerical(self, position: int, eps: float) -> Array:
        weights, seed = self.inputs[position].weights_to_numpy(), np.concatenate(self.seeds)
        slopes = np.zeros(len(weights))
        for arc in np.flatnonzero(np.isfinite(weights)).tolist():
            step = max(eps, abs(weights[arc]) * 1e-9)
            above, below = (self._moved(position, arc, weights[arc] + s) for s in (step, -step))
            moves = above != below  # An infinite output stays where it is.
            slopes[arc] = (above[moves] - below[moves]) @ seed[moves] / (2 * step)
        return slopes

    def compare(self, ours: list[Array], theirs: list[Array], same: Any, message: str) -> None:
        for label, one, other in zip(self.labels, ours, theirs, strict=True):
            for arc in np.flatnonzero(~same(one, other))[:1]:
                details = message.format(float(one[arc]), float(other[arc]))
                raise GradcheckError(f"{self.name}: {label}, arc {arc}: {details}")

    def run(self, eps: float, atol: float, rtol: float) -> bool:
        first, close = self.analytic(1), functools.partial(np.isclose, atol=atol, rtol=rtol)
        self.compare(
            first,
            self.analytic(1),
            lambda one, other: one.view(np.int64) == other.view(np.int64),
            "backward is not re-entrant: one pass gave {!r}, and the next over the same tape {!r}",
        )
        self.compare(
            [_OTHER_SCALE * each for each in first],
            self.analytic(_OTHER_SCALE),
            functools.partial(close, equal_nan=True),
            f"the seed is not multiplied in: times {_OTHER_SCALE} it should give {{!r}}, not {{!r}}",
        )
        numerical = [self.numerical(position, eps) for position in self.positions]
        self.compare(first, numerical, close, "the gradient is {!r}, but numerically it is {!r}")
        return True


@checked
def gradcheck(
    function: Task, graphs: Inputs, *, eps: Number = 1e-6, atol: Number = 1e-6, rtol: Number = 1e-4
) -> bool:
    """Checks the gradient of `function(*graphs)`, on float64 copies. Returns True, or raises.

    For each graph with `calc_grad`, the gradient must match central differences, scale with the
    seed, and have the same bits on a second pass. Inputs are numbered from 0 in the message.
    """
    with grad_mode(True):
        return _Check("gradcheck", function, graphs, seed=0).run(eps, atol, rtol)


@checked
def gradgradcheck(
    function: Task, graphs: Inputs, *, eps: Number = 1e-6, atol: Number = 1e-6, rtol: Number = 1e-4
) -> bool:
    """`gradcheck` for the gradient of `function`, as a function of the graphs and of the seed."""
    positions, count = _checked_positions(graphs), len(graphs)

    def gradients(*inputs: Any) -> list[Graph]:
        outputs = _outputs(function, list(inputs[:count]))
        return _gradients(outputs, list(inputs[count:]), [inputs[i] for i in positions], True)

    with grad_mode(True):
        outputs = _outputs(function, _copies(graphs))
        seeds = [_like(o, s, True) for o, s in zip(outputs, _seeds(outputs, 0), strict=True)]
        check = _Check("gradgradcheck", gradients, [*graphs, *seeds], seed=1)
        check.labels[len(positions) :] = [f"the seed of output {i}" for i in range(len(seeds))]
        return check.run(eps, atol, rtol)
