"""What the frames say when no text guides them: the best token of each."""

import functools
import math
from typing import NamedTuple

import numpy as np

from gtnpy.kernels.jit import Array
from gtnpy.speech.emissions import Frames
from gtnpy.speech.text.alphabet import BOUNDARY
from gtnpy.speech.text.letters import is_all_punctuation, is_unspaced
from gtnpy.speech.text.pieces import to_bytes
from gtnpy.speech.text.tokens import Tokens

# A wildcard scores a frame's best token less one of these, so that real tokens keep what fits them.
_WILDCARD_COST = math.log(2)
_WILDCARD_BLANK_COST = 0.01


class Sounds(NamedTuple):
    """The tokens that write letters, each over frames [start, end)."""

    starts: Array
    ends: Array
    begins_word: Array

    def within(self, start: int, end: int) -> "Sounds":
        """Those that have frames in [start, end), cut to fit."""
        inside = slice(self.ends.searchsorted(start, "right"), self.starts.searchsorted(end))
        starts = np.maximum(self.starts[inside], start)
        ends = np.minimum(self.ends[inside], end)
        return Sounds(starts, ends, self.begins_word[inside])

    def pauses(self) -> Array:
        """The silence between each and the next, as a multiple of the usual time for a word."""
        word_starts = self.starts[self.begins_word]
        if len(word_starts) < 2:
            return np.zeros(len(self.starts[1:]))
        word_frames = np.sort(np.diff(word_starts))
        return (self.starts[1:] - self.ends[:-1]) / word_frames[len(word_frames) // 2]


class Heard:
    """`best` has each frame's best token, and `tops` its score."""

    def __init__(self, frames: Frames, tokens: Tokens) -> None:
        self.frames = frames
        self.tokens = tokens
        self.blank = tokens.blank or 0
        self.best = frames.scores.argmax(axis=1)
        self.tops = frames.scores[np.arange(len(self.best)), self.best]
        self.best[frames.scores[:, self.blank] == self.tops] = self.blank

    def wildcard_scores(self) -> Array:
        silence = self.frames.scores[:, self.blank] - _WILDCARD_BLANK_COST
        return np.maximum(self.tops - _WILDCARD_COST, silence)

    @functools.cached_property
    def _runs(self) -> list[tuple[int, int, str]]:
        """The start, end and text of each token but the blank."""
        edges = np.flatnonzero(np.diff(self.best, prepend=-1, append=-1))
        labels = self.best[edges[:-1]].tolist()
        return [
            (start, end, self.tokens.texts[label])
            for start, end, label in zip(
                edges[:-1].tolist(), edges[1:].tolist(), labels, strict=True
            )
            if label != self.blank
        ]

    @functools.cached_property
    def sounds(self) -> Sounds:
        starts = []
        ends = []
        begins_word = []
        is_parted = True
        for start, end, text in self._runs:
            is_parted = is_parted or text.startswith(BOUNDARY)
            if not is_all_punctuation(text):
                starts.append(start)
                ends.append(end)
                begins_word.append(is_parted or is_unspaced(text[0]))
                is_parted = not self.tokens.has_boundaries
            is_parted = is_parted or text.endswith(BOUNDARY)
        return Sounds(np.array(starts, int), np.array(ends, int), np.array(begins_word, bool))

    def text(self, start: int, end: int) -> str:
        """What the best tokens of some frames write."""
        best = self.best[start:end]
        texts = [self.tokens.texts[token] for token in best[np.diff(best, prepend=-1) != 0]]
        written = (BOUNDARY if self.tokens.are_phones else "").join(texts)
        return " ".join(to_bytes(written).decode(errors="replace").split())
