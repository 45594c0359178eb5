"""Counting a decoder's mistakes, as the Levenshtein distance between two lists of words."""

import unicodedata

import numpy as np

from gtnpy.core.arguments import checked
from gtnpy.speech.text.letters import caseless, is_turkic
from gtnpy.speech.text.words import Word, Words


def _numbered(reference: list[Word], hypothesis: list[Word]) -> tuple[list[int], list[int]]:
    """The same number for words that differ only in letter case or in how they are stored."""
    texts = [word.text.replace(" ", "") for word in reference + hypothesis]
    dotless = is_turkic(unicodedata.normalize("NFC", "".join(texts)))
    by_key: dict[str, int] = {}
    numbers = [by_key.setdefault(caseless(text, dotless).casefold(), len(by_key)) for text in texts]
    return numbers[: len(reference)], numbers[len(reference) :]


@checked
def word_errors(reference: Words, hypothesis: Words) -> int:
    """The fewest words to substitute, insert or delete to make one text the other, in any case.

    In a script without spaces, each letter counts as a word.
    """
    return edit_distance(*_numbered(reference, hypothesis))


def edit_distance(wanted: list[int], found: list[int]) -> int:
    found_array = np.array(found)
    lengths = np.arange(len(found) + 1)
    # The distance from the wanted words so far to each prefix of those found.
    distances = lengths
    for count, word in enumerate(wanted, 1):
        substituting = distances[:-1] + (found_array != word)
        deleting = distances[1:] + 1
        distances = np.append(count, np.minimum(substituting, deleting))
        # Each insertion moves one place along the row and costs 1.
        distances = np.minimum.accumulate(distances - lengths) + lengths
    return int(distances[-1])
