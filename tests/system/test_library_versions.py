"""What has failed at the lowest declared versions. `make check-release` runs the tests there."""

import datetime

import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from support import command
from tenfold.data.columns import convert_column
from tenfold.errors import TenfoldWarning


@pytest.mark.parametrize("words", [["fit", "table.csv"], ["fit", "--target", "y"], ["predict", "model"]])
def test_a_missing_argument_is_called_missing(words):
    result = command(*words)
    assert (result.exit_code, "Missing" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "dtype",
    [pa.date32(), pa.date64(), pa.timestamp("s"), pa.timestamp("us", "UTC"), "dates", "text", "periods"],
    ids=str,
)
def test_a_date_of_any_year_keeps_its_value(dtype):
    real = [datetime.date(9000, 12, 31), datetime.date(1500, 1, 1), datetime.date(2024, 2, 29)]
    dates = [*real, datetime.date(9999, 12, 31)]
    if dtype == "dates":
        column = pd.Series([*dates, None])
    elif dtype in ("text", "periods"):
        column = pd.Series([*map(str, dates), None], dtype=object if dtype == "text" else "period[D]")
    else:
        column = pd.Series(pd.arrays.ArrowExtensionArray(pa.array([*dates, None]).cast(dtype)))
    days = [(each - datetime.date(1970, 1, 1)).days for each in real]
    with pytest.warns(TenfoldWarning, match="9999-12-31 stands for no date"):
        values = convert_column(column, "day", "date").values
    assert_array_equal(values, [*days, float("nan"), float("nan")])
