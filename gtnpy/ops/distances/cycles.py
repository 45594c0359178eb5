"""The linear systems behind sums over the paths of a graph with cycles.

No one method suits all graphs. Gauss-Seidel sweeps settle at once if paths are short. GMRES is quick
where paths mix well, as in a random graph, whose LU factors would be dense. Those factors are sparse
where paths mix slowly, as along a chain or over a grid. A graph with parts of both kinds needs GMRES
with incomplete factors.
"""

import functools
from typing import Any

import numpy as np

from gtnpy.core.constants import DST, SRC, Array
from gtnpy.core.topology import Topology
from gtnpy.ops.distances.kernels import gauss_seidel

_MOST_SWEEPS = 40
_ALWAYS_FACTORISE = 200  # Up to this many nodes, even dense factors are cheap.
_ROUND = 30  # Products with the matrix in one round of GMRES.
_KEPT_DIRECTIONS = 5  # Those that converge slowest are carried from one round to the next.
_ROUNDS_WITH_SWEEPS = 10  # After these, incomplete factors are the preconditioner.
_MOST_ROUNDS = 1000
_PRODUCT_COST = 200  # For each node and arc of a product, in steps of a factorisation.
_TOLERANCE = 4e-15
# The diagonal dominates each row, so it is a stable pivot. Any other can fill the factors.
_DIAGONAL_PIVOTS = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}


def _factorising_cost(matrix: Any) -> float:
    """An estimate of the steps that LU factorisation takes.

    If nodes are eliminated breadth first, each costs the square of the frontier's size.
    """
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    pattern = (abs(matrix) + abs(matrix.T)).tocsr()
    # A hub, such as the one accept node, would put all nodes in one frontier. So hubs go last.
    is_hub = np.diff(pattern.indptr) > 1 + np.sqrt(pattern.shape[0])
    num_hubs = np.count_nonzero(is_hub)
    if is_hub.all():
        return float(num_hubs) ** 3
    pattern = pattern[~is_hub][:, ~is_hub]
    places = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
    rows, columns = pattern.nonzero()
    # A node joins the frontier with its first neighbour, and one node leaves at each step.
    joins_at = places.copy()
    np.minimum.at(joins_at, rows, places[columns])
    frontier = (np.bincount(joins_at, minlength=len(places)) - 1).cumsum(dtype=float)
    frontier += num_hubs
    return float(frontier @ frontier) + float(num_hubs) ** 3


def _gmres_round(
    matrix: Any, given: Array, reduction: float, preconditioner: Any, slow_directions: list[Any]
) -> Array | None:
    """An approximate solution, or None if it is worse than none. It updates `slow_directions`."""
    from scipy.sparse.linalg import gcrotmk

    step, _ = gcrotmk(
        matrix,
        given,
        rtol=reduction,
        atol=0.0,
        maxiter=1,
        M=preconditioner,
        m=_ROUND,
        k=_KEPT_DIRECTIONS,
        CU=slow_directions,
    )
    if np.linalg.norm(given - matrix @ step) < 2 * np.linalg.norm(given):
        return step
    # Rounding has spoilt the directions, and each round would make it worse.
    slow_directions.clear()
    return None


class CyclicSystem:
    """Solves x[dst] = given[dst] + the sum of share * x[src], or the transpose of that.

    It remembers which method has served, since Newton's method brings many similar systems.
    """

    def __init__(self, topology: Topology, schedule: Array) -> None:
        self.topology = topology
        self.schedule = schedule
        self.sweeps_suffice = True
        self.factorises = topology.num_nodes <= _ALWAYS_FACTORISE
        self.sweeps_precondition = True
        self.total_rounds = 0
        self.factorising_cost: float | None = None

    def set_shares(self, shares: Array) -> None:
        """Begins a new system, with a share for each arc."""
        self.shares = shares
        self._matrix: Any = None

    def solve(self, given: Array, backward: bool) -> Array:
        """The solution, or NaN if there is none."""
        if self.sweeps_suffice:
            solution = np.zeros(len(given))
            if gauss_seidel(self.schedule, self.shares, given, _MOST_SWEEPS, backward, solution):
                return solution
            self.sweeps_suffice = False
        if not np.isfinite(given).all():
            return np.full_like(given, np.nan)
        if not self.factorises:
            found = self._iterate(given, backward)
            if found is not None:
                return found
        self.factorises = True
        return self._factorise(given, backward)

    def matrix(self) -> Any:
        """The identity less the shares."""
        from scipy import sparse

        if self._matrix is None:
            size = self.topology.num_nodes
            used = self.shares > 0
            src = self.topology.arcs[SRC][used]
            dst = self.topology.arcs[DST][used]
            shares = sparse.coo_array((self.shares[used], (dst, src)), (size, size))
            self._matrix = (sparse.eye_array(size) - shares).tocsr()
        return self._matrix

    def _factorise(self, given: Array, backward: bool) -> Array:
        """The factors are not kept, since SciPy can free them only on the thread that made them."""
        from scipy.sparse.linalg import splu

        try:
            factors = splu(self.matrix().tocsc(), **_DIAGONAL_PIVOTS)
        except RuntimeError:  # It is singular.
            return np.full_like(given, np.nan)
        return factors.solve(given, "T" if backward else "N")

    def _preconditioner(self, backward: bool) -> Any:
        from scipy.sparse.linalg import LinearOperator, spilu

        if self.sweeps_precondition:
            return self._one_sweep(backward)
        matrix = self.matrix().tocsc()
        try:
            factors = spilu(matrix, drop_tol=0.01, fill_factor=3, **_DIAGONAL_PIVOTS)
        except RuntimeError:  # They are singular.
            return self._one_sweep(backward)
        solve = functools.partial(factors.solve, trans="T" if backward else "N")
        return LinearOperator(matrix.shape, solve, dtype=float)

    def _one_sweep(self, backward: bool) -> Any:
        """An approximate inverse of the matrix, which is exact for self-loops."""
        from scipy.sparse.linalg import LinearOperator

        src = self.topology.arcs[SRC]
        dst = self.topology.arcs[DST]
        # Dividing each row by its diagonal entry takes the self-loops out of the system.
        diagonal = np.maximum(self.matrix().diagonal(), _TOLERANCE)
        shares = np.where(src == dst, 0, self.shares / diagonal[dst])

        def sweep(given: Array) -> Array:
            result = np.zeros(len(given))
            if backward:
                gauss_seidel(self.schedule, shares, np.array(given, float), 1, backward, result)
                return result / diagonal
            gauss_seidel(self.schedule, shares, given / diagonal, 1, backward, result)
            return result

        return LinearOperator(self.matrix().shape, sweep, dtype=float)

    def _iterate(self, given: Array, backward: bool) -> Array | None:
        """Rounds of GMRES, for as long as they have cost less than factorising would."""
        matrix = self.matrix().T if backward else self.matrix()
        preconditioner = self._preconditioner(backward)
        # Rounding errors grow with the number of terms in a row.
        row_noise = 1 + np.sqrt(np.bincount(matrix.nonzero()[0], minlength=len(given)))
        magnitudes = abs(matrix)
        solution = np.zeros(len(given))
        slow_directions: list[Any] = []
        for rounds in range(_MOST_ROUNDS):
            residual = given - matrix @ solution
            error = float(abs(residual / row_noise).max())
            allowed = _TOLERANCE * float((magnitudes @ abs(solution)).max())
            if error <= allowed:
                return solution
            if rounds > 1 and self._has_cost_more_than_factorising():
                return None
            if rounds == _ROUNDS_WITH_SWEEPS and self.sweeps_precondition:
                self.sweeps_precondition = False
                preconditioner = self._preconditioner(backward)
            reduction = 0.3 * max(allowed / error, _TOLERANCE)
            step = _gmres_round(
                matrix, residual / error, reduction, preconditioner, slow_directions
            )
            if step is not None:
                solution += error * step
        raise ValueError(
            "the sum over the graph's cycles does not settle: their probability is too near to 1, "
            "or paths take too long to cross the graph"
        )

    def _has_cost_more_than_factorising(self) -> bool:
        """Counts one more round of GMRES, and compares all so far with one factorisation."""
        self.total_rounds += 1
        if self.factorising_cost is None:
            self.factorising_cost = _factorising_cost(self.matrix())
        size = self.topology.num_nodes + self.topology.num_arcs
        return self.total_rounds * _ROUND * _PRODUCT_COST * size > self.factorising_cost
