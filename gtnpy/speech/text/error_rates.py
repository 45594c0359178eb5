"""Counting a decoder's mistakes, as the Levenshtein distance between two lists of words."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gtnpy.core.arguments import checked
from gtnpy.speech.text.edit_kernels import count_edits
from gtnpy.speech.text.letters import caseless, is_turkic
from gtnpy.speech.text.spoken import spoken_words
from gtnpy.speech.text.words import Words


class ErrorCounts(NamedTuple):
    """The edits that turn a reference into a hypothesis. `error_counts` finds them.

    Attributes:
        substitutions: Words that were taken for others.
        insertions: Words that only the hypothesis has.
        deletions: Words that only the reference has.
        words: The length of the reference.
    """

    substitutions: int = 0
    insertions: int = 0
    deletions: int = 0
    words: int = 0

    @property
    def errors(self) -> int:
        """The number of edits of all three kinds."""
        return self.substitutions + self.insertions + self.deletions

    @property
    def rate(self) -> float:
        """The word error rate, as a fraction. It is NaN if the reference has no words."""
        return self.errors / self.words if self.words else float("nan")

    @staticmethod
    def total(counts: Iterable["ErrorCounts"]) -> "ErrorCounts":
        """The sum of the counts of several utterances."""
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


@checked
def word_errors(reference: Words, hypothesis: Words) -> int:
    """The fewest words to substitute, insert or delete to make two texts equal, ignoring case.

    Punctuation counts as part of its word. In a script without spaces, each letter counts as a word.
    """
    wanted = [word.text.replace(" ", "") for word in reference]
    found = [word.text.replace(" ", "") for word in hypothesis]
    return compare_words(wanted, found).errors


@checked
def error_counts(reference: Words, hypothesis: Words) -> ErrorCounts:
    """The substitutions, insertions and deletions of words, ignoring letter case and punctuation.

    A hyphen or a slash parts two words, and a tag such as [noise] is no word. In a script without
    spaces, each letter counts as a word.
    """
    return compare_words(spoken_words(reference), spoken_words(hypothesis))
