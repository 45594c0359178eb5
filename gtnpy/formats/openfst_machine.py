"""A graph in OpenFst's terms: one start state, costs, final costs, and label 0 for epsilon."""

from typing import Any, NamedTuple

import numpy as np

from gtnpy.arguments import INT32_MAX, Unfit
from gtnpy.draft import Value
from gtnpy.formats.arc_lines import refuse_failure_arcs
from gtnpy.graph import Graph, leaf
from gtnpy.kernels.index import ACCEPT, DST, EPSILON, ILABEL, SRC, START
from gtnpy.kernels.jit import Array
from gtnpy.tape.linear import converted
from gtnpy.topology import Topology

NO_STATE = -1


class Machine(NamedTuple):
    start: int
    arcs: Array  # As a topology's, but with the file's labels.
    costs: Array
    finals: Array  # A cost for each state: infinite unless it is final.


def _negated(weights: Array) -> Array:
    with np.errstate(invalid="ignore"):  # A file may hold a signalling NaN.
        return 0 - weights  # Unlike the unary minus, this makes no -0.


def _shifted(labels: Array, real: Array, offset: int, lowest: int) -> tuple[Array, Array]:
    """The labels plus `offset`, and the first real one, if any, that this puts out of range."""
    moved = labels.astype(np.int64) + offset
    return moved, labels[real & ((moved < lowest) | (moved > INT32_MAX))][:1]


def to_graph(machine: Machine, path: str, label_offset: int, dtype: np.dtype[Any]) -> Graph:
    start, arcs, costs, finals = machine
    real = arcs[ILABEL:] != 0
    labels, unfit = _shifted(arcs[ILABEL:], real, -label_offset, 0)
    for label in unfit.tolist():
        raise ValueError(
            f"{path}: with label_offset={label_offset}, the file's label {label} would become "
            f"{label - label_offset}, but a graph's real labels are from 0 to {INT32_MAX}"
        )
    weighted = np.flatnonzero((finals != 0) & (finals != np.inf))
    marks = np.zeros(len(finals) + bool(len(weighted)), np.uint8)
    marks[np.flatnonzero(finals == 0)] = marks[len(finals) :] = ACCEPT
    if start != NO_STATE:
        marks[start] |= START
    size = len(costs)
    rows = np.full((4, size + len(weighted)), EPSILON, np.int32)
    rows[:ILABEL, :size], rows[ILABEL:, :size] = arcs[:ILABEL], np.where(real, labels, EPSILON)
    rows[SRC, size:], rows[DST, size:] = weighted, len(finals)
    weights = _negated(np.concatenate((costs, finals[weighted])))
    return leaf(Topology(rows, marks), converted(weights, len(weights), dtype), calc_grad=True)


def from_graph(value: Value, label_offset: int) -> Machine:
    """A machine whose arcs are sorted by source."""
    shape = value.topology
    refuse_failure_arcs(shape.arcs, "OpenFst")
    real = shape.arcs[ILABEL:] != EPSILON
    labels, unfit = _shifted(shape.arcs[ILABEL:], real, label_offset, 1)
    for label in unfit.tolist():
        problem = (
            f"has label {label}, which label_offset={label_offset} makes {label + label_offset}, "
            f"but OpenFst's real labels are from 1 to {INT32_MAX}, since 0 is epsilon"
        )
        if label + label_offset <= 0:
            lowest = int(shape.arcs[ILABEL:][real].min())
            problem += f"; save and load with label_offset={1 - lowest}"
        raise Unfit(ValueError, problem, "g")
    arcs = np.concatenate((shape.arcs[:ILABEL], np.where(real, labels, 0)), dtype=np.int32)
    costs, starts = _negated(value.weights), shape.marked(START)
    finals = np.where(shape.marks & ACCEPT, 0, np.inf).astype(costs.dtype)
    if len(starts) == 1 or not shape.num_nodes:
        start = int(starts[0]) if len(starts) else NO_STATE
    else:
        start, entries = shape.num_nodes, np.zeros((4, len(starts)), np.int32)
        entries[SRC], entries[DST] = start, starts
        arcs = np.concatenate((arcs, entries), axis=1)
        costs = converted(costs, arcs.shape[1], costs.dtype)
        finals = np.concatenate((finals, [np.inf]), dtype=finals.dtype)
    order = arcs[SRC].argsort(kind="stable")
    return Machine(start, arcs.take(order, axis=1), costs[order], finals)
