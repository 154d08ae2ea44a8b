"""A formula's left side and its dot, beside an exposure, later methods and bagging."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tenfold
from tenfold import GeneralizedRegression

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": rng.normal(size=80), "years": rng.uniform(1, 3, 80)})
TABLE["y"] = rng.poisson(TABLE["years"] * np.exp(TABLE["x"] / 3))


@pytest.mark.parametrize(
    ("formula", "terms"),
    [("y ~ .", ["x"]), ("y ~ . - years", ["x"]), ("y ~ . + log(years)", ["x", "log(years)"])],
)
def test_a_dot_never_stands_for_the_exposure(formula, terms):
    model = GeneralizedRegression(formula, exposure="years").fit(TABLE)
    assert list(model.rate_ratios().index) == terms
    spelt_out = GeneralizedRegression(" + ".join(terms), exposure="years").fit(TABLE, TABLE["y"])
    assert_allclose(model.predict(TABLE.drop(columns="y")), spelt_out.predict(TABLE))


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (tenfold.LinearRegression("y ~ x"), "diagnostics"),
        (tenfold.RobustRegression(formula="y ~ x"), "diagnostics"),
        (tenfold.LogisticRegression("many ~ x"), "diagnostics"),
        (tenfold.OrdinalRegression("many ~ x"), "anova"),
        (GeneralizedRegression("y ~ x", exposure="years", covariance="classical"), "anova"),
        (GeneralizedRegression("y ~ x", exposure="years"), "diagnostics"),
    ],
)
def test_what_takes_the_arguments_of_fit_needs_only_the_table(model, method):
    table = TABLE.assign(many=TABLE["y"] > 2)
    call = getattr(model.fit(table), method)
    pd.testing.assert_frame_equal(call(table), call(table, table[model.formula.split()[0]]))


def test_a_bag_takes_its_members_target_for_no_column():
    bag = tenfold.BaggingRegressor(GeneralizedRegression("y ~ .", exposure="years"), n_estimators=3)
    X = TABLE.drop(columns="y")
    expected = bag.fit(X, TABLE["y"]).predict(X)
    assert_allclose(bag.fit(TABLE, TABLE["y"]).predict(X), expected)
    assert "leak" not in set(bag.findings_["kind"])
    with pytest.raises(tenfold.InputError, match="differs from y"):
        bag.fit(TABLE, TABLE["y"] + 1)
