"""The ARPA format for back-off n-gram models, plain or gzipped."""

import codecs
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.formats.files import File, decode_text, read_bytes
from gtnpy.formats.words import encoding_advice, has_undecoded_bytes, warn_of_undecoded
from gtnpy.speech.lm import ngram_kernels as ngrams

HIGHEST_ORDER = 64
_COUNT = rb"[ \t\r\n]*ngram[ \t]*(\d{1,9})[ \t]*=[ \t]*(\d{1,18})[ \t\r]*\n"
_HEADER = re.compile(rb"\\data\\[ \t\r]*\n(?:%s)+" % _COUNT, re.IGNORECASE)
_MARKER = re.compile(rb"\\(?:(\d{1,9})-grams:|end\\)[ \t\r]*\n", re.IGNORECASE)
_OTHER_KINDS = {
    b"mmap lm ": "KenLM's binary format",
    b"BZh": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
}
_PROBLEMS = {
    ngrams.WRONG_WIDTH: "a line of {order}-grams has a score, {order} words and perhaps a back-off",
    ngrams.NOT_A_NUMBER: "{word} should be a number, in a line of {order}-grams",
    ngrams.UNKNOWN_WORD: "the word {word} is not among the 1-grams",
}


class Section(NamedTuple):
    words: Array  # A row for each place in the n-gram.
    scores: Array  # A row for each n-gram: its score and its back-off, as natural logarithms.


def _read_as_utf8(file: File, encoding: str) -> bytes:
    """The kernel parses bytes, so a UTF-8 model, which may take gigabytes, is not decoded whole."""
    data = read_bytes(file)
    if codecs.lookup(encoding).name != "utf-8":
        text = decode_text(file, data, encoding=encoding, errors="surrogateescape")
        data = text.encode(errors="surrogateescape")
    # Among line feeds, a carriage return is a blank: text from Windows leaves it after some words.
    elif b"\r" in data and data.count(b"\r") > 2 * data.count(b"\n"):
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data + b"\n"


class _File:
    def __init__(self, path: File, encoding: str) -> None:
        self.path = path
        self.data = _read_as_utf8(path, encoding)

    def error(self, at: int, problem: str) -> ValueError:
        line = self.data.count(b"\n", 0, at) + 1
        return ValueError(f"{self.path}, line {line}: {problem}")

    def header(self) -> tuple[dict[int, int], int]:
        """The stated counts, and where they end. Prose above may mention the keywords."""
        first_line = self.data[:16].removeprefix(b"\xef\xbb\xbf")
        if first_line.startswith((b"iARPA", b"qARPA")):
            kind = first_line[:5].decode()
            raise self.error(
                0, f"this is IRSTLM's {kind}, not ARPA; convert it with compile-lm --text"
            )
        for magic, what in _OTHER_KINDS.items():
            if self.data.startswith(magic):
                raise ValueError(
                    f"{self.path}: this is {what}; give the ARPA text, plain or gzipped"
                )
        header = _HEADER.search(self.data)
        if header is None:
            problem = "not an ARPA model, as no \\data\\ line has n-gram counts after it"
            if b"\0" in self.data[:100]:  # As in UTF-16.
                problem += f"; {encoding_advice('model')}"
            raise ValueError(f"{self.path}: {problem}")
        counts = re.findall(_COUNT, header[0], re.IGNORECASE)
        return {int(order): int(count) for order, count in counts}, header.end()

    def sections(self, at: int) -> Iterator[tuple[int, int, int]]:
        """Each section's order and its span of the data."""
        order, begin = 0, at
        while (at := self.data.find(b"\\", at)) >= 0:
            marker = _MARKER.match(self.data, at)
            if marker and not self.data[self.data.rfind(b"\n", 0, at) + 1 : at].strip():
                if order:
                    yield order, begin, self.data.rfind(b"\n", 0, at) + 1
                elif self.data[begin:at].strip():
                    raise self.error(
                        begin, "only n-gram counts can come between \\data\\ and \\1-grams:"
                    )
                if marker[1] is None:
                    return
                if not order < int(marker[1]) <= (HIGHEST_ORDER if order else 1):
                    raise self.error(
                        at, f"sections must rise from 1-grams to at most {HIGHEST_ORDER}-grams"
                    )
                order, begin = int(marker[1]), marker.end()
            at += 1
        raise self.error(len(self.data) - 1, "the file is cut off: it has no \\end\\ line")


def _check_counts(path: File, stated: dict[int, int], found: dict[int, int]) -> None:
    for order in sorted(stated.keys() | found.keys()):
        said, there = stated.get(order, 0), found.get(order, 0)
        message = f"{path}: the header says {said} {order}-grams, but there are {there}"
        if said - there > max(10, said // 10) or (said and not there):
            raise ValueError(f"{message}, so part of the file is missing")
        if said != there:
            warnings.warn(message, stacklevel=6)


def read_arpa(path: File, encoding: str) -> tuple[list[str], list[Section]]:
    """The vocabulary, and a section for each order from 1 up."""
    file = _File(path, encoding)
    stated, start = file.header()
    sections: list[Section] = []
    text = np.frombuffer(file.data, np.uint8)
    for order, begin, end in list(file.sections(start)):
        room = min(file.data.count(b"\n", begin, end), (end - begin) // (2 * order + 2)) + 1
        if order == 1:
            table, spans = (
                np.full(4 << room.bit_length(), -1, np.int32),
                np.empty((room, 2), np.int64),
            )
        words, scores = np.empty((order, room), np.int32), np.empty((room, 2), np.float32)
        count, outcome, at = ngrams.read_section(text, begin, end, table, spans, words, scores)
        if outcome != ngrams.FINE:
            word = b"".join(file.data[at : at + 40].split()[:1]).decode(errors="replace")
            raise file.error(at, _PROBLEMS[outcome].format(order=order, word=repr(word)))
        skipped = range(len(sections) + 1, order)
        sections += [Section(np.empty((n, 0), np.int32), scores[:0]) for n in skipped]
        sections.append(Section(words[:, :count], scores[:count]))
    _check_counts(path, stated, {len(section.words): len(section.scores) for section in sections})
    if not sections or not len(sections[0].scores):
        raise file.error(start, "the model has no 1-grams")
    vocabulary = [
        file.data[begin:end].decode(errors="surrogateescape")
        for begin, end in spans[: sections[0].words.max() + 1].tolist()
    ]
    warn_of_undecoded(path, "model", encoding, list(filter(has_undecoded_bytes, vocabulary)))
    return vocabulary, sections
