"""What every way of scoring paths offers, and the rules for infinities and NaN that they share."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gtnpy.core.constants import ILABEL, Array
from gtnpy.core.topology import Topology
from gtnpy.tape.arc_maps import Gather
from gtnpy.tape.nodes import Gradient, Gradients

Arrays: TypeAlias = Sequence[Array]  # One for each operand.
Derivation: TypeAlias = Callable[["Paths", Arrays], Gradients]


class Paths:
    """The accepting paths of a graph, which is one operand or the product of two.

    `topology` is the operand that gives a path its labels. Subclasses fill in the four methods
    that begin with an underscore. The first two return inf if they meet a NaN or an infinite weight.
    """

    __slots__ = ("score", "topology", "weights")
    score: float

    def __init__(self, topology: Topology, weights: Arrays) -> None:
        self.topology = topology
        self.weights = weights

    def _total(self, weights: Arrays, keep: bool) -> float:
        """The log of the sum over paths. With `keep`, the last two methods can be called."""
        raise NotImplementedError

    def _best(self, weights: Arrays, keep: bool) -> tuple[float, Array]:
        """The best score and, with `keep`, that path as the indexes of a `Gather`."""
        raise NotImplementedError

    def _posteriors(self, seed: float, everything: bool) -> Gradients:
        raise NotImplementedError

    def _curvature(self, directions: Arrays) -> Arrays:
        raise NotImplementedError

    def gradient(self, derive: Derivation, directions: Arrays = ()) -> Gradient | None:
        """The graph's gradient, given how to derive its operands' from a Paths and directions."""
        return derive(self, directions)[0]

    def path_labels(self, path: Array) -> Array:
        """Two rows: the input and output labels along a path."""
        return self.topology.arcs[ILABEL:, path[0]]

    def locator(self, path: Array) -> Callable[[], tuple[Array, int]] | None:
        """For a deferred product: a way to find a path in the lattice, and that lattice's size."""
        return None

    def in_double(self) -> "Paths":
        exact = copy.copy(self)
        exact.weights = [each.astype(np.float64, copy=False) for each in self.weights]
        return exact

    def total(self, keep: bool) -> float:
        score = self._total(self.weights, keep)
        if score == math.inf:
            score = self._worst_case()[0]
            if score < math.inf:
                weights = self._ordinary_weights()
                score = self._total(weights, keep)
                if score == math.inf and self._best(weights, False)[0] < math.inf:
                    raise ValueError("the weights are so large that the sum over paths overflows")
        self.score = score
        return score

    def best(self, keep: bool) -> tuple[float, Array]:
        score, path = self._best(self.weights, keep)
        if score == math.inf:
            score, path = self._worst_case()
            if score < math.inf:
                return self._best(self._ordinary_weights(), keep)
        return score, path

    def posteriors(self, seed: float, everything: bool = False) -> Gradients:
        """seed * each arc's posterior. Operands that need none get None, unless `everything`."""
        if math.isfinite(self.score):
            return self._posteriors(float(seed), everything)
        return self._undefined()

    def curvature(self, directions: Arrays) -> Arrays:
        """How the posteriors move as the weights move along `directions`, in float64."""
        if not math.isfinite(self.score):
            return self._undefined(np.float64)
        # Where an arc is impossible, its posterior stays 0 however far its weight moves.
        pairs, exact = zip(self.weights, directions, strict=True), self
        if self.weights[0].dtype != np.float64:
            exact = self.in_double()
            exact.total(keep=True)
        with np.errstate(over="ignore", invalid="ignore"):
            return exact._curvature(
                [np.where(np.isfinite(w), d, 0).astype(np.float64) for w, d in pairs]
            )

    def _undefined(self, dtype: Any = None) -> list[Array]:
        value = 0 if self.score == -math.inf else np.nan
        return [np.full_like(weights, value, dtype) for weights in self.weights]

    def _ordinary_weights(self) -> Arrays:
        return [np.where(w < np.inf, w, -np.inf).astype(w.dtype) for w in self.weights]

    def _worst_case(self) -> tuple[float, Array]:
        """A path through a NaN if there is one, or else through +inf, with its true score.

        It is the best path under weights that count such arcs. One that also has a -inf is preferred,
        because it too adds up to NaN. The score is -inf if no path meets a NaN or +inf.
        """
        counts = [
            np.select([np.isnan(w), w == np.inf, w == -np.inf], [2.0**60, 2.0**30, 1]).astype(
                w.dtype
            )
            for w in self.weights
        ]
        count, path = self._best(counts, True)
        if count < 2.0**30:
            return -math.inf, path
        along = Gather(path, *map(len, self.weights)).forward(*self.weights)
        return (math.inf if (along > -np.inf).all() else math.nan), path
