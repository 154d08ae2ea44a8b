import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tenfold import InputError, TenfoldWarning
from tenfold.data.blueprint import learn_blueprint
from tenfold.data.columns import convert_column
from tenfold.data.convert import match_table, to_table
from tenfold.data.scaling import moments

COLUMNS = {
    "count": [1, None, 3],
    "price": [Decimal("1.5"), Decimal("2.5"), None],
    "flag": [True, None, False],
    "word": ["b", None, "a"],
    "day": [datetime.date(1970, 1, 2), None, datetime.date(1969, 12, 31)],
    "moment": [datetime.datetime(1970, 1, 1, 12), None, datetime.datetime(1970, 1, 3)],
}
VALUES = [[1, 1.5, 1, 1, 1, 0.5], [np.nan, 2.5, np.nan, np.nan, np.nan, np.nan], [3, np.nan, 0, 0, -1, 2]]


def design(frame, new=None, **options):
    table = to_table(frame)
    blueprint = learn_blueprint(table, np.ones(len(table)), **options)
    rows = table if new is None else match_table(new, table.schema, "the model").recode(table.schema)
    return pd.DataFrame(blueprint.apply(rows), columns=blueprint.terms)


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_every_library_gives_the_same_table(make):
    table = to_table(make(COLUMNS))
    assert table.schema.kinds == ("number", "number", "boolean", "category", "date", "date")
    assert_array_equal(table.values, VALUES)


def test_a_complete_float_array_is_never_copied():
    X = np.random.default_rng(0).normal(size=(5, 3))
    table = to_table(X)
    assert learn_blueprint(table, np.ones(5)).apply(table) is X


def test_a_gap_is_filled_with_the_training_mean_and_marked():
    frame = pd.DataFrame({"x": [1, np.nan, 5], "complete": [1, 2, 6]})
    assert design(frame, pd.DataFrame({"x": [None, 100], "complete": [None, 0]})).to_dict("list") == {
        "x": [3, 100],
        "x[(missing)]": [1, 0],
        "complete": [3, 0],
    }


def test_an_unseen_level_gets_the_training_average_over_levels():
    frame = pd.DataFrame({"c": ["a", "a", "a", "b"]})
    assert_allclose(
        design(frame, pd.DataFrame({"c": ["z", None, "b"]})), [[0.75, 0.25], [0.75, 0.25], [0, 1]]
    )


def test_the_reference_is_the_first_declared_level_or_else_the_commonest():
    words = ["a", "b", "b", "c"]
    assert list(design(pd.DataFrame({"c": words}), reference=True)) == ["c[a]", "c[c]"]
    declared = pd.DataFrame({"c": pd.Categorical(words, ["unused", "c", "b", "a"])})
    assert list(design(declared, reference=True)) == ["c[b]", "c[a]"]


def test_thousands_of_levels_are_pooled_and_said():
    words = [f"w{index}" for index in range(5000)] + ["common"] * 50 + ["twice"] * 2
    with pytest.warns(TenfoldWarning, match='"c" has 5,002 levels, so the 5,000 rarest are pooled'):
        pooled = design(pd.DataFrame({"c": words}))
    assert pooled.sum().to_dict() == {"c[common]": 50, "c[twice]": 2, "c[(other)]": 5000}


def test_numbered_levels_match_whatever_type_they_arrive_in():
    frame = pd.DataFrame({"c": pd.Categorical([10, 20])})
    for new in ([20], [20.0], ["20"]):
        assert design(frame, pd.DataFrame({"c": new})).to_numpy().tolist() == [[0, 1]]


def test_text_in_a_numeric_column_is_an_error_with_its_row():
    with pytest.raises(InputError, match='"x" held numbers in training, but row 2 has "many"'):
        design(pd.DataFrame({"x": [1, 2]}), pd.DataFrame({"x": ["3", "many"]}))


def test_repeated_names_are_refused():
    with pytest.raises(InputError, match='named "x"'):
        to_table(pd.DataFrame([[1, 2]], columns=["x", "x"]))


def test_moments_of_dense_and_sparse_columns_agree_with_the_definition():
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.normal(size=9) * (rng.random(9) < 0.5), 1e9 + rng.normal(size=9), np.full(9, 0.1)]
    )
    weights = rng.random(9)
    mean = np.average(X, axis=0, weights=weights)
    deviation = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights)) * [1, 1, 0]
    for matrix in (X, sparse.csr_array(X)):
        assert_allclose(moments(matrix, weights), [mean, deviation], rtol=1e-9)


def test_an_empty_column_of_objects_is_text_unless_training_says_otherwise():
    empty = pd.Series([None, None], dtype=object)
    assert convert_column(empty, "a").kind == "category"
    for kind in ("number", "date", "boolean"):
        assert np.isnan(convert_column(empty, "a", kind).values).all()
