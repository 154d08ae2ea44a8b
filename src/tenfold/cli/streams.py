"""Standard output and standard error, whose failures name the stream."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tenfold.errors import TenfoldError


class _NamedStream:
    def __init__(self, stream: Any, name: str) -> None:
        self._stream, self._name = stream, name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._stream, attribute)

    def write(self, text: str) -> Any:
        with self._explained():
            return self._stream.write(text)

    def flush(self) -> None:
        with self._explained():
            self._stream.flush()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Python flushes what is left as it exits, which would fail a second time.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if isinstance(error, BrokenPipeError):
                raise
            raise TenfoldError(f"Cannot write to {self._name}: {error.strerror or error}.") from None


def name_streams() -> None:
    """From now on, a failed write to either stream is a `TenfoldError`."""
    sys.stdout = _NamedStream(sys.stdout or _stand_in(os.O_RDONLY), "standard output")
    sys.stderr = _NamedStream(sys.stderr or _stand_in(os.O_WRONLY), "standard error")


def _stand_in(access: int) -> io.TextIOWrapper:
    """For a stream that the shell has closed. Opened for reading, it refuses writes; otherwise it discards them."""
    return open(os.open(os.devnull, access), "w", encoding="utf-8")
