"""The search's loop over steps: expand, prune, and make the survivors active."""

from typing import Any

import numpy as np

from gtnpy.core.index import empty_ints, filled_ints
from gtnpy.jit.decorators import inline, kernel, routine
from gtnpy.jit.gil import POLL_EVERY, interrupted
from gtnpy.ops.beam.graphs.expansion import (
    cutoff_below,
    enter_start_nodes,
    follow_emitting_arcs,
    follow_epsilon_arcs,
    record_epsilon_arcs,
)
from gtnpy.ops.beam.graphs.records import (
    CANDIDATE,
    CROWDED,
    FINISHED,
    MOVE,
    NO_LOOK_AHEAD,
    STUCK,
    Context,
    FinishTable,
    GraphIndex,
    Memory,
    Progress,
    Pruning,
    Scratch,
    Weights,
)
from gtnpy.ops.beam.graphs.survival import (
    activate,
    choose_lattice_nodes,
    drop_pruned_arcs,
    keep_best,
    list_within_beam,
    number_lattice_nodes,
)
from gtnpy.ops.beam.interface import NOTHING

_WORK_BETWEEN_POLLS = POLL_EVERY // 8  # An arc can take as long as eight simple steps.


@routine
def _make_scratch(capacity: int) -> Scratch:
    return Scratch(
        moves=np.empty(capacity, MOVE),
        candidates=np.empty(capacity, CANDIDATE),
        table=filled_ints(2 * capacity, NOTHING),
        queue=empty_ints(capacity),
        survivors=empty_ints(capacity),
        scores=np.empty(capacity),
        lattice_nodes=empty_ints(capacity),
    )


@inline
def _finish_step(context: Context, step: int, emitted: Progress) -> tuple[int, int]:
    """Follows epsilon arcs, and prunes. Returns an outcome and the number of candidates."""
    pruning = context.pruning
    scratch = context.scratch
    outcome, progress = follow_epsilon_arcs(context, step, emitted)
    count = progress.num_candidates
    if outcome != FINISHED:
        return outcome, count
    cutoff = cutoff_below(emitted.best, pruning.beam)
    outcome, num_arcs = record_epsilon_arcs(context, progress, cutoff)
    if outcome != FINISHED:
        return outcome, count
    progress = Progress(count, num_arcs, progress.best)

    num_survivors = list_within_beam(scratch, progress, pruning.beam)
    if num_survivors == 0:
        return STUCK, count
    if num_survivors > pruning.max_active:
        if pruning.look_ahead == NO_LOOK_AHEAD:
            return CROWDED, count
        keep_best(scratch, num_survivors, pruning.max_active)
        num_survivors = pruning.max_active

    choose_lattice_nodes(context, progress, emitted.num_arcs, num_survivors)
    number_lattice_nodes(context, count)
    drop_pruned_arcs(context, emitted.num_arcs, num_arcs)
    activate(context, num_survivors, progress.best)
    return FINISHED, count


@kernel
def search_graph(graph: Any, weights: Any, pruning: Any, finish_table: Any, memory: Any) -> int:
    """Carries a search on, given a Context's records as plain tuples, and returns an outcome.

    A step that cannot be finished is given up, and the next call begins it again.
    """
    lasting = Memory(*memory)
    context = Context(
        GraphIndex(*graph),
        Weights(*weights),
        Pruning(*pruning),
        FinishTable(*finish_table),
        lasting,
        _make_scratch(len(lasting.active)),
    )
    counts = lasting.counts[0]
    work_since_poll = 0
    while counts.step < len(lasting.steps):
        if counts.step == 0:
            progress = enter_start_nodes(context)
        else:
            outcome, num_tried, progress = follow_emitting_arcs(context, counts.step)
            if outcome != FINISHED:
                return outcome
            work_since_poll += num_tried
        outcome, num_candidates = _finish_step(context, counts.step, progress)
        if outcome != FINISHED:
            return outcome
        counts.step += 1

        work_since_poll += num_candidates
        if work_since_poll > _WORK_BETWEEN_POLLS:
            work_since_poll = 0
            if interrupted():
                break
    return FINISHED
