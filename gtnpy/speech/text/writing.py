"""Which text some tokens write."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from gtnpy.speech.spans import Span, confidence
from gtnpy.speech.text.letters import (
    APOSTROPHE,
    caseless,
    is_ideographic,
    is_punctuation,
    is_unspaced,
)
from gtnpy.speech.text.pieces import to_bytes
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.words import opens

_SPACE_BEFORE_STOP = re.compile(r" (?=[.,?!])")
_INNER_SPACE = re.compile(r"(?<=(?P<before>\w)) (?=(?P<after>\w))")


def printable(text: str) -> str:
    """With stray bytes made into letters, or into U+FFFD where they make none, and marks composed."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", to_bytes(text).decode(errors="replace"))


def parted(text: str) -> tuple[str, str, str]:
    """The spaces and punctuation before a text's letters, the letters, and those after them."""
    if text.isalpha():
        return "", text, ""
    outer = "".join(
        letter
        for letter in text
        if letter == " " or (is_punctuation(letter) and caseless(letter) != APOSTROPHE)
    )
    rest = text.lstrip(outer)
    letters = rest.rstrip(outer)
    return text[: len(text) - len(rest)], letters, rest[len(letters) :]


class Timing(NamedTuple):
    """Of the tokens that write a word's letters."""

    start: int
    end: int
    frames: int
    log_probability: float

    def then(self, later: "Timing") -> "Timing":
        total = self.log_probability + later.log_probability
        return Timing(self.start, later.end, self.frames + later.frames, total)


class _Word(NamedTuple):
    text: str
    timing: Timing
    joined: bool

    def span(self) -> Span:
        start, end, frames, log_probability = self.timing
        return Span(self.text, start, end, confidence(log_probability, frames), joined=self.joined)


def _first_opening(signs: Sequence[str]) -> int:
    """The index of the first that belongs to the word after, or else their number."""
    for place, sign in enumerate(signs):
        if opens(sign):
            return place
    return len(signs)


def _shared_out(gap: str) -> tuple[str, str]:
    """The punctuation between two words, as what ends the first and what begins the second."""
    if " " not in gap:
        cut = _first_opening(gap)
        return gap[:cut], gap[cut:]
    first, *between, last = gap.split(" ")
    alone = [signs for signs in between if signs]
    cut = _first_opening(alone)
    return " ".join([first, *alone[:cut]]), " ".join([*alone[cut:], last])


class Writer:
    """Makes spans of words that come one at a time. Punctuation stays with its word.

    It holds the last word back, since what follows may belong to it. A shallow copy is independent.
    """

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self._has_phones = tokens.are_written_apart
        self._last: _Word | None = None
        self._gap = ""  # The spaces and punctuation since.

    def text_of(self, tokens: list[int]) -> str:
        texts = [self.tokens.texts[token] for token in tokens]
        if self._has_phones:
            return " " + " ".join(text for text in texts if text.strip())
        text = printable("".join(texts))
        return text if text.isascii() else _INNER_SPACE.sub(self._space_between, text)

    def _space_between(self, letters: re.Match[str]) -> str:
        return "" if self._needs_no_space(letters["before"] + letters["after"]) else " "

    def add_gap(self, text: str) -> None:
        if self.tokens.word_mark == "##":
            # WordPiece makes a word of every sign, whether or not a space came before it.
            text = _SPACE_BEFORE_STOP.sub("", text)
        self._gap += text

    def _needs_no_space(self, text: str) -> bool:
        """Word pieces and phones part Chinese and Japanese words too, but their text does not."""
        parts_all_words = self.tokens.word_mark is not None or self._has_phones
        return parts_all_words and all(map(is_ideographic, text))

    def _gap_before(self, word: str) -> str:
        """Less the punctuation that the words beside it have already, as a lexicon's "Mr." does."""
        gap = self._gap
        if not gap.strip():
            return gap
        if self._last is not None:
            _, _, ending = parted(self._last.text)
            gap = gap.removeprefix(ending)
        opening, _, _ = parted(word)
        return gap.removesuffix(opening)

    def add_word(self, letters: str, timing: Timing) -> list[Span]:
        """Returns the spans that are now complete."""
        last = self._last
        gap = self._gap_before(letters)
        self._gap = ""
        if last is None:
            self._last = _Word(gap.lstrip() + letters, timing, joined=False)
            return []
        if " " in gap and self._needs_no_space(last.text[-1] + gap.replace(" ", "") + letters[0]):
            gap = gap.replace(" ", "")
        ending, opening = _shared_out(gap)
        is_unspaced_here = is_unspaced(last.text[-1]) or is_unspaced(letters[0])
        if " " in gap:
            sides = (last.text + ending)[-1] + (opening + letters)[0]
            joined = self._needs_no_space(sides)
        elif gap and not is_unspaced_here and gap.isascii():  # As in well-known.
            self._last = last._replace(
                text=last.text + gap + letters, timing=last.timing.then(timing)
            )
            return []
        else:
            joined = is_unspaced_here or bool(gap) or self.tokens.has_boundaries
        self._last = _Word(opening + letters, timing, joined)
        return [last._replace(text=last.text + ending).span()]

    def finish(self) -> list[Span]:
        if self._last is None:
            return []
        gap = self._gap_before("")
        ending = " ".join(filter(None, gap.split(" ")))
        if ending and gap.startswith(" ") and not self._needs_no_space(ending[0]):
            ending = " " + ending
        return [self._last._replace(text=self._last.text + ending).span()]
