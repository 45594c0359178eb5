"""Ops that drop, renumber or relabel nodes and arcs, and leave each weight as it is."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

import numpy as np

from gtnpy.core.arguments import ArgumentError, as_int, wrong_type
from gtnpy.core.constants import EPSILON, ILABEL, OLABEL, Array
from gtnpy.core.renaming import Renaming
from gtnpy.core.topology import NO_ARCS, Topology
from gtnpy.core.values import Value
from gtnpy.engine.kernels import dag
from gtnpy.graph import Graph, snapshot
from gtnpy.list_forms import operation
from gtnpy.ops.distances.distances import useful_arcs
from gtnpy.ops.products.chains import inverted
from gtnpy.ops.products.lazy import swept_product
from gtnpy.ops.rearrange_kernels import take_arcs
from gtnpy.ops.results import checked_operand, from_arc_map, refuse_failure, relabelled
from gtnpy.ops.structure import clone
from gtnpy.tape.arc_maps import IDENTITY, Gather


def subgraph(value: Value, kept: Array, new_numbers: Array, node_flags: Array) -> Graph:
    """The arcs listed in `kept`, in that order, between nodes that have these numbers and flags.

    The graph must have no failure arcs. `kept` and `new_numbers` are int32.
    """
    arcs = np.empty((4, len(kept)), np.int32)
    take_arcs(value.topology.arcs, kept, new_numbers, arcs)
    topology = Topology(arcs, node_flags, has_failure_arcs=False)
    return from_arc_map(topology, Gather(kept[None], value.topology.num_arcs), value)


def trimmed(value: Value, allowed: Array | None = None) -> Graph:
    """The part of a graph that lies on accepting paths of allowed arcs, in its old order."""
    topology = value.topology
    useful = useful_arcs(topology, allowed)
    if useful.nodes.all() and useful.arcs.all():
        return from_arc_map(topology, IDENTITY, value)
    kept = np.flatnonzero(useful.arcs).astype(np.int32)
    new_numbers = useful.nodes.cumsum(dtype=np.int32) - 1
    return subgraph(value, kept, new_numbers, topology.node_flags[useful.nodes])


def _with_arcs(topology: Topology, arcs: Array) -> Topology:
    refuse_failure(topology, "g")
    return Topology(arcs, topology.node_flags, has_failure_arcs=False)


def _inverted(topology: Topology) -> Topology:
    refuse_failure(topology, "g")
    return inverted(topology)


@operation
def connect(g: Graph) -> Graph:
    """A copy of a graph without the nodes and arcs that lie on no accepting path.

    Epsilon arcs are kept, and gradients of any order reach the operand. A lazy product stays lazy.

    Raises:
        ValueError: If it has failure arcs. Compose a graph with it first.
    """
    if swept_product(snapshot(g)) is not None:  # A product has none.
        return clone(g)
    return trimmed(checked_operand(g))


@operation
def reverse(g: Graph) -> Graph:
    """The graph that has each path of `g` backwards.

    Arcs turn round, and start and accept nodes change places. Epsilon arcs are kept, and gradients
    of any order reach the operand.

    Raises:
        ValueError: If it has failure arcs. Compose a graph with it first.
    """
    value = checked_operand(g)
    return from_arc_map(value.topology.reversed(), IDENTITY, value)


@operation
def invert(g: Graph) -> Graph:
    """A copy of a graph with its input and output labels swapped.

    Epsilon arcs are kept, and gradients of any order reach the operand. A lazy product stays lazy.

    Raises:
        ValueError: If it has failure arcs. Compose a graph with it first.
    """
    return relabelled(g, _inverted, lambda chain: chain.showing(OLABEL, ILABEL))


@operation
def top_sort(g: Graph) -> Graph:
    """A copy of a graph with its nodes renumbered so that every arc leads to a higher one.

    Arcs keep their numbers. Epsilon arcs are kept, and gradients of any order reach the operand.

    Raises:
        ValueError: If the graph has a cycle.
    """
    value = snapshot(g)
    topology = value.topology
    num_nodes = topology.num_nodes
    schedule = dag.make_schedule(topology.arcs, num_nodes, NO_ARCS, False)
    if not len(schedule):
        raise ArgumentError(
            ValueError, "has a cycle, so no numbering makes every arc lead to a higher node", "g"
        )
    order, _, _, _ = dag.unpack(schedule, num_nodes)
    new_numbers = np.empty(num_nodes, np.int32)
    new_numbers[order] = np.arange(num_nodes)
    arcs = topology.arcs.copy()
    arcs[:ILABEL] = new_numbers.take(arcs[:ILABEL])
    return from_arc_map(Topology(arcs, topology.node_flags[order]), IDENTITY, value)


def _as_renaming(value: Any) -> Renaming:
    if not isinstance(value, Mapping):
        raise wrong_type("a dict from label to label", value)
    pairs = sorted((as_int(old, EPSILON), as_int(new, EPSILON)) for old, new in value.items())
    old_labels, new_labels = np.array(pairs, np.int32).reshape(-1, 2).T
    return Renaming(old_labels, new_labels)


Renames: TypeAlias = Annotated[Any, _as_renaming, "Mapping[int, int]"]


@operation
def relabel(g: Graph, ilabels: Renames | None = None, olabels: Renames | None = None) -> Graph:
    """A copy of a graph with some of its labels changed.

    A label may change to or from `epsilon`. Gradients of any order reach `g`.

    Args:
        g: Any graph without failure arcs.
        ilabels: A dict from old input label to new. Labels that it lacks stay as they are.
        olabels: The same for the output labels.
    """

    def rename(topology: Topology) -> Topology:
        arcs = topology.arcs.copy()
        for row, renaming in ((ILABEL, ilabels), (OLABEL, olabels)):
            if renaming is not None:
                arcs[row] = renaming.applied(arcs[row])
        return _with_arcs(topology, arcs)

    # How many epsilons a product's path has depends on the order in which it is composed.
    if any(each is not None and each.gives_epsilon_a_label() for each in (ilabels, olabels)):
        value = snapshot(g)
        return from_arc_map(rename(value.topology), IDENTITY, value)
    return relabelled(g, rename, lambda chain: chain.renamed(ilabels, olabels))
