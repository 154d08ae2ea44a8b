"""Writing a file so that a failure leaves the earlier one whole."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tenfold.errors import InputError, printable

_unfinished: set[Path] = set()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path beside `path`, renamed to it when the block succeeds."""
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        yield Path(path)  # a device or a pipe can only be written to, never replaced
        return
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{target.name[:64]}.{secrets.token_hex(4)}.tmp")
    _unfinished.add(temporary)
    try:
        temporary.touch()
        yield temporary
        with suppress(OSError):  # a file that its owner made private stays so
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {printable(path)}: {error.strerror or error}.") from None
    finally:
        _discard(temporary)


def protect_inputs(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse an output that is one of the files to be read, under any name."""
    for each in inputs:
        if os.path.isfile(path) and os.path.isfile(each) and os.path.samefile(each, path):
            raise InputError(f"--out would overwrite the input {printable(each)}. Choose another --out.")


def discard_unfinished() -> None:
    """Remove the temporary files of writes that are under way, before the process is cut short."""
    for temporary in list(_unfinished):
        _discard(temporary)


def _discard(temporary: Path) -> None:
    _unfinished.discard(temporary)
    with suppress(OSError):
        temporary.unlink()
