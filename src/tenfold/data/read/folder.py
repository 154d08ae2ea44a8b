"""A folder of Parquet parts, as Spark, Dask and Arrow write one, as a single table."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from tenfold.data.read.limits import check_room, check_unpacked
from tenfold.data.read.parquet import ParquetFile
from tenfold.data.read.source import format_of
from tenfold.data.read.typed import TypedFile
from tenfold.errors import InputError, quote, quote_all

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_REMEDY = "Write the parts again with the same columns, or give one of them."


def open_folder(folder: Path, *, whole: bool) -> TypedFile:
    """Subfolders named like `year=2024` give columns, which come last."""
    schemas, rows, unpacked, packed = {}, 0, 0, 0
    for part in _parts(folder):
        with _opened(folder, part) as file:
            schemas[part] = file.schema
            rows, unpacked = rows + file.rows, unpacked + file.unpacked
        packed += (folder / part).stat().st_size
    if not schemas:
        raise InputError(
            "This folder has no Parquet files. Give a table's file, or a folder of Parquet parts."
        )
    schema = _common_schema(schemas)
    keys = [key for key in _partition(next(iter(schemas))) if key not in schema.names]
    check_unpacked(unpacked, packed)
    if whole:
        check_room(rows * (len(schema) + len(keys)))

    def tables() -> Iterator[Any]:
        for part in schemas:
            with _opened(folder, part) as file:
                for table in file.tables(whole=whole):
                    table = _conformed(table, schema)
                    for key in keys:
                        table = table.append_column(key, pa.repeat(_partition(part)[key], len(table)))
                    yield table

    return TypedFile([*schema.names, *keys], tables(), untyped=tuple(keys))


def _parts(folder: Path) -> Iterator[Path]:
    """Paths within the folder, with part.2 before part.10. Writers start their own files' names with _ or a point."""
    if (folder / "_delta_log").is_dir():
        raise InputError(
            "This is a Delta table, whose folder also keeps deleted rows. Export the table to Parquet first."
        )
    for name in sorted(os.listdir(folder), key=_natural_order):
        if name.startswith(".") or (name.startswith("_") and "=" not in name):
            continue
        if (folder / name).is_dir():
            yield from (name / part for part in _parts(folder / name))
        elif (folder / name).is_file():
            yield Path(name)
        else:
            raise InputError(f"Its entry {quote(name)} is a broken link or not a file. Remove it.")


def _natural_order(name: str) -> list[int | str]:
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"([0-9]+)", name))]


def _partition(part: Path) -> dict[str, str]:
    pairs = (name.split("=", 1) for name in part.parent.parts if "=" in name)
    return {unquote(key): "" if value == _NO_VALUE else unquote(value) for key, value in pairs}


@contextmanager
def _opened(folder: Path, part: Path) -> Iterator[ParquetFile]:
    with open(folder / part, "rb") as stream:
        if format_of(stream) != "parquet":
            raise InputError(
                f"A folder is read as Parquet parts, and {quote(str(part))} is not one. Move that file out, or give "
                "the path of a table's file."
            )
        try:
            yield ParquetFile(stream)
        except InputError as error:
            raise InputError(f"In the part {quote(str(part))}: {error}") from None


def _common_schema(schemas: dict[Path, Any]) -> Any:
    """Types may widen between parts, as when whole numbers have a gap in only one. The names must agree."""
    first, common = next(iter(schemas.items()))
    for part, schema in schemas.items():
        both = f"The parts {quote(str(first))} and {quote(str(part))}"
        if odd := {*common.names, *_partition(first)} ^ {*schema.names, *_partition(part)}:
            raise InputError(f"{both} differ: only one has {quote_all(sorted(odd))}. {_REMEDY}")
        if not schema.equals(common):
            try:
                common = pa.unify_schemas([common, schema], promote_options="permissive")
            except pa.ArrowException as error:
                raise InputError(f"{both} differ in a column's type ({error}). {_REMEDY}") from None
    return common


def _conformed(table: Any, schema: Any) -> Any:
    try:
        return table if table.schema.equals(schema) else table.select(schema.names).cast(schema)
    except (pa.ArrowException, KeyError) as error:
        raise InputError(f"Its columns do not fit the other parts' types ({error}). {_REMEDY}") from None
