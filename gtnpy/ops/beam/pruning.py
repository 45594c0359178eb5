"""Beam pruning and histogram pruning, of a frame's tokens and of its candidates."""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import sort_range
from gtnpy.jit.decorators import i64, inline, u32
from gtnpy.ops.beam.interface import NOTHING, Frame
from gtnpy.ops.beam.memory import HISTOGRAM_BINS, Options, Progress, Scratch


@inline
def list_likely_tokens(frame: Frame, usable: Array, beam: float, limit: int, keys: Array) -> None:
    """Fills in `frame.likely_tokens` with up to `limit` tokens that are within `beam` of the best."""
    best = -np.inf
    for token in usable:
        best = max(best, frame.scores[u32(token)])

    count = 0
    for token in usable:
        behind = best - frame.scores[u32(token)]
        if behind <= beam and behind < np.inf:
            # The bits of floats that are not negative sort as the floats do.
            keys[count] = i64(np.float32(behind).view(np.int32)) << 32 | token
            count += 1
    sort_range(keys, 0, count)

    count = min(count, limit)
    for rank in range(count):
        frame.likely_tokens[rank] = u32(keys[rank])
    frame.likely_tokens[count] = NOTHING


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
        histogram[int(min(max(behind, 0.0) / spread, 1.0) * HISTOGRAM_BINS)] += 1

    kept = 0
    last_bin = 0
    while last_bin < HISTOGRAM_BINS and kept + histogram[last_bin] < limit:
        kept += histogram[last_bin]
        last_bin += 1
    return best - min(spread * (last_bin + 1) / HISTOGRAM_BINS, beam)


@inline
def choose_survivors(totals: Array, scratch: Scratch, options: Options, progress: Progress) -> int:
    """Fills in `scratch.survivors`, and returns how many there are.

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
    return count
