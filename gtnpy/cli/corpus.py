"""A corpus of emissions files, and running a job on it in batches, in order and in bounded memory."""

import collections
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from gtnpy.core.constants import Array
from gtnpy.formats.files import unpacked
from gtnpy.formats.npy import is_npy_name, parse_npy, stem_of

# Small files travel together, since handing one over costs as much as decoding it.
_BATCH_FILES = 16
_BATCH_BYTES = 1 << 20
AHEAD = 4  # How many batches a worker may have been given whose results are still unread.


class Utterance(NamedTuple):
    path: Path
    text: str | None = None
    data: bytes | None = None  # The file's contents, where they cannot be read from the path.

    @property
    def stem(self) -> str:
        return stem_of(self.path)

    @property
    def id(self) -> str:
        """The file's stem, as one field."""
        return "_".join(self.stem.split())

    def read(self) -> bytes:
        return self.path.read_bytes() if self.data is None else self.data

    def emissions(self) -> Array:
        return parse_npy(unpacked("emissions", self.read()))


class Failure(NamedTuple):
    reason: str

    @staticmethod
    def of(error: BaseException) -> "Failure":
        return Failure(getattr(error, "strerror", None) or str(error) or type(error).__name__)


Job: TypeAlias = Callable[[Utterance], Any]
Batch: TypeAlias = list[Utterance]
Wait: TypeAlias = Callable[[], list[Any]]  # Waits for the results of a batch.
Results: TypeAlias = Generator[tuple[Utterance, Any], None, None]


def find_utterances(name: str) -> list[Utterance]:
    """The one in a file, or those of a folder's .npy files in order of name."""
    given = Path(name)
    if not given.is_dir():
        return [Utterance(given)]
    visible = (path for path in given.iterdir() if not path.name.startswith("."))
    paths = [path for path in visible if is_npy_name(path)]
    if not paths:
        raise ValueError(f"{given}: the folder holds no .npy file")
    return [Utterance(path) for path in sorted(paths, key=stem_of)]


def distinct(corpus: Iterable[Utterance]) -> list[Utterance]:
    """A file that is named twice counts once. Two files with one id are an error."""
    found: dict[str, Utterance] = {}
    for utterance in corpus:
        first = found.setdefault(utterance.id, utterance)
        if os.path.abspath(first.path) != os.path.abspath(utterance.path):
            raise ValueError(f"{first.path} and {utterance.path} have the same id, {first.id!r}")
    return list(found.values())


def run_batch(job: Job, batch: Batch) -> list[Any]:
    results = []
    for utterance in batch:
        try:
            results.append(job(utterance))
        except Exception as error:
            results.append(Failure.of(error))
    return results


def _size(utterance: Utterance) -> int:
    try:
        return utterance.path.stat().st_size
    except OSError:  # Reading the file reports it.
        return 0


def is_small(utterance: Utterance) -> bool:
    return _size(utterance) < _BATCH_BYTES


def batches(corpus: Sequence[Utterance], workers: int) -> Iterator[Batch]:
    """A small corpus gets small batches, so that every worker has some."""
    most_files = min(_BATCH_FILES, len(corpus) // (AHEAD * workers))
    batch = []
    size = 0
    for utterance in corpus:
        batch.append(utterance)
        size += _size(utterance)
        if len(batch) >= most_files or size >= _BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def in_order(start: Callable[[Batch], Wait], waiting: Iterator[Batch], ahead: int) -> Results:
    """The results of the batches, which `start` begins with up to `ahead` running at a time."""
    running: collections.deque[tuple[Batch, Wait]] = collections.deque()
    for batch in waiting:
        running.append((batch, start(batch)))
        if len(running) == ahead:
            oldest, wait = running.popleft()
            yield from zip(oldest, wait(), strict=True)
    while running:
        oldest, wait = running.popleft()
        yield from zip(oldest, wait(), strict=True)
