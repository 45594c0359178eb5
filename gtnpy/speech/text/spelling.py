"""Which sequences of tokens spell a text, as people type it."""

import itertools
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gtnpy.speech.text.alphabet import BOUNDARY
from gtnpy.speech.text.letters import (
    APOSTROPHE,
    is_punctuation,
    is_unspaced,
    without_outer_punctuation,
)
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.pieces import BYTE_LEVEL
from gtnpy.speech.text.pronunciations import Pronunciation, parts_words, pronunciations
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.words import WILDCARD, Word, is_tag, join_words

_NO_WORD = -1
# The tokenizers with these word marks make a word of each sign and each piece of punctuation.
_MARKS_WITH_SIGNS_APART = ("##", "@@", "</w>")


class Arc(NamedTuple):
    """A token that leads from one place in a spelling to a later one."""

    start: int
    end: int
    token: int
    words: range  # Those that it writes letters of, counted within the stretch. May be empty.
    score: float = 0.0  # A pronunciation's log-probability, on its first arc.


class Spelling(NamedTuple):
    """Each path from place 0 to one of `ends` spells the text. Arcs are in order of `start`."""

    arcs: list[Arc]
    ends: frozenset[int]


class Stretch(NamedTuple):
    """Words that are spelt together: one word or, without spaces, several that a token may span."""

    words: range
    spellings: list[Spelling]  # Alternatives.
    wildcard: bool  # Whether anything may stand for it. That is so at least if it has no spelling.


class _Slot(NamedTuple):
    """Symbols that a text needs in a row, or that it allows."""

    symbols: str
    word: int = _NO_WORD
    optional: bool = False


def _chain(pronunciation: Pronunciation, tokens: Tokens, num_words: int) -> Spelling:
    """Tokens have no letters to tell words by, so several words share them evenly."""
    count = len(pronunciation.tokens)
    arcs = []
    for place, token in enumerate(pronunciation.tokens):
        words = range(place * num_words // count, -(-(place + 1) * num_words // count))
        if tokens.texts[token] == BOUNDARY and count > 1:
            words = range(0)
        arcs.append(Arc(place, place + 1, token, words, 0.0 if place else pronunciation.score))
    return Spelling(arcs, frozenset([count]))


def _on_paths(arcs: list[Arc], ends: set[int]) -> Spelling | None:
    """Without the arcs that lead to no end."""
    finishing = set(ends)
    useful = []
    for arc in reversed(arcs):
        if arc.end in finishing:
            finishing.add(arc.start)
            useful.append(arc)
    if 0 not in finishing or not useful:
        return None
    return Spelling(useful[::-1], frozenset(ends & {arc.end for arc in useful}))


class Speller:
    """Spells words with tokens: by the lexicon if it has them, and otherwise in every way.

    Word marks are part of a spelling. The delimiter between two stretches is not.
    """

    def __init__(self, tokens: Tokens, lexicon: Lexicon | None) -> None:
        self.tokens = tokens
        self.alphabet = tokens.alphabet
        self.lexicon = None if lexicon is None else pronunciations(tokens, lexicon)
        # Beside a lexicon, tokens that cannot part words are phones, whatever they look like.
        self.spells_by_letter = lexicon is None or tokens.are_letters
        self._by_word: dict[str, list[Spelling]] = {}

    def stretches(self, words: Sequence[Word]) -> list[Stretch]:
        """Every word, in order, in one stretch."""
        found = []
        first = 0
        while first < len(words):
            count = self._stretch_length(words, first)
            spellings = self._spellings(words[first : first + count])
            wildcard = not spellings or self._may_be_said_otherwise(words[first].text)
            found.append(Stretch(range(first, first + count), spellings, wildcard))
            first += count
        return found

    def spellings(self, word: str) -> list[Spelling]:
        """For one word. Empty if it cannot be spelt."""
        if word not in self._by_word:
            self._by_word[word] = self._listed(word, 1) or self._by_letter([Word(word)])
        return self._by_word[word]

    def _spellings(self, words: Sequence[Word]) -> list[Spelling]:
        if len(words) == 1 and not self._may_lack_mark(words[0]):
            return self.spellings(words[0].text)
        return self._listed(join_words(words), len(words)) or self._by_letter(words)

    def _may_lack_mark(self, word: Word) -> bool:
        """A byte-level mark is a real space, and none comes before an utterance."""
        return word.joined or (word.starts_sentence and self.tokens.word_mark == BYTE_LEVEL.mark)

    def _may_be_said_otherwise(self, word: str) -> bool:
        """Bytes spell anything, such as digits that the model writes out as words."""
        bare = without_outer_punctuation(word)
        return self.alphabet.has_bytes and not any(map(str.isalpha, bare))

    def _stretch_length(self, words: Sequence[Word], first: int) -> int:
        if self.lexicon is not None:
            return self.lexicon.longest_match(words, first)
        end = first + 1
        while end < len(words) and words[end].joined and not words[end].starts_sentence:
            pair = words[end - 1 : end + 1]
            if not all(map(self._is_unspaced, pair)):
                break
            if not self.alphabet.could_span(*(without_outer_punctuation(w.text) for w in pair)):
                break
            end += 1
        return end - first

    def _is_unspaced(self, word: Word) -> bool:
        """Whether it is a letter of a script without spaces, which the tokens can spell."""
        bare = without_outer_punctuation(word.text)
        return bool(bare and is_unspaced(bare[0]) and self.alphabet.readings(bare))

    def _listed(self, text: str, num_words: int) -> list[Spelling]:
        if self.lexicon is None:
            return []
        found = self.lexicon.of(text) or ([] if is_tag(text) else self.lexicon.of_compound(text))
        best = {each.tokens: each for each in sorted(found, key=lambda each: each.score)}
        possible = [best[each] for each in dict.fromkeys(each.tokens for each in found)]
        return [_chain(each, self.tokens, num_words) for each in possible]

    def _by_letter(self, words: Sequence[Word]) -> list[Spelling]:
        if not self.spells_by_letter or any(is_tag(word.text) for word in words):
            return []
        readings = [self._slots(words, fold) for fold in self.alphabet.foldings]
        distinct = dict.fromkeys(tuple(slots) for slots in readings if slots)
        return list(filter(None, map(self._segmentations, distinct)))

    def _slots(self, words: Sequence[Word], fold: Callable[[str], str]) -> list[_Slot] | None:
        slots = []
        for index, word in enumerate(words):
            own = self._word_slots(fold(word.text), index)
            if own is None:
                return None
            slots += [_Slot(BOUNDARY, optional=True)] * (index > 0) + own
        if self.tokens.word_mark is None:
            return slots
        # A script without spaces may do without the mark.
        bare = without_outer_punctuation(words[0].text)
        mark = _Slot(BOUNDARY, optional=self._may_lack_mark(words[0]) or is_unspaced(bare[0]))
        return [*slots, mark] if self.alphabet.marks_ends else [mark, *slots]

    def _word_slots(self, folded: str, index: int) -> list[_Slot] | None:
        """None if a letter cannot be spelt, or there is none. Punctuation is optional."""
        parts = self.alphabet.clusters_of(folded)
        letters = [i for i, part in enumerate(parts) if without_outer_punctuation(part)]
        if not letters:
            return None
        slots = []
        for place, cluster in enumerate(parts):
            symbols = self.alphabet.symbols(cluster)
            is_inside = letters[0] < place < letters[-1]
            if place and self._may_be_parted(parts[place - 1], cluster):
                slots.append(_Slot(BOUNDARY, optional=True))
            if cluster == APOSTROPHE and symbols:
                slots.append(_Slot(symbols, index, optional=not is_inside))
            elif cluster == " " or is_punctuation(cluster[0]):
                if symbols and cluster not in (" ", WILDCARD):
                    slots.append(_Slot(symbols, optional=True))
                if cluster == " " or (is_inside and parts_words(cluster[0])):
                    slots.append(_Slot(BOUNDARY, optional=True))
            elif symbols is None:
                return None
            elif symbols:
                slots.append(_Slot(symbols, index))
        return slots if any(not slot.optional for slot in slots) else None

    def _may_be_parted(self, cluster: str, following: str) -> bool:
        """Whether the tokenizer may see a word boundary inside a word, as BERT's does in l'eau."""
        if self.tokens.word_mark not in _MARKS_WITH_SIGNS_APART:
            return False
        return any(unicodedata.category(each[0])[0] in "PS" for each in (cluster, following))

    def _segmentations(self, slots: Sequence[_Slot]) -> Spelling | None:
        """Every split into tokens. A place is a symbol's index, and a token may skip optional ones."""
        symbols = "".join(slot.symbols for slot in slots)
        owners = [slot.word for slot in slots for _ in slot.symbols]
        starts = list(itertools.accumulate((len(slot.symbols) for slot in slots), initial=0))
        skips = {starts[i]: starts[i + 1] for i, slot in enumerate(slots) if slot.optional}

        def after_skips(place: int) -> Iterator[int]:
            yield place
            while place in skips:
                place = skips[place]
                yield place

        arcs: dict[Arc, None] = {}
        reached = {0}
        for start in range(len(symbols)):
            waiting = [(start, "", range(0))] if start in reached else []
            while waiting:
                place, key, words = waiting.pop()
                for taken in after_skips(place):
                    longer = key + symbols[taken : taken + 1]
                    if taken == len(symbols) or longer not in self.alphabet.tokens_by_prefix:
                        continue
                    owner = owners[taken]
                    covered = words
                    if owner != _NO_WORD:
                        covered = range(words[0] if words else owner, owner + 1)
                    waiting.append((taken + 1, longer, covered))
                    for token in self.alphabet.tokens_by_prefix[longer]:
                        arcs[Arc(start, taken + 1, token, covered)] = None
                        reached.add(taken + 1)
        ends = {place for place in reached if len(symbols) in after_skips(place)}
        return _on_paths(list(arcs), ends)

    def shortest(self, word: str) -> tuple[int, ...]:
        """A spelling of a word with the fewest tokens. Empty if there is none."""
        for spelling in self.spellings(word):
            paths: dict[int, tuple[int, ...]] = {0: ()}
            for arc in spelling.arcs:
                path = (*paths[arc.start], arc.token)
                paths[arc.end] = min(paths.get(arc.end, path), path, key=len)
            return min((paths[end] for end in sorted(spelling.ends)), key=len)
        return ()
