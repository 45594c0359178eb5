"""Log-sum-exp and softmax along the rows of a matrix."""

import numpy as np

from gtnpy.kernels.jit import Array, inline, kernel
from gtnpy.kernels.lanes import LANES, as_lanes, if_greater, load, max_of, store, sum_of
from gtnpy.kernels.wide import exp_below_one, maximum


@inline
def _top_and_tail(matrix: Array, row: int, tail: Array) -> float:
    """The row's highest entry, or inf for NaN. Copies what does not fill whole lanes to `tail`."""
    width = matrix.shape[1]
    whole = width - width % LANES
    store(tail, 0, -np.inf)
    for i in range(whole, width):
        tail[i - whole] = matrix[row, i]
    top = as_lanes(-np.inf, matrix)
    for i in range(0, width, LANES):
        values = load(matrix, row * width + i) if i < whole else load(tail, 0)
        top = maximum(if_greater(np.inf, values, values, np.inf), top)
    return max_of(top)


@kernel
def log_sum_rows(matrix: Array, tops: Array, totals: Array) -> float:
    """Fills in each row's highest entry (inf for NaN), and the sum of exp(entry - highest).

    Returns the sum of the rows' log-sum-exps, or inf if any entry is NaN or inf.
    """
    overall, ordinary = 0.0, True
    width = matrix.shape[1]
    tail = np.empty(LANES, matrix.dtype)
    for row in range(len(matrix)):
        top = tops[row] = _top_and_tail(matrix, row, tail)
        total = np.float64(sum_of(exp_below_one(load(tail, 0) - top)))
        for chunk in range(0, width - LANES + 1, 32 * LANES):
            part = as_lanes(0, matrix)
            for i in range(chunk, min(chunk + 32 * LANES, width - LANES + 1), LANES):
                part = part + exp_below_one(load(matrix, row * width + i) - top)
            total += sum_of(part)
        totals[row] = total
        overall += top + np.log(total)
        ordinary &= top < np.inf
    return overall if ordinary else np.inf


@kernel
def scaled_exp_rows(matrix: Array, tops: Array, factors: Array, out: Array) -> None:
    """out = factor * exp(matrix - top), with a factor and a top for each row."""
    width = matrix.shape[1]
    whole = width - width % LANES
    tail = np.zeros(LANES, matrix.dtype)
    for row in range(len(matrix)):
        top, factor, start = tops[row], factors[row], row * width
        for i in range(start, start + whole, LANES):
            store(out, i, exp_below_one(load(matrix, i) - top) * factor)
        if whole < width:
            for i in range(whole, width):
                tail[i - whole] = matrix[row, i]
            store(tail, 0, exp_below_one(load(tail, 0) - top) * factor)
            for i in range(whole, width):
                out[row, i] = tail[i - whole]
