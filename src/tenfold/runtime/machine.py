"""What this machine can hold."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# By controller. Version 2 of cgroups names none.
_LIMIT_NAMES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def memory() -> float:
    """The bytes of the machine or, if that is less, of the container. Infinite where neither can be asked."""
    limits = [math.inf]
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _limit_files():
        with suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    with suppress(ImportError):  # Windows has no such limits
        import resource

        limits += [limit for limit in resource.getrlimit(resource.RLIMIT_AS)[:1] if limit > 0]
    return min(limits)


def _limit_files() -> Iterator[Path]:
    """Those of this process's cgroup and of each one above it, any of which Slurm or systemd may have limited."""
    own = {}
    with suppress(OSError, ValueError):
        own = dict(line.split(":", 2)[1:] for line in _MEMBERSHIP.read_text().splitlines())
    for controller, name in _LIMIT_NAMES.items():
        group = Path(own.get(controller, "").lstrip("/"))
        yield from (_CGROUPS / controller / each / name for each in (group, *group.parents))
