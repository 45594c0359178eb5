"""Following a word through a grammar, and telling whether a word's beginning can lead anywhere.

The grammar's arcs are labelled with the vocabulary's entries, which are numbered in order of
spelling. So those below a node of the trie are a range, and one search among a state's sorted arcs
tells whether it has any of them. A state's *members* are the states that epsilon arcs lead it to,
with itself.
"""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import i64, inline, kernel, u32
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.speech.decoding.model import Grammar
from gtnpy.speech.decoding.trie import PARENT, as_float
from gtnpy.speech.decoding.word_trie import FIRST_ENTRY, NEXT_ENTRY, NUM_ROOTS

# Columns of `states`. One more row ends the first two.
FIRST_ARC = 0
FIRST_MEMBER = 1
FAILURE_STATE = 2  # Or NOTHING.
FAILURE_WEIGHT = 3  # A float.
FINAL_WEIGHT = 4  # A float: that of the best way to acceptance, or -inf.
STATE_COLUMNS = 5

# Columns of `arcs`, and the first two of `members`.
STATE = 0  # Where it leads.
WEIGHT = 1  # A float.
ENTRY = 2

BEGIN, END = range(2)  # Columns of `below`.


@inline
def _first_arc_from(grammar: Grammar, state: int, entry: int) -> int:
    """The state's first arc with this entry or a later one, or else the end of its arcs."""
    low = i64(grammar.states[u32(state), FIRST_ARC])
    high = i64(grammar.states[u32(state + 1), FIRST_ARC])
    while low < high:
        middle = (low + high) >> 1
        if grammar.arcs[u32(middle), ENTRY] < entry:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _matching_arcs(grammar: Grammar, state: int, begin: int, end: int) -> tuple[int, int, float]:
    """Follows failure arcs to a state that has arcs for entries in this range.

    Returns the first of those arcs, the end of that state's arcs, and the failure arcs' weight.
    The first two are equal if there is none.
    """
    weight = 0.0
    while state != NOTHING:
        arc = _first_arc_from(grammar, state, begin)
        end_of_arcs = i64(grammar.states[u32(state + 1), FIRST_ARC])
        if arc < end_of_arcs and grammar.arcs[u32(arc), ENTRY] < end:
            return arc, end_of_arcs, weight
        weight += as_float(grammar.states[u32(state), FAILURE_WEIGHT])
        state = i64(grammar.states[u32(state), FAILURE_STATE])
    return 0, 0, weight


@inline
def allows_word_below(grammar: Grammar, state: int, node: int) -> bool:
    """Whether any word at or below a node of the trie can come next."""
    begin = grammar.below[u32(node), BEGIN]
    end = grammar.below[u32(node), END]
    for member in range(
        grammar.states[state, FIRST_MEMBER], grammar.states[state + 1, FIRST_MEMBER]
    ):
        arc, end_of_arcs, _ = _matching_arcs(
            grammar, i64(grammar.members[member, STATE]), begin, end
        )
        if arc < end_of_arcs:
            return True
    return False


@inline
def follow(grammar: Grammar, state: int, entry: int, choice: int) -> tuple[int, float]:
    """The state and the weight of one of the ways to read an entry. Past the last way, NOTHING."""
    for member in range(
        grammar.states[state, FIRST_MEMBER], grammar.states[state + 1, FIRST_MEMBER]
    ):
        origin = i64(grammar.members[member, STATE])
        first_arc, end_of_arcs, weight = _matching_arcs(grammar, origin, entry, entry + 1)
        weight += as_float(grammar.members[member, WEIGHT])
        for arc in range(first_arc, end_of_arcs):
            if grammar.arcs[arc, ENTRY] != entry:
                break
            if choice == 0:
                return i64(grammar.arcs[arc, STATE]), weight + as_float(grammar.arcs[arc, WEIGHT])
            choice -= 1
    return NOTHING, 0.0


@kernel
def entries_below(nodes: Array, entries: Array) -> Array:
    """`below`, for a trie whose entries were added in order of spelling."""
    below = np.empty((len(nodes), 2), np.int32)
    for node in range(len(nodes)):
        below[node, BEGIN] = len(entries)
        below[node, END] = 0
    for node in range(len(nodes) - 1, NUM_ROOTS - 1, -1):  # A child comes after its parent.
        entry = nodes[node, FIRST_ENTRY]
        while entry != NOTHING:
            below[node, BEGIN] = min(below[node, BEGIN], entry)
            below[node, END] = max(below[node, END], entry + 1)
            entry = entries[entry, NEXT_ENTRY]
        parent = nodes[node, PARENT]
        below[parent, BEGIN] = min(below[parent, BEGIN], below[node, BEGIN])
        below[parent, END] = max(below[parent, END], below[node, END])
    return below
