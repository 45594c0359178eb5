"""The two tests that Bellman-Ford needs: whether a score improves, and whether it ever stops."""

import math

import numpy as np

from gtnpy.core.constants import SRC, Array
from gtnpy.jit.decorators import inline, routine

NO_ARC = -1  # The best arc into a node where paths begin, or that none reaches.
_ROUNDING = 1e-14
_UNVISITED = -1


@inline
def is_better(score: float, best: float, weight: float) -> bool:
    """Whether a path, whose last arc has `weight`, gains more than rounding could. NaN wins."""
    if math.isnan(score) or score == np.inf:
        return not math.isnan(best) and best != score
    return score - best > _ROUNDING * abs(score) + _ROUNDING * abs(weight)


@routine
def has_loop(arcs: Array, nodes: Array, via: Array, first_seen_from: Array) -> bool:
    """Whether the best arcs into these nodes form a cycle, which must have positive weight.

    `via` has each node's best arc. `first_seen_from` is working space, with an entry for each node.
    """
    for node in nodes:
        first_seen_from[node] = _UNVISITED
    for origin in nodes:
        node = origin
        while first_seen_from[node] == _UNVISITED and via[node] != NO_ARC:
            first_seen_from[node] = origin
            node = arcs[SRC, via[node]]
        if first_seen_from[node] == origin:
            return True
    return False
