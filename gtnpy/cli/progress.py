"""Working through a corpus: showing each result, naming each failure, and a progress bar."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from gtnpy.cli import console
from gtnpy.cli.corpus import Failure, Job, Results
from gtnpy.cli.utterances import Utterance
from gtnpy.cli.workers import run_locally
from gtnpy.core.progress import NO_BAR, muted, progress_bar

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
def _bar_of_files(num_files: int) -> Iterator[Any]:
    """The work on a single file draws bars of its own."""
    if num_files < 2:
        yield NO_BAR
        return
    with progress_bar("", num_files, "file", at_once=True) as bar, muted():
        yield bar


def _report(utterance: Utterance, result: Any, show: Show) -> bool:
    """Shows a result, or says why there is none. Returns whether it was shown."""
    if isinstance(result, Failure):
        reason = result.reason
    else:
        try:
            show(utterance, result)
            if warning := getattr(result, "warning", None):
                console.complain(f"warning: {utterance.name}: {warning}")
            return True
        except ValueError as error:
            reason = console.described(error)
    console.complain(f"{utterance.name}: {reason}")
    return False


def work_through(job: Job, corpus: Sequence[Utterance], scheduler: str | None, show: Show) -> int:
    """Shows each result as it is ready, and names each file that fails. Returns the exit status."""
    if not corpus:
        return 0
    num_failed = 0
    results = _results(job, corpus, scheduler)
    with contextlib.closing(results), _bar_of_files(len(corpus)) as bar:
        for utterance, result in results:
            has_message = isinstance(result, Failure) or getattr(result, "warning", None)
            writes_to_terminal = sys.stdout.isatty() or has_message
            hides_bar = bar is not NO_BAR and writes_to_terminal
            with bar.external_write_mode() if hides_bar else contextlib.nullcontext():
                if not _report(utterance, result, show):
                    num_failed += 1
                sys.stdout.flush()
            bar.update()
    if num_failed and len(corpus) > 1:
        console.complain(f"{num_failed} of {len(corpus)} files failed")
    return 1 if num_failed else 0
