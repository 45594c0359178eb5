"""Copies, projections and the rational operations: union, concatenation and closure."""

import itertools
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from gtnpy.core.arguments import checked
from gtnpy.core.constants import ACCEPT, DST, EPSILON, FLOAT32, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.topology import EMPTY, LinearTopology, Topology, chain, check_size, is_acceptor
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.list_forms import ListForm, operation
from gtnpy.ops.products.lazy import unchanged
from gtnpy.ops.results import from_arc_map, operands, refuse_failure, relabelled
from gtnpy.tape.arc_maps import Segments

# The rows of `arcs` that make up the projection onto each side.
_PROJECTIONS = {side: np.array([SRC, DST, side, side]) for side in (ILABEL, OLABEL)}
_ARC_BYTES = 32


@operation
def clone(g1: Graph) -> Graph:
    """An independent copy of a graph, through which gradients still flow.

    `Graph.detach` gives a copy that stops them. A lazy product stays lazy.
    """
    return relabelled(g1, unchanged, lambda chain: chain)


def _projected(topology: Topology, side: int) -> Topology:
    """The topology with the labels in the row `side` on both sides."""
    if isinstance(topology, LinearTopology):
        return topology
    if side == OLABEL and topology.has_failure() and not is_acceptor(topology):
        refuse_failure(topology, "g")
    # Failure labels may have been on the other side only, so their presence is no longer known.
    has_failure_arcs = False if topology.has_failure_arcs is False else None
    return Topology(
        topology.arcs.take(_PROJECTIONS[side], axis=0),
        topology.node_flags,
        sorted_by=side if topology.sorted_by == side else 0,
        sorted_flags=topology.sorted_flags & (1 << side),
        has_failure_arcs=has_failure_arcs,
    )


def _projection(g: Graph, row: int) -> Graph:
    return relabelled(
        g, lambda topology: _projected(topology, row), lambda chain: chain.showing(row, row)
    )


@operation
def project_input(g: Graph) -> Graph:
    """The acceptor of a graph's input strings: a copy whose output labels are its input labels.

    Epsilon arcs are kept, and gradients of any order reach the operand. A lazy product stays lazy.
    """
    return _projection(g, ILABEL)


@operation
def project_output(g: Graph) -> Graph:
    """The acceptor of a graph's output strings: a copy whose input labels are its output labels.

    Epsilon arcs are kept, and gradients of any order reach the operand. A lazy product stays lazy.
    """
    return _projection(g, OLABEL)


class _Assembly:
    """Builds a graph from copies of its operands, and epsilon arcs that link their nodes.

    The operands' nodes follow one another from `first_node` on. Arcs come in the order of the calls.
    """

    def __init__(self, name: str, values: Sequence[Value], first_node: int, num_links: int) -> None:
        self.values = values
        self.sizes = [len(value.weights) for value in values]
        node_counts = (value.topology.num_nodes for value in values)
        self.first_nodes = list(itertools.accumulate(node_counts, initial=first_node))
        self.num_nodes = self.first_nodes.pop()
        num_arcs = sum(self.sizes) + num_links
        check_size(name, self.num_nodes, num_arcs, _ARC_BYTES)
        self.arcs = np.empty((4, num_arcs), np.int32)
        self.first_arcs: list[int] = []
        self.filled = 0

    def _next_arcs(self, count: int) -> Array:
        begin = self.filled
        self.filled += count
        return self.arcs[:, begin : self.filled]

    def copy(self, operand: int) -> None:
        """Adds the arcs of the operand with this index. Each must be copied once, in order."""
        self.first_arcs.append(self.filled)
        originals = self.values[operand].topology.arcs
        copies = self._next_arcs(self.sizes[operand])
        np.add(originals[:ILABEL], self.first_nodes[operand], out=copies[:ILABEL])
        copies[ILABEL:] = originals[ILABEL:]

    def link(self, sources: Array, targets: Array) -> None:
        """Adds an epsilon arc from each source to each target."""
        links = self._next_arcs(len(sources) * len(targets))
        links[SRC] = sources.repeat(len(targets))
        links[DST].reshape(len(sources), len(targets))[:] = targets
        links[ILABEL:] = EPSILON

    def result(self, node_flags: Array) -> Graph:
        arc_map = Segments(self.first_arcs, self.sizes, self.filled)
        return from_arc_map(Topology(self.arcs, node_flags), arc_map, *self.values)


@operation
def closure(g: Graph) -> Graph:
    """The graph whose paths are any number of the paths of `g` in a row, including none.

    A new node 0 is the only start and accept node. Epsilon arcs of weight 0 lead from it to the old
    start nodes, and back to it from the old accept nodes. Gradients of any order reach `g`.
    """
    value = snapshot(g)
    hub = np.zeros(1, int)
    starts = value.topology.nodes_with(START) + 1
    accepts = value.topology.nodes_with(ACCEPT) + 1
    assembly = _Assembly("closure", [value], first_node=1, num_links=len(starts) + len(accepts))
    assembly.copy(0)
    assembly.link(hub, starts)
    assembly.link(accepts, hub)
    node_flags = np.zeros(assembly.num_nodes, np.uint8)
    node_flags[0] = START | ACCEPT
    return assembly.result(node_flags)


def _union__all(graphs: Sequence[Graph]) -> Graph:
    if not graphs:
        return wrap(Value(EMPTY, np.zeros(0, FLOAT32), None))
    values = operands(graphs)
    assembly = _Assembly("union", values, first_node=0, num_links=0)
    for operand in range(len(graphs)):
        assembly.copy(operand)
    return assembly.result(np.concatenate([value.topology.node_flags for value in values]))


def _concat__all(graphs: Sequence[Graph]) -> Graph:
    if not graphs:
        return wrap(Value(chain((), ()), np.zeros(0, FLOAT32), None))
    values = operands(graphs)
    topologies = [value.topology for value in values]
    joints = [
        (before.nodes_with(ACCEPT), after.nodes_with(START))
        for before, after in itertools.pairwise(topologies)
    ]
    num_links = sum(len(accepts) * len(starts) for accepts, starts in joints)
    assembly = _Assembly("concat", values, first_node=0, num_links=num_links)
    first_nodes = assembly.first_nodes
    assembly.copy(0)
    for operand, (accepts, starts) in enumerate(joints, 1):
        assembly.copy(operand)
        assembly.link(accepts + first_nodes[operand - 1], starts + first_nodes[operand])
    # Paths start in the first graph and end in the last.
    node_flags = np.zeros(assembly.num_nodes, np.uint8)
    node_flags[: topologies[0].num_nodes] = topologies[0].node_flags & START
    node_flags[first_nodes[-1] :] |= topologies[-1].node_flags & ACCEPT
    return assembly.result(node_flags)


@operation
def _concat__pair(g1: Graph, g2: Graph) -> Graph:
    return _concat__all((g1, g2))


def _flat_or_nested(function: Any) -> Any:
    """For an op that takes a list of graphs, a list of such lists is the list form."""
    flat = checked(function)
    nested = ListForm(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        graphs = args[0] if args else kwargs.get("graphs")
        if isinstance(graphs, list | tuple) and graphs and isinstance(graphs[0], list | tuple):
            return nested(args, kwargs)
        return flat(*args, **kwargs)

    return call


_union = _flat_or_nested(_union__all)
_concat = _flat_or_nested(_concat__all)


@overload
def union(graphs: Sequence[Graph]) -> Graph: ...
@overload
def union(graphs: Sequence[Sequence[Graph]]) -> list[Graph]: ...
def union(graphs: Sequence[Graph] | Sequence[Sequence[Graph]]) -> Graph | list[Graph]:
    """The graph that has the paths of all of a list of graphs.

    Their nodes and arcs lie side by side, in order, and no epsilon arc is added. So a string that
    two of them accept has two paths. Gradients of any order reach the operands. A list of lists
    gives a list of unions.
    """
    return _union(graphs)


@overload
def concat(g1: Graph, g2: Graph) -> Graph: ...
@overload
def concat(graphs: Sequence[Graph]) -> Graph: ...
@overload
def concat(graphs: Sequence[Sequence[Graph]]) -> list[Graph]: ...
@overload
def concat(graphs1: Sequence[Graph], graphs2: Sequence[Graph]) -> list[Graph]: ...
def concat(*args: Any, **kwargs: Any) -> Any:
    """The graph whose paths are a path of each operand in turn.

    Call it as `concat(g1, g2)` or as `concat(graphs)`. Epsilon arcs of weight 0 join each graph's
    accept nodes to the start nodes of the next. Gradients of any order reach the operands.
    """
    if len(args) + len(kwargs) == 1:
        return _concat(*args, **kwargs)
    return _concat__pair(*args, **kwargs)
