"""Finding the words in a search's lattice of states.

A node that a labelled arc enters is a *boundary* between words. Each path from one boundary to the
next is a word, of which only the best alignment is kept. So the paths are passed along as *steps*, and
two merge if they began at one boundary and have spelt the same.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import empty_ints, filled_ints, mix
from gtnpy.jit.decorators import inline, kernel
from gtnpy.ops.beam.interface import NOTHING, Record
from gtnpy.speech.decoding import token_roles as roles

NO_LETTERS = 0  # The spelling of a word that has none yet.
OUT_OF_ROOM = -1
_MOST_STEPS_A_NODE = 64

STEP = np.dtype(
    [
        ("boundary", np.int32),
        ("previous", np.int32),  # Or NOTHING, for the step that begins a word.
        ("arc", np.int32),  # The last so far, or NOTHING at the start.
        ("ends_word", np.bool_),
        ("spelling", np.uint64),  # A hash of its symbols.
        ("score", np.float64),  # From the start of the lattice.
    ],
    align=True,
)

WORD_TOTALS = np.dtype(
    [
        ("start", np.int64),  # These two count only the tokens that write letters.
        ("end", np.int64),
        ("acoustic_score", np.float64),
        ("lm_score", np.float64),
        ("bonus", np.float64),
        ("score", np.float64),
    ],
    align=True,
)


class StateLattice(NamedTuple):
    """Node 0 starts, and the last accepts. Arcs lead to higher nodes, and are sorted by those."""

    arcs: Array  # Of LATTICE_ARC.
    acoustic_scores: Array
    slack: Array  # For each node, the least score from the start that is still within the beam.
    token_rows: Array
    symbols: Array


@inline
def _spelt(lattice: StateLattice, spelling: np.uint64, token: int) -> np.uint64:
    rows = lattice.token_rows
    if token != NOTHING and rows[token, roles.KIND] == roles.LETTERS:
        for i in range(rows[token, roles.FIRST_SYMBOL], rows[token + 1, roles.FIRST_SYMBOL]):
            spelling = mix(spelling + np.uint64(lattice.symbols[i] + 1))
    return spelling


@inline
def _fill(
    step: Record, boundary: int, previous: int, arc: int, spelling: np.uint64, score: float
) -> None:
    step.boundary = boundary
    step.previous = previous
    step.arc = arc
    step.ends_word = False
    step.spelling = spelling
    step.score = score


@inline
def _rival(steps: Array, first: int, count: int, boundary: int, spelling: np.uint64) -> int:
    """The node's step that a new one must beat, or else `count`."""
    worst = count
    for place in range(first, count):
        if steps[place].boundary == boundary and steps[place].spelling == spelling:
            return place
        if worst == count or steps[place].score < steps[worst].score:
            worst = place
    return worst if count - first >= _MOST_STEPS_A_NODE else count


@inline
def _go_on(
    lattice: StateLattice, steps: Array, first: int, count: int, origin: int, number: int
) -> int:
    """Passes a step along an arc inside a word, to the node whose steps begin at `first`."""
    arc = lattice.arcs[number]
    before = steps[origin]
    score = before.score + arc.score + lattice.acoustic_scores[number]
    if score < lattice.slack[arc.dst]:
        return count
    spelling = before.spelling
    if before.arc == NOTHING or lattice.arcs[before.arc].token != arc.token:
        spelling = _spelt(lattice, spelling, arc.token)
    place = _rival(steps, first, count, before.boundary, spelling)
    if place == count or score > steps[place].score:
        _fill(steps[place], before.boundary, origin, number, spelling, score)
    return max(count, place + 1)


@inline
def _end_word(lattice: StateLattice, steps: Array, count: int, origin: int, number: int) -> int:
    arc = lattice.arcs[number]
    before = steps[origin]
    score = before.score + arc.score + lattice.acoustic_scores[number]
    if score < lattice.slack[arc.dst]:
        return count
    _fill(steps[count], before.boundary, origin, number, before.spelling, score)
    steps[count].ends_word = True
    return count + 1


@inline
def _begin_word(lattice: StateLattice, steps: Array, first_ending: int, count: int) -> int:
    """Adds the step that goes on from the best of the words that end at a node."""
    best = first_ending
    for place in range(first_ending, count):
        if steps[place].score > steps[best].score:
            best = place
    arc = lattice.arcs[steps[best].arc]
    spelling = _spelt(lattice, np.uint64(NO_LETTERS), arc.token)
    _fill(steps[count], arc.dst, NOTHING, steps[best].arc, spelling, steps[best].score)
    return count + 1


@kernel
def find_words(lattice: StateLattice, first_arcs: Array, steps: Array) -> int:
    """Fills in steps and counts them, or returns OUT_OF_ROOM. `first_arcs` groups arcs by node."""
    arcs = lattice.arcs
    num_nodes = lattice.slack.size
    firsts = filled_ints(num_nodes, 0)  # With the next, the range of each node's steps.
    ends = filled_ints(num_nodes, 1)
    _fill(steps[0], 0, NOTHING, NOTHING, np.uint64(NO_LETTERS), 0.0)
    count = 1
    for node in range(1, num_nodes):
        entering = range(first_arcs[node], first_arcs[node + 1])
        if count + (len(entering) + 1) * _MOST_STEPS_A_NODE + 1 > len(steps):
            return OUT_OF_ROOM
        is_last = node == num_nodes - 1
        first_ending = count
        for number in entering:
            if is_last or arcs[number].label != NOTHING:
                for origin in range(firsts[arcs[number].src], ends[arcs[number].src]):
                    count = _end_word(lattice, steps, count, origin, number)
        firsts[node] = count
        if count > first_ending:
            count = _begin_word(lattice, steps, first_ending, count)
        for number in entering:
            if not is_last and arcs[number].label == NOTHING:
                for origin in range(firsts[arcs[number].src], ends[arcs[number].src]):
                    count = _go_on(lattice, steps, firsts[node], count, origin, number)
        ends[node] = count
    return count


@kernel
def total_words(lattice: StateLattice, steps: Array, endings: Array) -> Array:
    """WORD_TOTALS for each step that ends a word.

    A word's label comes with the next word's first token. So that arc's gains are this word's, and
    its frame is the next word's.
    """
    totals = np.zeros(endings.size, WORD_TOTALS)
    for index in range(endings.size):
        word = totals[index]
        place = endings[index]
        while place != NOTHING and steps[place].arc != NOTHING:
            step = steps[place]
            arc = lattice.arcs[step.arc]
            if step.previous != NOTHING:
                word.score += arc.score
                word.lm_score += arc.lm_score
                word.bonus += arc.bonus
            if not step.ends_word:
                word.acoustic_score += lattice.acoustic_scores[step.arc]
                if lattice.token_rows[arc.token, roles.KIND] == roles.LETTERS:
                    word.start = arc.frame
                    word.end = max(word.end, arc.frame + 1)
            place = step.previous
        word.score += word.acoustic_score
    return totals


@kernel
def arcs_of_words(steps: Array, endings: Array, most_arcs: int) -> Array:
    """The arcs of words that follow one another, after any arc that enters the first."""
    path = empty_ints(most_arcs)
    first = path.size
    for index in range(endings.size - 1, -1, -1):
        place = endings[index]
        while place != NOTHING:
            step = steps[place]
            if step.previous != NOTHING or (index == 0 and step.arc != NOTHING):
                first -= 1
                path[first] = step.arc
            place = step.previous
    return path[first:]
