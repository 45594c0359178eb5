"""What passes between the beam search and a model.

A model is a function that fills in `moves` with `put_move`, and returns how many there are:

    list_moves(model, hypothesis, kind, frame, cutoff, moves) -> int

`model` is its own data, and `hypothesis` has the fields of a State. It may leave out a move whose
acoustic score, gain, look-ahead and credit add up to less than `cutoff`, as that would be pruned.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import i64, inline

Record: TypeAlias = Any  # An element of a structured array. Writing to it changes the array.

NOTHING = -1  # No token, label or back-pointer.

# The kinds of move: those that consume a frame, and those that end the utterance.
# The search makes INITIAL moves itself, to bring in the start states.
EMITTING, FINAL, INITIAL = range(3)


class State(NamedTuple):
    """All that decides a path's future. Of two hypotheses in one state, only the better goes on."""

    lm_state: int
    node: int  # In the trie of words.
    last_token: int
    hotword_state: int


class Gain(NamedTuple):
    """What a move adds to a path, apart from the acoustic score, and how the path then ranks.

    Hypotheses compete by *priority*, which is their score plus the look-ahead. The last three fields
    decide only what is pruned, and never enter a score.
    """

    score: float
    lm_score: float  # The language model's part of `score`, before it is weighted.
    bonus: float  # The part of `score` that another language model would leave as it is.
    look_ahead: float  # An estimate of what the new state is bound to add later.
    # A share of a bonus that is not won yet. It can save this hypothesis, but prunes no other.
    credit: float
    # A part of the priority that will probably be lost. It prunes no other hypothesis either.
    doubt: float


# A move's new state, the token that it consumes, and the label that it puts out.
STEP_FIELDS = [(name, np.int32) for name in (*State._fields, "token", "label")]
STEP = np.dtype(STEP_FIELDS, align=True)
GAIN = np.dtype([(name, np.float64) for name in Gain._fields], align=True)


class Moves(NamedTuple):
    """The moves from one hypothesis."""

    steps: Array  # Of STEP.
    gains: Array  # Of GAIN.


class Frame(NamedTuple):
    scores: Array  # Each token's acoustic score, and then a vector's worth of -inf.
    likely_tokens: Array  # Best first, and ending with NOTHING.


class Traits(NamedTuple):
    """What the search must know of a model."""

    max_moves: int  # From one state.
    is_usable: Array  # For each token, whether it may be among a frame's likely tokens.
    min_token_beam: float  # A token this near a frame's best is likely, even beyond the beam.


@inline
def put_move(moves: Moves, count: int, state: State, token: int, label: int, gain: Gain) -> int:
    """Adds a move to the `count` that there are, and returns the new count."""
    step = moves.steps[count]
    step.lm_state = state.lm_state
    step.node = state.node
    step.last_token = state.last_token
    step.hotword_state = state.hotword_state
    step.token = token
    step.label = label

    stored = moves.gains[count]
    stored.score = gain.score
    stored.lm_score = gain.lm_score
    stored.bonus = gain.bonus
    stored.look_ahead = gain.look_ahead
    stored.credit = gain.credit
    stored.doubt = gain.doubt
    return count + 1


@inline
def copy_step(source: Record, target: Record) -> None:
    """Copies the STEP_FIELDS, which moves, hypotheses and a lattice's arcs all have."""
    target.lm_state = source.lm_state
    target.node = source.node
    target.last_token = source.last_token
    target.hotword_state = source.hotword_state
    target.token = source.token
    target.label = source.label


@inline
def is_same_state(first: Record, second: Record) -> bool:
    # Unlike `and`, `&` makes no branches for the processor to mispredict.
    return (
        (first.lm_state == second.lm_state)
        & (first.node == second.node)
        & (first.last_token == second.last_token)
        & (first.hotword_state == second.hotword_state)
    )


@inline
def hash_state(state: Record) -> int:
    code = (i64(state.lm_state) * 0x9E3779B1 + state.node) * 0x2545F491
    code += state.last_token * 0x85EBCA6B + state.hotword_state * 0xC2B2AE35
    return code >> 20 ^ code
