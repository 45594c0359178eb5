"""Building the trie of a model's n-grams, whose layout ngram_kernels.py describes."""

import warnings

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.topology import check_size
from gtnpy.speech.lm.arpa import Section
from gtnpy.speech.lm.ngram_kernels import (
    FIRST_CHILD,
    LINK_COLUMNS,
    SCORE,
    SCORE_COLUMNS,
    WORD_OF,
    link_states,
)


def _number_prefixes(num_words: int, sections: list[Section]) -> tuple[list[Array], list[Array]]:
    """Gives an entry to every prefix of every n-gram, one level of the trie at a time.

    An entry's key is parent * num_words + word. Returns each level's sorted keys, and for each
    section the entries of its n-grams.
    """
    # For each n-gram, the entry of as much of it as has been walked.
    entries = [np.zeros(len(section.scores), np.int64) for section in sections]
    levels = []
    num_entries = 1
    for place in range(len(sections)):
        # The sections from `place` on are those whose n-grams have a word at that place.
        keys = [
            parents * num_words + section.words[place]
            for parents, section in zip(entries[place:], sections[place:], strict=True)
        ]
        level, ranks = np.unique(np.concatenate(keys), return_inverse=True)
        section_ends = np.cumsum([len(section_keys) for section_keys in keys])
        entries[place:] = np.split(num_entries + ranks, section_ends[:-1])
        levels.append(level)
        num_entries += len(level)
    return levels, entries


def build_trie(name: str, num_words: int, sections: list[Section]) -> tuple[Array, Array]:
    """The `links` and `scores` of the model that messages call `name`."""
    levels, ngram_entries = _number_prefixes(num_words, sections)
    num_entries = 1 + sum(map(len, levels))
    check_size(name, num_entries + 1, num_entries, 32)
    parents, words = np.divmod(np.concatenate(levels), num_words)

    links = np.zeros((num_entries + 1, LINK_COLUMNS), np.int32)
    links[1:num_entries, WORD_OF] = words
    num_children = np.bincount(parents, minlength=num_entries)
    links[:, FIRST_CHILD] = 1 + np.append(0, num_children.cumsum())

    scores = np.zeros((num_entries + 1, SCORE_COLUMNS), np.float32)
    scores[1:num_entries, SCORE] = np.nan
    for entries, section in zip(ngram_entries, sections, strict=True):
        # Backwards, so that the first line of a repeated n-gram is the last to be stored.
        scores[entries[::-1]] = section.scores[::-1]
    num_distinct = np.count_nonzero(~np.isnan(scores[1:num_entries, SCORE]))
    num_repeats = sum(map(len, ngram_entries)) - num_distinct
    if num_repeats:
        message = f"{name}: {num_repeats} n-grams are listed again; the first of each counts"
        warnings.warn(message, stacklevel=6)

    first_longest = num_entries - len(levels[-1])
    link_states(links, scores, first_longest)
    return links, scores
