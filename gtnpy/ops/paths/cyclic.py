"""The infinitely many paths of a graph with cycles."""

import math

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, SRC, Array
from gtnpy.core.topology import Topology
from gtnpy.engine.paths import Arrays, BestPath, Paths, no_path
from gtnpy.ops.distances.distances import Distances, useful_arcs


class CyclicPaths(Paths):
    __slots__ = ("distances", "endings", "topology")

    def __init__(self, topology: Topology, weights: Array) -> None:
        self.topology = topology
        self.weights = (weights,)

    def _at_accept_nodes(self, weights: Array, semiring: str) -> Array:
        self.distances = Distances(self.topology, weights, semiring)
        return np.where(self.topology.node_flags & ACCEPT, self.distances.weights, -np.inf)

    def _total(self, weights: Arrays, keep: bool) -> float:
        if not (weights[0] < np.inf).all():
            return math.inf
        scores = self._at_accept_nodes(weights[0], "log")
        top = float(scores.max())
        if top == -math.inf:
            return top
        probabilities = np.exp(scores - top)
        self.endings = probabilities / probabilities.sum()  # The share that ends at each node.
        return top + math.log(probabilities.sum())

    def _best(self, weights: Arrays, trace: bool) -> BestPath:
        if not (weights[0] < np.inf).all():
            return no_path(math.inf)
        scores = self._at_accept_nodes(weights[0], "tropical")
        last = int(scores.argmax())
        if scores[last] == -np.inf:
            return no_path(-math.inf)
        return BestPath(float(scores[last]), self.distances.path_to(last)[None, ::-1].copy())

    def _worst_path(self) -> BestPath:
        """Ranking arcs would make cycles positive, so this takes any path through the worst one."""
        weights = self.weights[0]
        topology = self.topology
        ranks = np.select([np.isnan(weights), weights == np.inf], [2, 1])
        ranks[~useful_arcs(topology)[1]] = 0
        worst = int(ranks.argmax())
        if not ranks[worst]:
            return no_path(-math.inf)
        avoiding_minus_inf = np.where(weights == -np.inf, -1.0, 0)
        from_start = Distances(topology, avoiding_minus_inf, "tropical")
        to_accept = Distances(topology, avoiding_minus_inf, "tropical", to_accept=True)
        before = from_start.path_to(topology.arcs[SRC, worst])[::-1]
        after = to_accept.path_to(topology.arcs[DST, worst])
        return self._with_true_score(np.concatenate((before, [worst], after), dtype=np.int32)[None])

    def _posteriors(self, seed: float) -> Arrays:
        with np.errstate(over="ignore", invalid="ignore"):
            return (self.distances.vjp(seed * self.endings).astype(self.weights[0].dtype),)

    def _hvp(self, directions: Arrays) -> Arrays:
        mean_costs = self.distances.jvp(directions[0])
        moved_endings = self.endings * (mean_costs - self.endings @ mean_costs)
        along_arcs = self.distances.hvp(self.endings, directions[0])
        return (along_arcs + self.distances.vjp(moved_endings),)
