"""Archives of matrices by id: NumPy's .npz, and Kaldi's .ark and .scp."""

import functools
import io
import mmap
import os
import re
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core import memory
from gtnpy.core.extras import require
from gtnpy.formats.files import read_text

ARCHIVE_SUFFIXES = (".npz", ".ark")
LIST_SUFFIX = ".scp"

_ARK_KEY = re.compile(rb"\s*(\S+)[ \t]")
_ARK_TEXT = re.compile(rb"\s*\[[^\]]*\]")
_ARK_PLAIN = re.compile(rb"\0B(?P<type>[FD])M \x04(?P<rows>.{4})\x04(?P<columns>.{4})", re.DOTALL)
_ARK_COMPRESSED = re.compile(
    rb"\0B(?P<type>CM[23]?) .{8}(?P<rows>.{4})(?P<columns>.{4})", re.DOTALL
)
_BYTES_AN_ENTRY = {b"F": 4, b"D": 8, b"CM": 1, b"CM2": 2, b"CM3": 1}
_BYTES_A_COLUMN = {b"CM": 8}
_SCP_LINE = re.compile(r"\s*(?P<id>\S+)\s+(?P<path>.*?\S)(?::(?P<offset>\d{1,18}))?\s*")


class Member(NamedTuple):
    id: str
    path: Path
    place: str | int | None  # Its name in a .npz, its offset in an .ark, or None for a whole file.


def _npz_members(path: Path) -> Iterator[Member]:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError):
        raise ValueError("this is not a .npz file, or it is cut off") from None
    for name in names:
        yield Member(name.removesuffix(".npy"), path, name)


def _end_of_matrix(data: Any, offset: int) -> int | None:
    """None if no whole matrix begins there. The library reads one, but cannot say where it ends."""
    if text := _ARK_TEXT.match(data, offset):
        return text.end()
    header = _ARK_PLAIN.match(data, offset) or _ARK_COMPRESSED.match(data, offset)
    if header is None:
        return None
    rows, columns = struct.unpack("<II", header["rows"] + header["columns"])
    kind = header["type"]
    end = header.end() + columns * (rows * _BYTES_AN_ENTRY[kind] + _BYTES_A_COLUMN.get(kind, 0))
    return end if end <= len(data) else None


def _ark_members(path: Path) -> Iterator[Member]:
    if not path.stat().st_size:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        offset = 0
        while data[offset : offset + 1024].strip():
            key = _ARK_KEY.match(data[offset : offset + 1024])
            end = None if key is None else _end_of_matrix(data, offset + key.end())
            if key is None or end is None:
                raise ValueError(f"byte {offset} should begin an id and a whole Kaldi matrix")
            yield Member(key[1].decode(errors="surrogateescape"), path, offset + key.end())
            offset = end


def _scp_members(path: Path) -> Iterator[Member]:
    """A line names a place in an archive, or a file. Kaldi would also run commands."""
    for number, line in enumerate(read_text(str(path)).split("\n"), 1):
        if not line.strip():
            continue
        fields = _SCP_LINE.fullmatch(line)
        if fields is None or fields["path"].endswith(("|", "]")):
            raise ValueError(
                f"line {number} must be an id and a file; commands and ranges are not read"
            )
        named = Path(fields["path"])
        if not os.path.exists(named) and os.path.exists(path.parent / named):
            named = path.parent / named
        yield Member(
            fields["id"], named, None if fields["offset"] is None else int(fields["offset"])
        )


def is_archive_name(path: Path) -> bool:
    return path.suffix.lower() in (*ARCHIVE_SUFFIXES, LIST_SUFFIX)


def members(path: Path) -> Iterator[Member]:
    """Those before any damage come first, and then a ValueError that does not name the file."""
    readers = {".npz": _npz_members, ".ark": _ark_members, LIST_SUFFIX: _scp_members}
    return readers[path.suffix.lower()](path)


@functools.lru_cache(maxsize=2)
def _opened(path: Path, stamp: tuple[int, ...]) -> zipfile.ZipFile:
    """Opening reads the whole directory. The stamp keeps forks apart, which would share a place."""
    return zipfile.ZipFile(path)


def _npz_member(path: Path, name: str) -> bytes:
    status = path.stat()
    archive = _opened(path, (os.getpid(), status.st_ino, status.st_size, status.st_mtime_ns))
    size = archive.getinfo(name).file_size
    if size > memory.limit() // 2:
        raise memory.exhausted("load", f"{name}, once unpacked,")
    try:
        with archive.open(name) as member:
            return member.read(size + 1)  # With no size, it would unpack all before it checked.
    except Exception as error:  # Each way of packing has errors of its own.
        raise ValueError(f"the archive is damaged ({str(error) or type(error).__name__})") from None


def _ark_member(path: Path, offset: int) -> bytes:
    kaldi = require("kaldi_native_io", "kaldi")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        is_whole = _end_of_matrix(data, offset) is not None
    try:
        # The offset at its end keeps the library from taking the name for a command.
        matrix = kaldi.FloatMatrix.read(f"{path.absolute()}:{offset}") if is_whole else None
    except (RuntimeError, UnicodeError):
        matrix = None
    if matrix is None:
        raise ValueError(f"the Kaldi matrix at byte {offset} is damaged or cut off")
    content = io.BytesIO()
    np.save(content, matrix.numpy())
    return content.getvalue()


def read_member(path: Path, place: str | int) -> bytes:
    """As the content of a .npy file. Errors do not name the archive."""
    return _npz_member(path, place) if isinstance(place, str) else _ark_member(path, place)


def suffix_for_content(data: bytes) -> str | None:
    """That of the kind of archive that these bytes begin like, if any."""
    if data.startswith(b"PK\x03\x04"):
        return ".npz"
    return ".ark" if re.match(rb"[^\s\0]{1,1000} (\0B| *\[)", data) else None
