"""What every way of scoring paths offers, and the rules for infinities and NaN that they share."""

import copy
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from gtnpy.core.constants import FLOAT64, Array

Arrays: TypeAlias = Sequence[Array]  # One for each operand.

# Weights under which the best path is one through a NaN, or else through +inf. One that also has a
# -inf is preferred, because it too adds up to NaN.
_NAN_RANK = 2.0**60
_INF_RANK = 2.0**30
_MINUS_INF_RANK = 1.0


class BestPath(NamedTuple):
    score: float
    arcs: Array  # A row for each operand: the arc that it gives to each of the path's arcs, or -1.


class ByColumn(NamedTuple):
    """Numbers for some classes of each frame. Those of the other classes are 0."""

    labels: Array  # Each column's class. If several have the same, they add up.
    values: Array  # Frames x columns, flat.


def no_path(score: float, num_operands: int = 1) -> BestPath:
    return BestPath(score, np.zeros((num_operands, 0), np.int32))


class Paths:
    """The accepting paths of a graph, whose weights come from one operand or from two.

    Subclasses fill in the first four methods, or replace the public ones that call them. The first
    two may give up with a score of inf if any weight is NaN or inf, even one that is on no path.
    """

    __slots__ = ("score", "weights")
    score: float  # Once `total` has been called.
    weights: Arrays

    def _total(self, weights: Arrays, keep: bool) -> float:
        raise NotImplementedError

    def _best(self, weights: Arrays, trace: bool) -> BestPath:
        raise NotImplementedError

    def _posteriors(self, seed: float) -> Sequence[Any]:
        raise NotImplementedError

    def _hvp(self, directions: Arrays) -> Arrays:
        raise NotImplementedError

    def total(self, keep: bool) -> float:
        """The log of the sum over paths. `keep` prepares for `posteriors` and `hvp`."""
        score = self._total(self.weights, keep)
        if score == math.inf:
            score = self._worst_path().score
            if score < math.inf:
                weights = self._without_nan_or_inf()
                score = self._total(weights, keep)
                if score == math.inf and self._best(weights, False).score < math.inf:
                    raise ValueError("the weights are so large that the sum over paths overflows")
        self.score = score
        return score

    def best(self, trace: bool) -> BestPath:
        """The best score, and with `trace` its path. NaN beats any number."""
        path = self._best(self.weights, trace)
        if path.score == math.inf:
            path = self._worst_path()
            if path.score < math.inf:
                return self._best(self._without_nan_or_inf(), trace)
        return path

    def posteriors(self, seed: float) -> Sequence[Any]:
        """seed * each arc's posterior, for each operand. That is the gradient of seed * total."""
        if math.isfinite(self.score):
            return self._posteriors(seed)
        return self._undefined(self.weights[0].dtype)

    def hvp(self, directions: Arrays) -> Arrays:
        """How the posteriors move as the weights move along `directions`, in float64."""
        if not math.isfinite(self.score):
            return self._undefined(FLOAT64)
        exact = self
        if self.weights[0].dtype != FLOAT64:
            exact = self.in_double()
            exact.total(keep=True)
        costs = self._as_costs(directions)
        with np.errstate(over="ignore", invalid="ignore"):
            return exact._hvp(costs)

    def _as_costs(self, directions: Arrays) -> Arrays:
        """In float64, and 0 at impossible arcs, whose posteriors stay 0 however weights move."""
        return [
            np.where(np.isfinite(weights), direction, 0).astype(FLOAT64, copy=False)
            for weights, direction in zip(self.weights, directions, strict=True)
        ]

    def with_weights(self, weights: Arrays) -> Self:
        other = copy.copy(self)
        other.weights = weights
        return other

    def in_double(self) -> Self:
        return self.with_weights([weights.astype(FLOAT64, copy=False) for weights in self.weights])

    def _undefined(self, dtype: np.dtype[Any]) -> Arrays:
        value = 0 if self.score == -math.inf else np.nan
        return [np.full(len(weights), value, dtype) for weights in self.weights]

    def _without_nan_or_inf(self) -> Arrays:
        return [np.where(each < np.inf, each, -np.inf).astype(each.dtype) for each in self.weights]

    def _worst_path(self) -> BestPath:
        """A path through a NaN or else through +inf, with its true score. That is -inf for none."""
        path = self._best([_ranks(weights) for weights in self.weights], True)
        if path.score < _INF_RANK:
            return BestPath(-math.inf, path.arcs)
        return self._with_true_score(path.arcs)

    def _with_true_score(self, arcs: Array) -> BestPath:
        """For a path that has a NaN or +inf on it."""
        for weights, own in zip(self.weights, arcs, strict=True):
            if not (weights[own[own >= 0]] > -np.inf).all():
                return BestPath(math.nan, arcs)
        return BestPath(math.inf, arcs)


def _ranks(weights: Array) -> Array:
    kinds = [np.isnan(weights), weights == np.inf, weights == -np.inf]
    return np.select(kinds, [_NAN_RANK, _INF_RANK, _MINUS_INF_RANK]).astype(weights.dtype)
