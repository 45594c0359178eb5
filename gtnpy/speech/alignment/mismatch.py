"""The ways round a transcript's faults, and what each costs.

Between two words a path may switch away from the text, skip words, spend frames on a filler, and
switch back. Costs are in natural logarithms. They are high enough that a true text is followed even
where the model hears it badly. `benchmarks/alignment.py` measures both sides of that.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.speech.alignment.greedy import GreedyPath
from gtnpy.speech.alignment.states import FILLER, JUNCTION, SWITCH, States, TranscriptStates
from gtnpy.speech.text.spelling import Spelling, Stretch
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.words import WILDCARD, Word, is_tag


class _SkipCosts(NamedTuple):
    run: float
    token: float


# Skipped words cost the less of these. A few words that the model missed are likely to have been
# said, but were each word of a long run as dear, it would rather be forced on to any speech nearby.
_SKIP_COSTS = (_SkipCosts(run=10.0, token=6.0), _SkipCosts(run=70.0, token=3.5))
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


def _fewest_tokens(spelling: Spelling) -> int:
    counts = {0: 0}
    for arc in spelling.arcs:
        count = counts[arc.start] + 1
        if count < counts.get(arc.end, count + 1):
            counts[arc.end] = count
    return min(counts[end] for end in spelling.ends)


def _size(stretch: Stretch, tokens: Tokens) -> int:
    count = min(map(_fewest_tokens, stretch.spellings), default=1)
    return count + (tokens.delimiter is not None)


class LenientStates(TranscriptStates):
    """The transcript's states, with a way round each word and a filler in each gap."""

    def __init__(self, words: Sequence[Word], stretches: Sequence[Stretch], tokens: Tokens) -> None:
        # In the gap before: where a path has just left the text, and where it is skipping words.
        self._left: States = []
        self._skipping: States = []
        self.sizes = [_size(stretch, tokens) for stretch in stretches]
        self.skip_costs = [_SKIP_COSTS[-1].token * size for size in self.sizes]
        super().__init__(words, stretches, tokens)

    def add_gap(self, index: int, ends: States) -> States:
        ready = super().add_gap(index, ends)
        switch_cost = 0.0 if self._is_between_sentences(index) else _INSIDE_SENTENCE_COST
        if index:
            self._add_skips(self.sizes[index - 1])
        self._left = [self.add(SWITCH, dict.fromkeys(ready + ends), -switch_cost)]
        filler = self.add(FILLER, self._left + self._skipping, -_FILLER_COST)
        back = self.add(SWITCH, [*self._skipping, filler], -switch_cost)
        return [*ready, back]

    def add_stretch(self, stretch: Stretch, after: States) -> States:
        ends = super().add_stretch(stretch, after)
        if stretch.wildcard and not may_be_silent(self.words[stretch.words.start]):
            # Nothing tells how it sounds, so only a lack of speech can show that it was not said.
            return [self.add(JUNCTION, after), *ends]
        return ends

    def _add_skips(self, size: int) -> None:
        """The ways round the stretch before, which has `size` tokens: one for each kind of run."""
        before = self._skipping
        self._skipping = []
        for kind, costs in enumerate(_SKIP_COSTS):
            cost = costs.token * size
            self._skipping.append(self.add(JUNCTION, before[kind : kind + 1], -cost))
            self.also_after(self._left, -cost - costs.run)

    def _is_between_sentences(self, index: int) -> bool:
        if index == len(self.stretches):
            return True
        return self.words[self.stretches[index].words.start].starts_sentence


def filler_scores(greedy: GreedyPath) -> Array:
    scores = greedy.frames.scores
    silence = scores[:, greedy.blank]
    if greedy.tokens.delimiter is not None:
        silence = np.maximum(silence, scores[:, greedy.tokens.delimiter])
    return np.maximum(greedy.best_scores - _FILLER_FRAME_COST, silence)


def switch_scores(greedy: GreedyPath) -> Array:
    """For a switch before each frame, and after the last. Mismatches mostly start and end in pauses."""
    spikes = greedy.spikes
    costs = np.zeros(len(spikes.starts) + 1)  # Before each sound.
    costs[1:-1] = _NO_PAUSE_COST * np.maximum(1 - spikes.pauses() / _FULL_PAUSE, 0)
    costs[1:-1] += _INSIDE_WORD_COST * ~spikes.begins_word[1:]
    times = np.arange(len(greedy.best_tokens) + 1)
    begun = spikes.starts.searchsorted(times)
    ended = spikes.ends.searchsorted(times, "right")
    return -np.where(begun > ended, _NO_PAUSE_COST + _INSIDE_WORD_COST, costs[begun])
