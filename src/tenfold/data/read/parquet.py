"""A Parquet file's columns, whole or in batches."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from tenfold.data.read.limits import check_columns, check_room
from tenfold.errors import InputError
from tenfold.findings import notify

BATCH_CELLS = 1_000_000


class Parquet:
    def __init__(self, stream: IO[bytes]) -> None:
        with _damage_explained():
            # Without a buffer size, a row group's columns are each read whole.
            self._file = pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
            stored = self._file.schema_arrow.names
        check_columns(len(stored))
        self._kept = [at for at, name in enumerate(stored) if not re.fullmatch(r"__index_level_\d+__", name)]
        self.names: list[str] = [stored[position] for position in self._kept]
        if len(self.names) < len(stored):
            notify("index_column", "Left out the unnamed index that pandas stored.", quiet=True)

    def whole(self) -> Any:
        check_room(self._file.metadata.num_rows * len(self.names))
        with _damage_explained():
            return self._checked(self._file.read(use_threads=False))

    def batches(self) -> Iterator[Any]:
        size = max(BATCH_CELLS // max(len(self.names), 1), 100)
        with _damage_explained():
            for batch in self._file.iter_batches(size, use_threads=False):
                yield self._checked(pa.Table.from_batches([batch]))

    def _checked(self, table: Any) -> Any:
        table.validate(full=True)
        return table.select(self._kept)


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError):
        raise InputError("This Parquet file is damaged or cut short. Copy or write it again.") from None
