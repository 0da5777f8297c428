"""How much memory a call may take, unless the user says."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

_FREE_SHARE = 0.5
SMALLEST_ALLOWANCE = 64 * 10**6  # for nodes and for levels, however small the limit


def default_limit() -> int:
    free = psutil.virtual_memory().available
    for cap in _container_caps():
        free = min(free, cap - psutil.Process().memory_info().rss)
    return max(int(_FREE_SHARE * free), SMALLEST_ALLOWANCE)


def _container_caps() -> Iterator[int]:
    """The memory caps of this process's control group, and of every group above it."""
    groups = ["0::/", "0:memory:/"]  # a container may see only its own group, as the root
    with contextlib.suppress(OSError):
        groups += Path("/proc/self/cgroup").read_text().splitlines()
    for _, controllers, group in (line.split(":", 2) for line in groups):
        if "memory" in controllers.split(","):
            mount, names = "/sys/fs/cgroup/memory", ["memory.limit_in_bytes"]
        else:
            mount, names = "/sys/fs/cgroup", [] if controllers else ["memory.max", "memory.high"]
        own = Path(group.lstrip("/"))
        for file in (Path(mount, folder, name) for folder in (own, *own.parents) for name in names):
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                yield int(file.read_text())
