"""Outputs that can be written to but not replaced: devices, pipes, and descriptors such as /dev/stdout."""

import io
import os
from pathlib import Path
from typing import IO

_MOST_LINKS = 40  # as many as Linux follows


class _Forward(io.FileIO):
    """A file that is only written forward. One opened with `>>` takes a seek, and then ignores it."""

    def seekable(self) -> bool:
        return False


def open_device(path: str) -> IO[bytes] | None:
    """A stream to `path`, or None if it names an ordinary file or nothing yet."""
    if (descriptor := _descriptor(Path(path))) is not None:
        # Opening the path again would erase a file that the shell has opened for appending.
        return io.BufferedWriter(_Forward(os.dup(descriptor), "w"))
    if os.path.exists(path) and not os.path.isfile(path):
        return io.BufferedWriter(_Forward(path, "w"))
    return None


def _descriptor(path: Path) -> int | None:
    """The descriptor of this process that a path leads to: /dev/stdout is a link to /dev/fd/1."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None
