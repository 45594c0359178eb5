"""Drawing a path of a graph's product with frames, from a table of frames x nodes."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, EPSILON, Array
from gtnpy.engine.kernels.blocks import should_stop
from gtnpy.jit.decorators import inline, kernel

_NEGLIGIBLE = -40.0  # The log of a share that cannot change a sum in float64.


class Product(NamedTuple):
    """The arcs are in the order of their sources. Those with a label past the classes are left out."""

    scores: Array  # Frames x classes.
    node_flags: Array
    order: Array  # The nodes, each after those that its epsilon arcs lead to.
    bounds: Array  # Node n has arcs bounds[n] to bounds[n + 1].
    targets: Array
    labels: Array
    weights: Array


class Betas(NamedTuple):
    """For each frame and node, the log of the sum over the ways to finish from there."""

    table: (
        Array  # Each row's highest is 0, so that a huge score absorbs none of an earlier frame's.
    )
    shifts: Array  # What was taken from each row for that, beyond what the next had lost.


@inline
def _onward(product: Product, betas: Betas, frame: int, arc: int) -> float:
    """The part of a beta that begins with this arc."""
    label = product.labels[arc]
    target = product.targets[arc]
    if label == EPSILON:
        return product.weights[arc] + betas.table[frame, target]
    if frame == len(product.scores):
        return -np.inf
    taken = product.weights[arc] + product.scores[frame, label]
    return taken + betas.table[frame + 1, target] - betas.shifts[frame]


@inline
def _can_stop(product: Product, frame: int, node: int) -> bool:
    return frame == len(product.scores) and product.node_flags[node] & ACCEPT != 0


@kernel
def fill_betas(product: Product, betas: Betas) -> None:
    """The shifts begin as zeros."""
    for frame in range(len(product.scores), -1, -1):
        highest = -np.inf
        for node in product.order:
            top = 0.0 if _can_stop(product, frame, node) else -np.inf
            total = 1.0  # In units of exp(top).
            for arc in range(product.bounds[node], product.bounds[node + 1]):
                onward = _onward(product, betas, frame, arc)
                if onward > top:
                    total = total * np.exp(top - onward) + 1
                    top = onward
                elif onward - top > _NEGLIGIBLE:
                    total += np.exp(onward - top)
            betas.table[frame, node] = top + np.log(total)
            highest = max(highest, betas.table[frame, node])
        if highest > -np.inf:
            betas.shifts[frame] = highest
            for node in product.order:
                betas.table[frame, node] -= highest
        if should_stop(product.weights.size, frame, frame + 1):
            return


@inline
def _choose(product: Product, betas: Betas, frame: int, node: int, draw: float) -> int:
    """An arc, or -1 to stop. The shares are summed anew, since huge scores round the betas."""
    stopping = -betas.shifts[frame] if _can_stop(product, frame, node) else -np.inf
    top = stopping
    for arc in range(product.bounds[node], product.bounds[node + 1]):
        top = max(top, _onward(product, betas, frame, arc))
    total = np.exp(stopping - top)
    for arc in range(product.bounds[node], product.bounds[node + 1]):
        total += np.exp(_onward(product, betas, frame, arc) - top)

    rest = draw * total - np.exp(stopping - top)
    chosen = -1
    for arc in range(product.bounds[node], product.bounds[node + 1]):
        share = np.exp(_onward(product, betas, frame, arc) - top)
        if rest >= 0 and share > 0:
            chosen = arc
            rest -= share
    return chosen


@kernel
def walk(product: Product, betas: Betas, node: int, draws: Array, path: Array) -> int:
    """Fills in a row of cells and a row of arcs, and returns the length, or -1 if it fails.

    It takes a draw for each step, and stops when `path` is full, back at the last accept node.
    """
    frame = 0
    accepted_length = -1
    for step in range(draws.size):
        if _can_stop(product, frame, node):
            accepted_length = step
        chosen = _choose(product, betas, frame, node, draws[step])
        if chosen < 0 or step == path.shape[1]:
            break
        label = product.labels[chosen]
        path[0, step] = -1 if label == EPSILON else frame * product.scores.shape[1] + label
        path[1, step] = chosen
        frame += label != EPSILON
        node = product.targets[chosen]
    return accepted_length
