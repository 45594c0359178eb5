"""A path as runs of frames, each in one state."""

from collections.abc import Sequence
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


def runs_of(path: Array, states: TranscriptStates) -> list[Run]:
    """Without those of the blank."""
    edges = np.flatnonzero(np.diff(path, prepend=-1, append=-1))
    starts = edges[:-1]
    return [
        Run(start, end, states.labels[state], states.state_words[state])
        for start, end, state in zip(
            starts.tolist(), edges[1:].tolist(), path[starts].tolist(), strict=True
        )
        if states.labels[state] != states.blank
    ]


def widened(frames: range, is_taken: Array, most: int) -> range:
    """With the free frames on both sides, up to `most` on each."""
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
        limit = room.stop - (len(spans) - 1 - index)
        start = min(max(span.start, reached), limit - 1)
        reached = min(max(span.stop, start + 1), limit)
        moved.append(range(start, reached))
    return moved
