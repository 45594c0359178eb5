"""Words with times, as SubRip or WebVTT subtitles."""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence

from gtnpy.speech.alignment.intervals import Interval, longest_gap
from gtnpy.speech.spans import Span
from gtnpy.speech.text.letters import is_punctuation
from gtnpy.speech.text.words import ends_sentence, is_only_punctuation, join_words, opens

_LINE_WIDTH = 42
_MOST_LINES = 2
# In seconds: the limits on a cue's length, and the silence that ends one.
_LONGEST = 6.0
_SHORTEST = 1.0
_PAUSE = 0.7
# SubRip has no escapes, and many players show &lt; as it is. An invisible word joiner keeps tags,
# override codes and the arrow of a timing line from being recognised.
_MARKUP = re.compile(r"<(?=[^\s])|\{(?=\\|\w:)|\\(?=[Nnh])|--(?=>)|&(?=#?\w+;)")
# Letters that are no syllable by themselves, by their Unicode names.
_NEEDS_NEXT = re.compile(r"THAI CHARACTER SARA (A?E|O|AI .*)|LAO VOWEL SIGN (EI?|O|A[YI])")
_NEEDS_PREVIOUS = re.compile(
    r"(THAI CHARACTER SARA|LAO VOWEL SIGN) A[AM]?|.*ANA LETTER SMALL .*|.* (SOUND|ITERATION) MARK"
)


def _width(text: str) -> int:
    """In columns: two for a Chinese character, and none for a mark."""
    if text.isascii():
        return len(text)
    shown = [letter for letter in text if unicodedata.category(letter) not in ("Mn", "Me", "Cf")]
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in shown)


def _belong_together(first: Span, second: Span, frame_seconds: float) -> bool:
    if is_only_punctuation(first.text):
        return True
    if is_only_punctuation(second.text):
        return not opens(second.text.strip())
    if second.joined:
        last_name = unicodedata.name(first.text[-1], "")
        next_name = unicodedata.name(second.text[0], "")
        if _NEEDS_NEXT.fullmatch(last_name) or _NEEDS_PREVIOUS.fullmatch(next_name):
            return True
    is_abbreviation = first.text.endswith(".") and not ends_sentence(first.text, second.text)
    return is_abbreviation and (second.start - first.end) * frame_seconds < _LONGEST / 2


def _merged(first: Span, second: Span) -> Span:
    """Punctuation takes no time."""
    start = second.start if is_only_punctuation(first.text) else first.start
    end = first.end if is_only_punctuation(second.text) else second.end
    return first._replace(text=join_words([first, second]), start=start, end=end)


def _unbreakable(words: Sequence[Span], frame_seconds: float) -> list[Span]:
    """The spoken words, with those joined up that no line or cue may end between."""
    units: list[Span] = []
    for word in words:
        if not (word.spoken and word.text.strip()):
            continue
        if units and _belong_together(units[-1], word, frame_seconds):
            units[-1] = _merged(units[-1], word)
        else:
            units.append(word)
    if units and is_only_punctuation(units[-1].text):
        last = units.pop()
        if units:
            units[-1] = _merged(units[-1], last)
    return units


def _lines(words: Sequence[Span], width: int = _LINE_WIDTH) -> list[str]:
    lines: list[list[Span]] = []
    for word in words:
        if lines and _width(join_words([*lines[-1], word])) <= width:
            lines[-1].append(word)
        else:
            lines.append([word])
    return [join_words(line) for line in lines]


def _fitted(words: list[Span], frame_seconds: float) -> Iterator[list[Span]]:
    """Splits at the longest silence near the middle, which leaves no word stranded."""
    count = len(words)
    is_brief = (words[-1].end - words[0].start) * frame_seconds <= _LONGEST
    if count == 1 or (is_brief and len(_lines(words)) <= _MOST_LINES):
        yield words
        return

    def merit(cut: int) -> tuple[bool, int, int]:
        # Without spaces, only punctuation shows for certain that a word ends.
        ends_word = not words[cut].joined or is_punctuation(words[cut - 1].text[-1])
        return ends_word, words[cut].start - words[cut - 1].end, -abs(2 * cut - count)

    margin = max(count // 5, 1)
    cut = max(range(margin, count - margin + 1), key=merit)
    yield from _fitted(words[:cut], frame_seconds)
    yield from _fitted(words[cut:], frame_seconds)


def _ends_phrase(phrase: Sequence[Span], following: Span, frame_seconds: float) -> bool:
    if (following.start - phrase[-1].end) * frame_seconds >= _PAUSE:
        return True
    is_long_enough = (following.start - phrase[0].start) * frame_seconds >= _SHORTEST
    return is_long_enough and ends_sentence(phrase[-1].text, following.text)


def _cues(words: Sequence[Span], frame_seconds: float) -> Iterator[list[Span]]:
    phrase: list[Span] = []
    for word in _unbreakable(words, frame_seconds):
        if phrase and _ends_phrase(phrase, word, frame_seconds):
            yield from _fitted(phrase, frame_seconds)
            phrase = []
        phrase.append(word)
    if phrase:
        yield from _fitted(phrase, frame_seconds)


def _balanced(cue: list[Span]) -> str:
    """The text in the narrowest lines that do not make more of them."""
    count = len(_lines(cue))
    narrower = (_lines(cue, width) for width in range(_LINE_WIDTH // 2, _LINE_WIDTH + 1))
    return "\n".join(next(lines for lines in narrower if len(lines) <= count))


def _clock(seconds: float, separator: str) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    hours, minutes = divmod(minutes, 60)
    whole_seconds, milliseconds = divmod(milliseconds, 1000)
    return f"{hours:02}:{minutes:02}:{whole_seconds:02}{separator}{milliseconds:03}"


def _timed_cues(words: Sequence[Span], frame_seconds: float, frames: int) -> Iterator[Interval]:
    """In seconds. A cue lasts until the next unless a pause parts them, and a brief one lingers."""
    cues = list(_cues(words, frame_seconds))
    for number, cue in enumerate(cues, 1):
        start = cue[0].start
        end = cue[-1].end
        is_last = number == len(cues)
        next_start = frames if is_last else cues[number][0].start
        shown_until = max(end, min(start + _SHORTEST / frame_seconds, next_start))
        if not is_last and next_start - shown_until <= longest_gap(frame_seconds):
            shown_until = next_start
        yield Interval(start * frame_seconds, shown_until * frame_seconds, _balanced(cue))


def srt(words: Sequence[Span], frame_seconds: float, frames: int) -> str:
    """Cues of up to two lines, which end at pauses and sentences. Unspoken words are left out."""
    blocks = []
    for number, (start, end, text) in enumerate(_timed_cues(words, frame_seconds, frames), 1):
        safe = _MARKUP.sub("\\g<0>\u2060", text)
        blocks.append(f"{number}\n{_clock(start, ',')} --> {_clock(end, ',')}\n{safe}\n\n")
    return "".join(blocks)


def vtt(words: Sequence[Span], frame_seconds: float, frames: int) -> str:
    """The same cues as `srt` has."""
    blocks = ["WEBVTT\n\n"]
    for start, end, text in _timed_cues(words, frame_seconds, frames):
        safe = html.escape(text, quote=False)
        blocks.append(f"{_clock(start, '.')} --> {_clock(end, '.')}\n{safe}\n\n")
    return "".join(blocks)
