"""Weights on gtnpy's tape as a tensor, whose backward pass reaches the tensors behind them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from gtnpy.core.constants import FLOAT32, Array
from gtnpy.core.threads import pool
from gtnpy.tape.arc_maps import fitted, pieces
from gtnpy.tape.lockstep import columns_of, walk_in_step
from gtnpy.tape.nodes import Gradient, Node, Tracked, split
from gtnpy.tape.sums import accumulate, tracked
from gtnpy.tape.walk import RELEASED, walk, walk_from
from gtnpy.torch.modes import eager, kept_state
from gtnpy.torch.sources import Source, TensorLeaf, as_array, whole

Totals = dict[Source, Array]  # Each tensor's gradient so far.


def _survey(values: Sequence[Tracked]) -> tuple[Iterable[Node], set[Node]]:
    """All nodes in the values' histories, and those at which one history runs into another."""
    first_seen_from: dict[Node, int] = {}
    shared: set[Node] = set()
    for index, value in enumerate(values):
        waiting = [value.node]
        while waiting:
            node = waiting.pop()
            if node in first_seen_from:
                if first_seen_from[node] != index:
                    shared.add(node)
            elif node is not None:
                first_seen_from[node] = index
                waiting += node.parents
    return first_seen_from, shared


def _add_to_tensor(totals: Totals, node: Node, gradient: Gradient) -> None:
    if type(node) is TensorLeaf and node.source in totals:
        node.source.add_gradient(totals[node.source], node.item, gradient)


class Outputs:
    """Some values' weights end to end, and the way from their deltas back to the tensors."""

    def __init__(self, values: Sequence[Tracked]) -> None:
        self.values = values
        self.sizes = [len(value.weights) for value in values]
        nodes, self.shared = _survey(values)
        if torch.is_grad_enabled() and any(node.rule is RELEASED for node in nodes):
            raise ValueError(
                "to_tensor(): backward has freed this graph's history, so no gradient could reach "
                "its tensors; give that pass retain_graph=True, or detach() the graph"
            )
        self.sources = list(
            dict.fromkeys(node.source for node in nodes if type(node) is TensorLeaf)
        )
        self.trained = [source for source in self.sources if source.needs_gradient]

    def tensor(self) -> torch.Tensor:
        """On the CPU."""
        return _Crossing.apply(self, *[source.tensor for source in self.trained])  # type: ignore[no-untyped-call]

    def gradients(self, deltas: Array) -> list[torch.Tensor]:
        """For each tensor that is trained."""
        totals = {
            source: np.zeros(source.array.shape, source.array.dtype) for source in self.trained
        }
        parts = zip(self.values, split(deltas, self.sizes), strict=True)
        seeds = [delta.astype(value.weights.dtype) for value, delta in parts]
        if not self._add_in_step(seeds, totals):
            self._add_one_by_one(seeds, totals)
        return [torch.from_numpy(total) for total in totals.values()]

    def _add_in_step(self, seeds: list[Array], totals: Totals) -> bool:
        roots = columns_of([value.node for value in self.values])
        if roots is None:
            return False
        by_leaf: dict[Node, list[Gradient]] = {}
        for column, gradients in walk_in_step(roots, seeds):
            if column.are_leaves:
                for node, gradient in zip(column.nodes, gradients, strict=True):
                    by_leaf.setdefault(node, []).append(gradient)

        def add_all(leaf: Node) -> None:
            for gradient in by_leaf[leaf]:
                _add_to_tensor(totals, leaf, gradient)

        pool.run(add_all, list(by_leaf), lambda _: None, Source.add_gradient)
        return True

    def _add_one_by_one(self, seeds: list[Array], totals: Totals) -> None:
        """Each value's own history goes on a thread. What several share is then walked once."""
        at_shared: dict[Node, Gradient] = {}

        def walk_own_part(index: int) -> list[tuple[Node, Gradient]]:
            root = self.values[index].node
            found = {} if root is None else walk(root, seeds[index], stop=self.shared)
            for node, gradient in found.items():
                if node not in self.shared:
                    _add_to_tensor(totals, node, gradient)
            return [(node, gradient) for node, gradient in found.items() if node in self.shared]

        def add_shared(pairs: list[tuple[Node, Gradient]]) -> None:
            for node, gradient in pairs:
                at_shared[node] = accumulate(at_shared.get(node), gradient)

        pool.run(walk_own_part, range(len(self.values)), add_shared, Outputs)
        for node, gradient in walk_from(at_shared.items()).items():
            _add_to_tensor(totals, node, gradient)

    def traced_gradients(self, deltas: torch.Tensor) -> list[torch.Tensor]:
        """The same gradients, as tensors that torch can differentiate again."""
        seeds = []
        for value, delta in zip(self.values, pieces(whole(deltas), self.sizes), strict=True):
            if delta is not None:
                seed = fitted(tracked(delta), len(value.weights), value.weights.dtype)
                seeds.append((value.node, seed))
        found = walk_from(seeds, traced=True)
        return [_traced_gradient(source, found) for source in self.trained]


def _traced_gradient(source: Source, found: dict[Node, Gradient]) -> torch.Tensor:
    size, num_frames, num_classes = source.array.shape
    dtype = source.array.dtype
    padded_size = num_frames * num_classes
    rows = [Tracked(np.zeros(padded_size, dtype), None)] * size
    for node, gradient in found.items():
        if type(node) is TensorLeaf and node.source is source:
            own = fitted(tracked(gradient), source.lengths[node.item] * num_classes, dtype)
            rows[node.item] = fitted(own, padded_size, dtype)
    return Outputs(rows).tensor().reshape(source.array.shape)


class _Crossing(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, outputs: Outputs, *tensors: torch.Tensor) -> torch.Tensor:
        ctx.state = outputs
        ctx.save_for_backward(*[source.tensor for source in outputs.trained if source.borrowed])
        weights = [value.weights for value in outputs.values]
        return torch.from_numpy(np.concatenate([np.zeros(0, FLOAT32), *weights]))

    @staticmethod
    @eager
    def backward(ctx: Any, *deltas: torch.Tensor) -> Any:
        outputs = kept_state(ctx)
        # Borrowed tensors are read again. Asking for them makes torch refuse if one has changed.
        _ = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, *outputs.traced_gradients(deltas[0])
        return None, *outputs.gradients(as_array(deltas[0]))
