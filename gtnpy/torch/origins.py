"""The tensors that a graph was computed from, for a module that keeps the graph between steps."""

import torch

from gtnpy.graph import Graph, snapshot
from gtnpy.tape.nodes import Node
from gtnpy.torch.sources import Source, TensorLeaf


def sources_behind(graph: Graph) -> list[Source]:
    """The tensors in a graph's history that need a gradient."""
    seen: dict[Node, None] = {}
    waiting = [snapshot(graph).node]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen[node] = None
            waiting += node.parents
    sources = dict.fromkeys(node.source for node in seen if type(node) is TensorLeaf)
    return [source for source in sources if source.needs_gradient]


def followed_weights(graph: Graph) -> torch.Tensor | None:
    """The tensor whose entries are the graph's weights, if an optimiser can change it."""
    node = snapshot(graph).node
    if type(node) is not TensorLeaf or not node.source.needs_gradient:
        return None
    tensor = node.source.followed
    return tensor if tensor is not None and tensor.numel() == graph.num_arcs() else None


def leaf_versions(sources: list[Source]) -> list[int]:
    """How often each leaf in torch's history of these tensors has been changed in place."""
    versions = [source.tensor._version for source in sources if source.tensor.is_leaf]
    seen = set()
    waiting = [source.tensor.grad_fn for source in sources]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            if hasattr(node, "variable"):
                versions.append(node.variable._version)
            waiting += [parent for parent, _ in node.next_functions]
    return versions
