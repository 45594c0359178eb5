"""Every way to split a string of symbols into tokens, as a lattice."""

from collections.abc import Sequence
from typing import NamedTuple

from gtnpy.speech.text.alphabet import Alphabet

NO_WORD = -1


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
    fewest_tokens: int

    def shortest(self) -> tuple[int, ...]:
        """The tokens of a path with the fewest."""
        paths: dict[int, tuple[int, ...]] = {0: ()}
        for arc in self.arcs:
            path = (*paths[arc.start], arc.token)
            if arc.end not in paths or len(path) < len(paths[arc.end]):
                paths[arc.end] = path
        return min((paths[end] for end in sorted(self.ends)), key=len)


class Slot(NamedTuple):
    """Symbols that a text needs in a row, or that it allows."""

    symbols: str
    word: int = NO_WORD
    optional: bool = False


class _Text:
    """The slots end to end. A place is the index of a symbol, or the end."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self.symbols = "".join([slot.symbols for slot in slots])
        self.words: list[int] = []  # For each symbol.
        optional = []
        for slot in slots:
            start = len(self.words)
            self.words += [slot.word] * len(slot.symbols)
            if slot.optional:
                optional.append(range(start, len(self.words)))
        # For each place: itself, and those that are reached by skipping optional slots.
        self.reachable = [[place] for place in range(len(self.symbols) + 1)]
        for skipped in reversed(optional):
            self.reachable[skipped.start] += self.reachable[skipped.stop]


def _arcs_from(start: int, text: _Text, alphabet: Alphabet) -> list[Arc]:
    """Each token that can begin at a place, by a depth-first search of the tokens' prefixes."""
    arcs = []
    end_of_text = len(text.symbols)
    stack = [(start, "", range(0))]
    while stack:
        position, prefix, prefix_words = stack.pop()
        for place in text.reachable[position]:
            if place == end_of_text:
                continue
            longer = prefix + text.symbols[place]
            if longer not in alphabet.tokens_by_prefix:
                continue
            word = text.words[place]
            if word == NO_WORD:
                words = prefix_words
            elif prefix_words:
                words = range(prefix_words.start, word + 1)
            else:
                words = range(word, word + 1)
            stack.append((place + 1, longer, words))
            for token in alphabet.tokens_by_prefix[longer]:
                arcs.append(Arc(start, place + 1, token, words))
    return arcs


def _leading_to(ends: set[int], arcs: list[Arc]) -> list[Arc]:
    """The arcs that lead on to one of the ends."""
    finishing = set(ends)
    useful = []
    for arc in reversed(arcs):
        if arc.end in finishing:
            finishing.add(arc.start)
            useful.append(arc)
    useful.reverse()
    return useful


def _fewest_tokens(arcs: list[Arc], ends: frozenset[int]) -> int:
    counts = {0: 0}
    for arc in arcs:
        count = counts[arc.start] + 1
        if arc.end not in counts or count < counts[arc.end]:
            counts[arc.end] = count
    return min([counts[end] for end in ends])


def segmentations(slots: Sequence[Slot], alphabet: Alphabet) -> Spelling | None:
    """None if no tokens spell the slots. A token may skip optional ones, even in its middle."""
    text = _Text(slots)
    end_of_text = len(text.symbols)
    found: dict[Arc, None] = {}  # An ordered set, since different skips can lead to the same arc.
    reached = {0}
    for start in range(end_of_text):
        if start in reached:
            for arc in _arcs_from(start, text, alphabet):
                found[arc] = None
                reached.add(arc.end)
    possible_ends = {place for place in reached if end_of_text in text.reachable[place]}
    arcs = _leading_to(possible_ends, list(found))
    if not arcs:
        return None
    ends = frozenset(possible_ends & {arc.end for arc in arcs})
    return Spelling(arcs, ends, _fewest_tokens(arcs, ends))
