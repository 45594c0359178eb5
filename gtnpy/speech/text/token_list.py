"""A model's symbols in the order of its columns, with whatever their file says about them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gtnpy.core.arguments import ArgumentError
from gtnpy.formats.files import File
from gtnpy.formats.symbols import Entry, checked_table
from gtnpy.speech.text.pieces import SENTENCEPIECE, Convention, is_special


@dataclass(frozen=True)
class TokenList:
    """What the file does not say, `Tokens` works out from the symbols."""

    symbols: tuple[str, ...]
    blank: str | None = None
    padding: str | None = None  # It is the blank if no symbol has a blank's name.
    delimiter: str | None = None
    special: frozenset[str] = frozenset()
    convention: Convention | None = None


def in_order(names: dict[int, str]) -> tuple[str, ...]:
    if not names:
        raise ArgumentError(ValueError, "has no symbols")
    try:
        return tuple(names[number] for number in range(len(names)))
    except KeyError as missing:
        problem = f"has no symbol with id {missing}, though its ids go up to {max(names)}"
        raise ArgumentError(ValueError, problem) from None


def _with_repeats_renamed(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A symbol that spells nothing may have two columns, but each column needs its own name."""
    seen = set()
    for entry in entries:
        if isinstance(entry.symbol, str) and is_special(entry.symbol):
            if entry.symbol in seen:
                entry = entry._replace(symbol=f"<{entry.symbol.strip('<>[]')}#{entry.number}>")
            seen.add(entry.symbol)
        yield entry


def symbols_of(path: File, entries: Iterable[Entry]) -> tuple[str, ...]:
    try:
        return in_order(checked_table(path, _with_repeats_renamed(entries)))
    except ArgumentError as error:
        raise ValueError(f"{path}: the table {error.problem}") from None


def sentencepiece_list(path: File, entries: Iterable[Entry]) -> TokenList:
    symbols = symbols_of(path, entries)
    has_mark = any(map(SENTENCEPIECE.shows, symbols))
    return TokenList(symbols, convention=SENTENCEPIECE if has_mark else None)
