"""The kernels that parse and print the lines of one section of an ARPA file."""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.formats.fields import NEWLINE, SPACE, TAB
from gtnpy.formats.printing_kernels import put_digits, put_float
from gtnpy.formats.text_kernels import MINUS, POINT, WORD, parse_number
from gtnpy.formats.word_table import EMPTY, WordTable, add_word, find_slot, scan_field
from gtnpy.jit.decorators import i64, inline, kernel, u32

FINE, WRONG_WIDTH, NOT_A_NUMBER, UNKNOWN_WORD = range(4)  # The outcomes of `read_section`.

HIGHEST_LOG10 = 1e30  # Sums of scores must stay below float32's +inf.

_DECIMALS = 7
_UNIT = 10**_DECIMALS
_LARGEST_IN_FULL = 90  # So that the customary -99 is written as just that.


@kernel
def read_section(
    text: Array, table: WordTable, words: Array, scores: Array, back_off_scores: Array
) -> tuple[int, int, int]:
    """Reads whole lines into the arrays of `Ngrams`. Unigrams, which come at once, enter the table.

    A line has a score, len(words) words and perhaps a back-off. Returns the count of n-grams, the
    outcome, and the byte at which reading stopped.
    """
    order = len(words)
    num_ngrams = 0
    num_new_words = 0
    field = 0  # Within its line.
    at = 0
    while at < text.size:
        begin = at
        at, field_hash = scan_field(text, at)
        if at > begin:
            if field > order + 1:
                return num_ngrams, WRONG_WIDTH, begin
            if 1 <= field <= order:
                slot = find_slot(table, text, begin, at, field_hash)
                if table.slots[slot] == EMPTY:
                    if order > 1:
                        return num_ngrams, UNKNOWN_WORD, begin
                    add_word(table, slot, num_new_words, text, begin, at)
                    num_new_words += 1
                words[field - 1, num_ngrams] = table.slots[slot]
            else:
                log10, kind = parse_number(text, begin, at)
                if kind == WORD or not log10 < HIGHEST_LOG10:
                    return num_ngrams, NOT_A_NUMBER, begin
                if field == 0:
                    scores[num_ngrams] = log10 * np.log(10.0)
                    back_off_scores[num_ngrams] = 0  # In case the line has none.
                else:
                    back_off_scores[num_ngrams] = log10 * np.log(10.0)
            field += 1
        if text[np.uint64(at)] == NEWLINE and field > 0:
            if field <= order:
                return num_ngrams, WRONG_WIDTH, at
            num_ngrams += 1
            field = 0
        at += 1
    return num_ngrams, FINE, at


@inline
def _put_log10(out: Array, at: int, score: float) -> int:
    log10 = np.float64(score) / np.log(10.0)
    if log10 == 0 or not abs(log10) < _LARGEST_IN_FULL:
        return put_float(out, at, np.float64(np.float32(log10)))
    # A fixed number of decimals is several times as fast to find as the fewest that would do.
    out[at] = MINUS
    if log10 < 0:
        at += 1
    digits = i64(abs(log10) * _UNIT + 0.5)
    at = put_digits(out, at, digits // _UNIT, 1)
    out[at] = POINT
    return put_digits(out, at + 1, digits % _UNIT, _DECIMALS)


@kernel
def write_section(
    letters: Array, starts: Array, words: Array, scores: Array, back_off_scores: Array, out: Array
) -> int:
    """Writes a line for each n-gram, and counts the bytes. The highest order has no back-off scores."""
    at = 0
    for line in range(scores.size):
        at = _put_log10(out, at, scores[line])
        for place in range(len(words)):
            out[at] = SPACE if place else TAB
            at += 1
            word = u32(words[place, line])
            for i in range(starts[word], starts[word + 1] - 1):
                out[np.uint64(at)] = letters[np.uint64(i)]
                at += 1
        if back_off_scores.size:
            out[at] = TAB
            at = _put_log10(out, at + 1, back_off_scores[line])
        out[at] = NEWLINE
        at += 1
    return at
