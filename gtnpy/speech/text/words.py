"""Parting a text into words and sentences, and putting words together again."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, NamedTuple, Protocol, TypeAlias

from gtnpy.core.arguments import instance_of, list_of, wrong_type
from gtnpy.speech.text.letters import (
    clusters,
    is_all_punctuation,
    is_punctuation,
    is_unspaced,
    without_outer_punctuation,
)

WILDCARD = "*"

TAG = r"\[[^\[\]\n]{1,60}\]|<[^<>\s][^<>\n]{0,60}>"
_TAG_WITH_PUNCTUATION = re.compile(rf"\W*?(?:{TAG})\W*")
# What lies between spaces. A tag in square brackets may have spaces inside it.
_CHUNK = re.compile(r"(?:\[[^\[\]\n]{1,60}\]|\S)+")
_UNIT = re.compile(rf"({TAG})")
DASH = re.compile(r"--+|\.\.\.+|[\u2013\u2014\u2015\u2026]")  # Or an ellipsis.
_OPENERS = "\u00bf\u00a1"  # Spanish opens with these, but Unicode does not say so.
_FULL_STOPS = (
    ".?!\u2026\u3002\uff0e\uff01\uff1f\uff61\u061f\u06d4\u0589\u0964\u0965\u1362\u104b\u17d4"
)
# Abbreviations that a capital often follows. A lower-case word never begins a sentence anyway.
_TITLES = re.compile(
    "mrs?|ms|mx|dra?|prof|st|mt|sra?|srta|jr|rev|hon|gen|col|capt|lt|sgt|gov|sen|rep|vs|cf"
    "|mme|mlle|mgr|hr|frl?|sig|dott|bzw|ca|vgl|nr"
)


class Word(NamedTuple):
    """A word as it was typed, with its punctuation."""

    text: str
    joined: bool = False  # No space comes before it, as in Chinese or Thai.
    starts_sentence: bool = False


class Written(Protocol):
    @property
    def text(self) -> str: ...
    @property
    def joined(self) -> bool: ...


def join_words(words: Iterable[Written]) -> str:
    parts = [word.text if word.joined else " " + word.text for word in words]
    return "".join(parts).removeprefix(" ")


def is_tag(word: str) -> bool:
    """Whether a word is such as [noise], which names a sound and does not spell it."""
    return _TAG_WITH_PUNCTUATION.fullmatch(word) is not None


def is_only_punctuation(word: str) -> bool:
    return WILDCARD not in word and is_all_punctuation(word)


def opens(punctuation: str) -> bool:
    """Whether punctuation that stands alone belongs to the word after it."""
    return unicodedata.category(punctuation[0]) in ("Ps", "Pi") or punctuation[0] in _OPENERS


def ends_sentence(word: str, following: str) -> bool:
    """Whether a full stop or its like parts two words, and is not that of an abbreviation."""
    if word.isalpha():
        return False
    bare = without_outer_punctuation(word)
    ending = word[word.rfind(bare) + len(bare) :] if bare else word
    stops = {letter for letter in ending if letter in _FULL_STOPS}
    if stops != {"."}:
        return bool(stops)
    is_initial = len(bare) == 1 and bare.isupper() and bare != "I"
    is_dotted = "." in bare and all(len(part) <= 2 and part.isalpha() for part in bare.split("."))
    goes_on = without_outer_punctuation(following)[:1].islower() and not bare.islower()
    return not (is_initial or is_dotted or goes_on or _TITLES.fullmatch(bare.lower()))


def _unspaced_units(text: str) -> Iterator[str]:
    """Each letter of a script without spaces, and whatever stands between two of them."""
    run = ""  # Digits, or letters of a script that has spaces.
    for cluster in clusters(text):
        if is_unspaced(cluster[0]) or cluster == WILDCARD:
            stands_alone = True
        elif is_punctuation(cluster[0]):
            # ASCII punctuation may be part of a run, as in 3.5 or don't.
            stands_alone = not run or not cluster.isascii()
        else:
            stands_alone = False
        if not stands_alone:
            run += cluster
            continue
        if run:
            yield run
            run = ""
        yield cluster
    if run:
        yield run


def _units(chunk: str) -> list[str]:
    """The parts of a text without spaces that can have times of their own."""
    if chunk.isascii() or not any(map(is_unspaced, chunk)):
        return [chunk]
    units = []
    for part in _UNIT.split(chunk):
        if is_tag(part):
            units.append(part)
        else:
            units += _unspaced_units(part)
    return units


def _with_punctuation_attached(parts: Iterable[Word]) -> list[Word]:
    words: list[Word] = []
    waiting = None  # Punctuation that is still to get its word.
    for part in parts:
        if waiting is not None:
            part = waiting._replace(text=join_words([waiting, part]))
            waiting = None
        if not is_only_punctuation(part.text):
            words.append(part)
        elif not words or part.starts_sentence or opens(part.text):
            waiting = part
        else:
            words[-1] = words[-1]._replace(text=join_words([words[-1], part]))
    if waiting is not None and words:
        words[-1] = words[-1]._replace(text=join_words([words[-1], waiting]))
    return words


def _with_sentences(words: list[Word]) -> list[Word]:
    marked = []
    for index, word in enumerate(words):
        if index == 0 or ends_sentence(words[index - 1].text, word.text):
            word = word._replace(starts_sentence=True)
        marked.append(word)
    return marked


def split_words(text: str) -> list[Word]:
    """The words of a text. A line, and whatever follows a full stop, starts a sentence.

    Punctuation stays with its word, and a tag such as [long pause] is one word. In a script without
    spaces, each letter counts as a word.
    """
    parts = []
    for line in text.splitlines():
        starts_line = True
        for chunk in _CHUNK.findall(line):
            for place, unit in enumerate(_units(chunk)):
                single_spaced = " ".join(unit.split())
                parts.append(Word(single_spaced, joined=place > 0, starts_sentence=starts_line))
                starts_line = False
    return _with_sentences(_with_punctuation_attached(parts))


def as_words(value: Any) -> list[Word]:
    """From a text, or from a list of words, which are taken as they are."""
    if isinstance(value, str):
        return split_words(value)
    if not isinstance(value, list | tuple):
        raise wrong_type("a string or a list of words", value)
    texts = list_of(instance_of(str))(value)
    return _with_sentences([Word(text) for text in texts])


Words: TypeAlias = Annotated[Any, as_words, "str | Sequence[str]"]
