"""Random walks from a start node to an accept node."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, SRC, START, Array
from gtnpy.core.index import empty_ints, group_by, mix
from gtnpy.jit.decorators import i64, inline, kernel
from gtnpy.jit.gil import POLL_EVERY, interrupted

STOP = -1  # The choice to end the walk, which an accept node has.
FAILED = -2


class Choices(NamedTuple):
    """What a walk can do at each node: take one of its arcs, or STOP if it accepts.

    The walk begins at an extra node that follows the last, whose options are the start nodes.
    """

    bounds: Array  # A node's options are options[bounds[node] : bounds[node + 1]].
    options: Array
    destinations: Array  # Of each arc.
    node_flags: Array


@kernel
def list_choices(arcs: Array, node_flags: Array, visiting_order: Array, bounds: Array) -> Array:
    """Fills in the `bounds` of a graph's Choices, and returns their `options`."""
    num_nodes = node_flags.size
    arc_bounds, leaving = group_by(arcs[SRC], num_nodes, visiting_order)
    options = empty_ints(leaving.size + 2 * num_nodes)
    size = 0
    for node in range(num_nodes):
        bounds[node] = size
        for i in range(arc_bounds[node], arc_bounds[node + 1]):
            options[size] = leaving[i]
            size += 1
        if node_flags[node] & ACCEPT:
            options[size] = STOP
            size += 1
    bounds[num_nodes] = size
    for node in range(num_nodes):
        if node_flags[node] & START:
            options[size] = node
            size += 1
    bounds[num_nodes + 1] = size
    return options[:size]


@kernel
def accumulate_within_nodes(bounds: Array, probabilities: Array) -> None:
    """Turns the probabilities of each node's options into running totals."""
    for node in range(bounds.size - 1):
        for i in range(bounds[node] + 1, bounds[node + 1]):
            probabilities[i] += probabilities[i - 1]


@inline
def _uniform(seed: int, counter: int) -> float:
    """A number in [0, 1) that depends on these two alone: SplitMix64."""
    bits = mix(np.uint64(seed) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15))
    return (bits >> np.uint64(11)) * 2.0**-53


@inline
def _choose(choices: Choices, weighted: bool, cumulative: Array, node: int, draw: float) -> int:
    """The option that a `draw` in [0, 1) picks, or FAILED if the node has no possible one."""
    begin = choices.bounds[node]
    end = choices.bounds[node + 1]
    if begin == end:
        return FAILED
    if not weighted:
        return choices.options[begin + int(draw * (end - begin))]
    total = cumulative[end - 1]
    if total > 0:
        offset = np.searchsorted(cumulative[begin : end - 1], draw * total, "right")
        return choices.options[begin + offset]
    return FAILED


@kernel
def walk(
    choices: Choices, weighted: bool, cumulative: Array, seed: int, max_length: int, path: Array
) -> int:
    """The length of a random walk, or FAILED. Fills in as many of its arcs as fit in `path`.

    A walk that reaches `max_length` is cut back to its last accept node.
    """
    node = _choose(choices, weighted, cumulative, choices.node_flags.size, _uniform(seed, i64(0)))
    if node == FAILED:
        return FAILED
    accepted_length = FAILED
    for length in range(max_length + 1):
        if choices.node_flags[node] & ACCEPT:
            accepted_length = length
        if length == max_length or ((length + 1) % POLL_EVERY == 0 and interrupted()):
            break
        arc = _choose(choices, weighted, cumulative, node, _uniform(seed, length + 1))
        if arc == FAILED:
            return FAILED
        if arc == STOP:
            break
        if length < path.size:
            path[length] = arc
        node = choices.destinations[arc]
    return accepted_length
