"""Minimisation."""

import numpy as np

from gtnpy.core.constants import DST, ILABEL, SRC, Array
from gtnpy.core.index import number_columns
from gtnpy.core.topology import check_size
from gtnpy.graph import Graph
from gtnpy.ops.distances.distances import Semiring
from gtnpy.ops.optimize import minimize_kernels as merging
from gtnpy.ops.optimize.conversion import to_graph, to_machine
from gtnpy.ops.optimize.determinize import Delta, Work, default_delta, determinized
from gtnpy.ops.optimize.machine import Machine
from gtnpy.ops.results import finite_operand
from gtnpy.parallel import operation


def _clusters(weights: Array, delta: float) -> Array:
    return (
        merging.cluster_floors(np.sort(weights), delta)
        .searchsorted(weights, "right")
        .astype(np.int32)
    )


def _merged(machine: Machine, repeated: Array, delta: float) -> Machine:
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
    return Machine(arcs, weights, numbers[starts], finals[kept])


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
    delta, machine = delta or default_delta(value), to_machine(value, semiring)
    repeated = merging.repeated_labels(machine.arcs, len(machine.finals))
    if len(machine.starts) > 1 or len(repeated):
        machine = determinized(machine, semiring, delta, max_work)
        repeated = merging.repeated_labels(machine.arcs, len(machine.finals))
    return to_graph(
        _merged(machine, repeated, delta) if len(machine.starts) else machine,
        value,
        "minimize",
        delta,
    )
