"""Ops that drop, renumber or relabel nodes and arcs, and leave each weight as it is."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

import numpy as np

from gtnpy.core.arguments import ArgumentError, as_int, wrong_type
from gtnpy.core.constants import DST, EPSILON, ILABEL, OLABEL, SRC, Array
from gtnpy.core.topology import NO_ARCS, Topology
from gtnpy.core.values import Value
from gtnpy.engine import dag
from gtnpy.graph import Graph, snapshot
from gtnpy.ops.distances.distances import useful_arcs
from gtnpy.ops.results import checked_operand, from_arc_map
from gtnpy.parallel import operation
from gtnpy.tape.arc_maps import IDENTITY, Gather


def trimmed(value: Value, allowed: Array | None = None) -> Graph:
    """The part of a graph that lies on accepting paths of allowed arcs, in its old order."""
    shape = value.topology
    nodes, kept = useful_arcs(shape, allowed)
    if nodes.all() and kept.all():
        return from_arc_map(shape, IDENTITY, value)
    numbers = np.flatnonzero(kept).astype(np.int32)
    arcs = shape.arcs.take(numbers, axis=1)
    arcs[:ILABEL] = (nodes.cumsum(dtype=np.int32) - 1).take(arcs[:ILABEL])
    return from_arc_map(
        Topology(arcs, shape.node_flags[nodes], has_failure_arcs=False),
        Gather(numbers[None], len(kept)),
        value,
    )


@operation
def connect(g: Graph) -> Graph:
    """`g` without the nodes and arcs that lie on no accepting path."""
    return trimmed(checked_operand(g))


@operation
def reverse(g: Graph) -> Graph:
    """Each path backwards: arcs turn round, and start and accept nodes change places."""
    value = checked_operand(g)
    return from_arc_map(value.topology.reversed(), IDENTITY, value)


@operation
def invert(g: Graph) -> Graph:
    """`g` with its input and output labels swapped."""
    value = checked_operand(g)
    arcs = value.topology.arcs.take([SRC, DST, OLABEL, ILABEL], axis=0)
    return from_arc_map(
        Topology(arcs, value.topology.node_flags, has_failure_arcs=False), IDENTITY, value
    )


@operation
def top_sort(g: Graph) -> Graph:
    """`g` with its nodes renumbered so that every arc leads to a higher one. Arc numbers stay."""
    value = snapshot(g)
    shape, nodes = value.topology, value.topology.num_nodes
    schedule = dag.make_schedule(shape.arcs, nodes, NO_ARCS, False)
    if not len(schedule):
        raise ArgumentError(ValueError, "has a cycle, so its nodes have no such order", "g")
    numbers, arcs = np.empty(nodes, np.int32), shape.arcs.copy()
    numbers[schedule[:nodes]] = np.arange(nodes)
    arcs[:ILABEL] = numbers.take(arcs[:ILABEL])
    return from_arc_map(Topology(arcs, shape.node_flags[schedule[:nodes]]), IDENTITY, value)


def _as_renaming(value: Any) -> Array:
    """Two rows, sorted by the first: old labels and new."""
    if not isinstance(value, Mapping):
        raise wrong_type("a dict from label to label", value)
    pairs = sorted((as_int(old, EPSILON), as_int(new, EPSILON)) for old, new in value.items())
    return np.array(pairs, np.int32).reshape(-1, 2).T


Renaming: TypeAlias = Annotated[Any, _as_renaming]


@operation
def relabel(g: Graph, ilabels: Renaming | None = None, olabels: Renaming | None = None) -> Graph:
    """`g` with labels changed by dicts from old to new. Labels that they lack stay as they are."""
    value = checked_operand(g)
    arcs = value.topology.arcs.copy()
    for labels, renaming in ((arcs[ILABEL], ilabels), (arcs[OLABEL], olabels)):
        if renaming is not None and renaming.size:
            old, new = renaming.take(renaming[0].searchsorted(labels), axis=1, mode="clip")
            np.copyto(labels, new, where=old == labels)
    return from_arc_map(
        Topology(arcs, value.topology.node_flags, has_failure_arcs=False), IDENTITY, value
    )
