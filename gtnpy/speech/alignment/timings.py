"""An alignment as text: a table, JSON, NIST's CTM, Praat's TextGrid or subtitles."""

import heapq
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from gtnpy.speech import subtitles
from gtnpy.speech.alignment.result import Alignment
from gtnpy.speech.alignment.textgrid import textgrid
from gtnpy.speech.spans import Span

_UNKNOWN_WORD = "<unk>"


def _in_order(words: Iterable[Span], unmatched: Iterable[Span]) -> Iterator[Span]:
    return heapq.merge(words, unmatched, key=lambda span: span.start)


def table(name: str, alignment: Alignment, frame_seconds: float) -> str:
    def noted(span: Span, note: str) -> Span:
        return span._replace(text=f"{span.text}  ({note})")

    words = []
    for word in alignment.words:
        if not word.spoken:
            words.append(noted(word, "not spoken"))
        elif word.wildcard:
            words.append(noted(word, "wildcard"))
        else:
            words.append(word)
    unmatched = [noted(span, "not in the text") for span in alignment.unmatched]
    return "".join(
        f"{name} {span.start * frame_seconds:8.2f} {span.end * frame_seconds:8.2f}  "
        f"{span.confidence:.2f}  {span.text}\n"
        for span in _in_order(words, unmatched)
    )


def json_line(name: str, alignment: Alignment, frame_seconds: float, **more: Any) -> str:
    def described(span: Span) -> dict[str, Any]:
        return {
            "text": span.text,
            "start": round(span.start * frame_seconds, 6),
            "end": round(span.end * frame_seconds, 6),
            "start_frame": span.start,
            "end_frame": span.end,
            "confidence": round(span.confidence, 6),
            "wildcard": span.wildcard,
            "spoken": span.spoken,
            "joined": span.joined,
        }

    content = {
        "id": name,
        "score": alignment.score,
        "duration": round(len(alignment.path) * frame_seconds, 6),
        "words": list(map(described, alignment.words)),
        "tokens": list(map(described, alignment.tokens)),
        "unmatched": list(map(described, alignment.unmatched)),
        **more,
    }
    return json.dumps(content, ensure_ascii=False) + "\n"


def ctm(name: str, alignment: Alignment, frame_seconds: float) -> str:
    """What was said, with an unknown word for each stretch that the text lacks."""
    words = [word for word in alignment.words if word.spoken]
    unmatched = [span._replace(text=_UNKNOWN_WORD) for span in alignment.unmatched]
    return "".join(
        f"{name} 1 {span.start * frame_seconds:.3f} {(span.end - span.start) * frame_seconds:.3f} "
        f"{'_'.join(span.text.split())} {span.confidence:.3f}\n"
        for span in _in_order(words, unmatched)
    )


def srt(name: str, alignment: Alignment, frame_seconds: float) -> str:
    return subtitles.srt(alignment.words, frame_seconds, len(alignment.path))


class Format(NamedTuple):
    write: Callable[[str, Alignment, float], str]
    suffix: str
    joins: bool  # Whether several utterances can follow one another in a file.


FORMATS = {
    "table": Format(table, ".txt", joins=True),
    "json": Format(json_line, ".json", joins=True),
    "ctm": Format(ctm, ".ctm", joins=True),
    "textgrid": Format(textgrid, ".TextGrid", joins=False),
    "srt": Format(srt, ".srt", joins=False),
}
