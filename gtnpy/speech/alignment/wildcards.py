"""Giving wildcards their speech. The search finds only where a row of them starts and ends."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from gtnpy.kernels.jit import Array
from gtnpy.speech.alignment.heard import Heard, Sounds
from gtnpy.speech.alignment.mismatch import may_be_silent
from gtnpy.speech.alignment.runs import Run, moved_apart, widened
from gtnpy.speech.alignment.states import ANYTHING, FILLER, NO_WORDS, TranscriptStates
from gtnpy.speech.text.letters import without_outer_punctuation
from gtnpy.speech.text.words import Word, is_tag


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


def _cuts(sounds: Sounds, sizes: Sequence[int]) -> list[int]:
    """The first sound of each word but the first: near its share by size, and after a pause."""
    choices: Array = np.flatnonzero(sounds.begins_word[1:]) + 1
    if len(choices) < len(sizes) - 1:
        choices = np.arange(1, len(sounds.starts))
    pauses = np.minimum(sounds.pauses(), 1)
    cuts = [0]
    for index, size in enumerate(sizes[:-1]):
        share = (len(sounds.starts) - cuts[-1]) * size / sum(sizes[index:])
        still_needed = len(sizes) - 2 - index
        possible = choices[choices.searchsorted(cuts[-1], "right") : len(choices) - still_needed]
        misfits = np.abs(np.log((possible - cuts[-1]) / share))
        cuts.append(int(possible[(misfits - pauses[possible - 1] / 2).argmin()]))
    return cuts[1:]


def _divided(row: range, words: Sequence[Word], room: range, sounds: Sounds) -> list[Run] | None:
    """None if there are too few sounds or frames. Beside other wildcards, a tag gets one frame."""
    speakers = [word for word in row if not is_tag(words[word].text)] or list(row)
    if len(sounds.starts) < len(speakers) or len(room) < len(row):
        return None
    sizes = [len(without_outer_punctuation(words[word].text)) or 1 for word in speakers]
    edges = itertools.pairwise([0, *_cuts(sounds, sizes), len(sounds.starts)])
    shares = {
        word: range(sounds.starts[first], sounds.ends[stop - 1])
        for word, (first, stop) in zip(speakers, edges, strict=True)
    }
    spans = []
    tags_before = speakers[0] - row.start
    reached = sounds.starts[0] - tags_before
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


def _settled(
    row: range, own: list[Run], words: Sequence[Word], sounds: Sounds, is_taken: Array
) -> list[Run]:
    frames = range(own[0].start, own[-1].end)
    if len(row) > 1:
        room = widened(frames, is_taken, len(row))
        if divided := _divided(row, words, room, sounds.within(frames.start, frames.stop)):
            return divided
    return [
        run._replace(is_guess=len(row) > 1)
        for run in own
        if may_be_silent(words[run.words.start]) or len(sounds.within(run.start, run.end).starts)
    ]


def with_wildcards_settled(runs: list[Run], states: TranscriptStates, heard: Heard) -> list[Run]:
    """Divides each row's speech at word boundaries, and drops the wildcards that nobody says."""
    rows = list(_rows(runs, states))
    if not rows:
        return runs
    spoken = {word for run in runs for word in run.words}
    is_taken = np.zeros(len(heard.best), bool)
    for run in runs:
        is_taken[run.start : run.end] = bool(run.words) or run.label == FILLER
    is_replaced = np.zeros(len(heard.best), bool)
    settled = []
    for row, own in rows:
        if _is_stranded(row, states.words, spoken):
            new = [Run(own[0].start, own[-1].end, FILLER, NO_WORDS)]
        else:
            new = _settled(row, own, states.words, heard.sounds, is_taken)
        for run in new:
            is_taken[run.start : run.end] = True
            is_replaced[run.start : run.end] = True
        settled += new
    others = [
        run for run in runs if run.label != ANYTHING and not is_replaced[run.start : run.end].any()
    ]
    return sorted(others + settled, key=lambda run: run.start)
