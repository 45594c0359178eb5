"""A lazy product in the form that the engine sweeps, and the way back to the product's factors."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gtnpy.core.constants import ILABEL, OLABEL, Array
from gtnpy.core.distant import DistantValue, fetch_classes
from gtnpy.core.threads import pool
from gtnpy.core.topology import LinearTopology, Topology
from gtnpy.engine import SweptPaths, prepare
from gtnpy.ops.paths.unrolled import UnrolledPaths, is_mostly_dead
from gtnpy.ops.products.budget import unless_cheaper
from gtnpy.ops.products.chains import Chain, with_labels
from gtnpy.ops.products.lazy import LazyProduct
from gtnpy.ops.products.links import (
    Link,
    arcs_by_factor,
    class_loops,
    composed,
    send_gradient,
    weights_of,
)
from gtnpy.ops.products.reuse import reused
from gtnpy.tape.arc_maps import Scale, Total
from gtnpy.tape.lazy import resolve
from gtnpy.tape.nodes import Gradients

FramePaths: TypeAlias = SweptPaths | UnrolledPaths
KnownWeights: TypeAlias = dict[tuple[Any, ...], Array]  # Those that a batch's items may share.
# Frames times arcs, from which it pays to see how much of the graph is alive.
_LONG_SWEEP = 1 << 22


class Form:
    """Maps between a product's factors, and the frames and the graph of its sweep.

    Here they are the same arrays: the frames are the operand on `side`, and the graph is the other.
    """

    def __init__(self, side: int) -> None:
        self.side = side

    def to_sweep(self, by_factor: Sequence[Array], absent: float) -> tuple[Array, Array]:
        """Weights, or directions. A class that a frame lacks gets the number `absent`."""
        first, second = by_factor
        return (second, first) if self.side else (first, second)

    def to_factors(self, by_frame: Any, by_arc: Any) -> Gradients:
        """The transpose of `to_sweep`, for gradients. That of the arcs may be None."""
        return (by_arc, by_frame) if self.side else (by_frame, by_arc)

    def path_to_factors(self, path: Array) -> Array:
        """A best path's rows for the frames and for the graph, as a row of arcs for each factor."""
        return path[::-1].copy() if self.side else path


Sweep: TypeAlias = tuple[Form, FramePaths]
_DIRECT_FORMS = (Form(0), Form(1))


class _ChainForm(Form):
    """The graph is the chain's links, composed. It keeps none of the factors' weights."""

    def __init__(self, chain: Chain, graph: Link) -> None:
        self.frames = chain.frames
        self.cells = None if chain.layers is None else chain.layers.cells
        self.num_cells = chain.linear.num_arcs
        self.num_classes = chain.linear.num_classes
        self.num_factors = len(chain.factors)
        self.source = graph.source

    def scores(self, by_factor: Sequence[Array], absent: float) -> Array:
        total = Total().forward(*[by_factor[factor] for factor in self.frames])
        if self.cells is None:
            return total
        scores = np.full(self.num_cells, absent, total.dtype)
        scores.put(self.cells, total)
        return scores

    def graph_weights(self, by_factor: Sequence[Array]) -> Array:
        by_link = list(by_factor)
        # The emissions' stand-in weighs nothing. With no frames it has no arcs either.
        size = self.num_classes if self.num_cells else 0
        by_link[self.frames[0]] = np.zeros(size, by_factor[0].dtype)
        return weights_of(self.source, by_link)

    def to_sweep(self, by_factor: Sequence[Array], absent: float) -> tuple[Array, Array]:
        return self.scores(by_factor, absent), self.graph_weights(by_factor)

    def to_factors(self, by_frame: Any, by_arc: Any) -> Gradients:
        by_factor: list[Any] = [None] * self.num_factors
        if by_arc is not None:
            send_gradient(self.source, by_arc, by_factor)
        for factor in self.frames:
            by_factor[factor] = (
                by_frame if self.cells is None else resolve(by_frame).take(self.cells)
            )
        return by_factor

    def path_to_factors(self, path: Array) -> Array:
        cells, arcs = path
        rows = arcs_by_factor(self.source, arcs)
        if self.cells is not None:
            arc_in_cell = np.full(self.num_cells + 1, -1, np.int32)  # The last is for no cell.
            arc_in_cell[self.cells] = np.arange(len(self.cells))
            cells = arc_in_cell[cells]
        return np.array(
            [cells if factor in self.frames else rows[factor] for factor in range(self.num_factors)]
        )


def scaled_weights(chain: Chain, factors: Sequence[int]) -> list[Array]:
    """Every factor's weights. Those of the listed ones are multiplied by their scales."""
    weights = [
        factor.fetched_weights() if number in chain.frames else factor.weights
        for number, factor in enumerate(chain.factors)
    ]
    for factor in factors:
        if chain.scales[factor] != 1:
            weights[factor] = Scale(chain.scales[factor]).forward(weights[factor])
    return weights


def _swept_graph(chain: Chain, num_classes: int) -> tuple[Link, int]:
    """The links composed, and the row of their labels that meets the frames' classes."""
    stand_in = class_loops(num_classes)
    if chain.links[0].topology is stand_in:
        return composed(chain.links[1:]), ILABEL
    if chain.links[-1].topology is stand_in:
        return composed(chain.links[:-1]), OLABEL
    whole = composed(chain.links)

    def with_classes() -> Topology:
        """The stand-in's arc for a class has that number, and none is -1, which is epsilon."""
        arcs = np.arange(whole.topology.num_arcs, dtype=np.int32)
        classes = arcs_by_factor(whole.source, arcs)[chain.frames[0]]
        return with_labels(whole.topology, classes, classes)

    return Link(reused(_swept_graph, [whole.topology], with_classes), whole.source), ILABEL


def _frame_paths(
    scores: Array, linear: LinearTopology, topology: Topology, row: int, weights: Array
) -> FramePaths | None:
    num_frames = linear.num_frames
    num_classes = linear.num_classes if num_frames else 0
    if num_frames * len(weights) > _LONG_SWEEP and is_mostly_dead(topology, row, num_frames):
        return UnrolledPaths(scores, linear, topology, row, weights)
    graph = prepare(topology, row, num_classes)
    return None if graph is None else SweptPaths(scores, num_frames, graph, weights)


class _Layout(NamedTuple):
    """All of a sweep that does not depend on the weights."""

    product: LazyProduct
    chain: Chain | None  # None for a pair that is swept as it is.
    form: Form
    topology: Topology
    row: int  # Of the labels that meet the frames' classes.


def _layout_of_chain(product: LazyProduct) -> _Layout:
    chain = product.as_chain()
    linear = chain.linear
    graph, row = _swept_graph(chain, linear.num_classes if linear.num_frames else 0)
    return _Layout(product, chain, _ChainForm(chain, graph), graph.topology, row)


def _layout_of(product: LazyProduct) -> _Layout | None:
    side = product.frames_side
    if side is None:
        return None
    if product.chain is not None or not isinstance(product.operands[side].topology, LinearTopology):
        # With few frames, the lattice can be far smaller than the graphs' own product.
        return unless_cheaper(functools.partial(_layout_of_chain, product), product.built)
    graph = product.operands[0 if side else 1]
    return _Layout(product, None, _DIRECT_FORMS[side], graph.topology, OLABEL if side else ILABEL)


def _fetch_distant(layouts: Sequence[_Layout]) -> None:
    requests = [
        (factor, layout.topology.arcs[layout.row])
        for layout in layouts
        for factor in layout.product.factors()
        if type(factor) is DistantValue
    ]
    if requests:
        fetch_classes(requests)


def _paths_of_chain(layout: _Layout, chain: Chain, known: KnownWeights) -> FramePaths | None:
    form = layout.form
    assert isinstance(form, _ChainForm)
    others = [factor for factor in range(len(chain.factors)) if factor not in chain.frames]
    # The key holds the topology, and the products hold the weights, so no identity can be reused.
    key = (
        layout.topology,
        *[(id(chain.factors[each].weights), chain.scales[each]) for each in others],
    )
    if key not in known:
        known[key] = form.graph_weights(scaled_weights(chain, others))
    scores = form.scores(scaled_weights(chain, chain.frames), -np.inf)
    return _frame_paths(scores, chain.linear, layout.topology, layout.row, known[key])


def _sweep(layout: _Layout, known: KnownWeights) -> Sweep | None:
    product, chain, form, topology, row = layout
    if chain is not None:
        paths = _paths_of_chain(layout, chain, known)
    else:
        emissions: Any = product.operands[form.side]
        weights = product.operands[1 - form.side].weights
        paths = _frame_paths(
            emissions.fetched_weights(), emissions.topology, topology, row, weights
        )
    return None if paths is None else (form, paths)


def sweep_of(product: LazyProduct) -> Sweep | None:
    """None if the product cannot be swept, so that its lattice must be built."""
    layout = _layout_of(product)
    if layout is None:
        return None
    _fetch_distant((layout,))
    return _sweep(layout, {})


def _first_alone(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    """On all threads. The first goes alone, so that the others find what they share ready."""
    results = [function(items[0])]
    pool.run(function, items[1:], results.append, getattr(function, "func", function))
    return results


def _in_turn(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    return list(map(function, items))


def sweeps_of(products: list[LazyProduct]) -> list[Sweep] | None:
    """`sweep_of` for each, or None unless all can be swept."""
    for_each = _first_alone if any(product.chain for product in products) else _in_turn
    layouts = for_each(_layout_of, products)
    if None in layouts:
        return None
    _fetch_distant(layouts)
    sweeps = for_each(functools.partial(_sweep, known={}), layouts)
    return None if None in sweeps else sweeps
