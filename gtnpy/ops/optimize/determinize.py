"""Determinisation and minimisation. Both merge nodes by weight, so neither has a gradient."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from gtnpy.core import memory
from gtnpy.core.arguments import ArgumentError, as_float, as_int
from gtnpy.core.constants import ACCEPT, DST, FLOAT32, ILABEL, SRC, START, Array
from gtnpy.core.index import number_columns
from gtnpy.core.topology import Topology, check_size, epsilon_arcs, most_arcs
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.ops.distances.distances import Semiring
from gtnpy.ops.epsilons.remove_epsilon import closure_of, is_epsilon
from gtnpy.ops.optimize import determinize_kernels as subsets
from gtnpy.ops.optimize import minimize_kernels as merging
from gtnpy.ops.rearrange import trimmed
from gtnpy.ops.results import finite_operand, in_double
from gtnpy.parallel import operation
from gtnpy.tape.arc_maps import converted
from gtnpy.tape.nodes import NoGradient, record

BASE_WORK, WORK_AN_ARC, MOST_WORK = 10_000_000, 20, 500_000_000
_STEP_BYTES = 64


def _as_delta(value: Any) -> float:
    if not 0 < (delta := as_float(value)) < np.inf:
        raise ArgumentError(ValueError, f"must be above 0, not {delta}")
    return delta


Delta = Annotated[float, _as_delta]
Work = Annotated[int, lambda work: as_int(work, 1, MOST_WORK)]


class _Machine(NamedTuple):
    """A trimmed graph with final weights, and with no arc whose labels are both epsilon."""

    arcs: Array
    weights: Array
    starts: Array
    finals: Array


def _machine(value: Value, semiring: str) -> _Machine:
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
        return _Machine(arcs, weights, _starts(node_flags), finals)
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
    return _Machine(arcs, weights.astype(float), _starts(node_flags), finals)


def _starts(node_flags: Array) -> Array:
    return np.flatnonzero(node_flags & START).astype(np.int32)


def _graph(machine: _Machine, like: Value, name: str, delta: float) -> Graph:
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


def _default_delta(value: Value) -> float:
    return 2e-5 if value.dtype == FLOAT32 else 1e-10


def _determinized(machine: _Machine, semiring: str, delta: float, max_work: int | None) -> _Machine:
    if not len(machine.starts):
        return machine
    limit, status = (
        max_work or min(BASE_WORK + WORK_AN_ARC * len(machine.weights), MOST_WORK),
        np.zeros(2, int),
    )
    affordable = most_arcs(_STEP_BYTES)
    options = (
        np.array_equal(*machine.arcs[ILABEL:]),
        semiring == "log",
        delta,
        min(limit, affordable),
    )
    records = subsets.subsets(*machine, *options, status).reshape(-1, subsets.FIELDS)
    if status[0] == subsets.NOT_FUNCTIONAL:
        problem = "gives one input several outputs, so it cannot be determinised; homophones need"
        raise ArgumentError(ValueError, f"{problem} disambiguation labels", "g")
    if status[0] == subsets.TOO_MUCH_WORK and affordable < limit:
        raise memory.exhausted("determinize", f"the nodes made in over {affordable:,} steps")
    if status[0] == subsets.TOO_MUCH_WORK:
        problem = (
            f"was not determinised within the work limit of {limit:,} steps. It probably cannot be, "
            "as when two cycles with the same labels differ in weight or output; "
            "if it can, raise max_work"
        )
        raise ArgumentError(ValueError, problem, "g")
    ends, finals = records[:, DST] == subsets.ENDS, np.full(status[1], -np.inf)
    endings, records = records.compress(ends, axis=0), records.compress(~ends, axis=0)
    finals[endings[:, SRC]] = endings.view(np.float64)[:, 2]
    arcs, weights = records[:, :4].T.copy(), records.view(np.float64)[:, 2].copy()
    return _Machine(arcs, weights, np.zeros(1, np.int32), finals)


@operation
def determinize(
    g: Graph,
    *,
    semiring: Semiring = "log",
    delta: Delta | None = None,
    max_work: Work | None = None,
) -> Graph:
    """The same score for each string, with one start and no two arcs of a node on one input label.

    It takes acceptors, and transducers that give each input one output. Epsilon arcs are removed
    first, though those with an output are kept, as if epsilon were a label. Final weights and outputs
    go on epsilon arcs at the end. Weights within `delta` (2e-5, or 1e-10 in float64) count as equal.
    Past `max_work` steps, by default ten million and 20 for each arc, it is a ValueError.
    """
    value = finite_operand(g, subtracts=True)
    delta = delta or _default_delta(value)
    return _graph(
        _determinized(_machine(value, semiring), semiring, delta, max_work),
        value,
        "determinize",
        delta,
    )


def _clusters(weights: Array, delta: float) -> Array:
    return (
        merging.cluster_floors(np.sort(weights), delta)
        .searchsorted(weights, "right")
        .astype(np.int32)
    )


def _merged(machine: _Machine, repeated: Array, delta: float) -> _Machine:
    arcs, weights, starts, finals = machine
    check_size("minimize", 3 * len(finals), 3 * len(weights), 32)  # A set has three 32-bit offsets.
    if not np.array_equal(*arcs[ILABEL:]):
        arcs, fixed = arcs.copy(), finals > -np.inf
        fixed[starts] = True
        merging.push_outputs(arcs, fixed)
    onward = merging.potentials(arcs, weights, finals)
    # Subtracting a huge potential, as from a masking weight, would round real differences away.
    huge = abs(onward) > delta * 2.0**52
    onward[huge] = 0
    kinds = np.empty((3, len(weights)), np.int32)
    kinds[:2], kinds[2] = (
        arcs[ILABEL:],
        _clusters(weights + onward.take(arcs[DST]) - onward.take(arcs[SRC]), delta),
    )
    kinds[2, repeated] = -1 - repeated  # Splitting needs each node's arcs to be of different kinds.
    kinds, blocks = number_columns(kinds), (finals > -np.inf).astype(np.int32)
    blocks -= blocks.min()
    if huge.any():
        blocks = number_columns(_clusters(finals - onward, delta)[None])
    merging.refine(arcs, blocks, kinds)

    # Each block keeps one node's own arcs, corrected where the others' futures differ by a constant.
    keeper = np.empty(blocks.max() + 1, np.int32)
    keeper[blocks[::-1]] = np.arange(len(blocks) - 1, -1, -1, dtype=np.int32)
    keeper[blocks[starts]] = starts
    keeper, kept = keeper.take(blocks), np.zeros(len(blocks), bool)
    kept[keeper] = True
    numbers, own = (kept.cumsum(dtype=np.int32) - 1).take(keeper), kept.take(arcs[SRC])
    arcs = arcs.compress(own, axis=1)
    weights = weights[own] + (onward - onward.take(keeper)).take(arcs[DST])
    arcs[:ILABEL] = numbers.take(arcs[:ILABEL])
    return _Machine(arcs, weights, numbers[starts], finals[kept])


@operation
def minimize(
    g: Graph,
    *,
    semiring: Semiring = "log",
    delta: Delta | None = None,
    max_work: Work | None = None,
) -> Graph:
    """The deterministic graph with the fewest nodes that gives each string the same score.

    A graph that is not deterministic goes through `determinize` first, with these options. A
    transducer's outputs move as early as they can at one to an arc. Weights are not pushed.
    """
    value = finite_operand(g, subtracts=True)
    delta, machine = delta or _default_delta(value), _machine(value, semiring)
    repeated = merging.repeated_labels(machine.arcs, len(machine.finals))
    if len(machine.starts) > 1 or len(repeated):
        machine = _determinized(machine, semiring, delta, max_work)
        repeated = merging.repeated_labels(machine.arcs, len(machine.finals))
    return _graph(
        _merged(machine, repeated, delta) if len(machine.starts) else machine,
        value,
        "minimize",
        delta,
    )
