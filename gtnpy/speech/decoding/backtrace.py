"""Following a search's back-pointers, to find the words of a path."""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import inline, kernel
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.speech.decoding.token_roles import KIND, LETTERS, UNUSED
from gtnpy.speech.decoding.word_trie import WORD
from gtnpy.speech.spans import confidence

TRACED_WORD = np.dtype(
    [
        ("word", np.int64),  # Its label, UNKNOWN_WORD, or NOTHING for a word that has not ended.
        ("first_token", np.int64),  # With the next, its slice of the path's tokens.
        ("end_token", np.int64),
        # The rest count only the tokens that write letters.
        ("start", np.int64),
        ("end", np.int64),
        ("num_frames", np.int64),
        ("acoustic_score", np.float64),
        ("confidence", np.float64),
    ],
    align=True,
)


@inline
def _count_labels(back_pointers: Array, number: int) -> int:
    count = 0
    while number != NOTHING:
        if back_pointers[number].label != NOTHING:
            count += 1
        number = back_pointers[number].previous
    return count


@inline
def _word_of(entries: Array, label: int) -> int:
    return entries[label, WORD] if label >= 0 else label


@kernel
def trace_words(
    back_pointers: Array,
    path_end: tuple[int, int, int, float],
    roles: Array,
    entries: Array,
    tokens: Array,
) -> Array:
    """A TRACED_WORD for each word of a path, in order, with the tokens since the word before it.

    `path_end` is a PathEnd as a plain tuple. The path's tokens are written to the end of `tokens`,
    which has room for one for each back-pointer.
    """
    number, last_label, end, score_at_end = path_end
    words = np.zeros(_count_labels(back_pointers, number) + 1, TRACED_WORD)
    index = len(words) - 1
    position = tokens.size
    words[index].word = _word_of(entries, last_label)
    words[index].end_token = position
    while number != NOTHING:
        pointer = back_pointers[number]
        word = words[index]
        kind = UNUSED if pointer.token == NOTHING else roles[pointer.token, KIND]
        if kind != UNUSED:
            position -= 1
            tokens[position] = pointer.token
        if kind == LETTERS:
            word.start = pointer.frame
            word.end = max(word.end, end)
            word.num_frames += end - pointer.frame
            word.acoustic_score += score_at_end - pointer.acoustic_score
            word.confidence = confidence(word.acoustic_score, word.num_frames)
        if pointer.label != NOTHING:  # A word's label comes with the next word's first token.
            word.first_token = position
            index -= 1
            words[index].word = _word_of(entries, pointer.label)
            words[index].end_token = position
        end = pointer.frame
        score_at_end = pointer.acoustic_score
        number = pointer.previous
    words[0].first_token = position
    return words


@kernel
def last_shared_word_end(back_pointers: Array, hypotheses: Array, num_active: int) -> int:
    """The latest back-pointer that ends a word on every active hypothesis's path, or NOTHING."""
    shared = hypotheses[0].history
    for row in range(1, num_active):
        other = hypotheses[row].history
        while shared != other:  # Numbers fall along a path, so the higher one steps back.
            if shared > other:
                shared = back_pointers[shared].previous
            else:
                other = back_pointers[other].previous
    while shared != NOTHING and back_pointers[shared].label == NOTHING:
        shared = back_pointers[shared].previous
    return shared
