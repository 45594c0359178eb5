"""Composing a word lattice with an n-gram model, so that each arc has one history."""

from typing import Any, NamedTuple

from gtnpy.core.constants import Array
from gtnpy.core.index import empty_ints, filled_ints, with_room
from gtnpy.jit.decorators import i64, inline, kernel
from gtnpy.jit.gil import interrupted
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.speech.decoding.trie import as_bits
from gtnpy.speech.lm.ngram_kernels import Trie, find, state_after

# The columns of the result, which has a row for each new arc. The score is a float.
NEW_SRC, NEW_DST, OLD_ARC, SCORE = range(4)
COLUMNS = 4


class Lookups(NamedTuple):
    """What the model reads on each arc: `labels[bounds[arc] : bounds[arc + 1]]`."""

    bounds: Array
    labels: Array  # NOTHING stands for a word that the model lacks.
    start_state: int
    state_after_unknown: int


@inline
def _read(trie: Trie, lookups: Lookups, state: int, arc: int) -> tuple[int, float]:
    total = 0.0
    for place in range(lookups.bounds[arc], lookups.bounds[arc + 1]):
        if lookups.labels[place] == NOTHING:
            state = lookups.state_after_unknown
        else:
            score, entry = find(trie, state, lookups.labels[place])
            state = state_after(trie, entry)
            total += score
    return state, total


@kernel
def expand(trie_fields: Any, lookups: Lookups, src: Array, dst: Array, most_arcs: int) -> Array:
    """The new arcs, end to end, until there are over `most_arcs`. The old ones are sorted by source.

    Each old node has a list of copies, one for each state. The accept node has only one.
    """
    trie = Trie(*trie_fields)
    accept = src[-1] + 1
    first_copies = filled_ints(accept + 1, NOTHING)
    next_copies = filled_ints(1, NOTHING)
    states = filled_ints(1, lookups.start_state)
    first_copies[0] = 0
    num_copies = 1
    result = empty_ints(COLUMNS * src.size)
    size = 0
    for arc in range(src.size):
        copy = first_copies[src[arc]]
        while copy != NOTHING:
            state, score = _read(trie, lookups, i64(states[copy]), arc)
            target = first_copies[dst[arc]]
            while target != NOTHING and dst[arc] != accept and states[target] != state:
                target = next_copies[target]
            if target == NOTHING:
                target = num_copies
                num_copies += 1
                states = with_room(states, num_copies)
                next_copies = with_room(next_copies, num_copies)
                states[target] = state
                next_copies[target] = first_copies[dst[arc]]
                first_copies[dst[arc]] = target

            result = with_room(result, size + COLUMNS)
            result[size + NEW_SRC] = copy
            result[size + NEW_DST] = target
            result[size + OLD_ARC] = arc
            result[size + SCORE] = as_bits(score)
            size += COLUMNS
            copy = next_copies[copy]
        if size > COLUMNS * most_arcs or (arc % 1024 == 0 and interrupted()):
            break
    return result[:size]
