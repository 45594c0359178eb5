"""The Viterbi algorithm on a circuit, with an item of the batch in each lane, in float64.

It records no choices. Tracing back finds each cell's best link again, from the scores of the block.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.engine.kernels.blocks import should_stop
from gtnpy.engine.kernels.shared import WIDTH, Links, copy_row, has_ending, row_of
from gtnpy.jit.decorators import i64, inline, kernel, routine, u32
from gtnpy.jit.lanes import Lanes, as_double, as_lanes, load_many, maximum, store
from gtnpy.jit.spans import span


class Model(NamedTuple):
    incoming: Links
    weights: Array
    arcs: Array  # The graph's arc for each link, or a negative number.
    columns: Array
    accepts: Array


class Memory(NamedTuple):
    frames: Array  # A row of scores for each frame. None is NaN or inf.
    checkpoints: Array  # The best score into each cell, before each block.
    best: Array  # The same before one block, and after each of its frames.


class Results(NamedTuple):
    """Each has an entry for each lane."""

    lengths: Array  # The input.
    scores: Array  # They begin as -inf.
    cells: Array  # Where each path has been traced back to.
    paths: Array  # A row of arcs, last first.
    sizes: Array  # Of the paths. They begin as zeros.
    ties: Array  # Whether another path is as good, but for rounding. They begin as False.


_ROUNDING = 1e-12


@inline
def _are_tied(score: float, other: float) -> bool:
    return abs(score - other) <= _ROUNDING * (1 + min(abs(score), abs(other))) < np.inf


@inline
def _best_arrival(model: Model, cell: int, row: Array) -> Lanes:
    link = u32(model.incoming.bounds[cell])
    end = u32(model.incoming.bounds[cell + 1])
    others = span(model.incoming.others, 0, model.weights.size)
    weights = span(model.weights, 0, model.weights.size)
    first = as_lanes(-np.inf, load_many(row, 0))
    second = first
    while link + 2 <= end:
        first = maximum(load_many(row, others[link]) + weights[link], first)
        second = maximum(load_many(row, others[link + 1]) + weights[link + 1], second)
        link += 2
    if link < end:
        first = maximum(load_many(row, others[link]) + weights[link], first)
    return maximum(first, second)


@inline
def _follow_epsilons(model: Model, row: Array) -> None:
    for cell in range(model.columns.size, model.accepts.size):
        store(row, cell * WIDTH, _best_arrival(model, cell, row))


@routine
def _advance(model: Model, memory: Memory, frame: int, slot: int) -> None:
    previous = row_of(memory.best, slot)
    current = row_of(memory.best, slot + 1)
    scores = row_of(memory.frames, frame)
    for cell in range(model.columns.size):
        emission = as_double(load_many(scores, model.columns[cell]))
        store(current, cell * WIDTH, _best_arrival(model, cell, previous) + emission)
    _follow_epsilons(model, current)


@inline
def _note_endings(model: Model, row: Array, step: int, results: Results) -> None:
    for lane in range(WIDTH):
        if results.lengths[lane] == step:
            runner_up = -np.inf
            for cell in range(model.accepts.size):
                score = row[cell * WIDTH + lane] if model.accepts[cell] else -np.inf
                runner_up = max(runner_up, min(score, results.scores[lane]))
                if score > results.scores[lane]:
                    results.scores[lane] = score
                    results.cells[lane] = cell
            results.ties[lane] = _are_tied(results.scores[lane], runner_up)


@inline
def _trace_block(
    model: Model, memory: Memory, first: int, end: int, lane: int, results: Results
) -> None:
    """Takes a lane's path back to step `first`, or in the first block to the origin."""
    links = model.incoming
    cell = i64(results.cells[lane])
    step = min(end, i64(results.lengths[lane]))
    while cell and (step > first or first == 0):
        if cell < model.columns.size:
            step -= 1
        row = row_of(memory.best, step - first)
        chosen = i64(links.bounds[cell])
        top = -np.inf
        runner_up = -np.inf
        for link in range(i64(links.bounds[cell]), i64(links.bounds[cell + 1])):
            score = row[links.others[link] + lane] + model.weights[link]
            runner_up = max(runner_up, min(score, top))
            if score > top:
                top = score
                chosen = link
        results.ties[lane] |= _are_tied(top, runner_up)
        if model.arcs[chosen] >= 0:
            results.paths[lane, results.sizes[lane]] = model.arcs[chosen]
            results.sizes[lane] += 1
        cell = links.others[chosen] // WIDTH
    results.cells[lane] = cell


@kernel
def best_paths(model: Model, memory: Memory, traces: bool, results: Results) -> None:
    num_frames = len(memory.frames)
    length = len(memory.best) - 1
    start = row_of(memory.best, i64(0))
    for place in range(start.size):
        start[place] = 0.0 if place < WIDTH else -np.inf
    _follow_epsilons(model, start)
    for frame in range(num_frames):
        slot = frame % length
        if slot == 0 and frame:
            copy_row(row_of(memory.best, length), start)
        if slot == 0 and traces:
            copy_row(start, row_of(memory.checkpoints, frame // length))
        _advance(model, memory, frame, slot)
        if has_ending(results.lengths, frame + 1):
            _note_endings(model, row_of(memory.best, slot + 1), frame + 1, results)
        if should_stop(model.weights.size, frame, frame + 1):
            return
    if not traces:
        return
    for block in range(len(memory.checkpoints) - 1, -1, -1):
        first = block * length
        end = min(first + length, num_frames)
        if end < num_frames:
            copy_row(row_of(memory.checkpoints, block), start)
            for frame in range(first, end):
                _advance(model, memory, frame, frame - first)
        for lane in range(WIDTH):
            if abs(results.scores[lane]) < np.inf:
                _trace_block(model, memory, first, end, lane, results)
        if should_stop(model.weights.size, first, end):
            return
