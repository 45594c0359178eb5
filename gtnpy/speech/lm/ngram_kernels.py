"""Parsing an ARPA file's n-grams, and looking words up in the trie that they form.

Entry 0 of the trie is the empty history, and entry 1 + w is word w. Longer n-grams follow by order,
parent and word. A *state* is an entry that is worth remembering as a history. Each entry has a row
of `links` and a row of `scores`.
"""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import mix
from gtnpy.formats.fields import NEWLINE, is_separator
from gtnpy.formats.text_kernels import WORD, parse_number
from gtnpy.jit.decorators import i64, inline, kernel, u32

# Its last word, its first child, the state after it, and the state that it backs off to.
WORD_OF, FIRST_CHILD, NEXT_STATE, BACK_OFF = range(4)
SCORE, BACK_OFF_SCORE = range(2)
FINE, WRONG_WIDTH, NOT_A_NUMBER, UNKNOWN_WORD = range(4)
_HIGHEST_LOG10 = 1e30  # Sums of scores must stay below float32's +inf.


@inline
def _word_slot(
    text: Array, begin: int, end: int, code: np.uint64, table: Array, spans: Array
) -> int:
    """Where the table holds the word's number, or the empty place (-1) for it."""
    slot = i64(mix(code) >> np.uint64(1))
    while True:
        slot &= table.size - 1
        if table[slot] < 0:
            return slot
        known = spans[u32(table[slot]), 0]
        same = spans[u32(table[slot]), 1] - known == end - begin
        for i in range(end - begin if same else 0):
            same &= text[np.uint64(known + i)] == text[np.uint64(begin + i)]
        if same:
            return slot
        slot += 1


@kernel
def read_section(
    text: Array, at: int, end: int, table: Array, spans: Array, words: Array, scores: Array
) -> tuple[int, int, int]:
    """Reads lines of a score, len(words) words and perhaps a back-off, up to a newline before `end`.

    Unigrams enter the vocabulary: a hash `table` of word numbers, and their `spans` of the text.
    Returns the count of lines, the outcome, and where it stopped.
    """
    order, count, field, vocabulary = len(words), 0, 0, 0
    while at < end:
        begin, code = at, np.uint64(0)
        while not is_separator(text[np.uint64(at)]):
            code = code * np.uint64(1099511628211) + np.uint64(text[np.uint64(at)])
            at += 1
        if at > begin:
            if field > order + 1:
                return count, WRONG_WIDTH, begin
            if 1 <= field <= order:
                slot = _word_slot(text, begin, at, code, table, spans)
                if table[slot] < 0:
                    if order > 1:
                        return count, UNKNOWN_WORD, begin
                    table[slot], spans[vocabulary, 0], spans[vocabulary, 1] = vocabulary, begin, at
                    vocabulary += 1
                words[field - 1, count] = table[slot]
            else:
                value, kind = parse_number(text, begin, at)
                if kind == WORD or not value < _HIGHEST_LOG10:
                    return count, NOT_A_NUMBER, begin
                scores[count, BACK_OFF_SCORE] = 0
                scores[count, BACK_OFF_SCORE if field else SCORE] = value * np.log(10.0)
            field += 1
        if text[np.uint64(at)] == NEWLINE and field:
            if field <= order:
                return count, WRONG_WIDTH, at
            count, field = count + 1, 0
        at += 1
    return count, FINE, at


@inline
def find(links: Array, scores: Array, state: int, word: int) -> tuple[float, int]:
    """A word's score after a state, backing off as far as it must, and the entry that gives it."""
    total = 0.0
    while state:
        low, end = i64(links[u32(state), FIRST_CHILD]), links[u32(state + 1), FIRST_CHILD]
        count = end - low
        while count > 1:
            half = count >> 1
            low += half if links[u32(low + half), WORD_OF] <= word else 0
            count -= half
        if count and links[u32(low), WORD_OF] == word:
            return total + scores[u32(low), SCORE], low
        total, state = total + scores[u32(state), BACK_OFF_SCORE], links[u32(state), BACK_OFF]
    return total + scores[u32(1 + word), SCORE], i64(1 + word)


@kernel
def link_states(links: Array, scores: Array, first_longest: int) -> None:
    """Fills in the two states of each entry, and the scores (NaN) of parents that the file lacks."""
    links[0, NEXT_STATE] = links[0, BACK_OFF] = 0
    for parent in range(len(links) - 1):
        for entry in range(links[parent, FIRST_CHILD], links[parent + 1, FIRST_CHILD]):
            shorter = 0
            if parent:
                score, found = find(links, scores, links[parent, BACK_OFF], links[entry, WORD_OF])
                shorter = links[found, NEXT_STATE]
                if np.isnan(scores[entry, SCORE]):
                    scores[entry, SCORE] = scores[parent, BACK_OFF_SCORE] + score
            has_children = links[entry + 1, FIRST_CHILD] > links[entry, FIRST_CHILD]
            matters = entry < first_longest and (has_children or scores[entry, BACK_OFF_SCORE] != 0)
            links[entry, BACK_OFF], links[entry, NEXT_STATE] = (
                shorter,
                entry if matters else shorter,
            )


@kernel
def score_words(links: Array, scores: Array, states: Array, words: Array, chained: bool) -> Array:
    """Each word's score after its state or, if `chained`, after the first and the words before."""
    result, state = np.empty(words.size), 0
    for i in range(words.size):
        result[i], entry = find(links, scores, state if chained and i else states[i], words[i])
        state = links[entry, NEXT_STATE]
    return result
