"""One graph against its frames, with every care: the choice of step and precision, and NaN."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gtnpy.core.constants import EPSILON, FLOAT64, Array
from gtnpy.engine import steps
from gtnpy.engine.kernels import hvp, sweep, viterbi
from gtnpy.engine.kernels.hvp import Pair
from gtnpy.engine.paths import Arrays, BestPath, ByColumn, Paths, no_path
from gtnpy.engine.prepared import PreparedGraph
from gtnpy.engine.steps import DenseStep, GeneralStep, Movements


class SweptPaths(Paths):
    """The operands are the frames' scores, flat, and the graph's weights, in one precision.

    The frames' posteriors may come `ByColumn`.
    """

    __slots__ = ("graph", "num_frames", "step", "summed")

    def __init__(
        self, scores: Array, num_frames: int, graph: PreparedGraph, weights: Array
    ) -> None:
        self.weights = (scores, weights)
        self.num_frames = num_frames
        self.graph = graph

    @property
    def scores(self) -> Array:
        return self.weights[0]

    @property
    def arc_weights(self) -> Array:
        return self.weights[1]

    def _matrix(self, scores: Array) -> Array:
        return scores.reshape(self.num_frames, self.graph.num_classes)

    def _total(self, weights: Arrays, keep: bool) -> float:
        """Tries the quickest step first. Each gives NaN where it could be inexact."""
        scores, arc_weights = weights
        self.summed = weights
        graph = self.graph
        if graph.dense is not None:
            dense = DenseStep(graph.dense, self._matrix(scores), arc_weights, keep)
            if not math.isnan(dense.total):
                self.step: DenseStep | GeneralStep = dense
                return dense.total
        items = steps.one_item(self.num_frames, graph.num_classes)
        step = GeneralStep(items, scores, graph.plan.packed, arc_weights)
        step.forward(keep)
        total: float = step.totals.item()
        if math.isnan(total):
            step = GeneralStep(
                items, scores.astype(FLOAT64), step.plans, arc_weights.astype(FLOAT64)
            )
            step.forward(keep)
            total = step.totals.item()
        self.step = step
        return total

    def posteriors(self, seed: float, with_arcs: bool = True) -> Sequence[Any]:
        """Without `with_arcs`, those of the arcs may be None."""
        dtype = self.scores.dtype
        if not math.isfinite(self.score):
            return self._undefined(dtype)
        step = self.step
        values = step.backward(with_arcs)
        if values.dtype != dtype:
            values = values.astype(dtype)
        if seed != 1:
            values = sweep.scaled(values, seed)
        labels = step.graph.labels if isinstance(step, DenseStep) else self.graph.plan.labels
        size = self.num_frames * len(labels)
        by_arc = values[size:] if with_arcs else None
        values = values[:size]
        if len(labels) < self.graph.num_classes or isinstance(step, DenseStep):
            return ByColumn(labels, values), by_arc
        return values, by_arc

    def hvp(self, directions: Arrays, with_arcs: bool = True) -> Sequence[Any]:
        """Without `with_arcs`, the movements of the arcs may be None."""
        if not math.isfinite(self.score):
            return self._undefined(FLOAT64)
        frame_costs, arc_costs = self._as_costs(directions)
        costs = Pair(self._matrix(frame_costs), arc_costs)
        step = self._whole_dense_step()
        movements = None if step is None else step.hvp(costs.frames, costs.arcs, with_arcs)
        if movements is None:
            movements = self._general_hvp(costs)
        by_class, by_arc = movements
        return by_class.reshape(-1), by_arc if with_arcs else None

    def _whole_dense_step(self) -> DenseStep | None:
        """The dense step with every frame kept, unless it gives way."""
        step = self.step
        if not isinstance(step, DenseStep):
            return None
        if len(step.kept.arriving) != self.num_frames:
            scores, arc_weights = self.summed
            step = DenseStep(step.graph, self._matrix(scores), arc_weights, keep=True)
        return None if math.isnan(step.total) else step

    def _general_hvp(self, costs: Pair) -> Movements:
        """Its kernel makes a forward pass of its own, in float64."""
        plan = self.graph.plan
        scores, arc_weights = (each.astype(FLOAT64, copy=False) for each in self.summed)
        at = Pair(self._matrix(scores), arc_weights)
        out = Pair(np.empty((self.num_frames, len(plan.labels))), np.empty(len(at.arcs)))
        hvp.hvp(plan.packed, at, costs, out, steps.WHOLE_BYTES, steps.BLOCK_BYTES)
        by_class = np.zeros(at.frames.shape)
        by_class[:, plan.labels] = out.frames
        return Movements(by_class, out.arcs)

    def _best(self, weights: Arrays, trace: bool) -> BestPath:
        graph = self.graph
        scores = self._matrix(weights[0])
        best = np.empty(1)
        backwards = viterbi.best_path(
            graph.plan.packed, scores, weights[1], trace, steps.WHOLE_BYTES, steps.BLOCK_BYTES, best
        )
        score = best.item()
        if not (trace and math.isfinite(score)):
            return no_path(score, num_operands=2)
        return self.path_of(score, backwards[::-1])

    def path_of(self, score: float, arcs: Array) -> BestPath:
        """The path along these arcs of the graph, with the places in the scores that it takes."""
        graph = self.graph
        cells = graph.arcs[graph.row].take(arcs)
        cells[cells != EPSILON] += np.arange(self.num_frames, dtype=np.int32) * graph.num_classes
        return BestPath(score, np.stack((cells, arcs)))
