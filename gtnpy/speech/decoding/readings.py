"""The ways in which the decoder could write a phrase that someone has typed as a hotword."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from gtnpy.core.arguments import ArgumentError
from gtnpy.speech.decoding.entries import Symbols
from gtnpy.speech.decoding.vocabulary import Vocabulary
from gtnpy.speech.text.letters import (
    APOSTROPHE,
    caseless,
    is_punctuation,
    without_outer_punctuation,
)
from gtnpy.speech.text.pronunciations import hyphenated_parts, pronunciations
from gtnpy.speech.text.spelling import Speller
from gtnpy.speech.text.words import Word, join_words, split_words

_MAX_READINGS = 64  # Of one phrase, from those of its words.


class SpeltWord(NamedTuple):
    """One word of a reading of a phrase."""

    word: str  # As the vocabulary has it or will.
    symbols: Symbols
    is_new: bool  # Whether the vocabulary lacks this spelling.


Reading: TypeAlias = tuple[SpeltWord, ...]


class Reader:
    """Finds the ways in which the decoder could write a phrase."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.alphabet = vocabulary.tokens.alphabet
        self.speller = Speller(vocabulary.tokens, None)
        self.lexicon = None
        if vocabulary.lexicon is not None:
            self.lexicon = pronunciations(vocabulary.tokens, vocabulary.lexicon)

    def readings(self, phrase: str) -> list[Reading]:
        """Raises if the decoder could never write one of the phrase's words."""
        choices = []
        for word in self._words(split_words(phrase)):
            found = self._word_readings(word)
            if found and self.vocabulary.grammar.exists:
                found = list(filter(self._is_in_grammar, found))
                if not found:
                    raise ArgumentError(
                        ValueError, f"has {word!r}, which is not in the grammar", "hotwords"
                    )
            if not found:
                has_lexicon = self.lexicon is not None
                why = "is not in the lexicon" if has_lexicon else "these tokens cannot spell"
                raise ArgumentError(ValueError, f"has {word!r}, which {why}", "hotwords")
            choices.append(found)
        if not choices:
            return []
        combinations = itertools.islice(itertools.product(*choices), _MAX_READINGS)
        return [tuple(itertools.chain.from_iterable(each)) for each in combinations]

    def _is_in_grammar(self, reading: Reading) -> bool:
        if self.lexicon is None:
            return not any(spelt.is_new for spelt in reading)
        return all(spelt.word in self.vocabulary.labels for spelt in reading)

    def _words(self, units: list[Word]) -> Iterator[str]:
        """Letters without spaces make one word, or as many as the lexicon needs."""
        first = 0
        while first < len(units):
            if self.lexicon is not None:
                end = first + self.lexicon.longest_match(units, first)
            else:
                end = first + 1
                while end < len(units) and units[end].joined:
                    end += 1
            yield join_words(units[first:end])
            first = end

    def _word_readings(self, word: str) -> list[Reading]:
        """A word such as Wi-Fi can be one word or several."""
        whole: list[Reading] = [(spelt,) for spelt in self._spellings(word)]
        pieces = hyphenated_parts(word.replace(".", "-"))
        if len(pieces) < 2:
            return whole
        apart = itertools.product(*map(self._spellings, pieces))
        return [*whole, *itertools.islice(apart, _MAX_READINGS)]

    def _spellings(self, word: str) -> list[SpeltWord]:
        """From the lexicon if it has the word, and otherwise letter by letter."""
        written = self.vocabulary.recased(without_outer_punctuation(word))
        if self.lexicon is None:
            spoken = "".join(letter for letter in written if self._is_spoken(letter))
            if not spoken:
                return []
            return [
                SpeltWord(written, symbols, is_new=not self.vocabulary.has_spelling(symbols))
                for symbols in self.alphabet.readings(spoken)
            ]
        listed = [
            SpeltWord(match, each.tokens, is_new=False)
            for match in self.lexicon.matches(word)
            for each in self.lexicon.listed[match]
        ]
        if listed or not self.vocabulary.tokens.are_letters:
            return listed
        spelling = self.speller.shortest(word)
        is_new = written not in self.vocabulary.labels
        return [SpeltWord(written, spelling, is_new)] if spelling else []

    def _is_spoken(self, letter: str) -> bool:
        if caseless(letter) == APOSTROPHE:
            return APOSTROPHE in self.alphabet.letters
        return letter != " " and not is_punctuation(letter)
