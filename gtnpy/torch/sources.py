"""Tensors as the leaves of gtnpy's tape."""

from typing import Annotated, Any, TypeAlias

import numpy as np
import torch

from gtnpy.core.arguments import ArgumentError, wrong_type
from gtnpy.core.constants import Array
from gtnpy.core.topology import LinearTopology, check_size
from gtnpy.core.values import Value
from gtnpy.graph import Graph, wrap
from gtnpy.tape.arc_maps import converted
from gtnpy.tape.lazy import Partial, resolve
from gtnpy.tape.nodes import Gradient, Node


def _as_scores(value: Any) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        raise wrong_type("a Tensor", value)
    if not value.is_floating_point() or value.layout != torch.strided:
        raise ArgumentError(TypeError, f"must be a dense floating-point tensor, not {value.dtype}")
    if torch.autograd.forward_ad.unpack_dual(value).tangent is not None:  # type: ignore[no-untyped-call]
        raise ArgumentError(
            TypeError, "has a tangent, but gtnpy has no forward-mode differentiation"
        )
    return value


Scores: TypeAlias = Annotated[torch.Tensor, _as_scores]


def on_cpu(tensor: torch.Tensor) -> torch.Tensor:
    """In a precision that the engine has. Torch differentiates this copy itself, if it is one."""
    return tensor.to("cpu", torch.float64 if tensor.dtype == torch.float64 else torch.float32)


def as_array(tensor: torch.Tensor) -> Array:
    """A view of a tensor on the CPU."""
    return tensor.numpy(force=True)


def check_batch_size(scores: torch.Tensor) -> None:
    size, num_frames, num_classes = scores.shape
    check_size("emissions_graphs", num_frames + 1, max(num_frames, size) * num_classes, 8)


def _followed(tensor: torch.Tensor) -> torch.Tensor | None:
    """The tensor, if it is one that an optimiser can change, or a view of one.

    Torch's history holds such a tensor anyway. Any other must be free to go once it is copied.
    """
    is_leaf = tensor.is_leaf or (tensor._base is not None and tensor._base.is_leaf)
    return tensor if is_leaf and tensor.requires_grad else None


class TensorLeaf(Node):
    __slots__ = ("item", "source")

    def __init__(self, source: "Source", item: int) -> None:
        super().__init__()
        self.source = source
        self.item = item


class Source:
    """A batch x frames x classes tensor, of which item i has the first `lengths[i]` frames.

    Its graphs hold a copy, unless it is `borrowed`. Torch then checks that it has not changed.
    """

    def __init__(self, tensor: torch.Tensor, lengths: Array, borrowed: bool = False) -> None:
        check_batch_size(tensor)
        self.followed = _followed(tensor)
        self.device = tensor.device
        self.borrowed = borrowed
        self.needs_gradient = tensor.requires_grad and torch.is_grad_enabled()
        self.tensor = on_cpu(tensor)
        self.lengths: list[int] = lengths.tolist()
        self.array = np.array(as_array(self.tensor), order="C", copy=None if borrowed else True)

    def has_changed(self) -> bool:
        """Whether a followed tensor differs now from the copy that was made of it."""
        if self.followed is None:
            return False
        now = as_array(self.followed.to(self.tensor.dtype))
        return not np.array_equal(now.reshape(self.array.shape), self.array, equal_nan=True)

    def leaf(self, item: int) -> Value:
        scores = self.array[item, : self.lengths[item]]
        # A leaf also tells `to_tensor` which device to go back to.
        has_node = self.needs_gradient or self.device.type != "cpu"
        node = TensorLeaf(self, item) if has_node else None
        return Value(LinearTopology(*scores.shape), scores.reshape(-1), node)

    def graphs(self) -> list[Graph]:
        return [wrap(self.leaf(item)) for item in range(len(self.lengths))]

    def add_gradient(self, total: Array, item: int, gradient: Gradient) -> None:
        """Adds one item's to an array of the tensor's shape."""
        own = total[item, : self.lengths[item]].reshape(-1)
        if isinstance(gradient, Partial) and gradient.size == own.size:
            gradient.add_to(own)
        else:
            own += converted(resolve(gradient), own.size, own.dtype)


def whole(tensor: torch.Tensor) -> Value:
    """All of a tensor's entries, row by row."""
    source = Source(tensor.reshape(1, 1, tensor.numel()), np.ones(1, int))
    source.followed = _followed(tensor)
    return source.leaf(0)
