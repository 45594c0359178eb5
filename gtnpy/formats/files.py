"""Reading and writing whole files, with errors that name them."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeGuard

MOST_UNUSED_NODES = 10_000_000


def is_path(value: object) -> TypeGuard[Any]:
    """For arguments that take either a file's name or what it would hold."""
    return isinstance(value, str | bytes | os.PathLike)


class FileError(OSError, ValueError, RuntimeError):
    """A file cannot be opened, read or written. GTN raises the last two for that."""


class MissingFileError(FileError, FileNotFoundError):
    pass


@contextlib.contextmanager
def naming(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        raise kind(error.errno, error.strerror or str(error), path) from None


def read_text(path: str) -> str:
    try:
        with naming(path):
            return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: this is not UTF-8 text") from None


@contextlib.contextmanager
def writing(path: str) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only once it is complete."""
    with naming(path):
        if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device stays one.
            with open(path, "wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".{uuid.uuid4().hex}.part")
        try:
            with draft.open("xb") as file:
                yield file
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def check_node_count(path: str, num_nodes: int, mentions: int) -> None:
    """A damaged number must not make a small file into a huge graph."""
    if num_nodes > mentions + MOST_UNUSED_NODES:
        raise ValueError(
            f"{path}: the graph has {num_nodes:,} nodes, but a file may hold at most "
            f"{MOST_UNUSED_NODES:,} that it never mentions"
        )
