"""The ways round a transcript's faults, and what each costs.

Between two words a path may switch away from the text, skip words, spend frames on a filler, and
switch back. Costs are in natural logarithms. They are high enough that a true text is followed even
where the model hears it badly. `benchmarks/alignment.py` measures both sides of that.
"""

from collections.abc import Sequence

import numpy as np

from gtnpy.kernels.jit import Array
from gtnpy.speech.alignment.heard import Heard
from gtnpy.speech.alignment.states import FILLER, JUNCTION, SWITCH, States, TranscriptStates
from gtnpy.speech.text.spelling import Spelling, Stretch
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.words import WILDCARD, Word, is_tag

_SKIP_COST = 10.0  # For a run of unspoken words,
_SKIPPED_TOKEN_COST = 2.0  # and for each of their tokens.
_FILLER_COST = 20.0  # For a stretch of unmatched speech,
_FILLER_FRAME_COST = 3.0  # and for each of its frames that is not silent.
# A switch costs more for each of these that holds.
_INSIDE_SENTENCE_COST = 10.0
_NO_PAUSE_COST = 10.0
_INSIDE_WORD_COST = 10.0
_FULL_PAUSE = 1.0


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


class LenientStates(TranscriptStates):
    """The transcript's states, with a way round each word and a filler in each gap."""

    def __init__(self, words: Sequence[Word], stretches: Sequence[Stretch], tokens: Tokens) -> None:
        # In the gap before: where a path has just left the text, and where it is skipping words.
        self._left: States = []
        self._skipping: States = []
        super().__init__(words, stretches, tokens)

    def add_gap(self, index: int, ends: States) -> States:
        ready = super().add_gap(index, ends)
        switch_cost = 0.0 if self._is_between_sentences(index) else _INSIDE_SENTENCE_COST
        if index:
            cost = self._skip_cost(self.stretches[index - 1])
            skipping = self.add(JUNCTION, self._skipping, -cost)
            self.also_after(self._left, -cost - _SKIP_COST)
            self._skipping = [skipping]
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

    def _is_between_sentences(self, index: int) -> bool:
        if index == len(self.stretches):
            return True
        return self.words[self.stretches[index].words.start].starts_sentence

    def _skip_cost(self, stretch: Stretch) -> float:
        count = min(map(_fewest_tokens, stretch.spellings), default=1)
        return _SKIPPED_TOKEN_COST * (count + (self.tokens.delimiter is not None))


def filler_scores(heard: Heard) -> Array:
    scores = heard.frames.scores
    silence = scores[:, heard.blank]
    if heard.tokens.delimiter is not None:
        silence = np.maximum(silence, scores[:, heard.tokens.delimiter])
    return np.maximum(heard.tops - _FILLER_FRAME_COST, silence)


def switch_scores(heard: Heard) -> Array:
    """For a switch before each frame, and after the last. Mismatches mostly start and end in pauses."""
    sounds = heard.sounds
    costs = np.zeros(len(sounds.starts) + 1)  # Before each sound.
    costs[1:-1] = _NO_PAUSE_COST * np.maximum(1 - sounds.pauses() / _FULL_PAUSE, 0)
    costs[1:-1] += _INSIDE_WORD_COST * ~sounds.begins_word[1:]
    times = np.arange(len(heard.best) + 1)
    begun = sounds.starts.searchsorted(times)
    ended = sounds.ends.searchsorted(times, "right")
    return -np.where(begun > ended, _NO_PAUSE_COST + _INSIDE_WORD_COST, costs[begun])
