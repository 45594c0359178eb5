"""The paths of a lazy product, which the engine sweeps without building its lattice."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from gtnpy.core.constants import DST, SRC, START, Array
from gtnpy.engine import BestPath, DagPaths, SweptPaths
from gtnpy.ops.paths.forms import Form
from gtnpy.ops.products.lazy import Factored, ProductItem, Replayed
from gtnpy.tape.lazy import resolve
from gtnpy.tape.nodes import Gradient, Gradients


def _built_paths(item: ProductItem) -> DagPaths:
    built = item.built()
    paths = DagPaths(built.topology, built.weights)
    paths.total(keep=True)
    return paths


class FactoredPosteriors(Factored):
    """The gradient of seed * a product's total."""

    __slots__ = ("item", "seed")

    def __init__(self, parts: Gradients, item: ProductItem, seed: float) -> None:
        self.parts = parts
        self.item = item
        self.seed = seed

    def resolve(self) -> Array:
        return _built_paths(self.item).posteriors(self.seed)[0]


class ProductPaths:
    """Like the engine's `Paths`, with the product's operands as its own."""

    __slots__ = ("form", "item", "swept")

    def __init__(self, item: ProductItem, form: Form, swept: SweptPaths) -> None:
        self.item = item
        self.form = form
        self.swept = swept

    @property
    def weights(self) -> list[Array]:
        dtype = self.swept.weights[0].dtype
        return [operand.weights.astype(dtype, copy=False) for operand in self.item.operands()]

    @property
    def score(self) -> float:
        return self.swept.score

    def in_double(self) -> Self:
        exact = copy.copy(self)
        exact.swept = self.swept.in_double()
        return exact

    def total(self, keep: bool) -> float:
        return self.swept.total(keep)

    def best(self, trace: bool) -> BestPath:
        score, arcs = self.swept.best(trace)
        return BestPath(score, self.form.path_to_operands(arcs))

    def posteriors(self, seed: float) -> Gradients:
        return self.form.to_operands(self.swept, self.swept.posteriors(seed))

    def hvp(self, directions: Sequence[Array]) -> list[Array]:
        movements = self.swept.hvp(self.form.to_sweep(directions, absent=0))
        return [resolve(part) for part in self.form.to_operands(self.swept, movements)]

    def gradient_of_total(self, seed: float) -> Gradient:
        """It leaves out the posteriors of the graph's arcs if they are not needed."""
        posteriors = self.swept.posteriors(seed, self.item.needs_arc_gradient)
        return FactoredPosteriors(self.form.to_operands(self.swept, posteriors), self.item, seed)

    def gradient(self, derive: Callable[..., Gradients], directions: Sequence[Array]) -> Gradient:
        """The product's gradient, given how to derive the operands' from paths and directions."""
        item = self.item

        def replay() -> Any:
            along = [item.built().arc_map.forward(*directions)] if directions else []
            return derive(_built_paths(item), along)[0]

        return Replayed(derive(self, directions), replay)


def locate(item: ProductItem, path: Array) -> Array:
    """The built lattice's arcs along a path, which has a row of arcs for each operand."""
    topology, _, arc_map = item.built()
    sources = topology.arcs[SRC]
    found = np.empty(path.shape[1], np.int32)
    # A product's arcs are in order of their source, and its start nodes come first.
    nodes = np.array([0, len(topology.nodes_with(START))], np.int32)
    for step, pair in enumerate(path.T):
        first, end = sources.searchsorted(nodes)
        is_same = (arc_map.indexes[:, first:end] == pair[:, None]).all(axis=0)
        found[step] = first + is_same.argmax()
        nodes[0] = topology.arcs[DST, found[step]]
        nodes[1] = nodes[0] + 1
    return found
