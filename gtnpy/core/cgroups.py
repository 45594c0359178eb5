"""The limits that Linux control groups put on this process, as Docker, Kubernetes and Slurm use them.

A limit on any group above the process's own binds it too. The counts of joblib and Dask read a single
group, and so miss those. The files are described in cgroups(7) and proc_pid_mountinfo(5).
"""

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_PROCESS = Path("/proc/self")
_VERSION_2 = ""  # Its one hierarchy is listed with no controller.


class _Mount(NamedTuple):
    controllers: list[str]
    group: PurePosixPath  # A container sees only the groups from this one down.
    folder: Path


def cpu_limit() -> int | None:
    """How many cores' worth of time the process may use, rounded up."""
    return _least("cpu", _cores_in_version_1, _cores_in_version_2)


def memory_limit() -> int | None:
    """In bytes."""
    return _least(
        "memory",
        lambda folder: int((folder / "memory.limit_in_bytes").read_text()),
        lambda folder: int((folder / "memory.max").read_text()),
    )


def _cores_in_version_1(folder: Path) -> int:
    quota = int((folder / "cpu.cfs_quota_us").read_text())
    period = int((folder / "cpu.cfs_period_us").read_text())
    return math.ceil(quota / period)


def _cores_in_version_2(folder: Path) -> int:
    quota, period = (folder / "cpu.max").read_text().split()
    return math.ceil(int(quota) / int(period))


def _least(
    controller: str, read_version_1: Callable[[Path], int], read_version_2: Callable[[Path], int]
) -> int | None:
    limits = []
    for hierarchy, read in ((controller, read_version_1), (_VERSION_2, read_version_2)):
        for folder in _group_folders(hierarchy):
            # A group without a limit has no file, or "max" in it, or -1.
            with contextlib.suppress(OSError, ValueError):
                limits.append(read(folder))
    return min((limit for limit in limits if limit > 0), default=None)


def _group_folders(controller: str) -> Iterator[Path]:
    """The folder of the process's group, and of each visible group above it."""
    group = _own_group(controller)
    if group is None:
        return
    for mount in _mounts():
        if controller in mount.controllers and group.is_relative_to(mount.group):
            below = group.relative_to(mount.group)
            yield from (mount.folder / path for path in (below, *below.parents))


def _own_group(controller: str) -> PurePosixPath | None:
    for line in _lines("cgroup"):
        _number, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            return PurePosixPath(group)
    return None


def _mounts() -> Iterator[_Mount]:
    for line in _lines("mountinfo"):
        place, _, system = line.partition(" - ")
        if system.startswith(("cgroup ", "cgroup2 ")):
            group, folder = map(_unescape, place.split(" ")[3:5])
            options = system.rpartition(" ")[2].split(",")
            controllers = [_VERSION_2] if system.startswith("cgroup2") else options
            yield _Mount(controllers, PurePosixPath(group), Path(folder))


def _unescape(path: str) -> str:
    """The table of mounts writes blanks and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), path)


def _lines(name: str) -> list[str]:
    try:
        return [os.fsdecode(line) for line in (_PROCESS / name).read_bytes().splitlines()]
    except OSError:  # Not Linux.
        return []
