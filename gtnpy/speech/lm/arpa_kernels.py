"""The kernel that parses the lines of one section of an ARPA file."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import mix
from gtnpy.formats.fields import NEWLINE, is_separator
from gtnpy.formats.text_kernels import WORD, parse_number
from gtnpy.jit.decorators import i64, inline, kernel, u32
from gtnpy.speech.lm.ngram_kernels import BACK_OFF_SCORE, SCORE

FINE, WRONG_WIDTH, NOT_A_NUMBER, UNKNOWN_WORD = range(4)  # The outcomes of `read_section`.
EMPTY = -1  # A slot that holds no word.
BEGIN, END = range(2)  # The columns of `Vocabulary.spans`.

_HIGHEST_LOG10 = 1e30  # Sums of scores must stay below float32's +inf.
_HASH_MULTIPLIER = np.uint64(1099511628211)  # The 64-bit prime of the FNV hash.


class Vocabulary(NamedTuple):
    """A hash table, with linear probing, from a word's bytes to its label.

    A dict alone takes 0.5 s over a million n-grams, which is longer than all of loading them does.
    """

    slots: Array  # Labels, or EMPTY. The size is a power of two.
    spans: Array  # For each label, where its word first stands in the text.


@inline
def _scan_field(text: Array, at: int) -> tuple[int, np.uint64]:
    """Where the field that begins here ends, and its hash."""
    field_hash = np.uint64(0)
    while not is_separator(text[np.uint64(at)]):
        field_hash = field_hash * _HASH_MULTIPLIER + np.uint64(text[np.uint64(at)])
        at += 1
    return at, field_hash


@inline
def _find_slot(
    vocabulary: Vocabulary, text: Array, begin: int, end: int, word_hash: np.uint64
) -> int:
    """The slot that holds the label of text[begin:end], or else the empty slot for it."""
    slot = i64(mix(word_hash) >> np.uint64(1))
    while True:
        slot &= vocabulary.slots.size - 1
        label = vocabulary.slots[slot]
        if label < 0:
            return slot
        other = vocabulary.spans[u32(label), BEGIN]
        if vocabulary.spans[u32(label), END] - other == end - begin:
            same = True
            for i in range(end - begin):
                same &= text[np.uint64(other + i)] == text[np.uint64(begin + i)]
            if same:
                return slot
        slot += 1


@kernel
def read_section(
    text: Array, at: int, end: int, vocabulary: Vocabulary, words: Array, scores: Array
) -> tuple[int, int, int]:
    """Reads the whole lines text[at:end] into a `Section`'s arrays. Unigrams enter the vocabulary.

    A line has a score, len(words) words and perhaps a back-off. Returns the count of n-grams, the
    outcome, and the byte at which reading stopped.
    """
    order = len(words)
    num_ngrams = 0
    num_new_words = 0
    field = 0  # Within its line.
    while at < end:
        begin = at
        at, field_hash = _scan_field(text, at)
        if at > begin:
            if field > order + 1:
                return num_ngrams, WRONG_WIDTH, begin
            if 1 <= field <= order:
                slot = _find_slot(vocabulary, text, begin, at, field_hash)
                if vocabulary.slots[slot] < 0:
                    if order > 1:
                        return num_ngrams, UNKNOWN_WORD, begin
                    vocabulary.slots[slot] = num_new_words
                    vocabulary.spans[num_new_words, BEGIN] = begin
                    vocabulary.spans[num_new_words, END] = at
                    num_new_words += 1
                words[field - 1, num_ngrams] = vocabulary.slots[slot]
            else:
                log10, kind = parse_number(text, begin, at)
                if kind == WORD or not log10 < _HIGHEST_LOG10:
                    return num_ngrams, NOT_A_NUMBER, begin
                if field == 0:
                    scores[num_ngrams, SCORE] = log10 * np.log(10.0)
                    scores[num_ngrams, BACK_OFF_SCORE] = 0  # In case the line has none.
                else:
                    scores[num_ngrams, BACK_OFF_SCORE] = log10 * np.log(10.0)
            field += 1
        if text[np.uint64(at)] == NEWLINE and field > 0:
            if field <= order:
                return num_ngrams, WRONG_WIDTH, at
            num_ngrams += 1
            field = 0
        at += 1
    return num_ngrams, FINE, at
