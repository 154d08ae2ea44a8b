"""Formulas as users of R type them: a left side, and arithmetic inside I()."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tenfold
from tenfold import InputError, LinearRegression, ModelFileError, TenfoldWarning
from tenfold.estimator.base import record_of

rng = np.random.default_rng(0)
T = pd.DataFrame(rng.uniform(1, 3, (60, 3)), columns=["a", "b", "y"]).assign(k=np.arange(60) % 3)
a, b = T["a"], T["b"]


@pytest.mark.parametrize(
    ("text", "name", "values"),
    [
        ("I(a / b ** 2)", "I(a/b^2)", a / b**2),
        ("I(-a^2 + (b))", "I(-a^2 + b)", -(a**2) + b),
        ("I(a^b^-.5)", "I(a^b^(-0.5))", a ** (b**-0.5)),
        ("I((a^b)^2)", "I((a^b)^2)", (a**b) ** 2),
        ("I(a-(b-1)-2*a/b*a)", "I(a - (b - 1) - 2 * a/b * a)", a - (b - 1) - 2 * a / b * a),
        ("I(log(a*b)+exp(abs(a-2)))", "I(log(a * b) + exp(abs(a - 2)))", np.log(a * b) + np.exp(abs(a - 2))),
        ("sqrt(I(a/b) + 1)", "sqrt(I(a/b) + 1)", np.sqrt(a / b + 1)),
    ],
)
def test_arithmetic_is_the_column_that_it_spells(text, name, values):
    model = LinearRegression(text).fit(T, 3 * values + 1)
    assert model.coefficients()["estimate"].to_dict() == pytest.approx({"(intercept)": 1, name: 3})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I(a / (k - 2))", 'divides by zero, and in row 3 "a" is .* and "k" is 2'),
        ("I(1 / (1 / k))", "divides by zero, and in row 1"),
        ("I((1 - k)^0.5)", "not a finite real number, and in row 3"),
        ("I(exp(1000 * k))", "overflows, and in row 2"),
        ("I(" + "(" * 40 + "a" + ")" * 41, "nested"),
        ("I(" + "-" * 2000 + "a)", "nested"),
        ("I(" + "a+" * 2000 + "a)", "up to 500"),
    ],
    ids=lambda text: text[:20],
)
def test_arithmetic_that_fails_says_where(text, words):
    with pytest.raises(InputError, match=words):
        LinearRegression(text).fit(T, T["y"])


def test_arithmetic_is_saved_and_explained_by_all_its_columns(tmp_path):
    model = LinearRegression("y ~ spline(I(a / b), 2)").fit(T)
    tenfold.save(model, tmp_path / "m.tenfold")
    parts = tenfold.load(tmp_path / "m.tenfold").contributions(T[["b", "a"]])
    np.testing.assert_allclose(parts.sum(axis=1), model.predict(T))
    np.testing.assert_allclose(parts["a"], parts["b"])
    factor = record_of(model).predictor.blueprint.factors[0]
    for program in [(("column", 2.0),), (("+", 0.0),), (("eval", 0.0),), (("number", 1.0),) * 2]:
        with pytest.raises(ModelFileError):
            replace(factor, program=program).check()


def test_an_additive_model_draws_a_curve_of_the_arithmetic():
    model = tenfold.AdditiveRegression(formula="I(a / b)").fit(T, np.sin(a / b) + T["y"] / 50)
    assert record_of(model).terms[0].curve.points[-1] == pytest.approx((a / b).max())


def test_a_dask_frame_fills_the_gaps_of_arithmetic_as_memory_does():
    dd = pytest.importorskip("dask.dataframe")
    table = T.assign(a=a.mask(T.index < 20), b=b.mask(T.index > 54))
    frame, model = dd.from_pandas(table, 3), tenfold.Ridge(1.0, formula="y ~ I(a / b) + k")
    expected = model.fit(table).coefficients()
    assert list(expected.index[1:]) == ["I(a/b)", "a[(missing)]", "b[(missing)]", "k"]
    pd.testing.assert_frame_equal(model.fit(frame).coefficients(), expected)
    with pytest.raises(InputError, match="differs from y"):
        model.fit(frame, frame["y"] + 1)


def test_the_left_side_is_the_target_and_never_a_term():
    X, y = T.drop(columns="y"), T["y"]
    expected = LinearRegression().fit(X, y).predict(X)
    for arguments in [(T,), (T, y), (T, y.to_numpy()), (X, y)]:
        np.testing.assert_allclose(LinearRegression("y ~ .").fit(*arguments).predict(X), expected)
    assert "k[1]" in LinearRegression("y ~ factor(k)").fit(T).coefficients().index


def test_a_left_side_that_is_not_y_is_never_ignored():
    for fit in (LinearRegression("y ~ a").fit, tenfold.BayesianRegression(formula="y ~ a").partial_fit):
        with pytest.raises(InputError, match="differs from y"):
            fit(T, np.log(T["y"]))
    with pytest.raises(InputError, match="no such column"):
        LinearRegression("z ~ a").fit(T)
    with pytest.raises(InputError, match="cannot be a term"):
        LinearRegression("y ~ I(a * y)").fit(T)
    with pytest.warns(TenfoldWarning, match='y is called "y"'):
        LinearRegression("z ~ a").fit(T, T["y"])
