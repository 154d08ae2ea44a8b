"""hour(), weekday() and month() in formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenfold
from tenfold.errors import InputError, TenfoldWarning


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    t = pd.Series(pd.date_range("1969-06-01", periods=900, freq="631min", tz="America/New_York"))
    parts = {"h": t.dt.hour, "w": t.dt.day_of_week, "m": t.dt.month}
    frame = pd.DataFrame({"t": t, "x": rng.normal(size=len(t)), **parts})
    return frame, np.sin(frame["h"] / 4) + (frame["w"] > 4) * frame["x"] + rng.normal(size=len(t)) / 10


@pytest.mark.parametrize(
    "formula",
    [
        "C({h}) + C({m}) + C({w}) * x",
        "C({w}):C({m})",
        "fourier({h}, 2, 24):C({w}) + spline({m}, 3) + log({h} + 1) + poly({w}, 2)",
    ],
)
def test_parts_equal_columns_made_by_pandas_and_survive_saving(rows, formula, tmp_path):
    X, y = rows
    model = tenfold.Ridge(alpha=1.0, formula=formula.format(h="hour(t)", w="weekday(t)", m="month(t)")).fit(
        X, y
    )
    by_hand = tenfold.Ridge(alpha=1.0, formula=formula.format(h="h", w="w", m="m")).fit(X, y)
    assert_allclose(model.predict(X), by_hand.predict(X), atol=1e-8)
    tenfold.save(model, tmp_path / "model.tenfold")
    in_utc = X.assign(t=X["t"].dt.tz_convert("UTC"))
    assert_array_equal(tenfold.load(tmp_path / "model.tenfold").predict(in_utc), model.predict(X))


def test_levels_are_readable_and_in_order_and_take_a_reference(rows):
    model = tenfold.LinearRegression(formula="hour(t) + C(weekday(t), Sunday) + month(t)").fit(*rows)
    terms = list(model.coefficients().index[1:])
    assert terms[:23] == [f"hour(t)[{hour}]" for hour in range(1, 24)]
    assert (terms[23], terms[28], terms[29]) == (
        "weekday(t)[Monday]",
        "weekday(t)[Saturday]",
        "month(t)[February]",
    )
    assert '"Sunday" in "weekday(t)"' in str(model.summary())


def test_an_unseen_month_warns_and_a_gap_is_predicted(rows):
    X, y = rows
    model = tenfold.Ridge(formula="month(t) + fourier(hour(t), 1, 24)").fit(X[X["m"] != 3], y[X["m"] != 3])
    with pytest.warns(TenfoldWarning, match=r'"March" in "month\(t\)"'):
        model.predict(X)
    with pytest.warns(TenfoldWarning, match="no gaps"):
        assert np.isfinite(model.predict(X[:2].assign(t=X["t"][:1]))).all()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("hour(x)", r'hour\(\) needs dates, but "x" is a number'),
        ("spline(month(g), 3)", r'month\(\) needs dates, but "g" is a category'),
        ("hour(log(t))", "takes a column of dates itself"),
        ("hour(t, 2)", r'Expected "\)"'),
        ("C(weekday(t), Sundy)", 'Did you mean "Sunday"'),
        ("log(hour(t))", r'"hour\(t\)" is 0'),
        ("day(t)", '"weekday"'),
    ],
)
def test_mistakes_are_explained(rows, formula, message):
    with pytest.raises(InputError, match=message):
        tenfold.LinearRegression(formula=formula).fit(rows[0].assign(g="a"), rows[1])


def test_an_additive_model_draws_a_part_against_its_own_numbers(rows):
    model = tenfold.AdditiveRegression(formula="spline(hour(t), 6) + weekday(t) * x").fit(*rows)
    curve = next(term.curve for term in model._model.terms if "hour" in term.name)
    assert (curve.points[0], curve.points[-1]) == (0, 23)
    assert np.corrcoef(curve.effect[:, 0], np.sin(curve.points / 4))[0, 1] > 0.99


@pytest.mark.parametrize("written", [False, True])
@pytest.mark.parametrize(
    "make", [tenfold.LinearRegression, lambda formula: tenfold.Ridge(1.0, formula=formula)]
)
def test_a_dask_frame_gives_the_fit_in_memory(rows, written, make):
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    X, y = rows
    if written:  # some partitions have one offset, and some have both
        X = X.assign(t=pd.Series([pd.Timestamp(each.isoformat()) for each in X["t"]], dtype=object))
    formula = "C(weekday(t), Friday) * x + month(t) + fourier(hour(t), 2, 24)"
    whole = make(formula=formula).fit(X, y)
    with dask.config.set({"dataframe.convert-string": False, "scheduler": "synchronous"}):
        lazy = dd.from_pandas(X.assign(y=y), npartitions=5)
        model = make(formula=formula).fit(lazy[["t", "x"]], lazy["y"])
        assert_allclose(model.predict(lazy[["t", "x"]]).compute(), whole.predict(X), atol=1e-8)
    assert model._state.schema.zones == whole._state.schema.zones
