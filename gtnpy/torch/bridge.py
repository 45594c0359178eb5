"""Carries tensors into graphs, and graphs' weights back, with their gradients."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import torch

from gtnpy.autograd import OneOrMoreGraphs
from gtnpy.core.arguments import ArgumentError, checked
from gtnpy.core.constants import FLOAT32, Array
from gtnpy.core.threads import pool
from gtnpy.core.values import Value
from gtnpy.graph import Graph, promised, snapshot, wrap
from gtnpy.ops.batch import Frames, Posteriors, Totals, batch_of
from gtnpy.tape.arc_maps import fitted, pieces
from gtnpy.tape.nodes import Gradient, Node, Tracked, split
from gtnpy.tape.sums import accumulate, tracked
from gtnpy.tape.walk import RELEASED, walk, walk_from
from gtnpy.torch.batches import Lengths, frame_counts
from gtnpy.torch.sources import NEVER, NOW, Scores, Source, SourceFrames, TensorLeaf, whole

Entry = TypeVar("Entry", bound=Callable[..., Any])

_is_retained = getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", lambda: True)


def eager(function: Entry) -> Entry:
    """Runs as it is inside a model that torch.compile has traced."""
    return cast(Entry, torch.compiler.disable(function))  # type: ignore[no-untyped-call]


class _Outputs:
    """Weights on gtnpy's tape, and the way from their deltas back to the tensors behind them."""

    def __init__(self, values: Sequence[Tracked]) -> None:
        self.values, self.sizes = values, [len(value.weights) for value in values]
        self.weights = np.concatenate([np.zeros(0, FLOAT32), *(value.weights for value in values)])
        first_seen_from: dict[Node, int] = {}
        self.shared: set[Node] = set()
        for index, value in enumerate(values):
            waiting = [value.node]
            while waiting:
                node = waiting.pop()
                if node in first_seen_from:
                    if first_seen_from[node] != index:
                        self.shared.add(node)
                elif node is not None:
                    first_seen_from[node] = index
                    waiting += node.parents
        if torch.is_grad_enabled() and any(node.rule is RELEASED for node in first_seen_from):
            raise ValueError(
                "to_tensor(): backward has freed this graph's history, so no gradient could reach "
                "its tensors; give that pass retain_graph=True, or detach() the graph"
            )
        leaves = [node for node in first_seen_from if type(node) is TensorLeaf]
        self.sources = list(dict.fromkeys(leaf.source for leaf in leaves))
        self.borrows = any(source.copy == NEVER for source in self.sources)

    def add_gradients(self, deltas: Array, matrices: dict[Source, Array]) -> None:
        """Each output's own history goes on a thread. What several share is then walked once."""
        seeds = split(deltas, self.sizes)
        carried: dict[Node, Gradient] = {}

        def settle(node: Node, gradient: Gradient) -> None:
            if type(node) is TensorLeaf and node.source in matrices:
                node.source.add_gradient(matrices[node.source], node.item, gradient)

        def own_part(index: int) -> list[tuple[Node, Gradient]]:
            value = self.values[index]
            if value.node is None:
                return []
            found = walk(value.node, seeds[index].astype(value.weights.dtype), stop=self.shared)
            for node, gradient in found.items():
                if node not in self.shared:
                    settle(node, gradient)
            return [pair for pair in found.items() if pair[0] in self.shared]

        def carry(pairs: list[tuple[Node, Gradient]]) -> None:
            for node, gradient in pairs:
                carried[node] = accumulate(carried.get(node), gradient)

        pool.run(own_part, range(len(self.values)), carry, _Outputs)
        for node, gradient in walk_from(carried.items()).items():
            settle(node, gradient)

    def traced_gradients(self, deltas: torch.Tensor, sources: list[Source]) -> list[torch.Tensor]:
        """The same gradients, as tensors that torch can differentiate again."""
        parts = zip(self.values, pieces(whole(deltas), self.sizes), strict=True)
        seeds = [
            (v.node, fitted(tracked(part), len(v.weights), v.weights.dtype))
            for v, part in parts
            if part
        ]
        found = walk_from(seeds, traced=True)
        results = []
        for source in sources:
            batch, frames, classes = source.tensor.shape
            rows = [Tracked(np.zeros(frames * classes, source.matrix.dtype), None)] * batch
            for node, gradient in found.items():
                if type(node) is TensorLeaf and node.source is source:
                    own = fitted(
                        tracked(gradient),
                        source.places[node.item, 1] * classes,
                        source.matrix.dtype,
                    )
                    rows[node.item] = fitted(own, frames * classes, source.matrix.dtype)
            results.append(_cross(_Outputs(rows)).reshape(source.tensor.shape))
        return results


def _source_of(frames: Frames) -> Source:
    return cast(SourceFrames, frames).source


class _Evaluated:
    """Like `_Outputs`, for a batch whose weights and gradients came from one kernel."""

    def __init__(self, batch: Totals, weights: Array, posteriors: list[Posteriors]) -> None:
        self.batch, self.weights, self.posteriors, self.borrows = batch, weights, posteriors, False
        self.sources = list(dict.fromkeys(_source_of(term.frames) for _, term in batch.terms))

    def add_gradients(self, deltas: Array, matrices: dict[Source, Array]) -> None:
        for index, term in enumerate(self.posteriors):
            term.add_to(matrices[_source_of(term.frames)], index == 0, deltas)

    def traced_gradients(self, deltas: torch.Tensor, sources: list[Source]) -> list[torch.Tensor]:
        return _Outputs(_snapshots(promised(self.batch))).traced_gradients(deltas, sources)


class _Crossing(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, outputs: Any, sources: list[Source], *tensors: torch.Tensor
    ) -> torch.Tensor:
        ctx.outputs, ctx.sources = outputs, sources
        ctx.save_for_backward(*[source.tensor for source in sources if source.copy != NOW])
        return torch.from_numpy(outputs.weights.copy())

    @staticmethod
    @eager
    def backward(ctx: Any, *deltas: torch.Tensor) -> Any:
        outputs, sources, traced = ctx.outputs, ctx.sources, torch.is_grad_enabled()
        if outputs is None:
            raise RuntimeError(
                "backward has freed this loss's history; give that pass retain_graph=True, "
                "or detach() the loss"
            )
        if not _is_retained():  # As torch does, so that keeping a loss does not keep its inputs.
            ctx.outputs = ctx.sources = None
        if outputs.borrows or (traced and isinstance(outputs, _Evaluated)):
            _ = ctx.saved_tensors  # They are read again, so let torch refuse if one has changed.
        if traced:
            return None, None, *outputs.traced_gradients(deltas[0], sources)
        matrices = {
            source: np.zeros(source.matrix.shape, source.matrix.dtype) for source in sources
        }
        # A checkpoint runs its function again, and must make the same leaves of its tensors.
        with torch.enable_grad():
            outputs.add_gradients(deltas[0].detach().resolve_neg().numpy(), matrices)
        return None, None, *itertools.starmap(Source.as_tensor, matrices.items())


def _cross(outputs: _Outputs | _Evaluated) -> torch.Tensor:
    sources = [source for source in outputs.sources if source.needs_gradient]
    return _Crossing.apply(outputs, sources, *[source.tensor for source in sources])  # type: ignore[no-untyped-call]


def _snapshots(graphs: Sequence[Graph]) -> list[Value]:
    values: list[Value] = []
    promises = any(hasattr(graph, "_promise") for graph in graphs[:1])
    pool.run(snapshot, graphs, values.append, (snapshot, promises))
    return values


@eager
@checked
def emissions_graphs(scores: Scores, lengths: Lengths | None = None) -> list[Graph]:
    """A linear graph for each item of a batch x frames x classes tensor, cut to its length.

    They hold a copy, in float64 if the tensor is and otherwise in float32.
    """
    if scores.ndim != 3:
        raise ArgumentError(
            ValueError, f"must be batch x frames x classes, not {tuple(scores.shape)}", "scores"
        )
    counts = frame_counts(lengths, len(scores), scores.shape[1], "lengths")
    return Source(scores, counts, NOW).graphs()


@eager
@checked
def with_weights(graph: Graph, tensor: Scores) -> Graph:
    """The nodes and arcs of `graph`, with a copy of the tensor's entries, row by row, as weights."""
    if tensor.numel() != graph.num_arcs():
        problem = f"has {tensor.numel()} entries, but the graph has {graph.num_arcs()} arcs"
        raise ArgumentError(ValueError, problem, "tensor")
    entries = whole(tensor)
    return wrap(Value(snapshot(graph).topology, entries.weights, entries.node))


@checked
def _to_tensor__rows(graph_or_graphs: OneOrMoreGraphs) -> torch.Tensor:
    outputs: _Outputs | _Evaluated
    batch, width = batch_of(graph_or_graphs, Totals), 1
    if batch and (evaluated := batch.evaluate()):
        outputs = _Evaluated(batch, *evaluated)
    else:
        outputs = _Outputs(_snapshots(graph_or_graphs))
        width = outputs.sizes[0] if outputs.sizes else 1
        for item, size in enumerate(outputs.sizes):
            if size != width:
                problem = f"has {size} arcs, but the first has {width}, so they make no tensor"
                raise ArgumentError(ValueError, problem, "graph_or_graphs").at(item)
    result = _cross(outputs)
    result = result if width == 1 else result.reshape(len(graph_or_graphs), width)
    return result.to(outputs.sources[0].device) if outputs.sources else result


@eager
def to_tensor(graph_or_graphs: Graph | Sequence[Graph]) -> torch.Tensor:
    """A graph's weights as a tensor, whose backward reaches the tensors that they came from.

    A graph of one arc gives a number, and any other a vector. A list gives one for each, stacked.
    """
    rows = _to_tensor__rows(graph_or_graphs)
    return rows[0] if isinstance(graph_or_graphs, Graph) else rows
