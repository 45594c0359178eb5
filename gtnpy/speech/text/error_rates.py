"""Counting a decoder's mistakes."""

import numpy as np

from gtnpy.arguments import checked
from gtnpy.speech.lm.ngram import Words
from gtnpy.speech.text.spelling import folded


@checked
def word_errors(reference: Words, hypothesis: Words) -> int:
    """The fewest words to substitute, insert or delete to make one text the other, in any case."""
    numbers: dict[str, int] = {}
    wanted, found = (
        [numbers.setdefault(folded(w), len(numbers)) for w in each]
        for each in (reference, hypothesis)
    )
    columns, row = np.array(found), np.arange(len(found) + 1)
    places = row.copy()
    for count, word in enumerate(wanted, 1):
        row = np.append(count, np.minimum(row[:-1] + (columns != word), row[1:] + 1))
        row = np.minimum.accumulate(row - places) + places  # Insertions, which run along the row.
    return int(row[-1])
