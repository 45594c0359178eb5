"""Log-sum-exp and softmax along rows, each of which is `width` entries of a flat array."""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.engine.kernels.wide import exp_below_one
from gtnpy.jit.decorators import inline, kernel
from gtnpy.jit.lanes import (
    LANES,
    Lanes,
    as_lanes,
    if_greater,
    lane_numbers,
    load,
    max_of,
    maximum,
    store,
    sum_of,
)

_CHUNK = 32 * LANES  # Entries that are added in the array's precision, before float64 takes over.


@inline
def _tail(values: Array, start: int, width: int, scratch: Array) -> Lanes:
    """What is left of a row after its whole lanes, then -inf."""
    count = width % LANES
    first = start + width - count
    if first + LANES <= values.size:
        lanes = load(values, first)
    else:
        for lane in range(count):
            scratch[lane] = values[first + lane]
        lanes = load(scratch, 0)
    return if_greater(count, lane_numbers(values), lanes, -np.inf)


@inline
def _top(values: Array, start: int, width: int, tail: Lanes) -> float:
    """The row's highest entry, or inf for NaN."""
    top = if_greater(np.inf, tail, tail, np.inf)
    for place in range(start, start + width - width % LANES, LANES):
        lanes = load(values, place)
        top = maximum(if_greater(np.inf, lanes, lanes, np.inf), top)
    return max_of(top)


@kernel
def log_sum_rows(values: Array, starts: Array, width: int, tops: Array, totals: Array) -> float:
    """Fills in each row's highest entry (inf for NaN), and the sum of exp(entry - highest).

    Returns the sum of the rows' log-sum-exps, or inf if any entry is NaN or inf.
    """
    whole = width - width % LANES
    scratch = np.empty(LANES, values.dtype)
    overall = 0.0
    is_finite = True
    for row in range(starts.size):
        start = starts[row]
        tail = _tail(values, start, width, scratch)
        top = _top(values, start, width, tail)
        total = np.float64(sum_of(exp_below_one(tail - top)))
        for chunk in range(start, start + whole, _CHUNK):
            part = as_lanes(0, values)
            for place in range(chunk, min(chunk + _CHUNK, start + whole), LANES):
                part = part + exp_below_one(load(values, place) - top)
            total += sum_of(part)
        tops[row] = top
        totals[row] = total
        overall += top + np.log(total)
        is_finite &= top < np.inf
    return overall if is_finite else np.inf


@kernel
def add_scaled_exp(
    values: Array, starts: Array, width: int, tops: Array, factors: Array, out: Array, places: Array
) -> None:
    """Adds factor * exp(row - top) to `out`, from each row's place on."""
    whole = width - width % LANES
    tail = np.empty(LANES, values.dtype)
    store(tail, 0, 0)
    for row in range(starts.size):
        start = starts[row]
        place = places[row]
        top = tops[row]
        factor = factors[row]
        for column in range(0, whole, LANES):
            addend = exp_below_one(load(values, start + column) - top) * factor
            store(out, place + column, load(out, place + column) + addend)
        if whole < width:
            store(tail, 0, exp_below_one(_tail(values, start, width, tail) - top) * factor)
            for column in range(whole, width):
                out[place + column] += tail[column - whole]
