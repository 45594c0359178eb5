"""An alignment, and how its spans and their confidences are read from a path."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.speech.alignment.greedy import GreedyPath
from gtnpy.speech.alignment.runs import Run, moved_apart, widened
from gtnpy.speech.alignment.states import ANYTHING, FILLER, TranscriptStates
from gtnpy.speech.spans import Span, confidence
from gtnpy.speech.text.words import WILDCARD, join_words

_GUESS = 0.5  # What a guessed span's confidence is multiplied by.


class Alignment(NamedTuple):
    """The best path's log-probability, its token for each frame, and its words' and tokens' spans.

    `unmatched` has the stretches of speech that the text lacks, each with what the model heard.
    """

    score: float
    path: list[int]
    words: list[Span]
    tokens: list[Span]
    unmatched: list[Span]


def unspoken_runs(alignment: Alignment) -> list[Span]:
    """An empty span for each run of words that nobody says."""
    runs = []
    for spoken, group in itertools.groupby(alignment.words, lambda word: word.spoken):
        words = list(group)
        if not spoken:
            runs.append(words[0]._replace(text=join_words(words)))
    return runs


def _running_total(values: Array) -> list[float]:
    return [0, *values.cumsum().tolist()]


def _share(run: Run, word: int) -> range:
    """A word's frames of a token that may spell several. It gets one at least."""
    if len(run.words) == 1:
        return range(run.start, run.end)
    place = word - run.words.start
    start = run.start + (run.end - run.start) * place // len(run.words)
    end = run.start + (run.end - run.start) * (place + 1) // len(run.words)
    return range(start, max(end, start + 1))


class _Reader:
    def __init__(self, runs: Sequence[Run], states: TranscriptStates, greedy: GreedyPath) -> None:
        self.runs = runs
        self.states = states
        self.greedy = greedy
        self.path = np.full(len(greedy.best_tokens), greedy.blank)
        self.own_runs: list[list[Run]] = [[] for _ in states.words]
        is_in_word = np.zeros(len(self.path), bool)
        for run in runs:
            frames = slice(run.start, run.end)
            self.path[frames] = run.label if run.label >= 0 else greedy.best_tokens[frames]
            is_in_word[frames] = bool(run.words)
            for word in run.words:
                self.own_runs[word].append(run)
        scores = greedy.frames.scores[np.arange(len(self.path)), self.path]
        log_probabilities = scores - greedy.frames.shifts
        self.totals = _running_total(log_probabilities)
        # Blanks that agree with their frames say nothing of a word, and would only hide its faults.
        is_overruled = (scores < greedy.best_scores) & ~is_in_word
        self.overruled_totals = _running_total(np.where(is_overruled, log_probabilities, 0))
        self.overruled_counts = _running_total(is_overruled)

    def total(self, start: int, end: int) -> float:
        return self.totals[end] - self.totals[start]

    def token_span(self, run: Run) -> Span:
        is_wildcard = run.label == ANYTHING
        text = WILDCARD if is_wildcard else self.states.tokens[run.label]
        value = confidence(self.total(run.start, run.end), run.end - run.start)
        return Span(text, run.start, run.end, value * (_GUESS if run.is_guess else 1), is_wildcard)

    def unmatched(self) -> list[Span]:
        spans = []
        for run in self.runs:
            if run.label != FILLER:
                continue
            spikes = self.greedy.spikes.within(run.start, run.end)
            if len(spikes.starts):
                start = int(spikes.starts[0])
                end = int(spikes.ends[-1])
                value = confidence(self.total(start, end), end - start)
                spans.append(Span(self.greedy.text(start, end), start, end, value))
        return spans

    def word_frames(self, unmatched: Sequence[Span]) -> dict[int, range]:
        """For each spoken word. Words that share a token take the blanks beside it if they must."""
        frames = {
            word: range(_share(runs[0], word).start, _share(runs[-1], word).stop)
            for word, runs in enumerate(self.own_runs)
            if runs
        }
        shared = [each.words for each in self.states.stretches if len(each.words) > 1]
        if not shared:
            return frames
        is_taken = np.zeros(len(self.path), bool)
        for span in [*frames.values(), *(range(each.start, each.end) for each in unmatched)]:
            is_taken[span.start : span.stop] = True
        for words in shared:
            if not all(word in frames for word in words):
                continue
            spans = [frames[word] for word in words]
            room = widened(range(spans[0].start, spans[-1].stop), is_taken, len(words))
            for word, span in zip(words, moved_apart(spans, room), strict=True):
                frames[word] = span
                is_taken[span.start : span.stop] = True
        return frames

    def word_confidence(self, runs: Sequence[Run], start: int, end: int) -> float:
        """From its tokens' frames, and from the others in [start, end) that the path overrules."""
        total = self.overruled_totals[end] - self.overruled_totals[start]
        count = int(self.overruled_counts[end] - self.overruled_counts[start])
        for run in runs:
            total += self.total(run.start, run.end)
            count += run.end - run.start
        return confidence(total, count) * (_GUESS if runs[0].is_guess else 1)

    def word_spans(self, unmatched: Sequence[Span]) -> list[Span]:
        frames = self.word_frames(unmatched)
        next_starts = [*(span.start for span in frames.values()), len(self.path)][1:]
        limits = dict(zip(frames, next_starts, strict=True))
        spans = []
        reached = 0
        for index, word in enumerate(self.states.words):
            runs = self.own_runs[index]
            if not runs:
                spans.append(
                    Span(word.text, reached, reached, 0.0, spoken=False, joined=word.joined)
                )
                continue
            own = frames[index]
            value = self.word_confidence(
                runs, min(reached, own.start), max(limits[index], own.stop)
            )
            is_wildcard = runs[0].label == ANYTHING
            spans.append(
                Span(word.text, own.start, own.stop, value, is_wildcard, True, word.joined)
            )
            reached = own.stop
        for stretch in self.states.stretches:
            if not stretch.spellings:
                for index in stretch.words:
                    spans[index] = spans[index]._replace(wildcard=True)
        return spans


def read_alignment(runs: Sequence[Run], states: TranscriptStates, greedy: GreedyPath) -> Alignment:
    reader = _Reader(runs, states, greedy)
    unmatched = reader.unmatched()
    columns = np.where(reader.path == greedy.blank, greedy.frames.silent, reader.path)
    return Alignment(
        score=float(reader.totals[-1]),
        path=columns.tolist(),
        words=reader.word_spans(unmatched),
        tokens=[reader.token_span(run) for run in runs if run.label != FILLER],
        unmatched=unmatched,
    )
