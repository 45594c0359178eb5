"""Counting a corpus's n-grams, one order after another."""

from typing import NamedTuple

from gtnpy.core.constants import Array
from gtnpy.core.index import at
from gtnpy.jit.decorators import kernel, u32

NO_NGRAM = -1


class Counted(NamedTuple):
    """The n-grams of one order, sorted. They refer to those of the order below by their ranks."""

    parents: Array  # Without the last word.
    suffixes: Array  # Without the first.
    counts: Array


@kernel
def count_runs(
    keys: Array, places: Array, ranks: Array, counted: Counted, new_ranks: Array
) -> None:
    """Counts the n-grams that begin at some places of the corpus, whose keys are sorted.

    `ranks` has the rank of the shorter n-gram that begins at each place. `new_ranks` gets the same for
    these, unless it is empty.
    """
    rank = -1
    for i in range(keys.size):
        place = places[i]
        if i == 0 or keys[i] != keys[i - 1]:
            rank += 1
            counted.parents[rank] = at(ranks, place)
            counted.suffixes[rank] = at(ranks, place + 1)
            counted.counts[rank] = 0
        counted.counts[rank] += 1
        if new_ranks.size:
            new_ranks[u32(place)] = rank
