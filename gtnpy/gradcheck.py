"""Checking gradients against central finite differences.

The outputs are reduced to one number, their dot product with random seeds. Its gradient from a
backward pass is then compared with its slope along each arc of each input.
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from gtnpy.autograd import grad, grad_mode
from gtnpy.core.arguments import ArgumentError, Number, Task, as_items, checked
from gtnpy.core.constants import FLOAT64, Array
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.ops.arithmetic import add, dot
from gtnpy.tape.nodes import Node

_SEED_FACTOR = -2.0  # A power of two changes no rounding.
_LEAST_RELATIVE_STEP = 1e-9  # A smaller step would be lost in the rounding of a large weight.


class GradcheckError(AssertionError, RuntimeError):
    """A gradient is wrong. The message names the input, the arc and both values."""


def _as_inputs(value: Any) -> list[Any]:
    return [value] if isinstance(value, Graph) else as_items(value)


Inputs: TypeAlias = Annotated[Any, _as_inputs, "Sequence[Graph]"]


class _Tolerances(NamedTuple):
    eps: float
    atol: float
    rtol: float


def _leaf_like(graph: Graph, weights: Array, calc_grad: bool) -> Graph:
    """The graph's nodes and arcs, with these weights in float64 and no history."""
    node = Node() if calc_grad else None
    return wrap(Value(snapshot(graph).topology, np.array(weights, FLOAT64), node))


def _copies(inputs: list[Any]) -> list[Any]:
    """New float64 leaves, so that the check changes nothing of the caller's."""
    copies = list(inputs)
    for position, item in enumerate(inputs):
        if isinstance(item, Graph):
            copies[position] = _leaf_like(item, item.weights_to_numpy(), item.calc_grad)
    return copies


def _input_names(inputs: list[Any]) -> dict[int, str]:
    """The positions of the inputs to check, and what a message calls each."""
    names = {}
    for position, item in enumerate(inputs):
        if isinstance(item, Graph) and item.calc_grad:
            names[position] = f"input {position}"
    if not names:
        problem = "has no graph with calc_grad=True, so there is nothing to check"
        raise ArgumentError(ValueError, problem, "graphs")
    return names


def _outputs(function: Callable[..., Any], inputs: list[Any]) -> list[Graph]:
    """The graphs among what the function returns."""
    returned = function(*inputs)
    items = returned if isinstance(returned, list | tuple) else [returned]
    outputs = [item for item in items if isinstance(item, Graph)]
    if not outputs:
        problem = f"must return a Graph, not {type(returned).__name__}"
        raise ArgumentError(TypeError, problem, "function")
    return outputs


def _random_seeds(outputs: list[Graph], random_state: int) -> list[Array]:
    """Of mixed signs, and never near 0 or 1, so that a seed that is lost or misplaced shows."""
    random = np.random.default_rng(random_state)
    seeds = []
    for output in outputs:
        magnitudes = random.uniform(1.25, 2.5, output.num_arcs())
        signs = random.choice((-1, 1), output.num_arcs())
        seeds.append(magnitudes * signs)
    return seeds


def _seed_graphs(outputs: list[Graph], seeds: list[Array], calc_grad: bool) -> list[Graph]:
    pairs = zip(outputs, seeds, strict=True)
    return [_leaf_like(output, seed, calc_grad) for output, seed in pairs]


def _gradients(
    outputs: list[Graph], seeds: list[Graph], inputs: list[Graph], create_graph: bool
) -> list[Graph]:
    total = functools.reduce(add, map(dot, outputs, seeds))
    if not total.calc_grad:
        return [_leaf_like(graph, np.zeros(graph.num_arcs()), calc_grad=False) for graph in inputs]
    return grad(total, inputs, retain_graph=True, create_graph=create_graph)


class _Check:
    """One function at one point. Gradients are kept by their input's position."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        inputs: list[Any],
        input_names: dict[int, str],
        random_state: int,
    ) -> None:
        self.name = name
        self.function = function
        self.inputs = _copies(inputs)
        self.input_names = input_names
        self.outputs = _outputs(function, self.inputs)
        self.seeds = _random_seeds(self.outputs, random_state)

    def run(self, tolerances: _Tolerances) -> None:
        gradients = self._by_backward(seed_factor=1)
        self._check_second_pass(gradients)
        self._check_scaled_seed(gradients, tolerances)
        self._check_differences(gradients, tolerances)

    def _check_second_pass(self, gradients: dict[int, Array]) -> None:
        message = (
            "backward is not re-entrant: one pass gave {!r}, and the next over the same tape {!r}"
        )
        for position, second in self._by_backward(seed_factor=1).items():
            first = gradients[position]
            same_bits = first.view(np.int64) == second.view(np.int64)
            self._require(same_bits, position, message, first, second)

    def _check_scaled_seed(self, gradients: dict[int, Array], tolerances: _Tolerances) -> None:
        message = (
            f"the seed is not multiplied in: times {_SEED_FACTOR} it should give {{!r}}, not {{!r}}"
        )
        for position, found in self._by_backward(_SEED_FACTOR).items():
            expected = _SEED_FACTOR * gradients[position]
            close = np.isclose(expected, found, tolerances.rtol, tolerances.atol, equal_nan=True)
            self._require(close, position, message, expected, found)

    def _check_differences(self, gradients: dict[int, Array], tolerances: _Tolerances) -> None:
        message = "the gradient is {!r}, but numerically it is {!r}"
        all_slopes = {position: self._slopes(position, tolerances.eps) for position in gradients}
        for position, slopes in all_slopes.items():
            close = np.isclose(gradients[position], slopes, tolerances.rtol, tolerances.atol)
            self._require(close, position, message, gradients[position], slopes)

    def _require(self, agree: Array, position: int, message: str, one: Array, other: Array) -> None:
        """Raises for the first arc that does not agree, with its two values in the message."""
        if agree.all():
            return
        arc = int(agree.argmin())
        details = message.format(float(one[arc]), float(other[arc]))
        raise GradcheckError(f"{self.name}: {self.input_names[position]}, arc {arc}: {details}")

    def _by_backward(self, seed_factor: float) -> dict[int, Array]:
        scaled = [seed_factor * seed for seed in self.seeds]
        seeds = _seed_graphs(self.outputs, scaled, calc_grad=False)
        inputs = [self.inputs[position] for position in self.input_names]
        gradients = _gradients(self.outputs, seeds, inputs, create_graph=False)
        pairs = zip(self.input_names, gradients, strict=True)
        return {position: gradient.weights_to_numpy() for position, gradient in pairs}

    def _slopes(self, position: int, eps: float) -> Array:
        """An input's gradient by central differences. It is 0 where a weight is not finite."""
        weights = self.inputs[position].weights_to_numpy()
        seed = np.concatenate(self.seeds)
        slopes = np.zeros(len(weights))
        for arc in np.flatnonzero(np.isfinite(weights)).tolist():
            step = max(eps, abs(weights[arc]) * _LEAST_RELATIVE_STEP)
            above = self._outputs_with(position, arc, weights[arc] + step)
            below = self._outputs_with(position, arc, weights[arc] - step)
            moved = above != below  # An infinite output stays where it is.
            slopes[arc] = (above[moved] - below[moved]) @ seed[moved] / (2 * step)
        return slopes

    def _outputs_with(self, position: int, arc: int, weight: float) -> Array:
        """The outputs' weights, end to end, when one arc of one input has this weight."""
        inputs = _copies(self.inputs)
        weights = inputs[position].weights_to_numpy()
        weights[arc] = weight
        inputs[position].set_weights(weights)
        outputs = [output.weights_to_numpy() for output in _outputs(self.function, inputs)]
        if [len(output) for output in outputs] != [len(seed) for seed in self.seeds]:
            raise GradcheckError(
                f"{self.name}: a small change to input {position}, arc {arc}, changes the number "
                "of arcs in the result, so there is no gradient to check at these weights"
            )
        return np.concatenate(outputs)


@checked
def gradcheck(
    function: Task, graphs: Inputs, *, eps: Number = 1e-6, atol: Number = 1e-6, rtol: Number = 1e-4
) -> bool:
    """Checks a function's gradient against central differences.

    The gradient must also scale with the seed, and have the same bits on a second pass.

    Args:
        function: It takes the graphs, and returns a graph.
        graphs: Its arguments. Each that has `calc_grad` is checked, on a float64 copy.
        eps: The step of the differences.
        atol: The absolute tolerance.
        rtol: The relative tolerance.

    Returns:
        True.

    Raises:
        GradcheckError: If a check fails. The message names the input, counted from 0, and the arc.
    """
    with grad_mode(True):
        check = _Check("gradcheck", function, graphs, _input_names(graphs), random_state=0)
        check.run(_Tolerances(eps, atol, rtol))
    return True


@checked
def gradgradcheck(
    function: Task, graphs: Inputs, *, eps: Number = 1e-6, atol: Number = 1e-6, rtol: Number = 1e-4
) -> bool:
    """Checks the second derivatives of `function(*graphs)`. Returns True, or raises GradcheckError.

    It runs `gradcheck` on the gradient, as a function of the graphs and of the seed.
    """
    input_names = _input_names(graphs)

    def gradient_function(*inputs_and_seeds: Any) -> list[Graph]:
        inputs = list(inputs_and_seeds[: len(graphs)])
        seeds = list(inputs_and_seeds[len(graphs) :])
        wanted = [inputs[position] for position in input_names]
        return _gradients(_outputs(function, inputs), seeds, wanted, create_graph=True)

    with grad_mode(True):
        outputs = _outputs(function, _copies(graphs))
        seeds = _seed_graphs(outputs, _random_seeds(outputs, random_state=0), calc_grad=True)
        seed_names = {len(graphs) + i: f"the seed of output {i}" for i in range(len(seeds))}
        names = input_names | seed_names
        check = _Check("gradgradcheck", gradient_function, graphs + seeds, names, random_state=1)
        check.run(_Tolerances(eps, atol, rtol))
    return True
