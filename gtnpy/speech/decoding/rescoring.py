"""Giving a word lattice's arcs the scores of another language model."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core import memory
from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import EPSILON, FLOAT32, INT32, Array
from gtnpy.core.topology import most_arcs
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.speech.decoding import rescoring_kernels as kernels
from gtnpy.speech.decoding.entries import lm_label_of
from gtnpy.speech.decoding.token_model import as_token_model
from gtnpy.speech.decoding.vocabulary import NewWordScores, Vocabulary, scores_of_new_words
from gtnpy.speech.decoding.word_arcs import WORD_ARC, LatticeWord, renumbered
from gtnpy.speech.lm.ngram import NgramLM
from gtnpy.speech.text.letters import caseless, is_unspaced


class Fusion(NamedTuple):
    """How a model's scores enter a lattice's."""

    lm_weight: float
    word_score: float
    unknown_score: float
    share: float = 1.0  # The new model's. The old scores keep the rest.

    def applied(self, arcs: Array, lm_scores: Array, penalties: Any, num_words: Array) -> Array:
        """`penalties` are the log-probabilities of the words that the model lacks."""
        is_possible = lm_scores > -np.inf
        weighted = self.lm_weight * (np.where(is_possible, lm_scores, 0) + penalties)
        scores = arcs["acoustic_score"] + arcs["bonus"] + weighted + self.word_score * num_words
        if self.share:
            scores[~is_possible] = -np.inf
            for name, new in (("score", scores), ("lm_score", lm_scores)):
                old = (1 - self.share) * arcs[name] if self.share < 1 else 0
                arcs[name] = old + self.share * new
        return arcs


class _Reading(NamedTuple):
    labels: list[int]
    penalty: float


def _parts(text: str, lm: NgramLM) -> list[str]:
    """Words without spaces that shared a token are parted again. The first unknown one has the rest."""
    if not any(map(is_unspaced, text)):
        return [text]
    known = list(itertools.takewhile(lm.__contains__, lm.longest_words(text)))
    rest = text[sum(map(len, known)) :]
    return [*known, rest] if rest else known


def _reading(
    word: LatticeWord, lm: NgramLM, new_words: NewWordScores, has_lexicon: bool
) -> _Reading:
    parts = [word.text] if word.is_in_vocabulary else _parts(word.text, lm)
    labels = [lm_label_of(part, lm) for part in parts]
    if has_lexicon and not word.is_in_vocabulary and len(parts) == 1:
        labels = [NOTHING]  # As in the search, the lexicon decides which words are known.
    if labels[-1] != NOTHING:
        return _Reading(labels, 0.0)
    if word.is_new_hotword:
        return _Reading(labels, new_words.rare)
    num_letters = 0 if word.is_in_vocabulary and has_lexicon else len(caseless(parts[-1]))
    return _Reading(labels, new_words.unknown + new_words.letter * num_letters)


def _lookups(arcs: Array, readings: list[_Reading], lm: NgramLM) -> kernels.Lookups:
    ends_sentence = (arcs["dst"] == arcs["dst"].max()).tolist()
    by_arc = [
        readings[word].labels + [lm.end_label] * ends
        for word, ends in zip(arcs["word"].tolist(), ends_sentence, strict=True)
    ]
    return kernels.Lookups(
        bounds=np.cumsum([0, *map(len, by_arc)]),
        labels=np.array([label for labels in by_arc for label in labels], INT32),
        start_state=lm.state_after(lm.begin_label),
        state_after_unknown=lm.state_after(lm.unknown_label),
    )


def _in_order(arcs: Array, rows: Array) -> Array:
    """The new arcs, with each old node's copies numbered together, so that arcs still lead upward."""
    new = arcs.take(rows[:, kernels.OLD_ARC])
    originals = np.zeros(rows[:, kernels.NEW_DST].max() + 1, INT32)
    originals[rows[:, kernels.NEW_DST]] = new["dst"]
    numbers = originals.argsort(kind="stable").argsort()
    new["src"] = numbers[rows[:, kernels.NEW_SRC]]
    new["dst"] = numbers[rows[:, kernels.NEW_DST]]
    return new


def _check_units(lm: NgramLM, words: list[LatticeWord], vocabulary: Vocabulary) -> None:
    """The model must count what the lattice has as words. Without spaces, those may be letters."""
    is_over_tokens = as_token_model(lm, vocabulary.tokens, vocabulary.lexicon) is not None
    num_letters = sum(len(word.text) == 1 and is_unspaced(word.text) for word in words)
    has_letters_as_words = not vocabulary.usage.has_words and 2 * num_letters > len(words)
    if is_over_tokens and not has_letters_as_words:
        raise ArgumentError(ValueError, "must be over words, not over the tokens", "lm")
    if has_letters_as_words and not is_over_tokens:
        problem = (
            "is over words, but this lattice has letters; decode with a model over words first"
        )
        raise ArgumentError(ValueError, problem, "lm")


def by_model(
    arcs: Array, words: list[LatticeWord], vocabulary: Vocabulary, lm: NgramLM, fusion: Fusion
) -> Array:
    """Every path gets its exact score, so a node is copied for each history that reaches it."""
    _check_units(lm, words, vocabulary)
    new_words = scores_of_new_words(lm, vocabulary.lexicon, fusion.unknown_score)
    has_lexicon = vocabulary.lexicon is not None
    readings = [_reading(word, lm, new_words, has_lexicon) for word in words]
    readings.append(_Reading([], 0.0))  # Where EPSILON, being -1, indexes.

    limit = most_arcs(4 * WORD_ARC.itemsize)
    ends = (arcs["src"].copy(), arcs["dst"].copy())
    rows = kernels.expand(tuple(lm.trie), _lookups(arcs, readings, lm), *ends, limit)
    rows = rows.reshape(-1, kernels.COLUMNS)
    if len(rows) > limit:
        raise memory.exhausted("rescore", f"a lattice of over {limit:,} arcs")
    new = _in_order(arcs, rows)
    lm_scores = rows[:, kernels.SCORE].view(FLOAT32).astype(float)
    penalties = np.array([reading.penalty for reading in readings])[new["word"]]
    num_words = np.array([len(reading.labels) for reading in readings])[new["word"]]
    new = fusion.applied(new, lm_scores, penalties, num_words)
    return new.take(new["src"].argsort(kind="stable"))


def _sentence_scores(function: Callable[[list[str]], Any], sentences: list[str]) -> Array:
    given = function(sentences)
    given = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(given, Sequence) or len(given) != len(sentences):
        problem = f"is given a list of {len(sentences)} sentences, and must return a score for each"
        raise ArgumentError(TypeError, problem, "lm")
    try:
        scores = np.array([float(score) for score in given])
    except (TypeError, ValueError):
        problem = f"must return one number for each sentence, but gave {given!r:.60}"
        raise ArgumentError(TypeError, problem, "lm") from None
    if not (scores < np.inf).all():
        raise ArgumentError(ValueError, "gave a score of NaN or +inf", "lm")
    return scores


def by_function(
    paths: list[Array], sentences: list[str], function: Callable[[list[str]], Any], fusion: Fusion
) -> Array:
    """A lattice of just these paths, each with its sentence's score on its last arc."""
    arcs = np.concatenate(paths)
    lasts = np.cumsum(list(map(len, paths))) - 1
    arcs["src"] = np.arange(len(arcs))
    arcs["dst"] = arcs["src"] + 1
    arcs["src"][lasts[:-1] + 1] = 0
    arcs["dst"][lasts] = len(arcs)
    lm_scores = np.zeros(len(arcs))
    lm_scores[lasts] = _sentence_scores(function, sentences)
    arcs = fusion.applied(renumbered(arcs), lm_scores, 0.0, arcs["word"] != EPSILON)
    return arcs.take(arcs["src"].argsort(kind="stable"))
