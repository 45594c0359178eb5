"""From a graph to a `Machine`, and back.

A graph has no final weights. It holds them on epsilon arcs into an accept node that has no arcs.
"""

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, ILABEL, SRC, START, Array
from gtnpy.core.topology import Topology, epsilon_arcs
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot
from gtnpy.ops.epsilons.closure import closure_of, is_epsilon
from gtnpy.ops.optimize.machine import Machine
from gtnpy.ops.rearrange import trimmed
from gtnpy.ops.results import from_rule, in_double
from gtnpy.tape.nodes import NoGradient


def to_machine(value: Value, semiring: str) -> Machine:
    """The graph, trimmed, and without its epsilon arcs and its arcs of weight -inf."""
    value = snapshot(trimmed(value.with_node(None), value.weights > -np.inf))
    arcs = value.topology.arcs
    epsilon = is_epsilon(arcs)
    has_arcs = np.zeros(value.topology.num_nodes, bool)
    has_arcs[arcs[SRC]] = True
    if has_arcs.take(arcs[DST][epsilon]).any():
        return _by_epsilon_closure(value, semiring)
    return _with_epsilons_as_finals(value, epsilon, semiring)


def _by_epsilon_closure(value: Value, semiring: str) -> Machine:
    closure = closure_of(in_double(value), semiring)
    originals, routes = closure.indexes
    route_weights = closure.routes.weights
    weights = closure.operand.weights.take(originals) + route_weights.take(routes)
    finals = np.where(
        closure.endings >= 0, route_weights[closure.endings], _unweighted_finals(closure.node_flags)
    )
    return Machine(closure.arcs, weights, _starts(closure.node_flags), finals)


def _with_epsilons_as_finals(value: Value, epsilon: Array, semiring: str) -> Machine:
    """For a trimmed graph whose `epsilon` arcs all lead to nodes without arcs, which must accept."""
    arcs = value.topology.arcs
    node_flags = value.topology.node_flags
    weights = value.weights
    finals = _unweighted_finals(node_flags)
    plus = np.logaddexp if semiring == "log" else np.maximum
    plus.at(finals, arcs[SRC][epsilon], weights[epsilon])
    if epsilon.any():
        arcs = arcs.compress(~epsilon, axis=1)
        weights = weights[~epsilon]
        reachable = node_flags & START > 0
        reachable[arcs[DST]] = True
        new_numbers = reachable.cumsum(dtype=np.int32) - 1
        arcs[:ILABEL] = new_numbers.take(arcs[:ILABEL])
        node_flags = node_flags[reachable]
        finals = finals[reachable]
    return Machine(arcs, weights.astype(float), _starts(node_flags), finals)


def _unweighted_finals(node_flags: Array) -> Array:
    return np.where(node_flags & ACCEPT, 0, -np.inf)


def _starts(node_flags: Array) -> Array:
    return np.flatnonzero(node_flags & START).astype(np.int32)


def to_graph(machine: Machine, operand: Value, op_name: str, delta: float) -> Graph:
    """The result of the op, in its operand's precision. Asking for its gradient is an error."""
    arcs = machine.arcs
    weights = machine.weights
    # A final weight that is 0 but for rounding needs no arc.
    accepts = abs(machine.finals) < delta / 64
    node_flags = accepts.view(np.uint8) * ACCEPT
    node_flags[machine.starts] |= START
    weighted = np.flatnonzero((machine.finals > -np.inf) & ~accepts)
    if len(weighted):
        superfinal = len(node_flags)
        node_flags = np.append(node_flags, np.uint8(ACCEPT))
        arcs = np.concatenate((arcs, epsilon_arcs(weighted, superfinal)), axis=1)
        weights = np.append(weights, machine.finals[weighted])
    rule = NoGradient(
        f"{op_name} has no gradient, because it merges nodes by their weights: "
        "detach its operand, and train the result's own weights"
    )
    return from_rule(Topology(arcs, node_flags, has_failure_arcs=False), weights, rule, operand)
