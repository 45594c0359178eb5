"""An alignment as text: a table, JSON, NIST's CTM, Praat's TextGrid or subtitles."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gtnpy.speech import subtitles
from gtnpy.speech.alignment.result import Alignment
from gtnpy.speech.spans import Span


def table(name: str, alignment: Alignment, frame_seconds: float) -> str:
    return "".join(
        f"{name} {word.start * frame_seconds:8.2f} {word.end * frame_seconds:8.2f}  "
        f"{word.confidence:.2f}  {word.text}{'  (wildcard)' * word.wildcard}\n"
        for word in alignment.words
    )


def json_line(name: str, alignment: Alignment, frame_seconds: float) -> str:
    def described(span: Span) -> dict[str, Any]:
        return {
            "text": span.text,
            "start": round(span.start * frame_seconds, 6),
            "end": round(span.end * frame_seconds, 6),
            "start_frame": span.start,
            "end_frame": span.end,
            "confidence": round(span.confidence, 6),
            "wildcard": span.wildcard,
        }

    content = {
        "id": name,
        "score": alignment.score,
        "duration": round(len(alignment.path) * frame_seconds, 6),
        "words": list(map(described, alignment.words)),
        "tokens": list(map(described, alignment.tokens)),
    }
    return json.dumps(content, ensure_ascii=False) + "\n"


def ctm(name: str, alignment: Alignment, frame_seconds: float) -> str:
    return "".join(
        f"{name} 1 {word.start * frame_seconds:.3f} {(word.end - word.start) * frame_seconds:.3f} "
        f"{word.text} {word.confidence:.3f}\n"
        for word in alignment.words
    )


def _intervals(spans: list[Span], frames: int) -> Iterator[tuple[int, int, str]]:
    """Praat's tiers have no gaps."""
    reached = 0
    for span in spans:
        if span.start > reached:
            yield reached, span.start, ""
        yield span.start, span.end, span.text
        reached = span.end
    if frames > reached:
        yield reached, frames, ""


def textgrid(name: str, alignment: Alignment, frame_seconds: float) -> str:
    def limits(start: int, end: int, indent: int) -> list[str]:
        return [
            f"{' ' * indent}{key} = {frame * frame_seconds:.6f}".rstrip("0").rstrip(".")
            for key, frame in (("xmin", start), ("xmax", end))
        ]

    frames, tiers = len(alignment.path), {"words": alignment.words, "tokens": alignment.tokens}
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *limits(0, frames, 0)]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for place, (tier, spans) in enumerate(tiers.items(), 1):
        intervals = list(_intervals(spans, frames))
        lines += [f"    item [{place}]:", '        class = "IntervalTier"']
        lines += [f'        name = "{tier}"', *limits(0, frames, 8)]
        lines.append(f"        intervals: size = {len(intervals)}")
        for number, (start, end, text) in enumerate(intervals, 1):
            quoted = text.replace('"', '""')
            lines += [f"        intervals [{number}]:", *limits(start, end, 12)]
            lines.append(f'            text = "{quoted}"')
    return "\n".join([*lines, ""])


def srt(name: str, alignment: Alignment, frame_seconds: float) -> str:
    return subtitles.srt(alignment.words, frame_seconds, len(alignment.path))


class Format(NamedTuple):
    write: Callable[[str, Alignment, float], str]
    suffix: str
    joins: bool  # Whether several utterances can follow one another in a file.


FORMATS = {
    "table": Format(table, ".txt", True),
    "json": Format(json_line, ".json", True),
    "ctm": Format(ctm, ".ctm", True),
    "textgrid": Format(textgrid, ".TextGrid", False),
    "srt": Format(srt, ".srt", False),
}
