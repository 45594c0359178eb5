"""Copies, projections and the rational operations: union, concatenation and closure."""

import itertools
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from gtnpy.core.arguments import checked
from gtnpy.core.constants import ACCEPT, DST, EPSILON, FLOAT32, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.signature import Signature
from gtnpy.core.topology import EMPTY, LinearTopology, Topology, chain, check_size, is_acceptor
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.ops.results import from_arc_map, operands, refuse_failure
from gtnpy.parallel import ListForm, operation
from gtnpy.tape.arc_maps import IDENTITY, Segments

_PROJECTIONS = {side: np.array([SRC, DST, side, side]) for side in (ILABEL, OLABEL)}


@operation
def clone(g1: Graph) -> Graph:
    """An independent copy, through which gradients still flow. `Graph.detach` stops them."""
    value = snapshot(g1)
    return from_arc_map(value.topology, IDENTITY, value)


def _projected(topology: Topology, side: int) -> Topology:
    if isinstance(topology, LinearTopology):
        return topology
    if side == OLABEL and topology.has_failure() and not is_acceptor(topology):
        refuse_failure(topology, "g")
    sorted_by = side if topology.sorted_by == side else 0
    arcs = topology.arcs.take(_PROJECTIONS[side], axis=0)
    return Topology(
        arcs,
        topology.node_flags,
        sorted_by,
        topology.sorted_flags & 1 << side,
        topology.has_failure_arcs and None,
    )


@operation
def project_input(g: Graph) -> Graph:
    """A copy whose output labels are its input labels."""
    value = snapshot(g)
    return from_arc_map(_projected(value.topology, ILABEL), IDENTITY, value)


@operation
def project_output(g: Graph) -> Graph:
    """A copy whose input labels are its output labels."""
    value = snapshot(g)
    return from_arc_map(_projected(value.topology, OLABEL), IDENTITY, value)


class _Assembly:
    """Lays graphs' arcs, and epsilon links between their nodes, end to end."""

    def __init__(self, name: str, values: Sequence[Value], first_node: int, links: int) -> None:
        self.values = values
        self.sizes = [len(value.weights) for value in values]
        counts = (value.topology.num_nodes for value in values)
        self.first_nodes = list(itertools.accumulate(counts, initial=first_node))
        check_size(name, self.first_nodes[-1], sum(self.sizes) + links, 32)
        self.arcs = np.empty((4, sum(self.sizes) + links), np.int32)
        self.offsets: list[int] = []
        self.filled = 0

    def _next(self, count: int) -> Array:
        self.filled += count
        return self.arcs[:, self.filled - count : self.filled]

    def copy(self, operand: int) -> None:
        self.offsets.append(self.filled)
        source, target = self.values[operand].topology.arcs, self._next(self.sizes[operand])
        np.add(source[:ILABEL], self.first_nodes[operand], out=target[:ILABEL])
        target[ILABEL:] = source[ILABEL:]

    def link(self, sources: Array, targets: Array) -> None:
        links = self._next(len(sources) * len(targets))
        links[SRC] = sources.repeat(len(targets))
        links[DST].reshape(len(sources), len(targets))[:] = targets
        links[ILABEL:] = EPSILON

    def result(self, node_flags: Array) -> Graph:
        arc_map = Segments(self.offsets, self.sizes, self.filled)
        return from_arc_map(Topology(self.arcs, node_flags), arc_map, *self.values)


@operation
def closure(g: Graph) -> Graph:
    """Any number of paths of `g` in a row, including none.

    A new node 0 is the only start and accept node, with epsilon arcs to the old start nodes and
    from the old accept nodes.
    """
    value = snapshot(g)
    starts, accepts = value.topology.nodes_with(START) + 1, value.topology.nodes_with(ACCEPT) + 1
    assembly, hub = _Assembly("closure", [value], 1, len(starts) + len(accepts)), np.zeros(1, int)
    assembly.copy(0)
    assembly.link(hub, starts)
    assembly.link(accepts, hub)
    node_flags = np.zeros(assembly.first_nodes[-1], np.uint8)
    node_flags[0] = START | ACCEPT
    return assembly.result(node_flags)


def _union__all(graphs: Sequence[Graph]) -> Graph:
    if not graphs:
        return wrap(Value(EMPTY, np.zeros(0, FLOAT32), None))
    assembly = _Assembly("union", operands(graphs), 0, 0)
    for operand in range(len(graphs)):
        assembly.copy(operand)
    return assembly.result(np.concatenate([value.topology.node_flags for value in assembly.values]))


def _concat__all(graphs: Sequence[Graph]) -> Graph:
    if not graphs:
        return wrap(Value(chain((), ()), np.zeros(0, FLOAT32), None))
    values = operands(graphs)
    shapes = [value.topology for value in values]
    joints = [(a.nodes_with(ACCEPT), b.nodes_with(START)) for a, b in itertools.pairwise(shapes)]
    assembly = _Assembly("concat", values, 0, sum(len(a) * len(b) for a, b in joints))
    first_nodes = assembly.first_nodes
    assembly.copy(0)
    for operand, (accepts, starts) in enumerate(joints, 1):
        assembly.copy(operand)
        assembly.link(accepts + first_nodes[operand - 1], starts + first_nodes[operand])
    node_flags = np.zeros(first_nodes[-1], np.uint8)
    node_flags[: first_nodes[1]] = shapes[0].node_flags & START
    node_flags[first_nodes[-2] :] |= shapes[-1].node_flags & ACCEPT
    return assembly.result(node_flags)


@operation
def _concat__pair(g1: Graph, g2: Graph) -> Graph:
    return _concat__all((g1, g2))


def _flat_or_nested(function: Any) -> Any:
    """For an op that takes a list of graphs, a list of such lists is the list form."""
    flat, nested = checked(function), ListForm(function, Signature(function))

    def call(*args: Any, **kwargs: Any) -> Any:
        graphs = args[0] if args else kwargs.get("graphs")
        if isinstance(graphs, list | tuple) and graphs and isinstance(graphs[0], list | tuple):
            return nested.map(args, kwargs)
        return flat(*args, **kwargs)

    return call


_union, _concat = _flat_or_nested(_union__all), _flat_or_nested(_concat__all)


@overload
def union(graphs: Sequence[Graph]) -> Graph: ...
@overload
def union(graphs: Sequence[Sequence[Graph]]) -> list[Graph]: ...
def union(graphs: Any) -> Any:
    """The paths of all the graphs: their nodes and arcs side by side, with nothing added."""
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
    """A path of each graph in turn, from `concat(g1, g2)` or `concat(graphs)`.

    Epsilon arcs join each graph's accept nodes to the start nodes of the next.
    """
    return (_concat if len(args) + len(kwargs) == 1 else _concat__pair)(*args, **kwargs)
