"""The pieces in SentencePiece's binary model.

The file is a protocol buffer. It starts with one record for each piece, in order of id, and a
record starts with the piece's text. The trainer's settings follow the last record.
"""

from collections.abc import Iterator

from gtnpy.formats.files import File
from gtnpy.formats.symbols import Entry

# A tag is a field's number times 8, plus its wire type.
_FIRST_FIELD = b"\x0a"  # A record in the model, and the text in a record.
_SCORE = b"\x15"
_SETTINGS = b"\x12"
_MOST_LENGTH_BYTES = 5


def _first_field(data: bytes, start: int) -> slice | None:
    """Where the content is, if a whole field with number 1 starts here."""
    if not data.startswith(_FIRST_FIELD, start):
        return None
    # The length is a varint: 7 bits to a byte, lowest first, and the top bit set if more follow.
    length_start = start + len(_FIRST_FIELD)
    length = 0
    for place, byte in enumerate(data[length_start : length_start + _MOST_LENGTH_BYTES]):
        length |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            begin = length_start + place + 1
            end = begin + length
            return slice(begin, end) if end <= len(data) else None
    return None


def is_model(data: bytes) -> bool:
    """Whether the data begins with a record of a text and a score."""
    record = _first_field(data, 0)
    if record is None:
        return False
    text = _first_field(data, record.start)
    return text is not None and data.startswith(_SCORE, text.stop)


def _damaged(path: File, byte: int) -> ValueError:
    return ValueError(f"{path}, byte {byte}: this SentencePiece model is cut short or damaged")


def piece_entries(path: File, data: bytes) -> Iterator[Entry]:
    start = 0
    number = 0
    while not data.startswith(_SETTINGS, start):
        record = _first_field(data, start)
        if record is None:
            raise _damaged(path, start)
        text = _first_field(data, record.start)
        if text is None or text.stop > record.stop:
            raise _damaged(path, start)
        try:
            piece = data[text].decode()
        except UnicodeDecodeError:
            raise _damaged(path, start) from None
        yield Entry(f"byte {start}", piece, number)
        start = record.stop
        number += 1
