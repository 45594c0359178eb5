"""Carries tensors into graphs, and graphs' weights back, with their gradients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gtnpy.autograd import OneOrMoreGraphs
from gtnpy.core.arguments import ArgumentError, checked
from gtnpy.core.constants import Array
from gtnpy.core.topology import EMPTY
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, snapshots, wrap
from gtnpy.recursions.batches import checked_lengths
from gtnpy.torch.histories import Outputs
from gtnpy.torch.modes import eager, plainly
from gtnpy.torch.sources import TensorSource, whole
from gtnpy.torch.tensors import Integers, Scores


def frame_counts(scores: Tensor, lengths: Tensor | None, name: str) -> Array:
    """Each item's number of frames, checked, for scores of batch x frames x classes."""
    given = None if lengths is None else plainly(lambda each: each.cpu().numpy(), lengths)
    return checked_lengths(given, scores.shape[0], scores.shape[1], name)


@eager
@checked
def emissions_graphs(scores: Scores, lengths: Integers | None = None) -> list[Graph]:
    """A linear graph for each item of a tensor, for a loss that ends in `to_tensor`.

    The tensor gets its gradient from torch's `backward` on that result, and not from gtnpy's.
    The graphs hold a copy, which stays on the tensor's device. Scoring a product fetches just the
    classes that its other graphs use, and any other look at the weights fetches them all.

    Args:
        scores: Batch x frames x classes.
        lengths: Each item's number of frames. By default it has them all.

    Returns:
        A list of graphs, which are float64 if the tensor is and otherwise float32.
    """
    if scores.ndim != 3:
        problem = f"must be batch x frames x classes, not {tuple(scores.shape)}"
        raise ArgumentError(ValueError, problem, "scores")
    return TensorSource(scores, frame_counts(scores, lengths, "lengths")).graphs()


@eager
@checked
def with_weights(graph: Graph, tensor: Scores) -> Graph:
    """A graph whose weights come from a tensor, such as a parameter, and send their gradient to it.

    Args:
        graph: It gives the nodes and arcs.
        tensor: An entry for each arc, read row by row. It is copied, so call this again after each
            update.

    Raises:
        ValueError: If the numbers of entries and of arcs differ.
    """
    if tensor.numel() != graph.num_arcs():
        problem = f"has {tensor.numel()} entries, but the graph has {graph.num_arcs()} arcs"
        raise ArgumentError(ValueError, problem, "tensor")
    entries = whole(tensor)
    return wrap(Value(snapshot(graph).topology, entries.weights, entries.node))


@checked
def _to_tensor__rows(graph_or_graphs: OneOrMoreGraphs) -> Tensor:
    outputs = Outputs(snapshots(graph_or_graphs))
    width = outputs.sizes[0] if outputs.sizes else 1
    for item, size in enumerate(outputs.sizes):
        if size != width:
            problem = f"has {size} arcs, but the first has {width}; a tensor needs them equal"
            raise ArgumentError(ValueError, problem, "graph_or_graphs").at(item)
    result = outputs.tensor()
    if width != 1:
        result = result.reshape(len(graph_or_graphs), width)
    return result.to(outputs.sources[0].device) if outputs.sources else result


@eager
def to_tensor(graph_or_graphs: Graph | Sequence[Graph]) -> Tensor:
    """Graphs' weights as a tensor, whose backward pass reaches the tensors that they came from.

    It leaves each graph's own `grad()` alone.

    Returns:
        For a graph of one arc, a number, and for any other a vector. For a list, one of those for
        each graph, stacked.

    Raises:
        ValueError: If the graphs of a list have different numbers of arcs.
    """
    rows = _to_tensor__rows(graph_or_graphs)
    return rows[0] if isinstance(graph_or_graphs, Graph) else rows


class GraphTensors(NamedTuple):
    """Graphs end to end, as tensors on the CPU. `pack_graphs` makes them."""

    arcs: Tensor  # The rows are the sources, the destinations, and the input and output labels.
    node_flags: Tensor
    bounds: Tensor  # Row i has the first node and the first arc of graph i. The last ends them all.
    weights: Tensor  # A padded row for each graph.


@eager
@checked
def pack_graphs(graphs: OneOrMoreGraphs) -> GraphTensors:
    """The numerators of `MMILoss` as tensors, which `torch.compile` and `vmap` can take.

    Their weights keep their gradient, as through `to_tensor`.
    """
    values = snapshots(graphs)
    topologies = [EMPTY, *[value.topology for value in values]]
    sizes = np.array([(each.num_nodes, each.num_arcs) for each in topologies], np.int64)
    num_arcs = sizes[1:, 1:]
    is_arc = torch.from_numpy(np.arange(num_arcs.max(initial=0)) < num_arcs)
    weights = Outputs(values).tensor()
    return GraphTensors(
        torch.from_numpy(np.hstack([each.arcs for each in topologies])),
        torch.from_numpy(np.concatenate([each.node_flags for each in topologies])),
        torch.from_numpy(sizes.cumsum(axis=0)),
        weights.new_zeros(is_arc.shape).masked_scatter(is_arc, weights),
    )
