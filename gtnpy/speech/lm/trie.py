"""Building the trie of a model's n-grams, and listing them again."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import FLOAT32, INT32, INT64, Array
from gtnpy.core.topology import check_size
from gtnpy.speech.lm.ngram_kernels import (
    EMPTY_HISTORY,
    FIRST_UNIGRAM,
    NO_ENTRY,
    Trie,
    find_entries,
    link_suffixes,
)

HIGHEST_ORDER = 64

_PARENT_SHIFT = (
    32  # An entry's *key* has its parent above its last word, so keys sort as entries do.
)
_BYTES_WHILE_BUILDING = 40  # For each n-gram.
_NGRAMS_A_PART = 1 << 16


class Ngrams(NamedTuple):
    """Some n-grams of one order."""

    words: Array  # Labels, with a row for each place in the n-gram and a column for each n-gram.
    scores: Array
    back_off_scores: Array

    def chosen(self, columns: Array) -> "Ngrams":
        words = self.words.take(columns, axis=1)
        return Ngrams(words, self.scores[columns], self.back_off_scores[columns])


def first_children(num_children: Array) -> Array:
    bounds = np.ones(len(num_children) + 1, INT32)
    bounds[1:] = num_children
    return bounds.cumsum(out=bounds)


def _keys(parents: Array, words: Array) -> Array:
    return parents.astype(INT64) << _PARENT_SHIFT | words


def _sorted_without_repeats(keys: Array) -> Array:
    """Sorts the keys in place, and returns the old place of the first of each."""
    order = keys.argsort()
    keys.sort()
    is_new = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    if is_new.all():
        return order
    return np.minimum.reduceat(order, np.flatnonzero(is_new))


class TrieBuilder:
    """Takes the unigrams, and then each higher order in any number of parts, in any sequence.

    Until it finishes, each entry's suffix is its last word alone, which is enough for finding entries.
    Of an n-gram that is given twice, the first counts.
    """

    def __init__(self, name: str, scores: Array, back_off_scores: Array) -> None:
        self._name = name
        self._suffixes = np.full(FIRST_UNIGRAM + len(scores), EMPTY_HISTORY, INT32)
        self._scores = np.append(np.float32(0), scores)
        self._back_off_scores = np.append(np.float32(0), back_off_scores)
        self._first_children = first_children(np.array([len(scores)]))
        self.num_repeats = 0
        self._begin_order()

    def _begin_order(self) -> None:
        # Unlike a list of arrays, a bytearray grows in place and needs no joining.
        self._new_keys = bytearray()
        self._new_scores = bytearray()
        self._new_back_off_scores = bytearray()
        self._orphans: list[Ngrams] = []  # Those whose parent has no entry.

    def _trie(self) -> Trie:
        num_histories = len(self._first_children) - 1
        back_off_scores = self._back_off_scores[:num_histories]
        return Trie(self._suffixes, self._scores, self._first_children, back_off_scores)

    def _entries(self, words: Array, length: int) -> Array:
        return find_entries(tuple(self._trie()), words, length)

    def add(self, ngrams: Ngrams) -> None:
        """They are one word longer than those of the last order that was ended."""
        parents = self._entries(ngrams.words, len(ngrams.words) - 1)
        if (parents == NO_ENTRY).any():
            self._orphans.append(ngrams.chosen(np.flatnonzero(parents == NO_ENTRY)))
            ngrams = ngrams.chosen(np.flatnonzero(parents != NO_ENTRY))
            parents = parents[parents != NO_ENTRY]
        self._new_keys += _keys(parents, ngrams.words[-1]).data
        self._new_scores += ngrams.scores.data
        self._new_back_off_scores += ngrams.back_off_scores.data
        num_entries = len(self._scores) + len(self._new_keys) // INT64.itemsize
        check_size(self._name, 0, num_entries, _BYTES_WHILE_BUILDING)

    def _insert_prefixes(self, keys: Array, is_last_order: bool) -> None:
        """Gives entries, with the score NaN, to n-grams of an order that has been ended."""
        num_children = np.diff(self._first_children)
        parents = np.arange(len(num_children), dtype=INT32).repeat(num_children)
        words = np.maximum(self._suffixes[FIRST_UNIGRAM:] - FIRST_UNIGRAM, 0)
        places = FIRST_UNIGRAM + _keys(parents, words).searchsorted(keys)

        self._suffixes = np.insert(self._suffixes, places, FIRST_UNIGRAM + keys.astype(INT32))
        self._scores = np.insert(self._scores, places, np.nan)
        self._back_off_scores = np.insert(self._back_off_scores, places, 0)
        np.add.at(num_children, keys >> _PARENT_SHIFT, 1)
        if not is_last_order:  # That one's entries have no count of children yet.
            num_children = np.insert(num_children, places, 0)
        self._first_children = first_children(num_children)

        new_keys = np.frombuffer(self._new_keys, INT64)
        new_keys += places.searchsorted(new_keys >> _PARENT_SHIFT, "right") << _PARENT_SHIFT

    def _adopt_orphans(self) -> None:
        orphans = Ngrams(*map(np.hstack, zip(*self._orphans, strict=True)))
        words = orphans.words
        for length in range(2, len(words)):
            is_missing = self._entries(words, length) == NO_ENTRY
            keys = _keys(self._entries(words, length - 1), words[length - 1])[is_missing]
            if len(keys):
                self._insert_prefixes(np.unique(keys), is_last_order=length == len(words) - 1)
        self.add(orphans)

    def end_order(self) -> None:
        if self._orphans:
            self._adopt_orphans()
        keys = np.frombuffer(self._new_keys, INT64)
        scores = np.frombuffer(self._new_scores, FLOAT32)
        back_off_scores = np.frombuffer(self._new_back_off_scores, FLOAT32)
        self._begin_order()
        order = _sorted_without_repeats(keys)
        if len(order) < len(keys):
            self.num_repeats += len(keys) - len(order)
            keys = np.unique(keys)

        # Each array is let go of once it is used, as this is where memory peaks.
        num_histories = len(self._scores)
        self._scores = np.append(self._scores, scores[order])
        del scores
        self._back_off_scores = np.append(self._back_off_scores, back_off_scores[order])
        del back_off_scores, order
        self._suffixes = np.append(self._suffixes, FIRST_UNIGRAM + keys.astype(INT32))
        keys >>= _PARENT_SHIFT
        num_children = np.bincount(keys, minlength=num_histories)
        del keys
        num_children[: len(self._first_children) - 1] += np.diff(self._first_children)
        self._first_children = first_children(num_children)

    def finish(self) -> Trie:
        trie = self._trie()
        link_suffixes(tuple(trie))
        return trie._replace(back_off_scores=trie.back_off_scores.copy())


def level_bounds(trie: Trie) -> list[int]:
    """The entries of order n run from item n to item n + 1. Only the last order can have none."""
    bounds = [EMPTY_HISTORY, FIRST_UNIGRAM]
    while bounds[-2] < bounds[-1] <= len(trie.back_off_scores):
        bounds.append(trie.first_children.item(bounds[-1]))
    return bounds


def levels(trie: Trie) -> list[range]:
    """The entries of each order, from the unigrams up."""
    bounds = level_bounds(trie)
    return list(map(range, bounds[1:], bounds[2:]))


def parents_of(trie: Trie, entries: Array) -> Array:
    return (trie.first_children.searchsorted(entries, "right") - 1).astype(INT32)


class Listing:
    """A trie's n-grams, a part at a time."""

    def __init__(self, trie: Trie) -> None:
        self.trie = trie
        self.levels = levels(trie)
        self.last_words = np.arange(-FIRST_UNIGRAM, len(trie.scores) - FIRST_UNIGRAM, dtype=INT32)
        for level in self.levels[1:]:
            own = slice(level.start, level.stop)
            self.last_words[own] = self.last_words.take(trie.suffixes[own])

    def parts(self, order: int) -> Iterator[range]:
        level = self.levels[order - 1] if order <= len(self.levels) else range(0)
        for first in range(0, len(level), _NGRAMS_A_PART):
            yield level[first : first + _NGRAMS_A_PART]

    def words(self, order: int, part: range) -> Array:
        """As in `Ngrams`."""
        words = np.empty((order, len(part)), INT32)
        entries = np.arange(part.start, part.stop, dtype=INT32)
        for place in reversed(range(order)):
            words[place] = self.last_words.take(entries)
            if place:
                entries = self._parents_of_rising(entries)
        return words

    def _parents_of_rising(self, entries: Array) -> Array:
        """Several times as fast as a search for each."""
        first, last = parents_of(self.trie, entries[[0, -1]]).tolist()
        bounds = self.trie.first_children[first : last + 2].clip(entries[0], entries[-1] + 1)
        parents = np.arange(first, last + 1, dtype=INT32).repeat(np.diff(bounds))
        return parents.take(entries - entries[0])
