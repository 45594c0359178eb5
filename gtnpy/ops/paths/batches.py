"""The sums of a list of lazy products, as one batch of the engine."""

from typing import Any

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.threads import pool
from gtnpy.core.topology import SCORE
from gtnpy.core.values import Value
from gtnpy.engine import ListBatch, Sums, Wanted, sum_paths
from gtnpy.graph import Graph, snapshots, wrap
from gtnpy.ops.paths.forms import SweepInput, sweep_input
from gtnpy.ops.paths.products import FactoredPosteriors, ProductPaths
from gtnpy.ops.paths.rules import TotalRule
from gtnpy.ops.products.lazy import LazyValue, ProductItem
from gtnpy.tape.nodes import Gradients, Parents, Rule, Tracked, record, recording


class _TotalInBatch(Rule):
    __slots__ = ("index", "input", "item", "sums")

    def __init__(self, sums: Sums, index: int, item: ProductItem, as_sweep: SweepInput) -> None:
        self.sums = sums
        self.index = index
        self.item = item
        self.input = as_sweep

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        seed = delta.item()
        parts = self.input.to_operands(self.sums.posteriors(self.index, seed))
        return (FactoredPosteriors(parts, self.item, seed),)

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        paths = ProductPaths(self.item, self.input)
        paths.total(keep=True)
        return TotalRule(paths).trace(delta, parents)


class _TotalInRun(_TotalInBatch):
    """The engine goes back through the whole batch at once, so each item's own part is quick."""

    __slots__ = ()
    goes_in_step = True


def _wanted(values: list[Any]) -> Wanted:
    tracked = [value for value in values if value.node is not None]
    if not (tracked and recording.get()):
        return Wanted.NONE
    if any(value.item.needs_arc_gradient for value in tracked):
        return Wanted.FRAMES_AND_ARCS
    return Wanted.FRAMES


def forward_scores(graphs: list[Graph], allow_cycles: bool) -> list[Graph] | None:
    """None unless all are lazy products of one precision that can be swept."""
    values: list[Any] = snapshots(graphs)
    if set(map(type, values)) != {LazyValue}:
        return None
    items = [value.item for value in values]
    inputs: list[Any] = []
    pool.run(sweep_input, items, inputs.append, sweep_input)
    if None in inputs:
        return None
    _, scores, lengths, prepared, weights = zip(*inputs, strict=True)
    if len({each.itemsize for each in weights}) > 1:
        return None
    sums = sum_paths(ListBatch(scores, lengths, prepared, weights), _wanted(values))

    with np.errstate(over="ignore"):
        totals = sums.totals.astype(weights[0].dtype)[:, None]
    kind = _TotalInRun if sums.is_all_in_runs else _TotalInBatch
    results = []
    for index, total in enumerate(totals):
        node = record(kind(sums, index, items[index], inputs[index]), (values[index].node,))
        results.append(wrap(Value(SCORE, total, node)))
    return results
