"""A Parquet file's columns, whole or in batches."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tenfold.data.read.cells import Cells, tidy
from tenfold.data.read.limits import check_columns, check_room
from tenfold.errors import InputError
from tenfold.findings import notify

BATCH_CELLS = 1_000_000


def open_parquet(stream: IO[bytes], *, whole: bool) -> tuple[list[str], Iterator[Cells]]:
    """The names, and the rows in their stored types."""
    with _damage_explained():
        # Without a buffer size, a row group's columns are each read whole.
        file = pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
        stored = file.schema_arrow.names
    check_columns(len(stored))
    kept = [at for at, name in enumerate(stored) if not re.fullmatch(r"__index_level_\d+__", name)]
    if len(kept) < len(stored):
        notify("index_column", "Left out the unnamed index that pandas stored.", quiet=True)
    if whole:
        check_room(file.metadata.num_rows * len(kept))
    return [tidy(stored[position]) for position in kept], _blocks(file, kept, whole)


def _blocks(file: Any, kept: list[int], whole: bool) -> Iterator[Cells]:
    first, size = 1, max(BATCH_CELLS // max(len(kept), 1), 100)
    with _damage_explained():
        for rows in [file.read(use_threads=False)] if whole else file.iter_batches(size, use_threads=False):
            rows.validate(full=True)
            table = rows if whole else pa.Table.from_batches([rows])
            yield Cells(table.select(kept), np.arange(first, first + len(rows)))
            first += len(rows)


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError):
        raise InputError("This Parquet file is damaged or cut short. Copy or write it again.") from None
