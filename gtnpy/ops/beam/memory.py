"""The records and arrays of a beam search.

A *hypothesis* is the best path so far into one state. The *active* ones have survived the last frame,
and the *candidates* are those that the frame in progress makes from them.

A search keeps either back-pointers, from which the best path is traced, or a lattice, which has a
node for each candidate and an arc for each move within the beam.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import empty_ints, filled_ints
from gtnpy.jit.decorators import routine
from gtnpy.ops.beam.interface import GAIN, STEP, STEP_FIELDS, Moves, Traits

# How a call of a search kernel ends: with its frames done; for want of room; or at a frame that no
# hypothesis gets through.
FINISHED, NEEDS_HYPOTHESES, NEEDS_BACK_POINTERS, NEEDS_ARCS, STUCK = range(5)

HISTOGRAM_BINS = 64

HYPOTHESIS = np.dtype(
    [
        *STEP_FIELDS,  # Of its last move.
        ("parent", np.int32),  # For a candidate: the row of the hypothesis that made that move.
        ("history", np.int32),  # Once active: its latest back-pointer, or its node in the lattice.
    ],
    align=True,
)

TOTALS = np.dtype(
    [
        ("score", np.float64),
        ("lm_score", np.float64),
        ("priority", np.float64),
        ("credit", np.float64),
        ("acoustic_score", np.float64),
    ],
    align=True,
)

# A path has one wherever its token changes or it puts out a label.
BACK_POINTER = np.dtype(
    [
        ("previous", np.int32),  # Always a lower number, or NOTHING.
        ("frame", np.int32),
        ("token", np.int32),
        ("label", np.int32),
        ("acoustic_score", np.float64),  # Of the path before this frame.
    ],
    align=True,
)

LATTICE_ARC = np.dtype(
    [
        *STEP_FIELDS,
        ("src", np.int32),
        ("dst", np.int32),
        ("frame", np.int32),
        ("score", np.float64),  # The move's gain, which leaves out the acoustic score.
        ("lm_score", np.float64),
        ("bonus", np.float64),
    ],
    align=True,
)

COUNTS = np.dtype(
    [
        ("frame", np.int64),  # The next one. Frame -1 brings in the start states.
        ("num_active", np.int64),
        ("num_back_pointers", np.int64),
        ("num_nodes", np.int64),
        ("num_arcs", np.int64),
    ],
    align=True,
)


class Options(NamedTuple):
    beam: float  # How far a hypothesis's priority may fall behind the best.
    max_active: int  # About how many hypotheses may survive a frame.
    keeps_lattice: bool


class Chunk(NamedTuple):
    """The frames for one call."""

    scores: Array  # Frames x tokens.
    shifts: Array  # What to take from each frame's scores.
    first_frame: int
    is_last: bool


class Memory(NamedTuple):
    """What lasts from call to call."""

    # Of HYPOTHESIS. The lower half is for the active ones, and the upper half for the candidates.
    # The size of a half, which is a power of two, is the search's *capacity*.
    hypotheses: Array
    totals: Array  # Of TOTALS, for each hypothesis.
    back_pointers: Array  # Of BACK_POINTER.
    arcs: Array  # Of LATTICE_ARC.
    counts: Array  # One COUNTS.


class Scratch(NamedTuple):
    """What lasts for one call. Candidates are numbered from 0, and rows are those of `hypotheses`."""

    moves: Moves
    table: Array  # A hash table from a state to its candidate's row. An empty slot holds 0.
    slots: Array  # Each candidate's slot in the table.
    survivors: Array  # The rows of the candidates that pruning leaves.
    ranked: Array  # The same, roughly from the best down.
    sort_keys: Array
    histogram: Array


class Progress(NamedTuple):
    """How far the frame in progress has come."""

    num_candidates: int
    num_arcs: int  # In the whole lattice.
    best: float  # The highest priority less doubt. The beam is measured from here.
    best_with_credit: float  # The highest priority plus credit.
    floor: float  # Enough candidates lie above this for the frame to need none below it.


@routine
def make_scratch(traits: Traits, capacity: int) -> Scratch:
    return Scratch(
        moves=Moves(np.empty(traits.max_moves, STEP), np.empty(traits.max_moves, GAIN)),
        table=filled_ints(2 * capacity, 0),
        slots=empty_ints(capacity),
        survivors=empty_ints(capacity),
        ranked=empty_ints(capacity),
        sort_keys=np.empty(traits.is_usable.size, np.int64),
        histogram=empty_ints(HISTOGRAM_BINS + 2),
    )
