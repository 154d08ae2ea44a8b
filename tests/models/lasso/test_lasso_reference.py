"""Both lassos against glmnet."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import PredefinedSplit

from support import ozone, prostate, real_table, reference, saheart
from tenfold import Lasso, LogisticLasso

TABLES = {"prostate": lambda: prostate()[:2], "ozone": lambda: ozone(dummies=True)}
KINDS = {
    "lasso": {},
    "lasso_unstandardised": {"standardize": False},
    "elastic_net_alpha_half": {"l1_ratio": 0.5},
}


def darwin():
    table = real_table("darwin.csv")
    return table.drop(columns=["ID", "class"]), table["class"]


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    ("kind", "solver"),
    [*((kind, "cd") for kind in KINDS), ("lasso", "lars"), ("lasso_unstandardised", "lars")],
)
def test_coefficients_match_glmnets_exact_ones(name, kind, solver):
    X, y = TABLES[name]()
    for expected in reference("lasso")[name][kind]:
        model = Lasso(expected["lambda"], solver=solver, **KINDS[kind]).fit(X, y)
        assert_allclose(model.coef_, expected["coef_exact"], rtol=1e-8)
        assert model.intercept_ == pytest.approx(expected["intercept_exact"], rel=1e-8)
        assert model.statistics()["objective"] == pytest.approx(expected["objective"], rel=1e-8)
        assert model.kkt_violation_ < 1e-8 * expected["lambda"]


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("solver", ["cd", "lars"])
def test_cross_validation_matches_glmnet(name, solver):
    (X, y), expected = TABLES[name](), reference("lasso")[name]
    curve, folds = expected["cv"], PredefinedSplit(np.arange(len(y)) % 10)
    model = Lasso(curve["lambda"], cv=folds, rule="1se", solver=solver).fit(X, y)
    assert_allclose(model.tuning_["error"], curve["cvm"], rtol=1e-5)
    assert_allclose(model.tuning_["std_error"], curve["cvsd"], rtol=1e-5)
    assert_array_equal(model.tuning_["nonzero"], curve["nonzero"])
    assert (model.alpha_min_, model.alpha_1se_) == (curve["lambda_min"], curve["lambda_1se"])
    assert model.alpha_ == model.alpha_1se_
    assert Lasso(solver=solver, cv=2).fit(X, y).path_.index[0] == pytest.approx(expected["lambda_max"])


@pytest.mark.parametrize("name", ["saheart_l1", "darwin_l1"])
def test_logistic_fits_match_glmnet(name):
    X, y = darwin() if name == "darwin_l1" else saheart()
    if name == "saheart_l1":
        X = X.assign(famhist=(X["famhist"] == "Present").astype(float))
    expected = reference("logistic")[name]
    for fit in expected["fits"]:
        model = LogisticLasso(fit["lambda"]).fit(X, y)
        kept = fit["coef"] if name == "darwin_l1" else X.columns[np.flatnonzero(fit["coef"])]
        assert model.selected_ == list(kept)
        assert model.statistics()["objective"] == pytest.approx(fit["objective"], rel=1e-9)
    tuned = LogisticLasso(n_alphas=2, alpha_min_ratio=0.5, cv=2).fit(X, y)
    assert tuned.path_.index[0] == pytest.approx(expected["lambda_max"])


def test_the_default_fit_names_the_handwriting_features_that_it_kept():
    X, y = darwin()
    model = LogisticLasso().fit(X, y)
    assert 5 < len(model.selected_) < 100
    assert model.selected_ == list(X.columns[model.coef_[0] != 0])
    assert all(name in model.summary() for name in model.selected_[:50])
