"""Counting a decoder's mistakes, as the Levenshtein distance between two lists of words."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gtnpy.core.arguments import checked
from gtnpy.speech.text.edit_kernels import count_edits
from gtnpy.speech.text.letters import caseless, is_punctuation, is_turkic
from gtnpy.speech.text.words import Word, Words, parted_at_dashes


class ErrorCounts(NamedTuple):
    """The edits that turn a reference of so many `words` into a hypothesis."""

    substitutions: int = 0
    insertions: int = 0
    deletions: int = 0
    words: int = 0

    @property
    def errors(self) -> int:
        return self.substitutions + self.insertions + self.deletions

    @property
    def rate(self) -> float:
        """The word error rate, as a fraction. It is NaN if the reference has no words."""
        return self.errors / self.words if self.words else float("nan")

    @staticmethod
    def total(counts: Iterable["ErrorCounts"]) -> "ErrorCounts":
        return ErrorCounts(*map(sum, zip(*counts, strict=True)))


def _edits(wanted: Sequence[int], found: Sequence[int]) -> ErrorCounts:
    errors, insertions = count_edits(np.array(wanted, np.int64), np.array(found, np.int64))
    deletions = insertions + len(wanted) - len(found)
    return ErrorCounts(errors - insertions - deletions, insertions, deletions, len(wanted))


def edit_distance(wanted: Sequence[int], found: Sequence[int]) -> int:
    return _edits(wanted, found).errors


def compare_words(reference: list[str], hypothesis: list[str]) -> ErrorCounts:
    """Words are the same if they differ only in letter case or in how they are stored."""
    texts = reference + hypothesis
    dotless = is_turkic(unicodedata.normalize("NFC", "".join(texts)))
    by_key: dict[str, int] = {}
    numbers = [by_key.setdefault(caseless(text, dotless).casefold(), len(by_key)) for text in texts]
    return _edits(numbers[: len(reference)], numbers[len(reference) :])


def without_punctuation(words: list[Word]) -> list[str]:
    """A hyphen or a dash parts two words. An apostrophe stays only between letters."""
    bare = []
    for word in words:
        if word.text.isalpha():
            bare.append(word.text)
            continue
        for part in parted_at_dashes(word.text):
            letters = (each for each in part if caseless(each) == "'" or not is_punctuation(each))
            bare.append("".join(letters).replace(" ", "").strip("'\u2018\u2019"))
    return list(filter(None, bare))


@checked
def word_errors(reference: Words, hypothesis: Words) -> int:
    """The fewest words to substitute, insert or delete to make one text the other, in any case.

    Punctuation counts as part of its word. In a script without spaces, each letter counts as a word.
    """
    wanted = [word.text.replace(" ", "") for word in reference]
    found = [word.text.replace(" ", "") for word in hypothesis]
    return compare_words(wanted, found).errors


@checked
def error_counts(reference: Words, hypothesis: Words) -> ErrorCounts:
    """The substitutions, insertions and deletions of words, ignoring letter case and punctuation.

    A hyphen parts two words. In a script without spaces, each letter counts as a word.
    """
    return compare_words(without_punctuation(reference), without_punctuation(hypothesis))
