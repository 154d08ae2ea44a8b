"""Batches of rows as Parquet or as a workbook. Both store each cell's type, so users' text stays text."""

import tempfile
from collections.abc import Iterable
from itertools import chain
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from tenfold.errors import InputError, quote

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_OTHERWISE = "End --out in .csv or .parquet."


def write_parquet(batches: Iterable[pd.DataFrame], stream: IO[bytes]) -> None:
    import pyarrow.parquet as pq  # slow to import

    tables = (pa.Table.from_pandas(batch, preserve_index=False) for batch in batches)
    first = next(tables)
    # A carried column that is empty throughout the first batch has shown no type yet.
    schema = pa.schema(
        each.with_type(pa.string()) if pa.types.is_null(each.type) else each for each in first.schema
    )
    with pq.ParquetWriter(stream, schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))


def write_workbook(batches: Iterable[pd.DataFrame], stream: IO[bytes]) -> None:
    import xlsxwriter  # likewise

    # Rows wait in a file, and not in memory. Its folder goes whatever happens.
    with tempfile.TemporaryDirectory() as folder:
        settings = {"constant_memory": True, "tmpdir": folder, "nan_inf_to_errors": True, "use_zip64": True}
        with xlsxwriter.Workbook(stream, settings) as book:
            sheet, row = book.add_worksheet("predictions"), 0
            sheet.freeze_panes(1, 0)
            for batch in batches:
                header = [] if row else [tuple(batch.columns)]
                if row + len(header) + len(batch) > _SHEET_ROWS or batch.shape[1] > _SHEET_COLUMNS:
                    raise InputError(
                        f"A sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns, and there are more. "
                        f"{_OTHERWISE}"
                    )
                for cells in chain(header, batch.astype(object).itertuples(index=False, name=None)):
                    for column, cell in enumerate(cells):
                        if isinstance(cell, str) and len(cell) > _CELL_CHARACTERS:
                            raise InputError(
                                f"A sheet's cell holds {_CELL_CHARACTERS:,} characters, and row {row:,} of "
                                f"{quote(batch.columns[column])} has more. {_OTHERWISE}"
                            )
                        _write_cell(sheet, row, column, cell)
                    row += 1


def _write_cell(sheet: Any, row: int, column: int, cell: Any) -> None:
    if pd.isna(cell):
        return
    if isinstance(cell, float | bool) or (
        isinstance(cell, int) and abs(cell) < 10**15
    ):  # a sheet's 15 digits
        sheet.write(row, column, cell)
    elif (text := str(cell)).startswith("<r>"):  # XlsxWriter would take it for its own markup
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text)
