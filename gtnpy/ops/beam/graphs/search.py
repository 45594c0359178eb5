"""One search through a graph, as Python sees it. It owns the arrays, and grows them when asked."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import START, Array
from gtnpy.core.topology import MAX_COUNT, Topology, check_size
from gtnpy.ops.beam.graphs.index_kernels import fill_index
from gtnpy.ops.beam.graphs.lattice_kernels import mark_useful, write_product
from gtnpy.ops.beam.graphs.records import (
    ACTIVE,
    ARC,
    BY_DISTANCE,
    COUNTS,
    CROWDED,
    ENDLESS,
    FINISHED,
    LATTICE_ARC,
    NEEDS_ARCS,
    NEEDS_CANDIDATES,
    NODE,
    STEP_ARCS,
    FinishTable,
    GraphIndex,
    Memory,
    Pruning,
    Weights,
)
from gtnpy.ops.beam.graphs.search_kernels import search_graph
from gtnpy.ops.beam.search import SEARCH_NAME, grown

_FIRST_CAPACITY = 1024
_FIRST_ARCS = 1 << 16  # With this many, the kernel's arrays are large enough to free the GIL.
_NO_TABLE = FinishTable(np.zeros(0, np.int32), np.zeros((0, 0), np.uint8))


class Problem(NamedTuple):
    """A graph, whose labels in `label_row` are to meet the emissions."""

    topology: Topology
    label_row: int
    weights: Weights


class Product(NamedTuple):
    topology: Topology
    origins: Array  # Each arc's arc in the first operand and in the second, or NOTHING.


def _make_index(topology: Topology, label_row: int, num_classes: int) -> GraphIndex:
    nodes = np.empty(topology.num_nodes, NODE)
    arcs = np.empty(topology.num_arcs, ARC)
    labels = topology.arcs[label_row]
    fill_index(topology.arcs, labels, num_classes, topology.node_flags, nodes, arcs)
    return GraphIndex(nodes, arcs, topology.node_flags, topology.nodes_with(START))


class GraphSearch:
    """A search without look-ahead goes on BY_DISTANCE from the first step that is too crowded."""

    def __init__(self, problem: Problem, pruning: Pruning, table: FinishTable = _NO_TABLE) -> None:
        num_frames, num_classes = problem.weights.scores.shape
        self.pruning = pruning
        self._problem = problem
        self._table = table
        self._index = problem.topology.cached(_make_index, problem.label_row, num_classes)
        capacity = max(_FIRST_CAPACITY, 1 << len(self._index.start_nodes).bit_length())
        self._memory = Memory(
            active=np.empty(capacity, ACTIVE),
            arcs=np.empty(_FIRST_ARCS, LATTICE_ARC),
            steps=np.empty(num_frames + 1, STEP_ARCS),
            counts=np.zeros(1, COUNTS),
        )

    def count(self, name: str) -> int:
        """A field of COUNTS."""
        return self._memory.counts[name].item()

    def run(self) -> Product | None:
        """The accepting paths that survive, or None if none does."""
        while True:
            # Numba takes in plain tuples far faster than named ones.
            outcome = search_graph(
                tuple(self._index),
                tuple(self._problem.weights),
                tuple(self.pruning),
                tuple(self._table),
                tuple(self._memory),
            )
            if outcome == FINISHED:
                return self._product()
            if outcome == CROWDED:
                self.pruning = Pruning(self.pruning.beam, self.pruning.max_active, BY_DISTANCE)
            elif outcome == NEEDS_CANDIDATES:
                self._grow_candidates()
            elif outcome == NEEDS_ARCS:
                self._grow_arcs()
            elif outcome == ENDLESS:
                raise ValueError(
                    "epsilon arcs form a cycle of positive weight, so no path is the best"
                )
            else:
                return None

    def _grow_candidates(self) -> None:
        size = 4 * len(self._memory.active)
        check_size(SEARCH_NAME, size, 0)
        self._memory = self._memory._replace(active=grown(self._memory.active, size))

    def _grow_arcs(self) -> None:
        size = 2 * len(self._memory.arcs)
        # A node that is not a start node has an arc, so the nodes can be numbered if this passes.
        num_starts = len(self._index.start_nodes)
        if size + num_starts > MAX_COUNT:
            check_size(SEARCH_NAME, size + num_starts, size)
        check_size(SEARCH_NAME, 0, size, 2 * LATTICE_ARC.itemsize)
        self._memory = self._memory._replace(arcs=grown(self._memory.arcs, size))

    def _product(self) -> Product | None:
        topology, label_row, weights = self._problem
        memory = tuple(self._memory)
        node_flags = np.zeros(self.count("num_nodes"), np.uint8)
        num_arcs = mark_useful(memory, topology.node_flags, node_flags)
        check_size(SEARCH_NAME, 0, num_arcs)
        arcs = np.empty((4, num_arcs), np.int32)
        origins = np.empty((2, num_arcs), np.int32)
        num_classes = weights.scores.shape[1]
        num_nodes = write_product(
            memory, topology.arcs, label_row, num_classes, node_flags, arcs, origins
        )
        if num_nodes == 0:
            return None
        trimmed = Topology(arcs, node_flags[:num_nodes].copy(), has_failure_arcs=False)
        return Product(trimmed, origins)
