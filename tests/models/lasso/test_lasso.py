"""Both lassos, judged by KKT conditions that are computed here from the coefficients alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.base import clone
from sklearn.linear_model import lars_path
from sklearn.model_selection import KFold, TimeSeriesSplit

import tenfold
from support import mixed_table
from tenfold import InputError, Lasso, LogisticLasso, Ridge, TenfoldWarning
from tenfold.models.lasso import base as lasso_base
from tenfold.models.lasso import folds as lasso_folds
from tenfold.solvers.lasso import rows as lasso_rows
from tenfold.solvers.lasso import working as lasso_working
from tenfold.solvers.lasso.moments import moments_of

SHORT = {"n_alphas": 12, "cv": 3}
DESIGNS = ["plain", "duplicate", "constant", "dummies", "correlated", "one", "wide", "wide_binary"]


def design(kind, rng, n=40):
    X = rng.normal(size=(n, 90 if kind.startswith("wide") else 1 if kind == "one" else 7))
    if kind == "duplicate":
        X = np.column_stack([X, X[:, 0], -3 * X[:, 1], X[:, 0] + X[:, 2]])
    elif kind == "constant":
        X[:, 2], X[:, 3] = 0.1, 0.0
    elif kind == "dummies":
        X = np.column_stack([np.eye(size)[rng.integers(size, size=n)] for size in (2, 3, 9)])
    elif kind == "correlated":
        X = np.sqrt(0.999) * rng.normal(size=(n, 1)) + np.sqrt(0.001) * X
    elif kind == "wide_binary":
        X = (X > 1.3).astype(float)
    return X


def table(kind, seed=0, classes=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = design(kind, rng)
    y = X[:, :3] @ [2.0, -1.0, 1.0][: X.shape[1]] + noise * rng.normal(size=len(X))
    return X, np.argsort(np.argsort(y)) * classes // len(y) if classes else y


def estimator(classes, *alpha, **options):
    return (LogisticLasso if classes else Lasso)(*alpha, **options)


def worst_violation(model, X, y, weights=None):
    """Along the whole path, as a share of alpha."""
    shares = np.ones(len(y)) / len(y) if weights is None else weights / weights.sum()
    scale = np.sqrt(shares @ (X - shares @ X) ** 2)
    scale = np.where((np.ptp(X, axis=0) > 0) & model.standardize, scale, 1.0)[:, None]
    factors = np.ones((X.shape[1], 1)) if model.penalty_factor is None else np.c_[model.penalty_factor]
    spread = np.sqrt(shares @ (y - shares @ y) ** 2) if isinstance(model, Lasso) else 1.0
    worst, ratio = 0.0, model.l1_ratio_
    for alpha, row in model.path_[model.path_.index > 0].iterrows():
        values = row.to_numpy().reshape(-1, X.shape[1] + model.fit_intercept).T
        slopes = values[-X.shape[1] :]
        scores = X @ slopes + model.fit_intercept * values[0]
        if scores.shape[1] > 1:
            residuals = np.eye(scores.shape[1])[y] - special.softmax(scores, axis=1)
        else:
            residuals = y[:, None] - (scores if isinstance(model, Lasso) else special.expit(scores))
        pull = (X.T * shares) @ residuals / scale - alpha * (1 - ratio) * factors * slopes * scale / spread
        l1 = alpha * ratio * factors
        misses = np.where(slopes == 0, np.abs(pull) - l1, np.abs(pull - l1 * np.sign(slopes)))
        worst = max(
            worst, misses.max() / alpha, model.fit_intercept * np.abs(shares @ residuals).max() / alpha
        )
    return worst


@pytest.mark.parametrize("classes", [0, 2, 3, 4])
@pytest.mark.parametrize("kind", DESIGNS)
@settings(max_examples=3)
@given(seed=st.integers(0, 10_000), ratio=st.sampled_from([1.0, 1.0, 0.5]), noise=st.sampled_from([1.0, 0.0]))
def test_hard_designs_meet_the_kkt_conditions(kind, classes, seed, ratio, noise):
    """With no noise the classes are separable."""
    X, y = table(kind, seed, classes, noise)
    model = estimator(classes, l1_ratio=ratio, **SHORT).fit(X, y)
    assert worst_violation(model, X, y) < 1e-5
    assert model.kkt_violation_ <= 1e-6 * model.alpha_
    assert model.tuning_["nonzero"].iloc[0] == 0


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("kind", ["plain", "wide"])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"standardize": False}, {"l1_ratio": 0.0}])
def test_weights_and_penalty_factors_meet_the_kkt_conditions(kind, classes, options):
    X, y = table(kind, 1, classes)
    rng = np.random.default_rng(1)
    X, weights = X * rng.uniform(0.2, 5, X.shape[1]) + 1, rng.uniform(0.1, 3, len(y))
    factors = np.r_[1, 2, 0.5, 1, 0, np.ones(X.shape[1] - 5)]
    model = estimator(classes, penalty_factor=factors, **SHORT, **options).fit(X, y, weights)
    assert worst_violation(model, X, y, weights) < 1e-5
    if "l1_ratio" not in options:
        assert model.tuning_["nonzero"].iloc[0] == 1


def test_the_path_starts_at_the_least_alpha_that_keeps_every_penalised_term_out():
    X, y = table("plain")
    options = {"penalty_factor": {"x1": 0}, "l1_ratio": 0.5}
    top = Lasso(**options, **SHORT).fit(X, y).path_.index[0]
    assert Lasso(top, **options).fit(X, y).selected_ == ["x1"]
    assert Lasso(top * 0.9999, **options).fit(X, y).selected_ == ["x0", "x1"]


def test_a_columns_penalty_factor_covers_all_of_its_terms():
    X, y = mixed_table()
    for factors in ({"region": 0}, pd.Series({"region": 0}), [1, 1, 0, 1, 1]):
        kept = Lasso(100.0, penalty_factor=factors).fit(X, y).predict(X)
        assert_allclose(kept, pd.Series(y).groupby(X["region"].fillna("gap")).transform("mean"))


def test_one_column_is_the_soft_threshold():
    X, y = table("one")
    pull = np.mean((X[:, 0] - X.mean()) / X.std() * y)
    assert Lasso(0.5).fit(X, y).coef_[0] == pytest.approx((pull - 0.5) / X.std())


def test_a_fold_with_a_constant_target_is_fitted():
    model = Lasso(cv=5).fit(np.arange(10.0)[:, None], [0] * 9 + [1])
    assert np.isfinite(model.tuning_["error"]).all()
    assert Lasso().fit(table("wide")[0], np.full(40, 0.1)).selected_ == []


def test_a_formula_with_no_columns_fits_the_mean():
    X, y = mixed_table()
    for solver in ("cd", "lars"):
        assert Lasso(formula="1", solver=solver, **SHORT).fit(X, y).intercept_ == pytest.approx(y.mean())


def test_alpha_zero_is_least_squares():
    X, y = table("correlated")
    assert_allclose(Lasso(0).fit(X, y).coef_, Ridge(0).fit(X, y).coef_, rtol=1e-8)


def test_of_duplicate_columns_the_first_is_kept():
    X, y = table("duplicate")
    assert not {"x7", "x8"} & set(Lasso(0.05).fit(X, y).selected_)


@pytest.mark.parametrize(
    ("kind", "classes", "route"),
    [
        ("constant", 0, "FoldMoments"),
        ("wide", 0, "Together"),
        ("wide", 2, "Together"),
        ("wide", 3, "Together"),
    ],
)
@pytest.mark.parametrize("outlier", [1.0, 1e9])
def test_shortcuts_equal_refitting_each_fold(kind, classes, route, outlier, monkeypatch):
    X, y = table(kind, 2, classes)
    X[:, 4], X[0, 5] = np.arange(40) == 7, outlier  # each is another column without one of its rows
    weights = np.random.default_rng(0).uniform(0.5, 2, 40)
    model, taken = estimator(classes, l1_ratio=[0.6, 1.0], alpha_min_ratio=0.05, **SHORT), []

    def watched(*arguments):
        taken.append(lasso_folds.choose_route(*arguments))
        return taken[-1]

    def refits(training, folds, prepare, n_jobs):
        return lasso_folds.Refits(training.sample, *training.problem(), folds, prepare, n_jobs)

    curves = []
    for choose in (watched, refits):
        monkeypatch.setattr(lasso_base, "choose_route", choose)
        curves.append(clone(model).fit(X, y, weights).tuning_[["alpha", "error", "std_error", "nonzero"]])
    # A classifier first tries the rows without the outlier, so it is the last fit that has them all.
    assert type(taken[-1]).__name__ == ("Refits" if route == "Together" and outlier > 1 else route)
    assert_allclose(*curves, rtol=1e-5)


def test_folds_that_are_no_partition_train_only_on_their_own_rows():
    X, y = table("plain")
    splits = list(TimeSeriesSplit(3).split(X))
    errors = [np.mean((Lasso(0.1).fit(X[a], y[a]).predict(X[b]) - y[b]) ** 2) for a, b in splits]
    assert Lasso([0.1], cv=splits).fit(X, y).tuning_["error"][0] == pytest.approx(np.mean(errors))


def test_moments_of_partitions_add_up_to_the_whole_tables():
    X, y = table("constant")
    X[:, 0] = 1e9 + np.round(64 * X[:, 0]) / 64
    weights = np.linspace(0.5, 2, 40)
    parts = [moments_of(X[rows], y[rows], weights[rows]) for rows in np.split(np.arange(40), [1, 15])]
    total, near = parts[0] + parts[1] + parts[2], np.column_stack([X - X[0], y])
    assert_allclose(total.scatter / total.weight, np.cov(near.T, aweights=weights, ddof=0), atol=1e-13)
    assert not total.scatter[2].any()


def test_a_list_of_ratios_is_searched_and_the_path_is_the_winners():
    X, y = table("correlated")
    model = Lasso(l1_ratio=[0.2, 1.0], rule="1se", **SHORT).fit(X, y)
    alone = Lasso(l1_ratio=model.l1_ratio_, rule="1se", **SHORT).fit(X, y)
    assert model.tuning_["l1_ratio"].tolist() == [1.0] * 12 + [0.2] * 12
    assert model.alpha_ == model.alpha_1se_ == alone.alpha_ > model.alpha_min_
    pd.testing.assert_frame_equal(model.path_, alone.path_)
    assert_array_equal(model.path_.loc[model.alpha_], model.coefficients()["estimate"])


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"l1_ratio": 0.5}])
def test_sparse_input_equals_dense(classes, options):
    X, y = table("wide", 3, classes)
    X[np.abs(X) < 1] = 0
    X[:, 5], X[:, 6] = X[:, 5] + 2000 * ("fit_intercept" not in options), 0
    model = estimator(classes, alpha_min_ratio=0.05, **SHORT, **options)
    dense, thin = clone(model).fit(X, y), clone(model).fit(sparse.csc_matrix(X), y)
    assert_allclose(thin.tuning_["error"], dense.tuning_["error"], rtol=1e-5)
    assert_allclose(thin.coef_, dense.coef_, atol=1e-5)
    assert_array_equal(thin.predict(sparse.csr_array(X)).round(9), thin.predict(X).round(9))


@pytest.mark.parametrize("classes", [0, 2])
def test_sparse_input_is_never_made_dense(classes):
    """Dense, this design would take 80 GB."""
    rng, n = np.random.default_rng(0), 100_000
    X = sparse.diags_array(rng.normal(size=n)).tolil()
    X[:, 0] = (rng.random((n, 1)) < 0.2).astype(float)
    y = X[:, [0]].toarray()[:, 0] + 0.3 * rng.normal(size=n)
    assert estimator(classes, [0.2, 0.1], cv=2).fit(X, y > 0.5 if classes else y).selected_ == ["x0"]


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_coordinate_descent_on_rows_equals_the_exact_method(classes, monkeypatch):
    X, y = table("wide", 4, classes)
    model = estimator(classes, 0.05, l1_ratio=0.5)
    exact = clone(model).fit(X, y)
    for module in (lasso_working, lasso_rows):
        monkeypatch.setattr(module, "MOST_IN_GRAM", 5)
    for given_as in (np.asarray, sparse.csr_array):
        assert_allclose(clone(model).fit(given_as(X), y).coef_, exact.coef_, atol=1e-6)


def test_a_large_elastic_net_meets_the_kkt_conditions():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 400)), rng.normal(size=60)
    model = Lasso([1.0, 0.5, 0.1], l1_ratio=0.02, cv=2).fit(X, y)
    assert model.tuning_["nonzero"].min() > 150
    assert worst_violation(model, X, y) < 1e-6


@pytest.mark.parametrize("classes", [0, 2])
def test_a_fit_that_stops_short_warns_and_records_its_violation(classes):
    X, y = table("correlated", 0, classes)
    with pytest.warns(TenfoldWarning, match="did not converge"):
        model = estimator(classes, 1e-4, max_iter=1).fit(X, y)
    assert model.findings_["kind"].tolist() == ["convergence"]
    assert model.kkt_violation_ / model.alpha_ == pytest.approx(worst_violation(model, X, y), rel=0.5)


def test_unpenalised_columns_that_separate_the_classes_are_named():
    X, _ = table("plain")
    with pytest.warns(TenfoldWarning, match='"x1"'):
        model = LogisticLasso(0.1, penalty_factor={"x1": 0}).fit(X, X[:, 1] > 0)
    assert np.isfinite(model.coef_).all()


def test_a_class_that_a_fold_lacks_still_gets_a_finite_score():
    X, y = table("wide", 0, 2)
    y[0] = 2
    with pytest.warns(TenfoldWarning, match='rare class "2"'):
        assert np.isfinite(LogisticLasso(**SHORT).fit(X, y).tuning_["error"]).all()


@pytest.mark.parametrize("kind", DESIGNS)
@settings(max_examples=4)
@given(seed=st.integers(0, 10_000))
def test_lars_agrees_with_coordinate_descent(kind, seed):
    X, y = table(kind, seed)
    exact = Lasso(solver="lars", **SHORT).fit(X, y)
    assert worst_violation(exact, X, y) < 1e-4
    knots = exact.path_.index.to_numpy()
    middles = (knots[1:] + knots[:-1]) / 2
    stepped = Lasso(middles, cv=2).fit(X, y).path_.to_numpy()
    between = (exact.path_.to_numpy()[1:] + exact.path_.to_numpy()[:-1]) / 2
    # Dependent columns leave the coefficients open, but never the fitted values.
    assert_allclose((stepped - between) @ np.c_[np.ones(40), X].T, 0, atol=1e-6)


def test_lars_finds_the_alphas_at_which_terms_enter_and_leave():
    X, y = table("wide")
    alphas, _, slopes = lars_path((X - X.mean(axis=0)) / X.std(axis=0), y - y.mean(), method="lasso")
    for given_as in (np.asarray, sparse.csr_array):
        model = Lasso(0.01, solver="lars").fit(given_as(X), y)
        knots, count = model.knots_, np.count_nonzero(alphas > 0.01)
        assert_allclose(knots["alpha"], alphas[:count], rtol=1e-8)
        assert_allclose(model.path_.iloc[:-1, 1:] * X.std(axis=0), slopes.T[:count], atol=1e-8)
    assert set(knots["event"]) == {"enter", "leave"}
    last = knots.groupby("term")["event"].last()
    assert set(last.index[last == "enter"]) == set(model.selected_)


def test_lars_tunes_as_coordinate_descent_does_and_survives_saving(tmp_path):
    X, y = table("plain")
    options = {"penalty_factor": {"x3": 0, "x0": 2}, "cv": KFold(4), "n_alphas": 12}
    exact, stepped = Lasso(solver="lars", **options).fit(X, y), Lasso(**options).fit(X, y)
    assert_allclose(exact.tuning_["error"], stepped.tuning_["error"])
    assert_allclose(exact.coef_, stepped.coef_)
    tenfold.save(exact, tmp_path / "model.tenfold")
    pd.testing.assert_frame_equal(tenfold.load(tmp_path / "model.tenfold").knots_, exact.knots_)


@pytest.mark.parametrize("kind", ["plain", "duplicate", "wide"])
@pytest.mark.parametrize(("family", "power"), [(Lasso, 1), (Ridge, 2)])
@pytest.mark.parametrize("budget", [1e-6, 1.5])
def test_a_budget_is_spent_exactly_and_its_alpha_gives_the_same_fit(kind, family, power, budget):
    X, y = table(kind)
    model = family(budget=budget).fit(X, y)
    assert np.sum(np.abs(model.coef_ * X.std(axis=0)) ** power) == pytest.approx(budget, rel=1e-8)
    assert_allclose(family(model.alpha_).fit(X, y).predict(X), model.predict(X), atol=1e-9)


@pytest.mark.parametrize("family", [Lasso, Ridge])
def test_a_budget_that_does_not_bind_gives_least_squares(family):
    X, y = table("plain")
    model = family(budget=1e3).fit(X, y)
    assert model.alpha_ == 0
    assert model.findings_["kind"].tolist() == ["budget_unspent"]
    assert_allclose(model.coef_, np.linalg.lstsq(X - X.mean(axis=0), y)[0])


def test_a_budget_of_zero_keeps_nothing():
    X, y = table("plain")
    model = Lasso(budget=0).fit(X, y)
    assert model.selected_ == []
    assert model.alpha_ == pytest.approx(Lasso(**SHORT).fit(X, y).path_.index[0])


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (Lasso(-1), "alpha must be"),
        (LogisticLasso(0), "alpha must be a number above 0"),
        (Lasso(l1_ratio=1.5), "l1_ratio must be"),
        (Lasso(l1_ratio="auto"), "l1_ratio must be"),
        (Lasso(solver="saga"), "solver must be"),
        (Lasso(solver="lars", l1_ratio=0.5), "pure lasso"),
        (Lasso(budget=1, l1_ratio=0.5), "pure lasso"),
        (Lasso(0.1, budget=1), "either alpha or budget"),
        (Ridge(0.1, budget=1), "either alpha or budget"),
        (Ridge(budget=0), "budget must be"),
        (Lasso(penalty_factor=[1, 1]), "must list 7 numbers"),
        (Lasso(penalty_factor={"x11": 0}), 'Did you mean "x1"'),
        (Lasso(penalty_factor={"x1": -1}), "penalty_factor must be"),
        (Lasso(alpha_min_ratio=2), "alpha_min_ratio must be"),
    ],
)
def test_a_bad_setting_is_named(model, words):
    with pytest.raises(InputError, match=words):
        model.fit(*table("plain", classes=2))
