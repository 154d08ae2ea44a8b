"""Giving a new file the readers of the one that it replaces, and no others."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

_ACCESS_LIST = "system.posix_acl_access"


def copy_permissions(old: Path, new: Path) -> None:
    """`new` starts as its owner's alone, and stays so if `old`'s permissions cannot be given to it."""
    with suppress(OSError):
        status = old.stat()
        mode = stat.S_IMODE(status.st_mode) & 0o777
        if sys.platform != "win32":
            with suppress(OSError):  # only a member may give a file to a group, and only root to another user
                os.chown(new, -1, status.st_gid)
                os.chown(new, status.st_uid, -1)
        if new.stat().st_gid != status.st_gid:
            everyone = mode & (mode >> 3) & 0o007  # another group gets only what all users had
            mode = mode & 0o700 | everyone << 3 | everyone
        elif sys.platform == "linux":
            _copy_access_list(old, new)
        new.chmod(mode)


def _copy_access_list(old: Path, new: Path) -> None:
    """With an access list, the mode's bits for the group apply to all whom the list names."""
    try:
        entries = os.getxattr(old, _ACCESS_LIST)
    except OSError:
        with suppress(OSError):  # the folder may have given the new file a list
            os.removexattr(new, _ACCESS_LIST)
    else:
        os.setxattr(new, _ACCESS_LIST, entries)
