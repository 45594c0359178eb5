"""How a sweep's posteriors move when its scores move in a given direction. All in float64.

Read the direction as a cost on each arc. The posterior of an arc then moves by itself times the
amount by which paths through it cost more, on average, than all paths do.
"""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.engine.plan import NEW_LABELS, SAME_FRAME, Plan, unpack
from gtnpy.engine.sweep import drain_tallies, fetch, fill, lay_out, read_frame, send
from gtnpy.jit.decorators import inline, kernel
from gtnpy.jit.lanes import LANES, as_lanes, gather, load, scatter_add, store


@kernel
def lay_out_costs(packed: Array, costs: Array, laid_out: Array) -> None:
    lay_out(unpack(packed), costs, 0.0, laid_out)


@inline
def _read_costs(plan: Plan, frame_costs: Array, step: int, row: Array) -> None:
    if step > 0:
        read_frame(plan.columns, frame_costs, step - 1, row)
    row[plan.num_columns] = 0


@kernel
def advance(
    packed: Array,
    arc_costs: Array,
    frame_costs: Array,
    windows: Array,
    first: int,
    last: int,
    shares: Array,
    spent: Array,
) -> None:
    """Fills row 1 + i of `spent` with the mean cost of reaching each cell at step first + i."""
    plan = unpack(packed)
    cells, bounds = plan.num_cells, plan.bounds
    row = np.zeros(plan.columns.size + LANES)
    for step in range(first, last):
        _read_costs(plan, frame_costs, step, row)
        previous, record = (step - first) * cells, (step - first) * bounds[bounds.size - 2] * LANES
        current = previous + cells
        fill(spent, current, current + cells, 0.0)
        for g in range(windows[step, 0], windows[step, 1]):
            mean = emission = as_lanes(0, row)
            for slot in range(bounds[g], bounds[g + 1]):
                kind, place = plan.kinds[slot], slot * LANES
                if kind & NEW_LABELS:
                    emission = gather(row, 0, plan.emitted, place)
                base = current if kind & SAME_FRAME else previous
                cost = fetch(spent, base, kind, plan.sources, slot) + load(arc_costs, place)
                mean = mean + load(shares, record + place) * (cost + emission)
            store(spent, current + g * LANES, mean)


@kernel
def retreat(
    behind: Array,
    by_column: Array,
    by_lane: Array,
    packed: Array,
    arc_costs: Array,
    frame_costs: Array,
    windows: Array,
    first: int,
    last: int,
    shares: Array,
    spent: Array,
) -> None:
    """Passes `behind` (zeros at first) back through steps [first, last), and writes the movements.

    For two steps, it holds each cell's posterior, and that times (mean cost to come - mean total).
    """
    plan = unpack(packed)
    cells, bounds = plan.num_cells, plan.bounds
    row = np.zeros(plan.columns.size + LANES)
    tallies = np.zeros((plan.num_columns + 1) * LANES)
    if last == len(windows):
        sink = ((last - 1) & 1) * 2 * cells + cells - LANES
        behind[sink], behind[sink + cells] = 1, -spent[last - first, cells - LANES]
    for step in range(last - 1, first - 1, -1):
        _read_costs(plan, frame_costs, step, row)
        current, previous = (step & 1) * 2 * cells, (~step & 1) * 2 * cells
        record = (step - first) * bounds[bounds.size - 2] * LANES
        for g in range(windows[step, 1] - 1, windows[step, 0] - 1, -1):
            posterior = load(behind, current + g * LANES)
            to_come = load(behind, current + cells + g * LANES)
            emission, leader = as_lanes(0, row), 0
            for slot in range(bounds[g], bounds[g + 1]):
                kind, place = plan.kinds[slot], slot * LANES
                if kind & NEW_LABELS:
                    emission, leader = gather(row, 0, plan.emitted, place), place
                same = 1 if kind & SAME_FRAME else 0
                share = load(shares, record + place)
                flow = share * posterior
                onward = share * to_come + flow * (load(arc_costs, place) + emission)
                base = current if same else previous
                send(behind, base, kind, plan.sources, slot, flow)
                send(behind, base + cells, kind, plan.sources, slot, onward)
                so_far = fetch(spent, (step - first + same) * cells, kind, plan.sources, slot)
                movement = onward + flow * so_far
                store(by_lane, place, load(by_lane, place) + movement)
                scatter_add(tallies, 0, plan.tallies, leader, movement)
        fill(behind, current, current + 2 * cells, 0.0)
        if step > 0:
            drain_tallies(tallies, by_column, step - 1)
