"""Reading and writing files, by name or as file objects, with errors that name them."""

import codecs
import contextlib
import dataclasses
import gzip
import io
import os
import re
import shutil
import zlib
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, BinaryIO, TypeAlias, TypeGuard

from gtnpy.core import memory
from gtnpy.core.arguments import ArgumentError, as_path, wrong_type
from gtnpy.formats.fields import SEPARATORS
from gtnpy.formats.replacing import open_for_writing

MOST_UNUSED_NODES = 10_000_000
MOST_EXPANSION = 100  # Real files unpack to a few times their size.
BLOCK_BYTES = 1 << 21

_ALWAYS_UNPACKED = 1 << 26  # This many bytes are allowed, however small the packed file.
_GZIP_MAGIC = b"\x1f\x8b"
_MARK = "\ufeff"  # The byte-order mark.
_MARKS_AT_LINE_STARTS = re.compile(f"^{_MARK}+", re.MULTILINE)
_MARKS_BEFORE_WORDS = re.compile(f"^{_MARK}+(?=[^{SEPARATORS}{_MARK}])", re.MULTILINE)


@dataclasses.dataclass(frozen=True)
class Stream:
    """A binary file object, which its owner opens and closes."""

    file: BinaryIO
    name: str

    def __str__(self) -> str:
        return self.name


# A file's name or a file object. Either way, `f"{file}"` is what an error calls it.
File: TypeAlias = str | Stream


def is_path(value: object) -> TypeGuard[Any]:
    """For arguments that take either a file's name or what it would hold."""
    return isinstance(value, str | bytes | os.PathLike)


def is_source(value: object) -> TypeGuard[Any]:
    """For arguments that take either a file, by name or as an object, or what it would hold."""
    return is_path(value) or isinstance(value, Stream) or hasattr(value, "read")


def _is_text(file: object) -> bool:
    if isinstance(file, io.TextIOBase | codecs.StreamReader | codecs.StreamWriter):
        return True
    return bool(getattr(file, "encoding", None))  # As the wrappers in `tempfile` have.


def _as_file(value: Any, method: str, mode: str) -> File:
    """A file object must have this `method`, which opening it in this `mode` gives it."""
    if isinstance(value, Stream):
        return value
    if isinstance(value, bytes) and b"\0" in value:
        raise ArgumentError(
            ValueError, "cannot be a file name; put a file's content in an io.BytesIO"
        )
    if is_path(value):
        return as_path(value)
    if not hasattr(value, method):
        raise wrong_type("a file name or a binary file object", value)
    if _is_text(value):
        raise ArgumentError(TypeError, f'is open as text; open it in binary mode, "{mode}"')
    if getattr(value, "closed", False):
        raise ArgumentError(ValueError, "is a closed file")
    name = getattr(value, "name", None)
    if name and is_path(name):
        return Stream(value, as_path(name))
    return Stream(value, f"<{type(value).__name__}>")


def as_source(value: Any) -> File:
    return _as_file(value, "read", "rb")


def as_target(value: Any) -> File:
    return _as_file(value, "write", "wb")


def as_encoding(value: Any) -> str:
    if not isinstance(value, str):
        raise wrong_type("the name of an encoding", value)
    try:
        "".encode(value)
    except (LookupError, ValueError):
        problem = f'must name a text encoding, such as "latin-1", not {value!r}'
        raise ArgumentError(ValueError, problem) from None
    return value


Source: TypeAlias = Annotated[Any, as_source, "str | PathLike | BinaryIO"]
Target: TypeAlias = Annotated[Any, as_target, "str | PathLike | BinaryIO"]
Encoding: TypeAlias = Annotated[str, as_encoding]


class FileError(OSError, ValueError, RuntimeError):
    """A file cannot be opened, read or written. GTN raises ValueError or RuntimeError for that."""


class MissingFileError(FileError, FileNotFoundError):
    pass


class ClosedPipeError(FileError, BrokenPipeError):
    pass


@contextlib.contextmanager
def naming(file: File) -> Iterator[None]:
    """Puts the file's name in the system's errors."""
    try:
        yield
    except FileNotFoundError as error:
        raise MissingFileError(error.errno, error.strerror, str(file)) from None
    except BrokenPipeError as error:
        raise ClosedPipeError(error.errno, error.strerror, str(file)) from None
    except io.UnsupportedOperation as error:
        raise FileError(None, f"the file is not open for this ({error})", str(file)) from None
    except OSError as error:
        raise FileError(error.errno, error.strerror or str(error), str(file)) from None


def read_stored(file: File) -> bytes:
    """The bytes as they are stored. A pipe gives them only once, so keep them."""
    with naming(file):
        if isinstance(file, Stream):
            return bytes(file.file.read())
        return Path(file).read_bytes()


class _StoredBytes:
    """A file that is read once, in order. Its first bytes can be looked at, even in a pipe."""

    def __init__(self, file: File, opened: BinaryIO) -> None:
        self._file = file
        self._opened = opened
        self._unread = b""
        self.count = 0

    def read(self, size: int) -> bytes:
        """Fewer only at the end."""
        data = self._unread[:size]
        self._unread = self._unread[size:]
        with naming(self._file):
            while len(data) < size and (more := self._opened.read(size - len(data))):
                data += more
                self.count += len(more)
        return data

    def starts_with(self, magic: bytes) -> bool:
        self._unread = self.read(len(magic))
        return self._unread == magic


def _blocks(file: File, opened: BinaryIO) -> Iterator[bytes]:
    stored: Any = _StoredBytes(file, opened)
    if not stored.starts_with(_GZIP_MAGIC):
        yield from iter(lambda: stored.read(BLOCK_BYTES), b"")
        return
    try:
        with gzip.GzipFile(fileobj=stored) as packed:
            while block := packed.read(BLOCK_BYTES):
                if packed.tell() > max(MOST_EXPANSION * stored.count, _ALWAYS_UNPACKED):
                    raise ValueError(
                        f"{file}: the gzip file unpacks to over {MOST_EXPANSION} times its "
                        "size, unlike any real model; if you trust it, unpack it first"
                    )
                yield block
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{file}: the gzip file is damaged or cut off ({error})") from None


def read_blocks(file: File) -> Generator[bytes, None, None]:
    """The file's content, unpacked if it is gzipped. All blocks but the last have BLOCK_BYTES."""
    if isinstance(file, Stream):
        yield from _blocks(file, file.file)
        return
    with naming(file):
        opened = open(file, "rb")  # noqa: SIM115 (only the opening needs its errors named)
    with opened:
        yield from _blocks(file, opened)


def joined_blocks(file: File, blocks: Iterable[bytes]) -> io.BytesIO:
    content = io.BytesIO()
    for block in blocks:
        content.write(block)
        if content.tell() > memory.limit() // 2:
            raise memory.exhausted("load", f"{file}, once unpacked,")
    return content


def unpacked(file: File, data: bytes) -> bytes:
    """What `data` holds if it is gzipped, and otherwise `data`."""
    if not data.startswith(_GZIP_MAGIC):
        return data
    return joined_blocks(file, _blocks(file, io.BytesIO(data))).getvalue()


def read_bytes(file: File) -> bytes:
    """The file's content, unpacked if it is gzipped."""
    return unpacked(file, read_stored(file))


def _with_newlines(text: str) -> str:
    if "\r" not in text:
        return text
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode_text(
    file: File,
    data: bytes,
    *,
    encoding: str = "utf-8",
    errors: str = "strict",
    keep_lone_marks: bool = False,
) -> str:
    """Text whose lines end in "\\n", without byte-order marks. `errors` is as for `bytes.decode`.

    Joining files leaves their marks at the starts of lines. With `keep_lone_marks`, such a mark
    stays if it is a field by itself, as it can be in a list of characters.
    """
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        line = _with_newlines(before).count("\n") + 1
        name = codecs.lookup(encoding).name.upper()
        raise ValueError(f"{file}, line {line}: this is not {name} text") from None
    text = _with_newlines(text).removeprefix(_MARK)
    if _MARK not in text:
        return text
    unwanted_marks = _MARKS_BEFORE_WORDS if keep_lone_marks else _MARKS_AT_LINE_STARTS
    return unwanted_marks.sub("", text)


def read_text(file: File, *, encoding: str = "utf-8", errors: str = "strict") -> str:
    """The file's text, unpacked if it is gzipped, as `decode_text` gives it."""
    return decode_text(file, read_bytes(file), encoding=encoding, errors=errors)


@contextlib.contextmanager
def writing(file: File) -> Iterator[BinaryIO]:
    """Somewhere to write. A file on disk or a file object changes only once the block succeeds."""
    with naming(file):
        if isinstance(file, Stream):
            content = io.BytesIO()
            yield content
            content.seek(0)
            shutil.copyfileobj(content, file.file)
        else:
            with open_for_writing(file) as opened:
                yield opened


def check_node_count(file: File, num_nodes: int, mentions: int) -> None:
    """A damaged number must not make a small file into a huge graph.

    `mentions` is how many times the file names a node.
    """
    if num_nodes > mentions + MOST_UNUSED_NODES:
        raise ValueError(
            f"{file}: the graph has {num_nodes:,} nodes, but a file may hold at most "
            f"{MOST_UNUSED_NODES:,} that it never mentions"
        )
