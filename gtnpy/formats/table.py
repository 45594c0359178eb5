"""Text files whose lines are fields with blanks between them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gtnpy.arguments import FLOAT32, INT32_MAX, RangeError, out_of_range
from gtnpy.formats.files import read_text
from gtnpy.kernels import text as kernels
from gtnpy.kernels.jit import Array

_LINES_A_CHUNK = 1 << 14


class Table:
    """A file's fields, numbered through the whole file. Lines are numbered from 0."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.data = bytearray(read_text(path), "utf-8")
        if self.data and not self.data.endswith(b"\n"):
            self.data += b"\n"
        text = np.frombuffer(self.data, np.uint8)
        fields, lines = kernels.count_fields(text)
        self.values, self.kinds = np.empty(fields), np.empty(fields, np.uint8)
        self.firsts, self.offsets = np.empty((2, lines + 1), np.int64)
        kernels.read_fields(text, self.values, self.kinds, self.firsts, self.offsets)
        self.widths = np.diff(self.firsts)

    def error(self, line: Any, problem: str, kind: type[Exception] = ValueError) -> Exception:
        return kind(f"{self.path}, line {line + 1}: {problem}")

    def line_of(self, field: Any) -> int:
        return int(self.firsts.searchsorted(field, "right")) - 1

    def words(self, line: int) -> list[bytearray]:
        return self.data[self.offsets[line] : self.offsets[line + 1]].split()

    def fields_of(self, line: int) -> Array:
        return np.arange(self.firsts[line], self.firsts[line + 1])

    def texts(self, fields: Array) -> list[bytes]:
        words = bytes(self.data).split()
        return [words[field] for field in fields.tolist()]

    def refuse(
        self, fields: Array, bad: Array, problem: str, kind: type[Exception] = ValueError
    ) -> None:
        """Raises for the first bad field, if any. `problem` has {} for its text."""
        if bad.any():
            field = fields[bad.argmax()]
            line = self.line_of(field)
            word = self.words(line)[field - self.firsts[line]].decode()
            raise self.error(line, problem.format(repr(word[:40])), kind)

    def integers(self, fields: Array, what: str, lowest: int = 0) -> Array:
        values, highest = self.values.take(fields), INT32_MAX - (lowest == 0)
        self.refuse(
            fields,
            out_of_range(values, lowest, highest),
            f"{what} must be from {lowest} to {highest}, not {{}}",
            RangeError,
        )
        self.refuse(
            fields, self.kinds.take(fields) != kernels.INTEGER, what + " must be an integer, not {}"
        )
        return values.astype(np.int32)

    def floats(self, fields: Array, what: str, dtype: np.dtype[Any]) -> Array:
        values, kinds = self.values.take(fields), self.kinds.take(fields)
        self.refuse(fields, kinds == kernels.WORD, what + " must be a number, not {}")
        if dtype == FLOAT32:
            with np.errstate(over="ignore"):
                return values.astype(dtype)
        rough = kinds == kernels.ROUGH
        if rough.any():
            words = self.data.split()
            values[rough] = [float(words[field]) for field in fields[rough].tolist()]
        return values


def format_weight(weight: np.floating[Any]) -> str:
    """As C's %g would write it, but with as many digits as it takes to read it back."""
    if not np.isfinite(weight):
        return str(float(weight))
    scientific = np.format_float_scientific(weight, trim="-")
    digits, magnitude = scientific.lstrip("-").replace(".", "").split("e")
    if -4 <= int(magnitude) < max(len(digits), 6):
        return np.format_float_positional(weight, trim="-")
    return scientific


def format_rows(columns: Array, weights: Array) -> str:
    """A line for each weight: that entry of each row of `columns`, then the weight."""
    rows = zip(columns.T.tolist(), weights, strict=True)
    return "".join(f"{' '.join(map(str, row))} {format_weight(weight)}\n" for row, weight in rows)


def row_chunks(columns: Array, weights: Array) -> Iterator[Any]:
    """`format_rows` as pieces of bytes, and many times faster for float32."""
    out = np.empty(
        _LINES_A_CHUNK * (len(columns) * kernels.WIDEST_INTEGER + kernels.WIDEST_FLOAT), np.uint8
    )
    for first in range(0, len(weights), _LINES_A_CHUNK):
        last = min(first + _LINES_A_CHUNK, len(weights))
        if weights.dtype == FLOAT32:
            yield out[: kernels.write_rows(columns, weights, first, last, out)].data
        else:
            yield format_rows(columns[:, first:last], weights[first:last]).encode()
