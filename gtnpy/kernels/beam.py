"""Beam search over frames, for any model that can list the moves from a state.

A *hypothesis* is a row of `hyps` and of `totals`; those of a frame with the same state are merged.
A model's function fills rows of `moves` and `gains`, and returns how many. The search either keeps
*records* to trace the best path back, or logs every move that it makes as an arc of a lattice.
"""

from typing import Any, NamedTuple

import numpy as np

from gtnpy.kernels.gil import POLL_EVERY, interrupted
from gtnpy.kernels.index import empty_ints, filled_ints, sort_range
from gtnpy.kernels.jit import Array, i64, inline, routine, u32

# Columns of `hyps`, `moves` and `arcs`. The first three are a state, in the model's own terms.
CONTEXT, PLACE, LAST, TOKEN, LABEL, LINK, TARGET, FRAME = range(8)
# Columns of `totals` and `gains`. PROMISE is the score plus a guess at what the state still owes.
SCORE, PROMISE, ACOUSTIC = range(3)
# Columns of `records`: one for each change of token or output label along a path.
EARLIER, STARTED, RECORDED_TOKEN, RECORDED_LABEL = range(4)
# Entries of `counts`, and what a call can come back with.
ACTIVE, FRAMES, NODES, ENTRIES = range(4)
FINISHED, NEEDS_HYPOTHESES, NEEDS_ENTRIES, STUCK, ENDLESS = range(5)
# What a model is asked for: moves that consume a frame, that do not, and that end the utterance.
CONSUMING, SILENT, ENDING = range(3)

NOTHING = -1
_BINS = 64


class Frame(NamedTuple):
    """One frame's scores, and its likeliest tokens, best first."""

    scores: Array
    tokens: Array


@inline
def _likely_tokens(
    row: Array, usable: Array, beam: float, most: int, keys: Array, tokens: Array
) -> None:
    """Fills `tokens`, and ends the list with NOTHING."""
    top, count = -np.inf, 0
    for token in usable:
        top = max(top, row[u32(token)])
    for token in usable:
        loss = top - row[u32(token)]
        if loss <= beam and loss < np.inf:
            keys[count] = i64(np.float32(loss).view(np.int32)) << 32 | token
            count += 1
    sort_range(keys, 0, count)
    for k in range(min(count, most)):
        tokens[k] = u32(keys[k])
    tokens[min(count, most)] = NOTHING


@inline
def _floor(
    totals: Array, first: int, count: int, best: float, beam: float, most: int, bins: Array
) -> float:
    """The least promise to keep: within the beam, and about `most` hypotheses at most."""
    if count <= most:
        return best - beam
    width = 1e-9
    for h in range(first, first + count):
        width = max(width, min(best - totals[h, PROMISE], beam))
    for k in range(_BINS + 1):
        bins[k] = 0
    for h in range(first, first + count):
        bins[int(min((best - totals[h, PROMISE]) / width, 1.0) * _BINS)] += 1
    kept = k = 0
    while k < _BINS and kept + bins[k] < most:
        kept, k = kept + bins[k], k + 1
    return best - min(width * (k + 1) / _BINS, beam)


@routine
def _collect_records(hyps: Array, active: int, records: Array, marks: Array, count: int) -> int:
    """Drops the records that no hypothesis leads back to."""
    numbers, kept = filled_ints(count + 1, 0), 0
    for h in range(active):
        numbers[hyps[h, LINK]] = 1
    for record in range(count - 1, -1, -1):
        numbers[records[record, EARLIER]] |= numbers[record]
    numbers[count] = NOTHING
    for record in range(count):
        if numbers[record]:
            for column in range(4):
                records[kept, column] = records[record, column]
            records[kept, EARLIER], marks[kept] = numbers[records[kept, EARLIER]], marks[record]
            numbers[record] = kept
            kept += 1
    for h in range(active):
        hyps[h, LINK] = numbers[hyps[h, LINK]]
    return kept


@routine
def search(
    list_moves: Any,
    model: Any,
    most_moves: int,
    has_silent_moves: bool,
    usable: Array,
    scores: Array,
    shifts: Array,
    first_frame: int,
    beam: float,
    most: int,
    finish: bool,
    hyps: Array,
    totals: Array,
    entries: Array,
    marks: Array,
    counts: Array,
) -> int:
    """Carries on from frame counts[FRAMES] through `scores`, less `shifts`, and perhaps to the end.

    `entries` are records, with the acoustic score before each in `marks`; or, if they have more
    columns, a lattice's arcs, with their gains in `marks`. After a request for room, call it again.
    Frame -1 stands for the silent moves from the hypotheses that the search starts with.
    """
    room, as_lattice = len(hyps) // 2, entries.shape[1] > 4
    moves, gains = np.empty((most_moves, LINK), np.int32), np.empty((most_moves, 2))
    frame = Frame(np.empty(scores.shape[1]), filled_ints(usable.size + 1, NOTHING))
    keys, bins = np.empty(usable.size, np.int64), empty_ints(_BINS + 1)
    table, slots, queue, queued = (
        filled_ints(2 * room, 0),
        empty_ints(room),
        empty_ints(room),
        filled_ints(room, 0),
    )
    work = 0
    while counts[FRAMES] < first_frame + len(scores) + finish:
        t, active, logged = counts[FRAMES], counts[ACTIVE], counts[ENTRIES]
        phase = SILENT if t < 0 else CONSUMING if t < first_frame + len(scores) else ENDING
        if phase == CONSUMING:
            for token in range(scores.shape[1]):
                frame.scores[token] = scores[t - first_frame, token] - shifts[t - first_frame]
            _likely_tokens(frame.scores, usable, beam, most, keys, frame.tokens)

        # This frame's hypotheses go in the upper half. Silent moves start from there, in a queue.
        count = head = tail = turn = 0
        best = -np.inf
        while turn < active or head < tail:
            if turn < active:
                h, kind = turn, phase
            else:
                h, kind, head = room + queue[head & (room - 1)], SILENT, head + 1
                queued[h - room] = 0
            turn += 1
            score = totals[h, SCORE]
            if turn <= active and t < 0:
                found, gains[0, SCORE], gains[0, PROMISE] = 1, 0.0, 0.0
                for column in range(LINK):
                    moves[0, column] = hyps[h, column]
            else:
                found = list_moves(model, hyps, h, kind, frame, best - beam - score, moves, gains)
            if count + found > room:
                return NEEDS_HYPOTHESES
            if as_lattice and logged + found > len(entries):
                return NEEDS_ENTRIES
            if head > count * count + 16:
                return ENDLESS
            for m in range(found):
                heard = frame.scores[u32(moves[m, TOKEN])] if kind == CONSUMING else 0.0
                total = score + heard + gains[m, SCORE]
                promise = total + gains[m, PROMISE]
                if promise < best - beam or promise == -np.inf:
                    continue
                best = max(best, promise)
                code = (i64(moves[m, CONTEXT]) * 0x9E3779B1 + moves[m, PLACE]) * 0x2545F491 + moves[
                    m, LAST
                ] * 0x85EBCA6B
                slot = u32(code >> 20 ^ code) & (table.size - 1)
                while table[slot] and not _same_state(hyps, table[slot], moves, m):
                    slot = (slot + 1) & (table.size - 1)
                if not table[slot]:
                    table[slot], slots[count], totals[room + count, SCORE] = (
                        room + count,
                        slot,
                        -np.inf,
                    )
                    count += 1
                new = u32(table[slot])
                if as_lattice and (t >= 0 or turn > active):
                    for column in range(LINK):
                        entries[logged, column] = moves[m, column]
                    entries[logged, LINK] = hyps[h, LINK] if h < room else counts[NODES] + h - room
                    entries[logged, TARGET], entries[logged, FRAME] = counts[NODES] + new - room, t
                    marks[logged] = gains[m, SCORE]
                    logged += 1
                if total > totals[new, SCORE]:
                    for column in range(LINK):
                        hyps[new, column] = moves[m, column]
                    hyps[new, LINK], totals[new, SCORE], totals[new, PROMISE] = h, total, promise
                    totals[new, ACOUSTIC] = totals[h, ACOUSTIC] + heard
                    if has_silent_moves and phase != ENDING and not queued[new - room]:
                        queue[tail & (room - 1)], queued[new - room] = new - room, 1
                        tail += 1
            work += found + (most_moves >> 9)  # Looking takes time even where no move fits.

        if not count:
            return STUCK
        if not as_lattice and logged + count > len(entries):
            logged = counts[ENTRIES] = _collect_records(hyps, active, entries, marks, logged)
            if 2 * (logged + count) > len(entries):
                return NEEDS_ENTRIES
        floor = _floor(totals, room, count, best, beam, most, bins)
        for new in range(room, room + count):
            table[u32(slots[new - room])], h = 0, u32(hyps[new, LINK])
            if as_lattice:
                hyps[new, LINK] = counts[NODES] + new - room
            elif totals[new, PROMISE] < floor:
                continue
            elif (
                hyps[new, TOKEN] == hyps[h, TOKEN]
                and hyps[new, LABEL] == NOTHING
                and phase != ENDING
            ):
                hyps[new, LINK] = hyps[h, LINK]
            else:
                entries[logged, EARLIER], entries[logged, STARTED] = hyps[h, LINK], t
                entries[logged, RECORDED_TOKEN] = hyps[new, TOKEN]
                entries[logged, RECORDED_LABEL] = hyps[new, LABEL]
                hyps[new, LINK], marks[logged] = logged, totals[h, ACOUSTIC]
                logged += 1
        active = 1  # The best goes first, so that the next frame's beam is tight from the start.
        has_best = False
        for new in range(room, room + count):
            is_best = totals[new, PROMISE] == best and not has_best
            if is_best or (totals[new, PROMISE] >= floor and active < min(2 * most, room)):
                h = 0 if is_best else active
                for column in range(LINK + 1):
                    hyps[h, column] = hyps[new, column]
                for column in range(3):
                    totals[h, column] = totals[new, column]
                active, has_best = active + (not is_best), has_best or is_best
        counts[ACTIVE], counts[FRAMES], counts[ENTRIES] = active, t + 1, logged
        counts[NODES] += count
        if work > POLL_EVERY // 8:
            work = 0
            if interrupted():
                break
    return FINISHED


@inline
def _same_state(hyps: Array, h: int, moves: Array, m: int) -> bool:
    row = u32(h)
    same_place = (hyps[row, PLACE] == moves[m, PLACE]) & (hyps[row, CONTEXT] == moves[m, CONTEXT])
    return same_place & (hyps[row, LAST] == moves[m, LAST])


@inline
def put_move(
    moves: Array,
    gains: Array,
    m: int,
    state: tuple[int, int, int],
    token: int,
    label: int,
    gain: float,
    owed: float,
) -> int:
    moves[m, CONTEXT], moves[m, PLACE], moves[m, LAST] = state
    moves[m, TOKEN], moves[m, LABEL], gains[m, SCORE], gains[m, PROMISE] = token, label, gain, owed
    return m + 1
