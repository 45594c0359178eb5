"""The utterances of a corpus, found in files, archives and folders."""

import atexit
import contextlib
import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from gtnpy.formats import archives
from gtnpy.formats.npy import is_npy_name, stem_of
from gtnpy.speech.audio.sound import is_sound_name
from gtnpy.speech.writers import as_field

_STANDARD_INPUT = Path("stdin")  # Its stem is the id of what comes from there.
_USUAL_MEMBER_BYTES = 1 << 16
_NOT_FOR_FILE_NAMES = re.compile(r"[/\\\0]|^\.")


class Utterance(NamedTuple):
    path: Path
    text: str | None = None
    data: bytes | None = None  # The file's contents, where they cannot be read from the path.
    key: str | None = None  # Its id in an archive or a list.
    place: str | int | None = None  # Where in the archive it is.
    problem: str | None = None  # Why it is bound to fail.

    @property
    def stem(self) -> str:
        return stem_of(self.path) if self.key is None else self.key

    @property
    def id(self) -> str:
        """The stem, as one field."""
        return as_field(self.stem)

    @property
    def file_stem(self) -> str:
        """For its outputs, which an id from an archive must not lead out of their folder."""
        return self.stem if self.key is None else _NOT_FOR_FILE_NAMES.sub("_", self.key)

    @property
    def name(self) -> str:
        """As messages call it."""
        return str(self.path) if self.place is None else f"{self.path}, {self.key}"

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        if self.place is not None:
            return _USUAL_MEMBER_BYTES
        with contextlib.suppress(OSError):  # Reading the file reports it.
            return self.path.stat().st_size
        return 0

    def read(self) -> bytes:
        if self.problem is not None:
            raise ValueError(self.problem)
        if self.data is not None:
            return self.data
        if self.place is not None:
            return archives.read_member(self.path, self.place)
        return self.path.read_bytes()


def _in_file(path: Path) -> list[Utterance]:
    if not archives.is_archive_name(path):
        return [Utterance(path)]
    found = []
    try:
        for member in archives.members(path):
            found.append(Utterance(member.path, key=member.id, place=member.place))
    except (OSError, ValueError) as error:
        problem = getattr(error, "strerror", None) or str(error)
        found.append(Utterance(path, key=path.name, problem=problem))
    return found or [Utterance(path, key=path.name, problem="the archive is empty")]


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() in archives.ARCHIVE_SUFFIXES


_KINDS: tuple[Callable[[Path], bool], ...] = (is_npy_name, _is_archive, is_sound_name)


def _visible(folder: Path, paths: Iterable[Path]) -> list[Path]:
    return [
        path for path in paths if not any(part[0] == "." for part in path.relative_to(folder).parts)
    ]


def warn_of_subfolders(folder: Path, corpus: list[Utterance]) -> None:
    """If files like the corpus's lie one or two folders down, as by speaker and chapter, unused."""
    used = {os.path.abspath(each.path) for each in corpus}
    kinds = [kind for kind in _KINDS if any(kind(each.path) for each in corpus)]
    deeper = _visible(folder, [*folder.glob("*/*"), *folder.glob("*/*/*")])
    alike = (path for path in deeper if any(kind(path) for kind in kinds))
    if passed_over := next((path for path in alike if os.path.abspath(path) not in used), None):
        problem = f"{folder} has inputs of its own, so its subfolders are left out"
        warnings.warn(
            f"{problem}; to include one, name it too, as {passed_over.parent}", stacklevel=1
        )


def _in_folder(folder: Path, prefers_sound: bool) -> list[Path]:
    """Its files of one kind. If it has none, those of its subfolders, such as one for each speaker."""
    kinds = (is_sound_name, *_KINDS) if prefers_sound else _KINDS
    for listing in (folder.iterdir(), folder.rglob("*")):
        paths = _visible(folder, listing)
        for is_of_kind in kinds:
            if chosen := list(filter(is_of_kind, paths)):
                return sorted(chosen, key=stem_of)
    raise ValueError(f"{folder}: the folder holds no .npy file, archive or sound file")


def find_utterances(name: str, prefers_sound: bool) -> list[Utterance]:
    """Those of a file, or of a folder's files in order of name."""
    given = Path(name)
    paths = _in_folder(given, prefers_sound) if given.is_dir() else [given]
    return [utterance for path in paths for utterance in _in_file(path)]


def piped_utterances(data: bytes) -> list[Utterance]:
    """Those of standard input. The readers of archives need a file, which lasts until Python exits."""
    suffix = archives.suffix_for_content(data)
    if suffix is None:
        return [Utterance(_STANDARD_INPUT, data=data)]
    folder = tempfile.mkdtemp(prefix="gtnpy-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path = folder / _STANDARD_INPUT.with_suffix(suffix)
    path.write_bytes(data)
    return _in_file(path)


def distinct(corpus: Iterable[Utterance]) -> list[Utterance]:
    """A file that is named twice counts once. Two utterances with one id are an error."""
    found: dict[str, Utterance] = {}
    for utterance in corpus:
        first = found.setdefault(as_field(utterance.file_stem), utterance)
        is_same_file = os.path.abspath(first.path) == os.path.abspath(utterance.path)
        if not is_same_file or first.place != utterance.place:
            problem = f"{first.name} and {utterance.name} have the same id, {first.id!r}"
            raise ValueError(f"{problem}; rename one, or give each folder a run and an output")
    return list(found.values())
