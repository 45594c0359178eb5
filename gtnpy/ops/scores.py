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
    """The log of the sum of exp(score) over all accepting paths.

    A path's score is the sum of its weights, epsilon arcs included. The gradient is each arc's
    posterior probability, and it has a second derivative. A lazy product is not built.

    Args:
        g: Any graph without failure arcs.
        allow_cycles: Whether to accept a cycle on an accepting path. Without it, such a cycle is a
            ValueError. With it, the infinite sum is exact.

    Returns:
        A scalar graph, whose number `item()` gives. With no path it is -inf, and the gradient is
        zero.

    Raises:
        ValueError: If there is a cycle that is not allowed, or the sum over cycles diverges.
    """
    value = snapshot(g)
    paths = paths_of(value, allow_cycles)
    return from_rule(SCORE, paths.total(needs_gradient(value)), TotalRule(paths), value)


@operation
def arc_posteriors(g: Graph) -> Graph:
    """The probability that a path takes each arc, if paths are drawn in proportion to exp(score).

    Epsilon arcs count like any other. It has a first derivative only. A lazy product is built,
    which `frame_posteriors` avoids.

    Returns:
        A graph with the nodes and arcs of `g`, and the probabilities as its weights. With no path,
        all are 0.

    Raises:
        ValueError: If the graph has a cycle on an accepting path, or failure arcs.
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
    """The entropy, in nats, of a graph's paths, if they are drawn in proportion to exp(score).

    Two paths with the same labels count apart. It has a first derivative only. A lazy product is
    not built.

    Returns:
        A scalar graph, whose number `item()` gives. With no path it is 0.

    Raises:
        ValueError: If the graph has a cycle on an accepting path, or failure arcs.
    """
    value = snapshot(g)
    paths = paths_of(value).in_double()  # It is a small difference of two large numbers.
    result = 0.0
    if paths.total(keep=True) != -math.inf:
        weights = [np.where(np.isfinite(each), each, 0) for each in paths.weights]
        mean_score = sum(map(inner, written_posteriors(paths), weights))
        result = max(paths.score - mean_score, 0.0)
    return from_rule(SCORE, result, _EntropyRule(paths), value)
