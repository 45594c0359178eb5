"""Running one job on many emissions files, with results in order and in bounded memory."""

import collections
import functools
import itertools
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from gtnpy.core.constants import Array
from gtnpy.formats.files import unpacked
from gtnpy.formats.npy import is_npy_name, parse_npy, stem_of
from gtnpy.parallel import get_num_threads

# Small files travel together, since handing one over costs as much as decoding it.
_BATCH_FILES, _BATCH_BYTES = 16, 1 << 20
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


def batches(corpus: Sequence[Utterance], workers: int) -> Iterator[Batch]:
    most = min(_BATCH_FILES, len(corpus) // (AHEAD * workers))
    batch, size = [], 0
    for utterance in corpus:
        batch.append(utterance)
        size += _size(utterance)
        if len(batch) >= most or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def in_order(
    start: Callable[[Batch], Callable[[], list[Any]]], waiting: Iterator[Batch], ahead: int
) -> Results:
    """`start` begins a batch, and returns a function that waits for its results."""
    started = ((batch, start(batch)) for batch in waiting)
    running = collections.deque(itertools.islice(started, ahead))
    while running:
        batch, wait = running.popleft()
        yield from zip(batch, wait(), strict=True)
        running.extend(itertools.islice(started, 1))


_inherited: Job


def _become_worker(job: Job, lifeline: int, parents_end: int) -> None:
    global _inherited
    _inherited = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.close(parents_end)

    def leave_with_parent() -> None:
        os.read(lifeline, 1)
        os._exit(0)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _run_inherited(batch: Batch) -> list[Any]:
    return run_batch(_inherited, batch)


def _in_processes(job: Job, waiting: Iterator[Batch], workers: int) -> Results:
    """Closing the pipe ends the workers, even in the middle of a file or if this one is killed."""
    ends = os.pipe()
    pool = ProcessPoolExecutor(
        workers, multiprocessing.get_context("fork"), _become_worker, (job, *ends)
    )
    try:
        yield from in_order(
            lambda b: pool.submit(_run_inherited, b).result, waiting, AHEAD * workers
        )
        pool.shutdown()
    except BrokenExecutor:
        problem = "a worker process was killed; if memory ran out, set GTNPY_NUM_THREADS lower"
        raise RuntimeError(problem) from None
    finally:
        for end in ends:
            os.close(end)
        pool.shutdown()  # Quick by now. Left to Python's exit, it can race and print a traceback.


def _in_threads(job: Job, waiting: Iterator[Batch], workers: int) -> Results:
    pool, run = ThreadPoolExecutor(workers), functools.partial(run_batch, job)
    try:
        yield from in_order(lambda batch: pool.submit(run, batch).result, waiting, AHEAD * workers)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run_locally(job: Job, corpus: Sequence[Utterance]) -> Results:
    """Each utterance with its result or its `Failure`, computed on all cores.

    Much of a short file's work holds the GIL, so where forking is safe the workers are processes,
    which share the model's arrays with this one.
    """
    workers = min(get_num_threads(), len(corpus))
    # Workers inherit the kernels that a first file loads or compiles, unless it would hold them up.
    alone = len(corpus) if workers < 2 else int(_size(corpus[0]) < _BATCH_BYTES)
    for utterance in corpus[:alone]:
        yield utterance, run_batch(job, [utterance])[0]
    if rest := corpus[alone:]:
        spread = _in_processes if sys.platform == "linux" else _in_threads
        yield from spread(job, batches(rest, workers), min(workers, len(rest)))
