"""Giving wildcards their speech.

Wildcards all score alike, so the search finds only where a row of them starts and ends. The greedy
path's words and pauses then divide the row's frames, and show which wildcards nobody says.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.speech.alignment.greedy import GreedyPath, Spikes
from gtnpy.speech.alignment.mismatch import may_be_silent
from gtnpy.speech.alignment.runs import Run, find_runs, moved_apart, widened
from gtnpy.speech.alignment.states import ANYTHING, FILLER, NO_WORDS, TranscriptStates
from gtnpy.speech.text.letters import is_unspaced, without_outer_punctuation
from gtnpy.speech.text.words import Word, is_tag

# The most that a character of a number or a sign may stand for: in words, or in tokens where the
# model's words cannot be counted.
_WORDS_FOR_A_CHARACTER = 2
_TOKENS_FOR_A_CHARACTER = 8


class _Row(NamedTuple):
    """Wildcard words with no other word between them."""

    words: range
    runs: list[Run]  # Of those that the search gave any frames. There is one at least.

    @property
    def frames(self) -> range:
        return range(self.runs[0].start, self.runs[-1].end)


def _rows(runs: Sequence[Run], states: TranscriptStates) -> Iterator[_Row]:
    wildcard_runs = {run.words.start: run for run in runs if run.label == ANYTHING}
    if not wildcard_runs:
        return
    # A word that may be a wildcard is none if the path spells it.
    possible = {word for each in states.stretches if each.wildcard for word in each.words}
    spelt = {word for run in runs if run.label != ANYTHING for word in run.words}
    wildcards = possible - spelt
    for is_wildcard, group in itertools.groupby(range(len(states.words)), wildcards.__contains__):
        words = list(group)
        own_runs = [wildcard_runs[word] for word in words if word in wildcard_runs]
        if is_wildcard and own_runs:
            yield _Row(range(words[0], words[-1] + 1), own_runs)


def with_guesses_marked(runs: list[Run], states: TranscriptStates) -> list[Run]:
    """The edges between the wildcards of a row are guesses."""
    guesses = {run for row in _rows(runs, states) if len(row.words) > 1 for run in row.runs}
    if not guesses:
        return runs
    return [run._replace(is_guess=True) if run in guesses else run for run in runs]


def _size(word: Word) -> int:
    return len(without_outer_punctuation(word.text)) or 1


def _word_starts(spikes: Spikes) -> Array:
    """The indexes of the spikes that begin a word, but for the first spike."""
    return np.flatnonzero(spikes.begins_word[1:]) + 1


def _first_spikes(spikes: Spikes, sizes: Sequence[int]) -> list[int]:
    """Where each word starts: so that it gets about its share by size, and after a pause."""
    candidates = _word_starts(spikes)
    if len(candidates) < len(sizes) - 1:
        candidates = np.arange(1, len(spikes.starts))
    pauses = np.minimum(spikes.pauses(), 1)
    firsts = [0]
    for index, size in enumerate(sizes[:-1]):
        first = firsts[-1]
        fair_share = (len(spikes.starts) - first) * size / sum(sizes[index:])
        needed_later = len(sizes) - 2 - index
        ends = candidates[candidates.searchsorted(first, "right") : len(candidates) - needed_later]
        misfits = np.abs(np.log((ends - first) / fair_share))
        costs = misfits - pauses[ends - 1] / 2
        firsts.append(int(ends[costs.argmin()]))
    return firsts


def _divided(row: range, words: Sequence[Word], room: range, spikes: Spikes) -> list[Run] | None:
    """A run for each word of a row, or None if there are too few spikes or frames.

    Beside other wildcards, a tag gets one frame.
    """
    sharing = [word for word in row if not is_tag(words[word].text)] or list(row)
    if len(spikes.starts) < len(sharing) or len(room) < len(row):
        return None
    sizes = [_size(words[word]) for word in sharing]
    edges = itertools.pairwise([*_first_spikes(spikes, sizes), len(spikes.starts)])
    shares = {
        word: range(spikes.starts[first], spikes.ends[stop - 1])
        for word, (first, stop) in zip(sharing, edges, strict=True)
    }
    spans = []
    tags_before = sharing[0] - row.start
    reached = spikes.starts[0] - tags_before
    for word in row:
        span = shares.get(word, range(reached, reached + 1))
        spans.append(span)
        reached = span.stop
    return [
        Run(span.start, span.stop, ANYTHING, range(word, word + 1), is_guess=True)
        for word, span in zip(row, moved_apart(spans, room), strict=True)
    ]


def _is_stranded(row: range, words: Sequence[Word], spoken: set[int]) -> bool:
    """Whether the words beside it in its sentence are unspoken, which leaves no sign that it is."""
    neighbours = set()
    if not words[row.start].starts_sentence:
        neighbours.add(row.start - 1)
    if row.stop < len(words) and not words[row.stop].starts_sentence:
        neighbours.add(row.stop)
    return bool(neighbours) and neighbours.isdisjoint(spoken)


def _leans_forward(row: range, words: Sequence[Word], spoken: set[int]) -> bool:
    """Whether it belongs with the word after it, more than with the one before."""
    if row.stop not in spoken:
        return False
    if row.start - 1 not in spoken:
        return True
    return words[row.start].starts_sentence and not words[row.stop].starts_sentence


def _believable(frames: range, row: Sequence[Word], greedy: GreedyPath, keeps_end: bool) -> range:
    """The frames, cut at a pause if they hold more speech than the row's words could stand for."""
    if any(map(may_be_silent, row)):
        return frames
    text = greedy.text(frames.start, frames.stop)
    has_words = greedy.tokens.has_boundaries and not any(map(is_unspaced, text))
    rate = _WORDS_FOR_A_CHARACTER if has_words else _TOKENS_FOR_A_CHARACTER
    most_words = rate * (sum(map(_size, row)) + 1)
    spikes = greedy.spikes.within(frames.start, frames.stop)
    cuts = _word_starts(spikes)
    if len(cuts) < most_words:
        return frames
    if keeps_end:
        cuts = cuts[::-1]
    cuts = cuts[:most_words]
    pauses = spikes.starts[cuts] - spikes.ends[cuts - 1]
    cut = cuts[pauses.argmax()]
    if keeps_end:
        return range(spikes.starts[cut], frames.stop)
    return range(frames.start, spikes.ends[cut - 1])


def _settled(
    row: _Row, words: Sequence[Word], greedy: GreedyPath, spoken: set[int], is_taken: Array
) -> list[Run]:
    """The runs of those of a row's words that are spoken."""
    if _is_stranded(row.words, words, spoken):
        return []
    has_several = len(row.words) > 1
    keeps_end = _leans_forward(row.words, words, spoken)
    frames = _believable(row.frames, words[row.words.start : row.words.stop], greedy, keeps_end)
    if has_several or frames != row.frames:
        room = widened(frames, is_taken, len(row.words))
        spikes = greedy.spikes.within(frames.start, frames.stop)
        divided = _divided(row.words, words, room, spikes)
        if divided is not None:
            return divided
    kept = []
    for run in row.runs:
        has_speech = len(greedy.spikes.within(run.start, run.end).starts) > 0
        if has_speech or may_be_silent(words[run.words.start]):
            kept.append(run._replace(is_guess=has_several))
    return kept


def _covered(runs: Iterable[Run], num_frames: int) -> Array:
    is_covered = np.zeros(num_frames, bool)
    for run in runs:
        is_covered[run.start : run.end] = True
    return is_covered


def _fillers(is_filled: Array) -> list[Run]:
    return [
        Run(start, end, FILLER, NO_WORDS) for start, end, filled in find_runs(is_filled) if filled
    ]


def with_wildcards_settled(
    runs: list[Run], states: TranscriptStates, greedy: GreedyPath
) -> list[Run]:
    """Divides each row's speech at word boundaries, and drops the wildcards that nobody says.

    The frames that wildcards give up go to fillers, so any speech in them is unmatched.
    """
    rows = list(_rows(runs, states))
    if not rows:
        return runs
    num_frames = len(greedy.best_tokens)
    spoken = {word for run in runs for word in run.words}
    is_taken = _covered((run for run in runs if run.words or run.label == FILLER), num_frames)
    is_used = _covered(runs, num_frames)
    is_in_row = np.zeros(num_frames, bool)
    settled = []
    for row in rows:
        is_in_row[row.frames.start : row.frames.stop] = True
        for run in _settled(row, states.words, greedy, spoken, is_taken):
            is_taken[run.start : run.end] = True
            is_in_row[run.start : run.end] = True
            settled.append(run)
    for run in runs:
        if run.label != FILLER and not is_in_row[run.start : run.end].any():
            settled.append(run)
    fillers = _fillers((is_used | is_in_row) & ~_covered(settled, num_frames))
    return sorted(settled + fillers, key=lambda run: run.start)
