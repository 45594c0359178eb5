"""Writing to a name without losing a file: neither its old content on failure, nor another's."""

import contextlib
import errno
import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_MOST_LINKS = 40  # As in Linux.
_WRITE_BITS = 0o222
_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d{1,9})")


def _followed(path: str) -> str:
    """Where symbolic links lead, stopping at a descriptor's name, such as /dev/stdout's target."""
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        os.stat(folder or os.curdir)  # `realpath` would let "missing/../name" mean "name".
        folder = os.path.realpath(folder)
        path = os.path.join(folder, name)
        if _DESCRIPTOR.fullmatch(path) or not os.path.islink(path):
            return path
        path = os.path.join(folder, os.readlink(path))
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))


def _is_read_only(target: Path) -> bool:
    """Also for root, whom the system would let write a file that is marked read-only."""
    return not (os.access(target, os.W_OK) and target.stat().st_mode & _WRITE_BITS)


def _copy_access(target: Path, draft: Path) -> None:
    if sys.platform != "win32":
        status = target.stat()
        # Any member of the group may set that, but only root may give a file away.
        with contextlib.suppress(OSError):
            os.chown(draft, -1, status.st_gid)
            os.chown(draft, status.st_uid, -1)
    shutil.copymode(target, draft)


@contextlib.contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `target` only once it is complete."""
    exists = target.exists()
    if exists and _is_read_only(target):  # Renaming asks only the folder's permission.
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if exists:
                _copy_access(target, draft)
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def open_for_writing(path: str) -> contextlib.AbstractContextManager[BinaryIO]:
    """A regular file is replaced whole. A descriptor, a pipe or a device is written in place."""
    if os.path.exists(path) and not os.path.isfile(path):
        return open(path, "wb")
    target = _followed(path)
    descriptor = _DESCRIPTOR.fullmatch(target)
    if descriptor and descriptor["process"] in (None, str(os.getpid())):
        # Opening it again would lose its position, and the shell's `>>`.
        return open(int(descriptor["number"]), "wb", closefd=False)
    if descriptor:
        return open(target, "ab")
    if not os.path.basename(target):  # `Path` would drop the slash from "file/".
        raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
    return _replacing(Path(target))
