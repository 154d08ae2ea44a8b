"""A script that runs pyreadstat in a process of its own, since one bad byte in a file can crash it.

The file is its standard input. It writes pickles of plain data to its standard output: the file's metadata,
each batch of columns, and then None. An error is written as a string. It imports nothing of tenfold.
"""

import json
import pickle
import sys
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyreadstat

_READERS: dict[str, Any] = {
    "dta": pyreadstat.read_dta,
    "sav": pyreadstat.read_sav,
    "por": pyreadstat.read_por,
    "sas7bdat": pyreadstat.read_sas7bdat,
    "xpt": pyreadstat.read_xport,
}
_MOST_ROWS = 2**31 - 1


def messages(
    file: IO[bytes], kind: str, encoding: str | None, batch_cells: int | None, most_bytes: int
) -> Iterator[Any]:
    """Declared missing values are gaps, as pyreadstat gives them by default. No batch goes far past `most_bytes`."""

    def read(**options: Any) -> Any:
        file.seek(0)
        options |= {"encoding": encoding} if encoding and kind != "por" else {}
        return _READERS[kind](file, output_format="dict", disable_datetime_conversion=True, **options)

    about = read(metadataonly=True)[1]
    names, types = about.column_names, about.readstat_variable_types
    # The transport formats, and some SPSS files, do not say how many rows they have.
    rows = None if kind in ("xpt", "por") else about.number_rows
    row_bytes = sum(max(width, 1) for width in about.variable_storage_width.values())
    yield {
        "names": names,
        "rows": rows,
        "row_bytes": row_bytes,
        "types": types,
        "displays": about.original_variable_types,
        "labels": about.column_names_to_labels,
        "value_labels": about.variable_value_labels,
    }
    size = min(
        most_bytes // row_bytes + 1, max(batch_cells // len(names), 100) if batch_cells else _MOST_ROWS
    )
    start, count = 0, size
    while count == size and start != rows:
        values = read(row_offset=start, row_limit=size)[0]
        count = len(values[names[0]])
        start += count
        yield [
            values.pop(name) if types[name] == "string" else np.array(values.pop(name), float)
            for name in names
        ]
    yield None


def main() -> None:
    try:
        for message in messages(sys.stdin.buffer, **json.loads(sys.argv[1])):
            pickle.dump(message, sys.stdout.buffer, protocol=5)
            sys.stdout.buffer.flush()
    except Exception as error:  # a damaged file can raise anything
        pickle.dump(f"{type(error).__name__}: {error}", sys.stdout.buffer)


if __name__ == "__main__":
    main()
