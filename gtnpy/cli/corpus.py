"""Running a job on a corpus in batches, in order and in bounded memory."""

import collections
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from gtnpy.cli.utterances import Utterance
from gtnpy.core.arguments import ArgumentError

# Small files travel together, since handing one over costs as much as decoding it.
_BATCH_FILES = 16
_BATCH_BYTES = 1 << 20
AHEAD = 4  # How many batches a worker may have been given whose results are still unread.


class Failure(NamedTuple):
    reason: str

    @staticmethod
    def of(error: BaseException) -> "Failure":
        if isinstance(error, ArgumentError):  # From a check that no public function has named.
            return Failure(f"{error.name or 'emissions'} {error.problem}")
        return Failure(getattr(error, "strerror", None) or str(error) or type(error).__name__)


Job: TypeAlias = Callable[[Utterance], Any]
Batch: TypeAlias = list[Utterance]
Wait: TypeAlias = Callable[[], list[Any]]  # Waits for the results of a batch.
Results: TypeAlias = Generator[tuple[Utterance, Any], None, None]


def run_batch(job: Job, batch: Batch) -> list[Any]:
    results = []
    for utterance in batch:
        try:
            results.append(job(utterance))
        except Exception as error:
            results.append(Failure.of(error))
    return results


def is_small(utterance: Utterance) -> bool:
    return utterance.size < _BATCH_BYTES


def batches(corpus: Sequence[Utterance], workers: int) -> Iterator[Batch]:
    """A small corpus gets small batches, so that every worker has some."""
    most_files = min(_BATCH_FILES, len(corpus) // (AHEAD * workers))
    batch = []
    size = 0
    for utterance in corpus:
        batch.append(utterance)
        size += utterance.size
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
