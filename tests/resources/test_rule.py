"""The bounds that follow from a machine, and how it is read."""

import pytest

from runner.box.base import Bounds
from runner.work.resources import machine
from runner.work.resources.rule import Gauge, hard_bounds

MB, GB = 10**6, 10**9


@pytest.mark.parametrize(
    ("gauge", "taken", "is_over"),
    [
        (Gauge("disk", 1100 * MB, 14 * GB), 13 * GB, False),  # A lone job may take nearly all.
        (Gauge("disk", 200 * MB, 14 * GB), 13 * GB, True),
        (Gauge("disk", 120 * MB, 500 * GB), 100 * MB, False),  # The disk was nearly full without it.
        (Gauge("disk", 100 * MB, 500 * GB), 120 * MB, True),
        (Gauge("disk", 0, 500 * GB), 50 * MB, False),  # Something else has filled it.
        (Gauge("memory", 70 * MB, 512 * MB), 400 * MB, False),  # A small container keeps an eighth.
        (Gauge("memory", 60 * MB, 512 * MB), 400 * MB, True),
        (Gauge("processes", 3000, 4096), 900, False),
        (Gauge("processes", 400, 4096), 3500, True),
        (Gauge("processes", -5, 4096), 20, False),
    ],
)
def test_a_job_is_over_its_bound_only_when_it_has_made_the_machine_short(gauge, taken, is_over):
    assert (taken > gauge.bound(taken)) == is_over


def test_the_kernels_limits_leave_some_room_and_are_never_tiny():
    assert hard_bounds(Gauge("memory", 2 * GB, 7 * GB), Gauge("processes", 700, 800)) == Bounds(1872 * MB, 650)
    assert hard_bounds(Gauge("memory", 7 * GB, 7 * GB), None) == Bounds(3500 * MB, None)
    assert hard_bounds(Gauge("memory", 0, 8 * GB), Gauge("processes", 0, 800)) == Bounds(2 * GB, 200)


SECOND = "30 20 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n"
FIRST = "31 20 0:27 /docker/a /cg/pids rw - cgroup cgroup rw,pids\n"


@pytest.mark.parametrize(
    ("memberships", "mounts", "folders"),
    [
        ("0::/user/login\n", SECOND, ["/cg/user/login", "/cg/user", "/cg"]),
        ("0::/\n", SECOND, ["/cg"]),
        ("8:pids:/docker/a\n0::/other\n", SECOND + FIRST, ["/cg/pids"]),
        ("8:pids:/elsewhere\n", FIRST, []),
        ("", "", []),
    ],
)
def test_the_cgroups_of_a_process_are_found(memberships, mounts, folders):
    assert list(map(str, machine.cgroup_folders("pids", memberships, mounts))) == folders


@pytest.mark.skipif("sys.platform != 'linux'")
@pytest.mark.parametrize(
    "files",
    [
        {"memory.max": 500 * MB, "memory.current": 490 * MB, "memory.stat": f"anon 5\ninactive_file {90 * MB}"},
        {
            "memory.limit_in_bytes": 500 * MB,
            "memory.usage_in_bytes": 490 * MB,
            "memory.stat": f"inactive_file 5\ntotal_inactive_file {90 * MB}",
        },
    ],
)
def test_a_containers_limits_count_and_its_cache_is_free(tmp_path, monkeypatch, files):
    (tmp_path / "inner").mkdir()
    for name, content in {**files, "pids.max": 100, "pids.current": 70, "inner/pids.max": "max"}.items():
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_cgroups", lambda controller: [tmp_path / "inner", tmp_path])

    assert machine.memory() == Gauge("memory", 100 * MB, 500 * MB)
    assert machine.processes() == Gauge("processes", 30, 100)
