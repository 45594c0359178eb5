"""Words with times, as SubRip subtitles."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from gtnpy.speech.spans import Span

_LINE_LETTERS, _MOST_LINES = 42, 2
_LONGEST, _SHORTEST, _PAUSE = 6.0, 1.0, 0.7  # Seconds.
_SENTENCE_END = re.compile("[.?!\u2026\u3002][\"')\u201d\u2019]*$")
# SubRip has no escapes, and many players show &lt; as it is. An invisible word joiner keeps tags,
# override codes and the arrow of a timing line from being recognised.
_MARKUP = re.compile(r"<(?=[^\s])|\{(?=\\|\w:)|\\(?=[Nnh])|--(?=>)|&(?=#?\w+;)")


def _lines(words: Sequence[Span], width: int = _LINE_LETTERS) -> list[str]:
    text = " ".join(word.text for word in words)
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


def _fitted(words: list[Span], frame_seconds: float) -> Iterator[list[Span]]:
    """Splits at the longest silence near the middle, which leaves no word stranded."""
    count, brief = len(words), (words[-1].end - words[0].start) * frame_seconds <= _LONGEST
    if count == 1 or (brief and len(_lines(words)) <= _MOST_LINES):
        yield words
        return
    margin = max(count // 5, 1)
    cut = max(
        range(margin, count - margin + 1),
        key=lambda i: (words[i].start - words[i - 1].end, -abs(2 * i - count)),
    )
    yield from _fitted(words[:cut], frame_seconds)
    yield from _fitted(words[cut:], frame_seconds)


def _cues(words: Sequence[Span], frame_seconds: float) -> Iterator[list[Span]]:
    phrase: list[Span] = []
    for word in words:
        if phrase and (
            (word.start - phrase[-1].end) * frame_seconds >= _PAUSE
            or (
                _SENTENCE_END.search(phrase[-1].text)
                and (word.start - phrase[0].start) * frame_seconds >= _SHORTEST
            )
        ):
            yield from _fitted(phrase, frame_seconds)
            phrase = []
        phrase.append(word)
    if phrase:
        yield from _fitted(phrase, frame_seconds)


def _balanced(cue: list[Span]) -> str:
    count = len(_lines(cue))
    narrower = (_lines(cue, width) for width in range(_LINE_LETTERS // 2, _LINE_LETTERS + 1))
    return "\n".join(next(lines for lines in narrower if len(lines) <= count))


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return (
        f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02},{milliseconds % 1000:03}"
    )


def srt(words: Sequence[Span], frame_seconds: float, frames: int) -> str:
    """Cues of up to two lines, which end at pauses and sentences. A brief one lingers if it can."""
    cues, blocks = list(_cues(words, frame_seconds)), []
    for number, cue in enumerate(cues, 1):
        start, end = cue[0].start * frame_seconds, cue[-1].end * frame_seconds
        limit = (cues[number][0].start if number < len(cues) else frames) * frame_seconds
        end = max(end, min(start + _SHORTEST, limit))
        text = _MARKUP.sub("\\g<0>\u2060", _balanced(cue))
        blocks.append(f"{number}\n{_clock(start)} --> {_clock(end)}\n{text}\n\n")
    return "".join(blocks)
