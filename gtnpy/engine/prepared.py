"""Choosing how a graph is swept, once for each topology: the plan cache."""

import functools
import math

import numpy as np

from gtnpy.core.constants import DST, SRC, Array
from gtnpy.core.topology import Topology, epsilon_arcs, most_arcs
from gtnpy.engine.circuits import Circuit, make_circuit
from gtnpy.engine.kernels import dense
from gtnpy.engine.kernels.plan import (
    ADDED_ARC,
    EPSILON_DEPTH,
    HEADER,
    MOST_LANES,
    MOST_NODES,
    NUM_ARCS,
    NUM_COLUMNS,
    STEP_LANES,
    unpack,
)
from gtnpy.engine.kernels.planning import make_plans
from gtnpy.jit.lanes import LANES

_HUB = 24  # This many arcs into one node are worth spreading over a group of their own.
_FEWEST_SHARED_ARCS = 256
_ARCS_A_SHARED_CLASS = 4
_MOST_SHARED_CELLS = 1 << 26  # Past this, a circuit's 32-bit offsets could overflow.
_FEWEST_DENSE_NODES = 12
_SPARSEST_DENSE = 5  # A dense graph has an arc for at least one in this many pairs of nodes.


def may_be_dense(num_nodes: Array | int, num_arcs: Array | int) -> Array | bool:
    """By its size alone."""
    return (num_nodes >= _FEWEST_DENSE_NODES) & (
        num_arcs * _SPARSEST_DENSE >= num_nodes * num_nodes
    )


class PackedPlan:
    """A plan as the kernels take it, and what Python needs to know of it."""

    __slots__ = ("labels", "packed", "step_lanes")

    def __init__(self, packed: Array) -> None:
        header = packed[:HEADER].tolist()
        self.packed = packed
        self.labels = packed[HEADER : HEADER + header[NUM_COLUMNS]]
        self.step_lanes: int = header[STEP_LANES]


def _plan(arcs: Array, node_flags: Array, row: int, num_classes: int) -> PackedPlan | None:
    bounds = np.array(((0, 0), (len(node_flags), arcs.shape[1])))
    packed = make_plans(arcs, row, node_flags, bounds, num_classes)
    return PackedPlan(packed) if len(packed) else None


def _with_hubs_spread(
    arcs: Array, node_flags: Array, row: int, num_classes: int
) -> PackedPlan | None:
    """A node's arcs all use one lane. So a hub's go to eight new nodes, which epsilon arcs join."""
    heads = arcs[DST]
    num_nodes = len(node_flags)
    is_hub = np.bincount(heads, minlength=num_nodes) >= _HUB
    hubs = np.flatnonzero(is_hub)
    new_nodes = num_nodes + np.arange(LANES * len(hubs))
    if not len(hubs) or num_nodes + len(new_nodes) > MOST_NODES:
        return None
    moved = np.flatnonzero(is_hub[heads])
    moved = moved[heads[moved].argsort(kind="stable")]
    spread = np.hstack((arcs, epsilon_arcs(new_nodes, hubs.repeat(LANES))))
    lanes = np.arange(len(moved)) % LANES
    spread[DST, moved] = num_nodes + LANES * hubs.searchsorted(heads[moved]) + lanes
    plan = _plan(
        spread, np.append(node_flags, np.zeros(len(new_nodes), np.uint8)), row, num_classes
    )
    if plan is not None:
        numbers = unpack(plan.packed, 0).arcs
        numbers[numbers >= len(heads)] = ADDED_ARC
        plan.packed[NUM_ARCS] = len(heads)
    return plan


def _best_plan(arcs: Array, node_flags: Array, row: int, num_classes: int) -> PackedPlan | None:
    num_arcs = arcs.shape[1]
    if len(node_flags) > MOST_NODES or num_arcs > min(MOST_LANES, most_arcs()):
        return None
    plan = _plan(arcs, node_flags, row, num_classes)
    if plan is None or plan.step_lanes <= max(2 * num_arcs, _HUB * LANES):
        return plan
    spread = _with_hubs_spread(arcs, node_flags, row, num_classes)
    return spread if spread and spread.step_lanes < 0.75 * plan.step_lanes else plan


class PreparedGraph:
    """A graph without its weights, ready for frames whose classes meet the labels in `row`."""

    def __init__(self, arcs: Array, node_flags: Array, row: int, num_classes: int) -> None:
        self.arcs = arcs
        self.node_flags = node_flags
        self.row = row
        self.num_classes = num_classes
        self.dense: dense.DenseGraph | None = None
        self._plan: PackedPlan | None = None
        # What a frame costs among others in a call of the general step: its lanes, and its copy.
        self.frame_work = math.inf
        self.suits_sharing = arcs.shape[1] >= _FEWEST_SHARED_ARCS and self._suits_sharing()
        if may_be_dense(len(node_flags), arcs.shape[1]):
            labels = dense.node_labels(arcs, row, len(node_flags), num_classes)
            if len(labels):
                self.dense = dense.DenseGraph(arcs, node_flags, labels)
                return
        self._plan = _best_plan(arcs, node_flags, row, num_classes)
        if self._plan is not None:
            self.frame_work = self._plan.step_lanes + num_classes

    def _suits_sharing(self) -> bool:
        """Whether the shared step would be quicker, and is likely to be exact.

        Its cost for each class must not outweigh the arcs. And in a graph that leads only from left
        to right, the probabilities spread too far for it.
        """
        num_arcs = self.arcs.shape[1]
        if (
            len(self.node_flags) + num_arcs > _MOST_SHARED_CELLS
            or not (self.arcs[SRC] > self.arcs[DST]).any()
        ):
            return False
        labels = self.arcs[self.row]
        used = np.count_nonzero(np.bincount(labels[(labels >= 0) & (labels < self.num_classes)]))
        return bool(0 < _ARCS_A_SHARED_CLASS * used <= num_arcs)

    @functools.cached_property
    def circuit(self) -> Circuit:
        return make_circuit(self.arcs, self.node_flags, self.row, self.num_classes)

    @property
    def epsilon_depth(self) -> int:
        return 0 if self.dense is not None else int(self.plan.packed[EPSILON_DEPTH])

    @property
    def can_be_swept(self) -> bool:
        return self.dense is not None or self._plan is not None

    @property
    def plan(self) -> PackedPlan:
        """That of a dense graph is made only if the dense step will not do."""
        if self._plan is None:
            self._plan = _best_plan(self.arcs, self.node_flags, self.row, self.num_classes)
        if self._plan is None:
            raise ValueError(
                f"a graph of {self.arcs.shape[1]:,} arcs is too large to be scored against frames "
                "in this memory; prune the product with beam="
            )
        return self._plan


def _prepare(topology: Topology, row: int, num_classes: int) -> PreparedGraph | None:
    graph = PreparedGraph(topology.arcs, topology.node_flags, row, num_classes)
    return graph if graph.can_be_swept else None


def prepare(topology: Topology, row: int, num_classes: int) -> PreparedGraph | None:
    """None if the graph has a cycle of epsilons, or is too large. Arcs past the classes are left out.

    The result is kept with the topology, so a graph that many items or calls share is planned once.
    """
    return topology.cached(_prepare, row, num_classes)
