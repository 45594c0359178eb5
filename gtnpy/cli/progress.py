"""Working through a corpus: showing each result, naming each failure, and a progress bar."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from gtnpy.cli import console
from gtnpy.cli.corpus import Failure, Job, Results, Utterance
from gtnpy.cli.workers import run_locally

Show: TypeAlias = Callable[[Utterance, Any], None]


def _results(job: Job, corpus: Sequence[Utterance], scheduler: str | None) -> Results:
    if not scheduler:
        return run_locally(job, corpus)
    from gtnpy.cli.cluster import run_on_cluster

    # Dask logs tracebacks for faults that it recovers from, or that it also raises.
    for name in ("distributed", "distributed.client", "tornado"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    return run_on_cluster(job, corpus, scheduler)


@contextlib.contextmanager
def _progress_bar(num_files: int) -> Iterator[Any]:
    """None unless there are several files, and a terminal to draw on."""
    if num_files < 2 or not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # No thread, since workers are about to be forked.
    with tqdm(total=num_files, unit="file", leave=False) as bar:
        yield bar


def _report(utterance: Utterance, result: Any, show: Show) -> bool:
    """Shows a result, or says why there is none. Returns whether it was shown."""
    if isinstance(result, Failure):
        reason = result.reason
    else:
        try:
            show(utterance, result)
            return True
        except ValueError as error:
            reason = console.described(error)
    console.complain(f"{utterance.path}: {reason}")
    return False


def work_through(job: Job, corpus: Sequence[Utterance], scheduler: str | None, show: Show) -> int:
    """Shows each result as it is ready, and names each file that fails. Returns the exit status."""
    num_failed = 0
    results = _results(job, corpus, scheduler)
    with contextlib.closing(results), _progress_bar(len(corpus)) as bar:
        for utterance, result in results:
            writes_to_terminal = sys.stdout.isatty() or isinstance(result, Failure)
            hides_bar = bar is not None and writes_to_terminal
            with bar.external_write_mode() if hides_bar else contextlib.nullcontext():
                if not _report(utterance, result, show):
                    num_failed += 1
                sys.stdout.flush()
            if bar is not None:
                bar.update()
    if num_failed and len(corpus) > 1:
        console.complain(f"{num_failed} of {len(corpus)} files failed")
    return 1 if num_failed else 0
