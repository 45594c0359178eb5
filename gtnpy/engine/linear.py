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

    def _total(self, weights: Arrays, keep: bool) -> float:
        matrix = weights[0].reshape(self.shape)
        self.tops = np.empty(len(matrix))
        self.sums = np.empty(len(matrix))
        return rows.log_sum_rows(matrix, np.arange(len(matrix)), self.tops, self.sums)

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
        matrix = self.weights[0].reshape(self.shape)
        result = np.zeros(matrix.shape, matrix.dtype)
        rows.add_scaled_exp(matrix, np.arange(len(matrix)), self.tops, seed / self.sums, result)
        return result

    def _posteriors(self, seed: float) -> Arrays:
        return (self._softmax(seed).reshape(-1),)

    def _hvp(self, directions: Arrays) -> Arrays:
        posteriors = self._softmax(1.0)
        costs = directions[0].reshape(self.shape)
        mean = (posteriors * costs).sum(axis=1, keepdims=True)
        return ((posteriors * (costs - mean)).reshape(-1),)
