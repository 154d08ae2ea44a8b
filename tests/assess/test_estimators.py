"""Assessment of estimators: cross-validation, bias and variance, curves and inspection."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn import inspection, model_selection
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

import tenfold
from support import mixed_table
from tenfold import assess, plots


@pytest.fixture
def linear():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4))
    return X, X @ [2, 1, 0, 0] + rng.normal(size=60)


def test_sorted_rows_get_a_pooled_r2():
    x = np.arange(20.0)
    scores = assess.cross_validate(LinearRegression(), x[:, None], x + (-1) ** x).scores
    assert 0.96 <= scores.loc["r2", "estimate"] <= 0.97


def test_leave_one_out_predictions_equal_scikit_learns(linear):
    expected = model_selection.cross_val_predict(
        LinearRegression(), *linear, cv=model_selection.LeaveOneOut()
    )
    assert_allclose(
        assess.cross_validate(LinearRegression(), *linear, cv="loo").predictions["prediction"], expected
    )


def test_repeats_do_not_pass_for_more_rows(linear):
    once, often = (
        assess.cross_validate(LinearRegression(), *linear, cv=5, repeats=repeats) for repeats in (1, 6)
    )
    assert len(often.predictions) == 360
    widths = [each.scores.loc["rmse", "upper"] - each.scores.loc["rmse", "lower"] for each in (once, often)]
    assert widths[1] > 0.8 * widths[0]


def test_a_rare_class_gives_a_finite_log_loss_and_is_named():
    X, y = np.arange(13.0)[:, None], ["a"] * 6 + ["b"] * 6 + ["c"]
    with pytest.warns(tenfold.TenfoldWarning, match='rare class "c"'):
        result = assess.cross_validate(LogisticRegression(), X, y, cv=3)
    assert result.scores.loc["log_loss", "estimate"] < 1
    assert_allclose(result.predictions[["p_a", "p_b", "p_c"]].sum(axis=1), 1)


def test_repeated_subjects_show_skill_only_without_groups():
    rng, subject = np.random.default_rng(0), np.arange(240) // 4
    X, y = rng.normal(size=(60, 3))[subject], rng.normal(size=60)[subject]
    plain, grouped = (
        assess.cross_validate(KNeighborsRegressor(2), X, y, groups=groups).scores
        for groups in (None, subject)
    )
    assert plain.loc["r2", "lower"] > 0.7
    assert grouped.loc["r2", "estimate"] < 0


def test_selection_inside_the_folds_finds_no_skill_in_noise():
    rng = np.random.default_rng(0)
    model = make_pipeline(SelectKBest(f_regression, k=5), LinearRegression())
    assert (
        assess.cross_validate(model, rng.normal(size=(50, 500)), rng.normal(size=50)).scores.loc[
            "r2", "estimate"
        ]
        < 0
    )


def test_forward_folds_cannot_see_a_later_shift():
    time = pd.date_range("2024-01-01", periods=100)
    X = np.arange(100.0)[:, None]
    result = assess.cross_validate(KNeighborsRegressor(2), X, X[:, 0], time=time, cv=5).predictions
    assert result.index.min() == 50
    assert (result["prediction"] < result["actual"]).all()


@pytest.mark.parametrize("cuts", [[0], [-1, 1]])
def test_a_classifier_without_probabilities_gets_its_error_rate_and_auc(linear, cuts):
    X, y = linear[0], np.digitize(linear[1], cuts)
    train, test = np.arange(30), np.arange(30, 60)
    model = LinearSVC().fit(X[train], y[train])
    actual = y[test] if len(cuts) == 1 else np.eye(3)[y[test]]
    auc = roc_auc_score(actual, model.decision_function(X[test]))
    scores = assess.cross_validate(model, X, y, cv=[(train, test)]).scores["estimate"]
    assert scores.to_dict() == pytest.approx({"error": 1 - model.score(X[test], y[test]), "auc": auc})
    curve = assess.complexity_curve(model, X, y, "C", [1], metric="auc", cv=[(train, test)])
    assert curve["held_out"].item() == pytest.approx(auc)
    assert assess.permutation_importance(model, X[test], y[test], metric="auc").index[0] == "x0"


def test_a_fold_that_trains_on_one_class_predicts_that_class(linear):
    with pytest.warns(tenfold.TenfoldWarning, match="rare class"):
        result = assess.cross_validate(LogisticRegression(), linear[0], np.arange(60) == 3, cv=3)
    assert result.predictions.loc[3, "p_True"] == pytest.approx(0.5 / 41)


@pytest.mark.parametrize(("role", "fault"), [("groups", "both sides"), ("time", "later than")])
def test_splits_that_ignore_groups_or_time_are_named(linear, role, fault):
    splits = list(model_selection.KFold(3).split(linear[0]))
    with pytest.warns(tenfold.TenfoldWarning, match=fault):
        assess.cross_validate(LinearRegression(), *linear, cv=splits, **{role: np.arange(60) % 10})


def test_an_inner_search_is_given_the_groups(linear):
    search = model_selection.GridSearchCV(
        LinearRegression(), {"fit_intercept": [True]}, cv=model_selection.GroupKFold(2)
    )
    nested, plain = (
        assess.cross_validate(each, *linear, cv=2, groups=np.arange(60) // 5)
        for each in (search, LinearRegression())
    )
    assert_allclose(nested.scores, plain.scores)


def test_a_split_names_a_gap_among_the_classes():
    with pytest.raises(tenfold.InputError, match="gap"):
        assess.split(np.zeros((9, 1)), pd.Series(["a", None, "b"] * 3))


def test_one_column_can_be_named_without_a_list(linear):
    X = pd.DataFrame(linear[0]).add_prefix("part")
    model = LinearRegression().fit(X, linear[1])
    assert assess.permutation_importance(model, X, linear[1], columns="part1").index.tolist() == ["part1"]


def test_a_split_parts_all_rows_and_keeps_the_class_shares():
    y = np.repeat(["a", "b"], [80, 20])
    parts = assess.split(np.zeros((100, 1)), y)
    assert sorted(np.concatenate(parts)) == list(range(100))
    assert [(len(rows), np.sum(y[rows] == "b")) for rows in parts] == [(60, 12), (20, 4), (20, 4)]


def test_least_squares_has_the_textbook_variance_and_optimism(linear):
    X, n, d, sigma = linear[0], 60, 5, 2.0
    result = assess.bias_variance(
        LinearRegression(), X, truth=lambda X: X[:, 0], noise=sigma, repeats=1500, n_jobs=1
    )
    assert result.variance == pytest.approx(sigma**2 * d / n, rel=0.05)
    assert result.training_error == pytest.approx(sigma**2 * (1 - d / n), rel=0.015)
    assert result.error == pytest.approx(sigma**2 * (1 + d / n), rel=0.005)
    assert result.squared_bias < 0.001


def test_on_real_rows_bias_and_noise_stay_together(linear):
    result = assess.bias_variance(LinearRegression(), *linear, repeats=60)
    assert np.isnan([result.squared_bias, result.noise]).all()
    assert "cannot be separated" in result.note
    assert result.squared_bias_and_noise == pytest.approx(
        assess.cross_validate(LinearRegression(), *linear).scores.loc["rmse", "estimate"] ** 2, rel=0.1
    )


def test_repeats_in_a_bootstrap_sample_do_not_mislead_a_models_tuning():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 40))
    y = X[:, 0] + rng.normal(size=60)
    tuned, firm = (assess.bias_variance(tenfold.Ridge(alpha), X, y, repeats=20) for alpha in ("auto", 100))
    # Leaving out one copy of a repeated row would choose no penalty, and double the error.
    assert tuned.error < 1.3 * firm.error


def test_curves_show_overfitting_and_the_gain_from_rows(linear):
    curve = assess.complexity_curve(KNeighborsRegressor(), *linear, "n_neighbors", [1, 5, 40])
    assert curve["training"][1] == 0
    assert curve["held_out"].idxmin() == 5
    rows = assess.learning_curve(LinearRegression(), *linear, [0.15, 1])
    assert rows.index.tolist() == [7, 48]
    assert rows["held_out"].is_monotonic_decreasing
    assert rows["training"].is_monotonic_increasing


def test_importance_is_by_source_column_and_matches_theory():
    X, y = mixed_table(n=3000)
    model = tenfold.Ridge().fit(X[:1500], y[:1500])
    result = assess.permutation_importance(model, X[1500:], y[1500:], metric="r2")
    assert result.index[:3].tolist() == ["a", "b", "region"]
    assert result.loc["a", "importance"] == pytest.approx(
        2 * 1.5**2 / y.var(), abs=3 * result.loc["a", "std_error"]
    )
    assert abs(result.loc["day", "importance"]) < 0.002
    together = assess.permutation_importance(
        model, X[1500:], y[1500:], metric="r2", columns={"both": ["a", "b"]}
    )
    assert together.loc["both", "importance"] == pytest.approx(result["importance"][:2].sum(), rel=0.1)


def test_partial_dependence_equals_scikit_learns_and_takes_levels(linear):
    model = KNeighborsRegressor().fit(*linear)
    X = linear[0].round()
    assert_allclose(
        assess.partial_dependence(model, X, 0)["prediction"],
        inspection.partial_dependence(model, X, [0])["average"][0],
    )
    X, y = mixed_table(classes=2)
    levels = assess.partial_dependence(tenfold.LogisticRidge().fit(X, y), X, "region")
    assert levels["p_q"].idxmax() == "north"


def test_every_result_can_be_drawn_on_given_axes(linear):
    X, y = mixed_table(classes=2)
    model = tenfold.LogisticRidge(1).fit(X, y)
    chances = model.predict_proba(X)
    drawings = [
        (plots.roc, assess.roc(y, chances)),
        (plots.decisions, assess.roc(y, chances)),
        (plots.precision_recall, {"$a$": assess.precision_recall(y, chances)}),
        (plots.calibration, assess.calibration(y, chances)),
        (plots.confusion, assess.confusion(y, model.predict(X))),
        (plots.importance, assess.permutation_importance(model, X, y, repeats=1)),
        *(
            (plots.partial_dependence, assess.partial_dependence(model, X, name, points=4))
            for name in ("a", "region", "day")
        ),
        (plots.bias_variance, assess.bias_variance(LinearRegression(), *linear, repeats=10)),
        (plots.learning_curve, assess.learning_curve(LinearRegression(), *linear, [0.5, 1])),
    ]
    for plot, result in drawings:
        ax = Figure().add_subplot()
        assert plot(result, ax=ax) is ax
        ax.figure.draw_without_rendering()
        assert ax.has_data()
        assert ax.get_xlabel()


def test_a_complexity_curve_draws_every_value_in_order(linear):
    def drawn(model, name, values):
        curve = assess.complexity_curve(model, *linear, name, values, cv=2)
        return plots.complexity_curve(curve, ax=Figure().add_subplot())

    ax = drawn(DecisionTreeRegressor(), "max_depth", [1, 2, None])
    assert [text.get_text() for text in ax.get_xticklabels()] == ["1", "2", "None"]
    ax = drawn(tenfold.Ridge(), "alpha", [100, 0, 0.01])
    assert (ax.lines[0].get_xdata().tolist(), ax.get_xscale()) == ([0, 0.01, 100], "symlog")


def test_partial_dependence_of_many_classes_shows_those_that_move_and_says_so():
    frame = pd.DataFrame(np.outer([0, 1], np.arange(12)), pd.Index([0, 1], name="x")).add_prefix("p_")
    legend = plots.partial_dependence(frame, ax=Figure().add_subplot()).get_legend()
    assert (legend.get_title().get_text(), legend.get_texts()[-1].get_text()) == ("10 of 12", "11")


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_pruning_does_not_hide_a_trees_complexity_curve(linear, in_pipeline):
    tree = tenfold.DecisionTreeRegressor()
    model, name = (
        (make_pipeline(tree), "decisiontreeregressor__max_depth") if in_pipeline else (tree, "max_depth")
    )
    curve = assess.complexity_curve(model, *linear, name, [1, 3, 30])
    assert curve["training"].iloc[-1] < 1e-9 < curve["training"].iloc[1] < curve["training"].iloc[0]
    assert tree.ccp_alpha == "auto"


def test_tuning_does_not_hide_a_smoothers_complexity_curve():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (80, 1))
    y = np.sin(3 * X[:, 0]) + rng.normal(0, 0.3, 80)
    for model, name, values in [
        (tenfold.AdditiveRegression(), "max_df", [4, 30]),
        (tenfold.KernelRidge(tenfold.kernels.Gaussian(1.0)), "kernel__bandwidth", [1.0, 0.01]),
    ]:
        right, rough = assess.complexity_curve(model, X, y, name, values).itertuples()
        assert rough.training < 0.85 * right.training
        assert rough.held_out > 1.15 * right.held_out
