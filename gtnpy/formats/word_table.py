"""Numbering the words of UTF-8 text, in order of first sight."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import INT32, Array
from gtnpy.core.index import mix
from gtnpy.formats.fields import NEWLINE, is_separator
from gtnpy.jit.decorators import i64, inline, kernel, u32

EMPTY = -1  # A slot that holds no word.
LINE_END = -1  # In place of a word's label.

_HASH_MULTIPLIER = np.uint64(1099511628211)  # The 64-bit prime of the FNV hash.
_FIELDS_A_CALL = 1 << 18


class WordTable(NamedTuple):
    """A hash table, with linear probing, from a word's bytes to its label.

    A dict alone takes 0.5 s over a million n-grams, which is longer than all of loading them does.
    """

    slots: Array  # Labels, or EMPTY. The size is a power of two.
    letters: Array  # In order of label, each word and then a line feed.
    starts: Array  # Where each word begins among the letters.


@inline
def scan_field(text: Array, at: int) -> tuple[int, np.uint64]:
    """Where the field that begins here ends, and its hash."""
    field_hash = np.uint64(0)
    while not is_separator(text[np.uint64(at)]):
        field_hash = field_hash * _HASH_MULTIPLIER + np.uint64(text[np.uint64(at)])
        at += 1
    return at, field_hash


@inline
def find_slot(table: WordTable, text: Array, begin: int, end: int, word_hash: np.uint64) -> int:
    """The slot that holds the label of text[begin:end], or else the empty slot for it."""
    slot = i64(mix(word_hash) >> np.uint64(1))
    while True:
        slot &= table.slots.size - 1
        label = table.slots[slot]
        if label == EMPTY:
            return slot
        other = table.starts[u32(label)]
        if table.starts[u32(label + 1)] - other == end - begin + 1:
            same = True
            for i in range(end - begin):
                same &= table.letters[np.uint64(other + i)] == text[np.uint64(begin + i)]
            if same:
                return slot
        slot += 1


@inline
def add_word(table: WordTable, slot: int, label: int, text: Array, begin: int, end: int) -> None:
    table.slots[slot] = label
    start = table.starts[label]
    for i in range(end - begin):
        table.letters[start + i] = text[begin + i]
    table.letters[start + end - begin] = NEWLINE
    table.starts[label + 1] = start + end - begin + 1


def empty_table(most_words: int, most_letters: int) -> WordTable:
    return WordTable(
        slots=np.full(2 << most_words.bit_length(), EMPTY, INT32),
        letters=np.empty(most_letters, np.uint8),
        starts=np.zeros(most_words + 1, np.int64),
    )


@kernel
def number_fields(
    text: Array, table: WordTable, num_words: int, labels: Array
) -> tuple[int, int, int]:
    """Fills in a label for each field and each line's end, until the text or the room for them ends.

    The text ends with a line feed. Returns the bytes read, the labels written and the words now known.
    """
    at = 0
    count = 0
    while at < text.size and count + 2 <= labels.size:
        begin = at
        at, field_hash = scan_field(text, at)
        if at > begin:
            slot = find_slot(table, text, begin, at, field_hash)
            if table.slots[slot] == EMPTY:
                add_word(table, slot, num_words, text, begin, at)
                num_words += 1
            labels[count] = table.slots[slot]
            count += 1
        if text[np.uint64(at)] == NEWLINE:
            labels[count] = LINE_END
            count += 1
        at += 1
    return at, count, num_words


class FieldNumbering:
    """A table that grows as it takes texts."""

    def __init__(self) -> None:
        self._table = empty_table(0, 0)
        self._num_words = 0

    def _letters(self) -> Array:
        return self._table.letters[: self._table.starts[self._num_words]]

    def _make_room(self, num_letters: int) -> None:
        old = self._letters()
        most_words = self._num_words + _FIELDS_A_CALL
        if most_words < len(self._table.starts) and len(old) + num_letters <= len(
            self._table.letters
        ):
            return
        self._table = empty_table(2 * most_words, 2 * len(old) + num_letters + _FIELDS_A_CALL)
        unused_labels = np.empty(2 * self._num_words, INT32)
        number_fields(np.frombuffer(old.tobytes(), np.uint8), self._table, 0, unused_labels)

    def labels(self, lines: bytes) -> Iterator[Array]:
        """In parts, with LINE_END after each line. The last line must have its line feed."""
        text = np.frombuffer(lines, np.uint8)
        while len(text):
            self._make_room(len(text))
            labels = np.empty(min(_FIELDS_A_CALL, len(text) + 1), INT32)
            num_read, count, self._num_words = number_fields(
                text, self._table, self._num_words, labels
            )
            text = text[num_read:]
            yield labels[:count].copy()

    def words(self) -> list[str]:
        return self._letters().tobytes().decode(errors="surrogateescape").split("\n")[:-1]
