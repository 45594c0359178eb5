"""Counting a decoder's mistakes."""

import unicodedata

import numpy as np

from gtnpy.core.arguments import checked
from gtnpy.speech.text.letters import caseless, is_turkic
from gtnpy.speech.text.words import Word, Words


def _numbered(reference: list[Word], hypothesis: list[Word]) -> list[list[int]]:
    """The same number for words that differ only in letter case or in how they are stored."""
    texts = [[word.text.replace(" ", "") for word in words] for words in (reference, hypothesis)]
    dotless = is_turkic(unicodedata.normalize("NFC", "".join(texts[0] + texts[1])))
    numbers: dict[str, int] = {}
    return [
        [numbers.setdefault(caseless(word, dotless).casefold(), len(numbers)) for word in words]
        for words in texts
    ]


@checked
def word_errors(reference: Words, hypothesis: Words) -> int:
    """The fewest words to substitute, insert or delete to make one text the other, in any case.

    In a script without spaces, each letter counts as a word.
    """
    wanted, found = _numbered(reference, hypothesis)
    columns = np.array(found)
    places = np.arange(len(found) + 1)
    row = places
    for count, word in enumerate(wanted, 1):
        row = np.append(count, np.minimum(row[:-1] + (columns != word), row[1:] + 1))
        row = np.minimum.accumulate(row - places) + places  # Insertions, which run along the row.
    return int(row[-1])
