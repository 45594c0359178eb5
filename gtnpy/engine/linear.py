"""The paths of a linear graph, whose frames are independent."""

import math

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.engine.kernels import rows
from gtnpy.engine.paths import Arrays, BestPath, Paths, no_path


class LinearPaths(Paths):
    __slots__ = ("shape", "sums", "tops")

    def __init__(self, num_frames: int, num_classes: int, weights: Array) -> None:
        self.shape = (num_frames, num_classes)
        self.weights = (weights,)

    def _starts(self) -> Array:
        num_frames, num_classes = self.shape
        return np.arange(num_frames) * num_classes

    def _total(self, weights: Arrays, keep: bool) -> float:
        num_frames, num_classes = self.shape
        self.tops = np.empty(num_frames)
        self.sums = np.empty(num_frames)
        return rows.log_sum_rows(weights[0], self._starts(), num_classes, self.tops, self.sums)

    def _best(self, weights: Arrays, trace: bool) -> BestPath:
        matrix = weights[0].reshape(self.shape)
        if not matrix.size:
            return no_path(-math.inf if len(matrix) else 0.0)
        arcs = matrix.argmax(axis=1) + np.arange(0, matrix.size, matrix.shape[1])
        along = weights[0][arcs]
        with np.errstate(over="ignore", invalid="ignore"):
            score = float(along.sum(dtype=np.float64)) if (along < np.inf).all() else math.inf
        if score == -math.inf:
            return no_path(score)
        return BestPath(score, arcs[None].astype(np.int32))

    def _softmax(self, seed: float) -> Array:
        (scores,) = self.weights
        starts = self._starts()
        result = np.zeros(len(scores), scores.dtype)
        factors = seed / self.sums
        rows.add_scaled_exp(scores, starts, self.shape[1], self.tops, factors, result, starts)
        return result.reshape(self.shape)

    def _posteriors(self, seed: float) -> Arrays:
        return (self._softmax(seed).reshape(-1),)

    def _hvp(self, directions: Arrays) -> Arrays:
        posteriors = self._softmax(1.0)
        costs = directions[0].reshape(self.shape)
        mean = (posteriors * costs).sum(axis=1, keepdims=True)
        return ((posteriors * (costs - mean)).reshape(-1),)
