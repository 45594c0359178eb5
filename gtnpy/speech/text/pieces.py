"""The conventions by which tokens write text: word marks, bytes and phones.

Each token writes a string in which a space is a word boundary. A byte that is only part of a letter
is one of Python's surrogate escapes.
"""

import enum
import re
from collections.abc import Sequence
from typing import NamedTuple

from gtnpy.formats.symbols import SENTENCEPIECE_MARK
from gtnpy.speech.text.letters import clusters, is_unspaced

_BYTE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_TAG = re.compile(r"<+(?=.*\w)[^<>]+>+|\[(?=.*[^\W\d]).+\]")  # But [1] and [...] are text.
_DISAMBIGUATION = re.compile(r"#[0-9]+")
_PADDING_WORD = re.compile(r"madeupword[0-9]{4}")  # fairseq rounds its dictionaries up with these.
_UNKNOWN_SIGNS = ("\u2047", "\u2581\u2047\u2581")  # pyctcdecode's names for <unk>.
_CLOSING_PUNCTUATION = (".", ",", "?", "!")  # WordPiece's decoder puts no space before these.

_IPA = re.compile("[\u0250-\u02b8\u02c8\u02d0\u02e0-\u02e4]")
# The letters of the IPA that many languages are also written with, such as Ewe and Azerbaijani.
_ALSO_LETTERS = re.compile(
    "[\u0251\u0253\u0254\u0256\u0257\u0259\u025b\u0263\u0268\u0269\u0272\u0289\u028b]"
)
_ARPABET_VOWELS = frozenset(["aa", "ae", "ah", "ao", "aw", "eh", "ih", "iy", "uh", "uw"])


def is_disambiguation(symbol: str) -> bool:
    return _DISAMBIGUATION.fullmatch(symbol) is not None


def is_special(symbol: str) -> bool:
    """Whether a symbol spells nothing, as <s>, [UNK] and #0 do."""
    if not symbol or symbol in _UNKNOWN_SIGNS:
        return True
    if is_disambiguation(symbol) or _PADDING_WORD.fullmatch(symbol):
        return True
    if _BYTE.fullmatch(symbol) or symbol.endswith("</w>"):
        return False
    return _TAG.fullmatch(symbol.removeprefix(SENTENCEPIECE_MARK)) is not None


def from_bytes(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # Half of a UTF-16 pair, as JSON can hold.
        return text.encode(errors="replace")


def _byte_level_table() -> dict[str, int]:
    """GPT-2's letters for bytes: a printable byte is itself, and the rest count up from U+0100."""
    printable = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    others = [byte for byte in range(256) if byte not in printable]
    table = {chr(byte): byte for byte in printable}
    return table | {chr(256 + place): byte for place, byte in enumerate(others)}


_BYTE_LEVEL = _byte_level_table()


class Role(enum.Enum):
    """What a word mark means."""

    SPACE = enum.auto()  # A space, wherever it stands.
    STARTS_WORD = enum.auto()  # A space at the start of a piece, and elsewhere itself.
    ENDS_WORD = enum.auto()  # A space at the end of a piece, and elsewhere itself.
    JOINS_LAST = enum.auto()  # A piece that does not start with it starts a word.
    JOINS_NEXT = enum.auto()  # A piece that does not end with it ends a word.


class Convention(NamedTuple):
    mark: str
    role: Role
    is_byte_level: bool = False  # Whether the letters of a piece stand for bytes.

    def without_mark(self, symbol: str) -> str:
        if self.role in (Role.ENDS_WORD, Role.JOINS_NEXT):
            return symbol.removesuffix(self.mark)
        return symbol.removeprefix(self.mark)

    def shows(self, symbol: str) -> bool:
        """Whether a symbol is evidence for this convention."""
        if self.mark == SENTENCEPIECE_MARK:
            return self.mark in symbol
        rest = self.without_mark(symbol)
        return rest != symbol and any(map(str.isalpha, rest))

    def write(self, symbol: str) -> str:
        if self.role is Role.SPACE:
            return " ".join(map(self._letters, symbol.split(self.mark)))
        rest = self.without_mark(symbol)
        is_marked = rest != symbol
        if self.role is Role.STARTS_WORD:
            return " " + self._letters(rest) if is_marked else self._letters(symbol)
        if self.role is Role.ENDS_WORD:
            return self._letters(rest) + " " if is_marked else self._letters(symbol)
        if is_marked and rest:  # A joining mark by itself is text.
            return self._letters(rest)
        if self.role is Role.JOINS_NEXT:
            return self._letters(symbol) + " "
        if symbol.startswith(_CLOSING_PUNCTUATION):
            return self._letters(symbol)
        return " " + self._letters(symbol)

    def _letters(self, piece: str) -> str:
        # A token that was added to a byte-level set later is plain text.
        if self.is_byte_level and set(piece) <= _BYTE_LEVEL.keys():
            return from_bytes(bytes(_BYTE_LEVEL[letter] for letter in piece))
        return piece


SENTENCEPIECE = Convention(SENTENCEPIECE_MARK, Role.SPACE)
BYTE_LEVEL = Convention("\u0120", Role.SPACE, is_byte_level=True)
_UNDERSCORE = Convention("_", Role.STARTS_WORD)
_ENOUGH_PIECES = 20
_CONVENTIONS = (
    SENTENCEPIECE,
    BYTE_LEVEL,
    Convention("##", Role.JOINS_LAST),
    Convention("@@", Role.JOINS_NEXT),
    Convention("</w>", Role.ENDS_WORD),
    _UNDERSCORE,
    Convention(" ", Role.SPACE),
)


def find_convention(symbols: Sequence[str]) -> Convention | None:
    """The way of marking words that the most symbols show."""
    ordinary = [symbol for symbol in symbols if not is_special(symbol)]
    counts = {convention: sum(map(convention.shows, ordinary)) for convention in _CONVENTIONS}
    # These marks also begin such names as _sil, and Maltese words, so a few prove nothing.
    for convention in (_UNDERSCORE, BYTE_LEVEL):
        if counts[convention] < min(len(ordinary) / 10, _ENOUGH_PIECES):
            counts[convention] = 0
    best = max(counts, key=counts.__getitem__)
    has_every_byte = _BYTE_LEVEL.keys() <= set(ordinary)
    if not counts[best]:
        return BYTE_LEVEL if has_every_byte else None
    if has_every_byte and best.role is not Role.SPACE:
        return best._replace(is_byte_level=True)
    return best


def written_by(symbol: str, convention: Convention | None) -> str:
    if byte := _BYTE.fullmatch(symbol):
        text = from_bytes(bytes.fromhex(byte[1]))
    else:
        text = convention.write(symbol) if convention else symbol
    return re.sub(r"\s+", " ", text)


def are_phones(texts: Sequence[str], has_delimiter: bool) -> bool:
    """Whether unmarked tokens would run together if they were written without spaces."""
    written = [text for text in texts if text.strip()]
    longer = {text for text in written if len(clusters(text)) > 1}
    is_mostly_unspaced = 2 * sum(is_unspaced(text[0]) for text in written) > len(written)
    if not longer or is_mostly_unspaced:
        return False
    if not has_delimiter:
        return True
    # Between delimiters, a few longer tokens are more likely digraphs, such as "ch".
    vowels = _ARPABET_VOWELS & {text.lower().rstrip("012") for text in longer}
    is_arpabet = len(vowels) >= 2 and len(texts) < 200
    is_ipa = _IPA.search(_ALSO_LETTERS.sub("", "".join(written))) is not None
    return is_arpabet or is_ipa or any(map(_IPA.search, longer))
