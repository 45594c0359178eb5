"""Turning a CTC model's spikes into intervals that meet, as the sounds of fluent speech do.

A model puts each token on a frame or two, so words seem to have gaps between them that the speech
lacks. A short gap is shared between its two words. A longer one is a pause, of which each word takes
only as much as it would of a usual gap.
"""

import itertools
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from gtnpy.speech.spans import Span
from gtnpy.speech.text.words import join_words

# A gap is a pause if it is longer than both. Models with long frames have long tokens too.
_PAUSE_SECONDS = 0.2
_PAUSE_FRAMES = 5


class Interval(NamedTuple):
    """In frames, which need not be whole."""

    start: float
    end: float
    text: str


def longest_gap(frame_seconds: float) -> float:
    """In frames, of those that are no pause."""
    return max(round(_PAUSE_SECONDS / frame_seconds, 6), _PAUSE_FRAMES)


def _without_overlaps(spans: Sequence[Span]) -> list[Span]:
    """Words that have to share a frame become one."""
    merged: list[Span] = []
    for span in spans:
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(text=join_words([merged[-1], span]), end=span.end)
        else:
            merged.append(span)
    return merged


class Edges:
    """Where the edges of the words and of the unmatched speech move to."""

    def __init__(self, speech: Sequence[Span], num_frames: int, frame_seconds: float) -> None:
        spans = _without_overlaps(sorted(speech, key=lambda span: span.start))
        self._starts: dict[int, float] = {}
        self._ends: dict[int, float] = {}
        pairs = list(itertools.pairwise(spans))
        gaps = [later.start - earlier.end for earlier, later in pairs]
        longest = longest_gap(frame_seconds)
        margin = statistics.median([gap for gap in gaps if gap <= longest] or [0]) / 2
        for span in spans:
            self._starts[span.start] = max(span.start - margin, 0)
            self._ends[span.end] = min(span.end + margin, num_frames)
        for (earlier, later), gap in zip(pairs, gaps, strict=True):
            if gap <= longest:
                self._ends[earlier.end] = earlier.end + gap / 2
                self._starts[later.start] = earlier.end + gap / 2

    def words(self, spans: Sequence[Span]) -> list[Interval]:
        return [
            Interval(
                self._starts.get(span.start, span.start),
                self._ends.get(span.end, span.end),
                span.text,
            )
            for span in _without_overlaps(spans)
        ]

    def tokens(self, tokens: Sequence[Span], words: Sequence[Span]) -> list[Interval]:
        """Each lasts until the next in its word. Those between words, as delimiters are, go."""
        inside = []
        remaining = iter(words)
        word = next(remaining, None)
        for token in tokens:
            while word is not None and word.end <= token.start:
                word = next(remaining, None)
            if word is not None and word.start < token.end:
                inside.append(token)
        intervals = self.words(inside)
        for place, (token, following) in enumerate(zip(inside, intervals[1:], strict=False)):
            if token.end not in self._ends or intervals[place].end > following.start:
                intervals[place] = intervals[place]._replace(end=following.start)
        return intervals
