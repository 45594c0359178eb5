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
    num_arcs = int(lengths.sum())
    ends = lengths.cumsum()
    first_arcs = ends - lengths
    last_arcs = ends - 1

    # The last arc of a cycle returns to node 0, and each of the others enters a new node.
    enters_new_node = np.ones(num_arcs, bool)
    enters_new_node[last_arcs] = False
    arcs = np.empty((4, num_arcs), np.int32)
    arcs[DST] = enters_new_node.cumsum()
    arcs[DST, last_arcs] = 0
    arcs[SRC] = np.roll(arcs[DST], 1)
    arcs[ILABEL] = np.fromiter(itertools.chain.from_iterable(spellings), np.int32, num_arcs)
    arcs[OLABEL] = EPSILON
    arcs[OLABEL, first_arcs] = labels
    weights = np.zeros(num_arcs, np.float32)
    with np.errstate(over="ignore"):
        weights[first_arcs] = scores
    node_flags = np.zeros(1 + num_arcs - len(spellings), np.uint8)
    node_flags[0] = START | ACCEPT
    return leaf(Topology(arcs, node_flags), weights, calc_grad=False)
