"""Back-off n-gram language models."""

import functools
import math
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
from gtnpy.core.constants import FAILURE
from gtnpy.formats.files import Encoding, Source
from gtnpy.graph import Graph
from gtnpy.speech.lm.arpa import Section, read_arpa
from gtnpy.speech.lm.ngram_graph import GraphBuilder
from gtnpy.speech.lm.ngram_kernels import FIRST_UNIGRAM, NEXT_STATE, SCORE, score_words
from gtnpy.speech.lm.trie import build_trie
from gtnpy.speech.text.letters import WordFinder

# The three special words, and the log10 scores that they get if a file lacks them.
_SPECIAL = {"<s>": -99.0, "</s>": 0.0, "<unk>": -100.0}


def _as_words(value: Any) -> list[str]:
    """A model's words are whatever stood between the spaces of its text."""
    if isinstance(value, str):
        return value.split()
    if isinstance(value, list | tuple):
        return list_of(instance_of(str))(value)
    raise wrong_type("a string or a list of words", value)


Sentence = Annotated[Any, _as_words]


def _special_label(vocabulary: list[str], word: str) -> int | None:
    """Some toolkits write the special words in capitals."""
    for spelling in (word, word.upper()):
        if spelling in vocabulary:
            return vocabulary.index(spelling)
    return None


def _with_unigram(unigrams: Section, label: int, log10: float) -> Section:
    """The section with one more word, which has no back-off score."""
    scores = np.array([[log10 * math.log(10), 0]], np.float32)
    return Section(
        words=np.append(unigrams.words, [[label]], axis=1),
        scores=np.vstack((unigrams.scores, scores)),
    )


class NgramLM:
    """A back-off n-gram model in compact arrays. Make one with `load`.

    `words` maps each label to its word, `labels` does the reverse, and `order` is the longest n-gram.
    """

    def __init__(self, name: str, vocabulary: list[str], sections: list[Section]) -> None:
        vocabulary = list(vocabulary)
        sections = list(sections)
        special_labels = {}
        for word, log10 in _SPECIAL.items():
            label = _special_label(vocabulary, word)
            if label is None:
                label = len(vocabulary)
                vocabulary.append(word)
                sections[0] = _with_unigram(sections[0], label, log10)
            special_labels[word] = label
        self.begin_label = special_labels["<s>"]
        self.end_label = special_labels["</s>"]
        self.unknown_label = special_labels["<unk>"]
        self.words = dict(enumerate(vocabulary))
        self.order = len(sections)
        self.labels = {word: label for label, word in self.words.items()}
        self.links, self.scores = build_trie(name, len(vocabulary), sections)
        self.start_state = int(self.links[FIRST_UNIGRAM + self.begin_label, NEXT_STATE])

    @staticmethod
    @checked
    def load(path: Source, *, encoding: Encoding = "utf-8") -> "NgramLM":
        """Reads an ARPA file of any order, plain or gzipped, by name or from a binary file object.

        Bytes that do not fit the `encoding` stay in their words as surrogate escapes, with a warning.
        """
        vocabulary, sections = read_arpa(path, encoding)
        return NgramLM(str(path), vocabulary, sections)

    def __contains__(self, word: object) -> bool:
        return word in self.labels

    @functools.cached_property
    def finder(self) -> WordFinder:
        return WordFinder(self.labels)

    def label_of(self, word: str) -> int | None:
        """The word's label, or else that of the likeliest word that differs in case or form."""
        labels = [self.labels[match] for match in self.finder.find(word)]
        return max(
            labels, key=lambda label: self.scores[FIRST_UNIGRAM + label, SCORE], default=None
        )

    @checked
    def score(self, words: Sentence) -> float:
        """A sentence's natural-log probability, between <s> and </s>. Unknown words are <unk>.

        A word that the model has only in another letter case is read in that case.
        """
        found = map(self.label_of, words)
        labels = [self.unknown_label if label is None else label for label in found]
        sentence = np.array([*labels, self.end_label], np.int32)
        start = np.array([self.start_state], np.int32)
        word_scores = score_words(self.links, self.scores, start, sentence, is_sentence=True)
        return float(word_scores.sum())

    @checked
    def graph(self, backoff: Label = FAILURE, *, calc_grad: Flag = False) -> Graph:
        """The model as a graph over word labels, with a node for each history and one that accepts.

        </s> is an epsilon arc. With `backoff=failure` every sentence gets its exact score, by
        `compose`. With epsilon, a sentence can also back off where it need not, and so scores too
        high. Any other label, which must be no word's, is the input of the back-off arcs.
        Pass `calc_grad=True` to train the model's weights.
        """
        if backoff in self.words:
            problem = f"is the label of {self.words[backoff]!r}; use {len(self.words)}"
            raise ArgumentError(ValueError, problem, "backoff")
        builder = GraphBuilder(self.links, self.scores, self.begin_label, self.end_label)
        return builder.graph(self.start_state, backoff, calc_grad)
