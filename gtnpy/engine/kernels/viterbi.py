"""The Viterbi algorithm on a plan, with the windows and blocks of the sum's sweep.

Scores are added in float64, so that a path of any length is chosen as exactly as a short one.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import empty_ints, with_room
from gtnpy.engine.kernels.blocks import Blocks, plan_blocks, should_stop, steps_of
from gtnpy.engine.kernels.plan import (
    KIND_BITS,
    NEW_LABELS,
    ORIGIN,
    SAME_FRAME,
    Plan,
    is_banded,
    unpack,
)
from gtnpy.engine.kernels.slots import Frames, copy, fetch, fill, read_frame, take, to_lanes
from gtnpy.engine.kernels.windows import Windows, narrow_windows, open_windows
from gtnpy.jit.decorators import i64, inline, kernel, routine
from gtnpy.jit.lanes import LANES, as_double, as_lanes, gather, if_greater, load, maximum, store
from gtnpy.jit.spans import span


class _Search(NamedTuple):
    """One graph against its frames. A *state* is the best score of a path into each cell."""

    plan: Plan
    frames: Frames
    blocks: Blocks
    windows: Windows
    weights: Array  # For each lane.
    states: Array  # Two, which take turns.
    row: Array  # The frame's score in each column.
    checkpoints: Array
    choices: Array  # Each cell's best slot, at each step of one block.


class _Step(NamedTuple):
    previous: Array
    current: Array
    choices: Array
    records: bool


@inline
def _advance_bands(search: _Search, step: _Step, group: int) -> None:
    """`_advance_group` for three bands and no record. Its sums have the same bits."""
    first = i64(search.plan.bounds[group])
    best = as_lanes(-np.inf, step.current)
    for band in range(3):
        slot = first + band
        source = load(step.previous, search.plan.kinds[slot] >> KIND_BITS)
        best = maximum(source + as_double(load(search.weights, slot * LANES)), best)
    emission = gather(search.row, search.plan.columns, first * LANES)
    store(step.current, group * LANES, best + emission)


@inline
def _advance_group(search: _Search, step: _Step, group: int) -> None:
    plan = search.plan
    best = as_lanes(-np.inf, step.current)
    emission = as_lanes(0, best)
    choice = as_lanes(0, best)
    for slot in range(i64(plan.bounds[group]), i64(plan.bounds[group + 1])):
        kind = plan.kinds[slot]
        if kind & NEW_LABELS:
            emission = gather(search.row, plan.columns, slot * LANES)
        state = step.current if kind & SAME_FRAME else step.previous
        weight = as_double(load(search.weights, slot * LANES))
        score = fetch(state, kind, plan.sources, slot) + weight + emission
        if step.records:
            choice = if_greater(score, best, slot, choice)
        best = maximum(score, best)
    store(step.current, group * LANES, best)
    if step.records:
        store(step.choices, group * LANES, choice)


@inline
def _checkpoint(search: _Search, block: int) -> Array:
    size = search.plan.num_cells
    return span(search.checkpoints, min(block, search.blocks.num_checkpoints - 1) * size, size)


@routine
def _advance(search: _Search, block: int, records: bool) -> float:
    """Runs a block's steps. Returns the highest score of a frame or 0, or inf if one is NaN."""
    plan = search.plan
    previous, current = take(search.states, plan.num_cells)
    fill(search.states, -np.inf)
    fill(search.row, 0.0)
    if block:
        copy(_checkpoint(search, block - 1), previous)

    highest = 0.0
    choices = search.choices
    first, end = steps_of(search.blocks, block)
    for number in range(first, end):
        if number > 0:
            highest = max(highest, read_frame(plan.labels, search.frames, number - 1, search.row))
        search.row[plan.num_columns] = 0  # For epsilon arcs.
        current[ORIGIN] = -np.inf if number else 0.0
        step = _Step(previous, current, choices, records)
        for group in range(i64(search.windows.first[number]), i64(search.windows.end[number])):
            if not records and is_banded(plan, group, number):
                _advance_bands(search, step, group)
            else:
                _advance_group(search, step, group)
        previous, current = current, previous
        if records:
            choices = take(choices, plan.num_cells)[1]
    copy(previous, _checkpoint(search, block))
    return highest


@inline
def _best_score(search: _Search, arc_weights: Array, traces: bool) -> float:
    plan = search.plan
    blocks = search.blocks
    highest = to_lanes(plan.arcs, arc_weights, -np.inf, search.weights)
    for block in range(blocks.count):
        highest = max(highest, _advance(search, block, traces and block == blocks.count - 1))
        first, end = steps_of(blocks, block)
        if should_stop(plan.arcs.size + plan.num_columns, first, end):
            return np.inf
    sink = plan.num_cells - LANES
    return _checkpoint(search, blocks.count - 1)[sink] if highest < np.inf else np.inf


@routine
def _trace_back(search: _Search) -> Array:
    """The graph's arcs on the best path, last first."""
    plan = search.plan
    blocks = search.blocks
    arcs = empty_ints(blocks.num_steps)
    count = 0
    cell = plan.num_cells - LANES
    for block in range(blocks.count - 1, -1, -1):
        first, end = steps_of(blocks, block)
        if end < blocks.num_steps:
            narrow_windows(plan, search.windows, first, end, cell, cell)
            _advance(search, block, end < blocks.num_steps)
        arcs = with_room(arcs, count + (end - first) * (plan.epsilon_depth + 1))
        step = end - 1
        while step >= first and cell != ORIGIN:
            slot = i64(search.choices[(step - first) * plan.num_cells + cell])
            place = slot * LANES + cell % LANES
            if plan.arcs[place] >= 0:
                arcs[count] = plan.arcs[place]
                count += 1
            cell = i64(plan.sources[place])
            if not plan.kinds[slot] & SAME_FRAME:
                step -= 1
        if should_stop(plan.arcs.size + plan.num_columns, first, end):
            break
    return arcs[:count]


@routine
def _search(
    plan: Plan,
    scores: Array,
    arc_weights: Array,
    blocks: Blocks,
    traces: bool,
    memory: tuple[Array, Array, Array],
) -> tuple[float, Array]:
    by_lane, floats, integers = memory
    states, rest = take(span(floats, 0, floats.size), 2 * plan.num_cells)
    row, rest = take(rest, plan.labels.size + LANES)
    checkpoints, choices = take(rest, blocks.num_checkpoints * plan.num_cells)
    frames = Frames(span(scores, 0, scores.size), scores.shape[1])
    windows = open_windows(plan, blocks.num_steps, integers)
    weights = span(by_lane, 0, by_lane.size)
    search = _Search(plan, frames, blocks, windows, weights, states, row, checkpoints, choices)
    score = _best_score(search, span(arc_weights, 0, arc_weights.size), traces)
    if traces and abs(score) < np.inf:
        return score, _trace_back(search)
    return score, empty_ints(i64(0))


@kernel
def best_path(
    packed: Array,
    scores: Array,
    weights: Array,
    traces: bool,
    whole_bytes: int,
    block_bytes: int,
    score: Array,
) -> Array:
    """Writes the best `score`, which is inf if a number is NaN or inf.

    If it is finite and with `traces`, returns the path's arcs, last first.
    """
    plan = unpack(packed, i64(0))
    num_steps = len(scores) + 1
    state_bytes = 8 * plan.num_cells
    blocks = plan_blocks(num_steps, state_bytes, state_bytes, traces, whole_bytes, block_bytes)
    num_states = 2 + blocks.num_checkpoints + (blocks.length if traces else 0)
    memory = (
        np.empty(plan.arcs.size, weights.dtype),
        np.empty(num_states * plan.num_cells + plan.labels.size + LANES, np.float64),
        empty_ints(2 * num_steps),
    )
    score[0], arcs = _search(plan, scores, weights, blocks, traces, memory)
    return arcs
