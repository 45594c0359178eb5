"""A text file as a table of fields, whose numbers are parsed all at once."""

from typing import Any

import numpy as np

from gtnpy.core.arguments import RangeError, out_of_range
from gtnpy.core.constants import FLOAT32, INT32_MAX, Array
from gtnpy.formats.fields import split_fields
from gtnpy.formats.files import File
from gtnpy.formats.precision import rounded
from gtnpy.formats.text_kernels import EXACT, INTEGER, ROUGH, WORD, count_fields, read_fields


class Table:
    """A file's fields, numbered from 0 through the whole file. Lines are numbered from 0 too.

    For each field, `values` has its number (NaN for a word) and `kinds` its kind, such as INTEGER.
    For each line, `widths` has its count of fields, and `first_fields` and `first_bytes` say where
    it begins. Those two have one more entry, for the end of the file.
    """

    def __init__(self, file: File, text: str) -> None:
        self.file = file
        self.data = bytearray(text, "utf-8")
        if self.data and not self.data.endswith(b"\n"):
            self.data += b"\n"
        characters = np.frombuffer(self.data, np.uint8)
        num_fields, self.num_lines = count_fields(characters)
        self.values = np.empty(num_fields)
        self.kinds = np.empty(num_fields, np.uint8)
        self.first_fields = np.empty(self.num_lines + 1, np.int64)
        self.first_bytes = np.empty(self.num_lines + 1, np.int64)
        read_fields(characters, self.values, self.kinds, self.first_fields, self.first_bytes)
        self.widths = np.diff(self.first_fields)

    def filled_lines(self) -> Array:
        """The lines that have any field."""
        return np.flatnonzero(self.widths)

    def fields_of(self, line: int) -> Array:
        return np.arange(self.first_fields[line], self.first_fields[line + 1])

    def line_texts(self, line: int) -> list[str]:
        """The text of each field in one line."""
        begin = self.first_bytes[line]
        end = self.first_bytes[line + 1]
        return split_fields(self.data[begin:end].decode())

    def texts(self, fields: Array) -> list[str]:
        """The text of each of these fields. This splits the whole file, so ask for many at once."""
        all_texts = split_fields(self.data.decode())
        return [all_texts[field] for field in fields.tolist()]

    def error(self, line: Any, problem: str, kind: type[Exception] = ValueError) -> Exception:
        return kind(f"{self.file}, line {line + 1}: {problem}")

    def refuse(
        self, fields: Array, bad: Array, problem: str, kind: type[Exception] = ValueError
    ) -> None:
        """Raises for the first of `fields` that is `bad`, if any. `problem` has {} for its text."""
        if not bad.any():
            return
        field = fields[bad.argmax()]
        line = int(self.first_fields.searchsorted(field, "right")) - 1
        text = self.line_texts(line)[field - self.first_fields[line]]
        raise self.error(line, problem.format(repr(text[:40])), kind)

    def integers(self, fields: Array, what: str, lowest: int = 0) -> Array:
        """The fields as int32. Errors call such a field `what`."""
        values = self.values.take(fields)
        highest = INT32_MAX
        if lowest == 0:  # These may be nodes, whose count must fit too.
            highest -= 1
        problem = f"{what} must be from {lowest} to {highest}, not {{}}"
        self.refuse(fields, out_of_range(values, lowest, highest), problem, RangeError)
        not_integers = self.kinds.take(fields) != INTEGER
        self.refuse(fields, not_integers, what + " must be an integer, not {}")
        return values.astype(np.int32)

    def floats(self, fields: Array, what: str, dtype: np.dtype[Any]) -> Array:
        """The fields, rounded to `dtype`. Only a field that spells infinity may be infinite."""
        values = self.values.take(fields)
        kinds = self.kinds.take(fields)
        self.refuse(fields, kinds == WORD, what + " must be a number, not {}")
        rough = kinds == ROUGH
        if dtype != FLOAT32 and rough.any():
            values[rough] = [float(text) for text in self.texts(fields[rough])]
        values = rounded(values, dtype)
        infinite = np.isinf(values)
        if infinite.any():
            spells_infinity = (kinds == EXACT) & np.isinf(self.values.take(fields))
            problem = f"{what} of {{}} is too large for {dtype}"
            if dtype == FLOAT32:
                problem += "; pass dtype=np.float64"
            self.refuse(fields, infinite & ~spells_infinity, problem)
        return values
