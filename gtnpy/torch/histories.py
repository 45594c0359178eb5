"""Weights on gtnpy's tape as a tensor, whose backward pass reaches the tensors behind them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gtnpy.core.constants import FLOAT32, Array
from gtnpy.recursions.histories import History, Leaf
from gtnpy.tape.arc_maps import fitted, pieces
from gtnpy.tape.nodes import Tracked, split
from gtnpy.tape.walk import RELEASED
from gtnpy.torch.library import with_torchs_threads
from gtnpy.torch.modes import eager, keep_state, kept_state, plainly, refuse_vmap
from gtnpy.torch.sources import TensorSource, as_array, whole


def sources_of(history: History) -> list[TensorSource]:
    return [source for source in history.sources() if isinstance(source, TensorSource)]


class Outputs:
    """Some values' weights end to end, and the way from their deltas back to the tensors."""

    def __init__(self, values: Sequence[Tracked]) -> None:
        self.values = values
        self.sizes = [len(value.weights) for value in values]
        self.history = History(values)
        if torch.is_grad_enabled() and any(node.rule is RELEASED for node in self.history.nodes):
            raise ValueError(
                "to_tensor(): backward has freed this graph's history, so no gradient could reach "
                "its tensors; give that pass retain_graph=True, or detach() the graph"
            )
        self.sources = sources_of(self.history)
        self.trained = [source for source in self.sources if source.needs_gradient]

    def tensor(self) -> Tensor:
        """On the CPU."""
        return _Crossing.apply(self, *[source.entry for source in self.trained])  # type: ignore[no-untyped-call]

    def gradients(self, deltas: Array) -> list[Tensor]:
        """For each tensor that is trained."""
        parts = zip(self.values, split(deltas, self.sizes), strict=True)
        seeds = [delta.astype(value.weights.dtype) for value, delta in parts]
        return [torch.from_numpy(total) for total in self.history.gradients(seeds, self.trained)]

    def traced_gradients(self, deltas: Tensor) -> list[Tensor]:
        """The same gradients, as tensors that torch can differentiate again."""
        by_leaf = self.history.traced_gradients(pieces(whole(deltas), self.sizes))
        return [_traced_gradient(source, by_leaf) for source in self.trained]


def _traced_gradient(source: TensorSource, by_leaf: dict[Leaf, Tracked]) -> Tensor:
    size, num_frames, num_classes = source.array.shape
    dtype = source.array.dtype
    padded_size = num_frames * num_classes
    rows = [Tracked(np.zeros(padded_size, dtype), None)] * size
    for leaf, gradient in by_leaf.items():
        if leaf.source is source:
            rows[leaf.item] = fitted(gradient, padded_size, dtype)
    return Outputs(rows).tensor().reshape(source.array.shape)


class _Crossing(torch.autograd.Function):
    vmap = staticmethod(refuse_vmap)

    @staticmethod
    def forward(outputs: Outputs, *entries: Tensor) -> Tensor:
        weights = [value.weights for value in outputs.values]
        return torch.from_numpy(np.concatenate([np.zeros(0, FLOAT32), *weights]))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        keep_state(ctx, inputs[0])

    @staticmethod
    @eager
    def backward(ctx: Any, *deltas: Tensor) -> Any:
        outputs = kept_state(ctx)
        if torch.is_grad_enabled():
            return None, *with_torchs_threads(lambda: outputs.traced_gradients(deltas[0]))
        return None, *with_torchs_threads(lambda: outputs.gradients(plainly(as_array, deltas[0])))
