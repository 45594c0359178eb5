"""Log-sum-exp and softmax along the rows of a matrix."""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.engine.wide import exp_below_one, maximum
from gtnpy.jit.decorators import inline, kernel
from gtnpy.jit.lanes import (
    LANES,
    Lanes,
    as_lanes,
    if_greater,
    lane_numbers,
    load,
    max_of,
    store,
    sum_of,
)


@inline
def _tail(matrix: Array, row: int, scratch: Array) -> Lanes:
    """What is left of a row after its whole lanes, then -inf."""
    width = matrix.shape[1]
    count = width % LANES
    start = (row + 1) * width - count
    if start + LANES <= matrix.size:
        values = load(matrix, start)
    else:
        for i in range(count):
            scratch[i] = matrix[row, width - count + i]
        values = load(scratch, 0)
    return if_greater(count, lane_numbers(matrix), values, -np.inf)


@inline
def _top(matrix: Array, row: int, tail: Lanes) -> float:
    """The row's highest entry, or inf for NaN."""
    top, width = if_greater(np.inf, tail, tail, np.inf), matrix.shape[1]
    for i in range(0, width - LANES + 1, LANES):
        values = load(matrix, row * width + i)
        top = maximum(if_greater(np.inf, values, values, np.inf), top)
    return max_of(top)


@kernel
def log_sum_rows(matrix: Array, rows: Array, tops: Array, totals: Array) -> float:
    """Fills in each listed row's highest entry (inf for NaN), and the sum of exp(entry - highest).

    Returns the sum of the rows' log-sum-exps, or inf if any entry is NaN or inf.
    """
    overall, ordinary = 0.0, True
    width = matrix.shape[1]
    scratch = np.empty(LANES, matrix.dtype)
    for k, row in enumerate(rows):
        tail = _tail(matrix, row, scratch)
        top = tops[k] = _top(matrix, row, tail)
        total = np.float64(sum_of(exp_below_one(tail - top)))
        for chunk in range(0, width - LANES + 1, 32 * LANES):
            part = as_lanes(0, matrix)
            for i in range(chunk, min(chunk + 32 * LANES, width - LANES + 1), LANES):
                part = part + exp_below_one(load(matrix, row * width + i) - top)
            total += sum_of(part)
        totals[k] = total
        overall += top + np.log(total)
        ordinary &= top < np.inf
    return overall if ordinary else np.inf


@kernel
def add_scaled_exp(matrix: Array, rows: Array, tops: Array, factors: Array, out: Array) -> None:
    """out += factor * exp(matrix - top) in the listed rows, each of which has a factor and a top."""
    width = matrix.shape[1]
    whole = width - width % LANES
    tail = np.zeros(LANES, matrix.dtype)
    for k, row in enumerate(rows):
        top, factor, start = tops[k], factors[k], row * width
        for i in range(start, start + whole, LANES):
            store(out, i, load(out, i) + exp_below_one(load(matrix, i) - top) * factor)
        if whole < width:
            store(tail, 0, exp_below_one(_tail(matrix, row, tail) - top) * factor)
            for i in range(whole, width):
                out[row, i] += tail[i - whole]
