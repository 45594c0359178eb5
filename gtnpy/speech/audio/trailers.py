"""Telling the tags at the end of a compressed sound file from more sound."""

import re
import struct

_APE = b"APETAGEX"
_APE_HEADER_BYTES = 32  # Its footer is the same.
_ID3V1_BYTES = 128
_ID3V2_HEADER_BYTES = 10  # So is this one's.
_LYRICS = re.compile(rb"LYRICSBEGIN.*?LYRICS(?:200|END)", re.DOTALL)
_PADDING = b"\0\xff"
_MOST_STRAY_BYTES = 1024  # A file may end in part of a frame.


def _ape_size(header: bytes) -> int:
    """That of the items and the footer."""
    return struct.unpack_from("<I", header.ljust(_APE_HEADER_BYTES), 12)[0]


def _first_tag_size(data: bytes) -> int:
    """0 if the data begin with none."""
    if data.startswith(b"ID3"):
        size = 0
        for byte in data[6:_ID3V2_HEADER_BYTES]:
            size = size << 7 | byte & 0x7F
        return _ID3V2_HEADER_BYTES + size
    if data.startswith(b"3DI"):
        return _ID3V2_HEADER_BYTES
    if lyrics := _LYRICS.match(data):
        return lyrics.end()
    if data.startswith(_APE):
        return _APE_HEADER_BYTES + _ape_size(data)
    return _ID3V1_BYTES if data.startswith(b"TAG") else 0


def has_more_sound(rest: bytes) -> bool:
    """For the bytes that the library left unread."""
    rest = rest.strip(_PADDING)
    while size := _first_tag_size(rest):
        rest = rest[size:].lstrip(_PADDING)
    footer = rest.rfind(_APE)  # Such a tag need not have a header.
    if footer >= 0:
        rest = rest[: max(footer + _APE_HEADER_BYTES - _ape_size(rest[footer:]), 0)]
    return len(rest) > _MOST_STRAY_BYTES
