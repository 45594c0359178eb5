"""Back-off n-gram language models."""

import contextlib
import functools
import gzip
import itertools
from typing import Annotated, Any, BinaryIO, Literal, TypeAlias, cast

import numpy as np

from gtnpy.core.arguments import (
    ArgumentError,
    Flag,
    Label,
    as_count,
    as_float,
    as_int,
    as_ints,
    checked,
    instance_of,
    list_of,
    wrong_type,
)
from gtnpy.core.constants import FAILURE, INT32, Array
from gtnpy.formats.files import Encoding, Source, Stream, Target, is_source, read_blocks, writing
from gtnpy.graph import Graph
from gtnpy.speech.lm import kneser_ney, mapped, mixing
from gtnpy.speech.lm.arpa import read_arpa
from gtnpy.speech.lm.arpa_writing import write_arpa
from gtnpy.speech.lm.corpus import read_corpus
from gtnpy.speech.lm.ngram_graph import GraphBuilder
from gtnpy.speech.lm.ngram_kernels import FIRST_UNIGRAM, Trie, score_words, states_after
from gtnpy.speech.lm.trie import HIGHEST_ORDER, levels
from gtnpy.speech.lm.vocabulary import Vocabulary
from gtnpy.speech.text.letters import WordFinder, is_unspaced
from gtnpy.speech.text.spoken import spoken_parts

_LONGEST_UNSPACED_WORD = 32


def _as_words(value: Any) -> str | list[str]:
    """A model of labels has their digits as its words."""
    if isinstance(value, str):
        return value
    if not isinstance(value, list | tuple) and not hasattr(value, "__array__"):
        raise wrong_type("a string, or a list of words or labels", value)
    if len(value) and isinstance(value[0], str):
        return list_of(instance_of(str))(list(value))
    return list(map(str, as_ints(value).tolist()))


def _as_thresholds(value: Any) -> list[int]:
    """One number leaves the unigrams alone."""
    if not isinstance(value, list | tuple):
        return [0, as_count(value)]
    thresholds = list_of(as_count)(value)
    if thresholds != sorted(thresholds):
        raise ArgumentError(ValueError, f"must not fall from one order to the next: {thresholds}")
    return thresholds


def _as_share(value: Any) -> float:
    share = as_float(value)
    if not 0 <= share <= 1:
        raise ArgumentError(ValueError, f"must be from 0 to 1, not {share}")
    return share


def as_lm(value: Any) -> "NgramLM":
    """A model, or its file."""
    if isinstance(value, NgramLM):
        return value
    if not is_source(value):
        raise wrong_type("an NgramLM or a file", value)
    return NgramLM.load(value)


AnyLM: TypeAlias = Annotated[Any, as_lm, "NgramLM | PathLike"]
Sentence: TypeAlias = Annotated[Any, _as_words, "str | Sequence[str | int]"]
Order: TypeAlias = Annotated[int, lambda order: as_int(order, 1, HIGHEST_ORDER)]
Thresholds: TypeAlias = Annotated[Any, _as_thresholds, "int | Sequence[int]"]
Share: TypeAlias = Annotated[float, _as_share]


class NgramLM:
    """A back-off n-gram language model. Make one with `estimate` or `load`.

    Attributes:
        words: A dict from label to word.
        labels: A dict from word to label.
        counts: The number of n-grams of each order.
        order: The length of the longest n-grams.
    """

    def __init__(self, vocabulary: Vocabulary, trie: Trie) -> None:
        self.vocabulary = vocabulary
        self.trie = trie
        self.begin_label, self.end_label, self.unknown_label = vocabulary.markers
        self.counts = [len(level) for level in levels(trie) if level]
        self.order = len(self.counts)

    def __reduce__(self) -> tuple[Any, ...]:
        """The tables of words are quicker to make again than to send."""
        return NgramLM, (self.vocabulary, self.trie)

    def __repr__(self) -> str:
        return f"<NgramLM of order {self.order} with {sum(self.counts):,} n-grams>"

    @staticmethod
    @checked
    def load(path: Source, *, encoding: Encoding = "utf-8") -> "NgramLM":
        """Reads an ARPA file or one in the mapped format. Either may be gzipped.

        Args:
            path: A file's name, or a binary file object.
            encoding: That of an ARPA file. Bytes that do not fit it stay in their words as
                surrogate escapes, with a warning.

        Raises:
            ValueError: If the file is missing, damaged or cut off. The message names it.
        """
        with contextlib.closing(read_blocks(path)) as rest:
            first = next(rest, b"")
            blocks = itertools.chain([first], rest)
            if first.startswith(mapped.MAGIC):
                return NgramLM(*mapped.read_mapped(path, blocks))
            return NgramLM(*read_arpa(path, blocks, encoding))

    @staticmethod
    @checked
    def estimate(
        sentences: Any, order: Order = 3, *, prune: Thresholds | None = None, verbatim: Flag = False
    ) -> "NgramLM":
        """Makes a model with interpolated modified Kneser-Ney smoothing, as KenLM's lmplz does.

        Args:
            sentences: A text, a `pathlib.Path`, or any iterable of strings, of lists of words or of
                lists of integer labels. Strings are read as prose: they are split into sentences,
                lose their punctuation, and are put in lower case if they have both cases. Integer
                labels stay the model's labels.
            order: The length of the longest n-grams.
            prune: N-grams of two words or more that occur at most this many times are left out. A
                list gives a count for each order from 1 up, and its last serves for the higher
                ones.
            verbatim: Whether each line is a sentence and its fields are its words, just as they
                are.

        Raises:
            ValueError: If there are no words.
        """
        thresholds = prune or [0]
        thresholds = (thresholds + thresholds[-1:] * order)[:order]
        return NgramLM(*kneser_ney.estimate(read_corpus(sentences, verbatim), thresholds))

    @checked
    def save(self, path: Target, *, format: Literal["arpa", "mapped"] | None = None) -> None:
        """Writes the model. `load` reads either format.

        Args:
            path: A file's name, or a binary file object. A name that ends in .gz is gzipped.
            format: By default "arpa" if the name ends in .arpa or .arpa.gz, and otherwise "mapped".
        """
        name = str(path).lower()
        if format is None:
            format = "arpa" if name.endswith((".arpa", ".arpa.gz")) else "mapped"
        packs_itself = isinstance(path, Stream) and isinstance(path.file, gzip.GzipFile)
        is_gzipped = name.endswith(".gz") and not packs_itself
        with writing(path) as file:
            if format == "arpa":
                write_arpa(file, self.vocabulary, self.trie, is_gzipped)
            elif is_gzipped:
                with gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed:
                    mapped.write_mapped(cast(BinaryIO, packed), self.vocabulary, self.trie)
            else:
                mapped.write_mapped(file, self.vocabulary, self.trie)

    @checked
    def mix(self, other: AnyLM, weight: Share) -> "NgramLM":
        """A model that interpolates this one's probabilities with another's.

        It is exact for the n-grams that either lists, and the rest back off. A model gives nothing
        to a word that only the other has. This model's words keep their labels and letter case.

        Args:
            other: A model or its file.
            weight: The other's share, from 0 to 1.
        """
        models = [(each.vocabulary, each.trie) for each in (self, other)]
        return NgramLM(*mixing.mix(models[0], models[1], weight))

    @functools.cached_property
    def words(self) -> dict[int, str]:
        """A dict from label to word."""
        return dict(enumerate(self.vocabulary.words()))

    @functools.cached_property
    def labels(self) -> dict[str, int]:
        """A dict from word to label."""
        return dict(zip(self.words.values(), self.words, strict=True))

    def __contains__(self, word: object) -> bool:
        return word in self.labels

    @functools.cached_property
    def finder(self) -> WordFinder:
        return WordFinder(self.labels)

    @property
    def unigram_scores(self) -> Array:
        """Each word's natural-log probability with no history, indexed by its label."""
        return self.trie.scores[FIRST_UNIGRAM : FIRST_UNIGRAM + self.counts[0]]

    def state_after(self, label: int) -> int:
        """The number by which the decoder knows the history that is just this word."""
        return states_after(tuple(self.trie), np.array([FIRST_UNIGRAM + label], INT32)).item()

    def label_of(self, word: str) -> int | None:
        """The word's label, or else that of the likeliest word that differs in case or form."""
        if word in self.labels:
            return self.labels[word]
        labels = [self.labels[match] for match in self.finder.find(word)]
        return max(labels, key=self.unigram_scores.item, default=None)

    def longest_words(self, text: str) -> list[str]:
        """Parts letters that have no spaces between them into the model's words, longest first."""
        parts = []
        while text:
            lengths = range(min(len(text), _LONGEST_UNSPACED_WORD), 0, -1)
            length = next((each for each in lengths if text[:each] in self), 1)
            parts.append(text[:length])
            text = text[length:]
        return parts

    def _words_in(self, field: str) -> list[str]:
        """What stands between two spaces is one word, unless the model knows only its parts."""
        if self.label_of(field) is not None:
            return [field]
        parts = []
        for part in spoken_parts(field):
            parts += self.longest_words(part) if all(map(is_unspaced, part)) else [part]
        knows_a_part = any(self.label_of(part) is not None for part in parts)
        return parts if knows_a_part or not parts else [field]

    @checked
    def score(self, words: Sentence) -> float:
        """A sentence's natural-log probability, between <s> and </s>. Unknown words are <unk>.

        Args:
            words: A list of words or of integer labels, or a string. In a string, a word that the
                model lacks is tried without its punctuation, and in parts where it has hyphens or
                its script has no spaces. Any word may be in another letter case than the model's.
        """
        if isinstance(words, str):
            words = [word for field in words.split() for word in self._words_in(field)]
        found = map(self.label_of, words)
        labels = [self.unknown_label if label is None else label for label in found]
        sentence = np.array([*labels, self.end_label], INT32)
        sentence[self.unigram_scores[sentence] == -np.inf] = self.unknown_label
        start = np.array([self.state_after(self.begin_label)], INT32)
        return float(score_words(tuple(self.trie), start, sentence).sum())

    @checked
    def graph(self, backoff: Label = FAILURE, *, calc_grad: Flag = False) -> Graph:
        """The model as a graph over word labels, with a node for each history and one that accepts.

        The end of a sentence is an epsilon arc.

        Args:
            backoff: The label of the back-off arcs. With the default, `failure`, `compose` gives
                every sentence its exact score. With `epsilon`, a sentence can also back off where it
                need not, and so scores too high. Any other label, which must be no word's, becomes
                their input.
            calc_grad: Pass True to train the model's weights.
        """
        if 0 <= backoff < self.counts[0]:
            problem = f"is the label of {self.words[backoff]!r}; use {len(self.words)}"
            raise ArgumentError(ValueError, problem, "backoff")
        return GraphBuilder(self.trie, self.vocabulary.markers).graph(backoff, calc_grad)
