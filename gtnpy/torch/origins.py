"""The tensors that a graph was computed from, for a module that keeps the graph between steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gtnpy.graph import Graph, snapshot
from gtnpy.recursions.histories import History, Leaf
from gtnpy.torch.histories import sources_of
from gtnpy.torch.sources import TensorSource, as_array


def sources_behind(graph: Graph) -> list[TensorSource]:
    """The tensors in a graph's history that need a gradient."""
    return [source for source in sources_of(History([snapshot(graph)])) if source.needs_gradient]


def _leaves_behind(tensors: Sequence[Tensor]) -> list[Tensor]:
    """The leaves of torch's own history."""
    leaves = []
    seen = set()
    waiting: list[Any] = [tensor.grad_fn for tensor in tensors]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            if hasattr(node, "variable"):
                leaves.append(node.variable)
            waiting += [parent for parent, _ in node.next_functions]
    return leaves


def _followed(source: TensorSource) -> Tensor | None:
    """The tensor of `with_weights`, if it is one that an optimiser can change, or a view of one."""
    tensor = source.original
    if tensor is None or tensor.is_leaf:
        return tensor
    memory = tensor.untyped_storage()
    is_view = any(leaf.untyped_storage() is memory for leaf in _leaves_behind([tensor]))
    return tensor if is_view else None


def followed_weights(graph: Graph) -> Tensor | None:
    """The tensor whose entries are the graph's weights, if an optimiser can change it."""
    node = snapshot(graph).node
    if not (type(node) is Leaf and isinstance(node.source, TensorSource)):
        return None
    tensor = _followed(node.source) if node.source.needs_gradient else None
    return tensor if tensor is not None and tensor.numel() == graph.num_arcs() else None


class _Saves(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        ctx.save_for_backward(*tensors)
        return torch.zeros((), device="cpu")


class Witness:
    """Tells whether the tensors behind some sources have changed since it was made."""

    def __init__(self, sources: Sequence[TensorSource] | None) -> None:
        self.sources = sources  # None in a copy, whose graph has lost its history.
        if sources is not None:
            # Torch refuses to give back a saved tensor that has been changed in place.
            with torch.enable_grad():
                self.saver = _Saves.apply(*_leaves_behind([each.entry for each in sources]))  # type: ignore[no-untyped-call]

    def __reduce__(self) -> Any:
        return Witness, (None,)

    def has_seen_a_change(self) -> bool:
        if self.sources is None:
            return True
        try:
            _ = self.saver.grad_fn.saved_tensors
        except RuntimeError:
            return True
        return any(map(_differs, self.sources))


def _differs(source: TensorSource) -> bool:
    """Torch does not count a change through `.data`."""
    if source.original is None:
        return False
    now = as_array(source.original).reshape(source.array.shape)
    return not np.array_equal(now, source.array, equal_nan=True)
