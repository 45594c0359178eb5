"""Ops that drop, renumber or relabel nodes and arcs, and leave each weight as it is."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

import numpy as np

from gtnpy.core.arguments import Unfit, as_int, wrong_type
from gtnpy.core.constants import DST, EPSILON, ILABEL, OLABEL, SRC, Array
from gtnpy.core.topology import NO_ARCS, Topology
from gtnpy.core.values import Value
from gtnpy.engine import dag
from gtnpy.graph import Graph
from gtnpy.ops.distances.distances import useful_arcs
from gtnpy.ops.results import mapped, plain
from gtnpy.parallel import operation
from gtnpy.tape.arc_maps import IDENTITY, Gather


def trimmed(value: Value, allowed: Array | None = None) -> Graph:
    """The part of a graph that lies on accepting paths of allowed arcs, in its old order."""
    shape = value.topology
    nodes, kept = useful_arcs(shape, allowed)
    if nodes.all() and kept.all():
        return mapped(shape, IDENTITY, value)
    numbers = np.flatnonzero(kept).astype(np.int32)
    arcs = shape.arcs.take(numbers, axis=1)
    arcs[:ILABEL] = (nodes.cumsum(dtype=np.int32) - 1).take(arcs[:ILABEL])
    return mapped(
        Topology(arcs, shape.marks[nodes], failing=False), Gather(numbers[None], len(kept)), value
    )


@operation
def connect(g: Graph) -> Graph:
    """`g` without the nodes and arcs that lie on no accepting path."""
    return trimmed(plain(g))


@operation
def reverse(g: Graph) -> Graph:
    """Each path backwards: arcs turn round, and start and accept nodes change places."""
    value = plain(g)
    return mapped(value.topology.reversed(), IDENTITY, value)


@operation
def invert(g: Graph) -> Graph:
    """`g` with its input and output labels swapped."""
    value = plain(g)
    arcs = value.topology.arcs.take([SRC, DST, OLABEL, ILABEL], axis=0)
    return mapped(Topology(arcs, value.topology.marks, failing=False), IDENTITY, value)


@operation
def top_sort(g: Graph) -> Graph:
    """`g` with its nodes renumbered so that every arc leads to a higher one. Arc numbers stay."""
    value = g._snapshot()
    shape, nodes = value.topology, value.topology.num_nodes
    schedule = dag.make_schedule(shape.arcs, nodes, NO_ARCS, False)
    if not len(schedule):
        raise Unfit(ValueError, "has a cycle, so its nodes have no such order", "g")
    numbers, arcs = np.empty(nodes, np.int32), shape.arcs.copy()
    numbers[schedule[:nodes]] = np.arange(nodes)
    arcs[:ILABEL] = numbers.take(arcs[:ILABEL])
    return mapped(Topology(arcs, shape.marks[schedule[:nodes]]), IDENTITY, value)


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
    value = plain(g)
    arcs = value.topology.arcs.copy()
    for labels, renaming in ((arcs[ILABEL], ilabels), (arcs[OLABEL], olabels)):
        if renaming is not None and renaming.size:
            old, new = renaming.take(renaming[0].searchsorted(labels), axis=1, mode="clip")
            np.copyto(labels, new, where=old == labels)
    return mapped(Topology(arcs, value.topology.marks, failing=False), IDENTITY, value)
