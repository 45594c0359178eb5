"""Contextual biasing: making phrases that the decoder should favour ready for its search."""

import itertools
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from gtnpy.core.arguments import as_finite, as_items, instance_of, list_of
from gtnpy.core.constants import INT32
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.speech.decoding import phrase_trie
from gtnpy.speech.decoding.entries import Entry, Symbols, lm_label_of
from gtnpy.speech.decoding.model import Phrases
from gtnpy.speech.decoding.phrase_trie import ANYWHERE, WORD_START
from gtnpy.speech.decoding.readings import Reader, Reading
from gtnpy.speech.decoding.trie import empty_table
from gtnpy.speech.decoding.vocabulary import Vocabulary
from gtnpy.speech.decoding.word_trie import AS_RARE, AS_UNKNOWN
from gtnpy.speech.text.letters import APOSTROPHE, is_unspaced

Bonuses: TypeAlias = tuple[tuple[str, float | None], ...]  # None stands for `hotword_score`.


def _as_bonuses(value: Any) -> Bonuses:
    """From one phrase, several, or a dict from phrase to bonus."""
    items = [value] if isinstance(value, str) else as_items(value)
    phrases = list_of(instance_of(str))(items)
    if not isinstance(value, Mapping):
        return tuple(zip(phrases, itertools.repeat(None)))
    bonuses = list_of(as_finite)(list(value.values()))
    return tuple(zip(phrases, bonuses, strict=True))


Hotwords: TypeAlias = Annotated[Any, _as_bonuses, "Iterable[str] | Mapping[str, float]"]


class Favoured(NamedTuple):
    """Hotwords, ready for the search."""

    bonuses: Bonuses
    vocabulary: Vocabulary  # With their words.
    phrases: Phrases


class _Pattern(NamedTuple):
    """A reading, as the automaton sees it."""

    root: int
    symbols: tuple[int, ...]
    is_between: tuple[bool, ...]  # Whether a word may end freely after each symbol.


class _Reward(NamedTuple):
    """In the order of the columns of `phrase_trie`."""

    bonus: float
    refund: float


def _pattern(reading: Reading, vocabulary: Vocabulary) -> _Pattern:
    """Where a script has no spaces, the decoder may part words anywhere, so no end is asked for."""
    tokens = vocabulary.tokens
    has_no_words = not (tokens.has_boundaries or vocabulary.usage.has_words or tokens.are_phones)
    elides = vocabulary.usage.has_elisions
    root = WORD_START
    symbols: list[int] = []
    is_between: list[bool] = []
    for word, spelling, _ in reading:
        if isinstance(spelling, str):
            parts_anywhere = has_no_words or any(map(is_unspaced, word))
            word_symbols = list(map(ord, spelling))
        else:
            parts_anywhere = False
            word_symbols = list(spelling)
        begins_freely = parts_anywhere and (has_no_words or is_unspaced(word[0]))
        ends_freely = parts_anywhere and (has_no_words or is_unspaced(word[-1]))

        if begins_freely and not symbols:
            root = ANYWHERE
        symbols += word_symbols
        is_between += [parts_anywhere or (elides and each == APOSTROPHE) for each in spelling]
        if not ends_freely:
            symbols.append(vocabulary.end_symbol(word))
            is_between.append(vocabulary.lexicon is None)
    return _Pattern(root, tuple(symbols), tuple(is_between))


def _automaton(rewards: dict[_Pattern, _Reward]) -> Phrases:
    symbols = np.array([symbol for pattern in rewards for symbol in pattern.symbols], INT32)
    is_between = np.array([flag for pattern in rewards for flag in pattern.is_between], INT32)
    ends = np.cumsum([len(pattern.symbols) for pattern in rewards], dtype=np.int64)
    roots = np.array([pattern.root for pattern in rewards], INT32)
    earned = np.array(list(rewards.values()), float).reshape(-1, len(_Reward._fields))

    max_nodes = phrase_trie.NUM_ROOTS + len(symbols)
    nodes = np.zeros((max_nodes, phrase_trie.NODE_COLUMNS), INT32)
    values = np.zeros((max_nodes, phrase_trie.VALUE_COLUMNS))
    table = empty_table(max_nodes)
    count = phrase_trie.build(symbols, is_between, ends, roots, earned, nodes, table, values)

    highest = values.max(axis=0).tolist()
    return Phrases(
        nodes=nodes[:count],
        table=table,
        values=values[:count],
        max_bonus=highest[phrase_trie.BONUS],
        max_refund=highest[phrase_trie.REFUND],
    )


def _new_entries(
    readings: list[tuple[Reading, float]], vocabulary: Vocabulary
) -> dict[Symbols, Entry]:
    """An entry for each spelling that the vocabulary lacks.

    A new word that is only part of a phrase stays as costly as an unknown word, so that it gains
    nothing outside the phrase. The phrase refunds the difference once it is whole.
    """
    favoured_alone = {
        reading[0].symbols for reading, bonus in readings if len(reading) == 1 and bonus > 0
    }
    entries: dict[Symbols, Entry] = {}
    for reading, _ in readings:
        for word, symbols, is_new in reading:
            if not is_new or symbols in entries:
                continue
            lm_label = NOTHING if vocabulary.lexicon is None else lm_label_of(word, vocabulary.lm)
            is_rare = lm_label != NOTHING or symbols in favoured_alone
            entries[symbols] = Entry(
                word, symbols, lm_label, cost=AS_RARE if is_rare else AS_UNKNOWN
            )
    return entries


def _refund(reading: Reading, entries: dict[Symbols, Entry], vocabulary: Vocabulary) -> float:
    """How much more a reading's new words cost as unknown words than they would as hotwords."""
    scores = vocabulary.scores
    return sum(
        scores.rare - scores.unknown - scores.letter * len(spelt.symbols)
        for spelt in reading
        if spelt.is_new and entries[spelt.symbols].cost == AS_UNKNOWN
    )


def _as_entered(reading: Reading, entries: dict[Symbols, Entry]) -> Reading:
    """New words with one spelling share the entry of the first, and so its way of being written."""
    return tuple(
        spelt._replace(word=entries[spelt.symbols].word) if spelt.is_new else spelt
        for spelt in reading
    )


def favour(bonuses: Bonuses, default_bonus: float, vocabulary: Vocabulary) -> Favoured:
    """Adds the hotwords' new words to a copy of the vocabulary, and builds their automaton."""
    reader = Reader(vocabulary)
    readings = [
        (reading, default_bonus if bonus is None else bonus)
        for phrase, bonus in bonuses
        for reading in reader.readings(phrase)
    ]
    entries = _new_entries(readings, vocabulary)
    vocabulary = vocabulary.extended(
        [entry._replace(root=root) for entry in entries.values() for root in vocabulary.roots()]
    )

    rewards: dict[_Pattern, _Reward] = {}
    for reading, bonus in readings:
        refund = _refund(reading, entries, vocabulary) if bonus > 0 else 0.0
        reward = _Reward(bonus, refund)
        pattern = _pattern(_as_entered(reading, entries), vocabulary)
        rewards[pattern] = max(rewards.get(pattern, reward), reward)
    return Favoured(bonuses, vocabulary, _automaton(rewards))
