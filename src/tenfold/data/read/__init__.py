"""Files to frames."""

import os
from typing import Any

import pandas as pd

from tenfold.data.table import Schema
from tenfold.errors import InputError, printable

_GAPS = ["", "NA", "N/A", "NaN", "nan", "NULL", "null"]


def read_table(source: str | os.PathLike[str]) -> pd.DataFrame:
    """A CSV file as a frame."""
    return read_frame(source)


def read_frame(source: Any, schema: Schema | None = None, text: tuple[str, ...] = ()) -> pd.DataFrame:
    """`read_table`, where a model's `schema` decides its columns' types, and `text` ones stay as written."""
    as_text = [*text, *([schema.names[column] for column in schema.categories] if schema else [])]
    try:
        return pd.read_csv(
            source,
            na_values=_GAPS,
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
            dtype=dict.fromkeys(as_text, object),
        )
    except pd.errors.EmptyDataError:
        raise InputError(f"{printable(source)} is empty. It needs a header and rows.") from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {printable(source)}: {printable(getattr(error, 'strerror', error))}."
        ) from None
