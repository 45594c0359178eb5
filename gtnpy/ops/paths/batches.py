"""Scoring a list of lazy products all at once."""

from itertools import repeat
from typing import Any, Protocol, Self

from gtnpy.core.constants import Array
from gtnpy.core.topology import SCORE
from gtnpy.core.values import Value
from gtnpy.engine import ListBatch, SweptPaths, Wanted, sum_paths
from gtnpy.graph import Graph, snapshots
from gtnpy.ops.paths import paths_of
from gtnpy.ops.paths.forms import Form, sweeps_of
from gtnpy.ops.paths.products import FactoredPosteriors, ProductPaths, to_factors
from gtnpy.ops.paths.rules import TotalRule
from gtnpy.ops.paths.small import small_sums
from gtnpy.ops.products.lazy import LazyProduct, LazyValue
from gtnpy.ops.results import from_rule
from gtnpy.tape.nodes import Gradients, Parents, Rule, Tracked, recording


class _Sums(Protocol):
    """The sums over the paths of a list of lazy products."""

    totals: Array
    is_quick: bool  # Whether the first call of `gradients` does the work of all items.

    def gradients(self, index: int, seed: float) -> Gradients:
        """Those of one product's operands."""


class ProductBatch:
    """Lazy products of one precision, stacked along a batch axis for the engine.

    Each product holds only its own operands, so keeping one does not keep its batch's emissions.
    """

    def __init__(self, products: list[LazyProduct], sweeps: list[tuple[Form, SweptPaths]]) -> None:
        self.products = products
        self.forms, self.swept = zip(*sweeps, strict=True)

    @classmethod
    def of(cls, values: list[Any]) -> Self | None:
        """None unless the engine can sweep them all."""
        if not _are_lazy_alike(values):
            return None
        products = [value.product for value in values]
        sweeps: Any = sweeps_of(products)
        if sweeps is None or {type(swept) for _, swept in sweeps} != {SweptPaths}:
            return None
        return cls(products, sweeps)

    def for_engine(self) -> ListBatch:
        return ListBatch(self.swept)

    def paths(self) -> list[ProductPaths]:
        return list(map(ProductPaths, self.products, self.forms, self.swept))


def _are_lazy_alike(values: list[Value]) -> bool:
    return (
        set(map(type, values)) == {LazyValue}
        and len({value.dtype.itemsize for value in values}) == 1
    )


class _SweptSums:
    def __init__(self, batch: ProductBatch, wanted: Wanted) -> None:
        self.batch = batch
        self.sums = sum_paths(batch.for_engine(), wanted)
        self.totals = self.sums.totals
        self.is_quick = self.sums.is_all_in_runs

    def gradients(self, index: int, seed: float) -> Gradients:
        batch = self.batch
        return to_factors(batch.forms[index], batch.swept[index], self.sums.posteriors(index, seed))


class _TotalInBatch(Rule):
    __slots__ = ("index", "product", "sums")

    def __init__(self, sums: _Sums, index: int, product: LazyProduct) -> None:
        self.sums = sums
        self.index = index
        self.product = product

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        seed = delta.item()
        return (FactoredPosteriors(self.sums.gradients(self.index, seed), self.product, seed),)

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        paths = paths_of(LazyValue(self.product, None))
        paths.total(keep=True)
        return TotalRule(paths).trace(delta, parents)


class _QuickTotalInBatch(_TotalInBatch):
    __slots__ = ()
    goes_in_step = True


def _wanted(values: list[LazyValue]) -> Wanted:
    tracked = [value.product for value in values if value.node is not None]
    if not (tracked and recording.get()):
        return Wanted.NONE
    if any(product.needs_arc_gradient for product in tracked):
        return Wanted.FRAMES_AND_ARCS
    return Wanted.FRAMES


def _sums(values: list[Any]) -> _Sums | None:
    if isinstance(values[0], LazyValue) and values[0].product.frames_side is None:
        are_small = _are_lazy_alike(values) and {value.product.frames_side for value in values} == {
            None
        }
        return small_sums([value.product for value in values]) if are_small else None
    batch = ProductBatch.of(values)
    return None if batch is None else _SweptSums(batch, _wanted(values))


def forward_scores(graphs: list[Graph], allow_cycles: bool) -> list[Graph] | None:
    """None unless all are lazy products that can be summed together."""
    values: list[Any] = snapshots(graphs)
    sums = _sums(values)
    if sums is None:
        return None
    kind = _QuickTotalInBatch if sums.is_quick else _TotalInBatch
    rules = [kind(sums, index, value.product) for index, value in enumerate(values)]
    return list(map(from_rule, repeat(SCORE), sums.totals.tolist(), rules, values))
