r"""Reading the ARPA format for back-off n-gram models, plain or gzipped.

After a `\data\` line come the counts, as in `ngram 2=5000`. Each order then has a section, under a
heading such as `\2-grams:`, and `\end\` closes the file. A section's lines hold a log10
probability, the words, and perhaps a log10 back-off weight.
"""

import codecs
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.formats.fields import split_fields
from gtnpy.formats.files import File, decode_text, read_bytes
from gtnpy.formats.words import encoding_advice, has_undecoded_bytes, warn_of_undecoded
from gtnpy.speech.lm import arpa_kernels
from gtnpy.speech.lm.arpa_kernels import Vocabulary

HIGHEST_ORDER = 64

_COUNT_LINE = rb"[ \t\r\n]*ngram[ \t]*(\d{1,9})[ \t]*=[ \t]*(\d{1,18})[ \t\r]*\n"
_HEADER = re.compile(rb"\\data\\[ \t\r]*\n(?:%s)+" % _COUNT_LINE, re.IGNORECASE)
# The heading of a section, or the end, which has no order.
_HEADING = re.compile(rb"\\(?:(?P<order>\d{1,9})-grams:|end\\)[ \t\r]*\n", re.IGNORECASE)
_OTHER_KINDS = {
    b"mmap lm ": "KenLM's binary format",
    b"BZh": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
}
_PROBLEMS = {
    arpa_kernels.WRONG_WIDTH: (
        "a line of {order}-grams has a score, {order} words and perhaps a back-off"
    ),
    arpa_kernels.NOT_A_NUMBER: "{field} should be a number, in a line of {order}-grams",
    arpa_kernels.UNKNOWN_WORD: "the word {field} is not among the 1-grams",
}


class Section(NamedTuple):
    """The n-grams of one order."""

    words: Array  # Labels, with a row for each place in the n-gram and a column for each n-gram.
    scores: Array  # A row for each n-gram: its score and its back-off, as natural logarithms.

    @classmethod
    def empty(cls, order: int, size: int) -> "Section":
        return cls(np.empty((order, size), np.int32), np.empty((size, 2), np.float32))


class _Span(NamedTuple):
    """The bytes of the file that hold one section's lines."""

    order: int
    begin: int
    end: int


def _read_as_utf8(file: File, encoding: str) -> bytes:
    """The kernel parses bytes, so a UTF-8 model, which may take gigabytes, is not decoded whole."""
    data = read_bytes(file)
    if codecs.lookup(encoding).name != "utf-8":
        text = decode_text(file, data, encoding=encoding, errors="surrogateescape")
        data = text.encode(errors="surrogateescape")
    elif b"\r" in data and data.count(b"\r") > 2 * data.count(b"\n"):
        # Carriage returns end lines only where they far outnumber line feeds. Elsewhere they
        # separate fields, since a model made from Windows text has them after some words.
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not data.endswith(b"\n"):
        data += b"\n"
    return data


class _Reader:
    def __init__(self, file: File, encoding: str) -> None:
        self.file = file
        self.data = _read_as_utf8(file, encoding)

    def error(self, byte: int, problem: str) -> ValueError:
        line = self.data.count(b"\n", 0, byte) + 1
        return ValueError(f"{self.file}, line {line}: {problem}")

    def refuse_other_kinds(self) -> None:
        first_bytes = self.data[:16].removeprefix(codecs.BOM_UTF8)
        if first_bytes.startswith((b"iARPA", b"qARPA")):
            kind = first_bytes[:5].decode()
            problem = f"this is IRSTLM's {kind}, not ARPA; convert it with compile-lm --text"
            raise self.error(0, problem)
        for magic, kind in _OTHER_KINDS.items():
            if self.data.startswith(magic):
                problem = f"this is {kind}; give the ARPA text, plain or gzipped"
                raise ValueError(f"{self.file}: {problem}")

    def header(self) -> tuple[dict[int, int], int]:
        """The stated count for each order, and the byte after the last.

        Any prose may come before the header, and may mention its keywords.
        """
        header = _HEADER.search(self.data)
        if header is None:
            problem = "not an ARPA model, as no \\data\\ line has n-gram counts after it"
            if b"\0" in self.data[:100]:  # As in UTF-16.
                problem += f"; {encoding_advice('model')}"
            raise ValueError(f"{self.file}: {problem}")
        count_lines = re.findall(_COUNT_LINE, header[0], re.IGNORECASE)
        return {int(order): int(count) for order, count in count_lines}, header.end()

    def _headings(self, first_byte: int) -> Iterator[tuple[int, re.Match[bytes]]]:
        """Each heading that has a line to itself, after the first byte of that line."""
        backslash = self.data.find(b"\\", first_byte)
        while backslash >= 0:
            heading = _HEADING.match(self.data, backslash)
            if heading:
                line_begin = self.data.rfind(b"\n", 0, backslash) + 1
                if not self.data[line_begin:backslash].strip():
                    yield line_begin, heading
            backslash = self.data.find(b"\\", backslash + 1)

    def spans(self, header_end: int) -> list[_Span]:
        """Where the sections are."""
        spans = []
        order = 0  # Of the section that is open, and 0 before the first.
        begin = header_end
        for line_begin, heading in self._headings(header_end):
            if order > 0:
                spans.append(_Span(order, begin, line_begin))
            elif self.data[begin : heading.start()].strip():
                problem = "only n-gram counts can come between \\data\\ and \\1-grams:"
                raise self.error(begin, problem)
            if heading["order"] is None:
                return spans
            next_order = int(heading["order"])
            highest = HIGHEST_ORDER if order > 0 else 1
            if not order < next_order <= highest:
                problem = f"sections must rise from 1-grams to at most {HIGHEST_ORDER}-grams"
                raise self.error(heading.start(), problem)
            order = next_order
            begin = heading.end()
        raise self.error(len(self.data) - 1, "the file is cut off: it has no \\end\\ line")

    def capacity(self, span: _Span) -> int:
        """Room for the section's n-grams and for a faulty line. The header's count may be wrong."""
        num_lines = self.data.count(b"\n", span.begin, span.end)
        shortest_line = 2 * (span.order + 1)
        return min(num_lines, (span.end - span.begin) // shortest_line) + 1

    def section(self, span: _Span, capacity: int, vocabulary: Vocabulary) -> Section:
        text = np.frombuffer(self.data, np.uint8)
        words, scores = Section.empty(span.order, capacity)
        count, outcome, stop = arpa_kernels.read_section(
            text, span.begin, span.end, vocabulary, words, scores
        )
        if outcome != arpa_kernels.FINE:
            fields = split_fields(self.data[stop : stop + 40].decode(errors="replace"))
            field = fields[0] if fields else ""
            raise self.error(stop, _PROBLEMS[outcome].format(order=span.order, field=repr(field)))
        return Section(words[:, :count], scores[:count])

    def sections(self, spans: list[_Span]) -> tuple[list[str], list[Section]]:
        """The words by label, and a section for each order, which is empty if the file lacks it."""
        if not spans:
            return [], []
        capacity = self.capacity(spans[0])
        num_slots = 4 << capacity.bit_length()  # So at most a quarter of them are taken.
        vocabulary = Vocabulary(
            slots=np.full(num_slots, arpa_kernels.EMPTY, np.int32),
            spans=np.empty((capacity, 2), np.int64),
        )
        unigrams = self.section(spans[0], capacity, vocabulary)
        sections = [unigrams]
        for span in spans[1:]:
            for missing_order in range(len(sections) + 1, span.order):
                sections.append(Section.empty(missing_order, 0))
            sections.append(self.section(span, self.capacity(span), vocabulary))
        num_words = unigrams.words.max(initial=-1) + 1
        words = [
            self.data[begin:end].decode(errors="surrogateescape")
            for begin, end in vocabulary.spans[:num_words].tolist()
        ]
        return words, sections


def _check_counts(file: File, stated_counts: dict[int, int], sections: list[Section]) -> None:
    """A header that is slightly off gets a warning, and one that is far too high an error."""
    found_counts = {order: len(section.scores) for order, section in enumerate(sections, 1)}
    for order in sorted(stated_counts.keys() | found_counts.keys()):
        stated = stated_counts.get(order, 0)
        found = found_counts.get(order, 0)
        if stated == found:
            continue
        message = f"{file}: the header says {stated} {order}-grams, but there are {found}"
        if found == 0 or stated - found > max(10, stated // 10):
            raise ValueError(f"{message}, so part of the file is missing")
        warnings.warn(message, stacklevel=6)


def read_arpa(file: File, encoding: str) -> tuple[list[str], list[Section]]:
    """The words in order of label, and a section for each order from 1 up."""
    reader = _Reader(file, encoding)
    reader.refuse_other_kinds()
    stated_counts, header_end = reader.header()
    words, sections = reader.sections(reader.spans(header_end))
    _check_counts(file, stated_counts, sections)
    if not words:
        raise reader.error(header_end, "the model has no 1-grams")
    warn_of_undecoded(file, "model", encoding, list(filter(has_undecoded_bytes, words)))
    return words, sections
