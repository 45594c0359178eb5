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
from typing import Any

import gtnpy
from gtnpy.cli import console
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


def _entries(path: Path) -> dict[str, Any]:
    entries = {}
    with contextlib.suppress(FileNotFoundError):
        for line in path.read_bytes().splitlines():
            with contextlib.suppress(ValueError, TypeError, KeyError):  # A line that was cut off.
                entry = json.loads(line)
                entries[entry["digest"]] = (dict(entry["files"]), entry["result"])
    return entries


class Journal:
    """`sources` are the files that all results depend on. With standard output, it keeps nothing."""

    def __init__(
        self,
        options: argparse.Namespace,
        sources: Iterable[str | None],
        ignored: Sequence[str] = (),
    ) -> None:
        names = [name for name in sources if name is not None]
        is_kept = options.output != STANDARD and STANDARD not in names
        self._path = Path(options.output, FILE_NAME) if is_kept else None
        self._is_worth_keeping = options.model is not None
        left_out = (*_OPTIONS_WITHOUT_EFFECT, *ignored)
        chosen = sorted(item for item in vars(options).items() if item[0] not in left_out)
        self._settings = repr([gtnpy.__version__, chosen, list(map(_stamp, names))])
        self._entries = {} if self._path is None else _entries(self._path)
        self._written = {pair for files, _ in self._entries.values() for pair in files.items()}
        self._written_names = {name for name, _ in self._written}
        self._digests: dict[str, str] = {}
        self.results: dict[str, Any] = {}  # By id, for all that are done.

    def remaining(self, corpus: Sequence[Utterance]) -> list[Utterance]:
        if self._path is None:
            return list(corpus)
        for each in corpus:
            source = (os.path.abspath(each.path), each.place, _stamp(each.path))
            described = ascii([self._settings, each.id, source, each.text])
            digest = hashlib.sha256(described.encode() + (each.data or b"")).hexdigest()
            self._digests[each.id] = digest
            files, result = self._entries.get(digest, (None, None))
            if files is not None and all((self._path.parent / name).exists() for name in files):
                self.results[each.id] = result
        if self.results:
            console.complain(f"{len(self.results)} of {len(corpus)} were done by an earlier run")
        return [each for each in corpus if each.id not in self.results]

    def check_replaceable(self, name: str, text: str) -> None:
        """Refuses to write over subtitles or a TextGrid that may hold someone's corrections.

        Without a model there is no lasting record, so a file that it lacks may be an earlier run's.
        """
        checksum = None if self._path is None else _checksum(name)
        if self._path is None or checksum in (None, zlib.crc32(text.encode(errors="replace"))):
            return
        own_name = os.path.relpath(name, self._path.parent)
        is_recorded = self._is_worth_keeping or own_name in self._written_names
        if is_recorded and (own_name, checksum) not in self._written:
            raise ValueError(f"{name} was edited or made by someone else; delete it to replace it")

    def record(self, utterance: Utterance, files: Iterable[str], result: Any = None) -> None:
        """Once its files are written. The result must be fit for JSON."""
        self.results[utterance.id] = result
        if self._path is None:
            return
        checksums = {os.path.relpath(name, self._path.parent): _checksum(name) for name in files}
        entry = {"digest": self._digests[utterance.id], "files": checksums, "result": result}
        with self._path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(entry))

    def finish(self) -> None:
        """Without a model, doing it all again is quick, so a finished run leaves no record."""
        if self._path is not None and not self._is_worth_keeping:
            self._path.unlink(missing_ok=True)
