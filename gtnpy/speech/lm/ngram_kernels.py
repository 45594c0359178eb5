"""Scoring words by Katz back-off, in a trie of n-grams.

An *entry* of the trie is an n-gram, whose parent is the same n-gram without its last word. Entry 0
is the empty history, and entry 1 + w is the word with label w. Longer n-grams follow, sorted by
order, then parent, then last word. So an entry's children are consecutive and sorted by word.

A *state* is an entry that is worth remembering as a history, because it has children or a back-off
score. Each entry has a row of `links` and a row of `scores`, and one more row ends both arrays.
"""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import i64, inline, kernel, u32

EMPTY_HISTORY = 0
FIRST_UNIGRAM = 1

# The columns of `links`.
WORD_OF = 0  # The n-gram's last word.
FIRST_CHILD = 1  # Its children run from this entry up to the next row's first child.
NEXT_STATE = 2  # The longest suffix of the n-gram that is a state, which may be itself.
BACK_OFF = 3  # The longest such suffix other than itself.
LINK_COLUMNS = 4

# The columns of `scores`, which are natural logarithms.
SCORE = 0
BACK_OFF_SCORE = 1
SCORE_COLUMNS = 2


@inline
def find(links: Array, scores: Array, state: int, word: int) -> tuple[float, int]:
    """A word's score after a state, backing off as far as it must, and the entry that gives it."""
    back_off_total = 0.0
    while state != EMPTY_HISTORY:
        # A binary search among the state's children, which compiles without a branch.
        child = i64(links[u32(state), FIRST_CHILD])
        count = links[u32(state + 1), FIRST_CHILD] - child
        while count > 1:
            half = count >> 1
            child += half if links[u32(child + half), WORD_OF] <= word else 0
            count -= half
        if count and links[u32(child), WORD_OF] == word:
            return back_off_total + scores[u32(child), SCORE], child
        back_off_total += scores[u32(state), BACK_OFF_SCORE]
        state = links[u32(state), BACK_OFF]
    unigram = i64(FIRST_UNIGRAM + word)
    return back_off_total + scores[u32(unigram), SCORE], unigram


@kernel
def link_states(links: Array, scores: Array, first_longest: int) -> None:
    """Fills in NEXT_STATE and BACK_OFF, as Aho and Corasick's algorithm finds failure links.

    A prefix that the file does not list has the score NaN, and gets the one that backing off gives.
    The entries from `first_longest` on are of the highest order, so none of them is a state.
    """
    links[EMPTY_HISTORY, NEXT_STATE] = EMPTY_HISTORY
    links[EMPTY_HISTORY, BACK_OFF] = EMPTY_HISTORY
    for parent in range(len(links) - 1):
        for entry in range(links[parent, FIRST_CHILD], links[parent + 1, FIRST_CHILD]):
            back_off = EMPTY_HISTORY
            if parent != EMPTY_HISTORY:
                score, suffix = find(links, scores, links[parent, BACK_OFF], links[entry, WORD_OF])
                back_off = links[suffix, NEXT_STATE]
                if np.isnan(scores[entry, SCORE]):
                    scores[entry, SCORE] = scores[parent, BACK_OFF_SCORE] + score
            links[entry, BACK_OFF] = back_off
            has_children = links[entry + 1, FIRST_CHILD] > links[entry, FIRST_CHILD]
            if entry < first_longest and (has_children or scores[entry, BACK_OFF_SCORE] != 0):
                links[entry, NEXT_STATE] = entry
            else:
                links[entry, NEXT_STATE] = back_off


@kernel
def score_words(
    links: Array, scores: Array, states: Array, words: Array, is_sentence: bool
) -> Array:
    """The score of words[i] after states[i].

    If `is_sentence`, only the first word has a state, and each other follows the word before it.
    """
    word_scores = np.empty(words.size)
    state = EMPTY_HISTORY
    for i in range(words.size):
        if i == 0 or not is_sentence:
            state = states[i]
        word_scores[i], entry = find(links, scores, state, words[i])
        state = links[entry, NEXT_STATE]
    return word_scores
