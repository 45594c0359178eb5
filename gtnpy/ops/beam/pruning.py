"""Beam pruning and histogram pruning, of a frame's tokens and of its candidates."""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import sort_range
from gtnpy.jit.decorators import i64, inline, u32
from gtnpy.jit.lanes import LANES, load, max_of
from gtnpy.ops.beam.interface import NOTHING, Frame
from gtnpy.ops.beam.memory import HISTOGRAM_BINS, Options, Progress, Scratch

_FEWEST_TO_RANK = 16
# Tokens are sorted only to within a small step, as that takes two passes of a radix sort.
_SORTING_STEPS = 4095
_WIDEST_SORTED = 200.0


@inline
def list_likely_tokens(
    frame: Frame, is_usable: Array, beam: float, limit: int, keys: Array
) -> None:
    """Fills in `frame.likely_tokens` with up to `limit` tokens that are within `beam` of the best."""
    # One pass finds the best and all that were near the best so far. Most vectors hold none.
    best = -np.inf
    num_near = 0
    for first in range(0, is_usable.size, LANES):
        if max_of(load(frame.scores, first)) < best - beam:
            continue
        for token in range(first, min(first + LANES, is_usable.size)):
            score = frame.scores[u32(token)] if is_usable[u32(token)] else -np.inf
            best = max(best, score)
            frame.likely_tokens[num_near] = token
            num_near += (score >= best - beam) & (score > -np.inf)

    count = 0
    steps_a_unit = _SORTING_STEPS / min(max(beam, 1.0), _WIDEST_SORTED)
    for place in range(num_near):
        token = frame.likely_tokens[place]
        behind = best - frame.scores[u32(token)]
        keys[count] = i64(np.ceil(min(behind * steps_a_unit, _SORTING_STEPS))) << 32 | token
        count += behind <= beam
    sort_range(keys, 0, count)

    count = min(count, limit)
    for rank in range(count):
        frame.likely_tokens[rank] = u32(keys[rank])
    frame.likely_tokens[count] = NOTHING


@inline
def _bin(behind: float, spread: float) -> int:
    return u32(min(max(behind, 0.0) * (HISTOGRAM_BINS / spread), HISTOGRAM_BINS))


@inline
def _histogram_cutoff(
    totals: Array, histogram: Array, progress: Progress, beam: float, limit: int, with_credit: bool
) -> float:
    """The cutoff on priority, or on priority plus credit, that leaves about `limit` candidates."""
    best = progress.best_with_credit if with_credit else progress.best
    if progress.num_candidates <= limit:
        return best - beam
    credit_weight = 1.0 if with_credit else 0.0
    first = len(totals) // 2
    end = first + progress.num_candidates

    spread = 1e-9
    for row in range(first, end):
        behind = best - totals[row].priority - credit_weight * totals[row].credit
        spread = max(spread, min(behind, beam))

    for index in range(HISTOGRAM_BINS + 1):
        histogram[index] = 0
    for row in range(first, end):
        behind = best - totals[row].priority - credit_weight * totals[row].credit
        histogram[_bin(behind, spread)] += 1

    kept = 0
    last_bin = 0
    while last_bin < HISTOGRAM_BINS and kept + histogram[last_bin] < limit:
        kept += histogram[last_bin]
        last_bin += 1
    return best - min(spread * (last_bin + 1) / HISTOGRAM_BINS, beam)


@inline
def with_higher_floor(
    totals: Array, scratch: Scratch, options: Options, progress: Progress
) -> Progress:
    """Later candidates can only raise the cutoff, so there is no need to make those below it."""
    num_candidates, num_arcs, best, best_with_credit, floor = progress
    limit = options.max_active
    cutoff = _histogram_cutoff(totals, scratch.histogram, progress, options.beam, limit, False)
    if cutoff > best - options.beam:
        floor = max(floor, cutoff)
    return Progress(num_candidates, num_arcs, best, best_with_credit, floor)


@inline
def _rank_survivors(
    totals: Array, scratch: Scratch, count: int, best: float, spread: float
) -> None:
    """A counting sort into a few bins. The better ones then raise the next frame's floor sooner."""
    scratch.ranked[0] = scratch.survivors[0]
    if count <= _FEWEST_TO_RANK or not 0 < spread < np.inf:
        for place in range(1, count):
            scratch.ranked[place] = scratch.survivors[place]
        return
    starts = scratch.histogram
    for index in range(HISTOGRAM_BINS + 2):
        starts[index] = 0
    for place in range(1, count):
        starts[_bin(best - totals[u32(scratch.survivors[place])].priority, spread) + 1] += 1
    starts[0] = 1
    for index in range(HISTOGRAM_BINS):
        starts[index + 1] += starts[index]
    for place in range(1, count):
        row = scratch.survivors[place]
        index = _bin(best - totals[u32(row)].priority, spread)
        scratch.ranked[u32(starts[index])] = row
        starts[index] += 1


@inline
def choose_survivors(totals: Array, scratch: Scratch, options: Options, progress: Progress) -> int:
    """Fills in `scratch.ranked`, and returns how many there are.

    The best comes first, so that the next frame's beam is tight from the start. One bin can hold
    many ties, so twice `max_active` is a hard limit. Credit can rescue half `max_active` more.
    """
    beam = options.beam
    max_active = options.max_active
    max_rescued = (max_active + 1) // 2
    histogram = scratch.histogram
    cutoff = _histogram_cutoff(totals, histogram, progress, beam, max_active, False)
    credit_cutoff = np.inf  # Worked out only if a candidate with credit needs it.

    first = len(totals) // 2
    count = 1  # The first place is kept for the best.
    num_rescued = 0
    has_best = False
    for row in range(first, first + progress.num_candidates):
        priority = totals[row].priority
        if priority >= progress.best and not has_best:
            scratch.survivors[0] = row
            has_best = True
            continue
        survives = priority >= cutoff and count - num_rescued < 2 * max_active
        if not survives and totals[row].credit > 0 and num_rescued < max_rescued:
            if credit_cutoff == np.inf:
                credit_cutoff = _histogram_cutoff(
                    totals, histogram, progress, beam, max_rescued, True
                )
            if priority + totals[row].credit >= credit_cutoff:
                survives = True
                num_rescued += 1
        if survives:
            scratch.survivors[count] = row
            count += 1
    _rank_survivors(totals, scratch, count, progress.best, progress.best - cutoff)
    return count
