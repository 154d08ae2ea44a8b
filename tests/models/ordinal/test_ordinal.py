"""Proportional odds, against R, statsmodels, numerical derivatives and logistic regression."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special
from sklearn.model_selection import KFold
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import tenfold
from support import real_table, reference
from tenfold import InputError, LogisticRegression, OrdinalRegression, TenfoldWarning
from tenfold.estimator.base import record_of

GRADES = ["low", "fair", "good", "top"]


def ratings(n=240, seed=0, departure=0.0):
    """Columns, and classes from 0 to 3. A `departure` gives "b" another slope at each threshold."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(3, 1, n), "b": rng.uniform(-1, 1, n)})
    latent = X["a"].to_numpy() - 3 + rng.logistic(size=n)
    return X, (latent[:, None] > [-1, 0, 1.5] + departure * np.outer(X["b"], [-1, 0, 1])).sum(axis=1)


def chances(thresholds, slopes, X):
    """Of each class. `slopes` has a column for each threshold, or one for all."""
    return np.diff(special.expit(thresholds - X.to_numpy() @ slopes), prepend=0, append=1)


def row_losses(parameters, X, y):
    return -np.log(chances(parameters[:3], parameters[3:, None], X)[np.arange(len(y)), y])


def joint_covariance(model):
    root = record_of(model).joint.of_coefficients()
    return root @ root.T


def test_equals_polr():
    table, expected = real_table("poverty.csv"), reference("responses")["ordinal"]
    X = table.drop(columns="poverty").astype(
        dict.fromkeys(["religion", "degree", "country", "gender"], "category")
    )
    model = OrdinalRegression(order=["Too Little", "About Right", "Too Much"]).fit(X, table["poverty"])
    assert_allclose(model.coef_, expected["estimate"], rtol=1e-6)
    assert_allclose(model.thresholds_, expected["thresholds"], rtol=1e-6)
    assert_allclose(model.coefficients()["std_error"], expected["std_error"], rtol=1e-3)
    assert model.statistics()["deviance"] == pytest.approx(expected["deviance"], rel=1e-9)


def test_equals_statsmodels():
    X, y = ratings()
    model, peer = (
        OrdinalRegression().fit(X, y),
        OrderedModel(y, X, distr="logit").fit(method="newton", disp=0),
    )
    assert_allclose(model.coef_, peer.params[:2], atol=1e-6)
    assert_allclose(model.coefficients()["std_error"], peer.bse[:2], rtol=1e-4)
    assert_allclose(model.predict_proba(X), peer.predict(X), atol=1e-6)
    assert_allclose(model.statistics()[["aic", "bic", "lr"]], [peer.aic, peer.bic, peer.llr], rtol=1e-6)


@pytest.mark.parametrize("kind", ["classical", "HC0", "HC1", "HC3", "cluster"])
def test_the_joint_covariance_equals_numerical_derivatives(kind):
    X, y = ratings(80)
    weights, groups = np.linspace(0.5, 2, 80), np.arange(80) % 20
    model = OrdinalRegression(covariance=kind).fit(X, y, weights, groups if kind == "cluster" else None)
    at = record_of(model).parameters
    hessian = approx_hess(at, lambda theta: weights @ row_losses(theta, X, y))
    scores = weights[:, None] * approx_fprime(at, row_losses, args=(X, y), centered=True)
    if kind == "cluster":
        scores = pd.DataFrame(scores).groupby(groups).sum().to_numpy() * np.sqrt(20 / 19 * 79 / 75)
    moves = np.linalg.solve(hessian, scores.T) * np.sqrt(80 / 75 if kind == "HC1" else 1)
    for row in range(80 if kind == "HC3" else 0):  # one Newton step without the row
        own = approx_hess(at, lambda *given: row_losses(*given)[0], args=(X[row : row + 1], y[[row]]))
        moves[:, row] = np.linalg.solve(hessian - weights[row] * own, scores[row])
    expected = np.linalg.inv(hessian) if kind == "classical" else moves @ moves.T
    assert_allclose(joint_covariance(model), expected, rtol=1e-3, atol=1e-5)
    assert_allclose(model.covariance_, joint_covariance(model)[3:, 3:])
    assert_allclose(model.thresholds()["std_error"], np.sqrt(np.diag(expected))[:3], rtol=1e-3)


@pytest.mark.parametrize("order", [["no", "yes"], ["yes", "no"]])
def test_two_classes_are_logistic_regression(order):
    X, y = ratings()
    y, sign = np.where(y > 1, "yes", "no"), 1 if order[1] == "yes" else -1
    model = OrdinalRegression(order=order, covariance="HC2").fit(X, y)
    peer = LogisticRegression(covariance="HC2").fit(X, y)
    assert_allclose(sign * model.coef_, peer.coef_[0])
    assert_allclose(model.covariance_, peer.covariance_.iloc[1:, 1:])
    for options in ({}, {"scale": "link"}, {"scale": "link", "label": "no"}):
        assert_allclose(model.contributions(X, **options), peer.contributions(X, **options), atol=1e-7)
    with pytest.raises(InputError, match="three classes"):
        model.proportional_odds()


def test_every_way_to_give_the_order_agrees_and_the_classes_stay_sorted():
    X, y = ratings()
    words, expected = np.array(GRADES)[y], OrdinalRegression().fit(X, y)
    ordered = pd.Categorical(words, GRADES, ordered=True)
    arrow = pa.array(ordered)
    targets = [ordered, pd.Series(ordered), pl.Series(words, dtype=pl.Enum(GRADES)), arrow]
    targets += [pa.chunked_array([arrow]), pd.Series(arrow, dtype=pd.ArrowDtype(arrow.type))]
    fits = [OrdinalRegression().fit(X, target) for target in targets]
    for model in [*fits, OrdinalRegression(order=GRADES).fit(X, words)]:
        assert (model.order_.tolist(), model.classes_.tolist()) == (GRADES, sorted(GRADES))
        assert_allclose(model.thresholds_, expected.thresholds_)
        assert_allclose(model.predict_proba(X), expected.predict_proba(X)[:, np.argsort(GRADES)])
    assert list(fits[0].thresholds().index) == ["low | fair", "fair | good", "good | top"]
    assert_allclose(OrdinalRegression(order=GRADES[::-1]).fit(X, ordered).coef_, -expected.coef_)


@pytest.mark.parametrize(
    ("order", "message"),
    [
        (None, '"fair", "good", "low" and "top" are text, and have no order'),
        (["low", "fair", "Good", "top"], 'omits the class "good". It has "Good"'),
        ([*GRADES, "low"], '"low" more than once'),
        ("low,fair,good,top", "must be a list"),
        (set(GRADES), "must be a list"),
    ],
)
def test_a_missing_or_faulty_order_is_named(order, message):
    X, y = ratings()
    with pytest.raises(InputError, match=message):
        OrdinalRegression(order=order).fit(X, pd.Categorical(np.array(GRADES)[y]))


def test_a_formula_cannot_leave_out_the_thresholds():
    with pytest.raises(InputError, match="thresholds take the place of the intercept"):
        OrdinalRegression("0 + a").fit(*ratings())


def test_a_listed_class_without_rows_is_left_out():
    X, y = ratings()
    with pytest.warns(TenfoldWarning, match='class "good", so it is left out'):
        model = OrdinalRegression(order=GRADES).fit(X, np.array(GRADES)[y], y != 2)
    assert model.order_.tolist() == ["low", "fair", "top"]


def test_cross_validation_and_bagging_keep_the_order():
    X, y = ratings()
    ordered = pd.Categorical(np.array(GRADES)[y], GRADES, ordered=True)
    folds = list(KFold(2).split(X))
    scores = [tenfold.assess.cross_validate(OrdinalRegression(), X, each, cv=folds) for each in (y, ordered)]
    assert_allclose(*(each.scores.loc["log_loss", "estimate"] for each in scores))
    bags = [tenfold.BaggingClassifier(OrdinalRegression(), n_estimators=2, random_state=0) for _ in range(2)]
    expected = bags[0].fit(X, y).predict_proba(X)[:, np.argsort(GRADES)]
    assert_allclose(bags[1].fit(X, ordered).predict_proba(X), expected)


def test_contributions_add_up_to_the_latent_score_whatever_the_label(tmp_path):
    X, y = ratings()
    tenfold.save(OrdinalRegression(order=GRADES).fit(X, np.array(GRADES)[y]), tmp_path / "model")
    model = tenfold.load(tmp_path / "model")
    for at, label in enumerate(model.classes_):
        assert_allclose(model.contributions(X, label=label, scale="link").sum(axis=1), X @ model.coef_)
        assert_allclose(model.contributions(X, label=label).sum(axis=1), model.predict_proba(X)[:, at])


def test_anova_equals_comparing_nested_fits():
    X, y = ratings()
    X["site"] = np.resize(list("pqr"), len(X))
    model, smaller = OrdinalRegression().fit(X, y), OrdinalRegression("a + b").fit(X, y)
    assert model.anova(X, y).loc["site"].tolist() == pytest.approx(model.compare(smaller).tolist())
    assert model.anova().loc["a", "statistic"] == pytest.approx(model.coefficients()["statistic"]["a"] ** 2)
    robust = OrdinalRegression(covariance="HC3").fit(X, y)
    assert robust.compare(smaller).tolist() == robust.anova().loc["site"].tolist()
    assert_allclose(model.odds_ratios()["odds_ratio"], np.exp(model.coef_))
    with pytest.raises(InputError, match="not the rows"):
        model.anova(X, y[::-1])
    with pytest.raises(InputError, match="same rows"):
        model.compare(OrdinalRegression("a", order=[3, 2, 1, 0]).fit(X, y))


def test_an_aliased_term_changes_nothing():
    X, y = ratings()
    with pytest.warns(TenfoldWarning, match='"twice" is determined by "a"'):
        model = OrdinalRegression().fit(X.assign(twice=2 * X["a"]), y)
    plain = OrdinalRegression().fit(X, y)
    assert model.aliased_ == ["twice"]
    assert_allclose(model.coefficients()[:2], plain.coefficients())
    assert_allclose(model.proportional_odds()["statistic"][:3], plain.proportional_odds()["statistic"])
    assert_allclose(model.vif()[:2], LogisticRegression().fit(X, y).vif())


@pytest.mark.parametrize("complete", [True, False])
def test_separation_is_named_and_the_fit_is_finite(complete):
    X, y = ratings()
    X["leak"] = y + X["b"] / 3 if complete else (y == 3) & (X["b"] > 0.5)
    with pytest.warns(TenfoldWarning, match='separated by "leak", so'):
        model = OrdinalRegression().fit(X, y)
    assert model.penalty_ == "ridge"
    assert list(model.coefficients()) == ["estimate", "std_error", "lower", "upper"]
    assert np.isfinite(model.coefficients()).all(axis=None)
    with pytest.raises(InputError, match="separated"):
        model.anova()


def test_a_column_that_marks_only_a_middle_class_does_not_separate():
    X, y = ratings()
    assert OrdinalRegression().fit(X.assign(middle=y == 1), y).penalty_ is None


def test_a_wild_row_on_its_own_side_changes_nothing():
    X, y = ratings()
    X.loc[0, "a"], y[0] = 1e12, 3
    model, tame = OrdinalRegression().fit(X, y), OrdinalRegression().fit(X[1:], y[1:])
    assert_allclose(model.coefficients(), tame.coefficients())
    assert_allclose(model.anova(X, y)["statistic"], tame.anova(X[1:], y[1:])["statistic"])
    assert model.statistics()["n"] == len(X)


def test_what_one_group_alone_decides_has_no_standard_error():
    X, y = ratings()
    groups = np.arange(len(X)) % 30
    errors = OrdinalRegression().fit(X.assign(own=groups == 0), y, groups=groups).coefficients()["std_error"]
    assert errors.isna().tolist() == [False, False, True]


def test_filled_gaps_withhold_every_test():
    X, y = ratings(departure=1.0)
    with pytest.warns(TenfoldWarning, match="are filled"):
        model = OrdinalRegression().fit(X.assign(a=X["a"].where(X.index % 3 == 0)), y)
    assert list(model.coefficients()) == list(model.thresholds()) == ["estimate"]
    assert "proportional" not in model.summary()
    with pytest.raises(InputError, match="no tests"):
        model.proportional_odds()


def test_the_check_equals_the_score_test_of_the_wider_model():
    X, y = ratings()
    model = OrdinalRegression().fit(X, y)

    def wider(theta):
        slopes = theta[3:5, None] + np.pad(theta[5:].reshape(2, 2), [(0, 0), (1, 0)])
        return chances(theta[:3], slopes, X).ravel()

    at = np.append(record_of(model).parameters, np.zeros(4))
    scores = approx_fprime(at, wider, centered=True) / wider(at)[:, None]
    gradient, information = scores[4 * np.arange(len(y)) + y].sum(axis=0), scores.T * wider(at) @ scores
    for name, freed in {"(all)": [5, 6, 7, 8], "a": [5, 6], "b": [7, 8]}.items():
        used = [*range(5), *freed]
        expected = gradient[used] @ linalg.solve(information[np.ix_(used, used)], gradient[used])
        assert model.proportional_odds().loc[name, "statistic"] == pytest.approx(expected, rel=1e-5)


def test_the_check_takes_weights_as_counts_or_as_a_surveys():
    X, y = ratings()

    def statistics(weights, **settings):
        return OrdinalRegression(**settings).fit(X, y, weights).proportional_odds()["statistic"]

    assert_allclose(statistics(3), 3 * statistics(1))
    assert_allclose(statistics(3, covariance="HC3"), statistics(1))


def test_a_clear_failure_is_noted_and_copies_in_groups_add_no_evidence():
    X, y = ratings(departure=0.9)
    assert 'not proportional for "b"' in OrdinalRegression().fit(X, y).summary()
    rows = np.arange(len(X))
    once, twice = (OrdinalRegression().fit(X.iloc[at], y[at], groups=at) for at in (rows, np.tile(rows, 2)))
    assert_allclose(once.proportional_odds()["p_value"], twice.proportional_odds()["p_value"])


def test_a_record_takes_other_parameters_and_refuses_thresholds_out_of_order():
    fit = record_of(OrdinalRegression().fit(*ratings()))
    other = fit.with_parameters(2 * fit.parameters, replace(fit.joint, root=2 * fit.joint.root))
    assert_allclose(other.parameters, 2 * fit.parameters)
    assert_allclose(other.covariance.of_coefficients(), 2 * fit.covariance.of_coefficients())
    with pytest.raises(tenfold.ModelFileError, match="rising thresholds"):
        fit.with_parameters(-fit.parameters).check()


def test_the_main_job_runs_it_on_ordered_classes_even_if_a_fold_lacks_one(tmp_path):
    X, y = ratings(100)
    table = X.assign(y=["superb", *np.array(GRADES)[y[1:]]])
    order, models = [*GRADES, "superb"], ["ordinal"]
    study = tenfold.fit(table, "y", order=order, models=models, folds=3)
    assert study.models["ordinal"].order_.tolist() == order
    assert "absent_class" not in set(study.findings["kind"])
    study.report(tmp_path / "report.html")
    assert "The check of proportional odds" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match=r'"ordinal" needs ordered classes.*"superb".*--order'):
        tenfold.fit(table, "y", models=models)
