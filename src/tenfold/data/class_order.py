"""The order that a target's own type declares for its classes."""

from typing import Any

import pandas as pd


def declared_order(y: Any) -> tuple[Any, ...] | None:
    """The levels of an ordered `Categorical`, a polars `Enum` or an ordered Arrow dictionary, from the lowest."""
    if isinstance(y, pd.DataFrame):
        y = y.iloc[:, 0]
    dtype: Any = getattr(y, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype):
        return tuple(dtype.categories.tolist()) if dtype.ordered else None
    if type(dtype).__name__ == "Enum":  # by name, since polars need not be installed
        return tuple(dtype.categories.to_list())
    if isinstance(dtype, pd.ArrowDtype):
        y = pd.array(y).__arrow_array__()
    return declared_order(y.to_pandas()) if getattr(getattr(y, "type", None), "ordered", False) else None
