"""Random walks."""

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, SRC, START, Array
from gtnpy.core.index import empty_ints, group_by, mix
from gtnpy.jit.decorators import inline, kernel
from gtnpy.jit.gil import POLL_EVERY, interrupted


@inline
def uniform(seed: int, draw: int) -> float:
    """A number in [0, 1) that depends on these two alone."""
    bits = mix(np.uint64(seed) + np.uint64(draw + 1) * np.uint64(0x9E3779B97F4A7C15))
    return (bits >> np.uint64(11)) * 2.0**-53


@kernel
def list_choices(arcs: Array, node_flags: Array, visiting_order: Array) -> Array:
    """Where each node's choices begin, then the choices: its arcs, and -1 to stop if it accepts.

    One more node follows the last. Its choices are the start nodes.
    """
    nodes = node_flags.size
    bounds, leaving = group_by(arcs[SRC], nodes, visiting_order)
    choices = empty_ints(3 * nodes + 2 + leaving.size)
    size = nodes + 2
    for node in range(nodes):
        choices[node] = size
        for i in range(bounds[node], bounds[node + 1]):
            choices[size] = leaving[i]
            size += 1
        choices[size] = -1
        size += node_flags[node] & ACCEPT != 0
    choices[nodes] = size
    for node in range(nodes):
        if node_flags[node] & START:
            choices[size] = node
            size += 1
    choices[nodes + 1] = size
    return choices[:size]


@kernel
def add_up_choices(choices: Array, nodes: int, probabilities: Array) -> None:
    """Turns the choices' chances into running totals within each node."""
    for node in range(nodes + 1):
        for i in range(choices[node] + 1, choices[node + 1]):
            probabilities[i] += probabilities[i - 1]


@kernel
def walk(
    arcs: Array,
    node_flags: Array,
    choices: Array,
    cumulative: Array,
    seed: int,
    limit: int,
    path: Array,
) -> int:
    """The length of a random walk, or -1 if it fails. Fills in as much of `path` as fits.

    Choices are even if `cumulative` is empty.
    """
    node, accepted = node_flags.size, -1
    for length in range(-1, limit + 1):
        if length >= 0 and node_flags[node] & ACCEPT:
            accepted = length
        if length == limit or (length % POLL_EVERY == POLL_EVERY - 1 and interrupted()):
            break
        low, high = choices[node], choices[node + 1]
        if low == high:
            return -1
        draw = uniform(seed, length + 1)
        if not cumulative.size:
            choice = choices[low + int(draw * (high - low))]
        elif cumulative[high - 1] > 0:
            choice = choices[
                low
                + np.searchsorted(cumulative[low : high - 1], draw * cumulative[high - 1], "right")
            ]
        else:
            return -1
        if choice < 0:
            break
        if 0 <= length < path.size:
            path[length] = choice
        node = arcs[DST, choice] if length >= 0 else choice
    return accepted
