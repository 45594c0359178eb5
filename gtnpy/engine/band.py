"""Banded Viterbi: the best path among those that stay in a moving band of states.

Steps are searched in blocks, and the caller places each block's band from the scores so far. Time
therefore grows with the width of the band, where that of `viterbi.py` grows with the whole graph:
on an hour of speech it takes 0.8 s against 8 s.

Only a checkpoint of scores is kept for each block, and the traceback runs the block again to get
its back-pointers.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.engine.kernels.band import StateGraph, advance, trace_back

__all__ = ["BandScores", "StateGraph", "Steps", "best_path"]

_UNUSED_BACK_POINTERS = np.empty((0, 0), np.int32)


class Steps(NamedTuple):
    """The scores to search, which are asked for a block at a time so that they need not all exist."""

    total: int
    block_length: int
    scores: Callable[[range], Array]  # A C-contiguous float64 row for each step of a block.


class BandScores(NamedTuple):
    """The score of the best path into each state of a band."""

    states: range
    totals: Array

    def moved_to(self, states: range) -> "BandScores":
        """For a band that starts no earlier. No path reaches the states that are new."""
        kept = self.totals[states.start - self.states.start : states.stop - self.states.start]
        totals = np.full(len(states), -np.inf)
        totals[: len(kept)] = kept
        return BandScores(states, totals)


class _Block(NamedTuple):
    steps: range
    checkpoint: BandScores  # Before the first step.


class _Search:
    def __init__(self, graph: StateGraph, steps: Steps) -> None:
        self.graph = graph
        self.steps = steps
        self.num_states = len(graph.columns)
        self.totals = np.full((2, self.num_states), -np.inf)

    def run(self, block: _Block, high: int, back_pointers: Array | None = None) -> BandScores:
        """The scores after a block, of the states of its band that are below `high`."""
        low = block.checkpoint.states.start
        keeps_back_pointers = back_pointers is not None
        if back_pointers is None:
            back_pointers = _UNUSED_BACK_POINTERS
        step_scores = self.steps.scores(block.steps)
        self.totals[0, low:high] = block.checkpoint.totals[: high - low]
        advance(self.graph, step_scores, low, high, self.totals, keeps_back_pointers, back_pointers)
        after = BandScores(range(low, high), self.totals[0, low:high].copy())
        self.totals[:, low:high] = -np.inf
        return after

    def forward(self, next_band: Callable[[BandScores], range]) -> tuple[list[_Block], BandScores]:
        """The blocks, and the scores after the last step."""
        blocks = []
        scores = BandScores(range(1), np.zeros(1))
        for first in range(0, self.steps.total, self.steps.block_length):
            last = min(first + self.steps.block_length, self.steps.total)
            band = next_band(scores)
            if last == self.steps.total:
                band = range(band.start, self.num_states)
            block = _Block(range(first, last), scores.moved_to(band))
            blocks.append(block)
            scores = self.run(block, band.stop)
        return blocks, scores

    def backward(self, blocks: list[_Block], state: int) -> Array:
        """The state of each step's frame, on the best path that ends in `state`."""
        path = np.empty(self.steps.total, np.int32)
        for block in reversed(blocks):
            low = block.checkpoint.states.start
            high = state + 1  # No arc leads back, so no later state is on the path.
            back_pointers = np.empty((len(block.steps), high - low), np.int32)
            self.run(block, high, back_pointers)
            part = path[block.steps.start : block.steps.stop]
            state = trace_back(back_pointers, self.graph.takes_frame, low, state, part)
        return path


def best_path(
    graph: StateGraph,
    accepting: Sequence[int],
    steps: Steps,
    next_band: Callable[[BandScores], range],
) -> Array | None:
    """The state that takes each step's frame, from state 0 to the best of `accepting`.

    `next_band` gives the states to search in a block, from the scores before it. They must be the
    graph's, and start no earlier than the band before. The last band is extended to the last state.
    The result is None if the best score is not finite.
    """
    search = _Search(graph, steps)
    blocks, scores = search.forward(next_band)
    final_totals = {
        state: scores.totals[state - scores.states.start]
        for state in accepting
        if state in scores.states
    }
    last_state = max(final_totals, key=final_totals.__getitem__, default=None)
    if last_state is None or not np.isfinite(final_totals[last_state]):
        return None
    return search.backward(blocks, last_state)
