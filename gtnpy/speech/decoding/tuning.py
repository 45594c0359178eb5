"""Choosing a decoder's weights and beam on a development set.

Errors on a few minutes of speech are a rough function of the weights, and its lowest point is partly
luck. So the weights are those at the bottom of a bowl that is fitted to the errors. The beam is chosen
without the references, as the narrowest beyond which the sentences hardly change.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.progress import progress_bar
from gtnpy.core.threads import pool
from gtnpy.speech.text.error_rates import ErrorCounts, compare_words
from gtnpy.speech.text.spoken import spoken_words
from gtnpy.speech.text.words import split_words

_COARSE_WEIGHTS = (0.1, 0.18, 0.3, 0.5, 0.8, 1.3, 2.0)
_COARSE_OFFSETS = (-1.5, 0.0, 1.5)
# A heavier model takes more from each word, so the best word score rises with it by about this much.
_SCORE_A_WEIGHT = 1.5
_FINE_STEPS = (-1.0, -0.33, 0.33, 1.0)
_FINE_FACTOR = 1.5  # How far the fine grid reaches, in the weight and in the word score.
_FINE_OFFSET = 1.0
_PULL = 1.2  # The errors that a move of that size, from the decoder's own weights, must save.
_CLEARLY_FEWER = 0.9

# Beams are given as additions to the decoder's own.
_COARSE_BEAM = 1.0
_WIDEST_FINE_BEAM = 4.0
_BEAMS = (-2.0, 0.0, 2.0, 4.0, 6.0, 10.0)
_SETTLED = 0.003  # The share of words that the next wider beam may change.


class Settings(NamedTuple):
    lm_weight: float
    word_score: float
    beam: float


class Tuning(NamedTuple):
    """The errors on the development set, with the old settings and with the new."""

    before: ErrorCounts
    after: ErrorCounts


def _bare_words(text: str) -> list[str]:
    return spoken_words(split_words(text))


class _DevelopmentSet:
    def __init__(
        self,
        decode: Callable[[Settings, int], str],
        references: list[list[str]],
        on_pass: Callable[[], None],
    ) -> None:
        self._decode = decode
        self._references = references
        self._on_pass = on_pass
        self._texts: dict[Settings, list[str]] = {}
        self._counts: dict[tuple[int, str], ErrorCounts] = {}  # Most settings give the same texts.

    def texts(self, settings: Settings) -> list[str]:
        if settings not in self._texts:
            texts: list[str] = []
            decode = functools.partial(self._decode, settings)
            pool.run(decode, range(len(self._references)), texts.append, _DevelopmentSet)
            self._texts[settings] = texts
            self._on_pass()
        return self._texts[settings]

    def errors(self, settings: Settings) -> ErrorCounts:
        keys = list(enumerate(self.texts(settings)))
        for item, text in keys:
            if (item, text) not in self._counts:
                self._counts[item, text] = compare_words(self._references[item], _bare_words(text))
        return ErrorCounts.total(map(self._counts.__getitem__, keys))

    def changes(self, first: Settings, second: Settings) -> float:
        """The share of the words that differ."""
        pairs = zip(self.texts(first), self.texts(second), strict=True)
        changed = [compare_words(_bare_words(a), _bare_words(b)) for a, b in pairs if a != b]
        return ErrorCounts.total(changed).errors / sum(map(len, self._references))


def _coarse_best(trials: _DevelopmentSet, own: Settings) -> Settings:
    beam = own.beam + _COARSE_BEAM
    grid = [
        Settings(weight, _SCORE_A_WEIGHT * weight + offset, beam)
        for weight, offset in itertools.product(_COARSE_WEIGHTS, _COARSE_OFFSETS)
    ]
    # The first of equals wins, so a set that tells nothing changes nothing.
    return min([own._replace(beam=beam), *grid], key=lambda each: trials.errors(each).errors)


def _settled_beam(trials: _DevelopmentSet, settings: Settings, own_beam: float) -> float:
    beams = [own_beam + extra for extra in _BEAMS if own_beam + extra > 0]
    for beam, wider in itertools.pairwise(beams):
        if trials.changes(settings._replace(beam=beam), settings._replace(beam=wider)) <= _SETTLED:
            return beam
    return beams[-1]


def _near(centre: Settings, x: float, y: float) -> Settings:
    """The fine grid runs from -1 to 1 each way, along the valley in which good settings lie."""
    weight = centre.lm_weight * _FINE_FACTOR**x
    score = centre.word_score + _SCORE_A_WEIGHT * (weight - centre.lm_weight) + _FINE_OFFSET * y
    return centre._replace(lm_weight=round(weight, 2), word_score=round(score, 2) + 0.0)


def _squared_distance(first: Settings, second: Settings) -> float:
    """In steps of the fine grid."""
    weights = np.maximum([first.lm_weight, second.lm_weight], _COARSE_WEIGHTS[0])
    along = np.log(weights[0] / weights[1]) / np.log(_FINE_FACTOR)
    across = first.word_score - second.word_score - _SCORE_A_WEIGHT * (weights[0] - weights[1])
    return float(along**2 + (across / _FINE_OFFSET) ** 2)


def _quadratic_terms(points: Sequence[Sequence[float]]) -> Array:
    x, y = np.array(points).T
    return np.stack([np.ones(len(x)), x, y, x * x, x * y, y * y], axis=1)


def _bottom_of_bowl(trials: _DevelopmentSet, centre: Settings, own: Settings) -> Settings:
    tried = list(itertools.product(_FINE_STEPS, repeat=2))
    errors = np.array([trials.errors(_near(centre, *point)).errors for point in tried])
    bowl = np.linalg.lstsq(_quadratic_terms(tried), errors - errors.min())[0]
    points = list(itertools.product(np.linspace(-1, 1, 21).tolist(), repeat=2))
    candidates = [_near(centre, *point) for point in points]
    pulls = [_PULL * _squared_distance(each, own) for each in candidates]
    return candidates[(_quadratic_terms(points) @ bowl + pulls).argmin()]


def tune(
    decode: Callable[[Settings, int], str], references: list[list[str]], own: Settings
) -> tuple[Settings, Tuning]:
    """`decode(settings, item)` gives an item's text. The result never has more errors than `own`."""
    num_passes = (
        len(_COARSE_WEIGHTS) * len(_COARSE_OFFSETS) + len(_BEAMS) + len(_FINE_STEPS) ** 2 + 3
    )
    with progress_bar("tuning", num_passes, " passes") as bar:
        trials = _DevelopmentSet(decode, references, bar.update)
        coarse = _coarse_best(trials, own)
        beam = _settled_beam(trials, coarse, own.beam)
        fine_beam = min(beam, own.beam + _WIDEST_FINE_BEAM)
        best = _bottom_of_bowl(trials, coarse._replace(beam=fine_beam), own)._replace(beam=beam)
        if trials.errors(coarse).errors < _CLEARLY_FEWER * trials.errors(best).errors:
            best = coarse  # The errors of a tiny set make no bowl.
        if trials.errors(best).errors > trials.errors(own).errors:
            best = own
        return best, Tuning(trials.errors(own), trials.errors(best))
