"""The forward algorithm on a plan, in wide floats.

It can record each arc's *share* of the probability that arrives at the arc's node. The backward
pass needs nothing else.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.engine.kernels.blocks import Blocks, should_stop, steps_of
from gtnpy.engine.kernels.plan import KIND_BITS, NEW_LABELS, ORIGIN, SAME_FRAME, Plan, is_banded
from gtnpy.engine.kernels.slots import Frames, copy, fetch, fill, read_frame, take, to_lanes
from gtnpy.engine.kernels.wide import LOG2, Wide, as_plain, wide_exp
from gtnpy.engine.kernels.windows import Windows
from gtnpy.jit.decorators import i64, inline, routine
from gtnpy.jit.lanes import (
    LANES,
    Lanes,
    as_double,
    as_lanes,
    gather_pairs,
    is_single,
    load,
    maximum,
    split,
    store,
    store_pairs,
)
from gtnpy.jit.spans import span

_MASKED_BELOW = -1024.0
_EXACT_IN_SINGLE = 2.0**22  # Sums of whole exponents below this are not rounded.
_WIDE = 2 * LANES  # A slot's wide floats: its mantissas, and then its exponents.


class Kept(NamedTuple):
    """What the forward pass leaves for the backward one."""

    weights: Array  # Wide, for each slot.
    checkpoints: Array  # States, end to end.
    shares: Array  # For each lane at each step of one block.


class Sweep(NamedTuple):
    """One graph against its frames. A *state* is every cell's mantissa, and then every exponent."""

    plan: Plan
    frames: Frames
    blocks: Blocks
    windows: Windows
    kept: Kept
    states: Array  # Two, which take turns.
    terms: Array  # Wide, for each slot of a group.
    row: Array  # The frame's score in each column.
    emissions: Array  # Their probabilities, as pairs of a mantissa and an exponent.


class _Step(NamedTuple):
    previous: Array  # The state after the step before.
    current: Array
    shares: Array
    records: bool


class Extremes(NamedTuple):
    highest: float  # Of the frames' scores, or inf if one is NaN.
    left_out: float  # What was taken from the score of every path.


@inline
def kept_size(plan: Plan, blocks: Blocks, goes_back: bool) -> int:
    size = 2 * plan.arcs.size + 2 * plan.num_cells * blocks.num_checkpoints
    if goes_back:
        size += (blocks.length - 1) * plan.step_lanes + plan.arcs.size
    return size


@inline
def scratch_size(plan: Plan) -> int:
    return 4 * plan.num_cells + 2 * plan.arcs.size + 3 * plan.labels.size + _WIDE


@inline
def new_sweep(
    plan: Plan, frames: Frames, blocks: Blocks, windows: Windows, kept: Array, scratch: Array
) -> Sweep:
    """Cuts up spans of `kept_size` and of `scratch_size`."""
    weights, kept = take(kept, 2 * plan.arcs.size)
    checkpoints, shares = take(kept, 2 * plan.num_cells * blocks.num_checkpoints)
    states, scratch = take(scratch, 4 * plan.num_cells)
    terms, scratch = take(scratch, 2 * plan.arcs.size)
    row, emissions = take(scratch, plan.labels.size)
    parts = Kept(weights, checkpoints, shares)
    return Sweep(plan, frames, blocks, windows, parts, states, terms, row, emissions)


@inline
def _along_band(previous: Array, weights: Array, kind: int, slot: int) -> Wide:
    """What arrives by a slot that loads, before the emission."""
    source = kind >> KIND_BITS
    mantissa = load(previous, source) * load(weights, slot * _WIDE)
    exponent = load(previous, (previous.size >> 1) + source) + load(weights, slot * _WIDE + LANES)
    return Wide(mantissa, exponent)


@inline
def _store_group(state: Array, group: int, total: Lanes, exponent: Lanes) -> None:
    mantissa, carried = split(total)
    store(state, group * LANES, mantissa)
    store(state, (state.size >> 1) + group * LANES, exponent + carried)


@inline
def _advance_bands(sweep: Sweep, step: _Step, group: int) -> None:
    """`_advance_group` for three bands, as in CTC, unrolled so that it stays in registers."""
    kinds = sweep.plan.kinds
    slot = i64(sweep.plan.bounds[group])
    first = _along_band(step.previous, sweep.kept.weights, kinds[slot], slot)
    second = _along_band(step.previous, sweep.kept.weights, kinds[slot + 1], slot + 1)
    third = _along_band(step.previous, sweep.kept.weights, kinds[slot + 2], slot + 2)
    top = maximum(first.exponent, maximum(second.exponent, third.exponent))
    first_part = as_plain(first.mantissa, first.exponent - top)
    second_part = as_plain(second.mantissa, second.exponent - top)
    third_part = as_plain(third.mantissa, third.exponent - top)
    total = first_part + second_part + third_part
    mantissa, exponent = gather_pairs(sweep.emissions, sweep.plan.columns, slot * LANES)
    _store_group(step.current, group, total * mantissa, top + exponent)
    if step.records:
        inverse = 1 / maximum(total, 0.25)  # A total is 0, or over 1/4.
        store(step.shares, slot * LANES, first_part * inverse)
        store(step.shares, (slot + 1) * LANES, second_part * inverse)
        store(step.shares, (slot + 2) * LANES, third_part * inverse)


@inline
def _advance_group(sweep: Sweep, step: _Step, group: int) -> None:
    """Each cell's probability is the sum over its arcs of source * weight * emission."""
    plan = sweep.plan
    first = i64(plan.bounds[group])
    end = i64(plan.bounds[group + 1])
    weights = sweep.kept.weights
    terms = sweep.terms
    top = as_lanes(-np.inf, weights)
    emission = (top, top)
    for slot in range(first, end):
        kind = plan.kinds[slot]
        if kind & NEW_LABELS:
            emission = gather_pairs(sweep.emissions, plan.columns, slot * LANES)
        state = step.current if kind & SAME_FRAME else step.previous
        mantissas, exponents = take(state, plan.num_cells)
        mantissa = fetch(mantissas, kind, plan.sources, slot) * load(weights, slot * _WIDE)
        exponent = fetch(exponents, kind, plan.sources, slot) + load(weights, slot * _WIDE + LANES)
        exponent = exponent + emission[1]
        store(terms, (slot - first) * _WIDE, mantissa * emission[0])
        store(terms, (slot - first) * _WIDE + LANES, exponent)
        top = maximum(exponent, top)

    total = as_lanes(0, weights)
    for term in range(0, (end - first) * _WIDE, _WIDE):
        part = as_plain(load(terms, term), load(terms, term + LANES) - top)
        store(terms, term, part)
        total = total + part
    _store_group(step.current, group, total, top)
    if step.records:
        inverse = 1 / maximum(total, 0.25)
        for slot in range(first, end):
            store(step.shares, slot * LANES, load(terms, (slot - first) * _WIDE) * inverse)


@inline
def _read_emissions(sweep: Sweep, frame: int) -> Extremes:
    highest = np.float64(read_frame(sweep.plan.labels, sweep.frames, frame, sweep.row))
    # A frame that is masked as a whole must not drown the other frames' scores.
    shift = highest if -np.inf < highest < _MASKED_BELOW else 0.0
    for column in range(0, sweep.row.size, LANES):
        emission = wide_exp(as_double(load(sweep.row, column)) - shift, sweep.row)
        store_pairs(sweep.emissions, column, emission.mantissa, emission.exponent)
    return Extremes(highest, shift)


@inline
def _checkpoint(sweep: Sweep, block: int) -> Array:
    size = 2 * sweep.plan.num_cells
    return span(sweep.kept.checkpoints, min(block, sweep.blocks.num_checkpoints - 1) * size, size)


@routine
def advance(sweep: Sweep, block: int, records: bool) -> Extremes:
    """Runs a block's steps, from the checkpoint before it to its own."""
    plan = sweep.plan
    previous, current = take(sweep.states, 2 * plan.num_cells)
    mantissas, exponents = take(current, plan.num_cells)
    fill(mantissas, 1.0)
    fill(exponents, -np.inf)
    copy(_checkpoint(sweep, block - 1) if block else current, previous)
    fill(sweep.emissions, 1.0)

    highest = 0.0
    left_out = 0.0
    shares = sweep.kept.shares
    first, end = steps_of(sweep.blocks, block)
    for number in range(first, end):
        if number > 0:
            frame = _read_emissions(sweep, number - 1)
            highest = max(highest, frame.highest)
            left_out += frame.left_out
        sweep.emissions[2 * plan.num_columns] = 1  # Epsilon arcs emit with certainty.
        sweep.emissions[2 * plan.num_columns + 1] = 0
        current[plan.num_cells + ORIGIN] = -np.inf if number else 0.0

        step = _Step(previous, current, shares, records)
        group = i64(sweep.windows.first[number])
        end_group = i64(sweep.windows.end[number])
        while group < end_group:
            # A loop of its own keeps what the bands need in registers.
            while group < end_group and is_banded(plan, group, number):
                _advance_bands(sweep, step, group)
                group += 1
            if group < end_group:
                _advance_group(sweep, step, group)
                group += 1
        previous, current = current, previous
        if records:
            shares = take(shares, plan.step_lanes)[1]
    copy(previous, _checkpoint(sweep, block))
    return Extremes(highest, left_out)


@inline
def read_weights(sweep: Sweep, arc_weights: Array) -> float:
    """Lays the weights out as wide floats. Returns the highest or 0, or inf if one is NaN."""
    by_lane = sweep.terms
    highest = to_lanes(sweep.plan.arcs, arc_weights, -np.inf, by_lane)
    for slot in range(sweep.plan.kinds.size):
        weight = wide_exp(as_double(load(by_lane, slot * LANES)), by_lane)
        store(sweep.kept.weights, slot * _WIDE, weight.mantissa)
        store(sweep.kept.weights, slot * _WIDE + LANES, weight.exponent)
    return highest


@inline
def run_forward(sweep: Sweep, arc_weights: Array, goes_back: bool) -> float:
    """The log of the sum over paths. It is inf if a number is NaN or inf, and NaN if inexact."""
    plan = sweep.plan
    blocks = sweep.blocks
    highest_weight = read_weights(sweep, arc_weights)
    highest_score = 0.0
    left_out = 0.0
    for block in range(blocks.count):
        extremes = advance(sweep, block, goes_back and block == blocks.count - 1)
        highest_score = max(highest_score, extremes.highest)
        left_out += extremes.left_out
        first, end = steps_of(blocks, block)
        if should_stop(plan.arcs.size + plan.num_columns, first, end):
            return np.nan

    mantissas, exponents = take(_checkpoint(sweep, blocks.count - 1), plan.num_cells)
    sink = plan.num_cells - LANES
    exponent = np.float64(exponents[sink])
    # No path that matters can have strayed further than this from an exponent of 0.
    rise = blocks.num_steps * (highest_score + highest_weight * (plan.epsilon_depth + 1))
    extent = rise + abs(exponent) if exponent > -np.inf else rise
    if not rise < np.inf:
        return np.inf
    if is_single(mantissas) and not extent < _EXACT_IN_SINGLE:
        return np.nan
    return exponent * LOG2 + np.log(np.float64(mantissas[sink])) + left_out
