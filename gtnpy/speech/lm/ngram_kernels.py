"""Scoring words by Katz back-off, in a trie of n-grams.

An *entry* of the trie is an n-gram, whose parent is the same n-gram without its last word. Entry 0
is the empty history, and entry 1 + w is the word with label w. Longer n-grams follow, sorted by
order, then parent, then last word. So an entry's children are consecutive and sorted by word.

An entry does not store its last word, since its suffixes lead to that word's entry. That leaves 8
bytes for an n-gram of the highest order, and 16 for any other.

A *state* is an entry that is worth remembering as a history, because it has children or a back-off
score. Scores are natural logarithms.
"""

from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import at
from gtnpy.jit.decorators import i64, inline, kernel, u32

EMPTY_HISTORY = 0
FIRST_UNIGRAM = 1
NO_ENTRY = -1


class Trie(NamedTuple):
    """The last two arrays leave out the entries of the highest order."""

    suffixes: Array  # The entry of the longest proper suffix that has one.
    scores: Array
    first_children: Array  # An entry's children run from its item here to the next.
    back_off_scores: Array


@inline
def _last_unigram(trie: Trie, entry: int, first_bigram: int) -> int:
    """The entry of the last word of an n-gram that has two words or more."""
    entry = at(trie.suffixes, entry)
    while entry >= first_bigram:
        entry = at(trie.suffixes, entry)
    return entry


@inline
def _child(trie: Trie, parent: int, word: int) -> int:
    """NO_ENTRY if there is none. The parent is not the empty history."""
    first_bigram = trie.first_children[FIRST_UNIGRAM]
    unigram = FIRST_UNIGRAM + word
    child = i64(at(trie.first_children, parent))
    count = at(trie.first_children, parent + 1) - child
    while count > 1:  # A binary search whose choice compiles without a branch.
        half = count >> 1
        child += half if _last_unigram(trie, child + half, first_bigram) <= unigram else 0
        count -= half
    if count and _last_unigram(trie, child, first_bigram) == unigram:
        return child
    return NO_ENTRY


@inline
def find(trie: Trie, state: int, word: int) -> tuple[float, int]:
    """A word's score after a state, backing off as far as it must, and the entry that gives it."""
    back_off_total = 0.0
    while state != EMPTY_HISTORY:
        child = _child(trie, state, word)
        if child != NO_ENTRY:
            return back_off_total + at(trie.scores, child), child
        back_off_total += at(trie.back_off_scores, state)
        state = i64(at(trie.suffixes, state))
    unigram = i64(FIRST_UNIGRAM + word)
    return back_off_total + at(trie.scores, unigram), unigram


@inline
def _is_state(trie: Trie, entry: int) -> bool:
    if entry >= trie.back_off_scores.size:
        return False
    has_children = at(trie.first_children, entry + 1) > at(trie.first_children, entry)
    return has_children or at(trie.back_off_scores, entry) != 0


@inline
def state_after(trie: Trie, entry: int) -> int:
    """The longest suffix of an n-gram that is a state, which may be itself."""
    while not _is_state(trie, entry):
        entry = i64(at(trie.suffixes, entry))
    return entry


@kernel
def states_after(trie_fields: Any, entries: Array) -> Array:
    trie = Trie(*trie_fields)
    states = np.empty(entries.size, np.int32)
    for i in range(entries.size):
        states[i] = state_after(trie, i64(entries[i]))
    return states


@kernel
def find_entries(trie_fields: Any, words: Array, length: int) -> Array:
    """The entry of the first `length` words of each column, or NO_ENTRY."""
    trie = Trie(*trie_fields)
    entries = np.empty(words.shape[1], np.int32)
    for column in range(entries.size):
        entries[column] = FIRST_UNIGRAM + words[0, column]
    # A word at a time for all columns, so that the processor can overlap their waits for memory.
    for place in range(1, length):
        for column in range(entries.size):
            if entries[column] != NO_ENTRY:
                entries[column] = _child(trie, entries[column], words[place, column])
    return entries


@kernel
def link_suffixes(trie_fields: Any) -> None:
    """Moves each suffix from the last word alone to the longest, as Aho and Corasick's algorithm does.

    A prefix that the file does not list has the score NaN, and gets the one that backing off gives.
    """
    trie = Trie(*trie_fields)
    for parent in range(FIRST_UNIGRAM, trie.back_off_scores.size):
        shorter_history = i64(trie.suffixes[parent])
        for entry in range(trie.first_children[parent], trie.first_children[parent + 1]):
            word = trie.suffixes[u32(entry)] - FIRST_UNIGRAM
            score, suffix = find(trie, shorter_history, word)
            trie.suffixes[u32(entry)] = suffix
            if np.isnan(trie.scores[u32(entry)]):
                trie.scores[u32(entry)] = trie.back_off_scores[parent] + score


@kernel
def score_words(trie_fields: Any, states: Array, words: Array) -> Array:
    """Each word's score after its state, which it then moves on.

    `states` has one for each word, or one that goes through all the words in turn.
    """
    trie = Trie(*trie_fields)
    word_scores = np.empty(words.size)
    for i in range(words.size):
        place = min(i, states.size - 1)
        word_scores[i], entry = find(trie, i64(states[place]), words[i])
        states[place] = state_after(trie, entry)
    return word_scores
