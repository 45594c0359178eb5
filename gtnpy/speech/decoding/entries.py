"""Where the decoder's words come from: a lexicon, or a language model's or grammar's words."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from gtnpy.core.arguments import ArgumentError
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.speech.decoding.word_trie import AS_UNSEEN, CAPITAL_ROOT, ROOT
from gtnpy.speech.lm.ngram import NgramLM
from gtnpy.speech.text.letters import caseless
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.pieces import is_special
from gtnpy.speech.text.pronunciations import pronunciations
from gtnpy.speech.text.spelling import Speller
from gtnpy.speech.text.tokens import Tokens

# With a lexicon they are tokens. Otherwise they are letters, so that any split into pieces serves.
Symbols: TypeAlias = str | tuple[int, ...]


class Entry(NamedTuple):
    """One spelling of a word. `word_trie.py` explains the fields."""

    word: str
    symbols: Symbols
    lm_label: int = NOTHING
    pronunciation: float = 0.0
    root: int = ROOT
    cost: int = AS_UNSEEN


def lm_label_of(word: str, lm: NgramLM | None) -> int:
    """NOTHING if the model lacks the word."""
    if lm is None:
        return NOTHING
    label = lm.label_of(word)
    if label is None or label in lm.vocabulary.markers:
        return NOTHING
    return label


def case_twins(lm: NgramLM) -> set[str]:
    """The model's words that it also has with a first letter in the other case."""
    capitalised = {caseless(word) for word in lm.labels if word[:1].isupper()}
    if not capitalised:
        return set()
    in_both = capitalised.intersection(caseless(word) for word in lm.labels if word[:1].islower())
    if not in_both:
        return set()
    return {word for word in lm.labels if caseless(word) in in_both}


def entries_of_lm(
    lm: NgramLM, tokens: Tokens, recased: Callable[[str], str], twins: set[str]
) -> list[Entry]:
    """The model's words that the tokens can spell.

    Each of the `twins` must begin in its own case. Any other word may begin in either.
    """
    readings = tokens.alphabet.readings
    markers = lm.vocabulary.markers
    either_case = (ROOT, CAPITAL_ROOT) if twins else (ROOT,)
    entries = []
    for label, word in lm.words.items():
        if label in markers or (word[0] in "<[" and is_special(word)):
            continue
        roots = either_case
        if word in twins:
            roots = (CAPITAL_ROOT,) if word[0].isupper() else (ROOT,)
        for symbols in readings(word):
            for root in roots:
                entries.append(Entry(recased(word), symbols, label, 0.0, root))
    if not entries:
        problem = "has no word that these tokens can spell; phones need a lexicon"
        raise ArgumentError(ValueError, problem, "lm")
    return entries


def entries_of_grammar(
    words: list[str], tokens: Tokens, lexicon: Lexicon | None, recased: Callable[[str], str]
) -> list[Entry]:
    """In order of spelling, with each word's place in the list as its `lm_label`."""
    listed = None if lexicon is None else pronunciations(tokens, lexicon)
    speller = Speller(tokens, None)
    entries = []
    for label, word in enumerate(words):
        if listed is None and is_special(word):
            continue
        if listed is None:
            spellings = tokens.alphabet.readings(word)
            entries += [Entry(recased(word), symbols, label) for symbols in spellings]
        elif matches := listed.matches(word):
            for match in matches:
                entries += [Entry(match, p.tokens, label, p.score) for p in listed.listed[match]]
        elif tokens.are_letters and (spelling := speller.shortest(word)):
            entries.append(Entry(recased(word), spelling, label))
    if not entries:
        problem = "has no word that these tokens can spell; phones need a lexicon"
        raise ArgumentError(ValueError, problem, "grammar")
    return sorted(entries, key=lambda entry: entry.symbols)


def entries_of_lexicon(lexicon: Lexicon, tokens: Tokens, lm: NgramLM | None) -> list[Entry]:
    entries = []
    for word, listed in pronunciations(tokens, lexicon).listed.items():
        label = lm_label_of(word, lm)
        entries += [Entry(word, each.tokens, label, each.score) for each in listed]
    if lm is not None and all(entry.lm_label == NOTHING for entry in entries):
        problem = "shares no word with the lexicon, in any letter case"
        raise ArgumentError(ValueError, problem, "lm")
    return entries
