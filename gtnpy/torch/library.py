"""The ops that torch sees. They take tensors on the CPU, and each has a twin that only makes shapes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import Array
from gtnpy.core.threads import pool
from gtnpy.criterion.checks import LossInputError
from gtnpy.engine import Rows
from gtnpy.recursions.base import Inputs, recursion_of
from gtnpy.tape.arc_maps import converted
from gtnpy.torch.modes import slices

Result = TypeVar("Result")


class _InputError(ArgumentError, LossInputError):
    """A compiled program has no Python around the op to put an `ArgumentError` into words."""

    def __init__(self, cause: ArgumentError) -> None:
        super().__init__(cause.kind, cause.problem, cause.name)
        self.items = cause.items

    def __str__(self) -> str:
        return str(self.error("gtnpy.torch.loss", None, self.name or "")).partition(": ")[2]


def with_torchs_threads(work: Callable[[], Result]) -> Result:
    return pool.following(torch.get_num_threads(), work)


def _define(name: str, schema: str, compute: Callable[..., Any], shapes: Callable[..., Any]) -> Any:
    def run(*arguments: Any) -> Any:
        try:
            return with_torchs_threads(functools.partial(compute, *arguments))
        except ArgumentError as error:
            raise _InputError(error) from None

    torch.library.define(f"gtnpy::{name}", schema)
    torch.library.impl(f"gtnpy::{name}", "cpu", run)
    torch.library.register_fake(f"gtnpy::{name}", shapes)
    return getattr(torch.ops.gtnpy, name).default


def _arrays(tensors: Sequence[Tensor]) -> list[Array]:
    return [tensor.numpy(force=True) for tensor in tensors]


def _inputs(floats: Sequence[Tensor], integers: Sequence[Tensor], options: Tensor) -> Inputs:
    return Inputs(_arrays(floats), _arrays(integers), options.tolist())


def _is_time_major(tensor: Tensor) -> bool:
    """Then its gradient is laid out so too, which spares torch a copy."""
    return (
        tensor.ndim == 3 and not tensor.is_contiguous() and tensor.transpose(0, 1).is_contiguous()
    )


def _as_gradient(array: Array, of: Tensor, dtype: Any) -> Tensor:
    if _is_time_major(of):
        return torch.from_numpy(np.ascontiguousarray(array.swapaxes(0, 1), dtype)).transpose(0, 1)
    return torch.from_numpy(np.ascontiguousarray(array, dtype))


def _gradient_shape(of: Tensor, batch: int) -> Tensor:
    if _is_time_major(of):
        return of.new_empty((of.shape[1], batch, of.shape[2])).transpose(0, 1)
    return of.new_empty((batch, *of.shape[1:]))


def _evaluate(
    key: str, floats: list[Tensor], integers: list[Tensor], options: Tensor, wanted: list[bool]
) -> list[Tensor]:
    inputs = _inputs(floats, integers, options)
    dtype = inputs.floats[0].dtype
    values, gradients = recursion_of(key).evaluate(inputs, wanted)
    results = [torch.from_numpy(converted(values, len(values), dtype))]
    for gradient, tensor in zip(gradients, floats, strict=True):
        if gradient is not None:
            results.append(_as_gradient(gradient, tensor, dtype))
    return results


def _evaluate_shapes(
    key: str, floats: list[Tensor], integers: list[Tensor], options: Tensor, wanted: list[bool]
) -> list[Tensor]:
    batch = floats[0].shape[0]
    trained = [tensor for tensor, is_wanted in zip(floats, wanted, strict=True) if is_wanted]
    return [floats[0].new_empty((batch,)), *[_gradient_shape(each, batch) for each in trained]]


def _hvp(
    key: str, floats: list[Tensor], integers: list[Tensor], options: Tensor, along: list[Tensor]
) -> list[Tensor]:
    inputs = _inputs(floats, integers, options)
    movements = recursion_of(key).hvp(inputs, _arrays(along))
    pairs = zip(movements, floats, strict=True)
    return [_as_gradient(array, tensor, inputs.floats[0].dtype) for array, tensor in pairs]


def _hvp_shapes(
    key: str, floats: list[Tensor], integers: list[Tensor], options: Tensor, along: list[Tensor]
) -> list[Tensor]:
    return [_gradient_shape(tensor, floats[0].shape[0]) for tensor in floats]


def _plan(key: str, integers: list[Tensor], options: Tensor, shape: list[int]) -> Tensor:
    planned = recursion_of(key).plan(_arrays(integers), options.tolist(), shape[-1])
    return torch.from_numpy(np.ascontiguousarray(planned, np.int64))


def _plan_shapes(key: str, integers: list[Tensor], options: Tensor, shape: list[int]) -> Tensor:
    return options.new_empty(shape, dtype=torch.int64)


def _log_sums(logits: Tensor, is_used: Tensor | None) -> Tensor:
    array = logits.numpy(force=True)
    rows = Rows(array)
    numbers = np.arange(len(rows.starts))
    if is_used is not None:
        numbers = numbers[is_used.numpy().reshape(-1)]
    result = np.zeros((*array.shape[:-1], 2), array.dtype)
    result.reshape(-1, 2)[numbers] = rows.log_sums(numbers)
    return torch.from_numpy(result)


def _log_sums_shapes(logits: Tensor, is_used: Tensor | None) -> Tensor:
    return logits.new_empty((*logits.shape[:-1], 2))


def _scaled_softmax(logits: Tensor, log_sums: Tensor, factors: Tensor) -> Tensor:
    array, sums, scales = _arrays([logits, log_sums, factors])
    result = np.zeros(array.shape, array.dtype)
    numbers = np.arange(scales.size)
    Rows(array).add_softmax(sums.reshape(-1, 2), numbers, scales.reshape(-1), result.reshape(-1))
    return torch.from_numpy(result)


def _scaled_softmax_shapes(logits: Tensor, log_sums: Tensor, factors: Tensor) -> Tensor:
    return logits.new_empty(logits.shape)


def _spread(values: Tensor, index: Tensor, num_classes: int) -> Tensor:
    array, columns = _arrays([values, index])
    result = np.zeros((*array.shape[:-1], num_classes), array.dtype)
    starts = np.arange(result.size, step=max(num_classes, 1)).reshape(*array.shape[:-1], 1)
    np.add.at(result.reshape(-1), (starts + columns).ravel(), array.ravel())
    return torch.from_numpy(result)


def _spread_shapes(values: Tensor, index: Tensor, num_classes: int) -> Tensor:
    return values.new_empty((*values.shape[:-1], num_classes))


def _scaled(gradient: Tensor, seeds: Tensor, values: Tensor) -> Tensor:
    array, by_item, totals = _arrays([gradient, seeds, values])
    factors = np.where(np.isinf(totals), 0, by_item).reshape(-1, *[1] * (array.ndim - 1))
    result = torch.empty_like(gradient)
    with np.errstate(over="ignore", invalid="ignore"):
        np.multiply(array, factors, out=result.numpy())
    return result


def _scaled_shapes(gradient: Tensor, seeds: Tensor, values: Tensor) -> Tensor:
    return torch.empty_like(gradient)


_INPUTS = "str key, Tensor[] floats, Tensor[] integers, Tensor options"

# The three methods of a `Recursion`. `evaluate` gives the values, and then the wanted gradients.
evaluate = _define(
    "evaluate", f"({_INPUTS}, bool[] wanted) -> Tensor[]", _evaluate, _evaluate_shapes
)
hvp = _define("hvp", f"({_INPUTS}, Tensor[] along) -> Tensor[]", _hvp, _hvp_shapes)
plan = _define(
    "plan",
    "(str key, Tensor[] integers, Tensor options, SymInt[] shape) -> Tensor",
    _plan,
    _plan_shapes,
)

# The two methods of `Rows`, for float32 and float64. Rows that are not used get zeros.
log_sums = _define(
    "log_sums", "(Tensor logits, Tensor? is_used) -> Tensor", _log_sums, _log_sums_shapes
)
scaled_softmax = _define(
    "scaled_softmax",
    "(Tensor logits, Tensor log_sums, Tensor factors) -> Tensor",
    _scaled_softmax,
    _scaled_softmax_shapes,
)

# The transpose of `gather` on the last axis. NumPy's large arrays of zeros cost a tenth of torch's.
spread = _define(
    "spread", "(Tensor values, Tensor index, SymInt num_classes) -> Tensor", _spread, _spread_shapes
)

# Each item's gradient times its seed, or 0 if its value is infinite. Torch's own product would leave
# its threads spinning on the cores that the next sweep needs.
scaled = _define(
    "scaled", "(Tensor gradient, Tensor seeds, Tensor values) -> Tensor", _scaled, _scaled_shapes
)


def _scaled_for_each(info: Any, in_dims: Any, *tensors: Tensor) -> Any:
    return torch.stack([scaled(*each) for each in slices(info.batch_size, in_dims, tensors)]), 0


torch.library.register_vmap("gtnpy::scaled", _scaled_for_each)
