"""Giving wildcards their speech. The search finds only where a row of them starts and ends."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.speech.alignment.greedy import GreedyPath, Spikes
from gtnpy.speech.alignment.mismatch import may_be_silent
from gtnpy.speech.alignment.runs import Run, moved_apart, widened
from gtnpy.speech.alignment.states import ANYTHING, FILLER, NO_WORDS, TranscriptStates
from gtnpy.speech.text.letters import is_unspaced, without_outer_punctuation
from gtnpy.speech.text.words import Word, is_tag

# The most that a character of a number or a sign may stand for: in words, or in tokens where the
# model's words cannot be counted.
_WORDS_FOR_A_CHARACTER = 2
_TOKENS_FOR_A_CHARACTER = 8


def _rows(runs: Sequence[Run], states: TranscriptStates) -> Iterator[tuple[range, list[Run]]]:
    """Each row of wildcard words that has any frames, with its runs."""
    wild_runs = {run.words.start: run for run in runs if run.label == ANYTHING}
    if not wild_runs:
        return
    spelt = {word for run in runs if run.label != ANYTHING for word in run.words}
    wild = {word for each in states.stretches if each.wildcard for word in each.words} - spelt
    for is_wild, group in itertools.groupby(range(len(states.words)), wild.__contains__):
        row = list(group)
        own = [wild_runs[word] for word in row if word in wild_runs]
        if is_wild and own:
            yield range(row[0], row[-1] + 1), own


def with_guesses_marked(runs: list[Run], states: TranscriptStates) -> list[Run]:
    guesses = {run for row, own in _rows(runs, states) if len(row) > 1 for run in own}
    return [run._replace(is_guess=True) if run in guesses else run for run in runs]


def _size(word: Word) -> int:
    return len(without_outer_punctuation(word.text)) or 1


def _cuts(spikes: Spikes, sizes: Sequence[int]) -> list[int]:
    """The first sound of each word but the first: near its share by size, and after a pause."""
    choices: Array = np.flatnonzero(spikes.begins_word[1:]) + 1
    if len(choices) < len(sizes) - 1:
        choices = np.arange(1, len(spikes.starts))
    pauses = np.minimum(spikes.pauses(), 1)
    cuts = [0]
    for index, size in enumerate(sizes[:-1]):
        share = (len(spikes.starts) - cuts[-1]) * size / sum(sizes[index:])
        still_needed = len(sizes) - 2 - index
        possible = choices[choices.searchsorted(cuts[-1], "right") : len(choices) - still_needed]
        misfits = np.abs(np.log((possible - cuts[-1]) / share))
        cuts.append(int(possible[(misfits - pauses[possible - 1] / 2).argmin()]))
    return cuts[1:]


def _divided(row: range, words: Sequence[Word], room: range, spikes: Spikes) -> list[Run] | None:
    """None if there are too few spikes or frames. Beside other wildcards, a tag gets one frame."""
    speakers = [word for word in row if not is_tag(words[word].text)] or list(row)
    if len(spikes.starts) < len(speakers) or len(room) < len(row):
        return None
    sizes = [_size(words[word]) for word in speakers]
    edges = itertools.pairwise([0, *_cuts(spikes, sizes), len(spikes.starts)])
    shares = {
        word: range(spikes.starts[first], spikes.ends[stop - 1])
        for word, (first, stop) in zip(speakers, edges, strict=True)
    }
    spans = []
    tags_before = speakers[0] - row.start
    reached = spikes.starts[0] - tags_before
    for word in row:
        spans.append(shares.get(word, range(reached, reached + 1)))
        reached = spans[-1].stop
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
    most = rate * (sum(map(_size, row)) + 1)
    spikes = greedy.spikes.within(frames.start, frames.stop)
    cuts = np.flatnonzero(spikes.begins_word[1:]) + 1
    if len(cuts) < most:
        return frames
    cuts = cuts[::-1][:most] if keeps_end else cuts[:most]
    cut = cuts[(spikes.starts[cuts] - spikes.ends[cuts - 1]).argmax()]
    if keeps_end:
        return range(spikes.starts[cut], frames.stop)
    return range(frames.start, spikes.ends[cut - 1])


def _settled(
    row: range,
    own: list[Run],
    words: Sequence[Word],
    greedy: GreedyPath,
    spoken: set[int],
    is_taken: Array,
) -> list[Run]:
    """The runs of those of a row's words that are spoken."""
    if _is_stranded(row, words, spoken):
        return []
    found = range(own[0].start, own[-1].end)
    keeps_end = _leans_forward(row, words, spoken)
    frames = _believable(found, words[row.start : row.stop], greedy, keeps_end)
    if len(row) > 1 or frames != found:
        room = widened(frames, is_taken, len(row))
        if divided := _divided(row, words, room, greedy.spikes.within(frames.start, frames.stop)):
            return divided
    return [
        run._replace(is_guess=len(row) > 1)
        for run in own
        if may_be_silent(words[run.words.start])
        or len(greedy.spikes.within(run.start, run.end).starts)
    ]


def _covered(runs: Iterable[Run], num_frames: int) -> Array:
    is_covered = np.zeros(num_frames, bool)
    for run in runs:
        is_covered[run.start : run.end] = True
    return is_covered


def _fillers(is_filled: Array) -> list[Run]:
    edges = np.flatnonzero(np.diff(is_filled, prepend=False, append=False))
    return [Run(start, end, FILLER, NO_WORDS) for start, end in edges.reshape(-1, 2).tolist()]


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
    for row, own in rows:
        is_in_row[own[0].start : own[-1].end] = True
        for run in _settled(row, own, states.words, greedy, spoken, is_taken):
            is_taken[run.start : run.end] = True
            is_in_row[run.start : run.end] = True
            settled.append(run)
    settled += [
        run for run in runs if run.label != FILLER and not is_in_row[run.start : run.end].any()
    ]
    fillers = _fillers((is_used | is_in_row) & ~_covered(settled, num_frames))
    return sorted(settled + fillers, key=lambda run: run.start)
