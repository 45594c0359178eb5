"""The Viterbi recursion over a band of states, of which some take no frame."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import kernel, u32


class StateGraph(NamedTuple):
    """A graph whose states emit, as an HMM's do. No arc leads to an earlier state.

    An arc into a state that takes a frame comes from the step before. Any other comes from the same
    step, and so may not be a self-loop.
    """

    arc_bounds: Array  # int32. The arcs into state s are [arc_bounds[s], arc_bounds[s + 1]).
    arc_sources: Array  # int32
    arc_scores: Array  # float64
    columns: Array  # int32. For each state, where its score is in a step's row of scores.
    takes_frame: Array  # uint8, 0 or 1 for each state.


@kernel
def advance(
    graph: StateGraph,
    step_scores: Array,
    low: int,
    high: int,
    totals: Array,
    keeps_back_pointers: bool,
    back_pointers: Array,
) -> None:
    """Moves the `totals` of states [low, high) on by one step for each row of `step_scores`.

    `totals` has two rows: the first is read and written, the second is scratch, and both must be
    -inf below `low`. `back_pointers[step, state - low]` gets the source of the best arc, which is
    the first of any that tie.
    """
    arc_bounds, arc_sources, arc_scores, columns, takes_frame = graph
    for step in range(len(step_scores)):
        current_row = (step + 1) % 2
        for state in range(u32(low), u32(high)):
            # The other row holds the step before.
            source_row = u32(current_row ^ takes_frame[state])
            best = -np.inf
            best_source = 0
            for arc in range(u32(arc_bounds[state]), u32(arc_bounds[state + 1])):
                total = totals[source_row, u32(arc_sources[arc])] + arc_scores[arc]
                best_source = arc_sources[arc] if total > best else best_source
                best = max(best, total)
            totals[current_row, state] = best + step_scores[step, u32(columns[state])]
            if keeps_back_pointers:
                back_pointers[step, state - low] = best_source
    if len(step_scores) % 2:
        for state in range(low, high):
            totals[0, state] = totals[1, state]


@kernel
def trace_back(back_pointers: Array, takes_frame: Array, low: int, state: int, path: Array) -> int:
    """Fills in the state of each step's frame, from the last state. Returns the one before them."""
    for step in range(len(back_pointers) - 1, -1, -1):
        while not takes_frame[state]:
            state = back_pointers[step, state - low]
        path[step] = state
        state = back_pointers[step, state - low]
    return state
