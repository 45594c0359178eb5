"""Graphs of which only a few nodes are alive at each frame, such as a union of long chains.

A sweep visits every node between the lowest and the highest that is alive. Here it is far cheaper to
unroll just the arcs that can be reached, frame by frame, and to score that small lattice.
"""

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np

from gtnpy.core.constants import DST, EPSILON, SRC, Array
from gtnpy.core.topology import NO_ARCS, LinearTopology, Topology
from gtnpy.engine import BestPath, DagPaths
from gtnpy.engine.kernels.dag import make_schedule
from gtnpy.ops.paths.alive_kernels import FOR_EVER, alive_spans
from gtnpy.ops.products.build import build_product
from gtnpy.ops.products.chains import with_labels
from gtnpy.tape.arc_maps import Gather
from gtnpy.tape.lazy import resolve
from gtnpy.tape.nodes import Gradients

_LATTICE_COST = 200  # Of an arc that is built, against one that is swept.


def _alive_arcs(topology: Topology, row: int) -> tuple[int, int] | None:
    """How many lattice arcs come from arcs that no cycle leads to, and how many other arcs there are.

    The others may be alive at every frame. None if a cycle could be one of epsilons.
    """
    packed = make_schedule(topology.arcs, topology.num_nodes, NO_ARCS, True)
    spans = alive_spans(packed, topology.node_flags, topology.arcs[row])
    by_arc = spans.take(topology.arcs[SRC])
    is_lasting = by_arc == FOR_EVER
    epsilons = topology.arcs[:, is_lasting & (topology.arcs[row] == EPSILON)]
    if (epsilons[DST] <= epsilons[SRC]).any():
        return None
    return int(by_arc.sum(where=~is_lasting, dtype=np.int64)), int(np.count_nonzero(is_lasting))


def _has_many_loops(topology: Topology) -> bool:
    """A quick test, which spares graphs such as CTC's the full one."""
    num_loops = np.count_nonzero(topology.arcs[SRC] == topology.arcs[DST])
    return bool(num_loops * _LATTICE_COST > topology.num_arcs)


def is_mostly_dead(topology: Topology, row: int, num_frames: int) -> bool:
    alive = None if topology.cached(_has_many_loops) else topology.cached(_alive_arcs, row)
    if alive is None:
        return False
    passing, lasting = alive
    return _LATTICE_COST * (passing + (lasting + 1) * num_frames) < topology.num_arcs * num_frames


def _unrolled(topology: Topology, row: int, linear: LinearTopology) -> tuple[Topology, Gather]:
    """The lattice, with its map from the frames' scores and the graph's weights."""
    labels = topology.arcs[row]
    # Every class becomes label 0, so that a frame needs only one arc. Labels past them become 1.
    steps = np.where(labels == EPSILON, EPSILON, labels >= linear.num_classes).astype(np.int32)
    lattice, arc_map = build_product(
        LinearTopology(linear.num_frames, 1), with_labels(topology, steps, steps)
    )
    frames, arcs = arc_map.indexes
    cells = np.where(frames < 0, frames, frames * np.int32(linear.num_classes) + labels.take(arcs))
    return lattice, Gather(np.stack((cells, arcs)), linear.num_arcs, topology.num_arcs)


class UnrolledPaths:
    """It answers as the engine's `SweptPaths` does."""

    def __init__(
        self, scores: Array, linear: LinearTopology, topology: Topology, row: int, weights: Array
    ) -> None:
        lattice, self.arc_map = _unrolled(topology, row, linear)
        self.paths = DagPaths(lattice, self.arc_map.forward(scores, weights))
        self.weights: Sequence[Array] = (scores, weights)

    @property
    def score(self) -> float:
        return self.paths.score

    def with_weights(self, weights: Sequence[Array]) -> Self:
        other = copy.copy(self)
        other.weights = weights
        other.paths = self.paths.with_weights([self.arc_map.forward(*weights)])
        return other

    def total(self, keep: bool) -> float:
        return self.paths.total(keep)

    def best(self, trace: bool) -> BestPath:
        score, (arcs,) = self.paths.best(trace)
        return BestPath(score, self.arc_map.indexes.take(arcs, axis=1))

    def posteriors(self, seed: float, with_arcs: bool = True) -> Gradients:
        (posteriors,) = self.paths.posteriors(seed)
        return self.arc_map.backward(posteriors, (None, None))

    def hvp(self, directions: Sequence[Array], with_arcs: bool = True) -> list[Array]:
        (movements,) = self.paths.hvp([self.arc_map.forward(*directions)])
        return [resolve(part) for part in self.arc_map.backward(movements, (None, None))]
