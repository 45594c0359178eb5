"""A graph in OpenFst's terms: one start state, costs, final costs, and label 0 for epsilon."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import ACCEPT, DST, EPSILON, ILABEL, INT32_MAX, SRC, START, Array
from gtnpy.core.topology import Topology
from gtnpy.core.values import Value
from gtnpy.formats.arc_lines import refuse_failure_arcs
from gtnpy.formats.files import File
from gtnpy.formats.precision import overflowing, rounded
from gtnpy.graph import Graph, leaf
from gtnpy.tape.arc_maps import converted

NO_STATE = -1


class Machine(NamedTuple):
    start: int  # Or NO_STATE.
    arcs: Array  # As a topology's, but with the file's labels.
    costs: Array
    finals: Array  # A cost for each state: infinite unless it is final.
    # Only a binary file has these. A table is kept as its bytes, under "input" or "output".
    arc_type: str | None = None
    symbol_tables: Mapping[str, bytes] = {}

    def all_costs(self) -> Array:
        return np.concatenate((self.costs, self.finals))


def _negated(weights: Array) -> Array:
    with np.errstate(invalid="ignore"):  # A file may hold a signalling NaN.
        return 0 - weights  # Unlike the unary minus, this makes no -0.


def _shifted(labels: Array, is_real: Array, offset: int, lowest: int) -> tuple[Array, int | None]:
    """The labels plus `offset`, and the first real label, if any, that this puts out of range.

    A real label is one that is not epsilon.
    """
    shifted = labels.astype(np.int64) + offset
    bad_labels = labels[is_real & ((shifted < lowest) | (shifted > INT32_MAX))]
    if len(bad_labels):
        return shifted, int(bad_labels[0])
    return shifted, None


def _graph_labels(file: File, file_labels: Array, label_offset: int) -> Array:
    is_real = file_labels != 0
    labels, bad_label = _shifted(file_labels, is_real, -label_offset, lowest=0)
    if bad_label is not None:
        raise ValueError(
            f"{file}: with label_offset={label_offset}, the file's label {bad_label} would become "
            f"{bad_label - label_offset}, but a graph's real labels are from 0 to {INT32_MAX}"
        )
    return np.where(is_real, labels, EPSILON)


def _file_labels(graph_labels: Array, label_offset: int) -> Array:
    is_real = graph_labels != EPSILON
    labels, bad_label = _shifted(graph_labels, is_real, label_offset, lowest=1)
    if bad_label is not None:
        written = bad_label + label_offset
        problem = (
            f"has label {bad_label}, which label_offset={label_offset} makes {written}, "
            f"but OpenFst's real labels are from 1 to {INT32_MAX}, since 0 is epsilon"
        )
        if written <= 0:
            lowest = int(graph_labels[is_real].min())
            problem += f"; save and load with label_offset={1 - lowest}"
        raise ArgumentError(ValueError, problem, "g")
    return np.where(is_real, labels, 0)


def _scores(file: File, costs: Array, dtype: np.dtype[Any]) -> Array:
    too_large = overflowing(costs, dtype)
    if len(too_large):
        raise ValueError(
            f"{file}: a cost of {too_large[0]} is too large for {dtype}; pass dtype=np.float64"
        )
    return rounded(_negated(costs), dtype)


def to_graph(
    machine: Machine, file: File, label_offset: int, dtype: np.dtype[Any] | None = None
) -> Graph:
    """The graph, in the precision of the machine's costs unless `dtype` is given.

    A graph has no final weights, so a final cost other than 0 becomes an epsilon arc to one new
    accept node.
    """
    labels = _graph_labels(file, machine.arcs[ILABEL:], label_offset)
    finals = machine.finals
    weighted_finals = np.flatnonzero((finals != 0) & (finals != np.inf))
    new_accept = len(finals)

    node_flags = np.zeros(len(finals), np.uint8)
    node_flags[finals == 0] = ACCEPT
    if len(weighted_finals):
        node_flags = np.append(node_flags, np.uint8(ACCEPT))
    if machine.start != NO_STATE:
        node_flags[machine.start] |= START

    num_arcs = len(machine.costs)
    arcs = np.full((4, num_arcs + len(weighted_finals)), EPSILON, np.int32)
    arcs[:ILABEL, :num_arcs] = machine.arcs[:ILABEL]
    arcs[ILABEL:, :num_arcs] = labels
    arcs[SRC, num_arcs:] = weighted_finals
    arcs[DST, num_arcs:] = new_accept
    costs = np.concatenate((machine.costs, finals[weighted_finals]))
    scores = _scores(file, costs, dtype or costs.dtype)
    return leaf(Topology(arcs, node_flags), scores, calc_grad=True)


def _with_new_start(machine: Machine, starts: Array) -> Machine:
    """Adds a start state, with an epsilon arc of cost 0 to each of `starts`."""
    start = len(machine.finals)
    start_arcs = np.zeros((4, len(starts)), np.int32)
    start_arcs[SRC] = start
    start_arcs[DST] = starts
    arcs = np.concatenate((machine.arcs, start_arcs), axis=1)
    costs = converted(machine.costs, arcs.shape[1], machine.costs.dtype)
    finals = np.concatenate((machine.finals, [np.inf]), dtype=machine.finals.dtype)
    return Machine(start, arcs, costs, finals)


def from_graph(value: Value, label_offset: int) -> Machine:
    topology = value.topology
    refuse_failure_arcs(topology.arcs, "OpenFst")
    labels = _file_labels(topology.arcs[ILABEL:], label_offset)
    arcs = np.concatenate((topology.arcs[:ILABEL], labels), dtype=np.int32)
    costs = _negated(value.weights)
    finals = np.where(topology.node_flags & ACCEPT, 0, np.inf).astype(costs.dtype)
    machine = Machine(NO_STATE, arcs, costs, finals)
    if topology.num_nodes == 0:
        return machine
    starts = topology.nodes_with(START)
    if len(starts) == 1:
        return machine._replace(start=int(starts[0]))
    return _with_new_start(machine, starts)


def sorted_by_source(machine: Machine) -> Machine:
    order = machine.arcs[SRC].argsort(kind="stable")
    return machine._replace(arcs=machine.arcs.take(order, axis=1), costs=machine.costs[order])
