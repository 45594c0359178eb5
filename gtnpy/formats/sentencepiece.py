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
    length = 0
    for place, byte in enumerate(data[start + 1 : start + 1 + _MOST_LENGTH_BYTES]):
        length |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            first = start + 2 + place
            return slice(first, first + length) if first + length <= len(data) else None
    return None


def is_model(data: bytes) -> bool:
    record = _first_field(data, 0)
    text = record and _first_field(data, record.start)
    return text is not None and data.startswith(_SCORE, text.stop)


def piece_entries(path: File, data: bytes) -> Iterator[Entry]:
    start = 0
    number = 0
    while not data.startswith(_SETTINGS, start):
        damaged = f"{path}, byte {start}: this SentencePiece model is cut short or damaged"
        record = _first_field(data, start)
        text = record and _first_field(data, record.start)
        if record is None or text is None or text.stop > record.stop:
            raise ValueError(damaged)
        try:
            yield Entry(f"byte {start}", data[text].decode(), number)
        except UnicodeDecodeError:
            raise ValueError(damaged) from None
        start = record.stop
        number += 1
