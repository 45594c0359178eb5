"""The sum over the paths of a dense graph against frames: a matrix-vector product for each frame.

It runs in plain float64, rescaled at each frame, and gives up if any node's probability falls so far
below the largest that underflow could matter. The general sweep then takes over.
"""

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, EPSILON, SRC, START, Array
from gtnpy.core.index import filled_ints
from gtnpy.engine.plan import padded
from gtnpy.engine.sweep import fill
from gtnpy.engine.wide import exp_below_one, maximum
from gtnpy.engine.windows import should_stop
from gtnpy.jit.decorators import inline, kernel, u32
from gtnpy.jit.lanes import (
    LANES,
    as_double,
    as_lanes,
    gather,
    if_greater,
    load,
    max_of,
    store,
    sum_of,
)

# What is flushed to zero lies below 2**-500, or that over _FAINT: far below _SMALLEST either way.
_SMALLEST, _FAINT = 2.0**-230, 2.0**-190
_BLOCK = 32  # Frames whose shares of the arcs' gradient are added in one go.
_NEGLIGIBLE = 2.0**-80


@kernel
def node_labels(arcs: Array, side: int, nodes: int, num_classes: int) -> Array:
    """The label that all arcs into each node share, or 0, padded to whole lanes.

    Empty if they differ anywhere, or if a label is epsilon or beyond the classes.
    """
    labels = filled_ints(padded(nodes), EPSILON)
    for arc in range(arcs.shape[1]):
        label, head = arcs[side, arc], u32(arcs[DST, arc])
        if not 0 <= label < num_classes or (labels[head] != label and labels[head] != EPSILON):
            return labels[:0]
        labels[head] = label
    for node in range(labels.size):
        labels[node] = max(labels[node], 0)
    return labels


@inline
def _combine(
    factors: Array, start: int, stride: int, matrix: Array, rows: int, out: Array, at: int
) -> None:
    """Adds `factors[start + k * stride] * matrix[k]`, for k below `rows`, to a row of `out`."""
    width = matrix.shape[1]
    for column in range(0, width, LANES):
        # Four sums, so that each addition need not wait for the one before.
        a, b, c, d = load(out, at + column), as_lanes(0, out), as_lanes(0, out), as_lanes(0, out)
        place, factor = column, start
        for _ in range(rows >> 2):
            a = a + load(matrix, place) * factors.flat[np.uint64(factor)]
            b = b + load(matrix, place + width) * factors.flat[np.uint64(factor + stride)]
            c = c + load(matrix, place + 2 * width) * factors.flat[np.uint64(factor + 2 * stride)]
            d = d + load(matrix, place + 3 * width) * factors.flat[np.uint64(factor + 3 * stride)]
            place, factor = place + 4 * width, factor + 4 * stride
        for _ in range(rows & 3):
            a = a + load(matrix, place) * factors.flat[np.uint64(factor)]
            place, factor = place + width, factor + stride
        store(out, at + column, (a + b) + (c + d))


@kernel
def forward(
    arcs: Array,
    node_flags: Array,
    labels: Array,
    weights: Array,
    scores: Array,
    probabilities: Array,
    matrix: Array,
    reached: Array,
    arriving: Array,
) -> float:
    """The log of the sum over paths, or NaN if it has given up. Fills in the last four arrays.

    `probabilities` are the arcs' probabilities, relative to the best into the same node, and `matrix` adds
    them up by source and destination. Row t of `reached` holds each node's probability after t frames,
    and `arriving` that before the next emission. With fewer rows than frames, they wrap round.
    """
    nodes, width = node_flags.size, labels.size
    tops, frame = np.empty(width), np.empty(width)
    fill(tops, 0, width, -np.inf)
    fill(matrix, 0, matrix.size, 0.0)
    fill(reached, 0, width, 0.0)
    for arc in range(weights.size):
        if not weights[arc] < np.inf:
            return np.nan
        tops[u32(arcs[DST, arc])] = max(tops[u32(arcs[DST, arc])], weights[arc])
    for arc in range(weights.size):
        probabilities[arc] = weights[arc] - tops[u32(arcs[DST, arc])]
    for arc in range(0, weights.size, LANES):
        store(probabilities, arc, exp_below_one(load(probabilities, arc)))
    for arc in range(weights.size):
        matrix[u32(arcs[SRC, arc]), u32(arcs[DST, arc])] += probabilities[arc]
    for node in range(nodes):
        reached[0, node] = node_flags[node] & START

    total, row = 0.0, 0
    for t in range(len(scores)):
        before, row, into = row * width, (t + 1) % len(reached), t % len(arriving) * width
        fill(arriving, into, into + width, 0.0)
        _combine(reached, before, 1, matrix, nodes, arriving, into)
        top, doubt = as_lanes(-np.inf, tops), as_lanes(0, tops)
        for node in range(0, width, LANES):
            emission = as_double(gather(scores, t * scores.shape[1], labels, node))
            store(frame, node, emission)
            entered = load(tops, node)
            top = maximum(if_greater(entered, -np.inf, emission, -np.inf), top)
            faint = if_greater(load(arriving, into + node), _SMALLEST, 0, 1)
            doubt = (
                doubt + if_greater(entered, -np.inf, faint, 0) + if_greater(np.inf, emission, 0, 1)
            )
        shift = max_of(top)
        if sum_of(doubt) or shift == -np.inf or should_stop(matrix.size // LANES, t, t + 1):
            return np.nan
        top = as_lanes(-np.inf, tops)
        for node in range(0, width, LANES):
            store(frame, node, load(frame, node) - shift + load(tops, node))
            top = maximum(load(frame, node), top)
        second_shift, top = max_of(top), as_lanes(0, tops)
        for node in range(0, width, LANES):
            value = load(arriving, into + node) * exp_below_one(load(frame, node) - second_shift)
            store(frame, node, value)
            top = maximum(value, top)
        largest = max_of(top)
        # If the best emission falls on a faint node, the emissions flushed to zero could matter.
        if largest < _FAINT:
            return np.nan
        total += shift + second_shift + np.log(largest)
        for node in range(0, width, LANES):
            value = load(frame, node) * (1 / largest)
            store(reached, row * width + node, if_greater(value, 2.0**-500, value, 0))
    ending = 0.0
    for node in range(nodes):
        ending += reached[row, node] if node_flags[node] & ACCEPT else 0.0
    return total + np.log(ending) if ending > _SMALLEST else np.nan


@kernel
def backward(
    arcs: Array,
    node_flags: Array,
    probabilities: Array,
    matrix: Array,
    reached: Array,
    arriving: Array,
    seed: float,
    by_node: Array,
    by_arc: Array,
) -> None:
    """Writes seed * posterior for each frame and node, and for each arc unless that is empty."""
    nodes, width, frames = node_flags.size, matrix.shape[1], len(by_node)
    transposed, sums = np.empty((width, width)), np.empty((width, width))
    ratios, posterior = np.empty((_BLOCK, width)), np.empty(width)
    fill(transposed, 0, transposed.size, 0.0)
    fill(sums, 0, sums.size, 0.0)
    fill(posterior, 0, width, 0.0)
    ending = 0.0
    for node in range(nodes):
        for other in range(nodes):
            transposed[other, node] = matrix[node, other]
        ending += reached[frames, node] if node_flags[node] & ACCEPT else 0.0
    for node in range(nodes):
        posterior[node] = reached[frames, node] / ending if node_flags[node] & ACCEPT else 0.0

    for t in range(frames - 1, -1, -1):
        ratio = t % _BLOCK * width
        for node in range(0, width, LANES):
            share = load(posterior, node)
            store(by_node, t * width + node, share * seed)
            share = if_greater(share, _NEGLIGIBLE, share / load(arriving, t * width + node), 0)
            store(ratios, ratio + node, share)
            store(posterior, node, 0)
        _combine(ratios, ratio, 1, transposed, nodes, posterior, 0)
        for node in range(0, width, LANES):
            store(posterior, node, load(posterior, node) * load(reached, t * width + node))
        for node in range(nodes if by_arc.size and not ratio else 0):
            rows = min(_BLOCK, frames - t)
            _combine(reached, t * width + node, width, ratios, rows, sums, node * width)
        if should_stop(matrix.size // LANES, t, t + 1):
            return
    for arc in range(by_arc.size):
        by_arc[arc] = seed * probabilities[arc] * sums[u32(arcs[SRC, arc]), u32(arcs[DST, arc])]
