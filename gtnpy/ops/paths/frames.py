"""The paths of a linear graph, whose frames are independent."""

import math

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.topology import LinearTopology
from gtnpy.engine import rows
from gtnpy.ops.paths.base import Arrays, Paths
from gtnpy.tape.nodes import Gradients


class FramePaths(Paths):
    __slots__ = ("tops", "totals")
    topology: LinearTopology

    def _matrix(self, weights: Array) -> Array:
        return weights.reshape(self.topology.num_frames, self.topology.num_classes)

    def _total(self, weights: Arrays, keep: bool) -> float:
        matrix = self._matrix(weights[0])
        self.tops, self.totals = np.empty(len(matrix)), np.empty(len(matrix))
        return rows.log_sum_rows(matrix, np.arange(len(matrix)), self.tops, self.totals)

    def _best(self, weights: Arrays, keep: bool) -> tuple[float, Array]:
        matrix = self._matrix(weights[0])
        if not matrix.size:
            return -math.inf if len(matrix) else 0.0, np.zeros((1, 0), np.int32)
        arcs = matrix.argmax(axis=1) + np.arange(0, matrix.size, matrix.shape[1])
        along = weights[0][arcs]
        with np.errstate(over="ignore", invalid="ignore"):
            score = float(along.sum(dtype=np.float64)) if (along < np.inf).all() else math.inf
        return score, arcs[None, : len(arcs) * (score > -math.inf)].astype(np.int32)

    def _softmax(self, seed: float) -> Array:
        matrix = self._matrix(self.weights[0])
        result = np.zeros(matrix.shape, matrix.dtype)
        rows.add_scaled_exp(matrix, np.arange(len(matrix)), self.tops, seed / self.totals, result)
        return result.reshape(-1)

    def _posteriors(self, seed: float, everything: bool) -> Gradients:
        return (self._softmax(seed),)

    def _curvature(self, directions: Arrays) -> Arrays:
        posteriors = self._matrix(self._softmax(1.0))
        costs = self._matrix(directions[0])
        mean = (posteriors * costs).sum(axis=1, keepdims=True)
        return ((posteriors * (costs - mean)).reshape(-1),)

    def path_labels(self, path: Array) -> Array:
        return np.tile(path % max(self.topology.num_classes, 1), (2, 1))
