"""Forward-backward on a grid of frames x labels, which is the lattice of every transducer.

A node's probability is kept as exp(top) * ratio, where `top` is the score of its best path. So a node
takes no log, and its exps do not wait for one another. As in a sweep, the forward pass records each
arc's share of what reaches its node, and the backward pass sends posteriors back through the shares.
"""

import math
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import inline, kernel, routine
from gtnpy.jit.spans import span

FRAMES, LABELS, MAY_END = range(3)  # The columns of the table of moves.
FIRST_LABEL, FIRST_FRAME, LAST_LABEL, LAST_FRAME = range(4)  # Of the items' bounds, as in k2.
_NO_CELL = -1
_LARGEST_RATIO = 1e100  # What underflows in an exp is then negligible even after it is multiplied.


class _Item(NamedTuple):
    """The arcs of a cell lie together, and cell `frame * width + place` is in that frame's window."""

    weights: Array
    starts: Array
    bounds: Array
    moves: Array
    num_moves: int
    width: int


class _Memory(NamedTuple):
    shares: Array  # Of each arc.
    tops: Array  # Of each cell, and then of the last node. So are the next two.
    ratios: Array
    posteriors: Array
    sources: Array  # The cell from which each move reaches the node in hand.


@routine
def _new_memory(weights: Array) -> _Memory:
    _, num_frames, width, num_moves = weights.shape
    num_nodes = num_frames * width + 1
    return _Memory(
        np.empty(num_nodes * num_moves),
        np.empty(num_nodes),
        np.empty(num_nodes),
        np.empty(num_nodes),
        np.empty(num_moves, np.int64),
    )


@inline
def _own(batch: Array, index: int) -> Array:
    size = batch.size // len(batch)
    return span(batch, index * size, size)


@inline
def _item(weights: Array, starts: Array, bounds: Array, moves: Array, index: int) -> _Item:
    own_moves = span(moves, 0, moves.size)
    own = (_own(weights, index), _own(starts, index), _own(bounds, index))
    return _Item(own[0], own[1], own[2], own_moves, len(moves), weights.shape[2])


@inline
def _labels(item: _Item, frame: int) -> tuple[int, int]:
    """The lowest and highest numbers of labels of a frame's nodes."""
    last = item.bounds[LAST_LABEL]
    if frame == item.bounds[LAST_FRAME]:
        return last, last
    start = item.starts[frame]
    return max(start, item.bounds[FIRST_LABEL]), min(start + item.width - 1, last)


@inline
def _node(item: _Item, frame: int, label: int) -> int:
    if frame == item.bounds[LAST_FRAME]:
        return frame * item.width
    return frame * item.width + label - item.starts[frame]


@inline
def _source(item: _Item, frame: int, label: int, move: int) -> int:
    """The cell from which a move leads to a node, if there is one."""
    row = span(item.moves, 3 * move, 3)
    if frame == item.bounds[LAST_FRAME] and not row[MAY_END]:
        return _NO_CELL
    frame -= row[FRAMES]
    label -= row[LABELS]
    if frame < item.bounds[FIRST_FRAME] or label < item.bounds[FIRST_LABEL]:
        return _NO_CELL
    place = label - item.starts[frame]
    return frame * item.width + place if 0 <= place < item.width else _NO_CELL


@inline
def _best_arrival(item: _Item, memory: _Memory, frame: int, label: int) -> float:
    """Notes a node's sources, and leaves the score of the best path by each in its share."""
    top = -np.inf
    for move in range(item.num_moves):
        source = _source(item, frame, label, move)
        memory.sources[move] = _NO_CELL
        if source != _NO_CELL:
            arc = source * item.num_moves + move
            score = memory.tops[source] + item.weights[arc]
            memory.shares[arc] = 0
            # The weight of an arc that no path reaches does not count, even if it is NaN.
            if memory.tops[source] != -np.inf and score != -np.inf:
                memory.sources[move] = source
                memory.shares[arc] = score
                top = top if score <= top else score
    return top


@inline
def _sum_node(item: _Item, memory: _Memory, frame: int, label: int) -> None:
    top = _best_arrival(item, memory, frame, label)
    ratio = 0.0
    for move in range(item.num_moves):
        source = memory.sources[move]
        if source != _NO_CELL:
            arc = source * item.num_moves + move
            memory.shares[arc] = memory.ratios[source] * math.exp(memory.shares[arc] - top)
            ratio += memory.shares[arc]
    inverse = 1 / ratio
    for move in range(item.num_moves):
        if memory.sources[move] != _NO_CELL:
            memory.shares[memory.sources[move] * item.num_moves + move] *= inverse
    if ratio > _LARGEST_RATIO:
        top += math.log(ratio)
        ratio = 1.0
    node = _node(item, frame, label)
    memory.tops[node] = top
    memory.ratios[node] = ratio


@inline
def _forward(item: _Item, memory: _Memory) -> float:
    first_frame = item.bounds[FIRST_FRAME]
    for frame in range(first_frame, item.bounds[LAST_FRAME] + 1):
        lowest, highest = _labels(item, frame)
        for label in range(lowest, highest + 1):
            node = _node(item, frame, label)
            memory.posteriors[node] = 0
            if frame == first_frame and label == item.bounds[FIRST_LABEL]:
                memory.tops[node] = 0
                memory.ratios[node] = 1
            else:
                _sum_node(item, memory, frame, label)
    last = item.bounds[LAST_FRAME] * item.width
    return memory.tops[last] + np.log(memory.ratios[last])


@inline
def _backward(item: _Item, memory: _Memory, negligible: float, seed: float, out: Array) -> None:
    memory.posteriors[item.bounds[LAST_FRAME] * item.width] = 1
    for frame in range(item.bounds[LAST_FRAME], item.bounds[FIRST_FRAME] - 1, -1):
        lowest, highest = _labels(item, frame)
        for label in range(highest, lowest - 1, -1):
            through = memory.posteriors[_node(item, frame, label)]
            for move in range(item.num_moves if through else 0):
                source = _source(item, frame, label, move)
                if source != _NO_CELL:
                    arc = source * item.num_moves + move
                    posterior = through * memory.shares[arc]
                    if posterior > negligible:
                        memory.posteriors[source] += posterior
                        out[arc] = seed * posterior


@inline
def _spoil(item: _Item, out: Array) -> None:
    """Gives NaN to the arcs of all an item's cells."""
    for frame in range(item.bounds[FIRST_FRAME], item.bounds[LAST_FRAME]):
        lowest, highest = _labels(item, frame)
        first = _node(item, frame, lowest)
        for arc in range(first * item.num_moves, (first + highest + 1 - lowest) * item.num_moves):
            out[arc] = np.nan


@kernel
def sum_grids(
    weights: Array,
    starts: Array,
    bounds: Array,
    moves: Array,
    totals: Array,
    negligible: float,
    seed: float,
    out: Array,
) -> None:
    """Fills in `totals`. Unless the seed is 0, it writes seed * posteriors into the zeros of `out`."""
    memory = _new_memory(weights)
    for index in range(len(weights)):
        item = _item(weights, starts, bounds, moves, index)
        total = _forward(item, memory)
        totals[index] = total
        if seed and abs(total) < np.inf:
            _backward(item, memory, negligible, seed, _own(out, index))
        elif seed and total != -np.inf:
            _spoil(item, _own(out, index))


@inline
def _mean_costs(item: _Item, posteriors: Array, costs: Array, means: Array, step: int) -> None:
    """Each node's mean cost of the paths up to it if `step` is 1, or from it on if it is -1.

    Paths are drawn by their posteriors. `means` has a sum of costs and a probability for each node.
    """
    first_frame = item.bounds[FIRST_FRAME]
    last_frame = item.bounds[LAST_FRAME]
    for count in range(last_frame - first_frame + 1):
        frame = first_frame + count if step > 0 else last_frame - count
        lowest, highest = _labels(item, frame)
        for offset in range(highest + 1 - lowest):
            label = lowest + offset if step > 0 else highest - offset
            node = _node(item, frame, label)
            for move in range(item.num_moves):
                source = _source(item, frame, label, move)
                arc = source * item.num_moves + move
                if source != _NO_CELL and posteriors[arc] > 0:
                    known, growing = (source, node) if step > 0 else (node, source)
                    means[2 * growing] += posteriors[arc] * (_mean(means, known) + costs[arc])
                    means[2 * growing + 1] += posteriors[arc]


@inline
def _mean(means: Array, node: int) -> float:
    return means[2 * node] / means[2 * node + 1] if means[2 * node + 1] else 0.0


@inline
def _covariances(item: _Item, costs: Array, before: Array, after: Array, out: Array) -> None:
    overall = _mean(before, item.bounds[LAST_FRAME] * item.width)
    for frame in range(item.bounds[FIRST_FRAME], item.bounds[LAST_FRAME] + 1):
        lowest, highest = _labels(item, frame)
        for label in range(lowest, highest + 1):
            onward = _mean(after, _node(item, frame, label))
            for move in range(item.num_moves):
                source = _source(item, frame, label, move)
                arc = source * item.num_moves + move
                if source != _NO_CELL and item.weights[arc] > 0:
                    through_arc = _mean(before, source) + costs[arc] + onward
                    out[arc] = item.weights[arc] * (through_arc - overall)


@kernel
def move_posteriors(
    posteriors: Array, starts: Array, bounds: Array, moves: Array, costs: Array, out: Array
) -> None:
    """Writes how the posteriors move as the weights move along `costs`, which is a covariance."""
    num_nodes = posteriors.shape[1] * posteriors.shape[2] + 1
    for index in range(len(posteriors)):
        item = _item(posteriors, starts, bounds, moves, index)
        own_costs = _own(costs, index)
        before = np.zeros(2 * num_nodes)
        after = np.zeros(2 * num_nodes)
        _mean_costs(item, item.weights, own_costs, before, 1)
        _mean_costs(item, item.weights, own_costs, after, -1)
        _covariances(item, own_costs, before, after, _own(out, index))
