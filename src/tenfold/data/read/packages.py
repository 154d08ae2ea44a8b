"""The files of the statistical packages Stata, SPSS and SAS, which pyreadstat reads."""

from collections.abc import Callable, Iterator
from typing import IO, Any

import pyarrow as pa
import pyreadstat

from tenfold.data.read.cells import tidy
from tenfold.data.read.limits import check_columns, check_room, check_unpacked, most_unpacked
from tenfold.data.read.package_dates import with_dates
from tenfold.data.read.settings import Request
from tenfold.data.read.source import size_of
from tenfold.data.read.typed import TypedFile, damaged
from tenfold.data.read.value_labels import ValueLabels
from tenfold.errors import InputError

# Large, because pyreadstat finds a batch of most formats by passing over all the rows before it.
BATCH_CELLS = 10_000_000

_READERS: dict[str, tuple[str, Callable[..., Any]]] = {
    "dta": ("Stata", pyreadstat.read_dta),
    "sav": ("SPSS", pyreadstat.read_sav),
    "por": ("SPSS", pyreadstat.read_por),
    "sas7bdat": ("SAS", pyreadstat.read_sas7bdat),
    "xpt": ("SAS", pyreadstat.read_xport),
}
_TYPES = {"string": pa.string(), "float": pa.float64(), "double": pa.float64()}
_RECORD = 80  # the bytes in a line of the two transport formats


def open_package(stream: IO[bytes], kind: str, packed: int, request: Request, *, whole: bool) -> TypedFile:
    """Declared missing values are gaps, as pyreadstat gives them by default."""
    package, encoding = _READERS[kind][0], request.overrides.encoding
    _, about = _read(stream, kind, encoding, metadataonly=True)
    names = about.column_names
    if not names or not all(names) or _is_cut(stream, kind):
        raise damaged(package)
    check_columns(len(names))
    # The transport formats, and some SPSS files, do not say how many rows they have.
    declared = about.number_rows if kind not in ("xpt", "por") else None
    row_bytes = sum(max(width, 1) for width in about.variable_storage_width.values())
    if declared and kind != "dta":  # Stata does not compress, so there a wrong count shows as damage
        check_unpacked(declared * row_bytes, packed)
    if declared and whole:
        check_room(min(declared, most_unpacked(packed) // row_bytes) * len(names))
    labels = {name: ValueLabels(name, codes, request) for name, codes in about.variable_value_labels.items()}

    def column(name: str, values: list[Any]) -> Any:
        cells = pa.array(
            values, _TYPES.get(about.readstat_variable_types[name], pa.int64()), from_pandas=True
        )
        cells = labels[name].apply(cells) if name in labels else cells
        if pa.types.is_dictionary(cells.type):
            return cells
        return with_dates(name, cells, package, about.original_variable_types[name] or "")

    def tables() -> Iterator[Any]:
        size = most_unpacked(packed) // row_bytes + 1
        size = min(size, 2**31 - 1 if whole else max(BATCH_CELLS // len(names), 100))
        start, count = 0, size
        while count == size and start != declared:
            values, _ = _read(stream, kind, encoding, row_offset=start, row_limit=size)
            if list(values) != names:
                raise damaged(package)
            count = len(values[names[0]])
            start += count
            check_unpacked(start * row_bytes, packed)
            yield pa.table([column(name, values.pop(name)) for name in names], names=names)
        if declared and start != declared:
            raise damaged(package)

    described = {tidy(name): tidy(label or "") for name, label in about.column_names_to_labels.items()}
    return TypedFile(
        names, tables(), labels={name: text for name, text in described.items() if text not in ("", name)}
    )


def _read(stream: IO[bytes], kind: str, encoding: str | None, **options: Any) -> Any:
    package, reader = _READERS[kind]
    if encoding and kind != "por":
        options["encoding"] = encoding
    stream.seek(0)
    try:
        return reader(stream, output_format="dict", disable_datetime_conversion=True, **options)
    except MemoryError:
        raise
    except Exception as error:  # a damaged file can raise anything
        if isinstance(error, UnicodeError) or "encoding" in str(error) or "character set" in str(error):
            raise InputError(
                f"This {package} file is damaged, or its text is not in the encoding that it declares. "
                "Give --encoding, such as cp1252, or write it again."
            ) from None
        raise damaged(package) from None


def _is_cut(stream: IO[bytes], kind: str) -> bool:
    """Whether a file lacks its proper end. pyreadstat would give the rows, or the labels, that are left."""
    size = size_of(stream)
    stream.seek(max(size - _RECORD, 0))
    end = stream.read()
    if kind == "xpt":
        return size % _RECORD != 0
    if kind == "por":
        return not end.rstrip(b"\r\n\x1a ").endswith(b"Z")
    stream.seek(0)
    return kind == "dta" and stream.read(1) == b"<" and b"</stata_dta>" not in end
