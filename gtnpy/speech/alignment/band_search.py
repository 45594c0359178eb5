"""The best path through a transcript that may be wrong, in time that grows with the length alone.

The engine's banded Viterbi does the search. This module says what each state scores, keeps the band
round the best state so far, and tries a wider one if the search may have lost the text.
"""

import bisect
import math

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import Array
from gtnpy.engine import band
from gtnpy.speech.alignment.greedy import GreedyPath
from gtnpy.speech.alignment.mismatch import LenientStates, filler_scores, switch_scores
from gtnpy.speech.alignment.states import ANYTHING, FILLER, JUNCTION, SWITCH

# A band's reach is how many words it goes past the best state. It goes back as far as any state
# whose score is within the beam, which grows with the reach.
_FIRST_REACH = 64
_REACH_GROWTH = 4
_BEAM_FOR_A_WORD = 4.0
# A band stops growing at this many words times frames. A long passage with no anchor is not the text.
_MOST_WORD_FRAMES = 100_000_000

_NUM_OTHER_LABELS = -JUNCTION  # The labels that are no token run from JUNCTION up to -1.


class _StepScores:
    """Rows with a column for each label that is no token, and then for each token in the text.

    Step 0 has no frame. It starts the paths in the blank's state, and lets them go on to states
    that take no frame. Step t takes frame t - 1.
    """

    def __init__(self, labels: Array, greedy: GreedyPath) -> None:
        self._frames = greedy.frames.scores
        self.num_steps = len(self._frames) + 1
        self._tokens = np.unique(labels[labels >= 0])
        self._start_row = np.where(self._tokens == greedy.blank, 0, -np.inf)
        ranks = np.where(labels < 0, labels, self._tokens.searchsorted(labels))
        self.columns = (ranks + _NUM_OTHER_LABELS).astype(np.int32)

        # These labels are negative, so each counts its column from the end.
        self._others = np.full((self.num_steps, _NUM_OTHER_LABELS), -np.inf)
        self._others[:, JUNCTION] = 0
        self._others[:, SWITCH] = switch_scores(greedy)
        self._others[1:, FILLER] = filler_scores(greedy)
        self._others[1:, ANYTHING] = greedy.wildcard_scores()

    def rows(self, steps: range) -> Array:
        rows = np.empty((len(steps), _NUM_OTHER_LABELS + len(self._tokens)))
        rows[:, :_NUM_OTHER_LABELS] = self._others[steps.start : steps.stop]
        token_rows = rows[:, _NUM_OTHER_LABELS:]
        if steps.start == 0:
            token_rows[0] = self._start_row
            token_rows[1:] = self._frames[: steps.stop - 1, self._tokens]
        else:
            token_rows[:] = self._frames[steps.start - 1 : steps.stop - 1, self._tokens]
        return rows


def _state_graph(states: LenientStates, labels: Array, columns: Array) -> band.StateGraph:
    arcs = states.arcs()
    arc_bounds = arcs.targets.searchsorted(np.arange(len(labels) + 1, dtype=np.int32))
    return band.StateGraph(
        arc_bounds=arc_bounds.astype(np.int32),
        arc_sources=arcs.sources,
        arc_scores=arcs.scores,
        columns=columns,
        takes_frame=(labels >= FILLER).astype(np.uint8),
    )


class _Search:
    def __init__(self, states: LenientStates, greedy: GreedyPath) -> None:
        labels = np.array(states.labels)
        self._states = states
        self._scores = _StepScores(labels, greedy)
        self._graph = _state_graph(states, labels, self._scores.columns)
        # For each state, the cost of skipping all the text before it.
        states_per_gap = np.diff([*states.gaps, len(labels)])
        self._skip_cost_before = np.array([0, *states.skip_costs]).cumsum().repeat(states_per_gap)

    def _next_band(self, scores: band.BandScores, reach: int) -> range:
        """It starts with a gap, whose filler is a way on whatever the frames hold."""
        low = scores.states.start
        is_in_beam = scores.totals >= scores.totals.max() - _BEAM_FOR_A_WORD * reach
        rearmost = low + int(is_in_beam.argmax())
        # A path that has just skipped words scores low, but the others have those still to pay for.
        priorities = scores.totals + self._skip_cost_before[low : scores.states.stop]
        leader = low + int(priorities.argmax())

        gaps = self._states.gaps
        first_gap = bisect.bisect(gaps, rearmost) - 1
        last_gap = bisect.bisect(gaps, max(leader, rearmost)) + reach
        if last_gap < len(gaps):
            return range(gaps[first_gap], gaps[last_gap])
        return range(gaps[first_gap], len(self._states.labels))

    def path(self, reach: int) -> Array:
        """The state of each frame."""
        # Blocks of this length balance the memory of the checkpoints and of the back-pointers.
        block_length = math.isqrt(_FIRST_REACH * reach)
        path = band.best_path(
            self._graph,
            self._states.accepting,
            band.Steps(self._scores.num_steps, block_length, self._scores.rows),
            lambda scores: self._next_band(scores, reach),
        )
        if path is None:
            problem = "has scores so large that their sum overflows"
            raise ArgumentError(ValueError, problem, "emissions")
        return path[1:]


def _may_be_lost(states: LenientStates, path: Array, reach: int) -> bool:
    """Whether much of the text in a row was skipped, and there is speech that it could belong to."""
    visited = np.unique(path).tolist()
    if all(states.labels[state] not in (FILLER, ANYTHING) for state in visited):
        return False
    spoken = {word for state in visited for word in states.state_words[state]}
    # A lost search still matches a word here and there, so a match does not start the count again.
    excess_skipped = 0
    for stretch in states.stretches:
        if stretch.words.start in spoken:
            excess_skipped = max(excess_skipped - 1, 0)
        else:
            excess_skipped += 1
        if excess_skipped > reach // 2:
            return True
    return False


def lenient_path(states: LenientStates, greedy: GreedyPath) -> Array:
    """The state of each frame. There is always a path, if only through one filler."""
    search = _Search(states, greedy)
    reach = _FIRST_REACH
    path = search.path(reach)
    widest = min(len(states.stretches), _MOST_WORD_FRAMES // (len(path) + 1))
    while reach < widest and _may_be_lost(states, path, reach):
        reach *= _REACH_GROWTH
        path = search.path(reach)
    return path
