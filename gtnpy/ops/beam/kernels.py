"""Beam search over frames, for any model that can list the moves from a state.

A *hypothesis* is a row of `hyps` and of `totals`; those of a frame with the same state are merged.
A model's function fills rows of `moves` and `gains`, and returns how many. The search either keeps
*records* to trace the best path back, or logs every move that it makes as an arc of a lattice.

Hypotheses compete by *priority*: their score plus a look-ahead at what their state will cost. One
may also hold *credit*, a share of a bonus that it has not won yet. Credit keeps it alive for longer,
but never counts against the others. *Doubt* is a part of its priority that it will probably lose, which
does not count against the others either.
"""

from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import empty_ints, filled_ints, sort_range
from gtnpy.jit.decorators import i64, inline, routine, u32
from gtnpy.jit.gil import POLL_EVERY, interrupted

# Columns of `hyps`, `moves` and a lattice's arcs. The first four are a state, in the model's terms.
CONTEXT, PLACE, LAST, PHRASE, TOKEN, LABEL, LINK, TARGET, FRAME = range(9)
# Columns of `totals`. MODEL is the language model's own, unweighted part of the score.
SCORE, MODEL, PRIORITY, CREDIT, ACOUSTIC = range(5)
# Columns of `gains`, which shares SCORE, MODEL and CREDIT. A lattice's `node_flags` has the first two.
LOOK_AHEAD = PRIORITY
DOUBT = CREDIT + 1
GAIN_COLUMNS = DOUBT + 1
# Columns of `records`: one for each change of token or output label along a path.
EARLIER, STARTED, RECORDED_TOKEN, RECORDED_LABEL = range(4)
HEARD_BEFORE = 0  # A record's mark: the acoustic score up to it.
# Entries of `counts`, and what a call can come back with.
ACTIVE, FRAMES, NODES, ENTRIES = range(4)
FINISHED, NEEDS_HYPOTHESES, NEEDS_ENTRIES, STUCK, ENDLESS = range(5)
# What a model is asked for: moves that consume a frame, that do not, and that end the utterance.
CONSUMING, SILENT, ENDING = range(3)

NOTHING = -1
_BINS = 64


class Frame(NamedTuple):
    """One frame's scores, and its likeliest tokens, best first and ending with NOTHING."""

    scores: Array
    tokens: Array


class Traits(NamedTuple):
    """What the search must know of a model."""

    most_moves: int  # From one state.
    has_silent_moves: bool
    usable_tokens: Array
    least_token_beam: float  # Tokens this near a frame's best are listed, even beyond the beam.


class _Memory(NamedTuple):
    """What lasts from call to call. The frame in progress has the upper half of the first two."""

    hyps: Array
    totals: Array
    entries: Array  # Records or, if they have more columns, a lattice's arcs.
    node_flags: Array
    counts: Array


class _Scratch(NamedTuple):
    moves: Array
    gains: Array
    table: Array  # Hashes the new hypotheses' states to their rows.
    slots: Array  # Where each is in the table.
    queue: Array  # Those whose silent moves are still to be made, as a ring.
    queued: Array
    keys: Array
    bins: Array


class _Progress(NamedTuple):
    """Of the frame in progress."""

    made: int  # New hypotheses.
    logged: int  # Entries.
    best: float  # The highest priority, less its doubt.
    best_with_credit: float
    queue_end: int


@routine
def _make_scratch(traits: Traits, room: int) -> _Scratch:
    return _Scratch(
        np.empty((traits.most_moves, LINK), np.int32),
        np.empty((traits.most_moves, GAIN_COLUMNS)),
        filled_ints(2 * room, 0),
        empty_ints(room),
        empty_ints(room),
        filled_ints(room, 0),
        np.empty(traits.usable_tokens.size, np.int64),
        empty_ints(_BINS + 1),
    )


@inline
def _list_likely_tokens(frame: Frame, usable: Array, beam: float, most: int, keys: Array) -> None:
    top = -np.inf
    for token in usable:
        top = max(top, frame.scores[u32(token)])
    count = 0
    for token in usable:
        loss = top - frame.scores[u32(token)]
        if loss <= beam and loss < np.inf:
            keys[count] = i64(np.float32(loss).view(np.int32)) << 32 | token
            count += 1
    sort_range(keys, 0, count)
    for k in range(min(count, most)):
        frame.tokens[k] = u32(keys[k])
    frame.tokens[min(count, most)] = NOTHING


@inline
def _slot_of(scratch: _Scratch, hyps: Array, m: int) -> int:
    """Where a move's state is in the table, or would go."""
    moves = scratch.moves
    code = (i64(moves[m, CONTEXT]) * 0x9E3779B1 + moves[m, PLACE]) * 0x2545F491
    code += moves[m, LAST] * 0x85EBCA6B + moves[m, PHRASE] * 0xC2B2AE35
    slot = u32(code >> 20 ^ code) & (scratch.table.size - 1)
    while scratch.table[slot]:
        row = u32(scratch.table[slot])
        same = True
        for column in range(TOKEN):
            same &= hyps[row, column] == moves[m, column]
        if same:
            break
        slot = (slot + 1) & (scratch.table.size - 1)
    return slot


@inline
def _log_arc(memory: _Memory, scratch: _Scratch, arc: int, m: int, h: int, new: int) -> None:
    room = len(memory.hyps) // 2
    first_node = memory.counts[NODES] - room
    for column in range(LINK):
        memory.entries[arc, column] = scratch.moves[m, column]
    memory.entries[arc, LINK] = memory.hyps[h, LINK] if h < room else first_node + h
    memory.entries[arc, TARGET] = first_node + new
    memory.entries[arc, FRAME] = memory.counts[FRAMES]
    memory.node_flags[arc, SCORE] = scratch.gains[m, SCORE]
    memory.node_flags[arc, MODEL] = scratch.gains[m, MODEL]


@inline
def _take_moves(
    memory: _Memory,
    scratch: _Scratch,
    frame: Frame,
    progress: _Progress,
    h: int,
    found: int,
    consumes: bool,
    logs: bool,
    queues: bool,
    beam: float,
) -> _Progress:
    """Makes or improves a new hypothesis for each of the moves from `h` that is within the beam."""
    hyps = memory.hyps
    totals = memory.totals
    gains = scratch.gains
    room = len(hyps) // 2
    count, logged, best, best_with_credit, queue_end = progress
    before = totals[h, SCORE]
    for m in range(found):
        heard = frame.scores[u32(scratch.moves[m, TOKEN])] if consumes else 0.0
        score = before + heard + gains[m, SCORE]
        priority = score + gains[m, LOOK_AHEAD]
        with_credit = priority + gains[m, CREDIT]
        if priority == -np.inf or (
            priority < best - beam and with_credit < best_with_credit - beam
        ):
            continue
        best = max(best, priority - gains[m, DOUBT])
        best_with_credit = max(best_with_credit, with_credit)
        slot = _slot_of(scratch, hyps, m)
        if not scratch.table[slot]:
            scratch.table[slot] = room + count
            scratch.slots[count] = slot
            totals[room + count, SCORE] = -np.inf
            count += 1
        new = u32(scratch.table[slot])
        if logs:
            _log_arc(memory, scratch, logged, m, h, new)
            logged += 1
        if score > totals[new, SCORE]:
            for column in range(LINK):
                hyps[new, column] = scratch.moves[m, column]
            hyps[new, LINK] = h
            totals[new, SCORE] = score
            totals[new, MODEL] = totals[h, MODEL] + gains[m, MODEL]
            totals[new, PRIORITY] = priority
            totals[new, CREDIT] = gains[m, CREDIT]
            totals[new, ACOUSTIC] = totals[h, ACOUSTIC] + heard
            if queues and not scratch.queued[new - room]:
                scratch.queue[queue_end & (room - 1)] = new - room
                scratch.queued[new - room] = 1
                queue_end += 1
    return _Progress(count, logged, best, best_with_credit, queue_end)


@inline
def _stay(hyps: Array, h: int, scratch: _Scratch) -> int:
    """The move by which a first hypothesis enters the search."""
    for column in range(LINK):
        scratch.moves[0, column] = hyps[h, column]
    for column in range(GAIN_COLUMNS):
        scratch.gains[0, column] = 0.0
    return 1


@inline
def _expand(
    list_moves: Any,
    model: Any,
    traits: Traits,
    memory: _Memory,
    scratch: _Scratch,
    frame: Frame,
    phase: int,
    beam: float,
) -> tuple[int, int, _Progress]:
    """Makes a frame's hypotheses: from the active ones, and then by silent moves from the new ones.

    Returns an outcome, the work done, and the progress made.
    """
    hyps = memory.hyps
    room = len(hyps) // 2
    active = memory.counts[ACTIVE]
    as_lattice = memory.entries.shape[1] > LINK
    queues = traits.has_silent_moves and phase != ENDING
    progress = _Progress(0, memory.counts[ENTRIES], -np.inf, -np.inf, 0)
    turn = 0
    work = 0
    while turn < active + progress.queue_end:
        h = turn
        kind = phase
        if turn >= active:
            h = room + scratch.queue[(turn - active) & (room - 1)]
            kind = SILENT
            scratch.queued[h - room] = 0
        enters = phase == SILENT and turn < active
        if enters:
            found = _stay(hyps, h, scratch)
        else:
            least = progress.best - beam - memory.totals[h, SCORE]
            found = list_moves(model, hyps, h, kind, frame, least, scratch.moves, scratch.gains)
        if progress.made + found > room:
            return NEEDS_HYPOTHESES, work, progress
        if as_lattice and progress.logged + found > len(memory.entries):
            return NEEDS_ENTRIES, work, progress
        if turn - active > progress.made * progress.made + 16:
            return ENDLESS, work, progress
        logs = as_lattice and not enters
        progress = _take_moves(
            memory, scratch, frame, progress, h, found, kind == CONSUMING, logs, queues, beam
        )
        work += found + (traits.most_moves >> 9)  # Looking takes time even where no move fits.
        turn += 1
    return FINISHED if progress.made else STUCK, work, progress


@inline
def _floor(
    totals: Array, count: int, credit: float, best: float, beam: float, most: int, bins: Array
) -> float:
    """The least priority, with this part of the credit, to keep about `most` new hypotheses."""
    if count <= most:
        return best - beam
    first = len(totals) // 2
    width = 1e-9
    for h in range(first, first + count):
        width = max(width, min(best - totals[h, PRIORITY] - credit * totals[h, CREDIT], beam))
    for k in range(_BINS + 1):
        bins[k] = 0
    for h in range(first, first + count):
        behind = max(best - totals[h, PRIORITY] - credit * totals[h, CREDIT], 0.0)
        bins[int(min(behind / width, 1.0) * _BINS)] += 1
    kept = 0
    k = 0
    while k < _BINS and kept + bins[k] < most:
        kept += bins[k]
        k += 1
    return best - min(width * (k + 1) / _BINS, beam)


@inline
def _link(memory: _Memory, new: int, phase: int, logged: int) -> int:
    """Points a new hypothesis at its last record, which is added if need be. Counts the records."""
    hyps = memory.hyps
    h = u32(hyps[new, LINK])
    if hyps[new, TOKEN] == hyps[h, TOKEN] and hyps[new, LABEL] == NOTHING and phase != ENDING:
        hyps[new, LINK] = hyps[h, LINK]
        return logged
    memory.entries[logged, EARLIER] = hyps[h, LINK]
    memory.entries[logged, STARTED] = memory.counts[FRAMES]
    memory.entries[logged, RECORDED_TOKEN] = hyps[new, TOKEN]
    memory.entries[logged, RECORDED_LABEL] = hyps[new, LABEL]
    memory.node_flags[logged, HEARD_BEFORE] = memory.totals[h, ACOUSTIC]
    hyps[new, LINK] = logged
    return logged + 1


@inline
def _choose_survivors(
    totals: Array, scratch: _Scratch, progress: _Progress, beam: float, most: int
) -> int:
    """Lists in `scratch.queue` the rows that go on, and counts them.

    The best goes first, so that the next frame's beam is tight from the start.
    """
    room = len(totals) // 2
    count, _, best, best_with_credit, _ = progress
    floor = _floor(totals, count, 0.0, best, beam, most, scratch.bins)
    credit_floor = np.inf  # Until a hypothesis with credit needs it.
    survivors = scratch.queue
    kept = 1
    rescued = 0
    has_best = False
    for new in range(room, room + count):
        priority = totals[new, PRIORITY]
        if priority >= best and not has_best:
            survivors[0] = new
            has_best = True
            continue
        survives = priority >= floor and kept - rescued < 2 * most
        if not survives and totals[new, CREDIT] > 0 and 2 * rescued < most:
            if credit_floor == np.inf:
                credit_floor = _floor(
                    totals, count, 1.0, best_with_credit, beam, (most + 1) // 2, scratch.bins
                )
            survives = priority + totals[new, CREDIT] >= credit_floor
            rescued += survives
        if survives:
            survivors[kept] = new
            kept += 1
    return kept


@inline
def _end_frame(
    memory: _Memory, scratch: _Scratch, progress: _Progress, phase: int, beam: float, most: int
) -> None:
    """Makes the surviving new hypotheses the active ones."""
    hyps, totals, entries, _, counts = memory
    room = len(hyps) // 2
    for k in range(progress.made):
        scratch.table[u32(scratch.slots[k])] = 0
    active = _choose_survivors(totals, scratch, progress, beam, most)
    logged = progress.logged
    for h in range(active):
        new = u32(scratch.queue[h])
        if entries.shape[1] > LINK:
            hyps[new, LINK] = counts[NODES] + new - room
        else:
            logged = _link(memory, new, phase, logged)
    for h in range(active):
        new = u32(scratch.queue[h])
        for column in range(LINK + 1):
            hyps[h, column] = hyps[new, column]
        for column in range(ACOUSTIC + 1):
            totals[h, column] = totals[new, column]
    counts[ACTIVE] = active
    counts[FRAMES] += 1
    counts[ENTRIES] = logged
    counts[NODES] += progress.made


@routine
def _collect_records(memory: _Memory) -> int:
    """Drops the records that no active hypothesis leads back to, and counts the rest."""
    hyps, _, records, node_flags, counts = memory
    count = counts[ENTRIES]
    numbers = filled_ints(count + 1, 0)
    for h in range(counts[ACTIVE]):
        numbers[hyps[h, LINK]] = 1
    for record in range(count - 1, -1, -1):
        numbers[records[record, EARLIER]] |= numbers[record]
    numbers[count] = NOTHING
    kept = 0
    for record in range(count):
        if numbers[record]:
            for column in range(records.shape[1]):
                records[kept, column] = records[record, column]
            records[kept, EARLIER] = numbers[records[kept, EARLIER]]
            node_flags[kept, HEARD_BEFORE] = node_flags[record, HEARD_BEFORE]
            numbers[record] = kept
            kept += 1
    for h in range(counts[ACTIVE]):
        hyps[h, LINK] = numbers[hyps[h, LINK]]
    counts[ENTRIES] = kept
    return kept


@routine
def search(list_moves: Any, model: Any, traits: Traits, request: Any, arrays: Any) -> int:
    """Carries on from frame counts[FRAMES] through `scores`, less `shifts`, and perhaps to the end.

    After a request for room, call it again. Frame -1 stands for the silent moves from the
    hypotheses that the search starts with.
    """
    scores, shifts, first_frame, beam, most, finish = request
    memory = _Memory(*arrays)
    scratch = _make_scratch(traits, len(memory.hyps) // 2)
    usable = traits.usable_tokens
    frame = Frame(np.empty(scores.shape[1]), filled_ints(usable.size + 1, NOTHING))
    work = 0
    while memory.counts[FRAMES] < first_frame + len(scores) + finish:
        row = memory.counts[FRAMES] - first_frame
        phase = SILENT if row < 0 else CONSUMING if row < len(scores) else ENDING
        if phase == CONSUMING:
            for token in range(scores.shape[1]):
                frame.scores[token] = scores[row, token] - shifts[row]
            token_beam = max(beam, traits.least_token_beam)
            _list_likely_tokens(frame, usable, token_beam, most, scratch.keys)
        outcome, done, progress = _expand(
            list_moves, model, traits, memory, scratch, frame, phase, beam
        )
        if outcome != FINISHED:
            return outcome
        keeps_records = memory.entries.shape[1] <= LINK
        if keeps_records and progress.logged + progress.made > len(memory.entries):
            count, _, best, best_with_credit, queue_end = progress
            progress = _Progress(count, _collect_records(memory), best, best_with_credit, queue_end)
            if 2 * (progress.logged + count) > len(memory.entries):
                return NEEDS_ENTRIES
        _end_frame(memory, scratch, progress, phase, beam, most)
        work += done
        if work > POLL_EVERY // 8:
            work = 0
            if interrupted():
                break
    return FINISHED


@inline
def put_move(
    moves: Array,
    gains: Array,
    m: int,
    state: tuple[int, int, int, int],
    token: int,
    label: int,
    gain: tuple[float, float, float, float],
    doubt: float = 0.0,
) -> int:
    """Fills in move `m`, and returns the next."""
    moves[m, CONTEXT], moves[m, PLACE], moves[m, LAST], moves[m, PHRASE] = state
    moves[m, TOKEN] = token
    moves[m, LABEL] = label
    gains[m, SCORE], gains[m, MODEL], gains[m, LOOK_AHEAD], gains[m, CREDIT] = gain
    gains[m, DOUBT] = doubt
    return m + 1
