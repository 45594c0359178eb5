"""A recursion as a function of JAX's arrays, through a callback that gives its gradients too."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import Array
from gtnpy.recursions.base import Inputs, Recursion

Arrays = Sequence[jax.Array]


class Call(NamedTuple):
    """The constants of a call."""

    function: str  # As errors name it.
    recursion: Recursion
    options: tuple[float, ...]
    names: tuple[tuple[str, str], ...] = ()  # The function's own, for arguments of the recursion.


def _on_host(
    call: Call,
    work: Callable[..., Any],
    shapes: Any,
    floats: Arrays,
    integers: Arrays,
    *more: Arrays,
) -> Any:
    """`work(inputs, *more)`, on NumPy's arrays."""

    def callback(*groups: Arrays) -> list[Array]:
        own_floats, own_integers, *rest = [[np.array(each) for each in group] for group in groups]
        try:
            results = work(Inputs(own_floats, own_integers, call.options), *rest)
        except ArgumentError as error:
            name = error.name or ""
            raise error.error(call.function, None, dict(call.names).get(name, name)) from None
        return [np.asarray(result, own_floats[0].dtype) for result in results]

    return jax.pure_callback(callback, shapes, floats, integers, *more, vmap_method="sequential")


def _gradient_shapes(floats: Arrays) -> list[Any]:
    batch = len(floats[0])
    return [jax.ShapeDtypeStruct((batch, *each.shape[1:]), each.dtype) for each in floats]


def _evaluate(call: Call, wanted: tuple[bool, ...], floats: Arrays, integers: Arrays) -> list[Any]:
    """The values, and then the wanted gradients."""

    def work(inputs: Inputs) -> list[Array]:
        values, gradients = call.recursion.evaluate(inputs, wanted)
        return [values, *[gradient for gradient in gradients if gradient is not None]]

    values = jax.ShapeDtypeStruct(floats[0].shape[:1], floats[0].dtype)
    shapes = [values, *_chosen(_gradient_shapes(floats), wanted)]
    return _on_host(call, work, shapes, floats, integers)


def _chosen(items: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
    return [item for item, is_wanted in zip(items, wanted, strict=True) if is_wanted]


def _keep_inputs(call: Call, wanted: tuple[bool, ...], floats: Arrays, integers: Arrays) -> Any:
    """A second derivative goes through the values too, for floats that the first did not want."""
    values, *gradients = _with_gradients(call, (True,) * len(floats), floats, integers)
    return [values, *_chosen(gradients, wanted)], (floats, integers, gradients)


def _second_derivative(call: Call, wanted: tuple[bool, ...], kept: Any, deltas: Arrays) -> Any:
    floats, integers, gradients = kept
    directions = [jnp.zeros_like(gradient) for gradient in gradients]
    for place, delta in zip(_chosen(range(len(floats)), wanted), deltas[1:], strict=True):
        directions[place] = delta
    shapes = _gradient_shapes(floats)
    movements = _on_host(call, call.recursion.hvp, shapes, floats, integers, directions)
    results = []
    for movement, gradient, of in zip(movements, gradients, floats, strict=True):
        total = movement + gradient * deltas[0].reshape(-1, *[1] * (gradient.ndim - 1))
        results.append(total if len(total) == len(of) else total.sum(0, keepdims=True))
    return results, None


_with_gradients = jax.custom_vjp(_evaluate, nondiff_argnums=(0, 1))
_with_gradients.defvjp(_keep_inputs, _second_derivative)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def evaluate(call: Call, floats: Arrays, integers: Arrays) -> jax.Array:
    """Each item's value. The floats and integers are those of a recursion's `Inputs`."""
    return _evaluate(call, (False,) * len(floats), floats, integers)[0]


def _derivative(call: Call, primals: Any, tangents: Any) -> Any:
    floats, integers = primals
    wanted = tuple(not isinstance(tangent, SymbolicZero) for tangent in tangents[0])
    values, *gradients = _with_gradients(call, wanted, floats, integers)
    change = jnp.zeros_like(values)
    for gradient, tangent in zip(gradients, _chosen(tangents[0], wanted), strict=True):
        change += (gradient * tangent).sum(tuple(range(1, gradient.ndim)))
    # An impossible item's gradient is zero, and even an infinite seed must leave it so.
    return values, jnp.where(jnp.isinf(values), 0, change)


evaluate.defjvp(_derivative, symbolic_zeros=True)
