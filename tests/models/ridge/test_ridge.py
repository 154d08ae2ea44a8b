import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model

import tenfold
from support import mixed_table, ozone, prostate, reference
from tenfold import Ridge


def random_problem(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X[:, 0] - X[:, 1] + rng.normal(size=n)


def refitted_error(X, y, alpha, weights, **options):
    errors = []
    for row in range(len(y)):
        rest = np.arange(len(y)) != row
        peer = linear_model.Ridge(alpha, solver="svd", **options).fit(X[rest], y[rest], weights[rest])
        errors.append((y[row] - peer.predict(X[[row]])[0]) ** 2)
    return np.average(errors, weights=weights)


@pytest.mark.parametrize("scaling", ["standardised", "unstandardised"])
@pytest.mark.parametrize("name", ["prostate", "ozone"])
def test_matches_the_closed_form_computed_in_r(name, scaling):
    X, y = prostate()[:2] if name == "prostate" else ozone(dummies=True)
    cases = reference("ridge")[name][scaling]
    options = {"standardize": scaling == "standardised"}
    searched = Ridge([case["lambda"] for case in cases], **options).fit(X, y)
    curve = searched.tuning_.set_index("alpha")
    for case in cases:
        alpha, expected = case["lambda"], [case["intercept"], *case["coef"]]
        model = Ridge(alpha, **options).fit(X, y)
        assert_allclose([model.intercept_, *model.coef_], expected, rtol=1e-8)
        assert_allclose(searched.path_.loc[alpha], expected, rtol=1e-8)
        for key in ("df", "rss", "loo_mse", "gcv"):
            assert model.statistics()[key] == pytest.approx(case[key], rel=1e-8)
        assert_allclose(
            curve.loc[alpha, ["error", "gcv", "df"]].astype(float),
            [case[key] for key in ("loo_mse", "gcv", "df")],
            rtol=1e-8,
        )


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(30, 4), (15, 40), (15, 14)])
def test_leave_one_out_shortcut_equals_refitting_without_each_row(shape, fit_intercept):
    X, y = random_problem(*shape)
    weights = np.random.default_rng(1).uniform(0.5, 3, len(y))
    alphas = [100.0, 1.0, 1e-9]
    model = Ridge(alphas, standardize=False, fit_intercept=fit_intercept).fit(X, y, weights)
    expected = [refitted_error(X, y, alpha, weights, fit_intercept=fit_intercept) for alpha in alphas]
    assert_allclose(model.tuning_["error"], expected, rtol=1e-6)
    peer = linear_model.Ridge(model.alpha_, fit_intercept=fit_intercept, solver="svd").fit(X, y, weights)
    assert_allclose(model.coef_, peer.coef_, rtol=1e-7)


def test_leave_one_out_at_alpha_zero_is_press():
    X, y = random_problem(12, 3)
    design = np.column_stack([np.ones(12), X])
    hat = design @ np.linalg.pinv(design)
    press = np.sum(((y - hat @ y) / (1 - np.diag(hat))) ** 2)
    assert Ridge([0, 1]).fit(X, y).tuning_.set_index("alpha")["error"][0] == pytest.approx(
        press / 12, rel=1e-10
    )


def test_a_row_with_its_own_indicator_can_be_left_out_at_any_alpha():
    X, y = random_problem(20, 3)
    X = np.column_stack([X, np.arange(20) == 0])
    errors = Ridge([1e-8, 0], standardize=False).fit(X, y).tuning_["error"]
    assert_allclose(errors, refitted_error(X, y, 1e-8, np.ones(20)), rtol=1e-6)


@pytest.mark.parametrize("alpha", [1e-6, 1.0, 1e4])
def test_nearly_collinear_columns_match_refits_in_high_precision(alpha):
    rng = np.random.default_rng(0)
    base, twist = 1e8 * rng.uniform(1, 2, 12), rng.normal(size=12)
    X, y = np.column_stack([base, base + twist]), twist + 0.1 * rng.normal(size=12)
    with mpmath.workdps(60):
        errors = []
        for row in range(12):
            design = mpmath.matrix(np.delete(np.column_stack([np.ones(12), X]), row, axis=0).tolist())
            moments = design.T * mpmath.matrix(np.delete(y, row).tolist())
            beta = mpmath.lu_solve(design.T * design + mpmath.diag([0, alpha, alpha]), moments)
            errors.append((y[row] - beta[0] - beta[1] * X[row, 0] - beta[2] * X[row, 1]) ** 2)
        expected = float(sum(errors) / 12)
    assert Ridge(alpha, standardize=False).fit(X, y).statistics()["loo_mse"] == pytest.approx(
        expected, rel=1e-6
    )


def test_mixed_units_at_alpha_zero():
    X = pd.DataFrame({"a": np.arange(1, 7) * 1e7, "b": [0, 1, 1, 0, 1, 0]})
    for standardize in (True, False):
        model = Ridge(0, standardize=standardize).fit(X, 1e-7 * X["a"] + 5 * X["b"])
        assert_allclose(model.coef_, [1e-7, 5], rtol=1e-8)


def test_a_constant_column_differs_from_a_tiny_one():
    X = pd.DataFrame({"constant": 0.1, "tiny": np.array([1, 2, 3]) * 1e-20})
    model = Ridge(0).fit(X, [1, 2, 3], sample_weight=[0.3, 1.1, 7])
    assert_allclose(model.coef_, [0, 1e20], rtol=1e-10)


def test_an_automatic_grid_is_extended_past_a_best_edge():
    X, _ = random_problem(50, 3)
    y = X @ [1, 2, 3] + 1e-3 * np.random.default_rng(1).normal(size=50)
    model = Ridge().fit(X, y)
    assert len(model.tuning_) > 100
    assert model.tuning_["alpha"].is_monotonic_decreasing
    assert model.statistics()["loo_mse"] <= 1.001 * Ridge(0).fit(X, y).statistics()["loo_mse"]


def test_the_one_standard_error_rule_takes_the_largest_alpha_within_reach():
    X, y = random_problem(60, 10)
    model = Ridge(rule="1se").fit(X, y)
    curve = model.tuning_
    best = curve.loc[curve["error"].idxmin()]
    assert (
        model.alpha_
        == curve["alpha"][curve["error"] <= best["error"] + best["std_error"]].max()
        > best["alpha"]
    )


def test_groups_turn_leave_one_out_into_grouped_folds():
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(30), 5)
    X, y = rng.normal(size=(30, 40))[subject], rng.normal(size=30)[subject]
    assert Ridge().fit(X, y).tuning_["error"].min() < 0.01 * y.var()
    assert Ridge().fit(X, y, groups=subject).tuning_["error"].min() > 0.8 * y.var()


@pytest.mark.parametrize(("n", "p"), [(40, 5), (80, 200), (300, 4000)])
def test_prediction_intervals_cover(n, p):
    rng, covered = np.random.default_rng(0), []
    for _ in range(6000 // n if p < 1000 else 4):
        X = rng.normal(size=(n + 200, p))
        y = X @ rng.normal(size=p) / np.sqrt(p) + 0.7 * rng.normal(size=n + 200)
        lower, upper = Ridge().fit(X[:n], y[:n]).predict_interval(X[n:], 0.9).T
        covered.append(np.mean((lower <= y[n:]) & (y[n:] <= upper)))
    assert 0.87 < np.mean(covered) < 0.93


def test_terms_are_named_in_column_order():
    X, y = mixed_table()
    model = Ridge().fit(X, y)
    levels = [f"region[{level}]" for level in ("east", "north", "south", "(missing)")]
    terms = ["(intercept)", "a", "b", "b[(missing)]", *levels, "flag", "day"]
    assert list(model.coefficients().index) == list(model.path_.columns) == terms
    assert 'Gaps in "b" are filled' in model.summary()


def test_dropping_incomplete_rows_is_said():
    X, y = mixed_table()
    complete = X.notna().all(axis=1).to_numpy()
    with pytest.warns(
        tenfold.TenfoldWarning, match=f'{(~complete).sum()} rows with gaps in "b" and "region"'
    ):
        model = Ridge(missing="drop").fit(X, y)
    assert_allclose(model.coef_, Ridge().fit(X[complete], y[complete]).coef_)


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": -1},
        {"alpha": "best"},
        {"alpha": []},
        {"alpha": np.nan},
        {"rule": "2se"},
        {"cv": 1},
        {"missing": 1},
    ],
)
def test_a_bad_setting_is_named(options):
    with pytest.raises(tenfold.InputError, match=next(iter(options))):
        Ridge(**options).fit(*random_problem(10, 2))


def test_a_target_left_among_the_columns_is_named():
    frame = mixed_table()[0]
    with pytest.warns(tenfold.TenfoldWarning, match='X holds the target, "a"'):
        Ridge().fit(frame, frame["a"])
