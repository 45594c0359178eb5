"""The best path of a graph against frames of scores, on the plan and windows of the sum's sweep.

Scores are added in float64, so that a path of any length is chosen as exactly as a short one.
"""

import numpy as np

from gtnpy.kernels.jit import Array, i64, kernel, u32
from gtnpy.kernels.lanes import LANES, as_double, as_lanes, gather, if_greater, load, store
from gtnpy.kernels.plan import NEW_LABELS, ORIGIN, SAME_FRAME, unpack
from gtnpy.kernels.sweep import copy, fetch, fill, lay_out, read_frame
from gtnpy.kernels.wide import maximum
from gtnpy.kernels.windows import open_windows


@kernel
def prepare(packed: Array, weights: Array, laid_out: Array, windows: Array) -> float:
    """Fills in the weights by lane, and the windows. Returns the top weight, or inf for NaN."""
    plan = unpack(packed)
    open_windows(plan, windows)
    return lay_out(plan, weights, -np.inf, laid_out)


@kernel
def advance(
    packed: Array,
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
    plan = unpack(packed)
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
            best = as_lanes(-np.inf, state)
            emission = choice = as_lanes(0, state)
            for slot in range(u32(bounds[g]), u32(bounds[g + 1])):
                kind = kinds[slot]
                if kind & NEW_LABELS:
                    emission = gather(row, 0, emitted, slot * LANES)
                score = fetch(
                    state, current if kind & SAME_FRAME else previous, kind, sources, slot
                )
                score = score + (as_double(load(laid_out, slot * LANES)) + emission)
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
def trace_back(
    packed: Array, first: int, last: int, choices: Array, cell: int, arcs: Array
) -> tuple[int, int]:
    """Follows the choices from `cell` back through steps [first, last), filling `arcs` from its end.

    Returns the cell that it came to, and where the arcs begin.
    """
    plan = unpack(packed)
    step, begin = last - 1, arcs.size
    while step >= first and cell != ORIGIN:
        slot = i64(choices[(step - first) * plan.num_cells + cell])
        place = slot * LANES + cell % LANES
        if plan.arcs[place] >= 0:
            begin -= 1
            arcs[begin] = plan.arcs[place]
        cell = plan.sources[place]
        if not plan.kinds[slot] & SAME_FRAME:
            step -= 1
    return cell, begin
