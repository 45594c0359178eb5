"""Which sequences of tokens spell a text, as people type it."""

import functools
import math
import warnings
import weakref
from collections.abc import Sequence
from typing import NamedTuple

from gtnpy.speech.text.alphabet import BOUNDARY, Alphabet
from gtnpy.speech.text.letter_spelling import may_lack_mark, spell_by_letter
from gtnpy.speech.text.letters import is_unspaced, without_outer_punctuation
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.numbers import NumberReader
from gtnpy.speech.text.pronunciations import Pronunciation, pronunciations
from gtnpy.speech.text.segmentation import Arc, Spelling
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.words import Word, is_tag, join_words

# Spelling a word costs more than aligning it, and the utterances of a corpus share most of their
# words. So spellings by letter are kept for as long as the tokens' alphabet lives, up to a limit.
_MOST_REMEMBERED = 4096
_remembered: weakref.WeakKeyDictionary[Alphabet, dict[str, list[Spelling]]]
_remembered = weakref.WeakKeyDictionary()


class Stretch(NamedTuple):
    """Words that are spelt together: one word or, without spaces, several that a token may span."""

    words: range
    spellings: list[Spelling]  # Alternatives.
    wildcard: bool  # Whether anything may stand for it. That is so at least if it has no spelling.


def _chain(pronunciation: Pronunciation, tokens: Tokens, num_words: int) -> Spelling:
    """A spelling with one path. Tokens have no letters to tell words by, so words share them evenly."""
    count = len(pronunciation.tokens)
    arcs = []
    for place, token in enumerate(pronunciation.tokens):
        if tokens.texts[token] == BOUNDARY and count > 1:
            words = range(0)
        else:
            words = range(place * num_words // count, math.ceil((place + 1) * num_words / count))
        score = pronunciation.score if place == 0 else 0.0
        arcs.append(Arc(place, place + 1, token, words, score))
    return Spelling(arcs, frozenset([count]), fewest_tokens=count)


class Speller:
    """Spells words with tokens: by the lexicon if it has them, and otherwise in every way.

    With a language, a number is also spelt as it may be said.
    Word marks are part of a spelling. The delimiter between two stretches is not.
    """

    def __init__(
        self, tokens: Tokens, lexicon: Lexicon | None, language: str | None = None
    ) -> None:
        self.tokens = tokens
        self._language = language
        self._by_number: dict[str, list[Spelling]] = {}
        self.alphabet = tokens.alphabet
        self.lexicon = None if lexicon is None else pronunciations(tokens, lexicon)
        # Beside a lexicon, tokens that cannot part words are phones, whatever they look like.
        self.spells_by_letter = lexicon is None or tokens.are_letters
        self._by_word: dict[str, list[Spelling]] = {}
        self._remembered = _remembered.setdefault(self.alphabet, {})

    def stretches(self, words: Sequence[Word]) -> list[Stretch]:
        """Every word, in order, in one stretch."""
        found = []
        first = 0
        while first < len(words):
            count = self._stretch_length(words, first)
            spellings = self._spellings(words[first : first + count])
            wildcard = not spellings or self._may_be_said_otherwise(words[first].text)
            if wildcard and count == 1 and self._language is not None:
                spellings = spellings + self._said_in_words(words[first].text)
            found.append(Stretch(range(first, first + count), spellings, wildcard))
            first += count
        return found

    def spellings(self, word: str) -> list[Spelling]:
        """For one word. Empty if it cannot be spelt."""
        if word not in self._by_word:
            self._by_word[word] = self._listed(word, 1) or self._word_by_letter(word)
        return self._by_word[word]

    def shortest(self, word: str) -> tuple[int, ...]:
        """The fewest tokens that write a word's first spelling. Empty if it has none."""
        spellings = self.spellings(word)
        return spellings[0].shortest() if spellings else ()

    @functools.cached_property
    def _numbers(self) -> NumberReader | None:
        try:
            reader = NumberReader(self._language or "")
        except ModuleNotFoundError as error:
            warnings.warn(f"numbers are wildcards; to spell them out, {error}", stacklevel=2)
            return None
        if not reader.is_known:
            message = f"numbers cannot be spelt out in {self._language!r}, so they are wildcards"
            warnings.warn(message, stacklevel=2)
        return reader

    def _said_in_words(self, word: str) -> list[Spelling]:
        """For each way to say a number."""
        if word not in self._by_number:
            has_digits = any(map(str.isdecimal, word)) and not is_tag(word)
            readings = self._numbers.readings(word) if has_digits and self._numbers else []
            compounds = (reading.replace(" ", "-") for reading in readings)
            self._by_number[word] = [each for text in compounds for each in self.spellings(text)]
        return self._by_number[word]

    def _spellings(self, words: Sequence[Word]) -> list[Spelling]:
        if len(words) == 1 and not may_lack_mark(words[0], self.tokens):
            return self.spellings(words[0].text)
        listed = self._listed(join_words(words), len(words))
        if listed or not self.spells_by_letter:
            return listed
        return spell_by_letter(words, self.tokens)

    def _word_by_letter(self, word: str) -> list[Spelling]:
        if not self.spells_by_letter:
            return []
        spellings = self._remembered.get(word)
        if spellings is None:
            spellings = spell_by_letter([Word(word)], self.tokens)
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered.clear()
            self._remembered[word] = spellings
        return spellings

    def _may_be_said_otherwise(self, word: str) -> bool:
        """Bytes spell anything, such as digits that the model writes out as words."""
        return self.alphabet.has_bytes and not any(map(str.isalpha, word))

    def _stretch_length(self, words: Sequence[Word], first: int) -> int:
        if self.lexicon is not None:
            return self.lexicon.longest_match(words, first)
        end = first + 1
        while end < len(words) and words[end].joined and not words[end].starts_sentence:
            if not self._may_share_token(words[end - 1], words[end]):
                break
            end += 1
        return end - first

    def _may_share_token(self, first: Word, second: Word) -> bool:
        """Only letters of a script without spaces can."""
        first_letters = without_outer_punctuation(first.text)
        second_letters = without_outer_punctuation(second.text)
        for letters in (first_letters, second_letters):
            if not letters or not is_unspaced(letters[0]):
                return False
        return self.alphabet.could_span(first_letters, second_letters)

    def _listed(self, text: str, num_words: int) -> list[Spelling]:
        if self.lexicon is None:
            return []
        found = self.lexicon.of(text)
        if not found and not is_tag(text):
            found = self.lexicon.of_compound(text)
        # Words that differ only in case may share a pronunciation, which counts once, at its best.
        best: dict[tuple[int, ...], Pronunciation] = {}
        for each in found:
            if each.tokens not in best or each.score >= best[each.tokens].score:
                best[each.tokens] = each
        return [_chain(each, self.tokens, num_words) for each in best.values()]
