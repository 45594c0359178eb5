"""Estimating a model by interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998).

The probability of word w after history h is

    (count(h w) - discount) / count(h) + back_off(h) * p(w | h without its first word),

where `back_off(h)` is the share that the discounts and pruning have freed. Below the highest order,
an n-gram counts once for each different word that comes before it. The unigrams back off to the
uniform distribution.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import FLOAT32, INT32, INT64, Array
from gtnpy.core.progress import progress_bar
from gtnpy.core.topology import check_size
from gtnpy.speech.lm.corpus import Corpus
from gtnpy.speech.lm.counting_kernels import NO_NGRAM, Counted, count_runs
from gtnpy.speech.lm.ngram_kernels import Trie
from gtnpy.speech.lm.trie import first_children
from gtnpy.speech.lm.vocabulary import Markers, Vocabulary

# For counts of 0, 1, 2 and more, where a text is too small or too repetitive to estimate them.
_FALLBACK_DISCOUNTS = np.array([0, 0.5, 1, 1.5])
_BYTES_A_WORD = 64  # While an order is counted.
_BYTES_AN_NGRAM = 32


class _Smoothed(NamedTuple):
    probabilities: Array
    back_offs: Array  # For the n-grams of the order below.


def _sorted_with_places(keys: Array, places: Array) -> tuple[Array, Array]:
    """Sorting numbers is many times as fast as finding their order, so a place rides on its key."""
    shift = int(places.max(initial=0)).bit_length()
    if int(keys.max(initial=0)).bit_length() + shift > 63:
        order = keys.argsort()
        return keys[order], places[order].astype(INT32)
    keys <<= shift
    keys |= places
    keys.sort()
    places = keys.astype(INT32) & np.int32((1 << shift) - 1)
    keys >>= shift
    return keys, places


def _count(corpus: Corpus, order: int) -> Iterator[Counted]:
    """An n-gram is a shorter one and a word, so each order takes one sort of such pairs."""
    labels = corpus.labels
    counts = np.bincount(labels, minlength=len(corpus.words))
    counts[corpus.markers.begin] = 0  # It is only ever a history.
    empty_histories = np.zeros(len(counts), INT32)
    yield Counted(empty_histories, empty_histories, counts)

    ranks = labels  # Of the n-gram that begins at each place.
    has_ngram = labels[:-1] != corpus.markers.end
    for length in range(2, order + 1):
        keys = np.multiply(ranks[:-1], len(corpus.words), dtype=INT64)
        keys += labels[length - 1 :]
        keys, places = _sorted_with_places(keys[has_ngram], np.flatnonzero(has_ngram))
        num_ngrams = min(len(keys), 1) + np.count_nonzero(keys[1:] != keys[:-1])
        counted = Counted(*(np.empty(num_ngrams, INT32) for _ in Counted._fields))
        new_ranks = np.full(len(has_ngram) if length < order else 0, NO_NGRAM, INT32)
        count_runs(keys, places, ranks, counted, new_ranks)
        del keys, places
        ranks = new_ranks
        has_ngram = has_ngram[:-1] & has_ngram[1:]
        yield counted


def _adjusted_counts(own: Counted, longer: Counted | None) -> Array:
    """An n-gram that begins a sentence has no word before it, and so keeps its count."""
    if longer is None:
        return own.counts
    num_contexts = np.bincount(longer.suffixes, minlength=len(own.counts))
    return np.where(num_contexts > 0, num_contexts, own.counts)


def _discounts(counts: Array) -> Array:
    """For counts of 0, 1, 2 and more, from how many n-grams have each count."""
    frequencies = np.bincount(np.minimum(counts, 5), minlength=6)[1:5]
    if not frequencies[:3].all():
        return _FALLBACK_DISCOUNTS
    sizes = np.arange(1, 4)
    scale = frequencies[0] / (frequencies[0] + 2 * frequencies[1])
    discounts = sizes - (sizes + 1) * scale * frequencies[1:] / frequencies[:3]
    if (discounts <= 0).any():
        return _FALLBACK_DISCOUNTS
    return np.append(0, discounts)


def _smoothed(own: Counted, counts: Array, is_kept: Array, shorter: Array) -> _Smoothed:
    """`shorter` has the probabilities of the order below."""
    freed = _discounts(counts).take(np.minimum(counts, 3))
    np.copyto(freed, counts, where=~is_kept)
    totals = np.bincount(own.parents, counts, len(shorter))
    freed_totals = np.bincount(own.parents, freed, len(shorter))
    back_offs = np.divide(freed_totals, totals, out=np.ones(len(shorter)), where=totals > 0)
    probabilities = (counts - freed) / totals.take(own.parents)
    probabilities += back_offs.take(own.parents) * shorter.take(own.suffixes)
    return _Smoothed(probabilities, back_offs)


def _logs(probabilities: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(probabilities).astype(FLOAT32)


class _TrieParts:
    """Collects the n-grams that are kept, an order at a time."""

    def __init__(self) -> None:
        self.suffixes = [np.zeros(1, INT32)]
        self.scores = [np.zeros(1, FLOAT32)]
        self.num_children: list[Array] = []
        self.back_off_scores: list[Array] = []
        self._was_kept = np.ones(1, bool)  # For the order below.
        self._entries = np.zeros(1, INT32)

    def add(self, own: Counted, smoothed: _Smoothed, is_kept: Array) -> None:
        first_entry = sum(map(len, self.scores))
        check_size("estimate", 0, first_entry + int(is_kept.sum()), _BYTES_AN_NGRAM)
        self.suffixes.append(self._entries.take(own.suffixes[is_kept]))
        self.scores.append(_logs(smoothed.probabilities[is_kept]))
        num_children = np.bincount(own.parents[is_kept], minlength=len(self._was_kept))
        self.num_children.append(num_children[self._was_kept].astype(INT32))
        self.back_off_scores.append(_logs(smoothed.back_offs[self._was_kept]))
        self._was_kept = is_kept
        self._entries = is_kept.cumsum(dtype=INT32) + np.int32(first_entry - 1)

    def trie(self) -> Trie:
        return Trie(
            np.concatenate(self.suffixes),
            np.concatenate(self.scores),
            first_children(np.concatenate(self.num_children)),
            np.concatenate(self.back_off_scores),
        )


def _add_unigrams(
    parts: _TrieParts, corpus: Corpus, own: Counted, counts: Array, threshold: int
) -> tuple[Vocabulary, Array]:
    """Returns the vocabulary that is kept, and the probabilities of all the corpus's words."""
    is_word = own.counts > threshold
    is_word[list(corpus.markers)] = True
    uniform = np.array([1 / (is_word.sum() - 1)])  # <s> is never predicted.
    probabilities = _smoothed(own, counts, is_word, uniform).probabilities * is_word
    probabilities[corpus.markers.begin] = 1
    is_kept = is_word | corpus.keeps_labels
    parts.add(own, _Smoothed(probabilities, np.ones(1)), is_kept)
    markers = Markers(*(is_kept.cumsum() - 1)[list(corpus.markers)].tolist())
    words = [word for word, kept in zip(corpus.words, is_kept.tolist(), strict=True) if kept]
    return Vocabulary.of(words, markers), probabilities


def estimate(corpus: Corpus, thresholds: Sequence[int]) -> tuple[Vocabulary, Trie]:
    """Each order keeps the n-grams that occur more often than its threshold, and none falls."""
    check_size("estimate", 0, len(corpus.labels), _BYTES_A_WORD)
    parts = _TrieParts()
    counting = _count(corpus, len(thresholds))
    with progress_bar("counting", len(thresholds), " orders") as bar:
        own = next(counting)
        longer = next(counting, None)
        counts = _adjusted_counts(own, longer)
        vocabulary, shorter = _add_unigrams(parts, corpus, own, counts, thresholds[0])
        for threshold in thresholds[1:]:
            bar.update()
            assert longer is not None
            own = longer
            longer = next(counting, None)
            is_kept = own.counts > threshold
            smoothed = _smoothed(own, _adjusted_counts(own, longer), is_kept, shorter)
            parts.add(own, smoothed, is_kept)
            shorter = smoothed.probabilities
    return vocabulary, parts.trie()
