"""Hessian-vector products: how a sweep's posteriors move as its scores move in a direction.

Read the direction as a cost on each arc. An arc's posterior then moves by itself times the amount
by which paths through it cost more, on average, than all paths do. All is in float64.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import empty_ints
from gtnpy.engine.kernels import forward
from gtnpy.engine.kernels.blocks import Blocks, plan_blocks, should_stop, steps_of
from gtnpy.engine.kernels.forward import Sweep
from gtnpy.engine.kernels.plan import NEW_LABELS, SAME_FRAME, Plan, count_tallies, is_banded, unpack
from gtnpy.engine.kernels.slots import (
    Frames,
    copy,
    fetch,
    fill,
    from_lanes,
    gather_tallies,
    read_frame,
    send,
    take,
    to_lanes,
)
from gtnpy.engine.kernels.windows import open_windows
from gtnpy.jit.decorators import i64, inline, kernel, routine
from gtnpy.jit.lanes import LANES, as_lanes, gather, load, scatter_add, store
from gtnpy.jit.spans import span


class Pair(NamedTuple):
    """Numbers for the frames, as a matrix, and for the arcs."""

    frames: Array
    arcs: Array


class _Costs(NamedTuple):
    frames: Frames
    by_lane: Array
    row: Array  # The frame's cost in each column.
    spent: Array  # The mean cost of reaching each cell, before a block and at each of its steps.
    checkpoints: Array  # The same, before each block.


class _Flows(NamedTuple):
    """Two states, each of every cell's posterior, and that times (mean cost to come - mean total)."""

    states: Array
    tallies: Array
    by_lane: Array  # The movements, summed over the frames.


@inline
def _scratch_size(plan: Plan, blocks: Blocks) -> int:
    by_cell = (blocks.length + 1 + blocks.count + 1 + 4) * plan.num_cells
    tallies = count_tallies(plan.num_columns, plan.num_crowded)
    return by_cell + 2 * plan.arcs.size + plan.labels.size + LANES + tallies


@inline
def _cut_up(plan: Plan, blocks: Blocks, frames: Frames, scratch: Array) -> tuple[_Costs, _Flows]:
    lane_costs, scratch = take(scratch, plan.arcs.size)
    row, scratch = take(scratch, plan.labels.size + LANES)
    spent, scratch = take(scratch, (blocks.length + 1) * plan.num_cells)
    checkpoints, scratch = take(scratch, (blocks.count + 1) * plan.num_cells)
    states, scratch = take(scratch, 4 * plan.num_cells)
    movements, tallies = take(scratch, plan.arcs.size)
    return _Costs(frames, lane_costs, row, spent, checkpoints), _Flows(states, tallies, movements)


@inline
def _end_slot(plan: Plan, group: int, step: int) -> int:
    """The slots before this one have their shares recorded."""
    return plan.bounds[group] + 3 if is_banded(plan, group, step) else i64(plan.bounds[group + 1])


@inline
def _read_costs(plan: Plan, costs: _Costs, step: int) -> None:
    if step > 0:
        read_frame(plan.labels, costs.frames, step - 1, costs.row)
    costs.row[plan.num_columns] = 0


@routine
def _advance(sweep: Sweep, costs: _Costs, block: int) -> None:
    """Records a block's shares, and the mean cost of reaching each cell at each of its steps."""
    plan = sweep.plan
    cells = plan.num_cells
    first, end = steps_of(sweep.blocks, block)
    forward.advance(sweep, block, first < end)
    current = span(costs.spent, 0, cells)
    copy(span(costs.checkpoints, block * cells, cells), current)
    for step in range(first, end):
        _read_costs(plan, costs, step)
        shares = take(sweep.kept.shares, (step - first) * plan.step_lanes)[1]
        previous = current
        current = span(costs.spent, (step - first + 1) * cells, cells)
        fill(current, 0.0)
        for group in range(sweep.windows.first[step], sweep.windows.end[step]):
            mean = as_lanes(0, current)
            emission = mean
            for slot in range(i64(plan.bounds[group]), _end_slot(plan, i64(group), step)):
                kind = plan.kinds[slot]
                if kind & NEW_LABELS:
                    emission = gather(costs.row, plan.columns, slot * LANES)
                so_far = fetch(current if kind & SAME_FRAME else previous, kind, plan.sources, slot)
                cost = so_far + load(costs.by_lane, slot * LANES) + emission
                mean = mean + load(shares, slot * LANES) * cost
            store(current, group * LANES, mean)
    copy(current, span(costs.checkpoints, (block + 1) * cells, cells))


@inline
def _state(plan: Plan, flows: _Flows, step: int) -> Array:
    return span(flows.states, (step & 1) * 2 * plan.num_cells, 2 * plan.num_cells)


@inline
def _retreat(sweep: Sweep, costs: _Costs, flows: _Flows, step: int, first: int) -> None:
    """Passes the flows back through one step of the block that begins at `first`."""
    plan = sweep.plan
    cells = plan.num_cells
    shares = take(sweep.kept.shares, (step - first) * plan.step_lanes)[1]
    current = _state(plan, flows, step)
    for group in range(sweep.windows.end[step] - 1, sweep.windows.first[step] - 1, -1):
        posterior = load(current, group * LANES)
        to_come = load(current, cells + group * LANES)
        emission = as_lanes(0, current)
        leader = 0
        for slot in range(i64(plan.bounds[group]), _end_slot(plan, i64(group), step)):
            kind = plan.kinds[slot]
            place = slot * LANES
            if kind & NEW_LABELS:
                emission = gather(costs.row, plan.columns, place)
                leader = place
            share = load(shares, place)
            flow = share * posterior
            onward = share * to_come + flow * (load(costs.by_lane, place) + emission)
            source_step = step if kind & SAME_FRAME else step - 1
            source_posteriors, source_to_come = take(_state(plan, flows, source_step), cells)
            send(source_posteriors, kind, plan.sources, slot, flow)
            send(source_to_come, kind, plan.sources, slot, onward)
            spent = span(costs.spent, (source_step - first + 1) * cells, cells)
            movement = onward + flow * fetch(spent, kind, plan.sources, slot)
            store(flows.by_lane, place, load(flows.by_lane, place) + movement)
            scatter_add(flows.tallies, plan.tallies, leader, movement)
    fill(current, 0.0)


@inline
def _both_passes(sweep: Sweep, costs: _Costs, flows: _Flows, by_column: Array) -> None:
    plan = sweep.plan
    blocks = sweep.blocks
    for block in range(blocks.count):
        _advance(sweep, costs, block)
        first, end = steps_of(blocks, block)
        if should_stop(plan.arcs.size + plan.num_columns, first, end):
            return
    sink = plan.num_cells - LANES
    last_state = _state(plan, flows, blocks.num_steps - 1)
    last_state[sink] = 1
    last_state[plan.num_cells + sink] = -costs.checkpoints[blocks.count * plan.num_cells + sink]
    for block in range(blocks.count - 1, -1, -1):
        first, end = steps_of(blocks, block)
        if end < blocks.num_steps:
            _advance(sweep, costs, block)
        for step in range(end - 1, first - 1, -1):
            _read_costs(plan, costs, step)
            _retreat(sweep, costs, flows, step, first)
            if step > 0:
                gather_tallies(plan, flows.tallies)
                for column in range(plan.num_columns):
                    by_column[step - 1, column] = flows.tallies[column]
                fill(flows.tallies, 0.0)
        if should_stop(plan.arcs.size + plan.num_columns, first, end):
            return


@routine
def _run(
    plan: Plan, blocks: Blocks, at: Pair, direction: Pair, out: Pair, floats: Array, integers: Array
) -> None:
    kept, rest = take(span(floats, 0, floats.size), forward.kept_size(plan, blocks, True))
    scratch, rest = take(rest, forward.scratch_size(plan))
    stride = at.frames.shape[1]
    frames = Frames(span(at.frames, 0, at.frames.size), stride)
    windows = open_windows(plan, blocks.num_steps, integers)
    sweep = forward.new_sweep(plan, frames, blocks, windows, kept, scratch)
    forward.read_weights(sweep, span(at.arcs, 0, at.arcs.size))

    fill(rest, 0.0)
    frame_costs = Frames(span(direction.frames, 0, direction.frames.size), stride)
    costs, flows = _cut_up(plan, blocks, frame_costs, rest)
    to_lanes(plan.arcs, span(direction.arcs, 0, direction.arcs.size), 0.0, costs.by_lane)
    _both_passes(sweep, costs, flows, out.frames)
    from_lanes(plan.arcs, flows.by_lane, span(out.arcs, 0, out.arcs.size))


@kernel
def hvp(
    packed: Array, at: Pair, direction: Pair, out: Pair, whole_bytes: int, block_bytes: int
) -> None:
    """Writes the movements `out`, for frames x columns and for the arcs. The total must be finite."""
    plan = unpack(packed, i64(0))
    num_steps = len(at.frames) + 1
    state_bytes = 16 * plan.num_cells
    record_bytes = 8 * plan.step_lanes
    blocks = plan_blocks(num_steps, state_bytes, record_bytes, True, whole_bytes, block_bytes)
    size = forward.kept_size(plan, blocks, True) + forward.scratch_size(plan)
    floats = np.empty(size + _scratch_size(plan, blocks), np.float64)
    _run(plan, blocks, at, direction, out, floats, empty_ints(2 * num_steps))
