"""The files that a command line names, where `-` is standard input or output."""

import os
import stat
import sys
from collections.abc import Iterable
from typing import TextIO

from gtnpy.formats.files import File, Stream

STANDARD = "-"


def input_file(name: str) -> File:
    return Stream(sys.stdin.buffer, "standard input") if name == STANDARD else name


def output_file(name: str) -> File:
    return Stream(sys.stdout.buffer, "standard output") if name == STANDARD else name


def _identity(name: str, standard: TextIO) -> tuple[int, int] | None:
    """What all the names of one regular file share. A terminal may be both input and output."""
    try:
        status = os.stat(standard.fileno() if name == STANDARD else name)
    except (OSError, ValueError):  # Reading or writing it will say what is wrong.
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def check_files(inputs: Iterable[str | None], outputs: Iterable[str] = ()) -> None:
    """Refuses an output that is an input under any name, and a second use of standard input.

    Both are names as on the command line. None stands for an option that was not given.
    """
    names = [name for name in inputs if name is not None]
    if names.count(STANDARD) > 1:
        raise ValueError(f"standard input can be read only once, but {STANDARD} names it twice")
    sources = {_identity(name, sys.stdin): name for name in names}
    for name in outputs:
        identity = _identity(name, sys.stdout)
        if identity is not None and identity in sources:
            raise ValueError(
                f"{output_file(name)}: writing this would destroy an input, "
                f"{input_file(sources[identity])}; name another output"
            )
