"""The sum over a graph's paths, and what derives from it."""

import math

import numpy as np

from gtnpy.core.arguments import Flag
from gtnpy.core.constants import Array
from gtnpy.core.topology import SCORE
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot
from gtnpy.list_forms import batched, operation
from gtnpy.ops.arithmetic import inner
from gtnpy.ops.paths import AnyPaths, paths_of
from gtnpy.ops.paths.batches import forward_scores
from gtnpy.ops.paths.rules import PosteriorsRule, TotalRule, scaled_hvp, written_posteriors
from gtnpy.ops.results import from_rule, needs_gradient
from gtnpy.tape.nodes import Gradients, Parents, Rule


@operation
@batched(forward_scores)
def forward_score(g: Graph, *, allow_cycles: Flag = False) -> Graph:
    """The log of the sum of exp(path weight) over all accepting paths, as a scalar graph.

    Its gradient is each arc's posterior probability. With no path it is -inf, and the gradient is
    zero. A cycle on an accepting path is a ValueError unless `allow_cycles`, which gives the exact
    sum, or a ValueError if that diverges.
    """
    value = snapshot(g)
    paths = paths_of(value, allow_cycles)
    return from_rule(SCORE, paths.total(needs_gradient(value)), TotalRule(paths), value)


@operation
def arc_posteriors(g: Graph) -> Graph:
    """`g` with each weight replaced by the probability that a path takes that arc.

    Paths are drawn in proportion to exp(path weight). With no path, all are 0.
    """
    value = snapshot(g)
    paths = paths_of(Value(value.topology, value.weights, None))  # This builds a lazy product.
    paths.total(keep=True)
    (posteriors,) = written_posteriors(paths)
    return from_rule(value.topology, posteriors, PosteriorsRule(paths, 1.0), value)


class _EntropyRule(Rule):
    """Entropy is total - posteriors @ weights, so its gradient is -hvp(weights)."""

    __slots__ = ("paths",)
    name = "entropy"

    def __init__(self, paths: AnyPaths) -> None:
        self.paths = paths

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return (scaled_hvp(self.paths, self.paths.weights, -delta.item(), delta.dtype),)


@operation
def entropy(g: Graph) -> Graph:
    """The entropy, in nats, of paths drawn in proportion to exp(path weight). 0 with no path."""
    value = snapshot(g)
    paths = paths_of(value).in_double()  # It is a small difference of two large numbers.
    result = 0.0
    if paths.total(keep=True) != -math.inf:
        weights = [np.where(np.isfinite(each), each, 0) for each in paths.weights]
        mean_score = sum(map(inner, written_posteriors(paths), weights))
        result = max(paths.score - mean_score, 0.0)
    return from_rule(SCORE, result, _EntropyRule(paths), value)
