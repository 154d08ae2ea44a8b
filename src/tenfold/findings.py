"""How the code says what it dropped, filled or guessed.

`warnings.catch_warnings` is not safe in threads, so findings travel in a context variable. They
become warnings only when nobody is collecting them.
"""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType

from tenfold.errors import TenfoldWarning


@dataclass(frozen=True)
class Finding:
    """One thing that the user should know. A quiet finding is recorded but raises no warning."""

    kind: str
    columns: tuple[str, ...]
    message: str
    quiet: bool = False


_collector: ContextVar[list[Finding] | None] = ContextVar("findings", default=None)


def notify(kind: str, message: str, columns: Iterable[str] = (), *, quiet: bool = False) -> None:
    """Report a finding. The message names its columns and, where there is one, the remedy."""
    relay([Finding(kind, tuple(columns), message, quiet)])


def relay(findings: Iterable[Finding]) -> None:
    """Pass findings to the enclosing collector, or else to the user as warnings."""
    collected = _collector.get()
    for finding in findings:
        if collected is None:
            if not finding.quiet:
                warnings.warn(finding.message, TenfoldWarning, stacklevel=_callers_level())
        elif finding not in collected:
            collected.append(finding)


def was_reported(kind: str) -> bool:
    """Whether the enclosing collector holds a finding of this kind."""
    return any(finding.kind == kind for finding in _collector.get() or ())


@contextmanager
def collecting() -> Iterator[list[Finding]]:
    """Gather the distinct findings of a block. They go no further unless they are relayed."""
    collected: list[Finding] = []
    token = _collector.set(collected)
    try:
        yield collected
    finally:
        _collector.reset(token)


def _callers_level() -> int:
    """The stack level of the first frame outside tenfold, so that a warning points at the user's line."""
    frame: FrameType | None = sys._getframe(1)
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(("tenfold.", "contextlib")):
        frame, level = frame.f_back, level + 1
    return level
