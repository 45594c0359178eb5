"""The paths of any graph that has no cycle on one."""

import numpy as np

from gtnpy.core import index
from gtnpy.core.constants import DST, SRC, Array
from gtnpy.core.topology import Topology
from gtnpy.engine import dag
from gtnpy.jit.lanes import LANES
from gtnpy.ops.paths.base import Arrays, Paths
from gtnpy.tape.nodes import Gradients


class CycleError(ValueError):
    pass


def _schedule(topology: Topology) -> tuple[Array, bool]:
    """The schedule, and whether it holds every arc."""
    arcs, node_flags, order = topology.arcs, topology.node_flags, topology.visiting_order()
    schedule = dag.make_schedule(arcs, len(node_flags), order, False)
    if len(schedule):
        return schedule, True
    # A cycle matters only on an accepting path, so try again with just the arcs on those.
    useful = index.useful_nodes(arcs, node_flags).astype(bool)
    kept = useful[arcs[SRC]] & useful[arcs[DST]]
    numbers = order[kept[order]] if len(order) else np.flatnonzero(kept)
    schedule = dag.make_schedule(
        np.ascontiguousarray(arcs[:, numbers]), len(node_flags), order[:0], False
    )
    if not len(schedule):
        raise CycleError(
            "the graph has a cycle on an accepting path, and so infinitely many paths; "
            "forward_score, viterbi_score and viterbi_path take allow_cycles=True for that"
        )
    scheduled = dag.unpack(schedule, len(node_flags))[2][: len(numbers)]
    scheduled[:] = numbers[scheduled]
    return schedule, False


def is_acyclic(topology: Topology) -> bool:
    """Whether no accepting path has a cycle."""
    try:
        return bool(topology.cached(_schedule))
    except CycleError:
        return False


class DagPaths(Paths):
    __slots__ = ("shares",)

    def _total(self, weights: Arrays, keep: bool) -> float:
        node_flags = self.topology.node_flags
        self.shares = np.empty(len(weights[0]) + LANES + 2 * len(node_flags))
        return dag.total(self.topology.cached(_schedule)[0], node_flags, weights[0], self.shares)

    def _best(self, weights: Arrays, keep: bool) -> tuple[float, Array]:
        node_flags = self.topology.node_flags
        path = np.empty(len(node_flags), np.int32)
        score, begin = dag.best(self.topology.cached(_schedule)[0], node_flags, weights[0], path)
        return score, path[None, begin:].copy()

    def _posteriors(self, seed: float, everything: bool) -> Gradients:
        (schedule, whole), weights = self.topology.cached(_schedule), self.weights[0]
        gradient = (np.empty if whole else np.zeros)(len(weights), weights.dtype)
        dag.posteriors(schedule, len(self.topology.node_flags), self.shares, seed, gradient)
        return (gradient,)

    def _curvature(self, directions: Arrays) -> Arrays:
        schedule, movement = self.topology.cached(_schedule)[0], np.zeros_like(directions[0])
        dag.curvature(schedule, self.topology.num_nodes, self.shares, directions[0], movement)
        return (movement,)
