"""The total or best weight from the start nodes to each node, or on from each to acceptance."""

from typing import Literal

import numpy as np

from gtnpy.core import index
from gtnpy.core.constants import DST, SRC, START, Array
from gtnpy.core.topology import NO_ARCS, LinearTopology, Topology
from gtnpy.engine import dag
from gtnpy.jit.lanes import LANES
from gtnpy.ops.distances import kernels as relax
from gtnpy.ops.distances.cycles import CyclicSystem
from gtnpy.tape.lazy import Sparse
from gtnpy.tape.smooth import SmoothRule

Semiring = Literal["log", "tropical"]
_MOST_STEPS = 200
_NEARLY_SETTLED = 1e-4
# Cycles that lose less probability at each arc cannot be told from endless ones.
_LEAST_LOSS = 1e-11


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
    nodes = index.useful_nodes(arcs, topology.node_flags).astype(bool)
    useful = nodes.take(topology.arcs[SRC]) & nodes.take(topology.arcs[DST])
    return nodes, useful if everything else useful & allowed


class Distances(SmoothRule):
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
        self._system = CyclicSystem(graph, self.schedule) if self.cyclic and self.summed else None
        if self.summed and not self.cyclic:
            results = np.empty(len(weights) + LANES + 2 * nodes)
            dag.total(self.schedule, graph.node_flags, weights, results)
            self.weights = results[len(weights) + LANES :][:nodes].copy()
            return
        self.weights, self.via = np.empty(nodes), np.empty(nodes, np.int32)
        arrays = graph.arcs, graph.node_flags, weights
        turns = relax.nearest_first(*arrays) if self.cyclic else NO_ARCS
        if not relax.longest(self.schedule, *arrays, turns, self.weights, self.via):
            raise ValueError("a cycle has positive weight, so the score over its paths diverges")
        if self._system is not None:
            self._sum_over_cycles(self._system)

    def _normalise(self) -> Array:
        """Sets each arc's share of what reaches its node, and returns the log of that."""
        src, dst = self.graph.arcs[SRC], self.graph.arcs[DST]
        scores, own = (
            self.weights.take(src) + self.arc_weights,
            np.where(self.graph.node_flags & START, 0, -np.inf),
        )
        tops = own.copy()
        np.maximum.at(tops, dst, scores)
        tops[tops == -np.inf] = 0
        shares = np.exp(scores - tops.take(dst))
        totals = np.maximum(Sparse(len(tops), dst, shares).resolve() + np.exp(own - tops), 1)
        self._shares = shares / totals.take(dst)
        if self._system is not None:
            self._system.set_shares(self._shares)
        return tops + np.log(totals)

    def _loses_less_than(self, loss: float, log_totals: Array) -> bool:
        """Whether some set of nodes gets all but this part of these totals from its own members.

        Whatever the totals, that shows cycles which lose no more probability than this at each arc.
        """
        src, dst = self.graph.arcs[: DST + 1]
        with np.errstate(over="ignore", invalid="ignore"):
            log_gains = log_totals.take(src) - log_totals.take(dst) + self.arc_weights
        gains = np.exp(np.where(log_gains > -np.inf, np.minimum(log_gains, 0), -np.inf))
        return relax.is_self_sustaining(self.graph.arcs, gains, self.graph.num_nodes, 1 - loss)

    def _rounds_to_one(self, lengths: Array) -> bool:
        """Whether a loop's probability is 1 but for rounding, from the paths' mean lengths."""
        too_long = len(lengths) + min(0.125 / self.resolution, 1 / _LEAST_LOSS)
        if not ((lengths > -0.5) & (lengths < 10 / _LEAST_LOSS)).all():
            return True
        if lengths.max(initial=0) < too_long:
            return False
        return self._loses_less_than(1 / too_long, self.weights + np.log(np.maximum(lengths, 1)))

    def _sum_over_cycles(self, system: CyclicSystem) -> None:
        """Newton's method on the logarithms, which cannot overflow, from the best scores up."""
        reached = self.weights > -np.inf
        lengths = None
        for _ in range(_MOST_STEPS):
            if self._loses_less_than(_LEAST_LOSS, self.weights):
                break
            residual = np.zeros(len(reached))
            np.subtract(self._normalise(), self.weights, out=residual, where=reached)
            step = system.solve(residual, backward=False)
            size = abs(step).max(initial=0)
            if not size * _LEAST_LOSS <= abs(residual).max(initial=0):
                break
            self.weights += step
            if size > _NEARLY_SETTLED:
                continue
            if lengths is None:
                lengths = system.solve(reached * 1.0, backward=False)
                if self._rounds_to_one(lengths):
                    break
            noise = 8e-15 * lengths.max(initial=1) * (1 + abs(self.weights[reached]).max(initial=0))
            if size <= 1e-10 + noise:
                self._normalise()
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
        if self._system is not None:
            return self._system.solve(given, backward)
        result = np.zeros(len(given))
        if not self.cyclic:
            relax.spread(self.schedule, self.shares, given, 1, backward, result)
        else:
            relax.spread(
                self._best_arcs_schedule(), np.ones(len(given)), given, 1, backward, result
            )
        return result

    def _best_arcs_schedule(self) -> Array:
        """The nodes' best arcs have no cycle, so one sweep in their order is exact."""
        best_arcs = self.graph.arcs.take(self.via[self.via >= 0], axis=1)
        return dag.make_schedule(best_arcs, self.graph.num_nodes, NO_ARCS, False)

    def vjp(self, delta: Array) -> Array:
        return self.shares * self.solve(delta.astype(float), backward=True).take(
            self.graph.arcs[DST]
        )

    def jvp(self, direction: Array) -> Array:
        return self.solve(
            Sparse(len(self.weights), self.graph.arcs[DST], self.shares * direction).resolve()
        )

    def hvp(self, delta: Array, direction: Array) -> Array:
        (src, dst), mean = self.graph.arcs[: DST + 1], self.jvp(direction)
        moved = self.vjp(delta) * (mean.take(src) + direction - mean.take(dst))
        return moved + self.vjp(Sparse(len(mean), src, moved).resolve())

    def path_to(self, node: int) -> Array:
        """The best arcs from a start to a node, or from it to acceptance, beginning at the node."""
        return relax.trace(self.graph.arcs[SRC], self.via, node)
