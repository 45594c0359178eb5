"""A path as runs of frames, each in one state."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.speech.alignment.states import TranscriptStates


class Run(NamedTuple):
    """Frames [start, end) with one label, which spell a part of some words, or of none."""

    start: int
    end: int
    label: int
    words: range
    is_guess: bool = False  # Whether nothing shows that its edges are right.


def find_runs(values: Array) -> Iterator[tuple[int, int, int]]:
    """The start, the end and the value of each run of equal values."""
    is_edge = np.ones(len(values) + 1, bool)
    is_edge[1:-1] = values[1:] != values[:-1]
    edges = is_edge.nonzero()[0]
    starts = edges[:-1]
    return zip(starts.tolist(), edges[1:].tolist(), values[starts].tolist(), strict=True)


def runs_of(path: Array, states: TranscriptStates) -> list[Run]:
    """The runs of a path's states, without those of the blank."""
    return [
        Run(start, end, states.labels[state], states.state_words[state])
        for start, end, state in find_runs(path)
        if states.labels[state] != states.blank
    ]


def widened(frames: range, is_taken: Array, most: int) -> range:
    """The frames with the free ones on both sides, up to `most` on each."""
    start = frames.start
    while start > max(frames.start - most, 0) and not is_taken[start - 1]:
        start -= 1
    stop = frames.stop
    while stop < min(frames.stop + most, len(is_taken)) and not is_taken[stop]:
        stop += 1
    return range(start, stop)


def moved_apart(spans: Sequence[range], room: range) -> list[range]:
    """Ranges of frames in order, changed as little as gives each a frame of its own in the room.

    If the room is too small for that, they stay as they are.
    """
    if len(room) < len(spans):
        return list(spans)
    moved = []
    reached = room.start
    for index, span in enumerate(spans):
        num_later = len(spans) - 1 - index
        limit = room.stop - num_later
        start = min(max(span.start, reached), limit - 1)
        reached = min(max(span.stop, start + 1), limit)
        moved.append(range(start, reached))
    return moved
