"""Spelling words by their letters: which symbols a typed word needs, and which it only allows."""

import itertools
import unicodedata
from collections.abc import Callable, Sequence

from gtnpy.speech.text.alphabet import BOUNDARY
from gtnpy.speech.text.letters import (
    APOSTROPHE,
    is_punctuation,
    is_unspaced,
    without_outer_punctuation,
)
from gtnpy.speech.text.pieces import BYTE_LEVEL
from gtnpy.speech.text.pronunciations import parts_words
from gtnpy.speech.text.segmentation import Slot, Spelling, segmentations
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.words import WILDCARD, Word, is_tag

# The tokenizers with these word marks make a word of each sign and each piece of punctuation.
_MARKS_WITH_SIGNS_APART = ("##", "@@", "</w>")
_OPTIONAL_BOUNDARY = Slot(BOUNDARY, optional=True)
_ENDS_OF_RUN = 6


def may_lack_mark(word: Word, tokens: Tokens) -> bool:
    """A byte-level mark is a real space, and none comes before an utterance."""
    return word.joined or (word.starts_sentence and tokens.word_mark == BYTE_LEVEL.mark)


def _is_sign(cluster: str) -> bool:
    """Whether Unicode calls it punctuation or a symbol."""
    return unicodedata.category(cluster[0])[0] in "PS"


def _word_slots(folded: str, word: int, tokens: Tokens) -> list[Slot] | None:
    """None if a letter cannot be spelt, or there is none. Punctuation is optional."""
    clusters = tokens.alphabet.clusters_of(folded)
    letters = [place for place, each in enumerate(clusters) if without_outer_punctuation(each)]
    if not letters:
        return None
    sets_signs_apart = tokens.word_mark in _MARKS_WITH_SIGNS_APART
    slots = []
    for place, cluster in enumerate(clusters):
        symbols = tokens.alphabet.symbols(cluster)
        is_inside = letters[0] < place < letters[-1]
        # The tokenizer may see a word boundary inside a word, as BERT's does in l'eau.
        if sets_signs_apart and place > 0 and (_is_sign(clusters[place - 1]) or _is_sign(cluster)):
            slots.append(_OPTIONAL_BOUNDARY)
        if cluster == " ":
            slots.append(_OPTIONAL_BOUNDARY)
        elif cluster == APOSTROPHE and symbols:
            slots.append(Slot(symbols, word, optional=not is_inside))
        elif is_punctuation(cluster[0]):
            if symbols and cluster != WILDCARD:
                slots.append(Slot(symbols, optional=True))
            if is_inside and parts_words(cluster[0]):
                slots.append(_OPTIONAL_BOUNDARY)
        elif symbols is None:
            return None
        elif symbols:
            slots.append(Slot(symbols, word))
    if all(slot.optional for slot in slots):
        return None
    return _with_short_runs(slots)


def _with_short_runs(slots: list[Slot]) -> list[Slot]:
    """Any part of a run of optional slots may be skipped, so a row of dots would take cubic time."""
    kept = []
    for is_optional, group in itertools.groupby(slots, lambda slot: slot.optional):
        run = list(group)
        if is_optional and len(run) > 2 * _ENDS_OF_RUN:
            del run[_ENDS_OF_RUN:-_ENDS_OF_RUN]
        kept += run
    return kept


def _slots(
    words: Sequence[Word], fold: Callable[[str], str], tokens: Tokens
) -> tuple[Slot, ...] | None:
    """For one way to read the words' case, with the word mark. None if they cannot be spelt."""
    slots = []
    for index, word in enumerate(words):
        word_slots = _word_slots(fold(word.text), index, tokens)
        if word_slots is None:
            return None
        if index > 0:
            slots.append(_OPTIONAL_BOUNDARY)
        slots += word_slots
    if tokens.word_mark is None:
        return tuple(slots)
    # A script without spaces may do without the mark.
    first_letter = without_outer_punctuation(words[0].text)[0]
    mark = Slot(BOUNDARY, optional=may_lack_mark(words[0], tokens) or is_unspaced(first_letter))
    if tokens.alphabet.marks_ends:
        return (*slots, mark)
    return (mark, *slots)


def spell_by_letter(words: Sequence[Word], tokens: Tokens) -> list[Spelling]:
    """A spelling for each way to read the words' case that the tokens can write."""
    if any(is_tag(word.text) for word in words):
        return []
    readings = [_slots(words, fold, tokens) for fold in tokens.alphabet.foldings]
    spellings = []
    for slots in dict.fromkeys(readings):
        if slots is None:
            continue
        spelling = segmentations(slots, tokens.alphabet)
        if spelling is not None:
            spellings.append(spelling)
    return spellings
