"""The beam search's loop over frames: expand, prune, and make the survivors active."""

from typing import Any

import numpy as np

from gtnpy.core.index import filled_ints
from gtnpy.jit.decorators import inline, routine, u32
from gtnpy.jit.gil import POLL_EVERY, interrupted
from gtnpy.jit.lanes import LANES
from gtnpy.ops.beam.back_pointers import back_pointer_for, collect_garbage
from gtnpy.ops.beam.expansion import expand
from gtnpy.ops.beam.interface import EMITTING, FINAL, INITIAL, NOTHING, Frame, Traits, copy_step
from gtnpy.ops.beam.memory import (
    FINISHED,
    NEEDS_BACK_POINTERS,
    Chunk,
    Memory,
    Options,
    Progress,
    Scratch,
    make_scratch,
)
from gtnpy.ops.beam.pruning import choose_survivors, list_likely_tokens

_WORK_BETWEEN_POLLS = POLL_EVERY // 8  # A move takes as long as about eight simple steps.


@inline
def _begin_frame(
    frame: Frame, chunk: Chunk, number: int, traits: Traits, scratch: Scratch, options: Options
) -> int:
    """Returns the kind of move that frame `number` calls for. If they emit, fills in `frame`."""
    row = number - chunk.first_frame
    if row < 0:
        return INITIAL
    if row >= len(chunk.scores):
        return FINAL
    for token in range(chunk.scores.shape[1]):
        frame.scores[token] = chunk.scores[row, token] - chunk.shifts[row]
    beam = max(options.beam, traits.min_token_beam)
    list_likely_tokens(frame, traits.is_usable, beam, options.max_active, scratch.sort_keys)
    return EMITTING


@inline
def _make_room_for_back_pointers(memory: Memory, needed: int) -> bool:
    """False if the array must grow. It grows when half full, so that collections stay rare."""
    counts = memory.counts[0]
    if counts.num_back_pointers + needed <= len(memory.back_pointers):
        return True
    collect_garbage(memory)
    return 2 * (counts.num_back_pointers + needed) <= len(memory.back_pointers)


@inline
def _activate(memory: Memory, candidate: int, row: int) -> None:
    """Copies a hypothesis from the candidates' half of the arrays to the active half."""
    copy_step(memory.hypotheses[candidate], memory.hypotheses[row])
    memory.hypotheses[row].history = memory.hypotheses[candidate].history
    source = memory.totals[candidate]
    target = memory.totals[row]
    target.score = source.score
    target.lm_score = source.lm_score
    target.acoustic_score = source.acoustic_score


@inline
def _end_frame(
    memory: Memory, scratch: Scratch, options: Options, progress: Progress, kind: int
) -> None:
    """Prunes the candidates, and puts the survivors in the place of the active hypotheses."""
    counts = memory.counts[0]
    capacity = len(memory.hypotheses) // 2
    for candidate in range(progress.num_candidates):
        scratch.table[u32(scratch.slots[candidate])] = 0

    num_survivors = choose_survivors(memory.totals, scratch, options, progress)
    # Back-pointers are made from the parents, so all are made before any parent is overwritten.
    for rank in range(num_survivors):
        row = u32(scratch.ranked[rank])
        survivor = memory.hypotheses[row]
        if options.keeps_lattice:
            survivor.history = counts.num_nodes + row - capacity
        else:
            survivor.history = back_pointer_for(memory, survivor, kind)
    for rank in range(num_survivors):
        _activate(memory, u32(scratch.ranked[rank]), rank)

    counts.frame += 1
    counts.num_active = num_survivors
    counts.num_nodes += progress.num_candidates
    counts.num_arcs = progress.num_arcs


@routine
def search_frames(list_moves: Any, model: Any, traits: Traits, request: Any) -> int:
    """Carries a search on through a chunk of frames, and returns an outcome.

    `request` is what `Search` gave the model's kernel. A frame that lacks room is given up, and
    the next call begins it again.
    """
    chunk_fields, option_fields, memory_fields = request
    chunk = Chunk(*chunk_fields)
    options = Options(*option_fields)
    memory = Memory(*memory_fields)
    scratch = make_scratch(traits, len(memory.hypotheses) // 2)
    likely_tokens = filled_ints(traits.is_usable.size + 1, NOTHING)
    frame = Frame(np.full(chunk.scores.shape[1] + LANES, -np.inf), likely_tokens)

    end = chunk.first_frame + len(chunk.scores)
    if chunk.is_last:
        end += 1  # The final moves take a frame of their own.
    counts = memory.counts[0]
    work_since_poll = 0
    while counts.frame < end:
        kind = _begin_frame(frame, chunk, counts.frame, traits, scratch, options)
        outcome, work, progress = expand(
            list_moves, model, traits, memory, scratch, options, frame, kind
        )
        if outcome != FINISHED:
            return outcome
        needed = 0 if options.keeps_lattice else progress.num_candidates
        if not _make_room_for_back_pointers(memory, needed):
            return NEEDS_BACK_POINTERS
        _end_frame(memory, scratch, options, progress, kind)

        work_since_poll += work
        if work_since_poll > _WORK_BETWEEN_POLLS:
            work_since_poll = 0
            if interrupted():
                break
    return FINISHED
