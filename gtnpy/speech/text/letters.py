"""Unicode's rules for letters: case, marks, punctuation, and scripts without spaces."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator

APOSTROPHE = "'"
DOTLESS_I = "\u0131"
DOTTED_CAPITAL_I = "\u0130"

_APOSTROPHES = str.maketrans(dict.fromkeys("\u2018\u2019\u02bc`", APOSTROPHE))
_SAME_LETTER = _APOSTROPHES | str.maketrans({DOTTED_CAPITAL_I: "i"})
_SPOKEN_SIGNS = "%&@#\uff05\uff06\uff20\uff03\u066a"  # Unicode calls these punctuation.
_SIGMA = "\u03c3"
_FINAL_SIGMA = "\u03c2"
_DOT_ABOVE = "\u0307"
_SHARP_S = "\xdf"  # It is lower case, but stays in many words that are put in capitals.
_TATWEEL = "\u0640"  # It only stretches an Arabic word.
_IDEOGRAPHIC = ("CJK ", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "IDEOGRAPHIC", "BOPOMOFO")
_UNSPACED = (*_IDEOGRAPHIC, "THAI ", "LAO ", "KHMER ", "MYANMAR ", "TIBETAN ", "YI ", "TAI ")
_LATIN_VARIANT = re.compile(
    r"LATIN SMALL (?:LETTER|LIGATURE) (?:DOTLESS )?([A-Z]|[AO]E)(?: WITH .*)?"
)
_JAMO = re.compile(r"HANGUL (?:CHO|JUNG|JONG)SEONG (.*)")


def caseless(text: str, dotless: bool = False) -> str:
    """The form in which text is compared: lower case, with marks apart from their letters.

    With `dotless`, I is the capital of the dotless i, as in Turkish.
    """
    if text.isascii() and not dotless:
        return text.lower().replace("`", APOSTROPHE)
    text = unicodedata.normalize("NFC", text).translate(_SAME_LETTER)
    if dotless:
        text = text.replace("I", DOTLESS_I)
    lowered = unicodedata.normalize("NFD", text.lower())
    return lowered.replace(_FINAL_SIGMA, _SIGMA).replace("i" + _DOT_ABOVE, "i")


def with_plain_apostrophes(text: str) -> str:
    return text.translate(_APOSTROPHES)


def case_folded(text: str) -> str:
    """`caseless`, and blind to what capitals lose, as in STRASSE and ILIK."""
    key = caseless(text)
    if key.isascii():
        return key
    return unicodedata.normalize("NFKD", key).casefold().replace(DOTLESS_I, "i")


def unmarked(text: str) -> str:
    """`case_folded`, without accents and vowel marks."""
    key = case_folded(text)
    if key.isascii():
        return key
    return "".join(letter for letter in key if not (is_mark(letter) or letter == _TATWEEL))


def is_turkic(text: str) -> bool:
    return DOTLESS_I in text or DOTTED_CAPITAL_I in text


def is_mark(letter: str) -> bool:
    return unicodedata.category(letter)[0] == "M"


@functools.cache
def is_punctuation(letter: str) -> bool:
    """Whether a character is written but never said. Invisible ones count."""
    category = unicodedata.category(letter)
    return (category[0] == "P" or category == "Cf") and letter not in _SPOKEN_SIGNS


def is_all_punctuation(text: str) -> bool:
    if text.isalpha():
        return False
    return all(letter == " " or is_punctuation(letter) for letter in text)


def without_outer_punctuation(word: str) -> str:
    if word.isalpha():
        return word
    outer = {letter for letter in word if letter == " " or is_punctuation(letter)}
    return word.strip("".join(outer))


@functools.cache
def is_unspaced(letter: str) -> bool:
    """Whether a letter or a mark is of a script that puts no spaces between words."""
    is_letter = unicodedata.category(letter)[0] in "LM" or letter == "\u3007"
    return is_letter and unicodedata.name(letter, "").startswith(_UNSPACED)


def is_ideographic(letter: str) -> bool:
    """Whether a character is Chinese or Japanese, or is punctuation as wide as those."""
    if is_punctuation(letter):
        return unicodedata.east_asian_width(letter) in "WF"
    return unicodedata.name(letter, "").startswith(_IDEOGRAPHIC)


def clusters(text: str) -> list[str]:
    """Each character with the marks that follow it."""
    if text.isascii():
        return list(text)
    found: list[str] = []
    for letter in text:
        if found and is_mark(letter):
            found[-1] += letter
        else:
            found.append(letter)
    return found


def stand_ins(letter: str) -> Iterator[str]:
    """What can be written for a caseless letter where it is lacking, best first."""
    if letter == _TATWEEL:
        yield ""
    yield letter.casefold()
    yield caseless(unicodedata.normalize("NFKD", letter))
    name = unicodedata.name(letter, "")
    if variant := _LATIN_VARIANT.fullmatch(name):
        yield variant[1].lower()
    if jamo := _JAMO.fullmatch(name):
        # Many Korean models have one token for a consonant, wherever it stands in a syllable.
        for kind in ("LETTER", "CHOSEONG"):
            try:
                yield unicodedata.lookup(f"HANGUL {kind} {jamo[1]}")
            except KeyError:
                continue


def _turkic_upper(word: str) -> str:
    return word.replace("i", DOTTED_CAPITAL_I).upper()


def _turkic_lower(word: str) -> str:
    return word.replace(DOTTED_CAPITAL_I, "i").replace("I", DOTLESS_I).lower()


def _lower(word: str) -> str:
    return word.replace(DOTTED_CAPITAL_I, "i").lower()


KEEP_CASE = str  # What `case_of` gives for words in both cases, or in neither.


def case_of(words: Iterable[str]) -> Callable[[str], str]:
    """What puts a word in the letter case of these, if they have only one.

    Tags, and Kaldi's !SIL, do not count.
    """
    text = "".join(word for word in words if word[:1] not in "<[!").replace(_SHARP_S, "")
    if text.isupper():
        return _turkic_upper if DOTTED_CAPITAL_I in text else str.upper
    if text.islower():
        return _turkic_lower if DOTLESS_I in text else _lower
    return KEEP_CASE


def common_case(words: list[str]) -> tuple[Callable[[str], str], bool]:
    """What puts these words in one case, which is lower if they have both, and whether they do."""
    if case_of(words) is not KEEP_CASE:
        return KEEP_CASE, False
    return _turkic_lower if _is_mostly_turkic(words) else _lower, True


def _is_mostly_turkic(words: list[str]) -> bool:
    """One Turkish name in an English text must not turn every I into a dotless one."""
    return 20 * sum(map(is_turkic, words)) > len(words)


class WordFinder:
    """Looks words up among others that may be written in another case or form.

    The closest matches win, so a list that tells two words apart is never read as if it did not.
    """

    def __init__(self, words: Iterable[str]) -> None:
        self.words = dict.fromkeys(words)
        self._groups: dict[Callable[[str], str], dict[str, list[str]]] = {}

    def alike(self, word: str, fold: Callable[[str], str] = caseless) -> list[str]:
        """The words that are the same as this one once both are folded."""
        if fold not in self._groups:
            groups: dict[str, list[str]] = {}
            for each in self.words:
                groups.setdefault(fold(each), []).append(each)
            self._groups[fold] = groups
        return self._groups[fold].get(fold(word), [])

    def find(self, word: str, *, ignore_marks: bool = False) -> list[str]:
        if word in self.words:
            return [word]
        found = self.alike(word) or self.alike(word, case_folded)
        if not found and ignore_marks:
            return self.alike(word, unmarked)
        return found
