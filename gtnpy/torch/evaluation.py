"""A recursion as a function of tensors on the CPU, differentiable twice and open to torch.func.

`_Gradients` runs the op, which gives each item's value and gradient at once. `_Values` ties the values
to the inputs, and its backward pass only scales the gradients. The two are apart so that only a second
derivative reads the inputs again.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gtnpy.recursions.base import recursion_of
from gtnpy.recursions.columns import NO_CLASS
from gtnpy.torch import library
from gtnpy.torch.modes import one_step, quick_to_bind, slices, stacked


class _Call:
    """The constants of a call, whose tensors are the floats, the integers and then the options."""

    def __init__(self, key: str, wanted: Sequence[bool]) -> None:
        self.recursion = recursion_of(key)  # It must last until a second derivative is taken.
        self.wanted = list(wanted)

    def arguments(self, tensors: Sequence[Tensor]) -> tuple[Any, ...]:
        count = len(self.wanted)
        return self.recursion.key, tensors[:count], tensors[count:-1], tensors[-1]


def _are_shared(floats: Sequence[Tensor], values: Tensor) -> list[bool]:
    """`len` of a tensor would fix the batch's size in a compiled program."""
    return [bool(tensor.shape[0] != values.shape[0]) for tensor in floats]


def _summed_if_shared(gradient: Tensor, is_shared: bool) -> Tensor:
    return gradient.sum(0, keepdim=True) if is_shared else gradient


class _Hvp(torch.autograd.Function):
    @staticmethod
    def forward(call: _Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        count = len(call.wanted)
        return tuple(library.hvp(*call.arguments(tensors[count:]), tensors[:count]))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *deltas: Tensor) -> Any:
        raise RuntimeError(
            "the gradient of this loss has no second derivative; detach() it to use it as a constant"
        )

    @staticmethod
    def vmap(info: Any, in_dims: Any, call: _Call, *tensors: Tensor) -> Any:
        calls = slices(info.batch_size, in_dims[1:], tensors)
        return stacked([_Hvp.apply(call, *each) for each in calls])  # type: ignore[no-untyped-call]


@quick_to_bind
class _Gradients(torch.autograd.Function):
    @staticmethod
    def forward(call: _Call, *tensors: Tensor) -> tuple[Tensor | None, ...]:
        values, *found = library.evaluate(*call.arguments(tensors), call.wanted)
        return values, *[found.pop(0) if is_wanted else None for is_wanted in call.wanted]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.call = inputs[0]
        ctx.mark_non_differentiable(output[0])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, *deltas: Tensor | None) -> Any:
        if all(delta is None for delta in deltas[1:]):
            return (None,) * len(ctx.needs_input_grad)
        tensors = ctx.saved_tensors
        floats = tensors[: len(deltas) - 1]
        batch = floats[0].shape[0]
        directions = [
            tensor.new_zeros(batch, *tensor.shape[1:]) if delta is None else delta
            for tensor, delta in zip(floats, deltas[1:], strict=True)
        ]
        movements = _Hvp.apply(ctx.call, *directions, *tensors)  # type: ignore[no-untyped-call]
        gradients = [
            _summed_if_shared(movement, tensor.shape[0] != batch)
            for movement, tensor in zip(movements, floats, strict=True)
        ]
        return None, *gradients, *[None] * (len(tensors) - len(floats))

    @staticmethod
    def vmap(info: Any, in_dims: Any, call: _Call, *tensors: Tensor) -> Any:
        calls = slices(info.batch_size, in_dims[1:], tensors)
        return stacked([_gradients(call.recursion.key, call.wanted, each) for each in calls])


def _gradients(key: str, wanted: Sequence[bool], tensors: Sequence[Tensor]) -> Any:
    """Under vmap a tensor hides its need of a gradient, so each level asks again."""
    if torch.is_grad_enabled():
        pairs = zip(wanted, tensors, strict=False)
        wanted = [is_wanted or tensor.requires_grad for is_wanted, tensor in pairs]
    return _Gradients.apply(_Call(key, wanted), *tensors)  # type: ignore[no-untyped-call]


def _scaled(gradient: Tensor, seeds: Tensor, values: Tensor, is_shared: bool) -> Tensor:
    """An impossible item's gradient is zero, and even an infinite seed must leave it so."""
    if torch.is_grad_enabled():  # Only torch's own ops have a derivative.
        factors = seeds.masked_fill(values.isinf(), 0)
        scaled = gradient * factors.reshape(-1, *[1] * (gradient.ndim - 1))
    else:
        scaled = library.scaled(gradient, seeds, values)
    return _summed_if_shared(scaled, is_shared)


@quick_to_bind
class _Values(torch.autograd.Function):
    """It takes the values, then the floats that have gradients, and then those gradients."""

    generate_vmap_rule = True

    @staticmethod
    def forward(values: Tensor, *tensors: Tensor) -> Tensor:
        return values.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        count = len(inputs) // 2
        ctx.are_shared = _are_shared(inputs[1 : 1 + count], output)
        ctx.save_for_backward(inputs[0], *inputs[1 + count :])

    @staticmethod
    def backward(ctx: Any, *deltas: Tensor) -> Any:
        values, *gradients = ctx.saved_tensors
        pairs = zip(gradients, ctx.are_shared, strict=True)
        scaled = [_scaled(gradient, deltas[0], values, is_shared) for gradient, is_shared in pairs]
        return None, *scaled, *[None] * len(gradients)


class Evaluated(NamedTuple):
    values: Tensor
    score_gradient: Tensor | None


def _evaluated(
    key: str, floats: list[Tensor], integers: list[Tensor], options: Tensor, wanted: list[bool]
) -> Evaluated:
    values, *gradients = _gradients(key, wanted, [*floats, *integers, options])
    pairs = [pair for pair in zip(floats, gradients, strict=True) if pair[1] is not None]
    if pairs:
        trained, their_gradients = zip(*pairs, strict=True)
        values = _Values.apply(values, *trained, *their_gradients)  # type: ignore[no-untyped-call]
    return Evaluated(values, gradients[0])


@one_step
def evaluate(key: str, floats: list[Tensor], integers: list[Tensor], options: Tensor) -> Tensor:
    """Each item's value. The arguments are those of a recursion's `Inputs`."""
    return _evaluated(key, floats, integers, options, [False] * len(floats)).values


@one_step
def evaluate_with_gradient(
    key: str, scores: Tensor, integers: list[Tensor], options: Tensor
) -> tuple[Tensor, Tensor]:
    """Also each item's gradient, as a constant, even if the scores need none."""
    values, gradient = _evaluated(key, [scores], integers, options, [True])
    assert gradient is not None
    return values, gradient.detach()


def _setup_op(ctx: Any, inputs: Any, output: list[Tensor]) -> None:
    _, floats, integers, _, ctx.wanted = inputs
    ctx.num_integers = len(integers)
    ctx.are_shared = _are_shared(floats, output[0])
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(*output)


def _op_backward(ctx: Any, deltas: list[Tensor]) -> Any:
    """For the op when it is called directly, as an exported program does."""
    values, *found = ctx.saved_tensors
    gradients = [
        _scaled(found.pop(0), deltas[0], values, is_shared) if is_wanted else None
        for is_wanted, is_shared in zip(ctx.wanted, ctx.are_shared, strict=True)
    ]
    return None, gradients, [None] * ctx.num_integers, None, None


torch.library.register_autograd("gtnpy::evaluate", _op_backward, setup_context=_setup_op)


class _Plan(torch.autograd.Function):
    @staticmethod
    def forward(key: str, trim: bool, shape: list[int], *tensors: Tensor) -> Tensor:
        planned: Tensor = library.plan(key, tensors[:-1], tensors[-1], shape)
        if trim and planned.numel():
            return planned[:, : int((planned != NO_CLASS).sum(1).max())].clone()
        return planned

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        pass

    @staticmethod
    def vmap(
        info: Any, in_dims: Any, key: str, trim: bool, shape: list[int], *tensors: Tensor
    ) -> Any:
        calls = slices(info.batch_size, in_dims[3:], tensors)
        return torch.stack([_Plan.apply(key, False, shape, *each) for each in calls]), 0  # type: ignore[no-untyped-call]


@one_step
def plan(
    key: str, integers: list[Tensor], options: Tensor, shape: list[int], trim: bool = False
) -> Tensor:
    """A recursion's plan. With `trim`, it is of columns, and may lack those that no item has."""
    return _Plan.apply(key, trim, shape, *integers, options)  # type: ignore[no-untyped-call]
