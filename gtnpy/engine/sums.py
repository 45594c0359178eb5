"""Sweeping a batch: the split over threads, and a second try for items that need more care."""

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.threads import pool
from gtnpy.engine.batches import Batch, PaddedBatch
from gtnpy.engine.kernels.sweep import scaled
from gtnpy.engine.paths import BestPath, ByColumn
from gtnpy.engine.runs import Run
from gtnpy.engine.shared import best_together, sum_together
from gtnpy.engine.swept import SweptPaths


class Wanted(enum.Enum):
    """Which posteriors will be asked for."""

    NONE = enum.auto()
    FRAMES = enum.auto()
    FRAMES_AND_ARCS = enum.auto()


def _ignore(result: None) -> None:
    pass


class Sums:
    """The sums over a batch's paths. `totals` has their logs, in float64.

    An item with no path has -inf and posteriors of 0. One with a NaN or +inf on a path has that,
    and posteriors of NaN.
    """

    def __init__(self, batch: Batch, wanted: Wanted, at_once: bool) -> None:
        self.batch = batch
        self.totals = np.empty(len(batch))
        self._keeps = wanted is not Wanted.NONE
        self._with_arcs = wanted is Wanted.FRAMES_AND_ARCS
        self._at_once = at_once and self._keeps
        self._runs: list[Run] = []
        self._run_of: list[Run | None] = [None] * len(batch)
        self._alone: dict[int, SweptPaths] = {}
        self._early: dict[int, Sequence[Any]] = {}  # Posteriors that came with their totals.
        self._has_gone_back = self._at_once
        groups = batch.shared_groups()
        if groups:
            pool.run(self._sweep_together, groups, _ignore, sum_together)
        runs = batch.runs(skipped=set(self._early))
        pool.run(self._sweep, runs, _ignore, (Sums, len(batch), len(runs)))

    def _sweep_together(self, indexes: list[int]) -> None:
        items = [self.batch.item(index) for index in indexes]
        for index, summed in zip(indexes, sum_together(items, self._with_arcs), strict=True):
            if summed is not None:
                self.totals[index] = summed.total
                self._early[index] = (summed.by_frame, summed.by_arc)

    def _sweep_alone(self, index: int) -> None:
        paths = self.batch.item(index)
        self.totals[index] = paths.total(self._keeps)
        self._run_of[index] = None
        if self._at_once:
            self._early[index] = paths.posteriors(1.0, self._with_arcs)
        elif self._keeps:
            self._alone[index] = paths

    def _sweep(self, indexes: range) -> None:
        if len(indexes) == 1:
            self._sweep_alone(indexes.start)
            return
        run = Run(indexes, self.batch.pack(indexes), self._with_arcs)
        if self._at_once:
            run.backward()
        else:
            run.step.forward(self._keeps)
        self.totals[indexes.start : indexes.stop] = run.totals
        self._run_of[indexes.start : indexes.stop] = [run] * len(indexes)
        self._runs.append(run)
        for place in (~(run.totals < np.inf)).nonzero()[0].tolist():
            self._sweep_alone(indexes.start + place)

    @property
    def is_all_in_runs(self) -> bool:
        """If so, the first call of `posteriors` does all the work, on all threads."""
        return not self._alone

    def posteriors(self, index: int, seed: float) -> Sequence[Any]:
        """seed * one item's posteriors, as `SweptPaths` gives them."""
        if index in self._alone:
            return self._alone[index].posteriors(seed, self._with_arcs)
        if not self._has_gone_back:
            self._go_back()
        run = self._run_of[index]
        parts = self._early[index] if run is None else run.posteriors(index)
        # With no path they are zeros, which even an infinite seed must leave alone.
        if seed == 1 or self.totals[index] == -np.inf:
            return parts
        return [_scaled(part, seed) for part in parts]

    def _go_back(self) -> None:
        """Each thread that asks takes the runs that no other is working on."""

        def work(run: Run) -> None:
            if not run.lock.locked():
                run.backward()

        pool.run(work, self._runs, _ignore, (Run.backward, len(self.batch)))
        self._has_gone_back = True

    def score_gradient(self, seeds: Array) -> Array:
        """The gradient of `seeds @ totals` for the scores of a padded batch, in their shape."""
        batch = self.batch
        assert isinstance(batch, PaddedBatch)
        result = batch.zeros()
        flat = batch.flat(result)
        seeds = np.where(self.totals == -np.inf, 0, seeds).astype(result.dtype)

        def write_alone(index: int) -> None:
            frames = result[index, : batch.lengths[index]]
            _write(self.posteriors(index, float(seeds[index]))[0], frames)

        kind = (Run.spread, result.size.bit_length())
        pool.run(lambda run: run.spread(seeds, flat), self._runs, _ignore, kind)
        if self._alone or self._early:
            pool.run(write_alone, [*self._alone, *self._early], _ignore, kind)
        return result

    def score_hvp(self, directions: Array) -> Array:
        """How a padded batch's posteriors move as its scores move along `directions`."""
        batch = self.batch
        assert isinstance(batch, PaddedBatch)
        result = batch.zeros()

        def write(index: int) -> None:
            frames = result[index, : batch.lengths[index]]
            paths = batch.item(index)
            paths.total(keep=False)
            direction = directions[index, : len(frames)].ravel()
            movement, _ = paths.hvp((direction, np.zeros_like(paths.arc_weights)), with_arcs=False)
            frames[...] = movement.reshape(frames.shape)

        pool.run(write, range(len(batch)), _ignore, Sums.score_hvp)
        return result


def _scaled(part: Array | ByColumn | None, seed: float) -> Array | ByColumn | None:
    if isinstance(part, ByColumn):
        return ByColumn(part.labels, scaled(part.values, seed))
    return None if part is None else scaled(part, seed)


def _write(posteriors: Array | ByColumn, frames: Array) -> None:
    if isinstance(posteriors, ByColumn):
        values = posteriors.values.reshape(len(frames), len(posteriors.labels))
        frames[:, posteriors.labels] = 0
        np.add.at(frames.T, posteriors.labels, values.T)
    else:
        frames[...] = posteriors.reshape(frames.shape)


def sum_paths(batch: Batch, wanted: Wanted, at_once: bool = False) -> Sums:
    """Runs the forward algorithm on every item. The results have the same bits on any threads.

    With `at_once`, each item also goes backward straight away, while its memory is in the cache.
    That is quicker if the posteriors are sure to be needed, and the scores are not read again.
    """
    return Sums(batch, wanted, at_once)


def best_paths(batch: Batch, trace: bool = True) -> list[BestPath]:
    """Each item's best score, and with `trace` its path: places in its flat scores, and arcs."""
    paths: list[Any] = [None] * len(batch)

    def find_together(indexes: list[int]) -> None:
        found = best_together([batch.item(index) for index in indexes], trace)
        for index, path in zip(indexes, found, strict=True):
            paths[index] = path

    def find_alone(index: int) -> None:
        paths[index] = batch.item(index).best(trace)

    pool.run(find_together, batch.shared_groups(), _ignore, best_together)
    left_over = [index for index, path in enumerate(paths) if path is None]
    pool.run(find_alone, left_over, _ignore, best_paths)
    return paths
