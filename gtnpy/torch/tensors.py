"""The checks of tensors that need no look at their values, and their way to the CPU."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from gtnpy.core.arguments import ArgumentError, as_numbers, wrong_type

_FULL_PRECISIONS = (torch.float32, torch.float64)


def _as_scores(value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise wrong_type("a Tensor", value)
    if not value.is_floating_point() or value.layout != torch.strided:
        raise ArgumentError(TypeError, f"must be a dense floating-point tensor, not {value.dtype}")
    if torch.autograd.forward_ad.unpack_dual(value).tangent is not None:  # type: ignore[no-untyped-call]
        raise ArgumentError(
            TypeError, "has a tangent, but gtnpy has no forward-mode differentiation"
        )
    return value


def as_integers(value: Any) -> Tensor:
    """A tensor on any device. The op checks that floating-point entries are whole."""
    if isinstance(value, (list, tuple)) and value and isinstance(value[0], Tensor):
        value = torch.stack(list(value))
    if isinstance(value, Tensor):
        return value.detach().float() if value.is_floating_point() else value.long()
    if torch.compiler.is_compiling():
        if isinstance(value, (list, tuple)) and value and isinstance(value[0], int):
            return as_options(value).long()  # `as_tensor` would be compiled again for other values.
        return torch.as_tensor(value, device="cpu")
    array = as_numbers(value)
    return torch.from_numpy(
        np.array(array, float if array.dtype.kind == "f" and array.size else np.int64)
    )


Scores: TypeAlias = Annotated[Tensor, _as_scores]
Integers: TypeAlias = Annotated[Any, as_integers, "Tensor | Sequence[int]"]


def full_precision(tensor: Tensor) -> torch.dtype:
    return torch.float64 if tensor.dtype == torch.float64 else torch.float32


def is_native(tensor: Tensor) -> bool:
    """Whether gtnpy's kernels can read it where it lies."""
    return tensor.is_cpu and tensor.dtype in _FULL_PRECISIONS


def on_cpu(tensor: Tensor) -> Tensor:
    """In full precision. It crosses in its own, and so does its gradient."""
    return tensor if is_native(tensor) else tensor.cpu().to(full_precision(tensor))


def all_on_cpu(tensors: Sequence[Tensor]) -> list[Tensor]:
    """For integers. Those that share a device cross together, since each transfer makes it wait."""
    results = list(tensors)
    for first, tensor in enumerate(tensors):
        if results[first].is_cpu:
            continue
        kind = (tensor.device, tensor.dtype)
        places = [at for at, each in enumerate(tensors) if (each.device, each.dtype) == kind]
        joined = torch.cat([tensors[place].reshape(-1) for place in places]).cpu()
        parts = torch.split(joined, [tensors[place].numel() for place in places])
        for place, part in zip(places, parts, strict=True):
            results[place] = part.reshape(tensors[place].shape)
    return results


def as_options(numbers: Sequence[float]) -> Tensor:
    """As a tensor, so that a compiled program need not be compiled again when one of them changes."""
    if torch.compiler.is_compiling():
        one = torch.ones((), dtype=torch.float64, device="cpu")
        return torch.stack([one * number for number in numbers])
    return torch.from_numpy(np.array(numbers, np.float64))
