"""A lexicon as token indexes, in which words are found however they are typed."""

import itertools
import unicodedata
import weakref
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias

from gtnpy.formats.files import is_source
from gtnpy.speech.text.letters import WordFinder, without_outer_punctuation
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.words import Word, is_tag, join_words

_PARTS_WORDS = "/\u2026\u200b\u0f0b\u30fb"  # Besides dashes.
_MOST_COMPOUNDS = 16  # Pronunciations of a hyphenated word, from those of its parts.


def _as_lexicon(value: Any) -> Lexicon:
    if isinstance(value, Lexicon):
        return value
    return Lexicon.load(value) if is_source(value) else Lexicon(value)


AnyLexicon: TypeAlias = Annotated[Any, _as_lexicon, "Lexicon | PathLike"]


class Pronunciation(NamedTuple):
    tokens: tuple[int, ...]
    score: float


def parts_words(letter: str) -> bool:
    return letter in _PARTS_WORDS or letter == " " or unicodedata.category(letter) == "Pd"


def hyphenated_parts(word: str) -> list[str]:
    parts = "".join(" " if parts_words(letter) else letter for letter in word).split()
    return list(filter(None, map(without_outer_punctuation, parts)))


def without_delimiters(spelling: tuple[int, ...], tokens: Tokens) -> tuple[int, ...]:
    """Some lexicons end each word with the delimiter. Alignment and decoding add their own."""
    inner = [i for i, token in enumerate(spelling) if token != tokens.delimiter]
    if not inner:
        return ()
    return spelling[inner[0] : inner[-1] + 1]


class Pronunciations:
    """A lexicon as token indexes, in which words are found however they are typed."""

    def __init__(self, tokens: Tokens, lexicon: Lexicon) -> None:
        self.tokens = tokens
        self.listed: dict[str, list[Pronunciation]] = {}
        for word, spelling, score in lexicon.indexed(tokens):
            spelling = without_delimiters(spelling, tokens)
            if spelling:
                self.listed.setdefault(word, []).append(Pronunciation(spelling, score))
        self.finder = WordFinder(self.listed)
        self.longest = max(map(len, self.listed), default=0)

    def matches(self, word: str) -> list[str]:
        """The lexicon's words for this one, with or without its punctuation, in any case."""
        found = self._matches(word)
        if found or is_tag(word):
            return found
        return self._matches(without_outer_punctuation(word))

    def _matches(self, form: str) -> list[str]:
        if not form:
            return []
        return self.finder.alike(form) or self.finder.find(form, ignore_marks=True)

    def of(self, word: str) -> list[Pronunciation]:
        return [each for match in self.matches(word) for each in self.listed[match]]

    def of_compound(self, word: str) -> list[Pronunciation]:
        """For a hyphenated word, from those of its parts."""
        choices = [self.of(part) for part in hyphenated_parts(word)]
        if not choices:
            return []
        combinations = itertools.islice(itertools.product(*choices), _MOST_COMPOUNDS)
        return [self._joined(parts) for parts in combinations]

    def _joined(self, parts: Sequence[Pronunciation]) -> Pronunciation:
        tokens: list[int] = []
        for part in parts:
            if tokens and self.tokens.delimiter is not None:
                tokens.append(self.tokens.delimiter)
            tokens += part.tokens
        return Pronunciation(tuple(tokens), sum(part.score for part in parts))

    def longest_match(self, words: Sequence[Word], first: int) -> int:
        """How many words from `first` on, with no space between them, make one of the lexicon's."""
        end = first + 1
        while end < min(len(words), first + self.longest) and words[end].joined:
            end += 1
        while end > first + 1 and not self.matches(join_words(words[first:end])):
            end -= 1
        return end - first


# Indexing a lexicon costs more than aligning, so each keeps its last index for as long as it lives.
_indexed: weakref.WeakKeyDictionary[Lexicon, Pronunciations] = weakref.WeakKeyDictionary()


def pronunciations(tokens: Tokens, lexicon: Lexicon) -> Pronunciations:
    found = _indexed.get(lexicon)
    if found is None or found.tokens != tokens:
        found = Pronunciations(tokens, lexicon)
        _indexed[lexicon] = found
    return found
