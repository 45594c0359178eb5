"""Running a corpus job on this machine's cores."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from gtnpy.cli.corpus import (
    AHEAD,
    Batch,
    Job,
    Results,
    Wait,
    batches,
    in_order,
    is_small,
    run_batch,
)
from gtnpy.cli.processes import process_pool
from gtnpy.cli.utterances import Utterance
from gtnpy.core.extras import require
from gtnpy.core.progress import stop_on
from gtnpy.parallel import get_num_threads

_MOST_LISTENERS = 8  # Each takes some hundreds of megabytes for a window.

_inherited_job: Job  # In a worker process. It comes through the fork, so it is never pickled.


def _inherit(job: Job) -> None:
    global _inherited_job
    _inherited_job = job


def _run_inherited_job(batch: Batch) -> list[Any]:
    return run_batch(_inherited_job, batch)


def _in_processes(job: Job, waiting: Iterator[Batch], workers: int) -> Results:
    with process_pool(workers, "fork", prepare=lambda: _inherit(job)) as pool:

        def start(batch: Batch) -> Wait:
            return pool.submit(_run_inherited_job, batch).result

        yield from in_order(start, waiting, AHEAD * workers)


def _in_threads(
    job: Job, waiting: Iterator[Batch], workers: int, prepare: Callable[[], None] = lambda: None
) -> Results:
    stop = threading.Event()

    def begin() -> None:
        stop_on(stop)
        prepare()

    pool = ThreadPoolExecutor(workers, initializer=begin)

    def start(batch: Batch) -> Wait:
        return pool.submit(run_batch, job, batch).result

    try:
        yield from in_order(start, waiting, AHEAD * workers)
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _in_this_thread(job: Job, corpus: Sequence[Utterance]) -> Results:
    for utterance in corpus:
        (result,) = run_batch(job, [utterance])
        yield utterance, result


def _with_a_model(job: Job, corpus: Sequence[Utterance]) -> Results:
    """Torch frees the GIL and does not survive a fork, so its workers are threads that share the model.

    Files side by side use the cores better than torch does on one, unless one file is most of the work.
    """
    torch = require("torch", "audio")
    sizes = [utterance.size for utterance in corpus]
    cores = get_num_threads()
    workers = max(min(cores, _MOST_LISTENERS, sum(sizes) // max(*sizes, 1)), 1)
    before = torch.get_num_threads()
    torch.set_num_threads(cores // workers)
    try:
        if workers == 1:
            yield from _in_this_thread(job, corpus)
        else:
            one_by_one = ([utterance] for utterance in corpus)
            yield from _in_threads(
                job, one_by_one, workers, lambda: torch.set_num_threads(cores // workers)
            )
    finally:
        torch.set_num_threads(before)


def run_locally(job: Job, corpus: Sequence[Utterance]) -> Results:
    """Each utterance with its result or its `Failure`, computed on all cores.

    Much of a short file's work holds the GIL, so where forking is safe the workers are processes,
    which share the model's arrays with this one.
    """
    if getattr(getattr(job, "hearing", None), "model", None) is not None:
        yield from _with_a_model(job, corpus)
        return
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
