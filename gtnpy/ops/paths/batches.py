"""The sums of a list of lazy products, all at once."""

from typing import Any, Protocol

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.topology import SCORE
from gtnpy.core.values import Value
from gtnpy.engine import ListBatch, SweptPaths, Wanted, sum_paths
from gtnpy.graph import Graph, snapshots, wrap
from gtnpy.ops.paths import paths_of
from gtnpy.ops.paths.forms import Form, sweep_of
from gtnpy.ops.paths.products import FactoredPosteriors
from gtnpy.ops.paths.rules import TotalRule
from gtnpy.ops.paths.small import small_sums
from gtnpy.ops.products.lazy import LazyValue, ProductItem
from gtnpy.tape.nodes import Gradients, Parents, Rule, Tracked, record, recording


class _Sums(Protocol):
    """The sums over the paths of a list of lazy products."""

    totals: Array
    is_quick: bool  # Whether the first call of `gradients` does the work of all items.

    def gradients(self, index: int, seed: float) -> Gradients:
        """Those of one product's operands."""


class _SweptSums:
    def __init__(self, sweeps: list[tuple[Form, SweptPaths]], wanted: Wanted) -> None:
        self.forms, self.swept = zip(*sweeps, strict=True)
        self.sums = sum_paths(ListBatch(self.swept), wanted)
        self.totals = self.sums.totals
        self.is_quick = self.sums.is_all_in_runs

    def gradients(self, index: int, seed: float) -> Gradients:
        return self.forms[index].to_operands(self.swept[index], self.sums.posteriors(index, seed))


class _TotalInBatch(Rule):
    __slots__ = ("index", "item", "sums")

    def __init__(self, sums: _Sums, index: int, item: ProductItem) -> None:
        self.sums = sums
        self.index = index
        self.item = item

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        seed = delta.item()
        return (FactoredPosteriors(self.sums.gradients(self.index, seed), self.item, seed),)

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        paths = paths_of(LazyValue(self.item, None))
        paths.total(keep=True)
        return TotalRule(paths).trace(delta, parents)


class _QuickTotalInBatch(_TotalInBatch):
    __slots__ = ()
    goes_in_step = True


def _wanted(values: list[LazyValue]) -> Wanted:
    tracked = [value.item for value in values if value.node is not None]
    if not (tracked and recording.get()):
        return Wanted.NONE
    if any(item.needs_arc_gradient for item in tracked):
        return Wanted.FRAMES_AND_ARCS
    return Wanted.FRAMES


def _sums(values: list[LazyValue]) -> _Sums | None:
    items = [value.item for value in values]
    products = {item.product for item in items}
    if len({product.dtype for product in products}) > 1:
        return None
    if all(product.frames_side is None for product in products):
        return small_sums(items)
    sweeps: list[Any] = list(map(sweep_of, items))
    return None if None in sweeps else _SweptSums(sweeps, _wanted(values))


def forward_scores(graphs: list[Graph], allow_cycles: bool) -> list[Graph] | None:
    """None unless all are lazy products that can be summed together."""
    values: list[Any] = snapshots(graphs)
    sums = _sums(values) if set(map(type, values)) == {LazyValue} else None
    if sums is None:
        return None
    with np.errstate(over="ignore"):
        totals = sums.totals.astype(values[0].dtype)[:, None]
    kind = _QuickTotalInBatch if sums.is_quick else _TotalInBatch
    return [
        wrap(Value(SCORE, total, record(kind(sums, index, value.item), (value.node,))))
        for index, (total, value) in enumerate(zip(totals, values, strict=True))
    ]
