"""An acoustic model's output symbols, and what each is for."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypeAlias

import numpy as np

from gtnpy.core.arguments import ArgumentError, Count, RangeError, checked, instance_of, wrong_type
from gtnpy.core.constants import Array
from gtnpy.formats.files import Source
from gtnpy.formats.symbols import DELIMITERS, as_symbol_table
from gtnpy.speech.text.alphabet import BOUNDARY, Alphabet
from gtnpy.speech.text.letters import is_unspaced
from gtnpy.speech.text.pieces import (
    Convention,
    are_phones,
    find_convention,
    is_disambiguation,
    is_special,
    written_by,
)
from gtnpy.speech.text.token_files import read_tokens
from gtnpy.speech.text.token_list import TokenList, in_order

# The first group that has a match decides. Padding is the blank only if nothing is called blank.
_BLANK_NAMES = (
    ("<blank>", "<blk>", "<b>", "<ctc_blank>", "<ctc>", "[blank]", ""),
    ("<pad>", "[pad]"),
    ("<eps>", "<epsilon>"),
)
_BLANK_SIGNS = ("_", "-")


def _as_token_list(value: Any) -> TokenList:
    if isinstance(value, TokenList):
        return value
    if isinstance(value, Tokens):
        return value._listed
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if not isinstance(value, Mapping):
        raise wrong_type("a list or a dict of symbols (Tokens.load reads a file)", value)
    return TokenList(in_order(as_symbol_table(value)))


SymbolList: TypeAlias = Annotated[Any, _as_token_list, "Sequence[str] | Mapping[str, int]"]
Language: TypeAlias = Annotated[str, instance_of(str)]


def _find_blank(listed: TokenList, word_mark: str | None) -> int | None:
    symbols = listed.symbols
    if listed.blank in symbols:
        return symbols.index(listed.blank)
    for names in _BLANK_NAMES:
        found = [index for index, symbol in enumerate(symbols) if symbol.lower() in names]
        if found:
            return found[0] if len(found) == 1 else None
    if listed.padding in symbols:
        return symbols.index(listed.padding)
    # A sign is the blank only at either end. Among the letters it is more likely punctuation.
    signs = _BLANK_SIGNS if word_mark is None else {"_"} - {word_mark}
    found = [index for index in {0, len(symbols) - 1} if symbols[index] in signs]
    return found[0] if len(found) == 1 else None


def _with_blank_appended(listed: TokenList) -> TokenList:
    name = "<blank>"
    while name in listed.symbols:
        name = f"<{name}>"
    return replace(listed, symbols=(*listed.symbols, name))


def _has_pieces(listed: TokenList, convention: Convention | None) -> bool:
    if convention is None:
        return False
    if listed.convention is not None or convention.is_byte_level:
        return True
    return any(convention.mark in each and each != convention.mark for each in listed.symbols)


def _find_delimiter(listed: TokenList, blank: int | None, has_pieces: bool) -> int | None:
    names = list(DELIMITERS)
    if listed.delimiter is not None and listed.delimiter.lower() not in names:
        names.insert(0, listed.delimiter.lower())
    if has_pieces:
        names.remove("|")
    indexes = {each.lower(): index for index, each in enumerate(listed.symbols) if index != blank}
    return next((indexes[name] for name in names if name in indexes), None)


def _find_special(listed: TokenList, has_pieces: bool) -> set[int]:
    special = set(filter(is_special, listed.symbols))
    if has_pieces and "#0" not in special:  # Then #1 is a piece that was learnt from text.
        special = {symbol for symbol in special if not is_disambiguation(symbol)}
    special |= listed.special
    return {index for index, symbol in enumerate(listed.symbols) if symbol in special}


def _texts(
    listed: TokenList, convention: Convention | None, special: set[int], delimiter: int | None
) -> tuple[str, ...]:
    texts = []
    for index, symbol in enumerate(listed.symbols):
        if index == delimiter:
            texts.append(BOUNDARY)
        elif index in special:
            texts.append("")
        else:
            texts.append(written_by(symbol, convention))
    return tuple(texts)


@dataclass(frozen=True, init=False, repr=False)
class Tokens:
    """The symbol for each column of a model's output, as an immutable sequence.

    Args:
        symbols: A list, or a dict of symbols and ids either way round.
        blank: The blank's index. By default it is found by name. It may be the number of symbols,
            for one more column after them.

    Attributes:
        symbols: The symbols, as a tuple.
        blank: The blank's index, or None.
        delimiter: The index of the symbol between words, or None.
        word_mark: What shows where words begin or end in a set of word pieces, or None.
        special: The indexes that spell nothing, such as the blank's.
        texts: What each token writes, with a space for a word boundary.
    """

    symbols: tuple[str, ...]
    blank: int | None
    delimiter: int | None
    word_mark: str | None
    special: frozenset[int]
    texts: tuple[str, ...] = field(compare=False)
    blank_is_guessed: bool = field(compare=False)
    _listed: TokenList = field(compare=False)
    _indexes: dict[str, int] = field(compare=False)

    @checked
    def __init__(self, symbols: SymbolList, *, blank: Count | None = None) -> None:
        listed: TokenList = symbols
        count = len(listed.symbols)
        convention = listed.convention or find_convention(listed.symbols)
        word_mark = convention.mark if convention else None
        blank_is_guessed = blank is None
        if blank is None:
            blank = _find_blank(listed, word_mark)
        elif blank > count:
            raise ArgumentError(RangeError, f"must be from 0 to {count}, not {blank}", "blank")
        elif blank == count:
            listed = _with_blank_appended(listed)
        has_pieces = _has_pieces(listed, convention)
        delimiter = _find_delimiter(listed, blank, has_pieces)
        special = _find_special(listed, has_pieces) - {delimiter}
        if blank is not None:
            special.add(blank)
        # The dataclass is frozen, so its fields cannot be assigned.
        vars(self).update(
            symbols=listed.symbols,
            blank=blank,
            delimiter=delimiter,
            word_mark=word_mark,
            special=frozenset(special),
            texts=_texts(listed, convention, special, delimiter),
            blank_is_guessed=blank_is_guessed,
            _listed=listed,
            _indexes={symbol: index for index, symbol in enumerate(listed.symbols)},
        )

    @staticmethod
    @checked
    def load(
        path: Source, *, blank: Count | None = None, language: Language | None = None
    ) -> "Tokens":
        """Reads a toolkit's token file, whose ids must run from 0 without a gap.

        Args:
            path: A file such as `vocab.json`, `tokenizer.json` or `tokens.txt`, or a model's folder
                that holds one.
            blank: The blank's index, if the file does not say and no token is named as a blank.
            language: For a file that has a vocabulary for each language, the one to use.

        Raises:
            ValueError: If the file is missing, damaged or ambiguous. The message names it.
        """
        return Tokens(read_tokens(path, language), blank=blank)

    @functools.cached_property
    def alphabet(self) -> Alphabet:
        return Alphabet(self.texts)

    @functools.cached_property
    def special_indexes(self) -> Array:
        return np.array(sorted(self.special - {self.blank}), np.int32)

    @functools.cached_property
    def are_phones(self) -> bool:
        """Whether the tokens would run together without spaces, as t, sh and tsh would."""
        if self.word_mark is not None or self.alphabet.has_bytes:
            return False
        return are_phones(self.texts, self.delimiter is not None)

    @property
    def has_boundaries(self) -> bool:
        """Whether the tokens show where words end, by a delimiter or a word mark."""
        return self.delimiter is not None or self.word_mark is not None

    @functools.cached_property
    def are_letters(self) -> bool:
        """Whether the tokens can spell a word that a lexicon lacks."""
        if self.has_boundaries:
            return not self.are_phones
        return any(map(is_unspaced, "".join(self.texts)))

    @property
    def are_written_apart(self) -> bool:
        """Whether a decoded text needs a space between any two tokens."""
        return self.are_phones and not self.are_letters

    def index(self, symbol: str) -> int:
        """A symbol's column in the emissions."""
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
