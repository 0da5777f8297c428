"""How much memory a call may take, unless the user says."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

_FREE_SHARE = 0.5  # the rest is left to the caller and to other programs
SMALLEST_ALLOWANCE = 64 * 10**6  # for nodes and for levels, however small the limit


def default_limit() -> int:
    """Return the default limit in bytes: a share of what the machine and container have free."""
    free = psutil.virtual_memory().available
    for cap in _container_caps():
        free = min(free, cap - psutil.Process().memory_info().rss)
    return max(int(_FREE_SHARE * free), SMALLEST_ALLOWANCE)


def _container_caps() -> Iterator[int]:
    """Yield the memory caps of this process's control group, and of every group above it."""
    lines = ["0::/", "0:memory:/"]  # a container may see only its own group, as the root
    with contextlib.suppress(OSError):
        lines += Path("/proc/self/cgroup").read_text().splitlines()
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if "memory" in controllers.split(","):  # cgroup v1
            mount = "/sys/fs/cgroup/memory"
            names = ["memory.limit_in_bytes"]
        elif not controllers:  # cgroup v2
            mount = "/sys/fs/cgroup"
            names = ["memory.max", "memory.high"]
        else:
            continue
        innermost = Path(group.lstrip("/"))
        for folder in (innermost, *innermost.parents):
            for name in names:
                with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                    yield int(Path(mount, folder, name).read_text())
