"""A container's CPU quota, on made-up copies of /proc and /sys/fs/cgroup."""

import os

import pytest

from modulon.device import cgroups, cores
from modulon.parallel import forks

V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets up 64 cores, the process's groups, and a quota in microseconds for some folders."""

    def set_up(groups, system, root, quotas):
        mount = tmp_path / "control groups"
        for folder, quota in quotas.items():
            (mount / folder).mkdir(parents=True, exist_ok=True)
            if system == V2:
                (mount / folder / "cpu.max").write_text(f"{quota} 100000\n")
            else:
                (mount / folder / "cpu.cfs_quota_us").write_text(f"{quota}\n")
                (mount / folder / "cpu.cfs_period_us").write_text("100000\n")
        (tmp_path / "cgroup").write_text(groups + "\n")
        escaped = str(mount).replace(" ", r"\040")
        (tmp_path / "mountinfo").write_text(
            "24 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
            f"37 24 0:33 {root} {escaped} rw shared:9 - {system}\n"
        )

    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    monkeypatch.setattr(cores, "_threads", cores._threads.__wrapped__)
    monkeypatch.delenv("MODULON_THREADS", raising=False)
    return set_up


@pytest.mark.parametrize(
    ("groups", "system", "root", "quotas", "threads"),
    [
        ("0::/", V2, "/", {".": 200000}, 2),
        ("0::/", V2, "/", {".": 250000}, 3),
        ("0::/", V2, "/", {".": 1000}, 1),
        ("0::/", V2, "/", {".": "max"}, 64),
        ("0::/", V2, "/", {".": 10**7}, 64),
        ("0::/pod/a:b", V2, "/", {"pod": 400000, "pod/a:b": "max", "other": 1000}, 4),
        ("0::/pod/a/b", V2, "/", {"pod": 400000, "pod/a": 300000, "pod/a/b": 800000}, 3),
        ("0::/elsewhere", V2, "/pod", {".": 100000}, 64),
        ("3:cpuset:/x\n2:cpu,cpuacct:/docker/a\n0::/", V1, "/docker/a", {".": 200000}, 2),
        ("2:cpu,cpuacct:/a/b\n1:cpuset:/x", V1, "/", {".": -1, "a": 500000, "a/b": -1}, 5),
        ("2:cpu,cpuacct:/a", V1, "/", {".": -1, "a": -1}, 64),
    ],
)
def test_threads_and_processes_keep_to_the_quota(machine, groups, system, root, quotas, threads):
    machine(groups, system, root, quotas)
    assert cores.threads() == forks.n_possible() == threads


def test_the_lower_of_the_quota_and_the_cap_holds(machine):
    machine("0::/", V2, "/", {".": 400000})
    for cap, threads in [(2, 2), (8, 4)]:
        with cores.limits(threads=cap):
            assert cores.threads() == threads


def test_a_system_without_control_groups_has_no_quota(machine):
    assert cores.threads() == 64
