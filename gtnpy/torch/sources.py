"""Tensors as the leaves of gtnpy's tape."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gtnpy.core.constants import FLOAT32, FLOAT64, Array
from gtnpy.core.distant import DistantScores, DistantValue
from gtnpy.core.topology import LinearTopology
from gtnpy.core.values import Value
from gtnpy.recursions.histories import Leaf, Source, check_batch_size
from gtnpy.tape.nodes import Node
from gtnpy.torch.modes import plainly, refuse_vmap
from gtnpy.torch.tensors import full_precision, is_native, on_cpu


def as_array(tensor: Tensor) -> Array:
    """On the CPU and in full precision. It is a view if the tensor is so already."""
    return on_cpu(tensor.detach()).numpy(force=True)


class _DeviceCopy(DistantScores):
    """A copy of a tensor that is on another device or in half precision, as it was."""

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(tuple(tensor.shape), FLOAT64 if tensor.dtype == torch.float64 else FLOAT32)
        self.copy = tensor.detach().clone()

    def _copy_all(self) -> Array:
        return plainly(as_array, self.copy)

    def _copy_columns(self, items: Array, classes: Array) -> Array:
        def take(copy: Tensor) -> Array:
            pairs = torch.from_numpy(np.stack((items, classes))).to(copy.device)
            return as_array(copy.transpose(1, 2)[pairs[0], pairs[1]])

        return plainly(take, self.copy)


def _sent_back(gradient: Tensor, is_fetched: Array, dtype: torch.dtype, device: Any) -> Tensor:
    """Only the columns that were fetched can have a gradient."""
    if is_fetched.all():
        return gradient.to(dtype).to(device)
    pairs = torch.from_numpy(np.stack(is_fetched.nonzero()))
    values = gradient.transpose(1, 2)[pairs[0], pairs[1]].to(dtype).to(device)
    pairs = pairs.to(device)
    whole = values.new_zeros(gradient.shape)
    whole.transpose(1, 2).index_put_((pairs[0], pairs[1]), values)
    return whole


class _Entry(torch.autograd.Function):
    """Stands for a tensor in torch's history, on the CPU, and holds no memory."""

    vmap = staticmethod(refuse_vmap)

    @staticmethod
    def forward(tensor: Tensor, source: "TensorSource") -> Tensor:
        source.read(tensor)
        return torch.empty_strided(
            tensor.shape, (0, 0, 0), dtype=full_precision(tensor), device="cpu"
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        tensor, source = inputs
        is_fetched = np.ones(1, bool) if source.distant is None else source.distant.is_fetched
        ctx.send_back = functools.partial(
            _sent_back, is_fetched=is_fetched, dtype=tensor.dtype, device=tensor.device
        )

    @staticmethod
    def backward(ctx: Any, *deltas: Tensor) -> Any:
        return ctx.send_back(deltas[0]), None


class TensorSource(Source):
    """A tensor of batch x frames x classes. Its graphs hold a copy, which stays on its device."""

    def __init__(self, tensor: Tensor, lengths: Array, original: Tensor | None = None) -> None:
        check_batch_size(tensor.shape)
        self.device = tensor.device
        self.original = original  # If it is a graph's weights, which are all read at once.
        self.distant: _DeviceCopy | None = None
        self.entry: Tensor = _Entry.apply(tensor, self)  # type: ignore[no-untyped-call]
        super().__init__(self.array, lengths, self.entry.requires_grad)

    def read(self, tensor: Tensor) -> None:
        if is_native(tensor) or self.original is not None:
            self.array = np.array(as_array(tensor), order="C")
        else:
            self.distant = _DeviceCopy(tensor)
            self.array = self.distant.array

    def node(self, item: int) -> Node | None:
        """A leaf also tells `to_tensor` which device to go back to."""
        return Leaf(self, item) if self.needs_gradient or self.device.type != "cpu" else None

    def value(self, item: int) -> Value:
        if self.distant is None:
            return super().value(item)
        topology = LinearTopology(self.lengths[item], self.array.shape[2])
        return DistantValue(topology, self.distant, item, self.node(item))


def whole(tensor: Tensor) -> Value:
    """All of a tensor's entries, row by row."""
    return TensorSource(tensor.reshape(1, 1, tensor.numel()), np.ones(1, int), tensor).value(0)
