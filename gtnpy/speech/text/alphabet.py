"""The symbols in which words and tokens are compared.

A *symbol* is a caseless letter or mark that some token writes or, for byte pieces, a byte. A space
is a word boundary. Tokens spell a text if their symbols, end to end, are the text's.
"""

import functools
import itertools
import unicodedata
from collections.abc import Callable

from gtnpy.formats.words import has_undecoded_bytes
from gtnpy.speech.text.letters import (
    DOTLESS_I,
    DOTTED_CAPITAL_I,
    caseless,
    clusters,
    is_mark,
    is_turkic,
    stand_ins,
)
from gtnpy.speech.text.pieces import to_bytes

BOUNDARY = " "
_MOST_MARKS = 4  # On one letter, for which every subset is tried.


def _dotless(text: str) -> str:
    return caseless(text, dotless=True)


def _capital_dotless(text: str) -> str:
    """For tokens in both cases, whose I may be the capital of either i."""
    key = _dotless(text)
    return "i" + key[1:] if key.startswith(DOTLESS_I) else key


def _ascii_lowered(recase: Callable[[str], str], text: str) -> str:
    """Single bytes have no case, so they match only the very letter that they are part of."""
    return "".join(letter.lower() if letter.isascii() else letter for letter in recase(text))


class Alphabet:
    """`keys` has each token's symbols. `foldings` are the ways in which a word's case can be read."""

    def __init__(self, texts: tuple[str, ...]) -> None:
        everything = "".join(texts)
        self.has_bytes = has_undecoded_bytes(everything)
        self._is_turkic = is_turkic(everything)
        self._is_dotless = DOTTED_CAPITAL_I in everything and "i" not in everything
        folded = [caseless(text, self._is_dotless) for text in texts]
        self.keys = tuple(map(self.key_of, texts))
        self.letters = frozenset("".join(self.keys))
        self._clusters = {cluster for text in folded for cluster in clusters(text.strip())}
        self._marks = set(filter(is_mark, set("".join(folded))))
        self._plain = frozenset(
            cluster for cluster in self._clusters if len(cluster) == 1 and cluster.isascii()
        )
        num_ending = sum(key.endswith(BOUNDARY) for key in self.keys)
        num_starting = sum(key.startswith(BOUNDARY) for key in self.keys)
        # Whether a word's boundary comes with its last token, and not with its first.
        self.marks_ends = num_ending > num_starting
        self._remembered: dict[str, str | None] = {}
        self.foldings = self._foldings(has_capital_i="I" in everything)

    def _foldings(self, has_capital_i: bool) -> list[Callable[[str], str]]:
        foldings: list[Callable[[str], str]] = [caseless]
        if self._is_turkic:
            foldings.append(_dotless)
            if has_capital_i and not self._is_dotless:
                foldings.append(_capital_dotless)
        if self.has_bytes:
            for recase in (str, str.lower, str.capitalize, str.upper):
                foldings.append(functools.partial(_ascii_lowered, recase))
        return foldings

    @functools.cached_property
    def tokens_by_prefix(self) -> dict[str, list[int]]:
        """For whatever begins a token's symbols, the tokens that have just those."""
        found: dict[str, list[int]] = {}
        for token, key in enumerate(self.keys):
            for end in range(1, len(key) + 1):
                found.setdefault(key[:end], [])
            if key:
                found[key].append(token)
        return found

    @functools.cached_property
    def _pairs(self) -> set[str]:
        """Each two symbols that stand side by side in some token."""
        bare = [key.replace(BOUNDARY, "") for key in self.keys]
        return {key[i : i + 2] for key in bare for i in range(len(key) - 1)}

    def could_span(self, first: str, second: str) -> bool:
        """Whether a token might write both the end of one word and the start of the next."""
        endings = {reading[-1] for reading in self.readings(first)}
        beginnings = {reading[0] for reading in self.readings(second)}
        return any(last + next_one in self._pairs for last in endings for next_one in beginnings)

    def key_of(self, text: str) -> str:
        """The symbols of what a token writes."""
        folded = caseless(text, self._is_dotless)
        return self._as_bytes(folded) if self.has_bytes else folded

    @staticmethod
    def _as_bytes(text: str) -> str:
        return to_bytes(unicodedata.normalize("NFC", text)).decode("latin-1")

    def clusters_of(self, folded: str) -> list[str]:
        """The parts of a folded text that `symbols` takes."""
        return clusters(unicodedata.normalize("NFC", folded) if self.has_bytes else folded)

    def symbols(self, cluster: str) -> str | None:
        """For a folded letter with its marks. What the tokens lack gets a stand-in, if it has one."""
        if cluster not in self._remembered:
            self._remembered[cluster] = self._symbols(cluster)
        return self._remembered[cluster]

    def _symbols(self, cluster: str) -> str | None:
        if not self.has_bytes:
            return self._nearest(cluster)
        data = self._as_bytes(cluster)
        if self.letters.issuperset(data):
            return data
        nearest = self._nearest(unicodedata.normalize("NFD", cluster))
        return None if nearest is None else self._as_bytes(nearest)

    def _nearest(self, cluster: str) -> str | None:
        """The letter itself if tokens write it, or else the first of its stand-ins that they do."""
        found = self._with_known_marks(cluster)
        if found is not None:
            return found
        for stand_in in stand_ins(cluster[0]):
            parts = [self._with_known_marks(part) for part in clusters(stand_in + cluster[1:])]
            if None not in parts:
                return "".join(filter(None, parts))
        return None

    def _with_known_marks(self, cluster: str) -> str | None:
        """The letter with as many of its marks as tokens can write, with it or after it."""
        base = "" if is_mark(cluster[0]) else cluster[0]
        marks = cluster[len(base) :]
        # A mark with no letter before it, as where Thai's sara am is taken apart, may be in any token.
        writable = self._clusters if base else self._marks
        alone = [mark for mark in marks if mark in writable]
        for count in range(min(len(marks), _MOST_MARKS), -1, -1):
            for attached in itertools.combinations(marks[:_MOST_MARKS], count):
                known = base + "".join(attached)
                if known in self._clusters or not known:
                    return known + "".join(mark for mark in alone if mark not in attached)
        return None

    def readings(self, word: str) -> list[str]:
        """The symbols of a word, for each way to read its case. Empty if it cannot be spelt."""
        key = caseless(word)
        if self._plain.issuperset(key) and not (self._is_turkic and "I" in word):
            return [key]
        found = []
        for folded in dict.fromkeys(fold(word) for fold in self.foldings):
            parts = [self.symbols(cluster) for cluster in self.clusters_of(folded)]
            if None not in parts and any(parts):
                found.append("".join(filter(None, parts)))
        return list(dict.fromkeys(found))
