"""A pool of worker processes that never outlive the command."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any, Literal


@contextlib.contextmanager
def process_pool(
    num_workers: int,
    start_method: Literal["fork", "spawn"],
    prepare: Callable[[], None] | None = None,
) -> Iterator[ProcessPoolExecutor]:
    """Workers that end at once if this process fails, is interrupted or is killed.

    Each watches a pipe whose other end only this process holds, and leaves when that is closed.
    Each calls `prepare` before its first task.
    """
    context = multiprocessing.get_context(start_method)
    lifeline, parents_end = context.Pipe(duplex=False)
    inherited_end = parents_end if start_method == "fork" else None
    arguments = (lifeline, inherited_end, prepare)
    pool = ProcessPoolExecutor(num_workers, context, _become_worker, arguments)
    try:
        yield pool
        pool.shutdown()
    except BrokenExecutor:
        problem = "a worker process was killed; if memory ran out, set GTNPY_NUM_THREADS lower"
        raise RuntimeError(problem) from None
    finally:
        parents_end.close()
        pool.shutdown()  # Quick by now. Left to Python's exit, it can race and print a traceback.
        lifeline.close()


def _become_worker(lifeline: Any, inherited_end: Any, prepare: Callable[[], None] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    if inherited_end is not None:  # A fork's copy would keep the pipe open.
        inherited_end.close()

    def leave_with_parent() -> None:
        with contextlib.suppress(EOFError):
            lifeline.recv_bytes()
        os._exit(0)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    if prepare is not None:
        prepare()
