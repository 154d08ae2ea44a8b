"""A frame's columns as tenfold sees them."""

import numpy as np
import pandas as pd

from tenfold.data.columns import Column, convert_column, is_duration
from tenfold.errors import plural, quote_all


def describe_columns(frame: pd.DataFrame, labels: dict[str, str] | None = None) -> pd.DataFrame:
    """Each column's `type`, number of `gaps`, and `range`: its ends, or its commonest levels. Some have a `label`."""
    rows = []
    for name, series in frame.items():
        column = convert_column(series, str(name))
        kind: str = "text" if column.kind == "category" else column.kind
        span = _range(column)
        if is_duration(series) and series.notna().any():
            kind, span = "duration", f"{series.dropna().min()} to {series.dropna().max()}"
        elif column.declared and series.cat.ordered:
            kind, span = (
                "ordered",
                f"{plural(len(column.levels), 'level')}: {quote_all(column.levels, most=5)}",
            )
        rows.append((kind, int(np.isnan(column.values).sum()), span))
    described = pd.DataFrame(
        rows, index=pd.Index(frame.columns, name="column"), columns=["type", "gaps", "range"]
    )
    return described.assign(label=[labels.get(name, "") for name in frame.columns]) if labels else described


def _range(column: Column) -> str:
    seen = column.local[~np.isnan(column.values)]
    if len(seen) == 0:
        return "empty"
    if column.kind == "category":
        counts = np.bincount(seen.astype(np.int64))
        commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return f"{plural(len(commonest), 'level')}: {quote_all((column.levels[code] for code in commonest), most=3)}"
    if column.kind == "boolean":
        return f"{int(seen.sum()):,} true, {int(len(seen) - seen.sum()):,} false"
    ends = np.array([seen.min(), seen.max()])
    if column.kind == "date":
        span = " to ".join(np.datetime_as_string(np.round(ends * 86400).astype("datetime64[s]"), unit="auto"))
        return span if column.offsets is None else f"{span} ({column.zone})"
    return f"{ends[0]:.10g} to {ends[1]:.10g}"
