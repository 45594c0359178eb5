"""Log-sum-exp and softmax along the rows of a matrix."""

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

_CHUNK = 32 * LANES  # Entries that are added in the matrix's precision, before float64 takes over.


@inline
def _tail(matrix: Array, row: int, scratch: Array) -> Lanes:
    """What is left of a row after its whole lanes, then -inf."""
    width = matrix.shape[1]
    count = width % LANES
    start = (row + 1) * width - count
    if start + LANES <= matrix.size:
        values = load(matrix, start)
    else:
        for lane in range(count):
            scratch[lane] = matrix[row, width - count + lane]
        values = load(scratch, 0)
    return if_greater(count, lane_numbers(matrix), values, -np.inf)


@inline
def _top(matrix: Array, row: int, tail: Lanes) -> float:
    """The row's highest entry, or inf for NaN."""
    width = matrix.shape[1]
    top = if_greater(np.inf, tail, tail, np.inf)
    for column in range(0, width - width % LANES, LANES):
        values = load(matrix, row * width + column)
        top = maximum(if_greater(np.inf, values, values, np.inf), top)
    return max_of(top)


@kernel
def log_sum_rows(matrix: Array, rows: Array, tops: Array, totals: Array) -> float:
    """Fills in each listed row's highest entry (inf for NaN), and the sum of exp(entry - highest).

    Returns the sum of the rows' log-sum-exps, or inf if any entry is NaN or inf.
    """
    width = matrix.shape[1]
    whole = width - width % LANES
    scratch = np.empty(LANES, matrix.dtype)
    overall = 0.0
    is_finite = True
    for rank in range(rows.size):
        row = rows[rank]
        tail = _tail(matrix, row, scratch)
        top = _top(matrix, row, tail)
        total = np.float64(sum_of(exp_below_one(tail - top)))
        for chunk in range(0, whole, _CHUNK):
            part = as_lanes(0, matrix)
            for column in range(chunk, min(chunk + _CHUNK, whole), LANES):
                part = part + exp_below_one(load(matrix, row * width + column) - top)
            total += sum_of(part)
        tops[rank] = top
        totals[rank] = total
        overall += top + np.log(total)
        is_finite &= top < np.inf
    return overall if is_finite else np.inf


@kernel
def add_scaled_exp(matrix: Array, rows: Array, tops: Array, factors: Array, out: Array) -> None:
    """out += factor * exp(matrix - top) in the listed rows, each of which has a factor and a top."""
    width = matrix.shape[1]
    whole = width - width % LANES
    tail = np.empty(LANES, matrix.dtype)
    store(tail, 0, 0)
    for rank in range(rows.size):
        row = rows[rank]
        top = tops[rank]
        factor = factors[rank]
        for place in range(row * width, row * width + whole, LANES):
            store(out, place, load(out, place) + exp_below_one(load(matrix, place) - top) * factor)
        if whole < width:
            store(tail, 0, exp_below_one(_tail(matrix, row, tail) - top) * factor)
            for column in range(whole, width):
                out[row, column] += tail[column - whole]
