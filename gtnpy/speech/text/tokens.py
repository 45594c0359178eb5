"""An acoustic model's output symbols, and what each is for."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias

from gtnpy.arguments import Count, RangeError, Unfit, checked, wrong_type
from gtnpy.formats.files import Source
from gtnpy.formats.symbols import DELIMITERS, WORD_MARK, as_symbol_table, load_symbols

# The first group that has a match decides. Padding is the blank only if nothing is called blank.
_BLANK_NAMES = (
    ("<blank>", "<blk>", "<b>", "<ctc_blank>", "<ctc>", "[blank]", ""),
    ("<pad>", "[pad]"),
    ("<eps>", "<epsilon>"),
)
_BLANK_SIGNS = ("_", "-")
_SPELLS_NOTHING = re.compile(r"<.+>|\[.+\]|#[0-9]+|")


def is_special(symbol: str) -> bool:
    return _SPELLS_NOTHING.fullmatch(symbol) is not None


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


def _find_blank(symbols: tuple[str, ...]) -> int | None:
    for names in _BLANK_NAMES:
        found = [index for index, symbol in enumerate(symbols) if symbol.lower() in names]
        if found:
            return found[0] if len(found) == 1 else None
    # Among the letters, these are more likely to be punctuation.
    found = [index for index in {0, len(symbols) - 1} if symbols[index] in _BLANK_SIGNS]
    return found[0] if len(found) == 1 else None


def _find_delimiter(symbols: tuple[str, ...], blank: int | None) -> int | None:
    pieces = any(symbol.startswith(WORD_MARK) and symbol != WORD_MARK for symbol in symbols)
    indexes = {symbol.lower(): index for index, symbol in enumerate(symbols) if index != blank}
    names = [name for name in DELIMITERS if name in indexes and not (pieces and name == "|")]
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
    word_mark: str | None  # What begins a word, in a set of word pieces.
    special: frozenset[int]  # The indexes that spell nothing.
    _indexes: dict[str, int] = field(compare=False)

    @checked
    def __init__(self, symbols: SymbolList, *, blank: Count | None = None) -> None:
        if blank is None:
            blank = _find_blank(symbols)
        elif blank > len(symbols):
            raise Unfit(RangeError, f"must be from 0 to {len(symbols)}, not {blank}", "blank")
        elif blank == len(symbols):
            name = "<blank>"
            while name in symbols:
                name = f"<{name}>"
            symbols = (*symbols, name)
        delimiter = _find_delimiter(symbols, blank)
        special = {i for i, symbol in enumerate(symbols) if i == blank or is_special(symbol)}
        vars(self).update(
            symbols=symbols,
            blank=blank,
            delimiter=delimiter,
            word_mark=WORD_MARK if any(s.startswith(WORD_MARK) for s in symbols) else None,
            special=frozenset(special - {delimiter}),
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
