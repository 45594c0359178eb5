"""The words of a text that was saved as subtitles, or with Markdown links in it."""

import html
import re

_TIMING = re.compile(r"[ \t]*(?:\d+:)?\d\d:\d\d[.,]\d{1,3}[ \t]+-->[ \t].*")
_CUE_MARKUP = re.compile(r"<[^<>\n]{1,200}>|\{\\[^{}\n]{1,200}\}|\u2060")
_LINK = re.compile(r"\[([^\[\]\n]{1,200})\]\([^()\s]{1,2000}\)")
_HYPHEN_AT_LINE_END = re.compile(r"-(?<=[^\W\d]-)\n[ \t]*(?=[a-z\u00df-\u00ff])")
_BYTES_TO_TELL_BY = 10_000


def is_subtitles(text: str) -> bool:
    """Whether it is SubRip or WebVTT."""
    return any(map(_TIMING.fullmatch, text[:_BYTES_TO_TELL_BY].split("\n")))


def _cue_texts(text: str) -> str:
    """A line for each cue. Its text runs from its times to the next blank line."""
    cues = []
    for block in re.split(r"\n[ \t]*\n", text):
        lines = block.split("\n")
        timing = next((place for place, line in enumerate(lines) if _TIMING.fullmatch(line)), None)
        if timing is not None:
            cues.append(html.unescape(_CUE_MARKUP.sub("", " ".join(lines[timing + 1 :]))))
    return "\n".join(cues)


def without_markup(text: str) -> str:
    """Links become their text, and a word that a line's end broke is joined at its hyphen."""
    if is_subtitles(text):
        return _cue_texts(text)
    if "](" in text:
        text = _LINK.sub(r"\1", text)
    return _HYPHEN_AT_LINE_END.sub("-", text)
