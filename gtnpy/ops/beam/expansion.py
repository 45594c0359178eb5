"""Token passing: a frame's candidates are made from the active hypotheses, and merged by state."""

from typing import Any

import numpy as np

from gtnpy.jit.decorators import inline, u32
from gtnpy.ops.beam.interface import (
    EMITTING,
    INITIAL,
    Frame,
    Gain,
    Moves,
    Record,
    State,
    Traits,
    copy_step,
    hash_state,
    is_same_state,
    put_move,
)
from gtnpy.ops.beam.memory import (
    FINISHED,
    NEEDS_ARCS,
    NEEDS_HYPOTHESES,
    STUCK,
    Memory,
    Options,
    Progress,
    Scratch,
)
from gtnpy.ops.beam.pruning import with_higher_floor

_SKIPS_PER_WORK = 512  # Passing over this many possible moves counts as the work of making one.


@inline
def _candidate_for(memory: Memory, scratch: Scratch, step: Record, count: int) -> tuple[int, int]:
    """The row of the candidate in a step's state, and the count of candidates, which it may raise.

    A new candidate has the score -inf, so the caller's move will fill it in.
    """
    table = scratch.table
    slot = u32(hash_state(step)) & (table.size - 1)
    while table[slot]:
        row = u32(table[slot])
        if is_same_state(memory.hypotheses[row], step):
            return row, count
        slot = (slot + 1) & (table.size - 1)
    row = u32(len(memory.hypotheses) // 2 + count)
    table[slot] = row
    scratch.slots[count] = slot
    memory.totals[row].score = -np.inf
    return row, count + 1


@inline
def _write_arc(
    arc: Record, memory: Memory, source: int, target: int, step: Record, gain: Record
) -> None:
    """Fills in the lattice's arc for a move between two rows of `hypotheses`."""
    counts = memory.counts[0]
    capacity = len(memory.hypotheses) // 2
    row_to_node = counts.num_nodes - capacity  # The candidates are the next nodes, in order.
    copy_step(step, arc)
    arc.src = memory.hypotheses[source].history
    arc.dst = target + row_to_node
    arc.frame = counts.frame
    arc.score = gain.score
    arc.lm_score = gain.lm_score
    arc.bonus = gain.bonus


@inline
def _take_moves(
    memory: Memory,
    scratch: Scratch,
    options: Options,
    frame: Frame,
    progress: Progress,
    source: int,
    num_moves: int,
    kind: int,
) -> Progress:
    """Makes or improves a candidate for each move from row `source` that is within the beam."""
    num_candidates, num_arcs, best, best_with_credit, floor = progress
    before = memory.totals[source]
    score_before = before.score
    for move in range(num_moves):
        step = scratch.moves.steps[move]
        gain = scratch.moves.gains[move]
        acoustic_score = frame.scores[u32(step.token)] if kind == EMITTING else 0.0
        score = score_before + acoustic_score + gain.score
        priority = score + gain.look_ahead
        with_credit = priority + gain.credit
        if priority == -np.inf or with_credit < floor:
            continue
        if priority < best - options.beam and with_credit < best_with_credit - options.beam:
            continue
        best = max(best, priority - gain.doubt)
        best_with_credit = max(best_with_credit, with_credit)

        target, num_candidates = _candidate_for(memory, scratch, step, num_candidates)
        if options.keeps_lattice and kind != INITIAL:
            _write_arc(memory.arcs[num_arcs], memory, source, target, step, gain)
            num_arcs += 1
        totals = memory.totals[target]
        if score > totals.score:
            copy_step(step, memory.hypotheses[target])
            memory.hypotheses[target].parent = source
            totals.score = score
            totals.lm_score = before.lm_score + gain.lm_score
            totals.priority = priority
            totals.credit = gain.credit
            totals.acoustic_score = before.acoustic_score + acoustic_score
    return Progress(num_candidates, num_arcs, best, best_with_credit, floor)


@inline
def _put_initial_move(start: Record, moves: Moves) -> int:
    """The move that makes a start state a candidate, at no cost."""
    state = State(start.lm_state, start.node, start.last_token, start.hotword_state)
    return put_move(moves, 0, state, start.token, start.label, Gain(0.0, 0.0, 0.0, 0.0, 0.0, 0.0))


@inline
def expand(
    list_moves: Any,
    model: Any,
    traits: Traits,
    memory: Memory,
    scratch: Scratch,
    options: Options,
    frame: Frame,
    kind: int,
) -> tuple[int, int, Progress]:
    """Makes a frame's candidates. Returns an outcome, the work done and the progress made."""
    capacity = len(memory.hypotheses) // 2
    progress = Progress(0, memory.counts[0].num_arcs, -np.inf, -np.inf, -np.inf)
    crowd = options.max_active  # With more candidates than this, the floor is raised.
    work = 0
    for source in range(memory.counts[0].num_active):
        hypothesis = memory.hypotheses[source]
        if kind == INITIAL:
            num_moves = _put_initial_move(hypothesis, scratch.moves)
        else:
            cutoff = max(progress.best - options.beam, progress.floor) - memory.totals[source].score
            num_moves = list_moves(model, hypothesis, kind, frame, cutoff, scratch.moves)

        if progress.num_candidates + num_moves > capacity:
            return NEEDS_HYPOTHESES, work, progress
        if options.keeps_lattice and progress.num_arcs + num_moves > len(memory.arcs):
            return NEEDS_ARCS, work, progress
        progress = _take_moves(memory, scratch, options, frame, progress, source, num_moves, kind)
        if progress.num_candidates > crowd and kind == EMITTING:
            progress = with_higher_floor(memory.totals, scratch, options, progress)
            crowd = progress.num_candidates + options.max_active // 2
        work += num_moves + traits.max_moves // _SKIPS_PER_WORK
    return FINISHED if progress.num_candidates else STUCK, work, progress
