"""Back-off n-gram language models."""

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from gtnpy.core.arguments import (
    ArgumentError,
    Flag,
    Label,
    checked,
    instance_of,
    list_of,
    wrong_type,
)
from gtnpy.core.constants import EPSILON, FAILURE, Array
from gtnpy.core.topology import check_size
from gtnpy.formats.files import Encoding, Source
from gtnpy.graph import Graph
from gtnpy.speech.lm import ngram_kernels as ngrams
from gtnpy.speech.lm.arpa import Section, read_arpa
from gtnpy.speech.lm.ngram_kernels import (
    BACK_OFF,
    BACK_OFF_SCORE,
    FIRST_CHILD,
    NEXT_STATE,
    SCORE,
    WORD_OF,
)
from gtnpy.speech.text.letters import WordFinder

# The three special words, and the log10 scores that they get if a file lacks them.
_SPECIAL = {"<s>": -99.0, "</s>": 0.0, "<unk>": -100.0}


def _as_words(value: Any) -> list[str]:
    """A model's words are whatever stood between the spaces of its text."""
    if not isinstance(value, str | list | tuple):
        raise wrong_type("a string or a list of words", value)
    return value.split() if isinstance(value, str) else list_of(instance_of(str))(value)


Sentence = Annotated[Any, _as_words]


def _trie(name: str, num_words: int, sections: list[Section]) -> tuple[Array, Array]:
    """The links and scores of ngram_kernels.py. Every prefix of an n-gram gets an entry."""
    entries = [np.zeros(len(section.scores), np.int64) for section in sections]
    levels, size = [], 1
    for place in range(len(sections)):
        keys = [
            own * num_words + s.words[place]
            for own, s in zip(entries[place:], sections[place:], strict=True)
        ]
        unique, numbers = np.unique(np.concatenate(keys), return_inverse=True)
        entries[place:] = np.split(numbers + size, np.cumsum([len(each) for each in keys[:-1]]))
        levels.append(unique)
        size += len(unique)
    check_size(name, size + 1, size, 32)
    parents, words = np.divmod(np.concatenate(levels), num_words)
    links, scores = np.zeros((size + 1, 4), np.int32), np.zeros((size + 1, 2), np.float32)
    links[1:size, WORD_OF], scores[1:size, SCORE] = words, np.nan
    links[:, FIRST_CHILD] = np.append(0, np.bincount(parents, minlength=size).cumsum()) + 1
    for own, section in zip(entries, sections, strict=True):
        scores[own[::-1]] = section.scores[::-1]
    if repeats := sum(map(len, entries)) - np.count_nonzero(~np.isnan(scores[1:size, SCORE])):
        warnings.warn(
            f"{name}: {repeats} n-grams are listed again; the first of each counts", stacklevel=6
        )
    ngrams.link_states(links, scores, size - len(levels[-1]))
    return links, scores


class NgramLM:
    """A back-off n-gram model in compact arrays. Make one with `load`.

    `words` maps each label to its word, `labels` does the reverse, and `order` is the longest n-gram.
    """

    def __init__(self, name: str, vocabulary: list[str], sections: list[Section]) -> None:
        vocabulary, special = list(vocabulary), []
        for word, log10 in _SPECIAL.items():
            spelt = next((each for each in (word, word.upper()) if each in vocabulary), None)
            if spelt is None:
                unigrams, added = sections[0], np.array([[log10 * math.log(10), 0]], np.float32)
                words = np.append(unigrams.words, [[len(vocabulary)]], axis=1)
                sections = [Section(words, np.vstack((unigrams.scores, added))), *sections[1:]]
                vocabulary.append(word)
            special.append(vocabulary.index(spelt or word))
        self.begin_label, self.end_label, self.unknown_label = special
        self.words, self.order = dict(enumerate(vocabulary)), len(sections)
        self.labels = {word: label for label, word in self.words.items()}
        self.links, self.scores = _trie(name, len(vocabulary), sections)
        self.start_state = int(self.links[1 + self.begin_label, NEXT_STATE])

    @staticmethod
    @checked
    def load(path: Source, *, encoding: Encoding = "utf-8") -> "NgramLM":
        """Reads an ARPA file of any order, plain or gzipped, by name or from a binary file object.

        Bytes that do not fit the `encoding` stay in their words as surrogate escapes, with a warning.
        """
        return NgramLM(str(path), *read_arpa(path, encoding))

    def __contains__(self, word: object) -> bool:
        return word in self.labels

    @functools.cached_property
    def finder(self) -> WordFinder:
        return WordFinder(self.labels)

    def label_of(self, word: str) -> int | None:
        """That of the word itself, or else of the likeliest that differs only in case or form."""
        labels = [self.labels[match] for match in self.finder.find(word)]
        return max(labels, key=lambda label: self.scores[1 + label, SCORE], default=None)

    @checked
    def score(self, words: Sentence) -> float:
        """A sentence's natural-log probability, between <s> and </s>. Unknown words are <unk>.

        A word that the model has only in another letter case is read in that case.
        """
        found = map(self.label_of, words)
        labels = [self.unknown_label if label is None else label for label in found]
        labels.append(self.end_label)
        states = np.array([self.start_state], np.int32)
        return float(
            ngrams.score_words(
                self.links, self.scores, states, np.array(labels, np.int32), True
            ).sum()
        )

    @checked
    def graph(self, backoff: Label = FAILURE, *, calc_grad: Flag = False) -> Graph:
        """The model as a graph over word labels, with a node for each history and one that accepts.

        </s> is an epsilon arc. With `backoff=failure` every sentence gets its exact score, by
        `compose`. With epsilon, a sentence can also back off where it need not, and so scores too
        high. Any other label, which must be no word's, is the input of the back-off arcs.
        Pass `calc_grad=True` to train the model's weights.
        """
        if backoff in self.words:
            raise ArgumentError(
                ValueError,
                f"is the label of {self.words[backoff]!r}; use {len(self.words)}",
                "backoff",
            )
        links, scores = self.links[:-1], self.scores[:-1]
        entries = np.arange(len(links), dtype=np.int32)
        is_state = links[:, NEXT_STATE] == entries
        states, nodes = entries[is_state], is_state.cumsum(dtype=np.int32) - 1
        src, words = nodes.repeat(np.diff(self.links[:, FIRST_CHILD])), links[1:, WORD_OF]
        real, ends = (
            (words != self.begin_label) & (words != self.end_label),
            words == self.end_label,
        )
        enders, end_scores = src[ends], scores[1:, SCORE][ends]
        if backoff == FAILURE:
            enders, last = nodes[states], np.full(len(states), self.end_label, np.int32)
            end_scores = ngrams.score_words(self.links, self.scores, states, last, False)
        backing = states[1:]
        groups: Sequence[tuple[Any, ...]] = (
            (
                src[real],
                nodes[links[1:, NEXT_STATE][real]],
                words[real],
                words[real],
                scores[1:, SCORE][real],
            ),
            (
                nodes[backing],
                nodes[links[backing, BACK_OFF]],
                backoff,
                min(backoff, EPSILON),
                scores[backing, BACK_OFF_SCORE],
            ),
            (enders, len(states), EPSILON, EPSILON, end_scores),
        )
        columns = map(
            np.concatenate, zip(*(np.broadcast_arrays(*group) for group in groups), strict=True)
        )
        return Graph.from_arrays(
            *columns,
            start=[nodes[self.start_state]],
            accept=[len(states)],
            calc_grad=calc_grad,
            dtype=np.float32,
        )
