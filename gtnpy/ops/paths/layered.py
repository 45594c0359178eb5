"""Products with a graph that only has the shape of frames, such as a linear graph with arcs added.

Its arcs become cells of a matrix: a column for each label, and one more for each arc that repeats a
label within its frame. The other operand then gets a copy of an arc for each column that it matches.
"""

from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import DST, EPSILON, ILABEL, OLABEL, SRC, Array
from gtnpy.core.index import number_columns
from gtnpy.core.topology import MAX_COUNT, LinearTopology, Topology, chain_flags
from gtnpy.ops.paths.base import Arrays
from gtnpy.ops.paths.sweep import SweepPaths
from gtnpy.ops.products.build import build_product
from gtnpy.ops.products.lazy import LazyProduct
from gtnpy.tape.lazy import Sparse, resolve
from gtnpy.tape.nodes import Gradients

FEWEST_ARCS = 2048  # For fewer, building the product is as quick.


class _Layers(NamedTuple):
    linear: LinearTopology
    cells: Array  # Each arc's place in the matrix.
    columns: Topology  # One node, with an arc between each column and its label.


def _layers(topology: Topology, row: int) -> _Layers | bool:
    arcs, frames = topology.arcs, topology.num_nodes - 1
    if not (
        0 < 2 * frames <= topology.num_arcs
        and np.array_equal(topology.node_flags, chain_flags(frames))
    ):
        return False
    if not ((arcs[DST] - arcs[SRC] == 1).all() and arcs[row].min() >= 0):
        return False
    columns, pairs = (
        number_columns(arcs[row : row + 1]),
        number_columns(arcs.take([SRC, row], axis=0)),
    )
    repeats = np.flatnonzero(pairs[1:] <= np.maximum.accumulate(pairs)[:-1]) + 1
    columns[repeats] = columns.max() + 1 + np.arange(len(repeats))
    linear = LinearTopology(frames, int(columns.max()) + 1)
    if linear.num_arcs > min(2 * topology.num_arcs, MAX_COUNT):
        return False
    loops = np.zeros((4, linear.num_classes), np.int32)
    loops[ILABEL + OLABEL - row], loops[row, columns] = np.arange(linear.num_classes), arcs[row]
    return _Layers(
        linear, arcs[SRC] * np.int32(linear.num_classes) + columns, Topology(loops, chain_flags(0))
    )


def layered_side(first: Topology, second: Topology) -> int | None:
    """Which operand to sweep as frames. A much larger graph is better met by building the product."""
    for side, (frames, graph) in enumerate(((first, second), (second, first))):
        modest = graph.num_arcs <= 4 * frames.num_arcs and not graph.has_failure_arcs
        if modest and frames.cached(_layers, ILABEL if side else OLABEL):
            return side
    return None


class LayeredPaths(SweepPaths):
    __slots__ = ("cells", "originals")

    def __init__(self, lattice: LazyProduct, frames: Any, graph: Topology) -> None:
        side = lattice.frames_side
        linear, self.cells, columns = frames.cached(_layers, ILABEL if side else OLABEL)
        copied, arc_map = (
            build_product(graph, columns, 0) if side else build_product(columns, graph, 0)
        )
        self.originals = arc_map.indexes[1 - side]
        super().__init__(lattice, linear, copied)

    def _inputs(self, weights: Arrays, absent: float = -np.inf) -> tuple[Array, Array]:
        scores = np.full(self.shape, absent, weights[0].dtype)
        scores.put(self.cells, weights[self.side])
        return scores, weights[1 - self.side].take(self.originals)

    def _for_operands(self, parts: Any) -> Any:
        by_cell, by_copy, size = (
            parts[self.side],
            parts[1 - self.side],
            len(self.weights[1 - self.side]),
        )
        by_arc = None if by_copy is None else Sparse(size, self.originals, by_copy).resolve()
        return self._in_order(resolve(by_cell).take(self.cells), by_arc)

    def _posteriors(self, seed: float, everything: bool) -> Gradients:
        return self._for_operands(super()._posteriors(seed, everything))

    def _curvature(self, directions: Arrays) -> Arrays:
        return self._for_operands(super()._curvature(directions))

    def _best(self, weights: Arrays, keep: bool) -> tuple[float, Array]:
        score, path = super()._best(weights, keep)
        arc_at = np.full(self.shape[0] * self.shape[1] + 1, -1, np.int32)
        arc_at[self.cells] = np.arange(len(self.cells))
        return score, np.stack(
            self._in_order(arc_at[path[self.side]], self.originals[path[1 - self.side]])
        )

    def path_labels(self, path: Array) -> Array:
        operands = zip(self.lattice.topologies, (ILABEL, OLABEL), path, strict=True)
        return np.array(
            [np.append(shape.arcs[row], EPSILON)[arcs] for shape, row, arcs in operands]
        )
