"""How much memory there is, so that a result too large for it is refused before it is built.

Asking for the memory does not tell: the system grants more than it has, and kills the process later.
"""

import contextlib
import functools
import os
import sys

from gtnpy.core import cgroups

if sys.platform != "win32":
    import resource


@functools.cache
def _installed() -> int:
    """The machine's memory in bytes, or the container's or job's if that is less."""
    limits = [sys.maxsize]  # Windows reports neither, but grants no more than it has.
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    group_limit = cgroups.memory_limit()
    if group_limit is not None:
        limits.append(group_limit)
    return min(size for size in limits if size > 0)  # sysconf gives -1 for what it does not know.


def limit() -> int:
    """In bytes: the least of the machine's memory, the container's or job's, and `ulimit -v`."""
    if sys.platform == "win32":
        return _installed()
    soft_limit, _hard_limit = resource.getrlimit(resource.RLIMIT_AS)
    if soft_limit <= 0:  # Unlimited.
        return _installed()
    return min(_installed(), soft_limit)


def exhausted(name: str, what: str) -> MemoryError:
    """The error for the function `name` to raise in place of building `what`."""
    return MemoryError(
        f"{name}(): {what} would not fit in the {limit() / 2**30:.1f} GiB of memory "
        "that this process may use"
    )
