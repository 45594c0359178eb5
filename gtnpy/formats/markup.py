"""The words of a text that was saved as subtitles, or with Markdown links or broken words in it."""

import html
import re

_TIME = r"(?:\d+:)?\d\d:\d\d[.,]\d{1,3}"
_SETTINGS = r"(?:[ \t]+[A-Za-z]\w*:\S+)*"  # Such as align:start.
_TIMING = re.compile(rf"^[ \t]*\[?{_TIME}[ \t]+-->[ \t]+{_TIME}(?:\]|{_SETTINGS})", re.MULTILINE)
_WEBVTT_COMMENT = re.compile(r"\n\n(?:NOTE|STYLE|REGION)\b.*(?:\n.+)*")
_WEBVTT_ID = re.compile(r"\n\n.+\n\Z")
_WORD_TIME = re.compile(f"<{_TIME}>")
_CUE_SPACE = re.compile(r"<br ?/?>|\\[Nh]")
_CUE_MARKUP = re.compile(r"</?\w[^<>\n]{0,200}>|\{\\[^{}\n]{1,200}\}|\u2060")
_LINK = re.compile(r"\[([^\[\]\n]{1,200})\]\([^()\s]{1,2000}\)")
_HYPHEN_AT_LINE_END = re.compile(r"-(?<=[^\W\d]-)\n[ \t]*(?=[a-z\u00df-\u00ff])")
_LETTERS = re.compile(r"[^\W\d]+")
_BYTES_TO_TELL_BY = 10_000
_LONGEST_WORD = 40


def is_subtitles(text: str) -> bool:
    """Whether it is SubRip or WebVTT, or has Whisper's times before each line."""
    return _TIMING.search(text[:_BYTES_TO_TELL_BY]) is not None


def _without_number(text: str) -> str:
    before, _, last_line = text.rstrip().rpartition("\n")
    return before if last_line.strip().isdigit() else text


def _cues(text: str) -> list[str]:
    """What stands between the times of one cue and the number or id of the next."""
    heading, *cues = _TIMING.split(text)
    if heading.lstrip().startswith("WEBVTT"):
        return [_WEBVTT_ID.sub("", _WEBVTT_COMMENT.sub("", cue)) for cue in cues]
    if _without_number(heading) != heading:
        return [*map(_without_number, cues[:-1]), cues[-1]]
    return cues


def _cue_texts(text: str) -> str:
    """A line for each cue. Rolling captions time a line's words, and then repeat it without times."""
    is_rolling = _WORD_TIME.search(text) is not None
    texts = []
    previous = None
    for cue in _cues(text):
        lines = []
        for line in filter(str.strip, cue.split("\n")):
            plain = html.unescape(_CUE_MARKUP.sub("", _CUE_SPACE.sub(" ", line))).strip()
            if not (is_rolling and plain == previous and not _WORD_TIME.search(line)):
                lines.append(plain)
            previous = plain
        texts.append(" ".join(lines))
    return "\n".join(filter(None, texts))


def _with_whole_words(text: str) -> str:
    """Joins a word that a line's end broke. Its hyphen stays, unless the text has it without."""
    if not _HYPHEN_AT_LINE_END.search(text):
        return text
    words = set(_LETTERS.findall(text.lower()))

    def joint(gap: re.Match[str]) -> str:
        before = _LETTERS.findall(text, max(gap.start() - _LONGEST_WORD, 0), gap.start())[-1]
        after = _LETTERS.findall(text, gap.end(), gap.end() + _LONGEST_WORD)[:1]
        return "" if "".join([before, *after]).lower() in words else "-"

    return _HYPHEN_AT_LINE_END.sub(joint, text)


def without_markup(text: str) -> str:
    """Subtitles become their cues' lines, links their text, and broken words whole."""
    if is_subtitles(text):
        return _cue_texts(text)
    if "](" in text:
        text = _LINK.sub(r"\1", text)
    return _with_whole_words(text)
