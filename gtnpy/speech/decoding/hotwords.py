"""Phrases for the decoder to favour."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from gtnpy.core.arguments import ArgumentError, as_float, as_items, instance_of, list_of
from gtnpy.core.constants import INT32
from gtnpy.ops.beam.kernels import NOTHING
from gtnpy.speech.decoding import phrase_trie
from gtnpy.speech.decoding.moves import Phrases
from gtnpy.speech.decoding.phrase_trie import ANYWHERE, WORD_START
from gtnpy.speech.decoding.trie import empty_table
from gtnpy.speech.decoding.vocabulary import Entry, Symbols, Vocabulary
from gtnpy.speech.decoding.word_trie import AS_RARE, AS_UNKNOWN
from gtnpy.speech.text.letters import (
    APOSTROPHE,
    caseless,
    is_punctuation,
    is_unspaced,
    without_outer_punctuation,
)
from gtnpy.speech.text.pronunciations import hyphenated_parts, pronunciations
from gtnpy.speech.text.spelling import Speller
from gtnpy.speech.text.words import Word, join_words, split_words

_MOST_READINGS = 64  # Of one phrase, from those of its words.

Bonuses: TypeAlias = tuple[tuple[str, float | None], ...]  # None stands for `hotword_score`.


def as_finite(value: Any) -> float:
    if not math.isfinite(number := as_float(value)):
        raise ArgumentError(ValueError, f"must be finite, not {number}")
    return number


def _as_bonuses(value: Any) -> Bonuses:
    phrases = list_of(instance_of(str))([value] if isinstance(value, str) else as_items(value))
    if not isinstance(value, Mapping):
        return tuple(zip(phrases, itertools.repeat(None)))
    return tuple(zip(phrases, list_of(as_finite)(list(value.values())), strict=True))


Hotwords: TypeAlias = Annotated[Any, _as_bonuses]


class _Part(NamedTuple):
    """One word of a reading of a phrase."""

    word: str  # As the vocabulary has it or will.
    symbols: Symbols
    is_new: bool


Reading: TypeAlias = tuple[_Part, ...]


class _Reader:
    """Finds the ways in which the decoder could write a phrase."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.alphabet = vocabulary.tokens.alphabet
        self.speller = Speller(vocabulary.tokens, None)
        lexicon = vocabulary.lexicon
        self.lexicon = None if lexicon is None else pronunciations(vocabulary.tokens, lexicon)

    def readings(self, phrase: str) -> list[Reading]:
        choices = []
        for word in self._words(split_words(phrase)):
            found = self._word_readings(word)
            if not found:
                why = "is not in the lexicon"
                if self.lexicon is None:
                    why = "these tokens cannot spell"
                raise ArgumentError(ValueError, f"has {word!r}, which {why}", "hotwords")
            choices.append(found)
        combinations = itertools.islice(itertools.product(*choices), _MOST_READINGS)
        return [sum(each, ()) for each in combinations if each]

    def _words(self, units: list[Word]) -> Iterator[str]:
        """Letters without spaces make one word, or as many as the lexicon needs."""
        first = 0
        while first < len(units):
            end = first + 1
            if self.lexicon is not None:
                end = first + self.lexicon.longest_match(units, first)
            while self.lexicon is None and end < len(units) and units[end].joined:
                end += 1
            yield join_words(units[first:end])
            first = end

    def _word_readings(self, word: str) -> list[Reading]:
        """A word such as Wi-Fi can be one word or several."""
        whole: list[Reading] = [(part,) for part in self._parts(word)]
        pieces = hyphenated_parts(word.replace(".", "-"))
        if len(pieces) < 2:
            return whole
        apart = itertools.product(*map(self._parts, pieces))
        return [*whole, *itertools.islice(apart, _MOST_READINGS)]

    def _parts(self, word: str) -> list[_Part]:
        written = self.vocabulary.recased(without_outer_punctuation(word))
        if self.lexicon is None:
            spoken = "".join(letter for letter in written if self._is_spoken(letter))
            return [
                _Part(written, symbols, not self.vocabulary.has_spelling(symbols))
                for symbols in (self.alphabet.readings(spoken) if spoken else ())
            ]
        listed = [
            _Part(match, each.tokens, False)
            for match in self.lexicon.matches(word)
            for each in self.lexicon.listed[match]
        ]
        if listed or not self.vocabulary.tokens.are_letters:
            return listed
        spelling = self.speller.shortest(word)
        return [_Part(written, spelling, True)] if spelling else []

    def _is_spoken(self, letter: str) -> bool:
        if caseless(letter) == APOSTROPHE:
            return APOSTROPHE in self.alphabet.letters
        return letter != " " and not is_punctuation(letter)


class _Pattern(NamedTuple):
    """A reading, as the automaton sees it."""

    root: int
    symbols: tuple[int, ...]
    is_between: tuple[bool, ...]


def _pattern(reading: Reading, vocabulary: Vocabulary) -> _Pattern:
    """Where a script has no spaces, the decoder may part words anywhere, so no end is asked for."""
    tokens = vocabulary.tokens
    never_parts = not (tokens.has_boundaries or vocabulary.usage.has_words or tokens.are_phones)
    elides = vocabulary.usage.has_elisions
    symbols: list[int] = []
    is_between: list[bool] = []
    root = WORD_START
    for part in reading:
        is_spelt = isinstance(part.symbols, str)
        is_free = is_spelt and (never_parts or any(map(is_unspaced, part.word)))
        if is_free and not symbols and (never_parts or is_unspaced(part.word[0])):
            root = ANYWHERE
        symbols += map(ord, part.symbols) if isinstance(part.symbols, str) else part.symbols
        is_between += [is_free or (elides and each == APOSTROPHE) for each in part.symbols]
        if not (is_free and (never_parts or is_unspaced(part.word[-1]))):
            symbols.append(vocabulary.end_symbol(part.word))
            is_between.append(vocabulary.lexicon is None)
    return _Pattern(root, tuple(symbols), tuple(is_between))


def _automaton(rewards: dict[_Pattern, tuple[float, float]]) -> Phrases:
    """From each pattern's bonus, and the log-probability that it gives back to its unknown words."""
    symbols = np.array([symbol for pattern in rewards for symbol in pattern.symbols], INT32)
    is_between = np.array([flag for pattern in rewards for flag in pattern.is_between], INT32)
    ends = np.cumsum([len(pattern.symbols) for pattern in rewards], dtype=np.int64)
    roots = np.array([pattern.root for pattern in rewards], INT32)
    earned = np.array(list(rewards.values()), float).reshape(-1, 2)
    nodes = np.zeros((len(symbols) + 2, phrase_trie.NODE_COLUMNS), INT32)
    values = np.zeros((len(nodes), phrase_trie.VALUE_COLUMNS))
    table = empty_table(len(nodes))
    count = phrase_trie.build(symbols, is_between, ends, roots, earned, nodes, table, values)
    highest = values.max(axis=0).tolist()
    bonus = highest[phrase_trie.BONUS]
    return Phrases(nodes[:count], table, values[:count], bonus, highest[phrase_trie.WAIVED])


def _overpaid(part: _Part, vocabulary: Vocabulary) -> float:
    """How much more a word costs as an unknown one than as a hotword."""
    scores = vocabulary.scores
    return scores.rare - scores.unknown - scores.letter * len(part.symbols)


class Favoured(NamedTuple):
    """Hotwords, ready for the search."""

    bonuses: Bonuses
    vocabulary: Vocabulary  # With their words.
    phrases: Phrases


def favour(bonuses: Bonuses, default: float, vocabulary: Vocabulary) -> Favoured:
    """A new word that is only part of a phrase stays as costly as an unknown word, outside it."""
    reader = _Reader(vocabulary)
    readings = [
        (reading, default if bonus is None else bonus)
        for phrase, bonus in bonuses
        for reading in reader.readings(phrase)
    ]
    wanted = {reading[0].symbols for reading, bonus in readings if len(reading) == 1 and bonus > 0}
    entries: dict[Symbols, Entry] = {}
    for part in [part for reading, _ in readings for part in reading if part.is_new]:
        label = NOTHING if vocabulary.lexicon is None else vocabulary.model_label(part.word)
        cost = AS_RARE if label != NOTHING or part.symbols in wanted else AS_UNKNOWN
        entries.setdefault(part.symbols, Entry(part.word, part.symbols, label, cost=cost))
    vocabulary = vocabulary.extended(
        [entry._replace(root=root) for entry in entries.values() for root in vocabulary.roots()]
    )

    rewards: dict[_Pattern, tuple[float, float]] = {}
    for reading, bonus in readings:
        parts = [p._replace(word=entries[p.symbols].word) if p.is_new else p for p in reading]
        paid = [p for p in parts if p.is_new and entries[p.symbols].cost == AS_UNKNOWN]
        waived = sum(_overpaid(part, vocabulary) for part in paid) if bonus > 0 else 0.0
        reward = bonus, waived
        pattern = _pattern(tuple(parts), vocabulary)
        rewards[pattern] = max(rewards.get(pattern, reward), reward)
    return Favoured(bonuses, vocabulary, _automaton(rewards))
