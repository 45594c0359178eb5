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
from gtnpy.formats.openfst_layout import SYMBOLS_MAGIC
from gtnpy.formats.words import encoding_advice, has_undecoded_bytes, warn_of_undecoded

# Symbols that stand for the space between words. The bar does so only if the others are missing.
DELIMITERS = ("<space>", "[space]", " ", "|")
SENTENCEPIECE_MARK = "\u2581"  # It stands for the space before a word.

_NUL_IN_A_FIELD = re.compile(r"\0\S|\S\0")  # By itself, it can be in a list of characters.
_ID = re.compile(r"[0-9]{1,18}")
_JSON_STRING = r'"(?:[^"\\\n]|\\.)*"'
# An object's first key, or a list's first item. A bracket alone could be a symbol.
_JSON_START = re.compile(rf"\s*(?:\{{\s*{_JSON_STRING}\s*:|\[\s*{_JSON_STRING}\s*,)")


class Entry(NamedTuple):
    """A symbol and its id as a file has them. In JSON they may be anything."""

    place: str  # For errors, such as "line 3".
    symbol: Any
    number: Any


def _add_symbol(names: dict[int, str], ids: dict[str, int], symbol: str, number: int) -> str | None:
    """Adds a symbol to a table and to its inverse, or else returns what it would repeat."""
    if symbol in ids:
        return f"the symbol {symbol!r} twice, with ids {ids[symbol]} and {number}"
    if number in names:
        return f"the id {number} twice, for {names[number]!r} and {symbol!r}"
    names[number] = symbol
    ids[symbol] = number
    return None


def as_symbol_table(value: Mapping[Any, Any]) -> dict[int, str]:
    """The table from id to symbol, given a dict of ids and symbols either way round."""
    first_key = next(iter(value), None)
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(first_key, str):
        pairs = value.items()
    else:
        pairs = zip(value.values(), value.keys(), strict=True)
    names: dict[int, str] = {}
    ids: dict[str, int] = {}
    for symbol, given_id in pairs:
        if not isinstance(symbol, str):
            raise wrong_type("made of str symbols", symbol)
        try:
            number = as_count(given_id)
        except ArgumentError as error:
            problem = f"has an id for {symbol!r} that {error.problem}"
            raise ArgumentError(error.kind, problem) from None
        repeat = _add_symbol(names, ids, str(symbol), number)
        if repeat is not None:
            raise ArgumentError(ValueError, f"has {repeat}")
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
        repeat = _add_symbol(names, ids, symbol, number)
        if repeat is not None:
            raise ValueError(f"{path}, {place}: the table has {repeat}")
    if not names:
        raise ValueError(f"{path}: the file holds no symbols")
    return dict(sorted(names.items()))


def fst_entries(
    path: File, data: bytes, side: str, *, encoding: str = "utf-8", errors: str = "strict"
) -> Iterator[Entry]:
    """The entries of the "input" or the "output" table inside a binary FST."""
    reader = openfst_binary.Reader(path, data)
    if side not in reader.tables:
        raise ValueError(f"{path}: this FST holds no {side} symbol table")
    for byte, symbol, number in reader.tables[side].entries:
        try:
            yield Entry(f"byte {byte}", symbol.decode(encoding, errors), number)
        except UnicodeDecodeError:
            raise reader.error(byte, f"this symbol is not {encoding.upper()} text") from None


def table_text(path: File, data: bytes, *, encoding: str = "utf-8", errors: str = "strict") -> str:
    """The decoded text of a table, which must not be binary."""
    if data.startswith(SYMBOLS_MAGIC):
        raise ValueError(
            f"{path}: this is a binary OpenFst symbol table; save it as text, as pynini's "
            "SymbolTable.read(path).write_text(new_path) does"
        )
    text = decode_text(path, data, encoding=encoding, errors=errors, keep_lone_marks=True)
    nul = _NUL_IN_A_FIELD.search(text) if "\0" in text else None
    if nul is not None:  # As in UTF-16.
        line = text.count("\n", 0, nul.start()) + 1
        problem = f"this is not {encoding.upper()} text"
        if errors != "strict":
            problem += f"; {encoding_advice('table')}"
        raise ValueError(f"{path}, line {line}: {problem}")
    return text


def is_json(path: File, text: str) -> bool:
    return str(path).lower().endswith(".json") or _JSON_START.match(text) is not None


def parse_json(path: File, text: str) -> Any:
    """An object becomes a tuple of pairs, since a dict would hide repeated keys."""
    try:
        return json.loads(text, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"{path}, {place}: this is not JSON ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: this JSON cannot be read ({error})") from None


def _json_pairs(path: File, content: Any) -> Iterable[tuple[Any, Any]]:
    """Symbols and ids, from a list of symbols or from an object either way round."""
    if isinstance(content, list):
        return [(symbol, number) for number, symbol in enumerate(content)]
    if not isinstance(content, tuple):
        raise ValueError(f"{path}: the JSON must be an object of symbols and ids, or a list")
    keys_are_ids = all(_ID.fullmatch(key) and isinstance(item, str) for key, item in content)
    if keys_are_ids:
        return [(symbol, int(number)) for number, symbol in content]
    return content


def json_entries(path: File, content: Any) -> Iterator[Entry]:
    """The entries in what `parse_json` returns."""
    pairs = enumerate(_json_pairs(path, content), 1)
    return (Entry(f"entry {place}", symbol, number) for place, (symbol, number) in pairs)


def _entries_with_ids(path: File, lines: list[str], rows: list[list[str]]) -> Iterator[Entry]:
    """From lines of `symbol id`, whose fields are the `rows`."""
    for line_number, (line, fields) in enumerate(zip(lines, rows, strict=True), 1):
        if not fields:
            continue
        if len(fields) == 1 and line.startswith(" "):  # The symbol is the space itself.
            fields = [" ", *fields]
        if len(fields) != 2 or not _ID.fullmatch(fields[1]):
            raise ValueError(
                f"{path}, line {line_number}: {line[:40]!r} is not a symbol and then an id from 0; "
                "either every line has both, or every line has only a symbol"
            )
        symbol, number = fields
        yield Entry(f"line {line_number}", symbol, int(number))


def _refuse_stripped_space(path: File, symbol_by_line: dict[int, str]) -> None:
    """Editors strip a line that is only a space, and skipping it would shift the ids after it."""
    last_line = max(symbol_by_line, default=0)
    empty_lines = [line for line in range(1, last_line) if line not in symbol_by_line]
    if len(empty_lines) != 1:
        return
    for symbol in symbol_by_line.values():
        if symbol.lower() in DELIMITERS or symbol.startswith(SENTENCEPIECE_MARK):
            return
    raise ValueError(
        f"{path}, line {empty_lines[0]}: this empty line may stand for the space symbol; "
        "write <space> there, or delete the line"
    )


def _entries_in_order(path: File, lines: list[str], rows: list[list[str]]) -> Iterator[Entry]:
    """From lines of one symbol each, which are numbered from 0."""
    symbol_by_line = {}
    for line_number, (line, fields) in enumerate(zip(lines, rows, strict=True), 1):
        if fields:
            symbol_by_line[line_number] = fields[0]
        elif line == " ":
            symbol_by_line[line_number] = " "
    _refuse_stripped_space(path, symbol_by_line)
    for number, (line_number, symbol) in enumerate(symbol_by_line.items()):
        yield Entry(f"line {line_number}", symbol, number)


def line_entries(path: File, text: str) -> Iterator[Entry]:
    """The entries of a table with one symbol a line, with or without its id."""
    lines = text.split("\n")
    rows = [split_fields(line) for line in lines]
    if max(map(len, rows)) > 1:
        return _entries_with_ids(path, lines, rows)
    return _entries_in_order(path, lines, rows)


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
    """Reads a symbol table.

    Args:
        path: A file of `symbol id` lines, of one symbol a line (numbered from 0), or of JSON such
            as `vocab.json`. Or a binary FST that holds its tables.
        side: Which table of a binary FST: "input" or "output".
        encoding: Bytes that do not fit it are kept, with a warning.

    Returns:
        A dict from id to symbol, in order of id.

    Raises:
        ValueError: If the file is missing or damaged, or repeats a symbol or an id.
    """
    return _read_table(path, side, encoding)
