"""The conventions by which tokens write text: word marks, bytes and phones.

Each token writes a string in which a space is a word boundary. A byte that is only part of a letter
is one of Python's surrogate escapes.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gtnpy.speech.text.letters import clusters

_SENTENCEPIECE_MARK = "\u2581"
_BYTE_LEVEL_SPACE = "\u0120"
_BYTE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_SPELLS_NOTHING = re.compile(r"<+[^<>]+>+|\[.+\]|#[0-9]+|")
_IPA = re.compile("[\u0250-\u02af\u02c8\u02d0]")
_ARPABET_VOWELS = frozenset(["aa", "ae", "ah", "ao", "aw", "eh", "ih", "iy", "uh", "uw"])


def is_special(symbol: str) -> bool:
    """Whether a symbol spells nothing, as <s>, [UNK] and #0 do."""
    symbol = symbol.removeprefix(_SENTENCEPIECE_MARK) or symbol
    return _SPELLS_NOTHING.fullmatch(symbol) is not None and not _BYTE.fullmatch(symbol)


def from_bytes(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # Half of a UTF-16 pair, as JSON can hold.
        return text.encode(errors="replace")


def is_stray_byte(letter: str) -> bool:
    return "\udc80" <= letter <= "\udcff"


def _byte_level_table() -> dict[str, int]:
    """GPT-2's letters for bytes: a printable byte is itself, and the rest count up from U+0100."""
    printable = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    others = [byte for byte in range(256) if byte not in printable]
    table = {chr(byte): byte for byte in printable}
    return table | {chr(256 + place): byte for place, byte in enumerate(others)}


_BYTE_LEVEL = _byte_level_table()


class Convention(NamedTuple):
    mark: str
    shows: Callable[[str], bool]  # Whether a symbol is evidence for it.
    write: Callable[[str], str]


def _from_byte_level(symbol: str) -> str:
    if not set(symbol) <= _BYTE_LEVEL.keys():  # A token that was added later is plain text.
        return symbol
    return from_bytes(bytes(_BYTE_LEVEL[letter] for letter in symbol))


def _begins(mark: str) -> Callable[[str], bool]:
    return lambda symbol: symbol.startswith(mark) and any(map(str.isalpha, symbol[len(mark) :]))


def _ends(mark: str) -> Callable[[str], bool]:
    return lambda symbol: symbol.endswith(mark) and any(map(str.isalpha, symbol[: -len(mark)]))


def _as_space(mark: str) -> Callable[[str], str]:
    return lambda symbol: symbol.replace(mark, " ")


_CONVENTIONS = (
    Convention(
        _SENTENCEPIECE_MARK, lambda s: _SENTENCEPIECE_MARK in s, _as_space(_SENTENCEPIECE_MARK)
    ),
    Convention(_BYTE_LEVEL_SPACE, _begins(_BYTE_LEVEL_SPACE), _from_byte_level),
    Convention("##", _begins("##"), lambda s: s[2:] if s[:2] == "##" and s[2:] else " " + s),
    Convention("@@", _ends("@@"), lambda s: s[:-2] if s[-2:] == "@@" and s[:-2] else s + " "),
    Convention("</w>", _ends("</w>"), _as_space("</w>")),
    Convention("_", _begins("_"), lambda s: " " + s[1:] if s[:1] == "_" else s),
    Convention(" ", _begins(" "), str),
)


def find_convention(symbols: Sequence[str]) -> Convention | None:
    """The way of marking words that the most symbols show."""
    ordinary = [symbol for symbol in symbols if not is_special(symbol)]
    counts = [sum(map(convention.shows, ordinary)) for convention in _CONVENTIONS]
    return _CONVENTIONS[counts.index(max(counts))] if any(counts) else None


def written_by(symbol: str, convention: Convention | None) -> str:
    if byte := _BYTE.fullmatch(symbol):
        text = from_bytes(bytes.fromhex(byte[1]))
    else:
        text = convention.write(symbol) if convention else symbol
    return re.sub(r"\s+", " ", text)


def are_phones(texts: Sequence[str], has_delimiter: bool) -> bool:
    """Whether unmarked tokens would run together if they were written without spaces."""
    longer = {text for text in texts if len(clusters(text)) > 1}
    if not (longer and has_delimiter):
        return bool(longer)
    # Between delimiters, a few longer tokens are more likely digraphs, such as "ch".
    vowels = _ARPABET_VOWELS & {text.lower().rstrip("012") for text in longer}
    is_arpabet = len(vowels) >= 2 and len(texts) < 200
    return is_arpabet or any(_IPA.search(text) for text in texts)
