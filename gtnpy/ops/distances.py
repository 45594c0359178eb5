"""The total or best weight from the start nodes to each node, or on from each to acceptance."""

from typing import Any, Literal

import numpy as np

from gtnpy.kernels import dag, index, relax
from gtnpy.kernels.index import DST, SRC, START
from gtnpy.kernels.jit import Array
from gtnpy.kernels.lanes import LANES
from gtnpy.ops.smooth import SmoothMap
from gtnpy.tape.lazy import Sparse
from gtnpy.topology import NO_ARCS, LinearTopology, Topology

Semiring = Literal["log", "tropical"]
_MOST_SWEEPS, _MOST_STEPS = 200, 200


def _schedule(topology: Topology) -> tuple[Array, bool]:
    """A schedule, and whether the graph has cycles."""
    schedule = dag.make_schedule(topology.arcs, topology.num_nodes, NO_ARCS, False)
    if len(schedule):
        return schedule, False
    return dag.make_schedule(topology.arcs, topology.num_nodes, NO_ARCS, True), True


def useful_arcs(topology: Topology, allowed: Array | None = None) -> tuple[Array, Array]:
    """Which nodes, and which arcs, lie on an accepting path of allowed arcs."""
    everything = allowed is None or allowed.all()
    arcs = topology.arcs if everything else topology.arcs.compress(allowed, axis=1)  # type: ignore[arg-type]
    nodes = index.useful_nodes(arcs, topology.marks).astype(bool)
    useful = nodes.take(topology.arcs[SRC]) & nodes.take(topology.arcs[DST])
    return nodes, useful if everything else useful & allowed


class Distances(SmoothMap):
    """`weights` has a float64 distance for each node, and `via` its best arc in the tropical semiring.

    The arcs' weights must be below +inf. Cycles that diverge are an error if they lie on an
    accepting path. Where there are cycles, nodes that lie on none may get -inf.
    """

    def __init__(
        self, graph: Topology, weights: Array, semiring: str, to_accept: bool = False
    ) -> None:
        self.graph = graph = graph.cached(Topology.reversed) if to_accept else graph
        self.schedule, self.cyclic = graph.cached(_schedule)
        self.topology, self.summed = LinearTopology(1, graph.num_nodes), semiring == "log"
        self.resolution = float(np.finfo(weights.dtype).eps)
        if self.cyclic:
            weights = np.where(useful_arcs(graph, weights > -np.inf)[1], weights, -np.inf)
        self.arc_weights, nodes = weights, graph.num_nodes
        self._shares: Array | None = None
        self._factors: Any = None
        if self.summed and not self.cyclic:
            results = np.empty(len(weights) + LANES + 2 * nodes)
            dag.total(self.schedule, graph.marks, weights, results)
            self.weights = results[len(weights) + LANES :][:nodes].copy()
            return
        self.weights, self.via = np.empty(nodes), np.empty(nodes, np.int32)
        arrays = graph.arcs, graph.marks, weights
        turns = relax.nearest_first(*arrays) if self.cyclic else NO_ARCS
        if not relax.longest(self.schedule, *arrays, turns, self.weights, self.via):
            raise ValueError("a cycle has positive weight, so the score over its paths diverges")
        if self.summed:
            self._sum_over_cycles()

    def _normalise(self) -> Array:
        """Sets each arc's share of what reaches its node, and returns the log of that."""
        src, dst = self.graph.arcs[SRC], self.graph.arcs[DST]
        scores, own = (
            self.weights.take(src) + self.arc_weights,
            np.where(self.graph.marks & START, 0, -np.inf),
        )
        tops = own.copy()
        np.maximum.at(tops, dst, scores)
        tops[tops == -np.inf] = 0
        shares = np.exp(scores - tops.take(dst))
        totals = np.maximum(Sparse(len(tops), dst, shares).resolve() + np.exp(own - tops), 1)
        self._shares = shares / totals.take(dst)
        return tops + np.log(totals)

    def _sum_over_cycles(self) -> None:
        """Newton's method on the logarithms, which cannot overflow, from the best scores up."""
        reached = self.weights > -np.inf
        for _ in range(_MOST_STEPS):
            residual = np.subtract(
                self._normalise(), self.weights, out=np.zeros(len(reached)), where=reached
            )
            self._factors = self._factors and True
            # Paths that are this long on average mean a loop whose probability rounds to 1.
            lengths = self.solve(reached.astype(float))
            longest = max(lengths.max(initial=0), 1)
            if not (
                lengths.min(initial=0) >= 0
                and longest < len(reached) + min(0.125 / self.resolution, 1e11)
            ):
                break
            step = self.solve(residual)
            self.weights += step
            noise = 1e-15 * longest * (1 + abs(self.weights[reached]).max(initial=0))
            if abs(step).max(initial=0) <= 1e-10 + min(8 * noise, 1e-4):
                self._normalise()
                self._factors = self._factors and True
                return
        raise ValueError(
            "the sum over the graph's cycles diverges: they have probability 1 or more"
        )

    @property
    def shares(self) -> Array:
        if self._shares is None and self.summed:
            self._normalise()
        elif self._shares is None:
            self._shares = np.zeros(self.graph.num_arcs)
            self._shares[self.via[self.via >= 0]] = 1
        return self._shares  # type: ignore[return-value]

    def solve(self, given: Array, backward: bool = False) -> Array:
        """x[dst] = given[dst] + the sum of share * x[src], or the transpose of that."""
        result, sweeps = np.zeros(len(given)), _MOST_SWEEPS if self.cyclic else 1
        if not self._factors and (
            relax.spread(self.schedule, self.shares, given, sweeps, backward, result)
            or not self.cyclic
        ):
            return result
        if self._factors in (None, True):  # True: sweeps were too slow for earlier shares.
            self._factors = self._factorise()
        return self._factors(given, "T" if backward else "N")

    def _factorise(self) -> Any:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        size, used = self.graph.num_nodes, self.shares > 0
        src, dst = self.graph.arcs[: DST + 1, used]
        matrix = sparse.eye_array(size) - sparse.coo_array(
            (self.shares[used], (dst, src)), (size, size)
        )
        try:
            return splu(matrix.tocsc()).solve
        except RuntimeError:  # It is singular.
            return lambda given, _: np.full_like(given, np.nan)

    def pull(self, delta: Array) -> Array:
        return self.shares * self.solve(delta.astype(float), backward=True).take(
            self.graph.arcs[DST]
        )

    def push(self, direction: Array) -> Array:
        return self.solve(
            Sparse(len(self.weights), self.graph.arcs[DST], self.shares * direction).resolve()
        )

    def bend(self, delta: Array, direction: Array) -> Array:
        (src, dst), mean = self.graph.arcs[: DST + 1], self.push(direction)
        moved = self.pull(delta) * (mean.take(src) + direction - mean.take(dst))
        return moved + self.pull(Sparse(len(mean), src, moved).resolve())

    def path_to(self, node: int) -> Array:
        """The best arcs from a start to a node, or from it to acceptance, beginning at the node."""
        return relax.trace(self.graph.arcs[SRC], self.via, node)
