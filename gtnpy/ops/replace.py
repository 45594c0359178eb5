"""Putting graphs in the place of labels: the expansion of a grammar that has no recursion."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

from gtnpy.core.arguments import ArgumentError, as_count, instance_of, wrong_type
from gtnpy.core.constants import ACCEPT, DST, EPSILON, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.topology import Topology, check_size, epsilon_arcs
from gtnpy.graph import Graph, snapshot
from gtnpy.list_forms import operation
from gtnpy.ops.creations import scalar_graph
from gtnpy.ops.results import checked_operand, from_arc_map
from gtnpy.ops.structure import union
from gtnpy.tape.arc_maps import Gather

_DEEPEST = 200
_ARC_BYTES = 96


def _as_rules(value: Any) -> dict[int, Graph]:
    if not isinstance(value, Mapping):
        raise wrong_type("a dict from label to Graph", value)
    return {as_count(label): instance_of(Graph)(graph) for label, graph in value.items()}


def _inlined_arcs(replaced: Array, label: int, callee: Topology, first_node: int) -> list[Array]:
    """The arcs into a copy of `callee` for each of the arcs `replaced`, those within, and those out."""
    count = replaced.shape[1]
    starts = callee.nodes_with(START)
    accepts = callee.nodes_with(ACCEPT)
    # These have a row for each copy, to broadcast against the callee's nodes.
    first_nodes = (first_node + callee.num_nodes * np.arange(count))[:, None]
    sources = replaced[SRC, :, None]
    destinations = replaced[DST, :, None]

    arcs_in = epsilon_arcs(sources, first_nodes + starts)
    ilabels = np.where(replaced[ILABEL] == label, EPSILON, replaced[ILABEL])
    arcs_in[ILABEL] = ilabels.repeat(len(starts))
    arcs_within = np.tile(callee.arcs, count)
    arcs_within[:ILABEL] += first_nodes.repeat(callee.num_arcs).astype(np.int32)
    arcs_out = epsilon_arcs(first_nodes + accepts, destinations)
    return [arcs_in, arcs_within, arcs_out]


def _substituted(g: Graph, rules: dict[int, Graph]) -> Graph:
    """`g` with each rule applied once, to the arcs that have its output label."""
    topology = snapshot(g).topology
    olabels = topology.arcs[OLABEL]
    by_label = np.argsort(olabels, kind="stable")
    sorted_labels = olabels.take(by_label).astype(np.int64)  # Or each search converts them.
    # Every weight of the result is one of these: g's, then each rule's, and last a 0.
    pool = snapshot(union([g, *rules.values(), scalar_graph(0, calc_grad=False)]))
    zero = len(pool.weights) - 1

    kept = np.flatnonzero(~np.isin(olabels, list(rules)))
    parts = [topology.arcs.take(kept, axis=1)]
    origins = [kept]  # Where in the pool each part's weights are.
    num_nodes = topology.num_nodes
    num_arcs = len(kept)
    first_weight = topology.num_arcs
    for label, graph in rules.items():
        callee = snapshot(graph).topology
        begin, end = sorted_labels.searchsorted([label, label + 1])
        replaced = by_label[begin:end]
        count = len(replaced)
        num_starts = int(np.count_nonzero(callee.node_flags & START))
        num_accepts = int(np.count_nonzero(callee.node_flags & ACCEPT))
        first_node = num_nodes
        num_nodes += count * callee.num_nodes
        num_arcs += count * (num_starts + callee.num_arcs + num_accepts)
        check_size("replace", num_nodes, num_arcs, _ARC_BYTES)

        parts += _inlined_arcs(topology.arcs[:, replaced], label, callee, first_node)
        origins.append(replaced.repeat(num_starts))
        origins.append(np.tile(first_weight + np.arange(callee.num_arcs), count))
        origins.append(np.full(count * num_accepts, zero))
        first_weight += callee.num_arcs

    arcs = np.ascontiguousarray(np.hstack(parts))
    node_flags = np.append(topology.node_flags, np.zeros(num_nodes - topology.num_nodes, np.uint8))
    arc_map = Gather(np.concatenate(origins).astype(np.int32)[None], len(pool.weights))
    return from_arc_map(Topology(arcs, node_flags), arc_map, pool)


def _expanded(
    graph: Graph, rules: dict[int, Graph], done: dict[int, Graph], within: tuple[int, ...]
) -> Graph:
    """`graph` with the rules applied at every depth.

    `done` keeps the rules that are expanded already, and `within` names those in progress.
    """
    argument = "replacements" if within else "g"
    olabels = checked_operand(graph, argument).topology.arcs[OLABEL]
    used = [label for label in np.unique(olabels).tolist() if label in rules]
    for label in used:
        if label in within:
            problem = f"has label {label}, whose replacement leads back to that label"
            raise ArgumentError(ValueError, problem, "replacements")
        if len(within) > _DEEPEST:
            problem = f"has label {label}, whose replacements nest over {_DEEPEST} deep"
            raise ArgumentError(ValueError, problem, "replacements")
        if label not in done:
            done[label] = _expanded(rules[label], rules, done, (*within, label))
    return _substituted(graph, {label: done[label] for label in used})


@operation
def replace(g: Graph, replacements: Annotated[Any, _as_rules, "Mapping[int, Graph]"]) -> Graph:
    """`g` with a copy of `replacements[label]` in the place of each arc with that output label.

    Epsilon arcs lead in and out. The one in keeps the arc's weight, and its input label if that is
    another. Replacements may use each other's labels, but not in a circle.

    Args:
        g: Any graph without failure arcs, such as a grammar with a label for a class of names.
        replacements: A dict from label to graph.

    Returns:
        The expanded graph. Gradients of any order reach `g` and the replacements.

    Raises:
        ValueError: If a label is defined by itself, or replacements nest over 200 deep.
    """
    return _expanded(g, replacements, done={}, within=())
