"""The best path through a transcript that may be wrong, in time that grows with the length alone.

Frames are searched in blocks, each over a band of states round the best so far. Only the totals at
the start of each block are kept, and going back computes its choices again. A search that may have
lost the text is repeated with a wider band.
"""

import bisect
import math
from typing import NamedTuple

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import Array
from gtnpy.engine.band_kernels import advance, trace_back
from gtnpy.speech.alignment.greedy import GreedyPath
from gtnpy.speech.alignment.mismatch import LenientStates, filler_scores, switch_scores
from gtnpy.speech.alignment.states import ANYTHING, FILLER, JUNCTION, SWITCH

_FIRST_REACH = 64  # How many words the band goes past the best state.
_BEAM_FOR_A_WORD = 4.0  # It goes back as far as any state within this times the reach of the best.
_NO_CHOICES = np.empty((0, 0), np.int32)


class _Block(NamedTuple):
    steps: slice
    low: int
    high: int
    totals: Array  # Of states [low, high), before the first step.


class _Search:
    """Step 0 starts the paths, and step t takes frame t - 1."""

    def __init__(self, states: LenientStates, greedy: GreedyPath) -> None:
        self.states = states
        self.scores = greedy.frames.scores
        labels = np.array(states.labels)
        arcs = states.arcs()
        self.takes_frame = (labels >= FILLER).astype(np.uint8)
        self.used_tokens = np.unique(labels[labels >= 0])
        # The table has a column for each of the labels below 0, and then for each token in use.
        columns = np.where(labels < 0, labels, self.used_tokens.searchsorted(labels)) - JUNCTION
        bounds = arcs.targets.searchsorted(np.arange(len(labels) + 1, dtype=np.int32))
        self.graph = (
            bounds.astype(np.int32),
            arcs.sources,
            arcs.scores,
            columns.astype(np.int32),
            self.takes_frame,
        )
        self.other_scores = np.full((len(self.scores) + 1, -JUNCTION), -np.inf)
        self.other_scores[:, JUNCTION] = 0
        self.other_scores[:, SWITCH] = switch_scores(greedy)
        self.other_scores[1:, FILLER] = filler_scores(greedy)
        self.other_scores[1:, ANYTHING] = greedy.wildcard_scores()
        # For each state, the cost of skipping all the text before it.
        self.paid = np.cumsum([0, *states.skip_costs]).repeat(np.diff([*states.gaps, len(labels)]))
        self.totals = np.full((2, len(labels)), -np.inf)

    def _table(self, steps: slice) -> Array:
        frames = self.scores[max(steps.start - 1, 0) : steps.stop - 1, self.used_tokens]
        if steps.start == 0:
            start = np.where(self.used_tokens == self.states.blank, 0, -np.inf)
            frames = np.vstack((start, frames))
        return np.ascontiguousarray(np.hstack((self.other_scores[steps], frames)))

    def _run(self, block: _Block, high: int, choices: Array) -> Array:
        """The totals of the states from the block's lowest up to `high`, after its steps."""
        band = slice(block.low, high)
        self.totals[0, band] = block.totals[: high - block.low]
        advance(*self.graph, self._table(block.steps), block.low, high, self.totals, choices)
        after = self.totals[0, band].copy()
        self.totals[:, band] = -np.inf
        return after

    def _band(self, low: int, totals: Array, reach: int) -> tuple[int, int]:
        """It starts with a gap, whose filler is a way on whatever the frames hold."""
        gaps = self.states.gaps
        last = low + int((totals >= totals.max() - _BEAM_FOR_A_WORD * reach).argmax())
        # A path that has just skipped words scores low, but the others have those still to pay for.
        leader = low + int((totals + self.paid[low : low + len(totals)]).argmax())
        furthest = bisect.bisect(gaps, max(leader, last)) + reach
        high = gaps[furthest] if furthest < len(gaps) else len(self.takes_frame)
        return gaps[bisect.bisect(gaps, last) - 1], high

    def _forward(self, reach: int) -> tuple[list[_Block], int]:
        """The blocks, and the best path's last state."""
        num_steps = len(self.other_scores)
        # Blocks of this length balance the memory of the totals and of the choices.
        length = math.isqrt(_FIRST_REACH * reach)
        blocks = []
        low = 0
        totals = np.zeros(1)
        for start in range(0, num_steps, length):
            steps = slice(start, min(start + length, num_steps))
            new_low, high = self._band(low, totals, reach)
            if steps.stop == num_steps:
                high = len(self.takes_frame)
            kept = totals[new_low - low : high - low]
            low = new_low
            totals = np.concatenate((kept, np.full(high - low - len(kept), -np.inf)))
            blocks.append(_Block(steps, low, high, totals))
            totals = self._run(blocks[-1], high, _NO_CHOICES)
        accepting = [state for state in self.states.accepting if state >= low]
        last = max(accepting, key=lambda state: totals[state - low])
        if not np.isfinite(totals[last - low]):
            raise ArgumentError(
                ValueError, "has scores so large that their sum overflows", "emissions"
            )
        return blocks, last

    def path(self, reach: int) -> Array:
        blocks, state = self._forward(reach)
        path = np.empty(len(self.other_scores), np.int32)
        for block in reversed(blocks):
            shape = block.steps.stop - block.steps.start, state + 1 - block.low
            choices = np.empty(shape, np.int32)
            self._run(block, state + 1, choices)
            state = trace_back(choices, self.takes_frame, block.low, state, path[block.steps])
        return path[1:]


def _may_be_lost(states: LenientStates, path: Array, reach: int) -> bool:
    """Whether much of the text in a row was skipped, and there is speech that it could belong to."""
    visited = np.unique(path).tolist()
    if all(states.labels[state] not in (FILLER, ANYTHING) for state in visited):
        return False
    spoken = {word for state in visited for word in states.state_words[state]}
    # A lost search still matches a word here and there.
    excess = 0
    for stretch in states.stretches:
        excess = max(excess + (-1 if stretch.words.start in spoken else 1), 0)
        if excess > reach // 2:
            return True
    return False


def lenient_path(states: LenientStates, greedy: GreedyPath) -> Array:
    """The state of each frame. There is always a path, if only through one filler."""
    search = _Search(states, greedy)
    reach = _FIRST_REACH
    path = search.path(reach)
    while reach < len(states.stretches) and _may_be_lost(states, path, reach):
        reach *= 4
        path = search.path(reach)
    return path
