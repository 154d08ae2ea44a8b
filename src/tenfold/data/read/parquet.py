"""A Parquet file's columns, whole or in batches."""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from tenfold.data.read.arrow_columns import ArrowColumns, register_pandas_types
from tenfold.data.read.limits import check_room, check_unpacked
from tenfold.data.read.typed import TypedFile, damage_explained, damaged

BATCH_CELLS = 1_000_000


def open_parquet(stream: IO[bytes], packed: int, *, whole: bool) -> TypedFile:
    file = ParquetFile(stream)
    check_unpacked(file.unpacked, packed)
    if whole:
        check_room(file.rows * len(file.schema))
    return TypedFile(file.schema.names, file.tables(whole=whole))


class ParquetFile:
    """One file, alone or as a part in a folder. `unpacked` is its size in bytes without compression."""

    def __init__(self, stream: IO[bytes]) -> None:
        register_pandas_types()
        with damage_explained("Parquet"):
            # Without a buffer size, a row group's columns are each read whole.
            # In nanoseconds, Spark's INT96 times would wrap around after the year 2262.
            self._file = pq.ParquetFile(
                stream, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
            metadata = self._file.metadata
            groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
            self.rows: int = sum(group.num_rows for group in groups)
            self.unpacked: int = sum(group.total_byte_size for group in groups)
            if self.rows != metadata.num_rows:
                raise damaged("Parquet")
            self._columns = ArrowColumns(self._file.schema_arrow, self.rows)
        self.schema = self._columns.schema

    def tables(self, *, whole: bool) -> Iterator[Any]:
        file, start, size = self._file, 0, max(BATCH_CELLS // max(len(self.schema), 1), 100)
        with damage_explained("Parquet"):
            for rows in (
                [file.read(use_threads=False)] if whole else file.iter_batches(size, use_threads=False)
            ):
                yield self._columns.of(rows if whole else pa.Table.from_batches([rows]), start)
                start += len(rows)
        if start != self.rows:
            raise damaged("Parquet")
