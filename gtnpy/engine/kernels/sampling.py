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


@inline
def _onward(product: Product, betas: Array, frame: int, arc: int) -> float:
    """The log of the sum over the ways to finish that begin with this arc."""
    label = product.labels[arc]
    if label == EPSILON:
        return product.weights[arc] + betas[frame, product.targets[arc]]
    if frame == len(product.scores):
        return -np.inf
    return (
        product.weights[arc] + product.scores[frame, label] + betas[frame + 1, product.targets[arc]]
    )


@inline
def _can_stop(product: Product, frame: int, node: int) -> bool:
    return frame == len(product.scores) and product.node_flags[node] & ACCEPT != 0


@kernel
def fill_betas(product: Product, betas: Array) -> None:
    """For each frame and node, the log of the sum over the ways to finish from there."""
    for frame in range(len(product.scores), -1, -1):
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
            betas[frame, node] = top + np.log(total)
        if should_stop(product.weights.size, frame, frame + 1):
            return


@kernel
def walk(product: Product, betas: Array, node: int, draws: Array, path: Array) -> int:
    """Fills in a row of cells and a row of arcs, and returns the length, or -1 if it fails.

    It takes a draw for each step, and stops when `path` is full, back at the last accept node.
    """
    frame = 0
    accepted_length = -1
    for step in range(draws.size):
        rest = draws[step]
        if _can_stop(product, frame, node):
            accepted_length = step
            rest -= np.exp(-betas[frame, node])
        chosen = -1
        for arc in range(product.bounds[node], product.bounds[node + 1]):
            share = np.exp(_onward(product, betas, frame, arc) - betas[frame, node])
            if rest >= 0 and share > 0:
                chosen = arc
                rest -= share
        if chosen < 0 or step == path.shape[1]:
            break
        label = product.labels[chosen]
        path[0, step] = -1 if label == EPSILON else frame * product.scores.shape[1] + label
        path[1, step] = chosen
        frame += label != EPSILON
        node = product.targets[chosen]
    return accepted_length
