"""The memory limit of a container or a cluster's job."""

import pytest

from napari_ucm.core import memory

V1 = "7:cpu,cpuacct:/other\n4:memory:/slurm/job\n0::/\n"
UNLIMITED = 9223372036854771712


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        (V1, {"memory/slurm/job/memory.limit_in_bytes": 5, "memory/memory.limit_in_bytes": UNLIMITED}, 5),
        (V1, {"memory/slurm/job/memory.limit_in_bytes": 9, "memory/slurm/memory.limit_in_bytes": 6}, 6),
        (V1, {"memory/memory.limit_in_bytes": 7}, 7),  # as Docker shows it
        ("0::/a/b\n", {"a/b/memory.max": "max", "a/memory.max": 8}, 8),
        ("0::/\n", {"memory.max": "max"}, None),
    ],
)
def test_the_tightest_limit_counts(tmp_path, groups, files, expected):
    assert memory.group_limit(tmp_path) is None
    files = {f"sys/fs/cgroup/{name}": f"{value}\n" for name, value in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory.group_limit(tmp_path) == expected


def test_free_memory_keeps_within_the_limit(monkeypatch):
    monkeypatch.setattr(memory, "group_limit", lambda: 1)
    assert memory.free_memory() == 0
