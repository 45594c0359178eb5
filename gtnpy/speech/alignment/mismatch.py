"""The ways round a transcript's faults, and what each costs.

Between two words a path may switch away from the text, skip words, spend frames on a filler, and
switch back. Costs are in natural logarithms. They are high enough that a true text is followed even
where the model scores it badly. `benchmarks/alignment.py` measures both sides of that.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.speech.alignment.greedy import GreedyPath
from gtnpy.speech.alignment.states import FILLER, JUNCTION, SWITCH, States, TranscriptStates
from gtnpy.speech.text.spelling import Stretch
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.words import WILDCARD, Word, is_tag


class _SkipCosts(NamedTuple):
    run: float  # For a run of skipped words,
    token: float  # and for each of its tokens.


# Skipped words cost the less of these. A few words that the model missed are likely to have been
# said, so they are dear. At that rate, a long run would be forced on to any speech nearby.
_SHORT_SKIP = _SkipCosts(run=10.0, token=6.0)
_LONG_SKIP = _SkipCosts(run=70.0, token=3.5)
_FILLER_COST = 20.0  # For a stretch of unmatched speech,
_FILLER_FRAME_COST = 1.5  # and for each of its frames that is not silent.
# A switch costs more for each of these that holds.
_INSIDE_SENTENCE_COST = 25.0
_NO_PAUSE_COST = 8.0
_INSIDE_WORD_COST = 4.0
_FULL_PAUSE = 1.5  # The silence, in words' times, at which none of its cost is left.


def may_be_silent(word: Word) -> bool:
    """Whether it is `*` or a tag, which unlike a number need not stand for speech."""
    return WILDCARD in word.text or is_tag(word.text)


def _num_tokens(stretch: Stretch, tokens: Tokens) -> int:
    """In its shortest spelling, with the delimiter. A wildcard counts as one token."""
    count = min([spelling.fewest_tokens for spelling in stretch.spellings], default=1)
    return count if tokens.delimiter is None else count + 1


class LenientStates(TranscriptStates):
    """The transcript's states, with a way round each word and a filler in each gap."""

    def __init__(self, words: Sequence[Word], stretches: Sequence[Stretch], tokens: Tokens) -> None:
        # Two kinds of state in the latest gap: where a path has just left the text, and where it is
        # in a short or a long skip. The first gap has none of the latter.
        self._leaving = 0
        self._skipping: dict[_SkipCosts, int] = {}
        self._token_counts = [_num_tokens(stretch, tokens) for stretch in stretches]
        self.skip_costs = [_LONG_SKIP.token * count for count in self._token_counts]
        super().__init__(words, stretches, tokens)

    def add_gap(self, index: int, ends: States) -> States:
        ready = super().add_gap(index, ends)
        switch_cost = 0.0 if self._is_between_sentences(index) else _INSIDE_SENTENCE_COST
        if index > 0:
            self._add_skips(self._token_counts[index - 1])
        skipping = list(self._skipping.values())
        in_text = list(dict.fromkeys(ready + ends))
        self._leaving = self.add(SWITCH, in_text, -switch_cost)
        filler = self.add(FILLER, [self._leaving, *skipping], -_FILLER_COST)
        returning = self.add(SWITCH, [*skipping, filler], -switch_cost)
        return [*ready, returning]

    def add_stretch(self, stretch: Stretch, after: States) -> States:
        ends = super().add_stretch(stretch, after)
        if stretch.wildcard and not may_be_silent(self.words[stretch.words.start]):
            # Nothing tells how it sounds, so only a lack of speech can show that it was not said.
            return [self.add(JUNCTION, after), *ends]
        return ends

    def _add_skips(self, num_tokens: int) -> None:
        """The ways round the stretch before, each of which extends a skip or begins one."""
        for costs in (_SHORT_SKIP, _LONG_SKIP):
            cost = costs.token * num_tokens
            extended = [self._skipping[costs]] if costs in self._skipping else []
            state = self.add(JUNCTION, extended, -cost)
            self.add_arc(self._leaving, state, -cost - costs.run)
            self._skipping[costs] = state

    def _is_between_sentences(self, index: int) -> bool:
        if index == len(self.stretches):
            return True
        return self.words[self.stretches[index].words.start].starts_sentence


def filler_scores(greedy: GreedyPath) -> Array:
    """For each frame: its best token at a cost, or silence for nothing."""
    scores = greedy.frames.scores
    silence = scores[:, greedy.blank]
    if greedy.tokens.delimiter is not None:
        silence = np.maximum(silence, scores[:, greedy.tokens.delimiter])
    return np.maximum(greedy.best_scores - _FILLER_FRAME_COST, silence)


def switch_scores(greedy: GreedyPath) -> Array:
    """For a switch before each frame, and after the last. Mismatches mostly start and end in pauses."""
    spikes = greedy.spikes
    costs_before = np.zeros(len(spikes.starts) + 1)  # Before each spike, and after the last.
    costs_between = costs_before[1:-1]
    costs_between += _NO_PAUSE_COST * np.maximum(1 - spikes.pauses() / _FULL_PAUSE, 0)
    costs_between[~spikes.begins_word[1:]] += _INSIDE_WORD_COST
    times = np.arange(len(greedy.best_tokens) + 1)
    num_begun = spikes.starts.searchsorted(times)
    num_ended = spikes.ends.searchsorted(times, "right")
    is_inside_spike = num_begun > num_ended
    return -np.where(is_inside_spike, _NO_PAUSE_COST + _INSIDE_WORD_COST, costs_before[num_begun])
