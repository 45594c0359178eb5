"""How much memory there is, so that a result too large for it is refused before it is built.

Asking for the memory does not tell: the system grants more than it has, and kills the process later.
"""

import contextlib
import functools
import os
import sys

from gtnpy.core import cgroups


@functools.cache
def _installed() -> int:
    limits = [sys.maxsize]  # Windows has none of these, but grants no more than it has.
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    limits.append(cgroups.memory_limit() or sys.maxsize)
    return min(limit for limit in limits if limit > 0)


def limit() -> int:
    """In bytes: the least of the machine's memory, the container's or job's, and `ulimit -v`."""
    if sys.platform == "win32":
        return _installed()
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_AS)[0]
    return min(_installed(), allowed) if allowed > 0 else _installed()


def exhausted(name: str, what: str) -> MemoryError:
    return MemoryError(
        f"{name}(): {what} would not fit in the {limit() / 2**30:.1f} GiB of memory "
        "that this process may use"
    )
