"""The gradient rules of the sum over paths: its posteriors, and how those move."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.ops.arithmetic import inner
from gtnpy.ops.paths import AnyPaths
from gtnpy.ops.paths.products import ProductPaths
from gtnpy.ops.products.lazy import Replayed
from gtnpy.tape.arc_maps import ArcMap, converted, one_weight
from gtnpy.tape.lazy import resolve
from gtnpy.tape.nodes import Gradient, Gradients, Parents, Rule, Tracked, link, outputs_of, split


def written_posteriors(paths: AnyPaths, seed: float = 1.0) -> list[Array]:
    return [resolve(part) for part in paths.posteriors(seed)]


def _gradient(
    paths: AnyPaths, derive: Callable[..., Gradients], directions: Sequence[Array] = ()
) -> Gradient | None:
    """A graph's gradient, given how to derive its operands' from paths and directions."""
    if isinstance(paths, ProductPaths):
        return paths.gradient(derive, directions)
    return derive(paths, directions)[0]


def scaled_hvp(
    paths: AnyPaths, directions: Sequence[Array], factor: float, dtype: np.dtype[Any]
) -> Gradient | None:
    def derive(of: AnyPaths, along: Sequence[Array]) -> Gradients:
        with np.errstate(over="ignore", invalid="ignore"):
            return [
                None if part is None else converted(part * factor, len(part), dtype)
                for part in of.hvp(along)
            ]

    return _gradient(paths, derive, directions)


class TotalRule(Rule):
    __slots__ = ("paths",)

    def __init__(self, paths: AnyPaths) -> None:
        self.paths = paths

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        if isinstance(self.paths, ProductPaths):
            return (self.paths.gradient_of_total(delta.item()),)
        return self.paths.posteriors(delta.item())

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        seed = delta.weights.item()

        def derive(paths: AnyPaths, _: Sequence[Array]) -> Gradients:
            node = link(PosteriorsRule(paths, seed), (parents[0], delta.node))
            return outputs_of(node, written_posteriors(paths, seed))

        return (_gradient(self.paths, derive),)


class PosteriorsRule(Rule):
    """seed * posteriors, as a function of the graph and of the seed."""

    __slots__ = ("paths", "seed")
    name = "arc_posteriors, which is the gradient of forward_score,"

    def __init__(self, paths: AnyPaths, seed: float) -> None:
        self.paths = paths
        self.seed = seed

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        paths = self.paths
        directions = split(delta, [len(weights) for weights in paths.weights])
        for_graph = None
        for_seed = None
        if parents[0] is not None:
            for_graph = scaled_hvp(paths, directions, self.seed, delta.dtype)
        if len(parents) > 1 and parents[1] is not None:
            for_seed = one_weight(
                sum(map(inner, written_posteriors(paths), directions)), delta.dtype
            )
        return (for_graph, for_seed)[: len(parents)]


class FactorPosteriorsRule(Rule):
    """The posteriors of one of a lazy product's factors, as a function of the product."""

    __slots__ = ("factor", "paths")
    name = "frame_posteriors, like expected_cost,"

    def __init__(self, paths: ProductPaths, factor: int) -> None:
        self.paths = paths
        self.factor = factor

    def posteriors(self) -> Array:
        is_frames = self.factor in self.paths.product.as_chain().frames
        return resolve(self.paths.posteriors(1.0, with_arcs=not is_frames)[self.factor])

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        factors = self.paths.product.factors()
        directions = [np.zeros(factor.topology.num_arcs, delta.dtype) for factor in factors]
        directions[self.factor] = delta
        return (scaled_hvp(self.paths, directions, 1.0, delta.dtype),)


class ThroughProduct(Rule):
    """A map from a lazy product's factors. Its twin from the lattice is made only on demand."""

    __slots__ = ("from_factors", "from_lattice", "no_parents")

    def __init__(
        self, from_factors: ArcMap, num_factors: int, from_lattice: Callable[[], ArcMap]
    ) -> None:
        self.from_factors = from_factors
        self.from_lattice = from_lattice
        self.no_parents = (None,) * num_factors

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        parts = self.from_factors.backward(delta, self.no_parents)
        from_lattice = self.from_lattice
        return (Replayed(parts, lambda: from_lattice().backward(delta, (None,))[0]),)

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        parts = self.from_factors.trace(delta, self.no_parents)
        from_lattice = self.from_lattice
        return (Replayed(parts, lambda: from_lattice().trace(delta, (None,))[0]),)
