"""Tensors as the leaves of gtnpy's tape."""

from typing import Annotated, Any, TypeAlias

import numpy as np
import torch

from gtnpy.core.arguments import ArgumentError, wrong_type
from gtnpy.core.constants import Array
from gtnpy.core.topology import LinearTopology, check_size
from gtnpy.core.values import Value
from gtnpy.graph import Graph, promised
from gtnpy.ops.batch import Frames
from gtnpy.tape.arc_maps import converted
from gtnpy.tape.lazy import Partial, resolve
from gtnpy.tape.nodes import Gradient, Node

# When a graph gets its own copy of a tensor. The last two are for losses that use it up at once.
NOW, WHEN_USED, NEVER = range(3)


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


def _followed(tensor: torch.Tensor) -> torch.Tensor | None:
    """The tensor, if it is one that an optimiser can change, or a view of one.

    Torch's history holds such a tensor anyway. Any other must be free to go once it is copied.
    """
    is_leaf = tensor.is_leaf or (tensor._base is not None and tensor._base.is_leaf)
    return tensor if is_leaf and tensor.requires_grad else None


class TensorLeaf(Node):
    __slots__ = ("item", "source")
    item: int
    source: "Source"


class Source:
    """A batch x frames x classes tensor, of which item i has the first `lengths[i]` frames."""

    def __init__(self, tensor: torch.Tensor, lengths: Array, copy: int) -> None:
        self.followed = _followed(tensor)
        self.device, self.copy, (batch, frames, classes) = tensor.device, copy, tensor.shape
        check_size("emissions_graphs", frames + 1, max(frames, batch) * classes, 8)
        self.needs_gradient = tensor.requires_grad and torch.is_grad_enabled()
        # Torch differentiates these copies itself.
        self.tensor = tensor.to(
            "cpu", torch.float64 if tensor.dtype == torch.float64 else torch.float32
        )
        array = self.tensor.detach().resolve_neg().numpy()
        self.time_major = copy == WHEN_USED and not array.flags.c_contiguous
        array = array.swapaxes(0, 1) if self.time_major else array
        array = np.array(array, order="C", copy=True if copy == NOW else None)

        self.num_classes, self.places = classes, np.zeros((batch, 3), np.int64)
        self.places[:, 1] = lengths
        if self.time_major:
            self.matrix, self.places[:, 2] = (
                array.reshape(frames, batch * classes),
                np.arange(batch) * classes,
            )
        else:
            self.matrix, self.places[:, 0] = (
                array.reshape(batch * frames, classes),
                np.arange(batch) * frames,
            )

    def has_changed(self) -> bool:
        """Whether a followed tensor differs now from the copy that was made of it."""
        if self.followed is None:
            return False
        now = self.followed.detach().to(self.tensor.device, self.tensor.dtype).resolve_neg().numpy()
        return not np.array_equal(now.reshape(self.matrix.shape), self.matrix, equal_nan=True)

    def region(self, matrix: Array, item: int) -> Array:
        row, frames, column = self.places[item].tolist()
        return matrix[row : row + frames, column : column + self.num_classes]

    def graphs(self) -> list[Graph]:
        return promised(SourceFrames(self))

    def leaf(self, item: int) -> Value:
        scores, node = self.region(self.matrix, item), None
        # A leaf also tells `to_tensor` which device to go back to.
        if self.needs_gradient or self.device.type != "cpu":
            node = TensorLeaf()
            node.source, node.item = self, item
        weights = scores.flatten() if self.copy == WHEN_USED else scores.reshape(-1)
        return Value(LinearTopology(*scores.shape), weights, node)

    def add_gradient(self, matrix: Array, item: int, gradient: Gradient) -> None:
        region = self.region(matrix, item)
        if (
            isinstance(gradient, Partial)
            and region.flags.c_contiguous
            and gradient.size == region.size
        ):
            gradient.add_to(region.reshape(-1))
        else:
            region += converted(resolve(gradient), region.size, region.dtype).reshape(region.shape)

    def as_tensor(self, matrix: Array) -> torch.Tensor:
        """A matrix that is laid out like this one, in the tensor's shape."""
        batch, frames, classes = self.tensor.shape
        if self.time_major:
            return torch.from_numpy(matrix.reshape(frames, batch, classes).swapaxes(0, 1))
        return torch.from_numpy(matrix.reshape(batch, frames, classes))


class SourceFrames(Frames):
    """A source's graphs. They refer to the source, which therefore must not hold them."""

    def __init__(self, source: Source) -> None:
        super().__init__(len(source.places))
        self.source = source
        self.matrix = source.matrix
        self.places = source.places
        self.num_classes = source.num_classes
        self.needs_gradient = source.needs_gradient

    def compute(self, item: int) -> Value:
        return self.source.leaf(item)


def whole(tensor: torch.Tensor) -> Value:
    """All of a tensor's entries, row by row."""
    source = Source(tensor.reshape(1, 1, tensor.numel()), np.ones(1), NOW)
    source.followed = _followed(tensor)
    return source.leaf(0)
