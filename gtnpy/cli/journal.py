"""Resuming: a record, in the output folder, of the utterances that are done.

One counts as done only while its input, its text, the options and its output files are all as they
were, so a resumed run gives what a fresh one would.
"""

import argparse
import contextlib
import hashlib
import json
import os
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
            if files is not None and all(
                stamp and _stamp(name) == stamp for name, stamp in files.items()
            ):
                self.results[each.id] = result
        if self.results:
            console.complain(f"{len(self.results)} of {len(corpus)} were done by an earlier run")
        return [each for each in corpus if each.id not in self.results]

    def record(self, utterance: Utterance, files: Iterable[str], result: Any = None) -> None:
        """Once its files are written. The result must be fit for JSON."""
        self.results[utterance.id] = result
        if self._path is None:
            return
        stamps = {os.path.abspath(name): _stamp(name) for name in files}
        entry = {"digest": self._digests[utterance.id], "files": stamps, "result": result}
        with self._path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(entry))

    def finish(self) -> None:
        """Without a model, doing it all again is quick, so a finished run leaves no record."""
        if self._path is not None and not self._is_worth_keeping:
            self._path.unlink(missing_ok=True)
