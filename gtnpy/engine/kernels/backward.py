"""The backward pass of a sum: posteriors flow from the sink back through the arcs' shares.

An arc's posterior is its share times its node's posterior, and a node's posterior is the sum over the
arcs that leave it. All are plain floats: they lie between 0 and 1, and those too small to hold are
too small to matter.
"""

from typing import NamedTuple

from gtnpy.core.constants import Array
from gtnpy.engine.kernels.blocks import should_stop, steps_of
from gtnpy.engine.kernels.forward import Sweep, advance
from gtnpy.engine.kernels.plan import (
    KIND_BITS,
    NEW_LABELS,
    SAME_FRAME,
    Plan,
    count_tallies,
    is_banded,
)
from gtnpy.engine.kernels.slots import fill, from_lanes, gather_tallies, send, take
from gtnpy.engine.kernels.wide import NEGLIGIBLE_IN_DOUBLE, NEGLIGIBLE_IN_SINGLE
from gtnpy.engine.kernels.windows import narrow_windows
from gtnpy.jit.decorators import i64, inline
from gtnpy.jit.lanes import (
    LANES,
    Lanes,
    any_greater,
    as_double,
    as_lanes,
    if_greater,
    is_single,
    load,
    scatter_add,
    store,
)
from gtnpy.jit.spans import span

# Slots in a row add to different copies of the cells' posteriors. A load that overlaps part of a
# recent store has to wait for it, and the bands of one group overlap in all lanes but one.
_COPIES = 4
_TINY_IN_SINGLE = 2.0**NEGLIGIBLE_IN_SINGLE
_TINY_IN_DOUBLE = 2.0**NEGLIGIBLE_IN_DOUBLE


class Outputs(NamedTuple):
    by_column: Array  # Frames x columns.
    with_arcs: bool  # Whether the next two are wanted.
    by_arc: Array
    by_lane: Array  # In float64, since each is a sum over all frames.


class _Step(NamedTuple):
    number: int
    current: Array  # The copies of the posteriors of this step's cells.
    previous: Array
    shares: Array
    tallies: Array
    correction: float  # For flows into the step before.


@inline
def scratch_size(plan: Plan) -> int:
    return 2 * _COPIES * plan.num_cells + count_tallies(plan.num_columns, plan.num_crowded)


@inline
def _retreat_group(plan: Plan, step: _Step, group: int, posterior: Lanes, out: Outputs) -> None:
    """Sends a group's posteriors back along its arcs, and tallies them by column."""
    corrected = posterior * step.correction
    emitted = as_lanes(0, posterior)
    last = plan.bounds[group + 1] - 1
    for turn in range(last + 1 - plan.bounds[group]):
        slot = last - turn
        kind = plan.kinds[slot]
        share = load(step.shares, slot * LANES)
        start = (turn & (_COPIES - 1)) * plan.num_cells
        flow = share * (posterior if kind & SAME_FRAME else corrected)
        sources = step.current if kind & SAME_FRAME else step.previous
        send(span(sources, start, plan.num_cells), kind, plan.sources, slot, flow)
        if out.with_arcs:
            store(out.by_lane, slot * LANES, load(out.by_lane, slot * LANES) + as_double(flow))
        if not kind & SAME_FRAME:
            emitted = emitted + flow
            if kind & NEW_LABELS:
                scatter_add(step.tallies, plan.tallies, slot * LANES, emitted)
                emitted = as_lanes(0, posterior)


@inline
def _retreat_bands(plan: Plan, step: _Step, group: int, posterior: Lanes, out: Outputs) -> None:
    """`_retreat_group` for three bands."""
    first = plan.bounds[group]
    corrected = posterior * step.correction
    for band in range(3):
        place = (first + band) * LANES
        flow = load(step.shares, place) * corrected
        source = band * plan.num_cells + (plan.kinds[first + band] >> KIND_BITS)
        store(step.previous, source, load(step.previous, source) + flow)
        if out.with_arcs:
            store(out.by_lane, place, load(out.by_lane, place) + as_double(flow))
    scatter_add(step.tallies, plan.tallies, first * LANES, corrected)


@inline
def _retreat_step(plan: Plan, step: _Step, first: int, end: int, out: Outputs) -> tuple[int, int]:
    """Goes through groups [first, end). Returns the lowest and highest cell that held anything."""
    tiny = _TINY_IN_SINGLE if is_single(step.shares) else _TINY_IN_DOUBLE
    lowest = plan.num_cells - 1
    highest = 0
    for group in range(end - 1, first - 1, -1):
        cell = group * LANES
        posterior = load(step.current, cell)
        for which in range(1, _COPIES):
            posterior = posterior + load(step.current, which * plan.num_cells + cell)
        if any_greater(posterior, 0):
            lowest = cell
            highest = max(highest, cell + LANES - 1)
            for which in range(_COPIES):
                store(step.current, which * plan.num_cells + cell, 0)
            posterior = if_greater(posterior, tiny, posterior, 0)
            if is_banded(plan, group, step.number):
                _retreat_bands(plan, step, group, posterior, out)
            else:
                _retreat_group(plan, step, group, posterior, out)
    return lowest, highest


@inline
def _write_frame(plan: Plan, tallies: Array, row: Array) -> float:
    """Moves the tallies into a row, held to a sum of 1 so that rounding cannot pile up.

    Returns the factor that this took.
    """
    correction = 1 / gather_tallies(plan, tallies)
    for column in range(row.size):
        row[column] = tallies[column] * correction
    fill(tallies, 0.0)
    return correction


@inline
def run_backward(sweep: Sweep, scratch: Array, out: Outputs) -> None:
    """Writes the posteriors. It uses up what `run_forward` kept."""
    plan = sweep.plan
    blocks = sweep.blocks
    windows = sweep.windows
    fill(scratch, 0.0)
    fill(out.by_lane, 0.0)
    current, scratch = take(scratch, _COPIES * plan.num_cells)
    previous, tallies = take(scratch, _COPIES * plan.num_cells)
    current[plan.num_cells - LANES] = 1  # Every path ends in the sink.

    lowest = i64(0)
    highest = i64(0)
    correction = 1.0
    for block in range(blocks.count - 1, -1, -1):
        first, end = steps_of(blocks, block)
        if end < blocks.num_steps:
            lowest = i64(plan.reach.lowest_source[lowest])
            highest = i64(plan.reach.highest_source[highest])
            narrow_windows(plan, windows, first, end, lowest, highest)
            advance(sweep, block, end < blocks.num_steps)
        for number in range(end - 1, first - 1, -1):
            shares = take(sweep.kept.shares, (number - first) * plan.step_lanes)[1]
            step = _Step(number, current, previous, shares, tallies, correction)
            lowest, highest = _retreat_step(
                plan, step, i64(windows.first[number]), i64(windows.end[number]), out
            )
            if number > 0:
                row = span(out.by_column, (number - 1) * plan.num_columns, plan.num_columns)
                correction = _write_frame(plan, tallies, row)
            current, previous = previous, current
        if should_stop(plan.arcs.size + plan.num_columns, first, end):
            return
    if out.with_arcs:
        from_lanes(plan.arcs, out.by_lane, out.by_arc)
