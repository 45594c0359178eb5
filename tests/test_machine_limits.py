"""CPU quotas and memory limits, on made-up trees of control groups."""

import os

import pytest

from gtnpy.core import cgroups, memory
from gtnpy.core.cores import default_threads
from gtnpy.core.threads import Pool

NO_LIMIT = 9223372036854771712  # What version 1 shows for memory.


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Makes a host of 64 cores. `mounts` gives each folder's type, options and topmost group."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    for name in ("GTNPY_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)

    def make(groups, mounts, files):
        (tmp_path / "cgroup").write_text(groups + "\n")
        table = ["27 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw"]
        for name, (kind, options, top) in mounts.items():
            folder = str(tmp_path / "sys fs" / name).replace("\\", r"\134").replace(" ", r"\040")
            table.append(f"36 27 0:32 {top} {folder} rw,nosuid shared:9 - {kind} cgroup {options}")
        (tmp_path / "mountinfo").write_text("\n".join(table) + "\n")
        for name, value in files.items():
            path = tmp_path / "sys fs" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{value}\n")
        memory._installed.cache_clear()

    yield make
    memory._installed.cache_clear()


UNIFIED = {"v2": ("cgroup2", "rw,nsdelegate", "/")}


def test_a_container_with_version_2(machine):
    machine("0::/", UNIFIED, {"v2/cpu.max": "250000 100000", "v2/memory.max": 1 << 20})
    assert (default_threads(), memory.limit()) == (3, 1 << 20)


def test_the_tightest_of_nested_groups_binds_and_a_sibling_does_not(machine):
    files = {
        "v2/slurm/cpu.max": "800000 100000",
        "v2/slurm/memory.max": 9000,
        "v2/slurm/job:7/cpu.max": "100000 50000",
        "v2/slurm/job:7/memory.max": 5000,
        "v2/slurm/job:7/step/cpu.max": "max 100000",
        "v2/slurm/job:7/step/memory.max": "max",
        "v2/slurm/job:8/cpu.max": "1000 100000",
        "v2/slurm/job:8/memory.max": 10,
    }
    machine("0::/slurm/job:7/step/task", UNIFIED, files)
    assert (default_threads(), memory.limit()) == (2, 5000)


def test_nested_groups_of_version_1_beside_an_empty_version_2(machine):
    mounts = UNIFIED | {
        "cpuset": ("cgroup", "rw,cpuset", "/"),
        "cpu,cpuacct": ("cgroup", "rw,cpu,cpuacct", "/"),
        "memory": ("cgroup", "rw,memory", "/"),
    }
    files = {
        "cpu,cpuacct/pod/cpu.cfs_quota_us": 50000,
        "cpu,cpuacct/pod/cpu.cfs_period_us": 100000,
        "cpu,cpuacct/pod/main/cpu.cfs_quota_us": -1,
        "cpu,cpuacct/pod/main/cpu.cfs_period_us": 100000,
        "memory/memory.limit_in_bytes": NO_LIMIT,
        "memory/job/memory.limit_in_bytes": 5000,
        "memory/job/step/memory.limit_in_bytes": NO_LIMIT,
    }
    machine("5:cpuset:/other\n4:memory:/job/step\n2:cpu,cpuacct:/pod/main\n0::/", mounts, files)
    assert (default_threads(), memory.limit()) == (1, 5000)


def test_a_container_with_version_1_sees_its_own_group_as_the_top(machine):
    mounts = {name: ("cgroup", f"rw,{name}", "/docker/abc") for name in ("cpu", "memory")}
    files = {
        "cpu/cpu.cfs_quota_us": 400000,
        "cpu/cpu.cfs_period_us": 100000,
        "memory/memory.limit_in_bytes": 7000,
    }
    machine("4:memory:/docker/abc\n1:cpu:/docker/abc", mounts, files)
    assert (default_threads(), memory.limit()) == (4, 7000)


def test_without_groups_or_with_a_wide_quota_the_cores_count(machine):
    assert (default_threads(), cgroups.memory_limit()) == (64, None)
    machine("0::/", UNIFIED, {"v2/cpu.max": "12800000 100000", "v2/memory.max": "max"})
    assert (default_threads(), cgroups.memory_limit()) == (64, None)


@pytest.mark.parametrize(
    ("setting", "expected"), [("1", 1), (" 4,2", 4), ("99", 8), ("", 8), ("0", 8), ("many", 8)]
)
def test_openmps_setting_lowers_the_default_and_ours_decides(
    machine, monkeypatch, setting, expected
):
    machine("0::/", UNIFIED, {"v2/cpu.max": "800000 100000"})
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert default_threads() == expected
    monkeypatch.setenv("GTNPY_NUM_THREADS", "12")
    assert Pool().size() == 12
