"""Forward-backward on a dense graph, such as a bigram: a matrix-vector product for each frame.

On a bigram of 80 classes this is 3.5 times as fast as the general sweep. It runs in plain float64,
rescaled at each frame, and gives up if any node's probability falls so far below the largest that
underflow could matter. The general sweep then takes over.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, EPSILON, SRC, START, Array
from gtnpy.core.index import filled_ints
from gtnpy.engine.kernels.blocks import should_stop
from gtnpy.engine.kernels.plan import padded
from gtnpy.engine.kernels.slots import fill
from gtnpy.engine.kernels.wide import exp_below_one
from gtnpy.jit.decorators import i64, inline, kernel, u32
from gtnpy.jit.lanes import (
    LANES,
    as_double,
    as_lanes,
    gather,
    if_greater,
    load,
    max_of,
    maximum,
    store,
    sum_of,
)
from gtnpy.jit.spans import span

# What is flushed to zero lies below _FLUSHED, or that over _FAINT: far below _SMALLEST either way.
_FLUSHED = 2.0**-500
_SMALLEST = 2.0**-230
_FAINT = 2.0**-190
NEGLIGIBLE = 2.0**-80
BLOCK = 32  # Frames whose parts of the arcs' posteriors are added in one go.


class DenseGraph(NamedTuple):
    arcs: Array
    node_flags: Array
    labels: Array  # The one that all arcs into each node share. Its size is the *width* of a row.


class Kept(NamedTuple):
    """What the forward pass fills in. With fewer rows than frames, the last two wrap round."""

    probabilities: Array  # Each arc's, against the best into the same node. LANES of room follow.
    matrix: Array  # Their sums, by source and destination. It starts as zeros.
    reached: Array  # Row t has each node's probability after t frames.
    arriving: Array  # Row t has that before the emission of frame t.


@kernel
def node_labels(arcs: Array, row: int, num_nodes: int, num_classes: int) -> Array:
    """The label that all arcs into each node share, or 0, padded to whole lanes.

    Empty if they differ anywhere, or if a label is epsilon or beyond the classes.
    """
    labels = filled_ints(padded(num_nodes), i64(EPSILON))
    for arc in range(arcs.shape[1]):
        label = arcs[row, arc]
        head = u32(arcs[DST, arc])
        if not 0 <= label < num_classes or (labels[head] != label and labels[head] != EPSILON):
            return labels[:0]
        labels[head] = label
    for node in range(labels.size):
        labels[node] = max(labels[node], 0)
    return labels


@inline
def row_of(matrix: Array, row: int) -> Array:
    return span(matrix, row * matrix.shape[1], matrix.shape[1])


@inline
def add_rows(factors: Array, stride: int, matrix: Array, num_rows: int, out: Array) -> None:
    """Adds `factors[k * stride] * matrix[k]` to `out`, for each k below `num_rows`."""
    width = matrix.shape[1]
    for column in range(0, width, LANES):
        # Four sums, so that each addition need not wait for the one before.
        first = load(out, column)
        second = as_lanes(0, out)
        third = as_lanes(0, out)
        fourth = as_lanes(0, out)
        place = column
        factor = 0
        for _ in range(num_rows >> 2):
            first = first + load(matrix, place) * factors[factor]
            second = second + load(matrix, place + width) * factors[factor + stride]
            third = third + load(matrix, place + 2 * width) * factors[factor + 2 * stride]
            fourth = fourth + load(matrix, place + 3 * width) * factors[factor + 3 * stride]
            place += 4 * width
            factor += 4 * stride
        for _ in range(num_rows & 3):
            first = first + load(matrix, place) * factors[factor]
            place += width
            factor += stride
        store(out, column, (first + second) + (third + fourth))


@inline
def _fill_matrix(arcs: Array, weights: Array, kept: Kept, tops: Array) -> bool:
    """Also notes the best weight into each node in `tops`. False if a weight is NaN or inf."""
    probabilities = kept.probabilities
    fill(span(tops, 0, tops.size), -np.inf)
    for arc in range(weights.size):
        if not weights[arc] < np.inf:
            return False
        head = u32(arcs[DST, arc])
        tops[head] = max(tops[head], weights[arc])
    for arc in range(weights.size):
        probabilities[arc] = weights[arc] - tops[u32(arcs[DST, arc])]
    for arc in range(0, weights.size, LANES):
        store(probabilities, arc, exp_below_one(load(probabilities, arc)))
    for arc in range(weights.size):
        kept.matrix[u32(arcs[SRC, arc]), u32(arcs[DST, arc])] += probabilities[arc]
    return True


@inline
def _read_emissions(
    labels: Array, scores: Array, tops: Array, arriving: Array, out: Array
) -> float:
    """Each node's emission. Returns the best, or NaN if one is NaN or inf, or a node is faint."""
    best = as_lanes(-np.inf, tops)
    doubts = as_lanes(0, tops)
    for node in range(0, labels.size, LANES):
        emission = as_double(gather(scores, labels, node))
        store(out, node, emission)
        top = load(tops, node)  # It is -inf for a node that no arc enters.
        best = maximum(if_greater(top, -np.inf, emission, -np.inf), best)
        is_faint = if_greater(load(arriving, node), _SMALLEST, 0, 1)
        doubts = doubts + if_greater(top, -np.inf, is_faint, 0) + if_greater(np.inf, emission, 0, 1)
    return np.nan if sum_of(doubts) else max_of(best)


@inline
def _emit(emissions: Array, shift: float, tops: Array, arriving: Array, reached: Array) -> float:
    """Multiplies what arrives by its emission, and rescales. Returns the log of the scale, or NaN."""
    best = as_lanes(-np.inf, tops)
    for node in range(0, tops.size, LANES):
        score = load(emissions, node) - shift + load(tops, node)
        store(reached, node, score)
        best = maximum(score, best)
    second_shift = max_of(best)
    best = as_lanes(0, tops)
    for node in range(0, tops.size, LANES):
        value = load(arriving, node) * exp_below_one(load(reached, node) - second_shift)
        store(reached, node, value)
        best = maximum(value, best)
    largest = max_of(best)
    # If the best emission falls on a faint node, the emissions flushed to zero could matter.
    if largest < _FAINT:
        return np.nan
    for node in range(0, tops.size, LANES):
        value = load(reached, node) * (1 / largest)
        store(reached, node, if_greater(value, _FLUSHED, value, 0))
    return shift + second_shift + np.log(largest)


@inline
def accepted(node_flags: Array, reached: Array) -> float:
    total = 0.0
    for node in range(node_flags.size):
        if node_flags[node] & ACCEPT:
            total += reached[node]
    return total


@kernel
def forward(graph: DenseGraph, weights: Array, scores: Array, kept: Kept) -> float:
    """The log of the sum over paths, or NaN if it has given up."""
    num_nodes = graph.node_flags.size
    tops = np.empty(graph.labels.size, np.float64)
    emissions = np.empty(graph.labels.size, np.float64)
    if not _fill_matrix(graph.arcs, weights, kept, tops):
        return np.nan
    reached = row_of(kept.reached, i64(0))
    fill(reached, 0.0)
    for node in range(num_nodes):
        reached[node] = graph.node_flags[node] & START

    total = 0.0
    for frame in range(len(scores)):
        arriving = row_of(kept.arriving, frame % len(kept.arriving))
        fill(arriving, 0.0)
        add_rows(reached, i64(1), kept.matrix, num_nodes, arriving)
        shift = _read_emissions(graph.labels, row_of(scores, frame), tops, arriving, emissions)
        if not shift > -np.inf:
            return np.nan
        reached = row_of(kept.reached, (frame + 1) % len(kept.reached))
        total += _emit(emissions, shift, tops, arriving, reached)
        if np.isnan(total) or should_stop(kept.matrix.size // LANES, frame, frame + 1):
            return np.nan
    ending = accepted(graph.node_flags, reached)
    return total + np.log(ending) if ending > _SMALLEST else np.nan


class Workspace(NamedTuple):
    """Zeros for the backward pass, in rows of the graph's width."""

    transposed: Array  # Like the matrix.
    pair_sums: Array  # Like the matrix: the sum over frames of reached(source) * ratio(target).
    ratios: Array  # BLOCK rows: each node's posterior, over what arrives at it.
    posteriors: Array  # One row.


@inline
def _add_pair_sums(
    kept: Kept, work: Workspace, first: int, num_frames: int, num_nodes: int
) -> None:
    width = kept.matrix.shape[1]
    for node in range(num_nodes):
        start = first * width + node
        reached = span(kept.reached, start, kept.reached.size - start)
        add_rows(reached, width, work.ratios, num_frames, row_of(work.pair_sums, node))


@kernel
def backward(
    graph: DenseGraph, kept: Kept, work: Workspace, by_node: Array, with_arcs: bool, by_arc: Array
) -> None:
    """Writes the posterior of each node at each frame and, if asked, that of each arc."""
    num_nodes = graph.node_flags.size
    num_frames = len(by_node)
    posteriors = row_of(work.posteriors, i64(0))
    ending = accepted(graph.node_flags, row_of(kept.reached, num_frames))
    for node in range(num_nodes):
        for other in range(num_nodes):
            work.transposed[other, node] = kept.matrix[node, other]
        if graph.node_flags[node] & ACCEPT:
            posteriors[node] = kept.reached[num_frames, node] / ending

    for frame in range(num_frames - 1, -1, -1):
        ratios = row_of(work.ratios, frame % BLOCK)
        start = frame * posteriors.size
        for node in range(0, posteriors.size, LANES):
            posterior = load(posteriors, node)
            store(by_node, start + node, posterior)
            ratio = posterior / load(kept.arriving, start + node)
            store(ratios, node, if_greater(posterior, NEGLIGIBLE, ratio, 0))
        fill(posteriors, 0.0)
        add_rows(ratios, i64(1), work.transposed, num_nodes, posteriors)
        for node in range(0, posteriors.size, LANES):
            store(posteriors, node, load(posteriors, node) * load(kept.reached, start + node))
        if with_arcs and frame % BLOCK == 0:
            _add_pair_sums(kept, work, frame, min(BLOCK, num_frames - frame), num_nodes)
        if should_stop(kept.matrix.size // LANES, frame, frame + 1):
            return
    if with_arcs:
        for arc in range(by_arc.size):
            pair_sum = work.pair_sums[u32(graph.arcs[SRC, arc]), u32(graph.arcs[DST, arc])]
            by_arc[arc] = kept.probabilities[arc] * pair_sum
