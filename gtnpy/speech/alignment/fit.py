"""Telling a transcript with faults from one that belongs to another recording."""

from gtnpy.speech.alignment.result import Alignment

_LEAST_SHARE = 1 / 3


def check_fit(alignment: Alignment) -> None:
    """Raises a ValueError unless the match covers a fair share of the text or of the speech.

    Either is enough: the recording may be one chapter of the text, or the text one passage of the
    recording. Wildcards fit anything, so they count only in a text that has nothing else.
    """
    words = [word for word in alignment.words if not word.wildcard] or alignment.words
    found = [word for word in words if word.spoken]
    if len(found) >= _LEAST_SHARE * len(words):
        return
    spans = alignment.words + alignment.unmatched
    speech_frames = sum(span.end - span.start for span in spans)
    if sum(word.end - word.start for word in found) <= _LEAST_SHARE * speech_frames:
        raise ValueError(
            f"the text does not fit the speech, which has {len(found)} of its {len(words)} words; "
            "check that the text and the tokens are this recording's, or force them with --exact"
        )
