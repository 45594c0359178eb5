"""Text files whose lines are fields with blanks between them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gtnpy.core.arguments import RangeError, out_of_range
from gtnpy.core.constants import FLOAT32, INT32_MAX, Array
from gtnpy.formats import text_kernels as kernels
from gtnpy.formats.fields import split_fields
from gtnpy.formats.files import File
from gtnpy.formats.precision import rounded

_LINES_A_CHUNK = 1 << 14


class Table:
    """A file's fields, numbered through the whole file. Lines are numbered from 0."""

    def __init__(self, file: File, text: str) -> None:
        self.file = file
        self.data = bytearray(text, "utf-8")
        if self.data and not self.data.endswith(b"\n"):
            self.data += b"\n"
        characters = np.frombuffer(self.data, np.uint8)
        fields, lines = kernels.count_fields(characters)
        self.values = np.empty(fields)
        self.kinds = np.empty(fields, np.uint8)
        self.firsts = np.empty(lines + 1, np.int64)  # Each line's first field.
        self.offsets = np.empty(lines + 1, np.int64)  # Each line's first byte.
        kernels.read_fields(characters, self.values, self.kinds, self.firsts, self.offsets)
        self.widths = np.diff(self.firsts)

    def error(self, line: Any, problem: str, kind: type[Exception] = ValueError) -> Exception:
        return kind(f"{self.file}, line {line + 1}: {problem}")

    def line_of(self, field: Any) -> int:
        return int(self.firsts.searchsorted(field, "right")) - 1

    def words(self, line: int) -> list[str]:
        return split_fields(self.data[self.offsets[line] : self.offsets[line + 1]].decode())

    def fields_of(self, line: int) -> Array:
        return np.arange(self.firsts[line], self.firsts[line + 1])

    def texts(self, fields: Array) -> list[str]:
        words = split_fields(self.data.decode())
        return [words[field] for field in fields.tolist()]

    def refuse(
        self, fields: Array, bad: Array, problem: str, kind: type[Exception] = ValueError
    ) -> None:
        """Raises for the first bad field, if any. `problem` has {} for its text."""
        if bad.any():
            field = fields[bad.argmax()]
            line = self.line_of(field)
            word = self.words(line)[field - self.firsts[line]]
            raise self.error(line, problem.format(repr(word[:40])), kind)

    def integers(self, fields: Array, what: str, lowest: int = 0) -> Array:
        values = self.values.take(fields)
        highest = INT32_MAX - (lowest == 0)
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
        """Rounded to `dtype`. Only a field that spells infinity may be infinite."""
        values = self.values.take(fields)
        kinds = self.kinds.take(fields)
        self.refuse(fields, kinds == kernels.WORD, what + " must be a number, not {}")
        rough = kinds == kernels.ROUGH
        if dtype != FLOAT32 and rough.any():
            values[rough] = [float(text) for text in self.texts(fields[rough])]
        values = rounded(values, dtype)
        infinite = np.isinf(values)
        if infinite.any():
            spelt = (kinds == kernels.EXACT) & np.isinf(self.values.take(fields))
            advice = "; pass dtype=np.float64" if dtype == FLOAT32 else ""
            self.refuse(
                fields, infinite & ~spelt, f"{what} of {{}} is too large for {dtype}{advice}"
            )
        return values


def format_weight(weight: np.floating[Any]) -> str:
    """As C's %g would write it, but with as many digits as it takes to read it back."""
    if isinstance(weight, float) and (1e-4 <= abs(weight) < 1e6 or weight == 0):
        return repr(float(weight)).removesuffix(".0")  # The same, and several times faster.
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
