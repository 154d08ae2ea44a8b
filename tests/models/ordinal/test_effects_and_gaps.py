import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tenfold
from tenfold import OrdinalRegression, assess
from tenfold.estimator.base import record_of, state_of

ORDER = ["low", "middle", "high"]


def ratings(n=500):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(3, 1, n)})
    X["treated"] = X["x"] + rng.normal(size=n) > 3
    return X, np.array(ORDER)[np.digitize(X["x"] + X["treated"] + rng.logistic(size=n), [2.5, 4.5])]


def test_effects_on_each_class_follow_the_numerical_delta_method():
    X, y = ratings()
    model = OrdinalRegression(order=ORDER, covariance="HC1").fit(X, y)
    fit, tables = record_of(model), [state_of(model).table(X.assign(x=each)) for each in (2, 4)]

    def change(parameters):
        low, high = (fit.with_parameters(parameters).predict(table).mean(axis=0) for table in tables)
        return (high - low)[fit.order]

    steps = 1e-6 * np.eye(4)
    gradients = np.transpose(
        [(change(fit.parameters + step) - change(fit.parameters - step)) / 2e-6 for step in steps]
    )
    found = assess.contrast(model, X, "x", (2, 4))
    assert list(found.index.get_level_values(0)) == ORDER
    assert_allclose(found["estimate"], change(fit.parameters))
    assert_allclose(
        found["std_error"], np.linalg.norm(gradients @ fit.joint.of_coefficients(), axis=1), rtol=1e-6
    )
    on_link = assess.contrast(model, X, "x", (2, 3), scale="link").iloc[0]
    assert_allclose(
        on_link[["estimate", "std_error"]], model.coefficients().loc["x", ["estimate", "std_error"]]
    )


def test_imputation_pools_slopes_and_thresholds(tmp_path):
    X, y = ratings()
    whole = OrdinalRegression(order=ORDER).fit(X, y)
    X.loc[np.random.default_rng(1).random(500) < np.where((y == "high") == X["treated"], 0.5, 0.1), "x"] = (
        np.nan
    )
    tenfold.save(OrdinalRegression(order=ORDER, missing="impute").fit(X, y), tmp_path / "model")
    model = tenfold.load(tmp_path / "model")
    for found, full in [
        (model.coefficients(), whole.coefficients()),
        (model.thresholds(), whole.thresholds()),
    ]:
        assert ((found["estimate"] - full["estimate"]).abs() < 1.5 * full["std_error"]).all()
        assert (found["std_error"] / full["std_error"]).between(0.98, 1.6).all()
    assert model.anova()["p_value"].max() < 0.01
    assert "Thresholds" in str(model.summary())
    with pytest.raises(tenfold.InputError, match="cannot be pooled"):
        model.proportional_odds()
