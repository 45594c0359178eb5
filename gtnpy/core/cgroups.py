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
# Version 1 has a hierarchy of groups for each controller, such as "cpu". Version 2 has a single
# hierarchy, which is listed with no controller.
_VERSION_2 = ""


class _Mount(NamedTuple):
    """Where a hierarchy of groups appears as folders."""

    controllers: list[str]
    group: PurePosixPath  # A container sees only the groups from this one down.
    folder: Path


def cpu_limit() -> int | None:
    """How many cores' worth of time the process may use, rounded up."""
    limits = _limits("cpu", _cores_in_version_1) + _limits(_VERSION_2, _cores_in_version_2)
    return min(limits, default=None)


def memory_limit() -> int | None:
    """How many bytes the process may use."""
    limits = _limits("memory", _bytes_in_version_1) + _limits(_VERSION_2, _bytes_in_version_2)
    return min(limits, default=None)


def _bytes_in_version_1(folder: Path) -> int:
    return int((folder / "memory.limit_in_bytes").read_text())


def _bytes_in_version_2(folder: Path) -> int:
    return int((folder / "memory.max").read_text())


def _cores_in_version_1(folder: Path) -> int:
    quota = int((folder / "cpu.cfs_quota_us").read_text())
    period = int((folder / "cpu.cfs_period_us").read_text())
    return math.ceil(quota / period)


def _cores_in_version_2(folder: Path) -> int:
    quota, period = (folder / "cpu.max").read_text().split()
    return math.ceil(int(quota) / int(period))


def _limits(controller: str, read_limit: Callable[[Path], int]) -> list[int]:
    """The limit of each group that binds the process in one hierarchy."""
    limits = []
    for folder in _group_folders(controller):
        # A group without a limit has no file, or "max" in it, or -1.
        with contextlib.suppress(OSError, ValueError):
            limits.append(read_limit(folder))
    return [limit for limit in limits if limit > 0]


def _group_folders(controller: str) -> Iterator[Path]:
    """The folder of the process's group, and of each visible group above it."""
    group = _own_group(controller)
    if group is None:
        return
    for mount in _mounts():
        if controller in mount.controllers and group.is_relative_to(mount.group):
            own_path = group.relative_to(mount.group)
            for path in (own_path, *own_path.parents):
                yield mount.folder / path


def _own_group(controller: str) -> PurePosixPath | None:
    for line in _lines("cgroup"):
        _number, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            return PurePosixPath(group)
    return None


def _mounts() -> Iterator[_Mount]:
    """Reads lines of the form `ID PARENT DEVICE GROUP FOLDER ... - TYPE SOURCE OPTIONS`."""
    for line in _lines("mountinfo"):
        place, _, file_system = line.partition(" - ")
        if file_system.startswith("cgroup2 "):
            controllers = [_VERSION_2]
        elif file_system.startswith("cgroup "):
            options = file_system.split(" ")[-1]
            controllers = options.split(",")
        else:
            continue
        _id, _parent, _device, group, folder, *_rest = place.split(" ")
        yield _Mount(controllers, PurePosixPath(_unescape(group)), Path(_unescape(folder)))


def _unescape(path: str) -> str:
    """The table of mounts writes blanks and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), path)


def _lines(name: str) -> list[str]:
    try:
        return [os.fsdecode(line) for line in (_PROCESS / name).read_bytes().splitlines()]
    except OSError:  # Not Linux.
        return []
