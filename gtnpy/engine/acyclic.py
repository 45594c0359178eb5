"""The paths of a graph that is built, and has no cycle on an accepting path."""

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, SRC, Array
from gtnpy.core.index import useful_nodes
from gtnpy.core.topology import NO_ARCS, Topology
from gtnpy.engine.kernels import dag
from gtnpy.engine.paths import Arrays, BestPath, Paths


class CycleError(ValueError):
    pass


class _Schedule:
    __slots__ = ("has_every_arc", "packed")

    def __init__(self, packed: Array, has_every_arc: bool) -> None:
        self.packed = packed
        self.has_every_arc = has_every_arc


def _schedule(topology: Topology) -> _Schedule | None:
    arcs = topology.arcs
    node_flags = topology.node_flags
    order = topology.visiting_order()
    packed = dag.make_schedule(arcs, len(node_flags), order, False)
    if len(packed):
        return _Schedule(packed, True)

    # A cycle matters only on an accepting path, so try again with just the arcs on those.
    is_useful = useful_nodes(arcs, node_flags).astype(bool)
    is_kept = is_useful[arcs[SRC]] & is_useful[arcs[DST]]
    kept = order[is_kept[order]] if len(order) else np.flatnonzero(is_kept)
    packed = dag.make_schedule(np.ascontiguousarray(arcs[:, kept]), len(node_flags), NO_ARCS, False)
    if not len(packed):
        return None
    scheduled = dag.unpack(packed, len(node_flags)).arcs[: len(kept)]
    scheduled[:] = kept[scheduled]
    return _Schedule(packed, False)


def is_acyclic(topology: Topology) -> bool:
    """Whether no accepting path has a cycle."""
    return topology.cached(_schedule) is not None


class DagPaths(Paths):
    __slots__ = ("node_flags", "schedule", "shares")

    def __init__(self, topology: Topology, weights: Array) -> None:
        schedule = topology.cached(_schedule)
        if schedule is None:
            raise CycleError(
                "the graph has a cycle on an accepting path, and so infinitely many paths; "
                "forward_score, viterbi_score and viterbi_path take allow_cycles=True for that"
            )
        self.schedule = schedule
        self.node_flags = topology.node_flags
        self.weights = (weights,)

    def _total(self, weights: Arrays, keep: bool) -> float:
        self.shares = np.empty(dag.shares_size(len(weights[0]), len(self.node_flags)))
        return dag.total(self.schedule.packed, self.node_flags, weights[0], self.shares)

    def _best(self, weights: Arrays, trace: bool) -> BestPath:
        path = np.empty(len(self.node_flags), np.int32)
        score, start = dag.best(self.schedule.packed, self.node_flags, weights[0], path)
        return BestPath(score, path[None, start:].copy())

    def _posteriors(self, seed: float) -> Arrays:
        weights = self.weights[0]
        allocate = np.empty if self.schedule.has_every_arc else np.zeros
        result = allocate(len(weights), weights.dtype)
        dag.posteriors(self.schedule.packed, len(self.node_flags), self.shares, seed, result)
        return (result,)

    def totals_by_node(self) -> Array:
        """After a finite `total`: the log of the sum over the paths that reach each node."""
        return dag.unpack_shares(self.shares, len(self.node_flags)).reached

    def weigh_accept_nodes_alike(self) -> None:
        """Makes `posteriors` the gradient of the sum of the accept nodes' finite totals."""
        shares = dag.unpack_shares(self.shares, len(self.node_flags))
        shares.endings[:] = (self.node_flags & ACCEPT > 0) & (shares.reached > -np.inf)

    def _hvp(self, directions: Arrays) -> Arrays:
        result = np.zeros_like(directions[0])
        dag.hvp(self.schedule.packed, len(self.node_flags), self.shares, directions[0], result)
        return (result,)
