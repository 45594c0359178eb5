"""From a graph to a `Machine`, and back."""

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, ILABEL, SRC, START, Array
from gtnpy.core.topology import Topology, epsilon_arcs
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.ops.epsilons.remove_epsilon import closure_of, is_epsilon
from gtnpy.ops.optimize.machine import Machine
from gtnpy.ops.rearrange import trimmed
from gtnpy.ops.results import in_double
from gtnpy.tape.arc_maps import converted
from gtnpy.tape.nodes import NoGradient, record


def to_machine(value: Value, semiring: str) -> Machine:
    value = snapshot(trimmed(value.with_node(None), value.weights > -np.inf))
    arcs, node_flags, weights = value.topology.arcs, value.topology.node_flags, value.weights
    silent, leads_on = is_epsilon(arcs), np.zeros(len(node_flags), bool)
    leads_on[arcs[SRC]] = True
    if leads_on.take(arcs[DST][silent]).any():
        closure = closure_of(in_double(value), semiring)
        operand, arcs, node_flags, (copied, route), routes, endings = closure
        finals = np.where(
            endings >= 0, routes.weights[endings], np.where(node_flags & ACCEPT, 0, -np.inf)
        )
        weights = operand.weights.take(copied) + routes.weights.take(route)
        return Machine(arcs, weights, _starts(node_flags), finals)
    # Epsilon arcs into accept nodes that lead nowhere are final weights already.
    finals = np.where(node_flags & ACCEPT, 0, -np.inf)
    (np.logaddexp if semiring == "log" else np.maximum).at(
        finals, arcs[SRC][silent], weights[silent]
    )
    if silent.any():
        arcs, weights = arcs.compress(~silent, axis=1), weights[~silent]
        used = node_flags & START > 0
        used[arcs[DST]] = True
        arcs[:ILABEL] = (used.cumsum(dtype=np.int32) - 1).take(arcs[:ILABEL])
        node_flags, finals = node_flags[used], finals[used]
    return Machine(arcs, weights.astype(float), _starts(node_flags), finals)


def _starts(node_flags: Array) -> Array:
    return np.flatnonzero(node_flags & START).astype(np.int32)


def to_graph(machine: Machine, like: Value, name: str, delta: float) -> Graph:
    arcs, weights, starts, finals = machine
    # What rounding leaves of a final weight of 0 needs no arc.
    node_flags = (abs(finals) < delta / 64).view(np.uint8) * ACCEPT
    node_flags[starts] |= START
    weighted = np.flatnonzero((finals > -np.inf) & (node_flags & ACCEPT == 0))
    if len(weighted):
        arcs = np.concatenate((arcs, epsilon_arcs(weighted, len(node_flags))), axis=1)
        weights, node_flags = (
            np.append(weights, finals[weighted]),
            np.append(node_flags, np.uint8(ACCEPT)),
        )
    reason = (
        f"{name} has no gradient, because it merges nodes by their weights: "
        "detach its operand, and train the result's own weights"
    )
    shape, node = (
        Topology(arcs, node_flags, has_failure_arcs=False),
        record(NoGradient(reason), (like.node,)),
    )
    return wrap(Value(shape, converted(weights, len(weights), like.dtype), node))
