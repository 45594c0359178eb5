"""A lexicon as a transducer from tokens to words."""

import itertools
from collections import Counter

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, EPSILON, ILABEL, OLABEL, SRC, START
from gtnpy.core.topology import Topology
from gtnpy.graph import Graph, leaf


def disambiguated(spellings: list[tuple[int, ...]], base: int) -> list[tuple[int, ...]]:
    """Those that repeat, or begin another, end in `base + 1`, `base + 2` and so on."""
    # Once sorted, whatever begins with a spelling comes right after it.
    pairs = itertools.pairwise(sorted(spellings))
    unclear = {first for first, second in pairs if second[: len(first)] == first}
    seen: Counter[tuple[int, ...]] = Counter()
    result = []
    for spelling in spellings:
        if spelling in unclear:
            seen[spelling] += 1
            spelling = (*spelling, base + seen[spelling])
        result.append(spelling)
    return result


def word_loop(spellings: list[tuple[int, ...]], labels: list[int], scores: list[float]) -> Graph:
    """A cycle through node 0 for each spelling, with its label and score on the first arc."""
    lengths = np.fromiter(map(len, spellings), np.int64, len(spellings))
    ends, size = lengths.cumsum(), int(lengths.sum())
    firsts, inner = ends - lengths, np.ones(size, bool)
    inner[ends - 1] = False
    arcs = np.empty((4, size), np.int32)
    arcs[DST] = inner.cumsum() * inner
    arcs[SRC] = np.roll(arcs[DST], 1)
    arcs[ILABEL] = np.fromiter(itertools.chain.from_iterable(spellings), np.int32, size)
    arcs[OLABEL] = EPSILON
    weights = np.zeros(size, np.float32)
    with np.errstate(over="ignore"):
        arcs[OLABEL, firsts], weights[firsts] = labels, scores
    marks = np.zeros(1 + size - len(spellings), np.uint8)
    marks[0] = START | ACCEPT
    return leaf(Topology(arcs, marks), weights, calc_grad=False)
