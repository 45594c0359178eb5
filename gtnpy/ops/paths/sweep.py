"""The paths of a deferred product, swept frame by frame without building its lattice."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gtnpy.core.constants import DST, EPSILON, FLOAT64, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.topology import Topology
from gtnpy.ops.paths.base import Arrays, Derivation, Paths
from gtnpy.ops.paths.dag import DagPaths
from gtnpy.ops.paths.dense import DensePass, Matrix, as_matrix
from gtnpy.ops.paths.layout import Layout, lay_out
from gtnpy.ops.paths.passes import SumPass, best_path
from gtnpy.ops.products.lazy import Factored, LazyProduct
from gtnpy.tape.lazy import Columns, resolve
from gtnpy.tape.nodes import Gradient, Gradients


def _quickest_layout(topology: Topology, row: int, num_classes: int) -> Matrix | Layout | bool:
    return as_matrix(topology, row, num_classes) or topology.cached(lay_out, row, num_classes)


class SweepPaths(Paths):
    """`topology` is swept against `linear`. `layout` is False if that cannot be done."""

    __slots__ = ("lattice", "layout", "options", "shape", "side", "sums")

    def __init__(self, lattice: LazyProduct, linear: Any, topology: Topology) -> None:
        self.lattice, self.topology, self.weights = lattice, topology, lattice.weights
        self.side, self.shape = lattice.frames_side, (linear.num_frames, linear.num_classes)
        self.options = (
            OLABEL if self.side else ILABEL,
            linear.num_classes if linear.num_frames else 0,
        )
        self.layout = topology.cached(_quickest_layout, *self.options)

    def _layout(self) -> Any:
        """The layout for anything but the sum over a dense graph."""
        if type(self.layout) is Layout:
            return self.layout
        layout = self.topology.cached(lay_out, *self.options)
        if not layout:
            # It is dense, so its lattice would be larger still.
            raise ValueError(
                f"a graph of {self.topology.num_arcs:,} arcs is too large to be swept over frames "
                "in this memory; prune the product with beam="
            )
        return layout

    def _inputs(self, weights: Arrays, absent: float = -np.inf) -> tuple[Array, Array]:
        """The scores of the frames, and the weights of `topology`."""
        return weights[self.side].reshape(self.shape), weights[1 - self.side]

    def _in_order(self, for_frames: Any, for_graph: Any) -> tuple[Any, Any]:
        return (for_graph, for_frames) if self.side else (for_frames, for_graph)

    def _by_class(self, sums: SumPass | DensePass, by_column: Array) -> Gradient:
        if by_column.shape == self.shape and type(sums) is SumPass:
            return by_column.reshape(-1)
        return Columns(self.shape[1], sums.layout.columns, by_column)

    def _sum_pass(self, scores: Array, weights: Array, keep: bool) -> SumPass | DensePass:
        if type(self.layout) is Matrix:
            dense = DensePass(self.layout, scores, weights, keep)
            if dense.exact:
                return dense
        sums = SumPass(self._layout(), scores, weights, keep)
        if sums.exact:
            return sums
        return SumPass(sums.layout, scores.astype(FLOAT64), weights.astype(FLOAT64), keep)

    def _total(self, weights: Arrays, keep: bool) -> float:
        self.sums = self._sum_pass(*self._inputs(weights), keep)
        return self.sums.score

    def _posteriors(self, seed: float, everything: bool) -> Gradients:
        weights = self.weights[1 - self.side]
        wanted = everything or self.lattice.needs[1 - self.side]
        by_column, by_arc = self.sums.posteriors(seed, self.topology.num_arcs if wanted else 0)
        if by_arc.dtype != weights.dtype:
            by_column, by_arc = by_column.astype(weights.dtype), by_arc.astype(weights.dtype)
        return self._in_order(self._by_class(self.sums, by_column), by_arc if wanted else None)

    def _curvature(self, directions: Arrays) -> Arrays:
        sums = self.sums
        if not isinstance(sums, SumPass):
            sums = SumPass(self._layout(), sums.scores, sums.weights, keep=True)
        by_column, by_arc = sums.curvature(*self._inputs(directions, absent=0))
        return self._in_order(resolve(self._by_class(sums, by_column)), by_arc)

    def _best(self, weights: Arrays, keep: bool) -> tuple[float, Array]:
        score, arcs = best_path(self._layout(), *self._inputs(weights), keep)
        if arcs is None:
            return score, np.zeros((2, 0), np.int32)
        labels = self.topology.arcs[OLABEL if self.side else ILABEL][arcs]
        labels[labels != EPSILON] += np.arange(self.shape[0], dtype=np.int32) * self.shape[1]
        return score, np.stack(self._in_order(labels, arcs))

    def path_labels(self, path: Array) -> Array:
        return self.topology.arcs[ILABEL:, path[1 - self.side]]

    def gradient(self, derive: Derivation, directions: Arrays = ()) -> Gradient:
        lattice = self.lattice

        def replay() -> Gradient | None:
            topology, weights, arc_map = lattice.built()
            built = DagPaths(topology, (weights,))
            built.total(keep=True)
            return derive(built, [arc_map.forward(*directions)] if directions else ())[0]

        return Factored(derive(self, directions), replay)

    def locator(self, path: Array) -> Callable[[], tuple[Array, int]]:
        lattice = self.lattice

        def locate() -> tuple[Array, int]:
            topology, _, arc_map = lattice.built()
            sources, found = topology.arcs[SRC], np.empty(path.shape[1], np.int32)
            # A product's arcs are in order of their source, and its start nodes come first.
            nodes = [0, len(topology.nodes_with(START))]
            for step, pair in enumerate(path.T):
                low, high = sources.searchsorted(np.array(nodes, np.int32))
                same = (arc_map.indexes[:, low:high] == pair[:, None]).all(axis=0)
                found[step] = low + same.argmax()
                nodes = [topology.arcs[DST, found[step]], topology.arcs[DST, found[step]] + 1]
            return found, topology.num_arcs

        return locate
