"""Several items that one kernel call sweeps."""

import threading
from collections.abc import Sequence
from typing import Any

from gtnpy.core.constants import Array
from gtnpy.engine.kernels import sweep
from gtnpy.engine.kernels.plan import HEADER, NUM_ARCS, NUM_COLUMNS
from gtnpy.engine.paths import ByColumn
from gtnpy.engine.steps import GeneralStep


class Run:
    """Its posteriors are computed for all of its items at once, when the first are asked for."""

    def __init__(self, indexes: range, step: GeneralStep, with_arcs: bool) -> None:
        self.indexes = indexes
        self.step = step
        self.with_arcs = with_arcs
        self.lock = threading.Lock()
        self.values: Array | None = None
        self._by_item: list[Sequence[Any]] | None = None

    @property
    def totals(self) -> Array:
        """NaN or inf for an item that must be swept alone."""
        return self.step.totals

    def backward(self) -> Array:
        with self.lock:
            if self.values is None:
                self.values = self.step.backward(self.with_arcs)
            return self.values

    def posteriors(self, index: int) -> Sequence[Any]:
        """One item's, as `SweptPaths` gives them."""
        if self._by_item is None:
            self._by_item = self._parted(self.backward())
        return self._by_item[index - self.indexes.start]

    def _parted(self, values: Array) -> list[Sequence[Any]]:
        items = self.step.items
        plans = self.step.plans
        num_columns = plans[items[:, sweep.FIRST_PLAN] + NUM_COLUMNS]
        starts = items[:, sweep.FIRST_POSTERIOR]
        middles = starts + items[:, sweep.NUM_FRAMES] * num_columns
        by_frame: list[Any] = _slices(values, starts, middles)
        partial = (num_columns != items[:, sweep.FRAME_STRIDE]).nonzero()[0]
        first_labels = items[:, sweep.FIRST_PLAN][partial] + HEADER
        labels = _slices(plans, first_labels, first_labels + num_columns[partial])
        for index, own_labels in zip(partial.tolist(), labels, strict=True):
            by_frame[index] = ByColumn(own_labels, by_frame[index])
        if not self.with_arcs:
            return [(each, None) for each in by_frame]
        ends = middles + plans[items[:, sweep.FIRST_PLAN] + NUM_ARCS]
        return list(zip(by_frame, _slices(values, middles, ends), strict=True))

    def spread(self, seeds: Array, out: Array) -> None:
        """Writes seed * the frames' posteriors into zeros that are laid out like the scores."""
        own_seeds = seeds[self.indexes.start : self.indexes.stop]
        sweep.spread_posteriors(self.step.items, self.step.plans, self.backward(), own_seeds, out)


def _slices(array: Array, starts: Array, ends: Array) -> list[Array]:
    return [array[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
