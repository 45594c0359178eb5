"""Telling a transcript with faults from one that belongs to another recording."""

import statistics

from gtnpy.speech.alignment.result import Alignment

_LEAST_SHARE = 1 / 3
_LEAST_CONFIDENCE = 0.1
_ADVICE = "check that the text and the tokens are this recording's, or force them with --exact"


def _misfit(problem: str) -> ValueError:
    return ValueError(f"the text does not fit the speech, {problem}; {_ADVICE}")


def check_fit(alignment: Alignment) -> None:
    """Raises a ValueError unless a fair share of the text, or of the speech, matches with confidence.

    Either share is enough: the recording may be one chapter of the text, or the text one passage of
    the recording. Wildcards fit anything, so they count only in a text that has nothing else.
    """
    spelt = [word for word in alignment.words if not word.wildcard]
    words = spelt or alignment.words
    if not words:
        return
    found = [word for word in words if word.spoken]
    found_frames = sum(word.end - word.start for word in found)
    speech_frames = sum(span.end - span.start for span in alignment.words + alignment.unmatched)
    if len(found) < _LEAST_SHARE * len(words) and found_frames <= _LEAST_SHARE * speech_frames:
        raise _misfit(f"which has {len(found)} of its {len(words)} words")
    mean = statistics.fmean(word.confidence for word in found)
    if mean < _LEAST_CONFIDENCE:
        raise _misfit(f"and its words have a mean confidence of {mean:.2f}")
