"""A lazy product in the form that the engine sweeps, and the way back to the product's operands."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gtnpy.core.constants import ILABEL, OLABEL, Array
from gtnpy.core.topology import LinearTopology, Topology
from gtnpy.engine import ByColumn, SweptPaths, prepare
from gtnpy.ops.products.build import build_product
from gtnpy.ops.products.layers import layers_of
from gtnpy.ops.products.lazy import ProductItem
from gtnpy.tape.lazy import Columns, Sparse, resolve
from gtnpy.tape.nodes import Gradients


class Form:
    """Maps between a product's operands, and the frames and graph of its sweep.

    Here they are the same arrays, and the frames are the operand on `side`.
    """

    def __init__(self, side: int) -> None:
        self.side = side

    def in_order(self, for_frames: Any, for_graph: Any) -> tuple[Any, Any]:
        return (for_graph, for_frames) if self.side else (for_frames, for_graph)

    def to_sweep(self, by_operand: Sequence[Array], absent: float) -> tuple[Array, Array]:
        """Weights, or directions. A class that a frame lacks gets the number `absent`."""
        return by_operand[self.side], by_operand[1 - self.side]

    def to_operands(self, swept: SweptPaths, posteriors: Sequence[Any]) -> Gradients:
        """The engine's posteriors, or their movements, as the operands' gradients."""
        by_frame, by_arc = posteriors
        if type(by_frame) is ByColumn:
            by_frame = Columns(len(swept.weights[0]), swept.graph.num_classes, *by_frame)
        return (by_arc, by_frame) if self.side else (by_frame, by_arc)

    def path_to_operands(self, path: Array) -> Array:
        """A best path's two rows, as a row of arcs for each operand."""
        return path[::-1].copy() if self.side else path


class _LayeredForm(Form):
    """The other operand gets a copy of an arc for each of the matrix's columns that it matches."""

    def __init__(self, side: int, frames: Topology, graph: Topology) -> None:
        super().__init__(side)
        layers = layers_of(frames, side)
        assert layers is not None
        self.linear = layers.linear
        self.cells = layers.cells
        self.topology, arc_map = build_product(*self.in_order(layers.columns, graph))
        self.originals = arc_map.indexes[1 - side]
        self.num_originals = graph.num_arcs

    def to_sweep(self, by_operand: Sequence[Array], absent: float) -> tuple[Array, Array]:
        by_frame_arc, by_arc = super().to_sweep(by_operand, absent)
        scores = np.full(self.linear.num_arcs, absent, by_arc.dtype)
        scores.put(self.cells, by_frame_arc)
        return scores, by_arc.take(self.originals)

    def to_operands(self, swept: SweptPaths, posteriors: Sequence[Any]) -> Gradients:
        by_frame, by_arc = self.in_order(*super().to_operands(swept, posteriors))
        if by_arc is not None:
            by_arc = Sparse(self.num_originals, self.originals, by_arc).resolve()
        return self.in_order(resolve(by_frame).take(self.cells), by_arc)

    def path_to_operands(self, path: Array) -> Array:
        arc_in_cell = np.full(self.linear.num_arcs + 1, -1, np.int32)  # The last is for no cell.
        arc_in_cell[self.cells] = np.arange(len(self.cells))
        return np.stack(self.in_order(arc_in_cell[path[0]], self.originals[path[1]]))


_DIRECT_FORMS = (Form(0), Form(1))


def sweep_of(item: ProductItem) -> tuple[Form, SweptPaths] | None:
    """None if the engine cannot sweep the product, so that its lattice must be built."""
    side = item.product.frames_side
    if side is None:
        return None
    frames = item.product.sides[side]
    others = item.product.sides[1 - side]
    linear = frames.topologies[item.index]
    topology = others.topologies[item.index]
    scores = frames.weights[item.index]
    weights = others.weights[item.index]
    form = _DIRECT_FORMS[side]
    if not isinstance(linear, LinearTopology):
        form = _LayeredForm(side, linear, topology)
        linear = form.linear
        topology = form.topology
        scores, weights = form.to_sweep(form.in_order(scores, weights), -np.inf)
    num_classes = linear.num_classes if linear.num_frames else 0
    graph = prepare(topology, OLABEL if side else ILABEL, num_classes)
    return None if graph is None else (form, SweptPaths(scores, linear.num_frames, graph, weights))
