"""What the frames say when no text guides them: the best token of each."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.speech.emissions import Frames
from gtnpy.speech.text.alphabet import BOUNDARY
from gtnpy.speech.text.letters import is_all_punctuation, is_unspaced
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.writing import Writer

# A wildcard scores a frame's best token less one of these, so that real tokens keep what fits them.
_WILDCARD_COST = math.log(2)
_WILDCARD_BLANK_COST = 0.01


class _TokenRun(NamedTuple):
    start: int
    end: int
    token: int


class Spikes(NamedTuple):
    """The tokens that write letters, each over frames [start, end)."""

    starts: Array
    ends: Array
    begins_word: Array

    def within(self, start: int, end: int) -> "Spikes":
        """Those that have frames in [start, end), cut to fit."""
        inside = slice(self.ends.searchsorted(start, "right"), self.starts.searchsorted(end))
        starts = np.maximum(self.starts[inside], start)
        ends = np.minimum(self.ends[inside], end)
        return Spikes(starts, ends, self.begins_word[inside])

    def pauses(self) -> Array:
        """The silence between each and the next, as a multiple of the usual time for a word."""
        word_starts = self.starts[self.begins_word]
        if len(word_starts) < 2:
            return np.zeros(len(self.starts[1:]))
        word_frames = np.sort(np.diff(word_starts))
        return (self.starts[1:] - self.ends[:-1]) / word_frames[len(word_frames) // 2]


class GreedyPath:
    """`best` has each frame's best token, and `tops` its score."""

    def __init__(self, frames: Frames, tokens: Tokens) -> None:
        self.tokens = tokens
        self.blank = tokens.blank or 0
        self.best_tokens = frames.scores.argmax(axis=1)
        self.best_scores = frames.scores[np.arange(len(self.best_tokens)), self.best_tokens]
        self.best_tokens[frames.scores[:, self.blank] == self.best_scores] = self.blank
        self.frames = self._with_spare_delimiters_silent(frames)

    def _with_spare_delimiters_silent(self, frames: Frames) -> Frames:
        """A special token such as <noise> has a delimiter on each side, where the text has one."""
        delimiter = self.tokens.delimiter
        is_special = (self.best_tokens == self.blank) & (frames.silent != self.blank)
        if delimiter is None or not is_special.any():
            return frames
        spare = [
            slice(run.start, run.end)
            for before, run in itertools.pairwise(self._runs)
            if before.token == run.token == delimiter and is_special[before.end : run.start].any()
        ]
        if spare:
            frames = frames._replace(scores=frames.scores.copy(), silent=frames.silent.copy())
        for rows in spare:
            frames.scores[rows, self.blank] = self.best_scores[rows]
            frames.silent[rows] = delimiter
        return frames

    def wildcard_scores(self) -> Array:
        silence = self.frames.scores[:, self.blank] - _WILDCARD_BLANK_COST
        return np.maximum(self.best_scores - _WILDCARD_COST, silence)

    @functools.cached_property
    def _runs(self) -> list[_TokenRun]:
        """Without those of the blank."""
        edges = np.flatnonzero(np.diff(self.best_tokens, prepend=-1, append=-1))
        runs = np.column_stack((edges[:-1], edges[1:], self.best_tokens[edges[:-1]]))
        return list(map(_TokenRun._make, runs[runs[:, 2] != self.blank].tolist()))

    @functools.cached_property
    def spikes(self) -> Spikes:
        starts = []
        ends = []
        begins_word = []
        is_parted = True
        for start, end, token in self._runs:
            text = self.tokens.texts[token]
            is_parted = is_parted or text.startswith(BOUNDARY)
            if not is_all_punctuation(text):
                starts.append(start)
                ends.append(end)
                begins_word.append(is_parted or is_unspaced(text[0]))
                is_parted = not self.tokens.has_boundaries
            is_parted = is_parted or text.endswith(BOUNDARY)
        return Spikes(np.array(starts, int), np.array(ends, int), np.array(begins_word, bool))

    def text(self, start: int, end: int) -> str:
        """What the best tokens of some frames write."""
        best = self.best_tokens[start:end]
        tokens = best[np.diff(best, prepend=-1) != 0].tolist()
        return " ".join(Writer(self.tokens).text_of(tokens).split())
