"""The sum over all paths of a graph against frames of scores, without their lattice.

`forward` moves wide floats from frame to frame, and can record each arc's share of the probability
that arrives at its node. `backward` then passes posteriors back through those shares, as plain
floats: they lie between 0 and 1, and those too small to hold are too small to matter.
"""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import at
from gtnpy.engine.plan import (
    GATHERS,
    KIND_BITS,
    NEW_LABELS,
    ORIGIN,
    SAME_FRAME,
    THREE_BANDS,
    Plan,
    unpack,
)
from gtnpy.engine.wide import LOG2, maximum, negligible_exponent, scaled, wide_exp
from gtnpy.engine.windows import (
    block_steps,
    count_blocks,
    narrow_windows,
    open_windows,
    should_stop,
)
from gtnpy.jit.decorators import inline, kernel, routine, u32
from gtnpy.jit.lanes import (
    LANES,
    Lanes,
    any_greater,
    as_double,
    as_lanes,
    gather,
    gather_pairs,
    if_greater,
    is_single,
    load,
    max_of,
    scatter_add,
    split,
    store,
    store_pairs,
    sum_of,
)

# Slots in a row add to different copies of the posteriors. A load that overlaps part of a recent
# store has to wait for it, and the bands of one group overlap in all lanes but one.
PLANES = 4
_SHIFT_BELOW = -1024.0
_EXACT_FLOAT32 = 2.0**22  # Sums of whole exponents below this are not rounded.


@inline
def fill(array: Array, start: int, stop: int, value: float) -> None:
    for i in range(start, stop, LANES):
        store(array, i, value)


@inline
def copy(source: Array, start: int, target: Array, to: int, count: int) -> None:
    for i in range(0, count, LANES):
        store(target, to + i, load(source, start + i))


@inline
def fetch(cells: Array, base: int, kind: int, sources: Array, slot: int) -> Lanes:
    """What `cells` holds for the sources of a slot's arcs."""
    if kind & GATHERS:
        return gather(cells, base, sources, slot * LANES)
    return load(cells, base + (kind >> KIND_BITS))


@inline
def send(cells: Array, base: int, kind: int, sources: Array, slot: int, value: Lanes) -> None:
    """Adds to what `cells` holds for the sources of a slot's arcs."""
    if kind & GATHERS:
        scatter_add(cells, base, sources, slot * LANES, value)
    else:
        place = base + (kind >> KIND_BITS)
        store(cells, place, load(cells, place) + value)


@inline
def lay_out(plan: Plan, weights: Array, empty: float, out: Array) -> float:
    """Puts each arc's weight in its lane. Returns the highest, or inf if one is NaN."""
    peak = 0.0
    for place in range(plan.arcs.size):
        arc = plan.arcs[place]
        out[place] = weights[arc] if arc >= 0 else empty if arc == -1 else 0
        peak = max(peak, out[place] if out[place] < np.inf else np.inf)
    return peak


@inline
def read_frame(columns: Array, scores: Array, frame: int, row: Array) -> float:
    """Copies a frame's used columns into `row`. Returns the highest, or inf if one is NaN."""
    top = as_lanes(-np.inf, scores)
    for column in range(0, columns.size, LANES):
        values = gather(scores, frame * scores.shape[1], columns, column)
        store(row, column, values)
        top = maximum(if_greater(np.inf, values, values, np.inf), top)
    return max_of(top)


@inline
def _band(
    state: Array, base: int, cells: int, wide: Array, kinds: Array, slot: int
) -> tuple[Lanes, Lanes]:
    source, weight = base + (at(kinds, slot) >> KIND_BITS), 2 * LANES * slot
    return load(state, source) * load(wide, weight), load(state, source + cells) + load(
        wide, weight + LANES
    )


@inline
def _put(state: Array, place: int, cells: int, total: Lanes, exponent: Lanes) -> None:
    mantissa, carried = split(total)
    store(state, place, mantissa)
    store(state, place + cells, exponent + carried)


@inline
def _inverse(total: Lanes) -> Lanes:
    return 1 / maximum(total, as_lanes(0.25, total))  # A total is 0, or over 1/4.


@routine
def _advance(
    plan: Plan,
    wide: Array,
    scores: Array,
    windows: Array,
    first: int,
    last: int,
    before: Array,
    after: Array,
    shares: Array,
) -> tuple[float, float]:
    """Runs steps [first, last) from the mantissas and exponents `before`, and leaves them `after`.

    Records in `shares` unless that is empty. Returns the highest score met (inf for NaN), and an
    amount that was left out of every path's score.
    """
    cells, bounds, kinds = plan.num_cells, plan.bounds, plan.kinds
    sources, emitted, columns = plan.sources, plan.emitted, plan.columns
    step_size = bounds[bounds.size - 2] * LANES
    state = np.empty(4 * cells, wide.dtype)
    terms = np.empty(2 * sources.size, wide.dtype)
    row = np.empty(columns.size, wide.dtype)
    table = np.empty(2 * (columns.size + LANES), wide.dtype)
    for base in (0, 2 * cells):
        fill(state, base, base + cells, 1.0)
        fill(state, base + cells, base + 2 * cells, -np.inf)
    fill(table, 0, table.size, 1.0)
    previous, current = 0, 2 * cells
    if first > 0:
        copy(before, 0, state, previous, 2 * cells)

    peak = left_out = 0.0
    for step in range(first, last):
        if step > 0:
            top_score = read_frame(columns, scores, step - 1, row)
            peak = max(peak, top_score)
            # A frame that is masked as a whole must not drown the other frames' scores.
            shift = top_score if -np.inf < top_score < _SHIFT_BELOW else 0.0
            left_out += shift
            for column in range(0, columns.size, LANES):
                mantissa, exponent = wide_exp(as_double(load(row, column)) - shift, wide)
                store_pairs(table, column, mantissa, exponent)
        table[2 * plan.num_columns], table[2 * plan.num_columns + 1] = 1, 0
        state[current + cells + ORIGIN] = -np.inf if step else 0

        record = (step - first) * step_size
        for g in range(u32(windows[step, 0]), u32(windows[step, 1])):
            low, high = u32(bounds[g]), u32(bounds[g + 1])
            if low < high and kinds[low] & THREE_BANDS:
                # The general case below, unrolled so that it stays in registers.
                m0, e0 = _band(state, previous, cells, wide, kinds, low)
                m1, e1 = _band(state, previous, cells, wide, kinds, low + 1)
                m2, e2 = _band(state, previous, cells, wide, kinds, low + 2)
                top = maximum(e0, maximum(e1, e2))
                m0, m1, m2 = scaled(m0, e0 - top), scaled(m1, e1 - top), scaled(m2, e2 - top)
                total = m0 + m1 + m2
                emit_mantissa, emit_exponent = gather_pairs(table, 0, emitted, low * LANES)
                _put(state, current + g * LANES, cells, total * emit_mantissa, top + emit_exponent)
                if shares.size:
                    inverse, place = _inverse(total), record + low * LANES
                    store(shares, place, m0 * inverse)
                    store(shares, place + LANES, m1 * inverse)
                    store(shares, place + 2 * LANES, m2 * inverse)
                continue
            top = as_lanes(-np.inf, wide)
            emit_mantissa = emit_exponent = top
            for slot in range(low, high):
                kind = kinds[slot]
                if kind & NEW_LABELS:
                    emit_mantissa, emit_exponent = gather_pairs(table, 0, emitted, slot * LANES)
                base = current if kind & SAME_FRAME else previous
                place, term = 2 * LANES * slot, 2 * LANES * (slot - low)
                mantissa = fetch(state, base, kind, sources, slot) * load(wide, place)
                exponent = fetch(state, base + cells, kind, sources, slot)
                exponent = exponent + load(wide, place + LANES) + emit_exponent
                store(terms, term, mantissa * emit_mantissa)
                store(terms, term + LANES, exponent)
                top = maximum(exponent, top)
            total = as_lanes(0, wide)
            for term in range(0, 2 * LANES * (high - low), 2 * LANES):
                part = scaled(load(terms, term), load(terms, term + LANES) - top)
                store(terms, term, part)
                total = total + part
            _put(state, current + g * LANES, cells, total, top)
            if shares.size:
                inverse = _inverse(total)
                for slot in range(low, high):
                    share = load(terms, 2 * LANES * (slot - low)) * inverse
                    store(shares, record + slot * LANES, share)
        previous, current = current, previous
    copy(state, previous, after, 0, 2 * cells)
    return peak, left_out


@inline
def _collect(posteriors: Array, place: int, cells: int) -> Lanes:
    total = load(posteriors, place)
    for plane in range(1, PLANES):
        total = total + load(posteriors, place + plane * cells)
    return total


@inline
def drain_tallies(tallies: Array, out: Array, frame: int) -> float:
    """Moves each column's eight tallies into a row of `out`. Returns their sum."""
    total = as_lanes(0, tallies)
    for column in range(out.shape[1]):
        lanes = load(tallies, column * LANES)
        store(tallies, column * LANES, 0)
        out[frame, column] = sum_of(lanes)
        total = total + lanes
    return sum_of(total)


@inline
def _retreat(
    plan: Plan,
    windows: Array,
    first: int,
    last: int,
    shares: Array,
    posteriors: Array,
    tallies: Array,
    seed: float,
    by_column: Array,
    by_lane: Array,
) -> tuple[int, int]:
    """Passes `posteriors` back through the recorded steps [first, last).

    Returns the lowest and highest cell that may now hold any.
    """
    cells, bounds, kinds = plan.num_cells, plan.bounds, plan.kinds
    sources, places = plan.sources, plan.tallies
    step_size = bounds[bounds.size - 2] * LANES
    tiny = 2.0 ** negligible_exponent(shares)

    correction = 1.0
    lowest, highest = cells, 0
    for step in range(last - 1, first - 1, -1):
        current, previous = (step & 1) * PLANES * cells, (~step & 1) * PLANES * cells
        record = (step - first) * step_size
        lowest, highest = cells, 0
        for g in range(windows[step, 1] - 1, windows[step, 0] - 1, -1):
            arrived = _collect(posteriors, current + g * LANES, cells)
            if not any_greater(arrived, 0):
                continue
            lowest, highest = g * LANES, max(highest, g * LANES + LANES - 1)
            for plane in range(PLANES):
                store(posteriors, current + g * LANES + plane * cells, 0)
            arrived = if_greater(arrived, tiny, arrived, 0)
            corrected = arrived * correction
            low, high = u32(bounds[u32(g)]), u32(bounds[u32(g) + 1])
            emitted = as_lanes(0, shares)
            for turn in range(high - low):
                slot = high - 1 - turn
                kind = kinds[u32(slot)]
                flow = load(shares, record + slot * LANES)
                flow = flow * (arrived if kind & SAME_FRAME else corrected)
                base = (current if kind & SAME_FRAME else previous) + (turn & (PLANES - 1)) * cells
                send(posteriors, base, kind, sources, slot, flow)
                if by_lane.size:
                    store(by_lane, slot * LANES, load(by_lane, slot * LANES) + as_double(flow))
                if not kind & SAME_FRAME:
                    emitted = emitted + flow
                    if kind & NEW_LABELS:
                        scatter_add(tallies, 0, places, slot * LANES, emitted)
                        emitted = as_lanes(0, shares)
        if step > 0:
            # Each frame's posteriors sum to 1. Holding them to it stops rounding from piling up.
            correction = 1 / drain_tallies(tallies, by_column, step - 1)
            factor = by_column.dtype.type(seed * correction)
            for column in range(by_column.shape[1]):
                by_column[step - 1, column] *= factor
    return plan.reach[3 * min(lowest, cells - 1)], plan.reach[3 * highest + 1]


@kernel
def forward(
    packed: Array,
    weights: Array,
    scores: Array,
    length: int,
    wide: Array,
    windows: Array,
    checkpoints: Array,
    shares: Array,
) -> tuple[float, bool]:
    """The log of the sum over paths (inf for a NaN or inf), and whether the precision was enough.

    Fills in the last four arrays, for blocks of `length` steps. If nothing is to go backward, one
    checkpoint and no shares will do.
    """
    plan = unpack(packed)
    open_windows(plan, windows)
    top_weight = lay_out(plan, weights, -np.inf, wide)
    for place in range(plan.arcs.size - LANES, -1, -LANES):
        mantissa, exponent = wide_exp(load(wide, place), wide)
        store(wide, 2 * place, mantissa)
        store(wide, 2 * place + LANES, exponent)

    steps, top_score, left_out = len(windows), 0.0, 0.0
    after = checkpoints[0]
    for block in range(count_blocks(steps, length)):
        first, last = block_steps(steps, length, block)
        before, after = after, checkpoints[min(block, len(checkpoints) - 1)]
        record = shares[: shares.size * (last == steps)]
        peak, shift = _advance(plan, wide, scores, windows, first, last, before, after, record)
        top_score, left_out = max(top_score, peak), left_out + shift
        if should_stop(plan.arcs.size + plan.num_columns, first, last):
            break
    rise = steps * (top_score + top_weight * (plan.depth + 1))
    sink = plan.num_cells - LANES
    power = np.float64(after[plan.num_cells + sink])
    score = power * LOG2 + np.log(np.float64(after[sink])) + left_out
    extent = rise + abs(power) if power > -np.inf else rise
    return (
        (score, extent < _EXACT_FLOAT32 or not is_single(wide)) if rise < np.inf else (np.inf, True)
    )


@kernel
def backward(
    packed: Array,
    scores: Array,
    seed: float,
    by_column: Array,
    by_arc: Array,
    length: int,
    wide: Array,
    windows: Array,
    checkpoints: Array,
    shares: Array,
) -> None:
    """Writes seed * posterior for each frame and column, and for each arc unless that is empty.

    It leaves what `forward` filled in as it is, for other passes.
    """
    plan = unpack(packed)
    steps, cells, blocks = len(windows), plan.num_cells, len(checkpoints)
    posteriors = np.empty(2 * PLANES * cells, wide.dtype)
    tallies = np.empty((plan.num_columns + 1) * LANES, wide.dtype)
    by_lane = np.empty(plan.arcs.size if by_arc.size else 0, np.float64)
    fill(posteriors, 0, posteriors.size, 0.0)
    fill(tallies, 0, tallies.size, 0.0)
    fill(by_lane, 0, by_lane.size, 0.0)
    posteriors[((steps - 1) & 1) * PLANES * cells + cells - LANES] = 1
    unused = np.empty(2 * cells, wide.dtype)
    low = high = 0
    for block in range(blocks - 1, -1, -1):
        first, last = block_steps(steps, length, block)
        if block == blocks - 2:
            windows, shares = windows.copy(), np.empty(shares.size, wide.dtype)
        if block < blocks - 1:
            narrow_windows(plan, windows, first, last, low, high)
            before = checkpoints[max(block - 1, 0)]
            _advance(plan, wide, scores, windows, first, last, before, unused, shares)
        low, high = _retreat(
            plan, windows, first, last, shares, posteriors, tallies, seed, by_column, by_lane
        )
        if should_stop(plan.arcs.size + plan.num_columns, first, last):
            return
    for place in range(by_lane.size):
        if plan.arcs[place] >= 0:
            by_arc[plan.arcs[place]] = seed * by_lane[place]


@kernel
def record_block(
    packed: Array,
    scores: Array,
    length: int,
    wide: Array,
    windows: Array,
    checkpoints: Array,
    shares: Array,
    block: int,
) -> None:
    """Recomputes all of one block's shares."""
    first, last = block_steps(len(windows), length, block)
    before, unused = checkpoints[max(block - 1, 0)], np.empty(checkpoints.shape[1], wide.dtype)
    _advance(unpack(packed), wide, scores, windows, first, last, before, unused, shares)
