"""Forward-backward for any number of items in one call. One graph is a batch of one.

The items' plans lie end to end in one array, and their weights in another. Their frames may lie
anywhere in a third.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import empty_ints
from gtnpy.engine.kernels import backward, forward
from gtnpy.engine.kernels.blocks import Blocks, plan_blocks
from gtnpy.engine.kernels.plan import Plan, unpack
from gtnpy.engine.kernels.slots import Frames, take
from gtnpy.engine.kernels.windows import open_windows
from gtnpy.jit.decorators import i64, inline, kernel, routine
from gtnpy.jit.spans import span

# The columns of the table of items. Numba takes a microsecond longer over a structured array.
FIRST_SCORE, FRAME_STRIDE, NUM_FRAMES = range(3)  # The caller says where an item's frames are.
FIRST_PLAN, FIRST_WEIGHT, FIRST_POSTERIOR = range(3, 6)  # `run` fills these in.
ITEM_SIZE = 6

# The passes that a call makes, as bits:
FORWARD = 1
KEEP = 2  # Going forward prepares for going backward, in this call or in a later one.
BACKWARD = 4
WITH_ARCS = 8  # Going backward gives the arcs' posteriors too.


class _Job(NamedTuple):
    passes: int
    item_bytes: int  # Of one number.
    whole_bytes: int
    block_bytes: int


class _Sizes(NamedTuple):
    kept: int
    posteriors: int
    scratch: int
    lanes: int
    steps: int


class _Memory(NamedTuple):
    kept: Array
    posteriors: Array
    scratch: Array
    by_lane: Array
    windows: Array


@inline
def _blocks(plan: Plan, num_frames: int, job: _Job) -> Blocks:
    state = 2 * plan.num_cells * job.item_bytes
    record = plan.step_lanes * job.item_bytes
    goes_back = job.passes != FORWARD
    return plan_blocks(num_frames + 1, state, record, goes_back, job.whole_bytes, job.block_bytes)


@inline
def _has_both(job: _Job) -> bool:
    """Each item can then reuse the memory that the one before it kept."""
    return job.passes & (FORWARD | BACKWARD) == FORWARD | BACKWARD


@inline
def _measure(items: Array, plans: Array, job: _Job) -> _Sizes:
    """Notes where each item's plan, weights and posteriors begin."""
    first_plan = i64(0)
    first_weight = 0
    kept = 0
    posteriors = 0
    scratch = 0
    lanes = 0
    steps = 0
    for index in range(len(items)):
        item = span(items, index * ITEM_SIZE, ITEM_SIZE)
        item[FIRST_PLAN] = first_plan
        item[FIRST_WEIGHT] = first_weight
        item[FIRST_POSTERIOR] = posteriors
        plan = unpack(plans, first_plan)
        first_plan += plan.size
        first_weight += plan.num_arcs
        size = forward.kept_size(plan, _blocks(plan, item[NUM_FRAMES], job), job.passes != FORWARD)
        kept = max(kept, size) if _has_both(job) else kept + size
        scratch = max(scratch, forward.scratch_size(plan) + backward.scratch_size(plan))
        steps = max(steps, item[NUM_FRAMES] + 1)
        if job.passes & BACKWARD:
            posteriors += item[NUM_FRAMES] * plan.num_columns
        if job.passes & WITH_ARCS:
            posteriors += plan.num_arcs
            lanes = max(lanes, plan.arcs.size)
    return _Sizes(kept, posteriors, scratch, lanes, steps)


@inline
def _outputs(
    plan: Plan, num_frames: int, start: int, memory: _Memory, job: _Job
) -> backward.Outputs:
    with_arcs = job.passes & WITH_ARCS != 0
    by_column = span(memory.posteriors, start, num_frames * plan.num_columns)
    by_arc = span(memory.posteriors, start + by_column.size, plan.num_arcs if with_arcs else 0)
    by_lane = span(memory.by_lane, 0, plan.arcs.size if with_arcs else 0)
    return backward.Outputs(by_column, with_arcs, by_arc, by_lane)


@routine
def _run_items(
    items: Array,
    totals: Array,
    scores: Array,
    plans: Array,
    weights: Array,
    memory: _Memory,
    job: _Job,
) -> None:
    goes_back = job.passes != FORWARD
    first_kept = 0
    for index in range(len(items)):
        item = span(items, index * ITEM_SIZE, ITEM_SIZE)
        plan = unpack(plans, item[FIRST_PLAN])
        blocks = _blocks(plan, item[NUM_FRAMES], job)
        own_scores = span(scores, item[FIRST_SCORE], scores.size - item[FIRST_SCORE])
        windows = open_windows(plan, blocks.num_steps, memory.windows)
        kept = span(memory.kept, first_kept, forward.kept_size(plan, blocks, goes_back))
        if not _has_both(job):
            first_kept += kept.size
        whole = span(memory.scratch, 0, forward.scratch_size(plan) + backward.scratch_size(plan))
        scratch, backward_scratch = take(whole, forward.scratch_size(plan))
        frames = Frames(own_scores, item[FRAME_STRIDE])
        sweep = forward.new_sweep(plan, frames, blocks, windows, kept, scratch)

        if job.passes & FORWARD:
            own_weights = span(weights, item[FIRST_WEIGHT], plan.num_arcs)
            totals[index] = forward.run_forward(sweep, own_weights, goes_back)
        if job.passes & BACKWARD:
            out = _outputs(plan, item[NUM_FRAMES], item[FIRST_POSTERIOR], memory, job)
            if abs(totals[index]) < np.inf:
                backward.run_backward(sweep, backward_scratch, out)
            else:
                for place in range(out.by_column.size + out.by_arc.size):
                    memory.posteriors[item[FIRST_POSTERIOR] + place] = 0


@kernel
def run(
    items: Array,
    totals: Array,
    scores: Array,
    plans: Array,
    weights: Array,
    kept: Array,
    passes: int,
    whole_bytes: int,
    block_bytes: int,
) -> Array:
    """Going forward fills in `totals`: inf if a number is NaN or inf, and NaN if float32 is too coarse.

    Going backward, it returns each item's posteriors, those of frames x columns and then those of
    the arcs. They are 0 unless its total is finite. Otherwise it returns what a later call with
    BACKWARD, and the same limits of `plan_blocks`, needs as `kept`. Only such a call reads that.
    """
    job = _Job(passes, scores.itemsize, whole_bytes, block_bytes)
    sizes = _measure(items, plans, job)
    if passes & FORWARD:
        kept = np.empty(sizes.kept, scores.dtype)
    memory = _Memory(
        kept,
        np.empty(sizes.posteriors, scores.dtype),
        np.empty(sizes.scratch, scores.dtype),
        np.empty(sizes.lanes, np.float64),
        empty_ints(2 * sizes.steps),
    )
    _run_items(items, totals, scores, plans, weights, memory, job)
    return memory.posteriors if passes & BACKWARD else kept


@kernel
def spread_posteriors(
    items: Array, plans: Array, posteriors: Array, seeds: Array, out: Array
) -> None:
    """Writes seed * posteriors into their classes of zeros that are laid out like the scores."""
    for index in range(len(items)):
        item = span(items, index * ITEM_SIZE, ITEM_SIZE)
        plan = unpack(plans, item[FIRST_PLAN])
        for frame in range(item[NUM_FRAMES]):
            start = item[FIRST_SCORE] + frame * item[FRAME_STRIDE]
            row = span(out, start, out.size - start)
            first = item[FIRST_POSTERIOR] + frame * plan.num_columns
            values = span(posteriors, first, plan.num_columns)
            seed = seeds[index]
            for column in range(plan.num_columns):
                row[plan.labels[column]] = seed * values[column]


@kernel
def scaled(values: Array, factor: float) -> Array:
    """values * factor, without the warnings that NumPy is slow to silence."""
    result = np.empty(values.size, values.dtype)
    for place in range(values.size):
        result[place] = values[place] * factor
    return result
