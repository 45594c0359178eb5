"""Interpolating two models into one.

The mixture has every n-gram of either, with the mixed probability. Its back-off scores are then set
so that each history's probabilities sum to 1. So it is exact wherever a model lists the n-gram.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import FLOAT32, INT32, Array
from gtnpy.speech.lm.ngram_kernels import EMPTY_HISTORY, Trie, score_words
from gtnpy.speech.lm.trie import Listing, Ngrams, TrieBuilder, parents_of
from gtnpy.speech.lm.vocabulary import Vocabulary
from gtnpy.speech.text.letters import WordFinder, case_of

_ABSENT = -1
_ROUNDING = 1e-6  # A sum of probabilities from float32 scores may be off by about this much.


def _merged_words(first: Vocabulary, second: Vocabulary) -> tuple[list[str], Array]:
    """The first's words and then the new ones, and the label there of each of the second's.

    A word that the first has in another letter case is that word, unless the second has both.
    """
    words = first.words()
    labels = {word: label for label, word in enumerate(words)}
    finder = WordFinder(words)
    recased = case_of(words)
    own_words = second.words()
    taken = set(own_words)
    merged = np.empty(len(own_words), INT32)
    merged[list(second.markers)] = first.markers
    for label, word in enumerate(own_words):
        if label in second.markers:
            continue
        if word not in labels:
            others = [*finder.find(word), recased(word)]
            word = next((other for other in others if other not in taken), word)
            taken.add(word)
        merged[label] = labels.setdefault(word, len(words))
        if merged[label] == len(words):
            words.append(word)
    return words, merged


class _Component(NamedTuple):
    listing: Listing
    merged_labels: Array  # For each of its own labels.
    own_labels: Array  # For each of the mixture's, or _ABSENT.
    unknown_label: int
    share: float

    @staticmethod
    def of(
        vocabulary: Vocabulary, trie: Trie, merged: Array, size: int, share: float
    ) -> "_Component":
        own_labels = np.full(size, _ABSENT, INT32)
        own_labels[merged] = np.arange(len(merged))
        return _Component(Listing(trie), merged, own_labels, vocabulary.markers.unknown, share)

    def scores(self, words: Array) -> Array:
        """Its part of each n-gram's score. It gives nothing to a word that it lacks."""
        own_words = self.own_labels.take(words)
        is_absent = own_words == _ABSENT
        own_words[is_absent] = self.unknown_label
        states = np.full(words.shape[1], EMPTY_HISTORY, INT32)
        for row in own_words:
            scores = score_words(tuple(self.listing.trie), states, row)
        with np.errstate(divide="ignore"):
            return np.where(is_absent[-1], -np.inf, scores + np.log(self.share))


def _mixed(components: list[_Component], words: Array) -> Ngrams:
    scores = np.logaddexp(*[component.scores(words) for component in components])
    return Ngrams(words, scores.astype(FLOAT32), np.zeros(len(scores), FLOAT32))


def _normalise(trie: Trie) -> None:
    """Sets each order's back-off scores, which depend on those of the orders below."""
    listing = Listing(trie)
    for order, histories in enumerate(listing.levels[:-1], 1):
        left_over = np.ones(len(histories))
        left_below = np.ones(len(histories))  # What the shorter history gives all other words.
        for part in listing.parts(order + 1):
            entries = np.arange(part.start, part.stop, dtype=INT32)
            parents = parents_of(trie, entries)
            shorter = score_words(tuple(trie), trie.suffixes[parents], listing.last_words[entries])
            places = parents - histories.start
            np.subtract.at(left_over, places, np.exp(trie.scores[entries].astype(float)))
            np.subtract.at(left_below, places, np.exp(shorter))
        ratios = np.maximum(left_over, _ROUNDING) / np.maximum(left_below, _ROUNDING)
        trie.back_off_scores[histories.start : histories.stop] = np.log(ratios)


def mix(
    first: tuple[Vocabulary, Trie], second: tuple[Vocabulary, Trie], weight: float
) -> tuple[Vocabulary, Trie]:
    """`weight` is the second's share. The first's words keep their labels."""
    if second[0].num_integer_labels() > first[0].num_integer_labels() > 0:
        # Only the model with the higher labels has room for them all before its markers.
        return mix(second, first, 1 - weight)
    words, second_labels = _merged_words(first[0], second[0])
    first_labels = np.arange(first[0].text.count(b"\n"), dtype=INT32)
    components = [
        _Component.of(*first, first_labels, len(words), 1 - weight),
        _Component.of(*second, second_labels, len(words), weight),
    ]
    unigrams = _mixed(components, np.arange(len(words), dtype=INT32)[None])
    builder = TrieBuilder("mix", unigrams.scores, unigrams.back_off_scores)
    for order in range(2, max(len(each.listing.levels) for each in components) + 1):
        for component in components:
            for part in component.listing.parts(order):
                own_words = component.listing.words(order, part)
                builder.add(_mixed(components, component.merged_labels.take(own_words)))
        builder.end_order()
    trie = builder.finish()
    _normalise(trie)
    return Vocabulary.of(words, first[0].markers), trie
