"""The sentences that a model is estimated from, as one array of labels."""

import collections
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.arguments import ArgumentError, as_ints, wrong_type
from gtnpy.core.constants import INT32, Array
from gtnpy.core.progress import progress_bar
from gtnpy.formats.fields import SEPARATORS
from gtnpy.formats.files import as_source, is_path, read_text
from gtnpy.formats.word_table import FieldNumbering
from gtnpy.speech.lm.vocabulary import BEGIN, END, UNKNOWN, Markers
from gtnpy.speech.text.prose import as_lines, read_prose

HIGHEST_LABEL = 10_000_000

_FIRST_WORDS = (UNKNOWN, BEGIN, END)
_FIRST_MARKERS = Markers(begin=1, end=2, unknown=0)
_SENTENCES_A_BATCH = 10_000
_FILE_NAME = re.compile(r"\S+\.(?:txt|gz)", re.IGNORECASE)
_HAS_SUFFIX_OR_FOLDER = re.compile(r"\A[^\n]{0,1000}[./\\]\w+\Z")
_SPACE_NAME = "<space>"


class Corpus(NamedTuple):
    labels: Array  # Each sentence between <s> and </s>.
    words: list[str]  # By label.
    markers: Markers
    keeps_labels: bool = False  # Whether the labels are the user's, so that unused ones must stay.


class _Numbering:
    """Numbers strings in order of first sight."""

    def __init__(self, first_strings: Iterable[str]) -> None:
        self.numbers: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        self.numbered(list(first_strings))

    def numbered(self, strings: list[str]) -> Array:
        return np.fromiter(map(self.numbers.__getitem__, strings), INT32, len(strings))


def _between_markers(labels: Array, markers: Markers) -> Array:
    """From labels in which either marker parts two sentences. Empty sentences are left out."""
    is_boundary = (labels == markers.begin) | (labels == markers.end)
    follows_boundary = np.append(True, is_boundary[:-1])[~is_boundary]
    words = labels[~is_boundary]
    if not len(words):
        raise ArgumentError(ValueError, "has no words", "sentences")
    starts = np.flatnonzero(follows_boundary)
    pairs = np.tile([markers.end, markers.begin], len(starts))
    return np.roll(np.insert(words, starts.repeat(2), pairs), -1)


def _batches(sentences: Iterator[Any]) -> Iterator[list[Any]]:
    return iter(lambda: list(itertools.islice(sentences, _SENTENCES_A_BATCH)), [])


def _refuse_mixture(sentence: Any, expected: str) -> ArgumentError:
    problem = f"must all be {expected}, like the first, but one is {sentence!r:.60}"
    return ArgumentError(TypeError, problem, "sentences")


def _checked_texts(batch: list[Any]) -> list[str]:
    for sentence in batch:
        if not isinstance(sentence, str):
            raise _refuse_mixture(sentence, "strings")
    return batch


def _joined(parts: Iterable[Array]) -> Array:
    arrays = [np.zeros(0, INT32)]
    with progress_bar("reading", None, " words") as bar:
        for part in parts:
            arrays.append(part)
            bar.update(len(part))
    return np.concatenate(arrays)


def _of_texts(texts: Iterator[Any], verbatim: bool) -> Corpus:
    fields = FieldNumbering()
    blocks = (as_lines(_checked_texts(batch), verbatim) for batch in _batches(texts))
    sequence = _joined(part for block in blocks for part in fields.labels(block))
    words = _Numbering(_FIRST_WORDS)
    if verbatim:
        named = [word.lower() if word.lower() in _FIRST_WORDS else word for word in fields.words()]
        labels = words.numbered([*named, END])[sequence]  # LINE_END, being -1, is last.
    else:
        labels = read_prose(fields.words(), sequence, words.numbered)
    return Corpus(_between_markers(labels, _FIRST_MARKERS), list(words.numbers), _FIRST_MARKERS)


def _as_field(word: Any) -> str:
    """ARPA could not hold a word with a space in it."""
    if not isinstance(word, str):
        raise _refuse_mixture(word, "lists of words")
    if word.lower() in _FIRST_WORDS:
        return word.lower()
    if word == " ":
        return _SPACE_NAME
    if not word or any(separator in word for separator in SEPARATORS):
        problem = f"has the word {word!r}, but a word cannot be empty or hold a space"
        raise ArgumentError(ValueError, problem, "sentences")
    return word


def _flattened(batch: list[Any]) -> list[str]:
    words: list[str] = []
    for sentence in batch:
        if isinstance(sentence, str) or not isinstance(sentence, Iterable):
            raise _refuse_mixture(sentence, "lists of words")
        words.extend(sentence)
        words.append(END)
    return words


def _of_words(sentences: Iterator[Any]) -> Corpus:
    given = _Numbering(_FIRST_WORDS)
    sequence = _joined(given.numbered(_flattened(batch)) for batch in _batches(sentences))
    words = _Numbering(_FIRST_WORDS)
    labels = words.numbered(list(map(_as_field, given.numbers))).take(sequence)
    return Corpus(_between_markers(labels, _FIRST_MARKERS), list(words.numbers), _FIRST_MARKERS)


def _of_labels(sentences: Iterator[Any]) -> Corpus:
    """Each label is the word of its digits. The markers come after the highest."""
    arrays = []
    for item, sentence in enumerate(sentences):
        try:
            arrays.append(as_ints(sentence))
        except ArgumentError as error:
            error.name = "sentences"
            raise error.at(item) from None
    labels = np.concatenate(arrays)
    count = int(labels.max()) + 1
    if count > HIGHEST_LABEL + 1:
        problem = f"has the label {count - 1}, but labels go up to {HIGHEST_LABEL:,}"
        raise ArgumentError(ValueError, problem, "sentences")
    markers = Markers(begin=count, end=count + 1, unknown=count + 2)
    labels = np.insert(labels, np.cumsum(list(map(len, arrays))), markers.end)
    words = [*map(str, range(count)), BEGIN, END, UNKNOWN]
    return Corpus(_between_markers(labels, markers), words, markers, keeps_labels=True)


def _refuse_file_name(text: str) -> None:
    """It would make a model of one or two words."""
    if _FILE_NAME.fullmatch(text) or (_HAS_SUFFIX_OR_FOLDER.search(text) and os.path.isfile(text)):
        problem = f"is read as text; to read the file {text!r}, pass pathlib.Path({text!r})"
        raise ArgumentError(ValueError, problem, "sentences")


def _as_sentences(value: Any) -> Iterator[Any]:
    if isinstance(value, str):
        return iter([value])
    if is_path(value):
        return iter([read_text(as_source(value))])
    if not isinstance(value, Iterable):
        error = wrong_type("a text, a path or an iterable of sentences", value)
        error.name = "sentences"
        raise error
    return iter(value)


def read_corpus(value: Any, verbatim: bool) -> Corpus:
    """The first sentence that is not empty tells what kind they all are."""
    sentences = _as_sentences(value)
    first = next((each for each in sentences if not hasattr(each, "__len__") or len(each)), "")
    sentences = itertools.chain([first], sentences)
    if isinstance(first, bytes | Mapping) or not hasattr(first, "__getitem__"):
        problem = f"must hold strings, or lists of words or labels, not {type(first).__name__}"
        raise ArgumentError(TypeError, problem, "sentences")
    if not isinstance(first, str):
        return _of_words(sentences) if isinstance(first[0], str) else _of_labels(sentences)
    if not isinstance(value, os.PathLike):
        _refuse_file_name(first)
    return _of_texts(sentences, verbatim)
