"""Printing arcs as lines of text, with weights that read back exactly."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gtnpy.core.constants import FLOAT32, Array
from gtnpy.formats.printing_kernels import WIDEST_FLOAT, WIDEST_INTEGER, write_rows

_LINES_PER_CHUNK = 1 << 14


def format_weight(weight: np.floating[Any]) -> str:
    """As C's %g would write it, but with as many digits as it takes to read it back."""
    if isinstance(weight, float) and (1e-4 <= abs(weight) < 1e6 or weight == 0):
        return repr(float(weight)).removesuffix(".0")  # The same, and several times faster.
    if not np.isfinite(weight):
        return str(float(weight))
    scientific = np.format_float_scientific(weight, trim="-")
    mantissa, exponent = scientific.split("e")
    num_digits = len(mantissa.lstrip("-").replace(".", ""))
    if -4 <= int(exponent) < max(num_digits, 6):
        return np.format_float_positional(weight, trim="-")
    return scientific


def format_rows(columns: Array, weights: Array) -> str:
    """A line for each weight. Line i holds the integers columns[:, i] and then weights[i]."""
    lines = []
    for integers, weight in zip(columns.T.tolist(), weights, strict=True):
        fields = " ".join(map(str, integers))
        lines.append(f"{fields} {format_weight(weight)}\n")
    return "".join(lines)


def row_chunks(columns: Array, weights: Array) -> Iterator[Any]:
    """`format_rows` in pieces of bytes, and many times faster for float32.

    The pieces share one buffer, so use each before asking for the next.
    """
    widest_line = len(columns) * WIDEST_INTEGER + WIDEST_FLOAT
    buffer = np.empty(_LINES_PER_CHUNK * widest_line, np.uint8)
    for first in range(0, len(weights), _LINES_PER_CHUNK):
        last = min(first + _LINES_PER_CHUNK, len(weights))
        if weights.dtype == FLOAT32:
            size = write_rows(columns, weights, first, last, buffer)
            yield buffer[:size].data
        else:
            yield format_rows(columns[:, first:last], weights[first:last]).encode()
