"""The softmax along the last axis of a large array, without a copy of it."""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.threads import pool
from gtnpy.engine.kernels import rows

_ENTRIES_A_CALL = 1 << 19


class Rows:
    """The rows of an array that has any strides, numbered as if it were a matrix."""

    def __init__(self, array: Array) -> None:
        has_flat_rows = array.strides[-1] == array.itemsize and min(array.strides) >= 0
        if not (has_flat_rows and array.flags.writeable):
            array = np.array(array, order="C")
        self.shape = array.shape
        self.width = array.shape[-1]
        starts = np.zeros((), np.int64)
        for size, stride in zip(array.shape[:-1], array.strides, strict=False):
            starts = starts[..., None] + np.arange(size) * (stride // array.itemsize)
        self.starts = starts.reshape(-1)
        extent = int(self.starts[-1]) + self.width if array.size else 0
        self.memory = np.lib.stride_tricks.as_strided(array, (extent,), (array.itemsize,))

    def log_sums(self, numbers: Array) -> Array:
        """The highest entry of each of these rows, and beside it the log of sum(exp(entry - highest)).

        A row of -inf has -inf and 0. One with NaN or +inf has NaN for the second.
        """
        starts = self.starts[numbers]
        tops = np.empty(len(starts))
        totals = np.empty(len(starts))

        def sum_some(part: slice) -> None:
            rows.log_sum_rows(self.memory, starts[part], self.width, tops[part], totals[part])

        pool.run_in_slices(sum_some, len(starts), self._num_calls(starts), rows.log_sum_rows)
        log_totals = np.where(tops < np.inf, np.log(np.fmax(totals, 1)), np.nan)
        return np.stack((tops, log_totals), axis=1)

    def add_softmax(self, log_sums: Array, numbers: Array, factors: Array, out: Array) -> None:
        """Adds these rows' softmax, each times its factor, to a flat array of all the rows."""
        counts = factors != 0  # Any other row may hold anything.
        numbers = numbers[counts]
        starts = self.starts[numbers]
        places = numbers * self.width
        tops = log_sums[counts, 0].astype(np.float64)
        scales = factors[counts] * np.exp(-log_sums[counts, 1], dtype=np.float64)

        def add_some(part: slice) -> None:
            own = (starts[part], self.width, tops[part], scales[part])
            rows.add_scaled_exp(self.memory, *own, out, places[part])

        pool.run_in_slices(add_some, len(starts), self._num_calls(starts), rows.add_scaled_exp)

    def _num_calls(self, starts: Array) -> int:
        return len(starts) * self.width // _ENTRIES_A_CALL
