"""The Viterbi recursion over a band of states, of which some take no frame."""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import kernel, u32


@kernel
def advance(
    bounds: Array,
    sources: Array,
    arc_scores: Array,
    columns: Array,
    takes_frame: Array,
    table: Array,
    low: int,
    high: int,
    totals: Array,
    choices: Array,
) -> None:
    """Moves the `totals` of states [low, high) on by one step for each row of `table`.

    The arcs into a state are from `bounds[state]` to `bounds[state + 1]`, and its own score is in
    its column of the table. `totals` has two rows: the first is read and written, the second is
    scratch, and both must be -inf below `low`. If `choices` has rows, it gets each state's best
    source at each step.
    """
    for step in range(len(table)):
        now = (step + 1) % 2
        for state in range(u32(low), u32(high)):
            row = u32(now ^ takes_frame[state])
            best = -np.inf
            choice = 0
            for arc in range(u32(bounds[state]), u32(bounds[state + 1])):
                total = totals[row, u32(sources[arc])] + arc_scores[arc]
                choice = sources[arc] if total > best else choice
                best = max(best, total)
            totals[now, state] = best + table[step, u32(columns[state])]
            if len(choices):
                choices[step, state - low] = choice
    if len(table) % 2:
        for state in range(low, high):
            totals[0, state] = totals[1, state]


@kernel
def trace_back(choices: Array, takes_frame: Array, low: int, state: int, path: Array) -> int:
    """Fills in the state of each step's frame, from the last state. Returns the one before them."""
    for step in range(len(choices) - 1, -1, -1):
        while not takes_frame[state]:
            state = choices[step, state - low]
        path[step] = state
        state = choices[step, state - low]
    return state
