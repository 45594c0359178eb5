"""Determinisation, by the weighted subset construction. It has no gradient."""

from typing import Annotated, Any

import numpy as np

from gtnpy.core import memory
from gtnpy.core.arguments import ArgumentError, as_float, as_int
from gtnpy.core.constants import FLOAT32, ILABEL, OLABEL, Array
from gtnpy.core.topology import most_arcs
from gtnpy.core.values import Value
from gtnpy.graph import Graph
from gtnpy.list_forms import operation
from gtnpy.ops.distances.distances import Semiring
from gtnpy.ops.optimize import determinize_kernels as kernels
from gtnpy.ops.optimize.conversion import to_graph, to_machine
from gtnpy.ops.optimize.expansion import Options
from gtnpy.ops.optimize.machine import Machine
from gtnpy.ops.results import finite_operand

# Not every graph can be determinised, so the construction stops after a number of steps.
_BASE_WORK = 10_000_000
_WORK_PER_ARC = 20
_HIGHEST_WORK_LIMIT = 500_000_000
_BYTES_PER_STEP = 64


def _as_delta(value: Any) -> float:
    delta = as_float(value)
    if not 0 < delta < np.inf:
        raise ArgumentError(ValueError, f"must be above 0, not {delta}")
    return delta


Delta = Annotated[float, _as_delta]
Work = Annotated[int, lambda work: as_int(work, 1, _HIGHEST_WORK_LIMIT)]


@operation
def determinize(
    g: Graph,
    *,
    semiring: Semiring = "log",
    delta: Delta | None = None,
    max_work: Work | None = None,
) -> Graph:
    """An equivalent graph in which each input string has at most one path.

    The result has one start node, and no two arcs of a node have the same input label. Epsilon arcs
    are removed first, though those with an output are kept, as if epsilon were a label. Final
    weights and outputs go on epsilon arcs at the end. The result has no gradient.

    Args:
        g: An acceptor, or a transducer that gives each input string one output string.
        semiring: How the scores of several paths become one: "log" adds their probabilities, and
            "tropical" keeps the best.
        delta: Weights that differ by no more than this count as equal. By default it is 2e-5, or
            1e-10 in float64.
        max_work: The number of steps after which to give up. By default it is ten million, plus 20
            for each arc.

    Raises:
        ValueError: If an input has several outputs, or the work limit is reached, as it is for a
            graph that has no deterministic form.
    """
    value = finite_operand(g, subtracts=True)
    if delta is None:
        delta = default_delta(value)
    machine = determinized(to_machine(value, semiring), semiring, delta, max_work)
    return to_graph(machine, value, "determinize", delta)


def default_delta(value: Value) -> float:
    return 2e-5 if value.dtype == FLOAT32 else 1e-10


def determinized(machine: Machine, semiring: str, delta: float, max_work: int | None) -> Machine:
    if len(machine.starts) == 0:
        return machine
    if max_work is None:
        max_work = min(_BASE_WORK + _WORK_PER_ARC * len(machine.weights), _HIGHEST_WORK_LIMIT)
    work_that_fits = most_arcs(_BYTES_PER_STEP)
    options = Options(
        is_acceptor=np.array_equal(machine.arcs[ILABEL], machine.arcs[OLABEL]),
        log_semiring=semiring == "log",
        delta=delta,
        max_work=min(max_work, work_that_fits),
    )
    report = np.zeros(1, kernels.PROGRESS)
    records = kernels.construct_subsets(machine, options, report)
    _check_outcome(report["outcome"].item(), max_work, work_that_fits)
    return _from_records(records, report["num_subsets"].item())


def _check_outcome(outcome: int, max_work: int, work_that_fits: int) -> None:
    if outcome == kernels.NOT_FUNCTIONAL:
        problem = (
            "gives one input string several output strings, so it cannot be determinised; "
            "homophones need disambiguation labels"
        )
        raise ArgumentError(ValueError, problem, "g")
    if outcome == kernels.TOO_MUCH_WORK:
        if work_that_fits < max_work:
            raise memory.exhausted(
                "determinize", f"the nodes made in over {work_that_fits:,} steps"
            )
        problem = (
            f"was not determinised within the work limit of {max_work:,} steps. "
            "It probably cannot be, as when two cycles with the same labels differ in weight or "
            "output; if it can, raise max_work"
        )
        raise ArgumentError(ValueError, problem, "g")


def _from_records(records: Array, num_nodes: int) -> Machine:
    """Parts the records of `kernels.ARC` into arcs and final weights."""
    is_final = records["dst"] == kernels.ACCEPTS
    final_records = records.compress(is_final)
    finals = np.full(num_nodes, -np.inf)
    finals[final_records["src"]] = final_records["weight"]

    records = records.compress(~is_final)
    arcs = np.array([records["src"], records["dst"], records["ilabel"], records["olabel"]])
    return Machine(arcs, records["weight"].copy(), np.zeros(1, np.int32), finals)
