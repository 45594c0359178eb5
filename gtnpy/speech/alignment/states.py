"""The states that a path goes through as it spells a transcript, by CTC's rules."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.speech.text.letters import is_unspaced, without_outer_punctuation
from gtnpy.speech.text.spelling import Spelling, Stretch
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.words import Word

# The labels that are no token. A state with one of the first two takes no frame.
JUNCTION = -4
SWITCH = -3  # Where a path leaves the text or comes back to it.
FILLER = -2  # Speech that the text lacks.
ANYTHING = -1  # A wildcard's.

NO_WORDS = range(0)
States: TypeAlias = list[int]


class Arcs(NamedTuple):
    """In order of their targets. No arc leads to an earlier state."""

    sources: Array
    targets: Array
    scores: Array


def _is_unspaced(word: Word, place: int) -> bool:
    letters = without_outer_punctuation(word.text)
    return bool(letters) and is_unspaced(letters[place])


class TranscriptStates:
    """Each state has a label, and the words that it spells a part of. Paths start in state 0."""

    def __init__(self, words: Sequence[Word], stretches: Sequence[Stretch], tokens: Tokens) -> None:
        self.words = words
        self.stretches = stretches
        self.tokens = tokens
        self.blank = tokens.blank or 0
        self.labels: list[int] = []
        self.state_words: list[range] = []
        self.gaps: States = [0]  # The first state of each gap: before a stretch, or at the end.
        self._sources: States = []
        self._counts: list[int] = []
        self._scores: list[float] = []

        ends = [self.add(self.blank, [])]
        for index, stretch in enumerate(stretches):
            ends = self.add_stretch(stretch, self.add_gap(index, ends))
            self.gaps.append(len(self.labels))
        self.accepting = self.add_gap(len(stretches), ends)

    def add(
        self, label: int, after: Iterable[int], score: float = 0.0, words: range = NO_WORDS
    ) -> int:
        """A new state, which follows others at a cost. One that takes frames may repeat."""
        state = len(self.labels)
        self.labels.append(label)
        self.state_words.append(words)
        if label >= FILLER:
            self._sources.append(state)
            self._scores.append(0.0)
        self._counts.append(int(label >= FILLER))
        self.also_after(after, score)
        return state

    def also_after(self, states: Iterable[int], score: float) -> None:
        """More ways into the newest state. The same token twice needs a blank between."""
        label = self.labels[-1]
        for state in states:
            if label < 0 or self.labels[state] != label:
                self._sources.append(state)
                self._scores.append(score)
                self._counts[-1] += 1

    def add_gap(self, index: int, ends: States) -> States:
        """What comes before a stretch. Like the next method, it returns the states to go on from."""
        if self.tokens.delimiter is None:
            return ends
        parted = self._with_pause([self.add(self.tokens.delimiter, ends)])
        return parted if self._needs_delimiter(index) else parted + ends

    def add_stretch(self, stretch: Stretch, after: States) -> States:
        ends = []
        for spelling in stretch.spellings:
            ends += self._add_spelling(spelling, stretch.words.start, after)
        if stretch.wildcard:
            ends.append(self.add(ANYTHING, after, words=stretch.words))
        return self._with_pause(ends)

    def _with_pause(self, states: States) -> States:
        return [*states, self.add(self.blank, states)]

    def _needs_delimiter(self, index: int) -> bool:
        if self.tokens.word_mark is not None or index in (0, len(self.stretches)):
            return False
        if self.stretches[index - 1].wildcard or self.stretches[index].wildcard:
            return False
        first = self.stretches[index].words.start
        before, after = self.words[first - 1 : first + 1]
        return not (after.joined or _is_unspaced(before, -1) or _is_unspaced(after, 0))

    def _add_spelling(self, spelling: Spelling, first_word: int, after: States) -> States:
        entering: dict[int, States] = defaultdict(list)
        for place, arcs in itertools.groupby(spelling.arcs, lambda arc: arc.start):
            before = self._with_pause(entering[place]) if place else after
            for arc in arcs:
                words = range(first_word + arc.words.start, first_word + arc.words.stop)
                entering[arc.end].append(self.add(arc.token, before, arc.score, words))
        return [state for end in sorted(spelling.ends) for state in entering[end]]

    def arcs(self) -> Arcs:
        targets = np.arange(len(self.labels), dtype=np.int32).repeat(self._counts)
        return Arcs(np.array(self._sources, np.int32), targets, np.array(self._scores))
