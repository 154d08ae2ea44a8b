"""What boosting promises: no leak, exact constraints, sums that keep the signal, and a size that it chooses itself."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss, r2_score

import tenfold
from support import mixed_table
from tenfold import GradientBoostingClassifier, GradientBoostingRegressor, InputError
from tenfold.data.sample import to_sample
from tenfold.estimator.base import fit_sample, record_of
from tenfold.store.records import validate

growths = pytest.mark.parametrize("growth", ["symmetric", "best_first"])
X, Y = make_friedman1(1000, 6, noise=1, random_state=0)
NEW, TRUTH = make_friedman1(5000, 6, noise=1, random_state=1)


def test_with_no_arguments_it_beats_a_forest_and_shows_its_search():
    model = GradientBoostingRegressor().fit(X, Y)
    assert model.score(NEW, TRUTH) > max(0.92, tenfold.RandomForestRegressor(100).fit(X, Y).score(NEW, TRUTH))
    chosen = model.tuning_[model.tuning_["chosen"]].iloc[0]
    assert (chosen["n_estimators"], chosen["error"]) == (model.n_estimators_, model.tuning_["error"].min())
    assert model.feature_importances_.argmin() == 5
    assert "mean of 5 fits" in model.summary()
    tenfold.plots.tuning_curve(model, ax=Figure().subplots()).figure.draw_without_rendering()


@growths
@pytest.mark.parametrize("classes", [0, 2, 5])
def test_threads_give_the_same_model_bit_for_bit(growth, classes):
    rows, y = mixed_table(n=13_000)
    y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y
    kind = GradientBoostingClassifier if classes else GradientBoostingRegressor
    fits = [kind(4, growth=growth, subsample=0.7, max_features=0.7, n_jobs=n).fit(rows, y) for n in (1, 2, 3)]
    for fit in fits[1:]:
        assert_array_equal(*(getattr(each, "predict_proba", each.predict)(rows) for each in (fit, fits[0])))


@growths
def test_held_out_rows_are_followed_as_the_saved_trees_predict_them(growth):
    rows, y = mixed_table(n=400)
    rows["town"] = np.random.default_rng(0).integers(40, size=400).astype(str)
    train, test = np.arange(300), np.arange(300, 400)
    model = GradientBoostingRegressor([20], growth=growth, cv=[(train, test)]).fit(rows, y)
    alone = GradientBoostingRegressor(20, growth=growth).fit(rows[:300], y[:300])
    assert model.tuning_["error"][0] == pytest.approx(np.mean((alone.predict(rows[300:]) - y[300:]) ** 2))


@growths
@pytest.mark.parametrize("loss", ["squared", "quantile", "poisson", "classes"])
def test_a_constraint_holds_exactly_for_every_input(growth, loss):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(500, 3)), columns=["up", "down", "free"])
    y = np.exp(np.sin(3 * rows["up"]) + (rows["up"] - rows["down"] * rows["free"]) / 3)
    rows = rows.mask(rng.random((500, 3)) < 0.1)
    settings = {"growth": growth, "monotonic_cst": {"up": 1, "down": -1}, "learning_rate": 0.3, "cv": 2}
    if loss == "classes":
        predict = GradientBoostingClassifier(**settings).fit(rows, y > 1).decision_function
    else:
        predict = GradientBoostingRegressor(loss=loss, derived_columns=True, **settings).fit(rows, y).predict
    grid, base = np.linspace(-4, 4, 100), rows.loc[np.repeat(np.arange(100), 100)]
    rises = np.diff(predict(base.assign(up=np.tile(grid, 100))).reshape(100, 100))
    falls = np.diff(predict(base.assign(down=np.tile(grid, 100))).reshape(100, 100))
    assert rises.min() >= 0 >= falls.max()
    assert rises.max() > 0


@growths
def test_extreme_weights_and_targets_keep_the_signal(growth):
    model = GradientBoostingRegressor(60, growth=growth, min_samples_leaf=1)
    plain = clone(model).fit(X, Y).predict(NEW)
    assert_allclose(clone(model).fit(X, Y, np.full(1000, 1e-9)).predict(NEW), plain, atol=1e-4)
    assert r2_score(plain, clone(model).fit(X, Y + 1e12).predict(NEW) - 1e12) > 0.97
    assert clone(model).fit(X, Y, np.full(1000, 1e9)).score(NEW, TRUTH) > 0.85
    assert clone(model).fit(X, Y, np.where(np.arange(1000) % 2, 1e9, 1e-9)).score(NEW, TRUTH) > 0.8


@growths
@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_a_wild_row_does_not_move_a_robust_fit(growth, loss):
    model = GradientBoostingRegressor(100, growth=growth, loss=loss, min_samples_leaf=10)
    assert model.fit(X, np.append(1e12, Y[1:])).score(NEW, TRUTH) > 0.85


def test_beside_a_wild_row_the_other_rows_are_still_split():
    rows, y = np.column_stack([np.arange(1000) == 0, X]), np.append(1e12, Y[1:])
    settings = {"learning_rate": 1, "growth": "best_first", "min_samples_leaf": 1, "l2_regularization": 0}
    assert GradientBoostingRegressor(5, **settings).fit(rows, y).score(rows[1:], y[1:]) > 0.9


@pytest.mark.parametrize("level", [0.2, 0.8])
def test_a_quantile_has_its_share_of_fresh_rows_below_it(level):
    model = GradientBoostingRegressor(loss="quantile", quantile=level, max_depth=4, growth="symmetric")
    model.fit(
        *make_friedman1(3000, 6, noise=1, random_state=0)
    )  # fewer rows would leave the share in doubt by 0.03
    assert np.mean(model.predict(NEW) > TRUTH) == pytest.approx(level, abs=0.03)


@pytest.mark.filterwarnings("ignore:Levels unseen")
@growths
def test_noise_and_unique_labels_give_no_skill(growth):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=3000), "label": np.arange(3000).astype(str)})
    rows["town"], y = rng.integers(300, size=3000).astype(str), rng.random(3000) < 0.5
    model = GradientBoostingClassifier(growth=growth).fit(rows[:1000], y[:1000])
    assert model.tuning_["error"].min() > 0.68
    assert log_loss(y[1000:], model.predict_proba(rows[1000:])) < 0.7


def test_thousands_of_levels_and_gaps_are_learnt():
    rng = np.random.default_rng(0)
    town, gap = rng.integers(1000, size=12_000), rng.random(12_000) < 0.3
    rows = pd.DataFrame({"town": town.astype(str), "x": np.where(gap, np.nan, rng.normal(size=12_000))})
    # A level's mean of ten rows also holds their gaps and noise, which bounds R² at about 0.9.
    y = rng.normal(size=1000)[town] + 2 * gap + rng.normal(0, 0.3, 12_000)
    assert (
        GradientBoostingRegressor(100).fit(rows[:10_000], y[:10_000]).score(rows[10_000:], y[10_000:]) > 0.87
    )


def test_groups_and_time_decide_the_size():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 10)
    rows = (
        pd.DataFrame(rng.normal(size=(60, 3))[groups]).assign(subject=groups.astype(str)).rename(columns=str)
    )
    y = rng.normal(size=60)[groups]
    model = GradientBoostingRegressor(max_depth=4)
    assert clone(model).fit(rows, y).tuning_["error"].min() < 0.1 * y.var()
    assert clone(model).fit(rows, y, groups=groups).tuning_["error"].min() > 0.8 * y.var()
    timed = fit_sample(model, replace(to_sample(rows, y, classify=False), times=np.arange(600.0)))
    assert timed.tuning_["error"].min() > 0.5 * y.var()
    assert len(record_of(timed).members) == 1


@growths
def test_many_classes_are_told_apart(growth):
    rng = np.random.default_rng(0)
    y = rng.integers(40, size=3000)
    rows = 3 * rng.normal(size=(40, 6))[y] + rng.normal(size=(3000, 6))
    model = GradientBoostingClassifier(100, growth=growth).fit(rows[:2000], y[:2000])
    assert model.score(rows[2000:], y[2000:]) > 0.8


def test_derived_columns_find_a_difference_and_count_for_their_sources():
    rng = np.random.default_rng(0)
    rows = rng.uniform(-2, 2, (2500, 3))
    y = np.sin(2 * (rows[:, 0] - rows[:, 1]))
    plain, derived = (
        GradientBoostingRegressor(derived_columns=each).fit(rows[:500], y[:500]) for each in (False, True)
    )
    assert plain.score(rows[500:], y[500:]) < 0.93 < 0.95 < derived.score(rows[500:], y[500:])
    assert derived.feature_importances_[:2].min() > 0.4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_estimators": 0}, "n_estimators"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"growth": "wide"}, "growth"),
        ({"growth": "symmetric", "max_depth": 30}, "at most 12"),
        ({"max_leaf_nodes": 1}, "max_leaf_nodes"),
        ({"subsample": 1.5}, "subsample"),
        ({"max_features": 7}, "max_features"),
        ({"l2_regularization": -1}, "l2_regularization"),
        ({"max_bins": 256}, "max_bins"),
        ({"loss": "hinge"}, "loss"),
        ({"quantile": 0.9}, 'needs loss="quantile"'),
        ({"loss": "poisson"}, "negative in .* row"),
        ({"monotonic_cst": {"regoin": 1}}, 'no column. Did you mean "region"'),
        ({"monotonic_cst": {"region": 1}}, "a category"),
        ({"monotonic_cst": {"a": 2}}, "got 2"),
        ({"monotonic_cst": [1]}, "a sign for each"),
    ],
)
def test_a_setting_that_makes_no_sense_is_named(settings, message):
    rows, y = mixed_table()
    with pytest.raises(InputError, match=message):
        GradientBoostingRegressor(**settings).fit(rows, y - y.mean())


@growths
def test_every_node_keeps_its_weight(growth):
    trees = record_of(GradientBoostingRegressor(5, growth=growth, subsample=0.5).fit(X, Y)).members[0].trees
    assert_allclose(trees.weights.sum(axis=1), 1, rtol=1e-6)


def test_a_record_with_an_index_out_of_range_is_refused():
    rows, y = mixed_table()
    model = GradientBoostingRegressor(5, growth="symmetric").fit(rows, y)
    member = record_of(model).members[0]
    trees, inputs = member.trees, member.inputs
    for damaged in (
        replace(member, trees=replace(trees, columns=trees.columns + len(inputs))),
        replace(member, trees=replace(trees, columns=-1 - trees.columns)),
        replace(trees, values=trees.values[:, :, :4].copy()),
        replace(trees, parted=np.full(trees.columns.shape, 9, dtype=np.uint16)),
        replace(inputs, starts=inputs.starts + 1),
    ):
        with pytest.raises(tenfold.ModelFileError):
            validate(damaged)
    with pytest.raises(tenfold.ModelFileError):
        replace(inputs, categories=inputs.categories + 1).check_schema(
            to_sample(rows, y, classify=False).table.schema
        )


def test_a_series_of_signs_is_read_by_name_and_a_set_is_refused():
    rows = pd.DataFrame(X[:, 3:5] * [1, -1], columns=["a", "b"])
    signs = {"b": -1, "a": 1}
    fits = [GradientBoostingRegressor(10, monotonic_cst=each) for each in (signs, pd.Series(signs))]
    assert_array_equal(*(each.fit(rows, Y).predict(rows) for each in fits))
    with pytest.raises(InputError, match="monotonic_cst"):
        GradientBoostingRegressor(10, monotonic_cst={1, -1}).fit(rows, Y)


def test_a_fold_without_a_count_does_not_sink_the_mean_of_the_poisson_fits():
    counts = 1.0 * (np.arange(200) == 4)
    predictions = GradientBoostingRegressor(loss="poisson").fit(X[:200], counts).predict(NEW)
    assert counts.mean() / 3 < predictions.mean() < counts.mean() * 3


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("scales", [(1, 1e-200), (1e-200, 1), (1e200, 1e200)])
def test_derived_columns_take_numbers_of_any_size(scales):
    rows, y = X[:100, :2] * scales, X[:100, :2] @ [2, 1]
    assert GradientBoostingRegressor(derived_columns=True).fit(rows, y).score(rows, y) > 0.9


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_largest_numbers_are_parted_at_any_depth():
    y = np.tile([-1.0, 1.0], 30)
    rows = y[:, None] * np.finfo(float).max
    assert GradientBoostingRegressor(30, max_depth=10**30).fit(rows, y).score(rows, y) > 0.99
