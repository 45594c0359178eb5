"""Carries tensors into graphs, and graphs' weights back, with their gradients."""

from collections.abc import Sequence

import torch

from gtnpy.autograd import OneOrMoreGraphs
from gtnpy.core.arguments import ArgumentError, checked
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, snapshots, wrap
from gtnpy.torch.batches import Lengths, frame_counts
from gtnpy.torch.histories import Outputs
from gtnpy.torch.modes import eager
from gtnpy.torch.sources import Scores, Source, whole


@eager
@checked
def emissions_graphs(scores: Scores, lengths: Lengths | None = None) -> list[Graph]:
    """A linear graph for each item of a batch x frames x classes tensor, cut to its length.

    They hold a copy, in float64 if the tensor is and otherwise in float32.
    """
    if scores.ndim != 3:
        problem = f"must be batch x frames x classes, not {tuple(scores.shape)}"
        raise ArgumentError(ValueError, problem, "scores")
    return Source(scores, frame_counts(lengths, len(scores), scores.shape[1], "lengths")).graphs()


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
    outputs = Outputs(snapshots(graph_or_graphs))
    width = outputs.sizes[0] if outputs.sizes else 1
    for item, size in enumerate(outputs.sizes):
        if size != width:
            problem = f"has {size} arcs, but the first has {width}, so they make no tensor"
            raise ArgumentError(ValueError, problem, "graph_or_graphs").at(item)
    result = outputs.tensor()
    if width != 1:
        result = result.reshape(len(graph_or_graphs), width)
    return result.to(outputs.sources[0].device) if outputs.sources else result


@eager
def to_tensor(graph_or_graphs: Graph | Sequence[Graph]) -> torch.Tensor:
    """A graph's weights as a tensor, whose backward reaches the tensors that they came from.

    A graph of one arc gives a number, and any other a vector. A list gives one for each, stacked.
    """
    rows = _to_tensor__rows(graph_or_graphs)
    return rows[0] if isinstance(graph_or_graphs, Graph) else rows
