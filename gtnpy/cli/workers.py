"""Running a corpus job on this machine's cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

from gtnpy.cli.corpus import (
    AHEAD,
    Batch,
    Job,
    Results,
    Utterance,
    Wait,
    batches,
    in_order,
    is_small,
    run_batch,
)
from gtnpy.parallel import get_num_threads

_inherited_job: Job  # In a worker process. It comes through the fork, so it is never pickled.


def _become_worker(job: Job, read_end: int, write_end: int) -> None:
    """The worker lives until the parent's end of a pipe closes, and leaves Ctrl-C to the parent."""
    global _inherited_job
    _inherited_job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.close(write_end)

    def leave_with_parent() -> None:
        os.read(read_end, 1)
        os._exit(0)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _run_inherited_job(batch: Batch) -> list[Any]:
    return run_batch(_inherited_job, batch)


def _in_processes(job: Job, waiting: Iterator[Batch], workers: int) -> Results:
    """Closing the pipe ends the workers, even in the middle of a file or if this one is killed."""
    read_end, write_end = os.pipe()
    pool = ProcessPoolExecutor(
        workers,
        mp_context=multiprocessing.get_context("fork"),
        initializer=_become_worker,
        initargs=(job, read_end, write_end),
    )

    def start(batch: Batch) -> Wait:
        return pool.submit(_run_inherited_job, batch).result

    try:
        yield from in_order(start, waiting, AHEAD * workers)
        pool.shutdown()
    except BrokenExecutor:
        problem = "a worker process was killed; if memory ran out, set GTNPY_NUM_THREADS lower"
        raise RuntimeError(problem) from None
    finally:
        os.close(read_end)
        os.close(write_end)
        pool.shutdown()  # Quick by now. Left to Python's exit, it can race and print a traceback.


def _in_threads(job: Job, waiting: Iterator[Batch], workers: int) -> Results:
    pool = ThreadPoolExecutor(workers)

    def start(batch: Batch) -> Wait:
        return pool.submit(run_batch, job, batch).result

    try:
        yield from in_order(start, waiting, AHEAD * workers)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _in_this_thread(job: Job, corpus: Sequence[Utterance]) -> Results:
    for utterance in corpus:
        (result,) = run_batch(job, [utterance])
        yield utterance, result


def run_locally(job: Job, corpus: Sequence[Utterance]) -> Results:
    """Each utterance with its result or its `Failure`, computed on all cores.

    Much of a short file's work holds the GIL, so where forking is safe the workers are processes,
    which share the model's arrays with this one.
    """
    workers = min(get_num_threads(), len(corpus))
    if workers < 2:
        yield from _in_this_thread(job, corpus)
        return
    # Workers inherit the kernels that a first file loads or compiles, unless it would hold them up.
    if is_small(corpus[0]):
        yield from _in_this_thread(job, corpus[:1])
        corpus = corpus[1:]
    spread = _in_processes if sys.platform == "linux" else _in_threads
    yield from spread(job, batches(corpus, workers), min(workers, len(corpus)))
