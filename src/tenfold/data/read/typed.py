"""What the readers of all formats that store their own types have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tenfold.errors import InputError


@dataclass(frozen=True)
class TypedFile:
    """A file's names, and its rows as one or more Arrow tables.

    `untyped` names the columns of text that the format had no type for, such as dates in JSON. They are
    typed as a text file's are. `labels` says what each column is, where the file does.
    """

    names: list[str]
    tables: Iterator[Any]
    untyped: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)


def damaged(kind: str) -> InputError:
    return InputError(f"This {kind} file is damaged or cut short. Copy or write it again.")


@contextmanager
def damage_explained(kind: str) -> Iterator[None]:
    """Turn whatever Arrow raises for bad bytes, or for bad notes of pandas among them, into one message."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError, OverflowError):
        raise damaged(kind) from None
