"""Compile every kernel now, so that later runs start at once."""

import argparse
import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from typing import Any

import numpy as np

from gtnpy.cli.warmup_cases import AREAS, Area
from gtnpy.core import memory
from gtnpy.jit.cache import skip_announcement
from gtnpy.parallel import get_num_threads

_DTYPES = (np.float32, np.float64)
_BYTES_PER_WORKER = 1 << 30  # A worker holds LLVM and the code that it makes, and may import torch.


def run(options: argparse.Namespace) -> int:
    areas = AREAS
    # Numba compiles one function at a time in a process, so threads would gain nothing.
    num_workers = min(
        get_num_threads(), memory.limit() // _BYTES_PER_WORKER, len(areas) * len(_DTYPES)
    )
    if num_workers > 1:
        _compile_in_workers(areas, num_workers)
    else:
        _compile_here(areas)
    return 0


def _report_ready(area: Area) -> None:
    print(f"ready: {area.name}", flush=True)


def _compile_here(areas: list[Area]) -> None:
    for area in areas:
        for dtype in _DTYPES:
            _exercise(area, dtype)
        _report_ready(area)


def _compile_in_workers(areas: list[Area], num_workers: int) -> None:
    """Each task is one area in one precision. Workers share their kernels through the disk cache.

    Two workers that need a kernel at the same time both compile it. So float64 starts after all of
    float32, which brings the kernels that take no floats, and areas start in their `turn`.
    """
    tasks: dict[Area, list[Future[None]]] = {area: [] for area in areas}
    with _worker_pool(num_workers) as pool:
        is_first = True
        for dtype in _DTYPES:
            for area in sorted(areas, key=lambda area: area.turn):
                tasks[area].append(pool.submit(_exercise, area, dtype, may_announce=is_first))
                is_first = False
        for area in areas:
            for task in tasks[area]:
                task.result()
            _report_ready(area)


def _exercise(area: Area, dtype: Any, may_announce: bool = True) -> None:
    if not may_announce:  # Or each worker would tell the terminal that it is compiling.
        skip_announcement()
    try:
        area.exercise(dtype)
    except Exception as error:
        error.add_note(f"(while compiling {area.name} for {np.dtype(dtype)})")
        raise


@contextlib.contextmanager
def _worker_pool(num_workers: int) -> Iterator[ProcessPoolExecutor]:
    """Workers that end at once if this process fails, is interrupted or is killed.

    Each watches a pipe whose other end only this process holds, and leaves when that is closed.
    """
    context = multiprocessing.get_context("spawn")
    lifeline, parents_end = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(num_workers, context, _become_worker, (lifeline,))
    try:
        yield pool
        pool.shutdown()
    except BrokenExecutor:
        problem = "a worker process was killed; if memory ran out, set GTNPY_NUM_THREADS lower"
        raise RuntimeError(problem) from None
    finally:
        parents_end.close()
        pool.shutdown()
        lifeline.close()


def _become_worker(lifeline: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.

    def leave_with_parent() -> None:
        with contextlib.suppress(EOFError):
            lifeline.recv_bytes()
        os._exit(0)

    threading.Thread(target=leave_with_parent, daemon=True).start()
