"""Symbol tables: `symbol id` lines, one symbol a line, JSON, or those inside a binary FST."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, NamedTuple, TypeAlias

from gtnpy.core.arguments import ArgumentError, as_count, checked, one_of, wrong_type
from gtnpy.core.constants import INT32_MAX
from gtnpy.formats import openfst_binary
from gtnpy.formats.fields import split_fields
from gtnpy.formats.files import Encoding, File, Source, decode_text, read_bytes
from gtnpy.formats.other_kinds import SYMBOLS_MAGIC
from gtnpy.formats.words import encoding_advice, has_undecoded_bytes, warn_of_undecoded

# The ways in which a table can have a space without holding one. The text layer builds on these.
DELIMITERS = ("<space>", "[space]", " ", "|")  # Beside any of the others, a bar is only a bar.
SENTENCEPIECE_MARK = "\u2581"

_NUL_IN_A_FIELD = re.compile(r"\0\S|\S\0")  # By itself, it can be in a list of characters.
_ID = re.compile(r"[0-9]{1,18}")
_JSON_START = re.compile(r'\s*(\{\s*"([^"\\\n]|\\.)*"\s*:|\[\s*"([^"\\\n]|\\.)*"\s*,)')


class Entry(NamedTuple):
    """A symbol and its id as a file has them. In JSON they may be anything."""

    place: str
    symbol: Any
    number: Any


def _clash(names: dict[int, str], ids: dict[str, int], symbol: str, number: int) -> str | None:
    """Adds an entry to both tables, or says why not."""
    if symbol in ids:
        return f"the symbol {symbol!r} twice, with ids {ids[symbol]} and {number}"
    if number in names:
        return f"the id {number} twice, for {names[number]!r} and {symbol!r}"
    names[number] = symbol
    ids[symbol] = number
    return None


def as_symbol_table(value: Mapping[Any, Any]) -> dict[int, str]:
    """From a dict of ids and symbols, either way round."""
    names: dict[int, str] = {}
    ids: dict[str, int] = {}
    by_symbol = isinstance(next(iter(value), None), str)
    for key, item in value.items():
        symbol, number = (key, item) if by_symbol else (item, key)
        if not isinstance(symbol, str):
            raise wrong_type("made of str symbols", symbol)
        try:
            number = as_count(number)
        except ArgumentError as error:
            raise ArgumentError(
                error.kind, f"has an id for {symbol!r} that {error.problem}"
            ) from None
        if problem := _clash(names, ids, str(symbol), number):
            raise ArgumentError(ValueError, "has " + problem)
    return names


def checked_table(path: File, entries: Iterable[Entry]) -> dict[int, str]:
    """The table from id to symbol, in order of id."""
    names: dict[int, str] = {}
    ids: dict[str, int] = {}
    for place, symbol, number in entries:
        if not isinstance(symbol, str):
            raise ValueError(f"{path}, {place}: a symbol must be text, not {symbol!r:.40}")
        if type(number) is not int or not 0 <= number <= INT32_MAX:
            raise ValueError(
                f"{path}, {place}: the id of {symbol[:40]!r} must be an integer from 0 to "
                f"{INT32_MAX}, not {number!r:.40}"
            )
        if problem := _clash(names, ids, symbol, number):
            raise ValueError(f"{path}, {place}: the table has {problem}")
    if not names:
        raise ValueError(f"{path}: the file holds no symbols")
    return dict(sorted(names.items()))


def fst_entries(
    path: File, data: bytes, side: str, *, encoding: str = "utf-8", errors: str = "strict"
) -> Iterator[Entry]:
    reader = openfst_binary.Reader(path, data)
    if side not in reader.tables:
        raise ValueError(f"{path}: this FST holds no {side} symbol table")
    for byte, symbol, number in reader.tables[side].entries:
        try:
            yield Entry(f"byte {byte}", symbol.decode(encoding, errors), number)
        except UnicodeDecodeError:
            raise reader.error(byte, f"this symbol is not {encoding.upper()} text") from None


def table_text(path: File, data: bytes, *, encoding: str = "utf-8", errors: str = "strict") -> str:
    if data.startswith(SYMBOLS_MAGIC):
        raise ValueError(
            f"{path}: this is a binary OpenFst symbol table; save it as text, as pynini's "
            "SymbolTable.read(path).write_text(new_path) does"
        )
    text = decode_text(path, data, encoding=encoding, errors=errors, keep_lone_marks=True)
    if "\0" in text and (nul := _NUL_IN_A_FIELD.search(text)):
        line = text.count("\n", 0, nul.start()) + 1
        problem = f"this is not {encoding.upper()} text"
        if errors != "strict":
            problem += f"; {encoding_advice('table')}"
        raise ValueError(f"{path}, line {line}: {problem}")
    return text


def is_json(path: File, text: str) -> bool:
    return str(path).lower().endswith(".json") or _JSON_START.match(text) is not None


def parse_json(path: File, text: str) -> Any:
    """An object is a tuple of pairs, since a dict would hide repeated keys."""
    try:
        return json.loads(text, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"{path}, {place}: this is not JSON ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: this JSON cannot be read ({error})") from None


def json_entries(path: File, content: Any) -> Iterator[Entry]:
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(content, list):
        pairs = ((symbol, number) for number, symbol in enumerate(content))
    elif not isinstance(content, tuple):
        raise ValueError(f"{path}: the JSON must be an object of symbols and ids, or a list")
    elif all(_ID.fullmatch(key) and isinstance(item, str) for key, item in content):
        pairs = ((symbol, int(number)) for number, symbol in content)
    else:
        pairs = content
    return (Entry(f"entry {place}", *pair) for place, pair in enumerate(pairs, 1))


def _from_table(path: File, lines: list[str], rows: list[list[str]]) -> Iterator[Entry]:
    for place, (line, fields) in enumerate(zip(lines, rows, strict=True), 1):
        if len(fields) == 1 and line.startswith(" "):
            fields = [" ", *fields]
        if len(fields) == 2 and _ID.fullmatch(fields[1]):
            yield Entry(f"line {place}", fields[0], int(fields[1]))
        elif fields:
            raise ValueError(
                f"{path}, line {place}: {line[:40]!r} is not a symbol and then an id from 0; "
                "either every line has both, or every line has only a symbol"
            )


def _from_list(path: File, lines: list[str], rows: list[list[str]]) -> Iterator[Entry]:
    symbols = {
        place: fields[0] if fields else " "
        for place, (line, fields) in enumerate(zip(lines, rows, strict=True), 1)
        if fields or line == " "
    }
    empty = [place for place in range(1, max(symbols, default=0)) if place not in symbols]
    has_a_space = any(
        symbol.lower() in DELIMITERS or symbol.startswith(SENTENCEPIECE_MARK)
        for symbol in symbols.values()
    )
    # Editors strip a line that is only a space, and skipping it would shift the ids after it.
    if len(empty) == 1 and not has_a_space:
        raise ValueError(
            f"{path}, line {empty[0]}: this empty line may stand for the space symbol; "
            "write <space> there, or delete the line"
        )
    for number, (place, symbol) in enumerate(symbols.items()):
        yield Entry(f"line {place}", symbol, number)


def line_entries(path: File, text: str) -> Iterator[Entry]:
    lines = text.split("\n")
    rows = [split_fields(line) for line in lines]
    if max(map(len, rows)) > 1:
        return _from_table(path, lines, rows)
    return _from_list(path, lines, rows)


def _entries(path: File, side: str, encoding: str) -> Iterator[Entry]:
    data = read_bytes(path)
    if openfst_binary.is_fst(data):
        return fst_entries(path, data, side, encoding=encoding, errors="surrogateescape")
    text = table_text(path, data, encoding=encoding, errors="surrogateescape")
    if is_json(path, text):
        return json_entries(path, parse_json(path, text))
    return line_entries(path, text)


def _read_table(path: File, side: str, encoding: str) -> dict[int, str]:
    table = checked_table(path, _entries(path, side, encoding))
    warn_of_undecoded(path, "table", encoding, list(filter(has_undecoded_bytes, table.values())))
    return table


Side: TypeAlias = Annotated[str, one_of(*openfst_binary.SIDES)]


@checked
def load_symbols(
    path: Source, *, side: Side = "input", encoding: Encoding = "utf-8"
) -> dict[int, str]:
    """Reads a table from id to symbol, in order of id.

    The file has `symbol id` lines, or one symbol a line (numbered from 0), or is JSON such as
    `vocab.json`. From a binary FST it is the "input" or the "output" table, as `side` says.
    Bytes that do not fit the `encoding` are kept, with a warning.
    """
    return _read_table(path, side, encoding)
