r"""Reading the ARPA format for back-off n-gram models, a block at a time.

After a `\data\` line come the counts, as in `ngram 2=5000`. Each order then has a section, under a
heading such as `\2-grams:`, and `\end\` closes the file. A section's lines hold a log10
probability, the words, and perhaps a log10 back-off weight.
"""

import codecs
import itertools
import math
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import FLOAT32, INT32, Array
from gtnpy.formats.fields import split_fields
from gtnpy.formats.files import BLOCK_BYTES, File, joined_blocks
from gtnpy.formats.word_table import WordTable, empty_table
from gtnpy.formats.words import encoding_advice, has_undecoded_bytes, warn_of_undecoded
from gtnpy.speech.lm import arpa_kernels
from gtnpy.speech.lm.ngram_kernels import Trie
from gtnpy.speech.lm.trie import HIGHEST_ORDER, Ngrams, TrieBuilder
from gtnpy.speech.lm.vocabulary import BEGIN, END, UNKNOWN, Markers, Vocabulary

_LOG10_IF_MISSING = {BEGIN: -99.0, END: 0.0, UNKNOWN: -100.0}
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
    arpa_kernels.NOT_A_NUMBER: "{field} should be a number below 1e30, in a line of {order}-grams",
    arpa_kernels.UNKNOWN_WORD: "the word {field} is not among the 1-grams",
}


def _in_utf8(file: File, blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    codec = codecs.lookup(encoding)
    if codec.name == "utf-8":
        yield from blocks
        return
    try:
        for text in codecs.iterdecode(blocks, encoding, "surrogateescape"):
            yield text.encode(errors="surrogateescape")
    except UnicodeError:
        raise ValueError(f"{file}: this is not {codec.name.upper()} text") from None


def _in_whole_lines(file: File, blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Blocks that end with a line feed."""
    returns_end_lines = None
    rest = b""
    for block in blocks:
        if returns_end_lines is None:
            # Carriage returns end lines only where they far outnumber line feeds. Elsewhere they
            # separate fields, since a model made from Windows text has them after some words.
            returns_end_lines = block.count(b"\r") > 2 * block.count(b"\n")
        if returns_end_lines:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines, last_line_feed, rest = (rest + block).rpartition(b"\n")
        if last_line_feed:
            yield lines + last_line_feed
        if len(rest) > BLOCK_BYTES:
            raise ValueError(f"{file}: not an ARPA model, as a line has over {BLOCK_BYTES:,} bytes")
    yield rest + b"\n"


class _Lines(NamedTuple):
    """Whole lines of one section. The order is 0 before the first section."""

    order: int
    text: bytes
    first_line: int


def _headings(text: bytes) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Each heading that has a line to itself, after the first byte of that line."""
    backslash = text.find(b"\\")
    while backslash >= 0:
        heading = _HEADING.match(text, backslash)
        if heading:
            line_begin = text.rfind(b"\n", 0, backslash) + 1
            if not text[line_begin:backslash].strip():
                yield line_begin, heading
        backslash = text.find(b"\\", backslash + 1)


class _Reader:
    def __init__(self, file: File) -> None:
        self.file = file
        self.line = 1  # The next to be read.
        self.counts: dict[int, int] = {}  # Of the lines that were found, by order.

    def error(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.file}, line {line}: {problem}")

    def _refuse_other_kinds(self, start: bytes) -> None:
        start = start.removeprefix(codecs.BOM_UTF8)
        if start.startswith((b"iARPA", b"qARPA")):
            kind = start[:5].decode()
            problem = f"this is IRSTLM's {kind}, not ARPA; convert it with compile-lm --text"
            raise self.error(1, problem)
        for magic, kind in _OTHER_KINDS.items():
            if start.startswith(magic):
                problem = f"this is {kind}; give the ARPA text, plain or gzipped"
                raise ValueError(f"{self.file}: {problem}")

    def header(self, block: bytes) -> tuple[dict[int, int], bytes]:
        """The stated count for each order, and the rest of the first block.

        Any prose may come before the header, and may mention its keywords.
        """
        self._refuse_other_kinds(block[:16])
        header = _HEADER.search(block)
        if header is None:
            problem = "not an ARPA model, as no \\data\\ line has n-gram counts after it"
            if b"\0" in block[:100]:  # As in UTF-16.
                problem += f"; {encoding_advice('model')}"
            raise ValueError(f"{self.file}: {problem}")
        self.line += block.count(b"\n", 0, header.end())
        count_lines = re.findall(_COUNT_LINE, header[0], re.IGNORECASE)
        return {int(order): int(count) for order, count in count_lines}, block[header.end() :]

    def _taken(self, order: int, text: bytes) -> Iterator[_Lines]:
        if order > 0:
            yield _Lines(order, text, self.line)
        elif text.strip():
            raise self.error(
                self.line, "only n-gram counts can come between \\data\\ and \\1-grams:"
            )
        self.line += text.count(b"\n")

    def sections(self, blocks: Iterable[bytes]) -> Iterator[_Lines]:
        """Each section comes in one part or more."""
        order = 0
        for block in blocks:
            begin = 0
            for line_begin, heading in _headings(block):
                yield from self._taken(order, block[begin:line_begin])
                if heading["order"] is None:
                    return
                highest = HIGHEST_ORDER if order > 0 else 1
                if not order < int(heading["order"]) <= highest:
                    problem = f"sections must rise from 1-grams to at most {HIGHEST_ORDER}-grams"
                    raise self.error(self.line, problem)
                order = int(heading["order"])
                begin = heading.end()
                self.line += 1
            yield from self._taken(order, block[begin:])
        raise self.error(self.line - 1, "the file is cut off: it has no \\end\\ line")

    def parsed(self, lines: _Lines, table: WordTable) -> Ngrams:
        order, text, first_line = lines
        capacity = _capacity(lines)
        words = np.empty((order, capacity), INT32)
        scores, back_off_scores = np.empty((2, capacity), FLOAT32)
        count, outcome, stop = arpa_kernels.read_section(
            np.frombuffer(text, np.uint8), table, words, scores, back_off_scores
        )
        if outcome != arpa_kernels.FINE:
            fields = split_fields(text[stop : stop + 40].decode(errors="replace"))
            problem = _PROBLEMS[outcome].format(
                order=order, field=repr(fields[0] if fields else "")
            )
            raise self.error(first_line + text.count(b"\n", 0, stop), problem)
        self.counts[order] = self.counts.get(order, 0) + count
        return Ngrams(words[:, :count].copy(), scores[:count], back_off_scores[:count])

    def unigrams(self, parts: Iterator[_Lines]) -> tuple[WordTable, Ngrams]:
        """The table, cut to size, and an n-gram for each of its labels."""
        first = next(parts, _Lines(1, b"", self.line))
        texts = (part.text for part in itertools.chain([first], parts))
        lines = first._replace(text=joined_blocks(self.file, texts).getvalue())
        table = empty_table(_capacity(lines), len(lines.text))
        listed = self.parsed(lines, table)
        if not len(listed.scores):
            raise self.error(lines.first_line, "the model has no 1-grams")
        _, first_lines = np.unique(listed.words[0], return_index=True)
        table = table._replace(letters=table.letters[: table.starts[len(first_lines)]])
        return table, listed.chosen(first_lines)


def _capacity(lines: _Lines) -> int:
    """Room for the n-grams and for a faulty line."""
    shortest_line = 2 * (lines.order + 1)
    return min(lines.text.count(b"\n"), len(lines.text) // shortest_line) + 1


def _with_markers(text: bytes, unigrams: Ngrams) -> tuple[Vocabulary, Array, Array]:
    """The vocabulary and its two scores, with any marker that the file lacks at the end."""
    _, scores, back_off_scores = unigrams
    labels = []
    for marker, log10 in _LOG10_IF_MISSING.items():
        # Some toolkits write the markers in capitals.
        places = [(b"\n" + text).find(f"\n{name}\n".encode()) for name in (marker, marker.upper())]
        place = next((place for place in places if place >= 0), len(text))
        labels.append(text.count(b"\n", 0, place))
        if place == len(text):
            text += f"{marker}\n".encode()
            scores = np.append(scores, np.float32(log10 * math.log(10)))
            back_off_scores = np.append(back_off_scores, np.float32(0))
    return Vocabulary(text, Markers(*labels)), scores, back_off_scores


def _check_counts(file: File, stated_counts: dict[int, int], found_counts: dict[int, int]) -> None:
    """A header that is slightly off gets a warning, and one that is far too high an error."""
    for order in sorted(stated_counts.keys() | found_counts.keys()):
        stated = stated_counts.get(order, 0)
        found = found_counts.get(order, 0)
        if stated == found:
            continue
        message = f"{file}: the header says {stated} {order}-grams, but there are {found}"
        if found == 0 or stated - found > max(10, stated // 10):
            raise ValueError(f"{message}, so part of the file is missing")
        warnings.warn(message, stacklevel=6)


def read_arpa(file: File, blocks: Iterator[bytes], encoding: str) -> tuple[Vocabulary, Trie]:
    """From the blocks of the file's unpacked bytes."""
    reader = _Reader(file)
    texts = _in_whole_lines(file, _in_utf8(file, blocks, encoding))
    stated_counts, rest = reader.header(next(texts))
    sections = itertools.groupby(reader.sections(itertools.chain([rest], texts)), lambda s: s.order)

    _, unigram_parts = next(sections, (1, iter(())))
    table, unigrams = reader.unigrams(unigram_parts)
    vocabulary, *unigram_scores = _with_markers(table.letters.tobytes(), unigrams)
    builder = TrieBuilder(str(file), *unigram_scores)
    last_order = 1
    for order, parts in sections:
        for _missing_order in range(last_order + 1, order):
            builder.end_order()
        for lines in parts:
            builder.add(reader.parsed(lines, table))
        builder.end_order()
        last_order = order
    for _ in blocks:  # Only at its end is a gzip file checked.
        pass

    _check_counts(file, stated_counts, reader.counts)
    num_repeats = reader.counts[1] - len(unigrams.scores) + builder.num_repeats
    if num_repeats:
        message = f"{file}: {num_repeats} n-grams are listed again; the first of each counts"
        warnings.warn(message, stacklevel=5)
    if has_undecoded_bytes(vocabulary.text.decode(errors="surrogateescape")):
        undecoded = list(filter(has_undecoded_bytes, vocabulary.words()))
        warn_of_undecoded(file, "model", encoding, undecoded)
    return vocabulary, builder.finish()
