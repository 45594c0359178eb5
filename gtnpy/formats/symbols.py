"""Symbol tables: `symbol id` lines, one symbol a line, JSON, or those inside a binary FST."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, TypeAlias

from gtnpy.arguments import INT32_MAX, Unfit, as_count, checked, one_of, wrong_type
from gtnpy.formats import openfst_binary
from gtnpy.formats.files import File, Source, decode_text, read_bytes

# Where it is in the file, the symbol and the id. In JSON the last two may be anything.
Entry: TypeAlias = tuple[str, Any, Any]

DELIMITERS = ("<space>", " ", "|")  # Beside either of the others, a bar is only a bar.
WORD_MARK = "\u2581"

_FIELD = re.compile(r"[^ \t]+")
_ID = re.compile(r"[0-9]{1,18}")
_JSON_START = re.compile(r'\s*(\{\s*"([^"\\\n]|\\.)*"\s*:|\[\s*"([^"\\\n]|\\.)*"\s*,)')


def split_fields(line: str) -> list[str]:
    """Splits at spaces and tabs. Other scripts' spaces can be symbols."""
    return line.split() if line.isascii() else _FIELD.findall(line)


def _clash(names: dict[int, str], ids: dict[str, int], symbol: str, number: int) -> str | None:
    """Adds an entry to both tables, or says why not."""
    if symbol in ids:
        return f"the symbol {symbol!r} twice, with ids {ids[symbol]} and {number}"
    if number in names:
        return f"the id {number} twice, for {names[number]!r} and {symbol!r}"
    names[number], ids[symbol] = symbol, number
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
        except Unfit as unfit:
            raise Unfit(unfit.kind, f"has an id for {symbol!r} that {unfit.problem}") from None
        if problem := _clash(names, ids, str(symbol), number):
            raise Unfit(ValueError, "has " + problem)
    return names


def _embedded(reader: openfst_binary.Reader, side: str) -> Iterator[Entry]:
    if side not in reader.tables:
        raise ValueError(f"{reader.file}: this FST holds no {side} symbol table")
    for byte, symbol, number in reader.tables[side].entries:
        try:
            yield f"byte {byte}", symbol.decode(), number
        except UnicodeDecodeError:
            raise reader.error(byte, "this symbol is not UTF-8 text") from None


def _from_json(path: File, text: str) -> Iterator[Entry]:
    try:
        content = json.loads(text, object_pairs_hook=tuple)  # A dict would hide repeated keys.
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"{path}, {place}: this is not JSON ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: this JSON cannot be read ({error})") from None
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(content, list):
        pairs = ((symbol, number) for number, symbol in enumerate(content))
    elif not isinstance(content, tuple):
        raise ValueError(f"{path}: the JSON must be an object of symbols and ids, or a list")
    elif all(_ID.fullmatch(key) and isinstance(item, str) for key, item in content):
        pairs = ((symbol, int(number)) for number, symbol in content)
    else:
        pairs = content
    return ((f"entry {place}", key, item) for place, (key, item) in enumerate(pairs, 1))


def _from_table(path: File, lines: list[str], rows: list[list[str]]) -> Iterator[Entry]:
    for place, (line, fields) in enumerate(zip(lines, rows, strict=True), 1):
        if len(fields) == 1 and line.startswith(" "):
            fields = [" ", *fields]
        if len(fields) == 2 and _ID.fullmatch(fields[1]):
            yield f"line {place}", fields[0], int(fields[1])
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
    # Editors strip a line that is only a space, and skipping it would shift the ids after it.
    if len(empty) == 1 and not any(
        symbol.lower() in DELIMITERS or symbol.startswith(WORD_MARK) for symbol in symbols.values()
    ):
        raise ValueError(
            f"{path}, line {empty[0]}: this empty line may stand for the space symbol; "
            "write <space> there, or delete the line"
        )
    return ((f"line {place}", s, number) for number, (place, s) in enumerate(symbols.items()))


def _entries(path: File, side: str) -> Iterator[Entry]:
    data = read_bytes(path)
    if openfst_binary.is_fst(data):
        return _embedded(openfst_binary.Reader(path, data), side)
    text = decode_text(path, data, keep_lone_marks=True)
    if str(path).lower().endswith(".json") or _JSON_START.match(text):
        return _from_json(path, text)
    lines = text.split("\n")
    rows = [split_fields(line) for line in lines]
    return (_from_table if max(map(len, rows)) > 1 else _from_list)(path, lines, rows)


Side: TypeAlias = Annotated[str, one_of(*openfst_binary.SIDES)]


@checked
def load_symbols(path: Source, *, side: Side = "input") -> dict[int, str]:
    """Reads a table from id to symbol, in order of id.

    The file has `symbol id` lines, or one symbol a line (numbered from 0), or is JSON such as
    `vocab.json`. From a binary FST it is the "input" or the "output" table, as `side` says.
    """
    names: dict[int, str] = {}
    ids: dict[str, int] = {}
    for place, symbol, number in _entries(path, side):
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
