"""GTN's `remove`, with the weights kept: tropical epsilon removal, for any pair of labels."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from gtnpy.core.arguments import Label, checked
from gtnpy.core.constants import EPSILON, SRC, Array
from gtnpy.core.topology import NO_ARCS, Topology, check_size, most_arcs
from gtnpy.core.values import Value
from gtnpy.graph import Graph
from gtnpy.list_forms import operation
from gtnpy.ops.epsilons import remove_kernels as kernels
from gtnpy.ops.epsilons.routes import with_route_weights
from gtnpy.ops.epsilons.search_kernels import POSITIVE_CYCLE, WASTEFUL
from gtnpy.ops.epsilons.shortcuts import LabelPair, spare_work, with_shortcuts
from gtnpy.ops.rearrange import subgraph
from gtnpy.ops.results import checked_operand, from_arc_map
from gtnpy.tape.arc_maps import IDENTITY

_ARC_BYTES = 96


class _Survey(NamedTuple):
    """Which arcs are removable, and the number of each node in the result, or DROPPED."""

    removable: Array
    new_numbers: Array
    num_removable: int
    num_survivors: int


def _survey(topology: Topology, labels: LabelPair) -> _Survey:
    removable = np.empty(topology.num_arcs, bool)
    new_numbers = np.empty(topology.num_nodes, np.int32)
    num_removable, num_survivors = kernels.survey(
        topology.arcs, topology.node_flags, labels.ilabel, labels.olabel, removable, new_numbers
    )
    return _Survey(removable, new_numbers, num_removable, num_survivors)


def _regrouped(value: Value, survey: _Survey) -> Graph:
    """The result if no arc is removable. Nodes may still be dropped, and arcs are listed by source."""
    topology = value.topology
    node_flags = topology.node_flags
    sources = topology.arcs[SRC]
    if survey.num_survivors < len(node_flags):
        node_flags = node_flags[survey.new_numbers != kernels.DROPPED]
    elif not topology.sorted_by and not np.count_nonzero(sources[1:] < sources[:-1]):
        # Nothing moves, so the arrays can be shared. The result is not marked as sorted.
        unmarked = Topology(topology.arcs, node_flags, has_failure_arcs=False)
        return from_arc_map(unmarked, IDENTITY, value)
    kept = kernels.arcs_of_survivors(
        sources, topology.visiting_order(), survey.new_numbers, survey.num_survivors
    )
    return subgraph(value, kept, survey.new_numbers, node_flags)


def _bypass(
    value: Value, survey: _Survey, spare: int, shortcut_lengths: Array | None = None
) -> kernels.Bypassed | None:
    """Searches from every survivor. None if that takes `spare` more work than the result justifies."""
    topology = value.topology
    operand = kernels.Operand(
        arcs=topology.arcs,
        node_flags=topology.node_flags,
        visiting_order=topology.visiting_order(),
        weights=value.weights,
        removable=survey.removable,
        new_numbers=survey.new_numbers,
        has_shortcuts=shortcut_lengths is not None,
        lengths=NO_ARCS if shortcut_lengths is None else shortcut_lengths,
    )
    node_flags = np.empty(survey.num_survivors, np.uint8)
    endings = np.empty(survey.num_survivors, np.int32)
    arc_room = 4 * topology.num_arcs + 256  # Pages that are never written cost nothing.
    step_room = arc_room
    while True:  # At most twice, since the first try tells how much room is needed.
        rows = np.empty((6, arc_room), np.int32)
        steps = np.empty((step_room, 2), np.int32)
        out = kernels.Bypassed(rows, steps, node_flags, endings)
        outcome, num_arcs, num_steps = kernels.bypass(
            tuple(operand), tuple(out), most_arcs(_ARC_BYTES), spare
        )
        if outcome == WASTEFUL:
            return None
        if outcome == POSITIVE_CYCLE:
            raise ValueError(
                "remove(): removable arcs form a cycle of positive weight, so no route is the best"
            )
        check_size("remove", survey.num_survivors, max(num_arcs, num_steps), _ARC_BYTES)
        if num_arcs <= arc_room and num_steps <= step_room:
            rows = np.ascontiguousarray(rows[:, :num_arcs])
            return kernels.Bypassed(rows, steps[:num_steps].copy(), node_flags, endings)
        arc_room = num_arcs
        step_room = num_steps


def _removed(g: Graph, labels: LabelPair) -> Graph:
    value = checked_operand(g)
    survey = _survey(value.topology, labels)
    if not survey.num_removable:
        return _regrouped(value, survey)
    bypassed = _bypass(value, survey, spare_work(value.topology))
    if bypassed is None:
        # With one end to a shortcut, its length is all that GTN's order of arcs depends on.
        value, lengths = with_shortcuts(value, labels, "tropical", most_ends=1)
        bypassed = _bypass(value, _survey(value.topology, labels), sys.maxsize, lengths)
        assert bypassed is not None
    return with_route_weights(bypassed, value)


@operation
def _remove__one(g: Graph, label: Label = EPSILON) -> Graph:
    return _removed(g, LabelPair(label, label))


@checked
def _remove__two(g: Graph, ilabel: Label, olabel: Label) -> Graph:
    return _removed(g, LabelPair(ilabel, olabel))


@overload
def remove(g: Graph, label: int = EPSILON) -> Graph: ...
@overload
def remove(g: Graph, ilabel: int, olabel: int) -> Graph: ...
@overload
def remove(graphs: Sequence[Graph], labels: Sequence[int] = ...) -> list[Graph]: ...
def remove(*args: Any, **kwargs: Any) -> Any:
    """`g` without the arcs whose labels are both `label` (by default epsilon), or `ilabel:olabel`.

    Each remaining arc is copied back over the removed arcs that lead to it, and takes their weight.
    Of several routes between two nodes, or to acceptance, the best counts once, so each string keeps
    its best score. The exception is the empty string, which has no arc to carry a weight, and so
    scores 0; `remove_epsilon` keeps its score. Gradients reach the operand.

    Call it as `remove(g)`, `remove(g, label)` or `remove(g, ilabel, olabel)`.

    Raises:
        ValueError: If a cycle of removed arcs has positive weight.
    """
    if len(args) > 2 or "ilabel" in kwargs or "olabel" in kwargs:
        return _remove__two(*args, **kwargs)
    return _remove__one(*args, **kwargs)
