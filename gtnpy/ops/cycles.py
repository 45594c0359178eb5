"""The linear systems behind sums over the paths of a graph with cycles.

No one method suits all graphs. Sweeps settle at once if paths are short. GMRES is quick where paths
mix well, as in a random graph, whose LU factors would be dense. Those factors are sparse where paths
mix slowly, as along a chain or over a grid.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gtnpy.kernels import relax
from gtnpy.kernels.index import DST
from gtnpy.kernels.jit import Array
from gtnpy.topology import Topology

_MOST_SWEEPS = 40
_ALWAYS_FACTORISE = 200  # Up to this many nodes, even dense factors are cheap.
_ROUND = 30  # Products with the matrix in one round of GMRES.
_MOST_ROUNDS = 1000
_PRODUCT_COST = 200  # For each node and arc of a product, in steps of a factorisation.
_TOLERANCE = 4e-15


def _factorising_cost(matrix: Any) -> float:
    """The steps of eliminating the nodes breadth first: the squares of the frontier's sizes."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    pattern = (abs(matrix) + abs(matrix.T)).tocsr()
    places = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
    rows, columns = pattern.nonzero()
    joins_at = places.copy()
    np.minimum.at(joins_at, rows, places[columns])
    frontier = (np.bincount(joins_at, minlength=len(places)) - 1).cumsum(dtype=float)
    return float(frontier @ frontier)


class CyclicSystem:
    """Solves x[dst] = given[dst] + the sum of share * x[src], or the transpose of that.

    It remembers which method has served, since Newton's method brings many similar systems.
    """

    def __init__(self, topology: Topology, schedule: Array) -> None:
        self.topology = topology
        self.schedule = schedule
        self.sweeps_suffice = True
        self.factorises = topology.num_nodes <= _ALWAYS_FACTORISE
        self.rounds = 0
        self.factorising_cost: float | None = None

    def set_shares(self, shares: Array) -> None:
        self.shares = shares
        self._matrix: Any = None
        self._factors: Callable[[Array, str], Array] | None = None

    def solve(self, given: Array, backward: bool) -> Array:
        """The solution, or NaN if there is none."""
        if self.sweeps_suffice:
            solution = np.zeros(len(given))
            if relax.spread(self.schedule, self.shares, given, _MOST_SWEEPS, backward, solution):
                return solution
            self.sweeps_suffice = False
        if not np.isfinite(given).all():
            return np.full_like(given, np.nan)
        if not self.factorises:
            found = self._iterate(given, backward)
            if found is not None:
                return found
        self.factorises = True
        self._factors = self._factors or self._factorise()
        return self._factors(given, "T" if backward else "N")

    def matrix(self) -> Any:
        """The identity less the shares."""
        from scipy import sparse

        if self._matrix is None:
            size = self.topology.num_nodes
            used = self.shares > 0
            src, dst = self.topology.arcs[: DST + 1, used]
            shares = sparse.coo_array((self.shares[used], (dst, src)), (size, size))
            self._matrix = (sparse.eye_array(size) - shares).tocsr()
        return self._matrix

    def _factorise(self) -> Callable[[Array, str], Array]:
        from scipy.sparse.linalg import splu

        try:
            return splu(self.matrix().tocsc()).solve
        except RuntimeError:  # It is singular.
            return lambda given, _: np.full_like(given, np.nan)

    def _one_sweep(self, backward: bool) -> Any:
        """An approximate inverse of the matrix, which is exact for self-loops."""
        from scipy.sparse.linalg import LinearOperator

        src, dst = self.topology.arcs[: DST + 1]
        leaving = np.maximum(self.matrix().diagonal(), _TOLERANCE)
        shares = np.where(src == dst, 0, self.shares / leaving[dst])

        def sweep(given: Array) -> Array:
            result = np.zeros(len(given))
            scaled = np.array(given, float) if backward else given / leaving
            relax.spread(self.schedule, shares, scaled, 1, backward, result)
            return result / leaving if backward else result

        return LinearOperator(self.matrix().shape, sweep, dtype=float)

    def _iterate(self, given: Array, backward: bool) -> Array | None:
        """Rounds of GMRES, for as long as they have cost less than factorising would."""
        from scipy.sparse.linalg import gcrotmk

        matrix = self.matrix().T if backward else self.matrix()
        preconditioner = self._one_sweep(backward)
        # Rounding errors grow with the number of terms in a row.
        weights = 1 + np.sqrt(np.bincount(matrix.nonzero()[0], minlength=len(given)))
        magnitudes = abs(matrix)
        solution = np.zeros(len(given))
        slow_directions: list[Any] = []
        for rounds in range(_MOST_ROUNDS):
            residual = given - matrix @ solution
            error = float(abs(residual / weights).max())
            allowed = _TOLERANCE * float((magnitudes @ abs(solution)).max())
            if error <= allowed:
                return solution
            if rounds > 1 and self._has_cost_more_than_factorising():
                return None
            options = {"m": _ROUND, "k": 5, "maxiter": 1, "CU": slow_directions}
            reduction = 0.3 * max(allowed / error, _TOLERANCE)
            step, _ = gcrotmk(matrix, residual / error, rtol=reduction, M=preconditioner, **options)
            solution += error * step
        raise ValueError(
            "the sum over the graph's cycles does not settle: their probability is too near to 1"
        )

    def _has_cost_more_than_factorising(self) -> bool:
        self.rounds += 1
        if self.factorising_cost is None:
            self.factorising_cost = _factorising_cost(self.matrix())
        size = self.topology.num_nodes + self.topology.num_arcs
        return self.rounds * _ROUND * _PRODUCT_COST * size > self.factorising_cost
