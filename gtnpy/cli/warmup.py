"""Compile every kernel now, so that later runs start at once."""

import argparse
from concurrent.futures import Future
from typing import Any

import numpy as np

from gtnpy.cli.processes import process_pool
from gtnpy.cli.warmup_cases import AREAS, Area
from gtnpy.core import memory
from gtnpy.jit.cache import skip_announcement
from gtnpy.parallel import get_num_threads

_DTYPES = (np.float32, np.float64)
_BYTES_PER_WORKER = 1 << 30  # A worker holds LLVM and the code that it makes, and may import torch.


def run(options: argparse.Namespace) -> int:
    # Numba compiles one function at a time in a process, so threads would gain nothing.
    num_workers = min(
        get_num_threads(), memory.limit() // _BYTES_PER_WORKER, len(AREAS) * len(_DTYPES)
    )
    if num_workers > 1:
        _compile_in_workers(AREAS, num_workers)
    else:
        _compile_here(AREAS)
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
    with process_pool(num_workers, "spawn") as pool:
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
