"""Models that give tests fit complete rows, and give no tests where they cannot."""

import warnings

import numpy as np
import pandas as pd
import pytest

import tenfold
from tenfold import InputError, LinearRegression, LogisticRegression, RobustRegression, TenfoldWarning

MODELS = [LinearRegression, LogisticRegression, RobustRegression]


def confounded(seed, share=0.2, n=500, category=False):
    """t has no effect on y. Both follow z, of which some share is empty."""
    rng = np.random.default_rng(seed)
    z = rng.choice([-1.0, 0.0, 1.0], n) if category else rng.normal(size=n)
    X = pd.DataFrame({"t": 1.0 * (z + rng.normal(size=n) > 0), "z": z.astype(str) if category else z})
    X.loc[rng.permutation(n)[: round(share * n)], "z"] = None
    return X, pd.Series(2 * z + rng.normal(size=n))


def target_for(model, y):
    return y > 0 if model is LogisticRegression else y


@pytest.mark.parametrize("category", [False, True])
def test_an_interval_covers_when_a_confounder_has_gaps(category):
    with warnings.catch_warnings(action="ignore", category=TenfoldWarning):
        fits = [LinearRegression().fit(*confounded(seed, category=category)) for seed in range(200)]
    covered = np.mean([fit.coefficients().loc["t", "p_value"] > 0.05 for fit in fits])
    assert 0.92 <= covered <= 0.98


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("category", [False, True])
def test_the_default_fit_is_that_of_the_complete_rows_and_predicts_the_others(model, category, tmp_path):
    X, y = confounded(0, category=category)
    y, complete = target_for(model, y), X["z"].notna()
    with pytest.warns(TenfoldWarning, match='Left out 100 rows with gaps in "z"'):
        fit = model().fit(X, y)
    pd.testing.assert_frame_equal(fit.coefficients(), model().fit(X[complete], y[complete]).coefficients())
    tenfold.save(fit, tmp_path / "model.tenfold")
    with warnings.catch_warnings(action="error"):
        assert not pd.isna(tenfold.load(tmp_path / "model.tenfold").predict(X)).any()
        assert len(fit.diagnostics(X, y)) == len(X)
    with pytest.warns(TenfoldWarning, match='no gaps in "t", so'):
        fit.predict(X.assign(t=np.nan))


@pytest.mark.parametrize("model", MODELS)
def test_with_under_half_of_the_rows_complete_gaps_are_filled_and_tests_withheld(model, tmp_path):
    X, y = confounded(0, share=0.6)
    y = target_for(model, y)
    with pytest.warns(TenfoldWarning, match=r"\(200 of 500\) are under half"):
        tenfold.save(model().fit(X, y), tmp_path / "model.tenfold")
    fit = tenfold.load(tmp_path / "model.tenfold")
    np.testing.assert_array_equal(fit.coef_, model(missing="fill").fit(X, y).coef_)
    assert list(fit.coefficients()) == ["estimate"]
    assert fit.statistics().filter(like="p_value").isna().all()
    assert "under half" in str(fit.summary())
    if model is not RobustRegression:
        assert not hasattr(fit, "covariance_")
        for ask in (fit.anova, lambda: fit.compare(model("t").fit(X, y))):
            with pytest.raises(InputError, match="under half"):
                ask()


def test_complete_rows_are_too_few_without_a_spare_row_or_a_class_or_the_reference_level():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(12, 6)), columns=list("abcdef")).assign(g=["u"] * 5 + ["v"] * 7)
    X.loc[:4, "a"] = np.nan
    for model, y in [
        (LinearRegression(), X["b"] ** 2),
        (LinearRegression('a + C(g, "u")'), X["b"]),
        (LogisticRegression("a"), [0, 0, 1, 2, 1, 1, 2, 1, 2, 2, 1, 2]),
    ]:
        with warnings.catch_warnings(action="ignore", category=TenfoldWarning):
            model.fit(X, y)
        assert "too few" in str(model.summary())
        assert list(model.coefficients()) == ["estimate"]


def test_gaps_in_unused_columns_and_in_rows_of_no_weight_cost_nothing():
    X, y = confounded(0, share=0.6)
    assert LinearRegression("t").fit(X, y).statistics()["n"] == 500
    assert "p_value" in LinearRegression().fit(X, y, sample_weight=1.0 * X["z"].notna()).coefficients()


@pytest.mark.parametrize("model", [LinearRegression, LogisticRegression])
@pytest.mark.parametrize("share", [0.2, 0.6])
def test_a_dask_frame_follows_the_same_rule(model, share):
    dd = pytest.importorskip("dask.dataframe")
    X, y = confounded(0, share)
    frame = dd.from_pandas(X.assign(y=target_for(model, y)), npartitions=3)
    with pytest.warns(TenfoldWarning, match='gaps in "z"'):
        spread, local = model().fit(frame[["t", "z"]], frame["y"]), model().fit(X, target_for(model, y))
    pd.testing.assert_frame_equal(spread.coefficients(), local.coefficients(), rtol=1e-6)
    pd.testing.assert_frame_equal(spread.findings_, local.findings_)


@pytest.mark.parametrize("model", [LinearRegression, RobustRegression])
@pytest.mark.parametrize("formula", [None, "t + poly(z, 2)"])
def test_limits_for_a_row_with_a_gap_allow_for_what_it_hides(model, formula):
    with pytest.warns(TenfoldWarning, match="Left out"):
        fit = model(formula=formula).fit(*confounded(0, n=2000))
    X, y = confounded(1, share=0.5, n=4000)
    lower, upper = fit.predict_interval(X, level=0.9).T
    assert y.between(lower, upper).groupby(X["z"].isna()).mean().between(0.87, 0.93).all()
