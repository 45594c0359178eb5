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
from gtnpy.speech.text.spelling import Stretch
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.words import WILDCARD, join_words

_GUESS = 0.5  # What a guessed span's confidence is multiplied by.


class Alignment(NamedTuple):
    """Where a text lies in a recording. `align` makes one.

    Attributes:
        score: The best path's log-probability.
        path: Its token for each frame.
        words: A `Span` for each word of the text, in order.
        tokens: A `Span` for each token that spells them.
        unmatched: The stretches of speech that the text lacks, each with what the model recognised
            there.
    """

    score: float
    path: list[int]
    words: list[Span]
    tokens: list[Span]
    unmatched: list[Span]


def extended(whole: Alignment, part: Alignment) -> Alignment:
    """With the alignment of the frames that follow. The lists of the whole grow in place."""
    offset = len(whole.path)
    whole.path.extend(part.path)
    for spans, more in zip(whole[2:], part[2:], strict=True):
        spans += [
            Span(span.text, span.start + offset, span.end + offset, *span[3:]) for span in more
        ]
    return whole._replace(score=whole.score + part.score)


def unspoken_runs(all_words: Sequence[Span]) -> list[Span]:
    """An empty span for each run of words that nobody says."""
    runs = []
    for spoken, group in itertools.groupby(all_words, lambda word: word.spoken):
        words = list(group)
        if not spoken:
            runs.append(words[0]._replace(text=join_words(words)))
    return runs


def _running_totals(values: Array) -> list[float]:
    """The sum of the values before each index, up to their number."""
    return [0, *values.cumsum().tolist()]


def _share(run: Run, word: int) -> range:
    """A word's frames of a token that may spell several. It gets one at least."""
    if len(run.words) == 1:
        return range(run.start, run.end)
    place = word - run.words.start
    length = run.end - run.start
    start = run.start + length * place // len(run.words)
    end = run.start + length * (place + 1) // len(run.words)
    return range(start, max(end, start + 1))


class _PathScores:
    """The token of each frame on a path, and the confidence of any part of it."""

    def __init__(self, runs: Sequence[Run], greedy: GreedyPath) -> None:
        num_frames = len(greedy.best_tokens)
        self.tokens = np.full(num_frames, greedy.blank)
        is_in_word = np.zeros(num_frames, bool)
        for start, end, label, words, _ in runs:
            if label >= 0:
                self.tokens[start:end] = label
            else:
                self.tokens[start:end] = greedy.best_tokens[start:end]
            is_in_word[start:end] = bool(words)
        scores = greedy.frames.scores[np.arange(num_frames), self.tokens]
        log_probabilities = scores - greedy.frames.shifts
        self._totals = _running_totals(log_probabilities)
        self.total = float(self._totals[-1])
        # Outside the words' tokens, only frames in which the path overrules the model count.
        # Blanks that agree with their frames say nothing of a word, and would only hide its faults.
        is_overruled = (scores < greedy.best_scores) & ~is_in_word
        self._overruled_totals = _running_totals(np.where(is_overruled, log_probabilities, 0))
        self._overruled_counts = _running_totals(is_overruled)

    def confidence(self, start: int, end: int) -> float:
        return confidence(self._totals[end] - self._totals[start], end - start)

    def word_confidence(self, runs: Sequence[Run], start: int, end: int) -> float:
        """From its tokens' frames, and from the others in [start, end) that the path overrules."""
        total = self._overruled_totals[end] - self._overruled_totals[start]
        count = int(self._overruled_counts[end] - self._overruled_counts[start])
        for run in runs:
            total += self._totals[run.end] - self._totals[run.start]
            count += run.end - run.start
        value = confidence(total, count)
        return value * _GUESS if runs[0].is_guess else value


def _token_spans(runs: Sequence[Run], tokens: Tokens, scores: _PathScores) -> list[Span]:
    spans = []
    for start, end, label, _, is_guess in runs:
        if label == FILLER:
            continue
        value = scores.confidence(start, end)
        if is_guess:
            value *= _GUESS
        if label == ANYTHING:
            spans.append(Span(WILDCARD, start, end, value, wildcard=True))
        else:
            spans.append(Span(tokens.symbols[label], start, end, value))
    return spans


def _unmatched_spans(runs: Sequence[Run], greedy: GreedyPath, scores: _PathScores) -> list[Span]:
    """The speech in each filler that has any, without the silence round it."""
    spans = []
    for run in runs:
        if run.label != FILLER:
            continue
        spikes = greedy.spikes.within(run.start, run.end)
        if len(spikes.starts):
            start = int(spikes.starts[0])
            end = int(spikes.ends[-1])
            spans.append(Span(greedy.text(start, end), start, end, scores.confidence(start, end)))
    return spans


def _runs_by_word(runs: Sequence[Run], num_words: int) -> list[list[Run]]:
    by_word: list[list[Run]] = [[] for _ in range(num_words)]
    for run in runs:
        for word in run.words:
            by_word[word].append(run)
    return by_word


def _word_frames(
    runs_by_word: list[list[Run]],
    stretches: Sequence[Stretch],
    unmatched: Sequence[Span],
    num_frames: int,
) -> dict[int, range]:
    """For each spoken word. Words that share a token take the blanks beside it if they must."""
    frames = {
        word: range(_share(runs[0], word).start, _share(runs[-1], word).stop)
        for word, runs in enumerate(runs_by_word)
        if runs
    }
    spelt_together = [stretch.words for stretch in stretches if len(stretch.words) > 1]
    if not spelt_together:
        return frames
    is_taken = np.zeros(num_frames, bool)
    for span in frames.values():
        is_taken[span.start : span.stop] = True
    for speech in unmatched:
        is_taken[speech.start : speech.end] = True
    for words in spelt_together:
        if not all(word in frames for word in words):
            continue
        spans = [frames[word] for word in words]
        room = widened(range(spans[0].start, spans[-1].stop), is_taken, len(words))
        for word, span in zip(words, moved_apart(spans, room), strict=True):
            frames[word] = span
            is_taken[span.start : span.stop] = True
    return frames


def _word_spans(
    runs: Sequence[Run], states: TranscriptStates, unmatched: Sequence[Span], scores: _PathScores
) -> list[Span]:
    num_frames = len(scores.tokens)
    runs_by_word = _runs_by_word(runs, len(states.words))
    frames = _word_frames(runs_by_word, states.stretches, unmatched, num_frames)
    starts = [span.start for span in frames.values()] + [num_frames]
    next_starts = dict(zip(frames, starts[1:], strict=True))
    unspelt = {word for each in states.stretches if not each.spellings for word in each.words}
    spans = []
    previous_end = 0
    for index, word in enumerate(states.words):
        own_runs = runs_by_word[index]
        is_wildcard = index in unspelt
        if own_runs:
            start = frames[index].start
            end = frames[index].stop
            # The gaps on both sides count, since they hold any speech that the word fails to cover.
            value = scores.word_confidence(
                own_runs, min(previous_end, start), max(next_starts[index], end)
            )
            is_wildcard = is_wildcard or own_runs[0].label == ANYTHING
        else:
            start = previous_end
            end = previous_end
            value = 0.0
        spans.append(Span(word.text, start, end, value, is_wildcard, bool(own_runs), word.joined))
        previous_end = end
    return spans


def read_alignment(runs: Sequence[Run], states: TranscriptStates, greedy: GreedyPath) -> Alignment:
    scores = _PathScores(runs, greedy)
    unmatched = _unmatched_spans(runs, greedy, scores)
    columns = np.where(scores.tokens == greedy.blank, greedy.frames.silent, scores.tokens)
    return Alignment(
        score=scores.total,
        path=columns.tolist(),
        words=_word_spans(runs, states, unmatched, scores),
        tokens=_token_spans(runs, states.tokens, scores),
        unmatched=unmatched,
    )
