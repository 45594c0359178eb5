"""Resuming: a record, in the output folder, of the utterances that are done.

One counts as done while its input, its text and the options are as they were, and its output files
exist. The record also tells the files that gtnpy wrote from those that someone has edited or made.
"""

import argparse
import contextlib
import hashlib
import json
import os
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gtnpy
from gtnpy.cli import console, outputs
from gtnpy.cli.streams import STANDARD
from gtnpy.cli.utterances import Utterance

FILE_NAME = ".gtnpy-done"
_OPTIONS_WITHOUT_EFFECT = ("inputs", "text", "ref", "plain", "scheduler", "device", "output", "run")


def _stamp(path: str | Path) -> list[int] | None:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return [status.st_size, status.st_mtime_ns]
    return None


def _checksum(path: str | Path) -> int | None:
    with contextlib.suppress(OSError):
        return zlib.crc32(Path(path).read_bytes())
    return None


class _Entry(NamedTuple):
    """A line of the record."""

    digest: str | None  # Of the utterance that is done, or None if the line only tells of files.
    files: dict[str, int | None]  # The checksum of each.
    result: Any
    lasts: bool  # Whether it stays after its run.


def _entries(path: Path) -> list[_Entry]:
    entries = []
    with contextlib.suppress(FileNotFoundError):
        for line in path.read_bytes().splitlines():
            with contextlib.suppress(ValueError, TypeError):  # A line that was cut off.
                entry = _Entry(**json.loads(line))
                entries.append(entry._replace(files=dict(entry.files)))
    return entries


def _still_standing(entries: list[_Entry]) -> dict[str | None, _Entry]:
    """By digest, those whose files no later run has replaced."""
    latest = {name: checksum for entry in entries for name, checksum in entry.files.items()}
    return {entry.digest: entry for entry in entries if entry.files.items() <= latest.items()}


class Journal:
    """`sources` are the files that all results depend on. With standard output, it keeps nothing.

    The record stays after a run with a model, or if `lasts`. Other runs are quick to do again.
    """

    def __init__(
        self,
        options: argparse.Namespace,
        sources: Iterable[str | None],
        ignored: Sequence[str] = (),
        lasts: bool = False,
    ) -> None:
        names = [name for name in sources if name is not None]
        self._folder = None if options.output == STANDARD else Path(options.output)
        self._can_resume = self._folder is not None and STANDARD not in names
        left_out = (*_OPTIONS_WITHOUT_EFFECT, *ignored)
        chosen = sorted(item for item in vars(options).items() if item[0] not in left_out)
        self._settings = repr([gtnpy.__version__, chosen, list(map(_stamp, names))])
        entries = [] if self._folder is None else _entries(self._folder / FILE_NAME)
        self._lasts = lasts or options.model is not None or any(each.lasts for each in entries)
        self._done = _still_standing(entries)
        self._written = {pair for entry in entries for pair in entry.files.items()}
        self._digests: dict[str, str] = {}
        self.results: dict[str, Any] = {}  # By id, for all that are done.

    def remaining(self, corpus: Sequence[Utterance]) -> list[Utterance]:
        if self._folder is None or not self._can_resume:
            return list(corpus)
        for each in corpus:
            source = (os.path.abspath(each.path), each.place, _stamp(each.path))
            described = ascii([self._settings, each.id, source, each.text])
            digest = hashlib.sha256(described.encode() + (each.data or b"")).hexdigest()
            self._digests[each.id] = digest
            entry = self._done.get(digest)
            if entry is not None and all((self._folder / name).exists() for name in entry.files):
                self.results[each.id] = entry.result
        if self.results:
            console.complain(f"{len(self.results)} of {len(corpus)} were done by an earlier run")
        return [each for each in corpus if each.id not in self.results]

    def check_replaceable(self, name: str, text: str | None = None) -> None:
        """Refuses a file that may hold someone's work. Only a lasting record can tell.

        Nothing is lost if the file already holds `text`.
        """
        if self._folder is None or not self._lasts:
            return
        checksum = _checksum(name)
        if checksum is None or (os.path.relpath(name, self._folder), checksum) in self._written:
            return
        if text is None or checksum != zlib.crc32(text.encode(errors="backslashreplace")):
            raise ValueError(f"{name} was edited or made by someone else; delete it to replace it")

    def write(self, name: str, text: str) -> None:
        """Writes an output, and notes that it is gtnpy's own."""
        self.check_replaceable(name, text)
        outputs.write_text(name, text)
        self._append(None, [name], None)

    def record(self, utterance: Utterance, files: Iterable[str], result: Any = None) -> None:
        """Marks it as done, once its files are written. The result must be fit for JSON."""
        self.results[utterance.id] = result
        self._append(self._digests.get(utterance.id), files, result)

    def _append(self, digest: str | None, files: Iterable[str], result: Any) -> None:
        if self._folder is None:
            return
        checksums = {os.path.relpath(name, self._folder): _checksum(name) for name in files}
        entry = _Entry(digest, checksums, result, self._lasts)
        with (self._folder / FILE_NAME).open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(entry._asdict()))

    def finish(self) -> None:
        if self._folder is not None and not self._lasts:
            (self._folder / FILE_NAME).unlink(missing_ok=True)
