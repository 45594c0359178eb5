"""From words as people type them to the sequences of tokens that could spell them."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

from gtnpy.formats.files import is_path
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.tokens import Tokens

Spelling: TypeAlias = list[tuple[int, int, int]]  # Arcs (from, to, token), in order, from place 0.
_APOSTROPHES = str.maketrans(dict.fromkeys("\u2018\u2019\u02bc`", "'"))
_SPOKEN, _JOINERS = "%&@#", "/\u2026"


def _as_lexicon(value: Any) -> Lexicon:
    if isinstance(value, Lexicon):
        return value
    return Lexicon.load(value) if is_path(value) else Lexicon(value)


AnyLexicon: TypeAlias = Annotated[Any, _as_lexicon]


def folded(text: str) -> str:
    """The form in which words and tokens are compared."""
    return unicodedata.normalize("NFC", text.translate(_APOSTROPHES).lower())


def _is_punctuation(letter: str) -> bool:
    return (
        unicodedata.category(letter) in ("Cf", "Pc", "Pd", "Pe", "Pf", "Pi", "Po", "Ps")
        and letter not in _SPOKEN
    )


def case_of(text: str) -> Callable[[str], str]:
    """What puts a word in the letter case of `text`, if that has only one."""
    return str.upper if text.isupper() else str.lower if text.islower() else str


def without_delimiters(spelling: tuple[int, ...], tokens: Tokens) -> tuple[int, ...]:
    """Some lexicons end each word with the delimiter. Alignment and decoding add their own."""
    inner = [i for i, token in enumerate(spelling) if token != tokens.delimiter]
    return spelling[inner[0] : inner[-1] + 1] if inner else ()


class Speller:
    def __init__(self, tokens: Tokens, lexicon: Lexicon | None) -> None:
        self.tokens = tokens
        self.pieces: dict[str, list[int]] = defaultdict(list)
        for index, symbol in enumerate(tokens):
            if index not in tokens.special:
                self.pieces[" " if index == tokens.delimiter else folded(symbol)].append(index)
        self.letters, self.longest = (
            set("".join(self.pieces)),
            max(map(len, self.pieces), default=0),
        )
        self.listed: dict[str, list[tuple[int, ...]]] | None = None
        if lexicon is not None:
            self.listed = defaultdict(list)
            for word, spelling, _ in lexicon.indexed(tokens):
                if spelling := without_delimiters(spelling, tokens):
                    self.listed[folded(word)].append(spelling)

    def spellings(self, word: str) -> list[Spelling]:
        """Each is a small graph that ends at its highest place. None at all if it cannot be spelt."""
        word = folded(word)
        if word[:1] + word[-1:] == "[]" and word not in (self.listed or ()):
            return []  # A tag for a sound, such as [noise].
        inner = [i for i, letter in enumerate(word) if not _is_punctuation(letter)]
        bare = word[inner[0] : inner[-1] + 1] if inner else ""
        if self.listed is not None:
            found = self.listed.get(word) or self.listed.get(bare) or self._compound(bare)
            if found or not (self.tokens.word_mark or self.tokens.delimiter is not None):
                return [
                    [(i, i + 1, token) for i, token in enumerate(each)]
                    for each in dict.fromkeys(found)
                ]
        texts = dict.fromkeys(map(self._spoken, (word, bare))) if bare else ()
        return [spelling for text in texts if (spelling := self._segmentations(text))]

    def one_spelling(self, word: str) -> tuple[int, ...]:
        """The split into the longest tokens first. Empty if there is none."""
        longest = {
            start: (end, token)
            for start, end, token in sorted(self._segmentations(self._spoken(folded(word))))
        }
        place, tokens = 0, []
        while place in longest:
            place, token = longest[place]
            tokens.append(token)
        return tuple(tokens)

    def _compound(self, word: str) -> list[tuple[int, ...]]:
        """A hyphenated word, from the first pronunciation of each part."""
        listed, gap = (
            self.listed or {},
            () if self.tokens.delimiter is None else (self.tokens.delimiter,),
        )
        parts = "".join(" " if _is_punctuation(c) and c != "'" else c for c in word).split()
        if not parts or not all(part in listed for part in parts):
            return []
        return [sum((gap + listed[part][0] for part in parts), ())[len(gap) :]]

    def _spoken(self, word: str) -> str:
        """Without the punctuation that the tokens lack. Dashes then part words."""
        kept = []
        for letter in word:
            if letter in self.letters or not _is_punctuation(letter):
                kept.append(letter)
            elif letter in _JOINERS or unicodedata.category(letter) == "Pd":
                kept.append(" ")
        mark, parts = self.tokens.word_mark, "".join(kept).split()
        return (
            "".join(mark + part for part in parts)
            if mark
            else (" " * (" " in self.pieces)).join(parts)
        )

    def _segmentations(self, text: str) -> Spelling:
        arcs, finishing = [], {len(text)}
        for start in range(len(text) - 1, -1, -1):
            for end in range(start + 1, min(start + self.longest, len(text)) + 1):
                for token in self.pieces.get(text[start:end], ()) if end in finishing else ():
                    arcs.append((start, end, token))
                    finishing.add(start)
        reached, useful = {0}, []
        for arc in reversed(arcs):
            if arc[0] in reached:
                reached.add(arc[1])
                useful.append(arc)
        return useful
