"""The infinitely many paths of a graph with cycles."""

import math

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, SRC, Array
from gtnpy.ops.distances.distances import Distances, useful_arcs
from gtnpy.ops.paths.base import Arrays, Paths
from gtnpy.tape.nodes import Gradients


class CyclicPaths(Paths):
    __slots__ = ("distances", "endings")

    def _at_accepts(self, weights: Array, semiring: str) -> Array:
        self.distances = Distances(self.topology, weights, semiring)
        return np.where(self.topology.node_flags & ACCEPT, self.distances.weights, -np.inf)

    def _total(self, weights: Arrays, keep: bool) -> float:
        if not (weights[0] < np.inf).all():
            return math.inf
        scores = self._at_accepts(weights[0], "log")
        if (top := float(scores.max())) == -math.inf:
            return top
        probabilities = np.exp(scores - top)
        self.endings = probabilities / probabilities.sum()
        return top + math.log(probabilities.sum())

    def _best(self, weights: Arrays, keep: bool) -> tuple[float, Array]:
        if not (weights[0] < np.inf).all():
            return math.inf, np.zeros((1, 0), np.int32)
        scores = self._at_accepts(weights[0], "tropical")
        path = self.distances.path_to(int(scores.argmax()))[::-1]
        return float(scores.max()), path[None, : len(path) * (scores.max() > -np.inf)].copy()

    def _worst_case(self) -> tuple[float, Array]:
        """Counting such arcs would make cycles positive, so take any path through the worst one."""
        weights, shape = self.weights[0], self.topology
        badness = useful_arcs(shape)[1] * (2 * np.isnan(weights) + (weights == np.inf))
        arc, level = int(badness.argmax()), np.where(weights == -np.inf, -1.0, 0)
        if not badness[arc]:
            return -math.inf, np.zeros((1, 0), np.int32)
        before = Distances(shape, level, "tropical").path_to(shape.arcs[SRC, arc])
        after = Distances(shape, level, "tropical", to_accept=True).path_to(shape.arcs[DST, arc])
        path = np.concatenate((before[::-1], [arc], after), dtype=np.int32)
        return (math.inf if (weights[path] > -np.inf).all() else math.nan), path[None]

    def _posteriors(self, seed: float, everything: bool) -> Gradients:
        with np.errstate(over="ignore", invalid="ignore"):
            return (self.distances.vjp(seed * self.endings).astype(self.weights[0].dtype),)

    def _curvature(self, directions: Arrays) -> Arrays:
        mean = self.distances.jvp(directions[0])
        moved = self.endings * (mean - self.endings @ mean)
        return (self.distances.hvp(self.endings, directions[0]) + self.distances.vjp(moved),)
