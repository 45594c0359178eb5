"""Putting graphs in the place of labels."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

from gtnpy.core.arguments import ArgumentError, as_count, instance_of, wrong_type
from gtnpy.core.constants import ACCEPT, DST, EPSILON, ILABEL, OLABEL, SRC, START
from gtnpy.core.topology import Topology, check_size, epsilon_arcs
from gtnpy.graph import Graph, snapshot
from gtnpy.ops.creations import scalar_graph
from gtnpy.ops.results import checked_operand, from_arc_map
from gtnpy.ops.structure import union
from gtnpy.parallel import operation
from gtnpy.tape.arc_maps import Gather

_DEEPEST = 200


def _as_rules(value: Any) -> dict[int, Graph]:
    if not isinstance(value, Mapping):
        raise wrong_type("a dict from label to Graph", value)
    return {as_count(label): instance_of(Graph)(graph) for label, graph in value.items()}


def _substituted(g: Graph, rules: dict[int, Graph]) -> Graph:
    """Each arc with a rule's output label becomes a call, a copy of the rule's graph, and returns."""
    shape = snapshot(g).topology
    order = np.argsort(shape.arcs[OLABEL], kind="stable")
    labels = shape.arcs[OLABEL].take(order).astype(np.int64)  # Or each search converts them.
    kept = np.flatnonzero(~np.isin(shape.arcs[OLABEL], list(rules)))
    parts, sources = [shape.arcs.take(kept, axis=1)], [kept]
    everything = snapshot(union([g, *rules.values(), scalar_graph(0, calc_grad=False)]))
    nodes, offset, zero = shape.num_nodes, shape.num_arcs, len(everything.weights) - 1
    num_arcs = len(kept)
    for label, graph in rules.items():
        inner, replaced = (
            snapshot(graph).topology,
            order[slice(*labels.searchsorted([label, label + 1]))],
        )
        starts, accepts, count = inner.nodes_with(START), inner.nodes_with(ACCEPT), len(replaced)
        num_arcs += count * (inner.num_arcs + len(starts) + len(accepts))
        check_size("replace", nodes + count * inner.num_nodes, num_arcs, 96)
        firsts, outer = (
            (nodes + inner.num_nodes * np.arange(count))[:, None],
            shape.arcs[:, replaced, None],
        )
        calls, copies = epsilon_arcs(outer[SRC], firsts + starts), np.tile(inner.arcs, count)
        calls[ILABEL] = np.where(outer[ILABEL] == label, EPSILON, outer[ILABEL]).repeat(len(starts))
        copies[:ILABEL] += firsts.repeat(inner.num_arcs).astype(np.int32)
        parts += [calls, copies, epsilon_arcs(firsts + accepts, outer[DST])]
        sources += [
            replaced.repeat(len(starts)),
            np.tile(offset + np.arange(inner.num_arcs), count),
        ]
        sources.append(np.full(count * len(accepts), zero))
        nodes, offset = nodes + count * inner.num_nodes, offset + inner.num_arcs
    node_flags = np.append(shape.node_flags, np.zeros(nodes - shape.num_nodes, np.uint8))
    arc_map = Gather(np.concatenate(sources).astype(np.int32)[None], zero + 1)
    return from_arc_map(
        Topology(np.ascontiguousarray(np.hstack(parts)), node_flags), arc_map, everything
    )


def _expanded(
    graph: Graph, rules: dict[int, Graph], done: dict[int, Graph], within: tuple[int, ...]
) -> Graph:
    """`done` keeps the rules that are expanded already, and `within` names those in progress."""
    outputs = checked_operand(graph, "replacements" if within else "g").topology.arcs[OLABEL]
    used = [label for label in np.unique(outputs).tolist() if label in rules]
    for label in used:
        if label in within or len(within) > _DEEPEST:
            why = "is defined by itself" if label in within else f"nests over {_DEEPEST} deep"
            raise ArgumentError(ValueError, f"has label {label}, which {why}", "replacements")
        if label not in done:
            done[label] = _expanded(rules[label], rules, done, (*within, label))
    return _substituted(graph, {label: done[label] for label in used})


@operation
def replace(g: Graph, replacements: Annotated[Any, _as_rules]) -> Graph:
    """`g` with a copy of `replacements[label]` in the place of each arc with that output label.

    Epsilon arcs lead in and out. The one in keeps the arc's weight, and its input label if that is
    another. Replacements may use each other's labels, but not in a circle.
    """
    return _expanded(g, replacements, {}, ())
