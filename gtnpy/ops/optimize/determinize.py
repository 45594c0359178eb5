"""Determinisation."""

from typing import Annotated, Any

import numpy as np

from gtnpy.core import memory
from gtnpy.core.arguments import ArgumentError, as_float, as_int
from gtnpy.core.constants import DST, FLOAT32, ILABEL, SRC
from gtnpy.core.topology import most_arcs
from gtnpy.core.values import Value
from gtnpy.graph import Graph
from gtnpy.ops.distances.distances import Semiring
from gtnpy.ops.optimize import determinize_kernels as subsets
from gtnpy.ops.optimize.conversion import to_graph, to_machine
from gtnpy.ops.optimize.machine import Machine
from gtnpy.ops.results import finite_operand
from gtnpy.parallel import operation

BASE_WORK, WORK_AN_ARC, MOST_WORK = 10_000_000, 20, 500_000_000
_STEP_BYTES = 64


def _as_delta(value: Any) -> float:
    if not 0 < (delta := as_float(value)) < np.inf:
        raise ArgumentError(ValueError, f"must be above 0, not {delta}")
    return delta


Delta = Annotated[float, _as_delta]
Work = Annotated[int, lambda work: as_int(work, 1, MOST_WORK)]


def default_delta(value: Value) -> float:
    return 2e-5 if value.dtype == FLOAT32 else 1e-10


def determinized(machine: Machine, semiring: str, delta: float, max_work: int | None) -> Machine:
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
    return Machine(arcs, weights, np.zeros(1, np.int32), finals)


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
    delta = delta or default_delta(value)
    return to_graph(
        determinized(to_machine(value, semiring), semiring, delta, max_work),
        value,
        "determinize",
        delta,
    )
