"""The words that are said for a written one: without its punctuation, and parted where that was."""

import re
import unicodedata

from gtnpy.speech.text.letters import APOSTROPHE, is_punctuation, with_plain_apostrophes
from gtnpy.speech.text.words import TAG, Word

# These belong to the spelling of a word: Catalan's middle dot, Hebrew's geresh and gershayim, and
# the joiners of Persian and of India's scripts.
_INSIDE_WORDS = "\u00b7\u05f3\u05f4\u200c\u200d"
_UNSAID_SYMBOLS = "=|~^<>"
_ZERO_WIDTH_SPACE = "\u200b"
_TAGS = re.compile(TAG)
_INITIALS = re.compile(r"\b(?:[^\W\d]\.)+[^\W\d]\b")
_DIGIT_SEPARATOR = re.compile(r"(?<=\d)[.,:](?=\d)")


def _as_said(text: str, place: int) -> str:
    """The character at this place, or a space if it parts two words, or nothing."""
    letter = text[place]
    if letter in _UNSAID_SYMBOLS or letter == _ZERO_WIDTH_SPACE:
        return " "
    if not is_punctuation(letter) or letter == APOSTROPHE or letter in _INSIDE_WORDS:
        return letter
    if _DIGIT_SEPARATOR.match(text, place):
        return letter
    is_invisible = unicodedata.category(letter) == "Cf"
    return "" if is_invisible else " "


def spoken_parts(word: str, keeps_outer_apostrophes: bool = False) -> list[str]:
    """Two for "well-known" or "and/or", one for "don't", "3.5" or "U.S.A.", and none for a tag."""
    if word.isalpha():
        return [word]
    text = _TAGS.sub(" ", with_plain_apostrophes(word))
    text = _INITIALS.sub(lambda initials: initials[0].replace(".", ""), text)
    parts = "".join(_as_said(text, place) for place in range(len(text))).split()
    if keeps_outer_apostrophes:
        return [part.strip(_INSIDE_WORDS) for part in parts if part.strip(_INSIDE_WORDS + "'")]
    bare = (part.strip(_INSIDE_WORDS + APOSTROPHE) for part in parts)
    return list(filter(None, bare))


def spoken_words(words: list[Word]) -> list[str]:
    return [part for word in words for part in spoken_parts(word.text)]
