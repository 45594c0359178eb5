"""Shortest distances in the log and tropical semirings, with their derivatives.

A node's distance is the total or best weight of the paths from the start nodes to it. Without
cycles, one sweep in topological order gives them all. With cycles, Bellman-Ford finds the best
weights, and Newton's method goes on from those to the totals.
"""

from typing import Literal, NamedTuple

import numpy as np

from gtnpy.core import index
from gtnpy.core.constants import DST, SRC, Array
from gtnpy.core.topology import NO_ARCS, LinearTopology, Topology
from gtnpy.engine.kernels import dag
from gtnpy.ops.distances import kernels, newton
from gtnpy.ops.distances.cycles import CyclicSystem
from gtnpy.ops.distances.relaxation import NO_ARC
from gtnpy.tape.lazy import Sparse
from gtnpy.tape.smooth import SmoothRule

Semiring = Literal["log", "tropical"]


class _Scheduled(NamedTuple):
    schedule: Array
    cyclic: bool


def _schedule(topology: Topology) -> _Scheduled:
    schedule = dag.make_schedule(topology.arcs, topology.num_nodes, NO_ARCS, False)
    if len(schedule):
        return _Scheduled(schedule, cyclic=False)
    schedule = dag.make_schedule(topology.arcs, topology.num_nodes, NO_ARCS, True)
    return _Scheduled(schedule, cyclic=True)


class Useful(NamedTuple):
    """A mask over the nodes, and one over the arcs."""

    nodes: Array
    arcs: Array


def useful_arcs(topology: Topology, allowed: Array | None = None) -> Useful:
    """Which nodes, and which arcs, lie on an accepting path of allowed arcs."""
    if allowed is not None and allowed.all():
        allowed = None
    arcs = topology.arcs
    followed = arcs if allowed is None else arcs.compress(allowed, axis=1)
    node_is_useful = index.useful_nodes(followed, topology.node_flags).astype(bool)
    arc_is_useful = node_is_useful.take(arcs[SRC]) & node_is_useful.take(arcs[DST])
    if allowed is not None:
        arc_is_useful &= allowed
    return Useful(node_is_useful, arc_is_useful)


class Distances(SmoothRule):
    """Each node's distance from the start nodes or, with `to_accept`, to the accept nodes.

    `weights` has the distances in float64, and `topology` an arc for each, so that together they
    can be a graph on the tape. In the tropical semiring, `via` has each node's best arc.

    The arcs' weights must be below +inf. Cycles that diverge are an error if they lie on an
    accepting path. Where there are cycles, nodes that lie on none may get -inf.
    """

    def __init__(
        self, graph: Topology, weights: Array, semiring: str, to_accept: bool = False
    ) -> None:
        if to_accept:
            graph = graph.cached(Topology.reversed)
        self.topology = LinearTopology(1, graph.num_nodes)
        self._graph = graph
        self._schedule, self._cyclic = graph.cached(_schedule)
        self._is_log = semiring == "log"
        if self._cyclic:
            is_useful = useful_arcs(graph, weights > -np.inf).arcs
            weights = np.where(is_useful, weights, -np.inf)
        self._arc_weights = weights
        self._shares: Array | None = None
        self._system: CyclicSystem | None = None

        if self._is_log and not self._cyclic:
            self.weights = self._acyclic_totals()
            return
        self.weights, self.via = self._best_scores()
        if self._is_log:
            self._system = CyclicSystem(graph, self._schedule)
            newton.sum_over_cycles(self._system, weights, self.weights)
            self._shares = self._system.shares

    def _acyclic_totals(self) -> Array:
        num_nodes = self._graph.num_nodes
        shares = np.empty(dag.shares_size(len(self._arc_weights), num_nodes))
        dag.total(self._schedule, self._graph.node_flags, self._arc_weights, shares)
        return dag.unpack_shares(shares, num_nodes).reached.copy()

    def _best_scores(self) -> tuple[Array, Array]:
        """Each node's best score, and the last arc on the way."""
        arcs = self._graph.arcs
        node_flags = self._graph.node_flags
        weights = self._arc_weights
        sweep_order = kernels.nearest_first(arcs, node_flags, weights) if self._cyclic else NO_ARCS
        best = np.empty(len(node_flags))
        via = np.empty(len(node_flags), np.int32)
        has_settled = kernels.best_scores(
            self._schedule, arcs, node_flags, weights, self._cyclic, sweep_order, best, via
        )
        if not has_settled:
            raise ValueError("a cycle has positive weight, so the score over its paths diverges")
        return best, via

    def path_to(self, node: int) -> Array:
        """The best arcs from a start to a node, or from it to acceptance, beginning at the node."""
        return kernels.trace_back(self._graph.arcs[SRC], self.via, node)

    @property
    def shares(self) -> Array:
        """The derivative of the distance of each arc's destination by that arc's score."""
        if self._shares is not None:
            return self._shares
        if self._is_log:
            shares = newton.inflow(self._graph, self._arc_weights, self.weights).shares
        else:
            shares = np.zeros(self._graph.num_arcs)
            shares[self.via[self.via != NO_ARC]] = 1
        self._shares = shares
        return shares

    def solve(self, given: Array, backward: bool = False) -> Array:
        """x[dst] = given[dst] + the sum of share * x[src], or the transpose of that."""
        if self._system is not None:
            return self._system.solve(given, backward)
        if self._cyclic:
            # Only the nodes' best arcs have a share, and those have no cycle.
            best_arcs = self._graph.arcs.take(self.via[self.via != NO_ARC], axis=1)
            schedule = dag.make_schedule(best_arcs, self._graph.num_nodes, NO_ARCS, False)
            shares = np.ones(len(given))
        else:
            schedule = self._schedule
            shares = self.shares
        solution = np.zeros(len(given))
        kernels.gauss_seidel(schedule, shares, given, 1, backward, solution)
        return solution

    def vjp(self, delta: Array) -> Array:
        node_gradients = self.solve(delta.astype(float), backward=True)
        return self.shares * node_gradients.take(self._graph.arcs[DST])

    def jvp(self, direction: Array) -> Array:
        entering = Sparse(len(self.weights), self._graph.arcs[DST], self.shares * direction)
        return self.solve(entering.resolve())

    def hvp(self, delta: Array, direction: Array) -> Array:
        src = self._graph.arcs[SRC]
        dst = self._graph.arcs[DST]
        distance_changes = self.jvp(direction)
        log_share_changes = distance_changes.take(src) + direction - distance_changes.take(dst)
        # An arc's gradient moves with its own share, and passes that on to the arcs before it.
        direct = self.vjp(delta) * log_share_changes
        return direct + self.vjp(Sparse(len(self.weights), src, direct).resolve())
