"""The paths of a lazy product, which the engine sweeps without building its lattice."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

from gtnpy.core.constants import FLOAT64, Array
from gtnpy.engine import ByColumn, DagPaths, SweptPaths
from gtnpy.ops.paths.forms import Form, FramePaths, scaled_weights
from gtnpy.ops.products.lazy import Factored, LazyProduct, Replayed
from gtnpy.tape.lazy import Columns, resolve
from gtnpy.tape.nodes import Gradient, Gradients


def built_paths(product: LazyProduct) -> DagPaths:
    built = product.built()
    paths = DagPaths(built.topology, built.weights)
    paths.total(keep=True)
    return paths


def to_factors(form: Form, swept: FramePaths, posteriors: Sequence[Any]) -> Gradients:
    """The engine's posteriors, or their movements, as the factors' gradients."""
    by_frame, by_arc = posteriors
    if type(by_frame) is ByColumn:
        assert isinstance(swept, SweptPaths)
        by_frame = Columns(len(swept.scores), swept.graph.num_classes, *by_frame)
    return form.to_factors(by_frame, by_arc)


class FactoredPosteriors(Factored):
    """The gradient of seed * a product's total."""

    __slots__ = ("product", "seed")

    def __init__(self, parts: Gradients, product: LazyProduct, seed: float) -> None:
        self.parts = parts
        self.product = product
        self.seed = seed

    def resolve(self) -> Array:
        return built_paths(self.product).posteriors(self.seed)[0]


class ProductPaths:
    """Like the engine's `Paths`, with the product's factors as its operands."""

    __slots__ = ("form", "product", "swept")

    def __init__(self, product: LazyProduct, form: Form, swept: FramePaths) -> None:
        self.product = product
        self.form = form
        self.swept = swept

    @property
    def weights(self) -> list[Array]:
        chain = self.product.chain
        if chain is None:
            weights = [operand.fetched_weights() for operand in self.product.operands]
        else:
            weights = scaled_weights(chain, range(len(chain.factors)))
        return [each.astype(self.swept.weights[0].dtype, copy=False) for each in weights]

    @property
    def score(self) -> float:
        return self.swept.score

    def in_double(self) -> Self:
        exact = copy.copy(self)
        weights = [each.astype(FLOAT64, copy=False) for each in self.weights]
        exact.swept = self.swept.with_weights(self.form.to_sweep(weights, absent=-math.inf))
        return exact

    def total(self, keep: bool) -> float:
        return self.swept.total(keep)

    def posteriors(self, seed: float, with_arcs: bool = True) -> Gradients:
        return to_factors(self.form, self.swept, self.swept.posteriors(seed, with_arcs))

    def hvp(self, directions: Sequence[Array]) -> list[Array | None]:
        """It leaves out the movements of the graphs' arcs if no gradient needs them."""
        along = self.form.to_sweep(directions, absent=0)
        movements = self.swept.hvp(along, self.product.needs_arc_gradient)
        return [resolve(part) for part in to_factors(self.form, self.swept, movements)]

    def gradient_of_total(self, seed: float) -> Gradient:
        parts = self.posteriors(seed, self.product.needs_arc_gradient)
        return FactoredPosteriors(parts, self.product, seed)

    def gradient(self, derive: Callable[..., Gradients], directions: Sequence[Array]) -> Gradient:
        """The product's gradient, given how to derive the factors' from paths and directions."""
        product = self.product

        def replay() -> Any:
            along = [product.on_lattice(directions)] if directions else []
            return derive(built_paths(product), along)[0]

        return Replayed(derive(self, directions), replay)
