"""Writing a file so that a failure, or a cut in the power, leaves the earlier one whole."""

import errno
import io
import os
import secrets
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, NamedTuple

from tenfold.errors import InputError, printable
from tenfold.store.devices import open_device
from tenfold.store.permissions import copy_permissions


class _Replacement(NamedTuple):
    temporary: Path
    target: Path
    name: str | os.PathLike[str]  # the target as the user gave it


_waiting: ContextVar[list[_Replacement] | None] = ContextVar("waiting", default=None)
_unfinished: set[Path] = set()
# Held while temporary files are made or renamed, so that a signal never ends the process half way through.
_lock = threading.RLock()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A stream to a temporary file, which takes the place of `path` when the block succeeds."""
    with _explained(path):
        if device := open_device(os.path.expanduser(path)):
            with device:
                yield device
            return
        target = Path(os.path.realpath(os.path.expanduser(path)))
        temporary = target.with_name(f".{target.name[:48]}.{secrets.token_hex(4)}.tmp")
        with replacing_together() as waiting:
            waiting.append(_Replacement(temporary, target, path))
            try:
                with _create(temporary, target) as stream:
                    yield stream
                    stream.flush()
                    copy_permissions(target, temporary)
                    _sync(stream.fileno())
            except BaseException:
                _discard(waiting.pop().temporary)
                raise


@contextmanager
def replacing_text(path: str | os.PathLike[str]) -> Iterator[IO[str]]:
    """`replacing`, for text in UTF-8."""
    with replacing(path) as stream:
        text = io.TextIOWrapper(stream, "utf-8", errors="backslashreplace", newline="")
        yield text
        text.detach()  # flushes the text, and leaves the stream open to be synced


@contextmanager
def replacing_together() -> Iterator[list[_Replacement]]:
    """Rename the files that the block writes only when all of them are on the disk."""
    if (waiting := _waiting.get()) is not None:
        yield waiting
        return
    waiting = []
    token = _waiting.set(waiting)
    try:
        yield waiting
        with _lock:
            for each in waiting:
                with _explained(each.name):
                    each.temporary.replace(each.target)
        for folder in {each.target.parent for each in waiting}:
            _sync_folder(folder)
    finally:
        _waiting.reset(token)
        for each in waiting:
            _discard(each.temporary)


@contextmanager
def abandoning_writes() -> Iterator[None]:
    """Remove the temporary files of all threads, and let them make no more while the block ends the process."""
    with _lock:
        for temporary in list(_unfinished):
            _discard(temporary)
        yield


def protect_inputs(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse an output that is one of the files to be read, under any name, or that lies in a folder of them."""
    output = os.path.expanduser(path)
    for each in map(os.path.expanduser, inputs):
        if os.path.isfile(output) and os.path.isfile(each) and os.path.samefile(each, output):
            raise InputError(f"--out would overwrite the input {printable(each)}. Choose another --out.")
        if os.path.isdir(each) and Path(os.path.realpath(output)).is_relative_to(os.path.realpath(each)):
            raise InputError(
                f"--out is inside the input folder {printable(each)}, all of whose files are read as one table. "
                "Choose an --out outside it."
            )


@contextmanager
def _explained(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader has all that it wants
        raise
    except OSError as error:
        raise InputError(f"Cannot write {printable(path)}: {error.strerror or error}.") from None


def _create(temporary: Path, target: Path) -> IO[bytes]:
    # Permissions are checked when a file is opened, so closing them later would not stop an early reader.
    mode = target.stat().st_mode & 0o600 if target.exists() else 0o666
    with _lock:
        _unfinished.add(temporary)
        return open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode))


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems cannot sync
            raise


def _sync_folder(folder: Path) -> None:
    """Make a rename last. Where that cannot be done, as on Windows, either version of the file is still whole."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _discard(temporary: Path) -> None:
    with suppress(OSError):
        temporary.unlink()
    _unfinished.discard(temporary)
