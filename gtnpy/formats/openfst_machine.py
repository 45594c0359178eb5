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
    start: int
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


def _shifted(labels: Array, real: Array, offset: int, lowest: int) -> tuple[Array, int | None]:
    """The labels plus `offset`, and the first real one, if any, that this puts out of range."""
    moved = labels.astype(np.int64) + offset
    unfit = labels[real & ((moved < lowest) | (moved > INT32_MAX))]
    return moved, int(unfit[0]) if len(unfit) else None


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
    """In the precision of the machine's costs, unless `dtype` is given."""
    arcs = machine.arcs
    finals = machine.finals
    real = arcs[ILABEL:] != 0
    labels, unfit = _shifted(arcs[ILABEL:], real, -label_offset, 0)
    if unfit is not None:
        raise ValueError(
            f"{file}: with label_offset={label_offset}, the file's label {unfit} would become "
            f"{unfit - label_offset}, but a graph's real labels are from 0 to {INT32_MAX}"
        )
    weighted = np.flatnonzero((finals != 0) & (finals != np.inf))
    node_flags = np.zeros(len(finals) + bool(len(weighted)), np.uint8)
    node_flags[np.flatnonzero(finals == 0)] = ACCEPT
    node_flags[len(finals) :] = ACCEPT
    if machine.start != NO_STATE:
        node_flags[machine.start] |= START
    size = len(machine.costs)
    rows = np.full((4, size + len(weighted)), EPSILON, np.int32)
    rows[:ILABEL, :size] = arcs[:ILABEL]
    rows[ILABEL:, :size] = np.where(real, labels, EPSILON)
    rows[SRC, size:] = weighted
    rows[DST, size:] = len(finals)
    costs = np.concatenate((machine.costs, finals[weighted]))
    return leaf(
        Topology(rows, node_flags), _scores(file, costs, dtype or costs.dtype), calc_grad=True
    )


def from_graph(value: Value, label_offset: int) -> Machine:
    topology = value.topology
    refuse_failure_arcs(topology.arcs, "OpenFst")
    real = topology.arcs[ILABEL:] != EPSILON
    labels, label = _shifted(topology.arcs[ILABEL:], real, label_offset, 1)
    if label is not None:
        problem = (
            f"has label {label}, which label_offset={label_offset} makes {label + label_offset}, "
            f"but OpenFst's real labels are from 1 to {INT32_MAX}, since 0 is epsilon"
        )
        if label + label_offset <= 0:
            lowest = int(topology.arcs[ILABEL:][real].min())
            problem += f"; save and load with label_offset={1 - lowest}"
        raise ArgumentError(ValueError, problem, "g")
    arcs = np.concatenate((topology.arcs[:ILABEL], np.where(real, labels, 0)), dtype=np.int32)
    costs = _negated(value.weights)
    starts = topology.nodes_with(START)
    finals = np.where(topology.node_flags & ACCEPT, 0, np.inf).astype(costs.dtype)
    if len(starts) == 1 or not topology.num_nodes:
        start = int(starts[0]) if len(starts) else NO_STATE
    else:
        start = topology.num_nodes
        entries = np.zeros((4, len(starts)), np.int32)
        entries[SRC] = start
        entries[DST] = starts
        arcs = np.concatenate((arcs, entries), axis=1)
        costs = converted(costs, arcs.shape[1], costs.dtype)
        finals = np.concatenate((finals, [np.inf]), dtype=finals.dtype)
    return Machine(start, arcs, costs, finals)


def sorted_by_source(machine: Machine) -> Machine:
    order = machine.arcs[SRC].argsort(kind="stable")
    return machine._replace(arcs=machine.arcs.take(order, axis=1), costs=machine.costs[order])
