"""A transcript's CTC topology: the states that a path goes through as it spells the text.

The text is a row of stretches, which are mostly single words, with a gap before each and at the
end. The states are numbered in that order, so no arc leads back.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.speech.text.letters import is_unspaced, without_outer_punctuation
from gtnpy.speech.text.segmentation import Spelling
from gtnpy.speech.text.spelling import Stretch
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
    sources: Array
    targets: Array
    scores: Array


class _Arc(NamedTuple):
    source: int
    target: int
    score: float


def _ends_unspaced(word: Word) -> bool:
    letters = without_outer_punctuation(word.text)
    return bool(letters) and is_unspaced(letters[-1])


def _starts_unspaced(word: Word) -> bool:
    letters = without_outer_punctuation(word.text)
    return bool(letters) and is_unspaced(letters[0])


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
        # The arcs given to `add`. Those into one state are together, and share a score.
        self._sources: States = []
        self._source_counts: list[int] = []
        self._entry_scores: list[float] = []
        self._other_arcs: list[_Arc] = []

        ends = [self.add(self.blank, [])]
        for index, stretch in enumerate(stretches):
            after_gap = self.add_gap(index, ends)
            ends = self.add_stretch(stretch, after_gap)
            self.gaps.append(len(self.labels))
        self.accepting = self.add_gap(len(stretches), ends)

    def add(self, label: int, after: States, score: float = 0.0, words: range = NO_WORDS) -> int:
        """A new state, with an arc of this score from each of the states that it comes `after`."""
        state = len(self.labels)
        self.labels.append(label)
        self.state_words.append(words)
        self._sources += after
        self._source_counts.append(len(after))
        self._entry_scores.append(score)
        return state

    def add_arc(self, source: int, target: int, score: float) -> None:
        """One more way into a state, with a score of its own."""
        self._other_arcs.append(_Arc(source, target, score))

    def add_gap(self, index: int, ends: States) -> States:
        """Adds the delimiter before a stretch, and returns the states to go on from."""
        if self.tokens.delimiter is None:
            return ends
        parted = self._with_pause([self.add(self.tokens.delimiter, ends)])
        return parted if self._needs_delimiter(index) else parted + ends

    def add_stretch(self, stretch: Stretch, after: States) -> States:
        """Adds each way to say a stretch, and returns the states to go on from."""
        ends = []
        for spelling in stretch.spellings:
            ends += self._add_spelling(spelling, stretch.words.start, after)
        if stretch.wildcard:
            ends.append(self.add(ANYTHING, after, words=stretch.words))
        return self._with_pause(ends)

    def _with_pause(self, states: States) -> States:
        """These states, and a blank that may follow them."""
        return [*states, self.add(self.blank, states)]

    def _needs_delimiter(self, index: int) -> bool:
        if self.tokens.word_mark is not None or index in (0, len(self.stretches)):
            return False
        if self.stretches[index - 1].wildcard or self.stretches[index].wildcard:
            return False
        first = self.stretches[index].words.start
        word = self.words[first]
        return not (word.joined or _ends_unspaced(self.words[first - 1]) or _starts_unspaced(word))

    def _add_spelling(self, spelling: Spelling, first_word: int, after: States) -> States:
        """Adds a state for each of the spelling's arcs, and a blank at each place inside it."""
        entering: dict[int, States] = defaultdict(list)
        place = 0
        before = after
        for arc in spelling.arcs:
            if arc.start != place:
                place = arc.start
                before = self._with_pause(entering[place])
            words = range(first_word + arc.words.start, first_word + arc.words.stop)
            entering[arc.end].append(self.add(arc.token, before, arc.score, words))
        return [state for end in sorted(spelling.ends) for state in entering[end]]

    def _added_arcs(self) -> Arcs:
        counts = np.array(self._source_counts)
        sources = np.array(self._sources, np.int32)
        targets = np.arange(len(counts), dtype=np.int32).repeat(counts)
        scores = np.array(self._entry_scores).repeat(counts)
        if not self._other_arcs:
            return Arcs(sources, targets, scores)
        other_sources, other_targets, other_scores = zip(*self._other_arcs, strict=True)
        return Arcs(
            np.concatenate((sources, other_sources), dtype=np.int32),
            np.concatenate((targets, other_targets), dtype=np.int32),
            np.concatenate((scores, other_scores)),
        )

    def arcs(self) -> Arcs:
        """The arcs that were added, under CTC's two rules, in order of their targets.

        A state that takes frames may repeat, and the same token twice needs a blank between.
        """
        labels = np.array(self.labels)
        added = self._added_arcs()
        target_labels = labels[added.targets]
        is_allowed = (target_labels < 0) | (target_labels != labels[added.sources])
        loops = (labels >= FILLER).nonzero()[0]
        # A state's self-loop is its first arc, so that a tie goes to the path that entered earlier.
        sources = np.concatenate((loops, added.sources[is_allowed]), dtype=np.int32)
        targets = np.concatenate((loops, added.targets[is_allowed]), dtype=np.int32)
        scores = np.concatenate((np.zeros(len(loops)), added.scores[is_allowed]))
        order = targets.argsort(kind="stable")
        return Arcs(sources[order], targets[order], scores[order])
