"""An acoustic model's output symbols, and what each is for."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias

import numpy as np

from gtnpy.arguments import Count, RangeError, Unfit, checked, wrong_type
from gtnpy.formats.files import Source
from gtnpy.formats.symbols import as_symbol_table, load_symbols
from gtnpy.kernels.jit import Array
from gtnpy.speech.text.alphabet import BOUNDARY, Alphabet
from gtnpy.speech.text.letters import is_unspaced
from gtnpy.speech.text.pieces import are_phones, find_convention, is_special, written_by

# The first group that has a match decides. Padding is the blank only if nothing is called blank.
_BLANK_NAMES = (
    ("<blank>", "<blk>", "<b>", "<ctc_blank>", "<ctc>", "[blank]", ""),
    ("<pad>", "[pad]"),
    ("<eps>", "<epsilon>"),
)
_BLANK_SIGNS = ("_", "-")
_DELIMITERS = ("<space>", "[space]", " ", "|")  # Beside any of the others, a bar is only a bar.


def _in_order(names: dict[int, str]) -> tuple[str, ...]:
    if not names:
        raise Unfit(ValueError, "has no symbols")
    try:
        return tuple(names[number] for number in range(len(names)))
    except KeyError as missing:
        problem = f"has no symbol with id {missing}, though its ids go up to {max(names)}"
        raise Unfit(ValueError, problem) from None


def _as_symbols(value: Any) -> tuple[str, ...]:
    if isinstance(value, list | tuple | Tokens):
        value = dict(enumerate(value))
    if not isinstance(value, Mapping):
        raise wrong_type("a list or a dict of symbols (Tokens.load reads a file)", value)
    return _in_order(as_symbol_table(value))


SymbolList: TypeAlias = Annotated[Any, _as_symbols]


def _find_blank(symbols: tuple[str, ...], word_mark: str | None) -> int | None:
    for names in _BLANK_NAMES:
        found = [index for index, symbol in enumerate(symbols) if symbol.lower() in names]
        if found:
            return found[0] if len(found) == 1 else None
    # Among the letters, these are more likely to be punctuation.
    signs = _BLANK_SIGNS if word_mark is None else {"_"} - {word_mark}
    found = [index for index in {0, len(symbols) - 1} if symbols[index] in signs]
    return found[0] if len(found) == 1 else None


def _find_delimiter(symbols: tuple[str, ...], blank: int | None, has_pieces: bool) -> int | None:
    indexes = {symbol.lower(): index for index, symbol in enumerate(symbols) if index != blank}
    names = [name for name in _DELIMITERS if name in indexes and not (has_pieces and name == "|")]
    return indexes[names[0]] if names else None


@dataclass(frozen=True, init=False, repr=False)
class Tokens:
    """The symbol for each column of a model's output.

    `symbols` is a list, or a dict of symbols and ids either way round. `blank` is an index, by
    default found by name. It may be the number of symbols, for one more column after them.
    """

    symbols: tuple[str, ...]
    blank: int | None
    delimiter: int | None  # The index of the symbol between words.
    word_mark: str | None  # What shows where words begin or end, in a set of word pieces.
    special: frozenset[int]  # The indexes that spell nothing.
    texts: tuple[str, ...] = field(compare=False)  # What each writes, with a space for a boundary.
    blank_is_guessed: bool = field(compare=False)
    _indexes: dict[str, int] = field(compare=False)

    @checked
    def __init__(self, symbols: SymbolList, *, blank: Count | None = None) -> None:
        convention = find_convention(symbols)
        word_mark = convention.mark if convention else None
        blank_is_guessed = blank is None
        if blank is None:
            blank = _find_blank(symbols, word_mark)
        elif blank > len(symbols):
            raise Unfit(RangeError, f"must be from 0 to {len(symbols)}, not {blank}", "blank")
        elif blank == len(symbols):
            name = "<blank>"
            while name in symbols:
                name = f"<{name}>"
            symbols = (*symbols, name)
        has_pieces = word_mark is not None and any(
            word_mark in s and s != word_mark for s in symbols
        )
        delimiter = _find_delimiter(symbols, blank, has_pieces)
        special = {i for i, symbol in enumerate(symbols) if i == blank or is_special(symbol)}
        special.discard(delimiter)
        texts = ["" if i in special else written_by(s, convention) for i, s in enumerate(symbols)]
        if delimiter is not None:
            texts[delimiter] = BOUNDARY
        vars(self).update(
            symbols=symbols,
            blank=blank,
            delimiter=delimiter,
            word_mark=word_mark,
            special=frozenset(special),
            texts=tuple(texts),
            blank_is_guessed=blank_is_guessed,
            _indexes={symbol: index for index, symbol in enumerate(symbols)},
        )

    @staticmethod
    @checked
    def load(path: Source, *, blank: Count | None = None) -> "Tokens":
        """Reads any file that `load_symbols` does. Its ids must run from 0 without a gap."""
        try:
            symbols = _in_order(load_symbols(path))
        except Unfit as unfit:
            raise ValueError(f"{path}: the table {unfit.problem}") from None
        return Tokens(symbols, blank=blank)

    @functools.cached_property
    def alphabet(self) -> Alphabet:
        return Alphabet(self.texts)

    @functools.cached_property
    def special_indexes(self) -> Array:
        return np.array(sorted(self.special - {self.blank}), np.int32)

    @functools.cached_property
    def are_phones(self) -> bool:
        """Whether the tokens must be written apart, as t, sh and tsh must."""
        if self.word_mark is not None or self.alphabet.has_bytes:
            return False
        return are_phones(self.texts, self.delimiter is not None)

    @property
    def has_boundaries(self) -> bool:
        return self.delimiter is not None or self.word_mark is not None

    @functools.cached_property
    def are_letters(self) -> bool:
        """Whether the tokens can spell a word that a lexicon lacks."""
        if self.has_boundaries:
            return not self.are_phones
        return any(map(is_unspaced, "".join(self.texts)))

    def index(self, symbol: str) -> int:
        if symbol not in self._indexes:
            raise ValueError(f"index(): {symbol!r} is not one of the {len(self)} tokens")
        return self._indexes[symbol]

    def __len__(self) -> int:
        return len(self.symbols)

    def __getitem__(self, index: int) -> str:
        return self.symbols[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self.symbols)

    def __contains__(self, symbol: object) -> bool:
        return symbol in self._indexes

    def __repr__(self) -> str:
        return f"<Tokens: {len(self)} symbols, blank {self.blank}, delimiter {self.delimiter}>"
