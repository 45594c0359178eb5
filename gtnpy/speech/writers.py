"""Words with times as text: a table, JSON, NIST's CTM, Praat's TextGrid, SubRip or WebVTT."""

import heapq
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath
from typing import Annotated, Any, NamedTuple, TypeAlias

from gtnpy.core.arguments import ArgumentError, Count, checked, one_of, wrong_type
from gtnpy.formats.files import Target, writing
from gtnpy.speech import subtitles
from gtnpy.speech.alignment.result import Alignment
from gtnpy.speech.alignment.textgrid import textgrid
from gtnpy.speech.alignment.times import Times
from gtnpy.speech.decoding.transcript import Hypothesis
from gtnpy.speech.spans import FrameSeconds, Span

_UNKNOWN_WORD = "<unk>"


def as_field(text: str) -> str:
    """With `_` for its spaces, for a format whose fields are parted by those."""
    return "_".join(text.split())


def _in_order(words: Iterable[Span], unmatched: Iterable[Span]) -> Iterator[Span]:
    return heapq.merge(words, unmatched, key=lambda span: span.start)


def table(times: Times) -> str:
    def noted(span: Span, note: str) -> Span:
        return span._replace(text=f"{span.text}  ({note})")

    words = []
    for word in times.words:
        if not word.spoken:
            words.append(noted(word, "not spoken"))
        elif word.wildcard:
            words.append(noted(word, "wildcard"))
        else:
            words.append(word)
    unmatched = [noted(span, "not in the text") for span in times.unmatched]
    return "".join(
        f"{times.name} {span.start * times.frame_seconds:8.2f} {span.end * times.frame_seconds:8.2f}  "
        f"{span.confidence:.2f}  {span.text}\n"
        for span in _in_order(words, unmatched)
    )


def json_line(times: Times) -> str:
    def described(span: Span) -> dict[str, Any]:
        return {
            "text": span.text,
            "start": round(span.start * times.frame_seconds, 6),
            "end": round(span.end * times.frame_seconds, 6),
            "start_frame": span.start,
            "end_frame": span.end,
            "confidence": round(span.confidence, 6),
            "wildcard": span.wildcard,
            "spoken": span.spoken,
            "joined": span.joined,
        }

    content = {
        "id": times.name,
        **times.totals,
        "duration": round(times.num_frames * times.frame_seconds, 6),
        "words": list(map(described, times.words)),
    }
    if times.tokens is not None:
        content["tokens"] = list(map(described, times.tokens))
        content["unmatched"] = list(map(described, times.unmatched))
    return json.dumps(content, ensure_ascii=False) + "\n"


def ctm(times: Times) -> str:
    """What was said, with an unknown word for each stretch that the text lacks."""
    seconds = times.frame_seconds
    words = [word for word in times.words if word.spoken]
    unmatched = [span._replace(text=_UNKNOWN_WORD) for span in times.unmatched]
    return "".join(
        f"{times.name} 1 {span.start * seconds:.3f} {(span.end - span.start) * seconds:.3f} "
        f"{as_field(span.text)} {span.confidence:.3f}\n"
        for span in _in_order(words, unmatched)
    )


def srt(times: Times) -> str:
    return subtitles.srt(times.words, times.frame_seconds, times.num_frames)


def vtt(times: Times) -> str:
    return subtitles.vtt(times.words, times.frame_seconds, times.num_frames)


class Format(NamedTuple):
    write: Callable[[Times], str]
    suffix: str
    joins: bool  # Whether several utterances can follow one another in a file.


FORMATS = {
    "table": Format(table, ".txt", joins=True),
    "json": Format(json_line, ".json", joins=True),
    "ctm": Format(ctm, ".ctm", joins=True),
    "textgrid": Format(textgrid, ".TextGrid", joins=False),
    "srt": Format(srt, ".srt", joins=False),
    "vtt": Format(vtt, ".vtt", joins=False),
}


def _as_result(value: Any) -> Alignment | Hypothesis:
    if not isinstance(value, Alignment | Hypothesis):
        raise wrong_type("an Alignment or a Hypothesis", value)
    return value


Result: TypeAlias = Annotated[Any, _as_result, "Alignment | Hypothesis"]
FormatName: TypeAlias = Annotated[str, one_of(*FORMATS)]


def _times(
    result: Alignment | Hypothesis, frame_seconds: float, name: str, num_frames: int | None
) -> Times:
    name = as_field(name)
    if isinstance(result, Alignment):
        spans = (result.words, result.tokens, result.unmatched)
        return Times(name, frame_seconds, len(result.path), *spans, {"score": result.score})
    totals = {field: value for field, value in result._asdict().items() if field != "words"}
    last_end = max((word.end for word in result.words), default=0)
    return Times(
        name, frame_seconds, max(num_frames or 0, last_end), result.words, None, [], totals
    )


@checked
def format_times(
    result: Result,
    frame_seconds: FrameSeconds,
    format: FormatName = "table",
    *,
    name: str = "utterance",
    num_frames: Count | None = None,
) -> str:
    """The words of an alignment or a hypothesis as text, with their times in seconds.

    Args:
        result: An `Alignment` or a `Hypothesis`.
        frame_seconds: The time between frames.
        format: "table", "json" and "ctm" have the model's own times. "textgrid", "srt" and "vtt"
            close the gaps that a CTC model leaves in fluent speech.
        name: The utterance's id, in the first three formats.
        num_frames: The recording's length, which a `Hypothesis` does not know.
    """
    return FORMATS[format].write(_times(result, frame_seconds, name, num_frames))


@checked
def save_times(
    path: Target,
    result: Result,
    frame_seconds: FrameSeconds,
    format: FormatName | None = None,
    *,
    name: str | None = None,
    num_frames: Count | None = None,
) -> None:
    """Writes what `format_times` gives to a file, as UTF-8.

    By default the file's extension gives the `format`, and its stem the `name`.
    """
    named = PurePath(str(path))
    by_suffix = {each.suffix.lower(): key for key, each in FORMATS.items()}
    format = format or by_suffix.get(named.suffix.lower())
    if format is None:
        problem = f"must be given, unless the file's name ends in one of {', '.join(by_suffix)}"
        raise ArgumentError(ValueError, problem, "format")
    text = FORMATS[format].write(_times(result, frame_seconds, name or named.stem, num_frames))
    with writing(path) as file:
        file.write(text.encode(errors="backslashreplace"))
