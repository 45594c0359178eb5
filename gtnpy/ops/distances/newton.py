"""Log distances in a graph with cycles, by Newton's method.

The distances d solve d = F(d), where F(d)[node] is the log-sum-exp of d[src] + weight over the
node's incoming arcs, and of 0 at a start node. The derivative of F is the matrix of *shares*: each
arc's fraction of the probability that reaches its destination. So a step solves one linear system
in the shares. Working on logarithms, and from the best scores upwards, nothing can overflow.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import DST, SRC, START, Array
from gtnpy.core.topology import Topology
from gtnpy.ops.distances.cycles import CyclicSystem
from gtnpy.ops.distances.kernels import is_self_sustaining
from gtnpy.tape.lazy import Sparse

_MOST_STEPS = 200
_NEARLY_SETTLED = 1e-4
_SETTLED = 1e-10
_ROUNDING = 8e-15
# Cycles that lose less probability at each arc cannot be told from endless ones.
_LEAST_LOSS = 1e-11


class Inflow(NamedTuple):
    """F(d), and its derivative."""

    log_totals: Array
    shares: Array


def inflow(topology: Topology, weights: Array, distances: Array) -> Inflow:
    """What reaches each node over one more arc, given these distances."""
    dst = topology.arcs[DST]
    scores = distances.take(topology.arcs[SRC]) + weights
    initial = np.where(topology.node_flags & START, 0, -np.inf)
    maxima = initial.copy()
    np.maximum.at(maxima, dst, scores)
    maxima[maxima == -np.inf] = 0
    probabilities = np.exp(scores - maxima.take(dst))
    totals = Sparse(len(maxima), dst, probabilities).resolve() + np.exp(initial - maxima)
    totals = np.maximum(totals, 1)  # It is 0 where nothing arrives.
    return Inflow(maxima + np.log(totals), probabilities / totals.take(dst))


def _loses_less_than(loss: float, topology: Topology, weights: Array, log_totals: Array) -> bool:
    """Whether some set of nodes gets all but this part of these totals from its own members.

    Whatever the totals, that shows cycles which lose no more probability than this at each arc.
    """
    arcs = topology.arcs
    with np.errstate(over="ignore", invalid="ignore"):
        log_gains = log_totals.take(arcs[SRC]) - log_totals.take(arcs[DST]) + weights
    gains = np.exp(np.where(log_gains > -np.inf, np.minimum(log_gains, 0), -np.inf))
    return is_self_sustaining(arcs, gains, topology.num_nodes, 1 - loss)


def _rounds_to_one(topology: Topology, weights: Array, distances: Array, lengths: Array) -> bool:
    """Whether a cycle's probability is 1 but for rounding, from the paths' mean lengths."""
    is_plausible = (lengths > -0.5) & (lengths < 10 / _LEAST_LOSS)
    if not is_plausible.all():
        return True
    resolution = float(np.finfo(weights.dtype).eps)
    too_long = len(lengths) + min(0.125 / resolution, 1 / _LEAST_LOSS)
    if lengths.max(initial=0) < too_long:
        return False
    log_totals = distances + np.log(np.maximum(lengths, 1))
    return _loses_less_than(1 / too_long, topology, weights, log_totals)


def sum_over_cycles(system: CyclicSystem, weights: Array, distances: Array) -> None:
    """Raises `distances` from the best scores to the log sums, and leaves their shares in `system`."""
    topology = system.topology
    is_reached = distances > -np.inf
    lengths = None
    for _ in range(_MOST_STEPS):
        if _loses_less_than(_LEAST_LOSS, topology, weights, distances):
            break
        log_totals, shares = inflow(topology, weights, distances)
        system.set_shares(shares)
        residual = np.zeros(len(distances))
        np.subtract(log_totals, distances, out=residual, where=is_reached)
        step = system.solve(residual, backward=False)
        step_size = abs(step).max(initial=0)
        # A step that is NaN, or out of all proportion, comes from a singular system.
        if not step_size * _LEAST_LOSS <= abs(residual).max(initial=0):
            break
        distances += step
        if step_size > _NEARLY_SETTLED:
            continue

        if lengths is None:
            # The mean number of nodes on the paths to each node. Rounding errors grow with it.
            lengths = system.solve(is_reached.astype(float), backward=False)
            if _rounds_to_one(topology, weights, distances, lengths):
                break
        magnitude = 1 + abs(distances[is_reached]).max(initial=0)
        noise = _ROUNDING * lengths.max(initial=1) * magnitude
        if step_size <= _SETTLED + noise:
            system.set_shares(inflow(topology, weights, distances).shares)
            return
    raise ValueError("the sum over the graph's cycles diverges: they have probability 1 or more")
