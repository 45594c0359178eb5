"""The best path of a graph against frames of scores, on the plan and windows of the sum's sweep.

Scores are added in float64, so that a path of any length is chosen as exactly as a short one.
"""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import at, empty_ints, with_room
from gtnpy.engine.plan import KIND_BITS, NEW_LABELS, ORIGIN, SAME_FRAME, THREE_BANDS, Plan, unpack
from gtnpy.engine.sweep import copy, fetch, fill, lay_out, read_frame
from gtnpy.engine.wide import maximum
from gtnpy.engine.windows import (
    block_steps,
    count_blocks,
    narrow_windows,
    open_windows,
    should_stop,
)
from gtnpy.jit.decorators import i64, inline, kernel, routine, u32
from gtnpy.jit.lanes import LANES, Lanes, as_double, as_lanes, gather, if_greater, load, store


@inline
def _band(state: Array, base: int, laid_out: Array, kinds: Array, slot: int) -> Lanes:
    return load(state, base + (at(kinds, slot) >> KIND_BITS)) + as_double(
        load(laid_out, slot * LANES)
    )


@routine
def _advance(
    plan: Plan,
    laid_out: Array,
    scores: Array,
    windows: Array,
    first: int,
    last: int,
    before: Array,
    after: Array,
    choices: Array,
) -> float:
    """Runs steps [first, last). Records each cell's best slot in `choices` unless that is empty.

    Returns the highest score met, or inf for NaN.
    """
    cells, bounds, kinds = plan.num_cells, plan.bounds, plan.kinds
    sources, emitted, columns = plan.sources, plan.emitted, plan.columns
    state = np.empty(2 * cells, np.float64)
    row = np.empty(columns.size + LANES, np.float64)
    fill(state, 0, state.size, -np.inf)
    fill(row, 0, row.size, 0.0)
    previous, current = 0, cells
    if first > 0:
        copy(before, 0, state, previous, cells)

    peak = 0.0
    for step in range(first, last):
        if step > 0:
            peak = max(peak, read_frame(columns, scores, step - 1, row))
        row[plan.num_columns] = 0
        state[current + ORIGIN] = -np.inf if step else 0
        for g in range(u32(windows[step, 0]), u32(windows[step, 1])):
            low = u32(bounds[g])
            if not choices.size and low < bounds[g + 1] and kinds[low] & THREE_BANDS:
                # The general case below, unrolled. It adds in the same order, so it has the same bits.
                best = maximum(
                    _band(state, previous, laid_out, kinds, low),
                    _band(state, previous, laid_out, kinds, low + 1),
                )
                best = maximum(_band(state, previous, laid_out, kinds, low + 2), best)
                store(state, current + g * LANES, best + gather(row, 0, emitted, low * LANES))
                continue
            best = as_lanes(-np.inf, state)
            emission = choice = as_lanes(0, state)
            for slot in range(u32(bounds[g]), u32(bounds[g + 1])):
                kind = kinds[slot]
                if kind & NEW_LABELS:
                    emission = gather(row, 0, emitted, slot * LANES)
                score = fetch(
                    state, current if kind & SAME_FRAME else previous, kind, sources, slot
                )
                score = score + as_double(load(laid_out, slot * LANES)) + emission
                if choices.size:
                    choice = if_greater(score, best, slot, choice)
                best = maximum(score, best)
            store(state, current + g * LANES, best)
            if choices.size:
                store(choices, (step - first) * cells + g * LANES, choice)
        previous, current = current, previous
    copy(state, previous, after, 0, cells)
    return peak


@kernel
def forward(
    packed: Array,
    weights: Array,
    scores: Array,
    length: int,
    laid_out: Array,
    windows: Array,
    checkpoints: Array,
    choices: Array,
) -> float:
    """The best score, or inf for a NaN or inf. The arguments are like those of the sum's sweep."""
    plan = unpack(packed)
    open_windows(plan, windows)
    peak, steps, after = lay_out(plan, weights, -np.inf, laid_out), len(windows), checkpoints[0]
    for block in range(count_blocks(steps, length)):
        first, last = block_steps(steps, length, block)
        before, after = after, checkpoints[min(block, len(checkpoints) - 1)]
        record = choices[: choices.size * (last == steps)]
        top = _advance(plan, laid_out, scores, windows, first, last, before, after, record)
        peak = max(peak, top)
        if should_stop(plan.arcs.size + plan.num_columns, first, last):
            break
    return after[plan.num_cells - LANES] if peak < np.inf else np.inf


@kernel
def trace_back(
    packed: Array,
    scores: Array,
    length: int,
    laid_out: Array,
    windows: Array,
    checkpoints: Array,
    choices: Array,
) -> Array:
    """The graph's arcs on the best path, last first. It uses up what `forward` filled in."""
    plan = unpack(packed)
    steps, cell = len(windows), plan.num_cells - LANES
    arcs, count = empty_ints(steps), 0
    for block in range(len(checkpoints) - 1, -1, -1):
        first, last = block_steps(steps, length, block)
        if last < steps:
            narrow_windows(plan, windows, first, last, cell, cell)
            before, after = checkpoints[max(block - 1, 0)], checkpoints[block]
            _advance(plan, laid_out, scores, windows, first, last, before, after, choices)
        arcs = with_room(arcs, count + (last - first) * (plan.depth + 1))
        step = last - 1
        while step >= first and cell != ORIGIN:
            slot = i64(choices[(step - first) * plan.num_cells + cell])
            place = slot * LANES + cell % LANES
            if plan.arcs[place] >= 0:
                arcs[count] = plan.arcs[place]
                count += 1
            cell = plan.sources[place]
            if not plan.kinds[slot] & SAME_FRAME:
                step -= 1
        if should_stop(plan.arcs.size + plan.num_columns, first, last):
            break
    return arcs[:count]
