"""Minimisation of a deterministic graph (Mohri). It has no gradient.

Outputs and weights are pushed towards the start, so that equivalent nodes have equal arcs. Each arc's
labels and weight then count as one symbol, and the graph is minimised as an unweighted acceptor. The
pushed weights serve only to compare nodes: the result keeps the operand's.
"""

import numpy as np

from gtnpy.core.constants import DST, ILABEL, OLABEL, SRC, Array
from gtnpy.core.index import number_columns
from gtnpy.core.topology import check_size
from gtnpy.graph import Graph
from gtnpy.list_forms import operation
from gtnpy.ops.distances.distances import Semiring
from gtnpy.ops.optimize import minimize_kernels as kernels
from gtnpy.ops.optimize.conversion import to_graph, to_machine
from gtnpy.ops.optimize.determinize import Delta, Work, default_delta, determinized
from gtnpy.ops.optimize.machine import Machine
from gtnpy.ops.optimize.partition_kernels import refine
from gtnpy.ops.results import finite_operand


@operation
def minimize(
    g: Graph,
    *,
    semiring: Semiring = "log",
    delta: Delta | None = None,
    max_work: Work | None = None,
) -> Graph:
    """The deterministic graph with the fewest nodes that gives each string the score that `g` does.

    A graph that is not deterministic goes through `determinize` first, with its errors and its
    treatment of epsilons. A transducer's outputs move as early as they can, at one to an arc.
    Weights are not moved; `push` does that. The result has no gradient.

    Args:
        g: A graph that `determinize` takes.
        semiring: How the scores of several paths become one: "log" adds their probabilities, and
            "tropical" keeps the best.
        delta: Weights that differ by no more than this count as equal. By default it is 2e-5, or
            1e-10 in float64.
        max_work: The number of steps after which to give up. By default it is ten million, plus 20
            for each arc.
    """
    value = finite_operand(g, subtracts=True)
    if delta is None:
        delta = default_delta(value)
    machine = to_machine(value, semiring)
    repeated = kernels.repeated_labels(machine.arcs, len(machine.finals))
    if len(machine.starts) > 1 or len(repeated):
        machine = determinized(machine, semiring, delta, max_work)
        # Epsilon can still repeat, where a node has both an epsilon arc and a final output.
        repeated = kernels.repeated_labels(machine.arcs, len(machine.finals))
    if len(machine.starts):
        machine = _minimized(machine, repeated, delta)
    return to_graph(machine, value, "minimize", delta)


def _minimized(machine: Machine, repeated: Array, delta: float) -> Machine:
    """`repeated` lists the arcs whose node has an earlier arc with the same input label."""
    # Refining keeps three 32-bit offsets for each node and for each arc.
    check_size("minimize", 3 * len(machine.finals), 3 * len(machine.weights), 32)
    if not np.array_equal(machine.arcs[ILABEL], machine.arcs[OLABEL]):
        machine = _with_outputs_pushed(machine)

    potentials = kernels.potentials(machine.arcs, machine.weights, machine.finals)
    # Subtracting a huge potential, as from a masking weight, would round real differences away.
    huge = abs(potentials) > delta * 2.0**52
    potentials[huge] = 0
    symbols = _arc_symbols(machine, potentials, repeated, delta)

    # A block is a set of nodes that may be equivalent. At first only final weights tell them apart.
    if huge.any():
        blocks = number_columns(_weight_classes(machine.finals - potentials, delta)[None])
    else:
        # Pushing makes every final weight 0.
        blocks = (machine.finals > -np.inf).astype(np.int32)
        blocks -= blocks.min()
    refine(machine.arcs, blocks, symbols)
    return _merged(machine, blocks, potentials)


def _with_outputs_pushed(machine: Machine) -> Machine:
    arcs = machine.arcs.copy()
    starts_or_accepts = machine.finals > -np.inf
    starts_or_accepts[machine.starts] = True
    kernels.push_outputs(arcs, starts_or_accepts)
    return machine._replace(arcs=arcs)


def _weight_classes(weights: Array, delta: float) -> Array:
    """A number for each weight. Weights that share one are within `delta` of each other."""
    floors = kernels.cluster_floors(np.sort(weights), delta)
    return floors.searchsorted(weights, "right").astype(np.int32)


def _arc_symbols(machine: Machine, potentials: Array, repeated: Array, delta: float) -> Array:
    """A number for each arc, which arcs with the same labels and pushed weight share."""
    arcs = machine.arcs
    pushed = machine.weights + potentials.take(arcs[DST]) - potentials.take(arcs[SRC])
    classes = _weight_classes(pushed, delta)
    # Refining needs the arcs of a node to have different symbols, so a repeat gets one of its own.
    classes[repeated] = -1 - repeated
    return number_columns(np.concatenate((arcs[ILABEL:], classes[None])))


def _merged(machine: Machine, blocks: Array, potentials: Array) -> Machine:
    """Keeps one node of each block, with its arcs: the start node, or else the first."""
    num_nodes = len(blocks)
    kept_of_block = np.empty(blocks.max() + 1, np.int32)
    kept_of_block[blocks[::-1]] = np.arange(num_nodes - 1, -1, -1, dtype=np.int32)
    kept_of_block[blocks[machine.starts]] = machine.starts
    representatives = kept_of_block.take(blocks)
    is_kept = np.zeros(num_nodes, bool)
    is_kept[representatives] = True
    new_numbers = (is_kept.cumsum(dtype=np.int32) - 1).take(representatives)

    kept_arcs = is_kept.take(machine.arcs[SRC])
    arcs = machine.arcs.compress(kept_arcs, axis=1)
    # The paths from a node and from its representative differ in weight by a constant.
    corrections = potentials - potentials.take(representatives)
    weights = machine.weights[kept_arcs] + corrections.take(arcs[DST])
    arcs[:ILABEL] = new_numbers.take(arcs[:ILABEL])
    return Machine(arcs, weights, new_numbers[machine.starts], machine.finals[is_kept])
