"""How many threads to use when the program does not say."""

import os

from gtnpy.core import cgroups


def threads_from_environment() -> int | None:
    """`GTNPY_NUM_THREADS`, if it is set."""
    setting = os.environ.get("GTNPY_NUM_THREADS", "").strip()
    if not setting:
        return None
    if not setting.isdecimal() or int(setting) < 1:
        raise ValueError(f"GTNPY_NUM_THREADS must be a positive integer, not {setting!r}")
    return int(setting)


def default_threads() -> int:
    """The usable cores, but no more than `OMP_NUM_THREADS`."""
    limits = (_allowed_cores(), cgroups.cpu_limit(), _openmp_threads())
    return min(limit for limit in limits if limit)  # None and 0 set no limit.


def _allowed_cores() -> int:
    """The cores that this process may run on, as `taskset` or a job scheduler has chosen them."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _openmp_threads() -> int | None:
    """The first count in `OMP_NUM_THREADS`, which may have one for each level of nesting.

    A bad value is ignored, since the variable is OpenMP's to complain about.
    """
    counts = os.environ.get("OMP_NUM_THREADS", "").split(",")
    outermost = counts[0].strip()
    return int(outermost) if outermost.isdecimal() else None
