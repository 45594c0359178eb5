"""CTC's greedy path, which has each frame's best token, whatever the text says.

It scores fillers and wildcards, shows where the pauses are, and gives unmatched speech its text.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.speech.alignment.runs import find_runs
from gtnpy.speech.emissions import Frames
from gtnpy.speech.text.alphabet import BOUNDARY
from gtnpy.speech.text.letters import is_all_punctuation, is_unspaced
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.writing import Writer

# A wildcard scores a frame's best token less one of these, so that real tokens keep what fits them.
_WILDCARD_COST = math.log(2)
_WILDCARD_BLANK_COST = 0.01


class _TokenKind(NamedTuple):
    """Truth values, for one token or as arrays."""

    has_letters: Any
    boundary_before: Any
    boundary_after: Any
    is_unspaced: Any  # In a script without spaces, each letter counts as a word.


def _kind_of(text: str) -> _TokenKind:
    has_letters = not is_all_punctuation(text)
    return _TokenKind(
        has_letters=has_letters,
        boundary_before=text.startswith(BOUNDARY),
        boundary_after=text.endswith(BOUNDARY),
        is_unspaced=has_letters and is_unspaced(text[0]),
    )


@functools.lru_cache(maxsize=8)
def _kinds(texts: tuple[str, ...], blank: int) -> Array:
    """A row for each token, and a column for each field of `_TokenKind`."""
    kinds = np.array([_kind_of(text) for text in texts], bool)
    kinds[blank] = False
    return kinds


class Spikes(NamedTuple):
    """The greedy path's tokens that write letters, each over frames [start, end)."""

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
        word_lengths = np.sort(word_starts[1:] - word_starts[:-1])
        median_length = word_lengths[len(word_lengths) // 2]
        return (self.starts[1:] - self.ends[:-1]) / median_length


class GreedyPath:
    """Each frame's best token and its score, with the frames themselves. The blank wins a tie."""

    def __init__(self, frames: Frames, tokens: Tokens) -> None:
        self.tokens = tokens
        self.blank = tokens.blank or 0
        self.best_tokens = frames.scores.argmax(axis=1)
        self.best_scores = frames.scores[np.arange(len(frames.scores)), self.best_tokens]
        self.best_tokens[frames.scores[:, self.blank] == self.best_scores] = self.blank
        self.frames = self._with_spare_delimiters_silent(frames)

    def _spare_delimiters(self, frames: Frames) -> list[slice]:
        """A special token such as <noise> has a delimiter on each side, where the text has one."""
        delimiter = self.tokens.delimiter
        is_special = (self.best_tokens == self.blank) & (frames.silent != self.blank)
        if delimiter is None or not is_special.any():
            return []
        spare = []
        previous_end = None  # Of the token before, if that is a delimiter.
        for start, end, token in find_runs(self.best_tokens):
            if token == delimiter:
                if previous_end is not None and is_special[previous_end:start].any():
                    spare.append(slice(start, end))
                previous_end = end
            elif token != self.blank:
                previous_end = None
        return spare

    def _with_spare_delimiters_silent(self, frames: Frames) -> Frames:
        spare = self._spare_delimiters(frames)
        if not spare:
            return frames
        scores = frames.scores.copy()
        silent = frames.silent.copy()
        for rows in spare:
            scores[rows, self.blank] = self.best_scores[rows]
            silent[rows] = self.tokens.delimiter
        return frames._replace(scores=scores, silent=silent)

    def wildcard_scores(self) -> Array:
        silence = self.frames.scores[:, self.blank] - _WILDCARD_BLANK_COST
        return np.maximum(self.best_scores - _WILDCARD_COST, silence)

    @functools.cached_property
    def spikes(self) -> Spikes:
        kinds = _kinds(self.tokens.texts, self.blank)
        is_edge = np.diff(self.best_tokens, prepend=-1, append=-1) != 0
        edges = np.flatnonzero(is_edge)
        by_run = _TokenKind(*kinds[self.best_tokens[edges[:-1]]].T)
        runs = np.flatnonzero(by_run.has_letters)
        # The boundaries before each run's letters, counted from the start.
        num_before = np.cumsum(by_run.boundary_before) + np.cumsum(by_run.boundary_after)
        num_before = (num_before - by_run.boundary_after)[runs]
        follows_boundary = np.diff(num_before, prepend=-1) > 0
        begins_word = follows_boundary | by_run.is_unspaced[runs] | (not self.tokens.has_boundaries)
        return Spikes(edges[runs], edges[runs + 1], begins_word)

    def text(self, start: int, end: int) -> str:
        """What the best tokens of frames [start, end) write."""
        tokens = [token for _, _, token in find_runs(self.best_tokens[start:end])]
        return " ".join(Writer(self.tokens).text_of(tokens).split())
