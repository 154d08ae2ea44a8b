import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import tenfold
from support import mixed_table, ozone, real_table, reference, saheart
from tenfold import RandomForestClassifier, RandomForestRegressor
from tenfold.data.sample import to_sample
from tenfold.models.trees.growing import TreePlan
from tenfold.predictors.trees.ensemble import Ensemble


def forest_for(classes, *args, **settings):
    return (RandomForestClassifier if classes else RandomForestRegressor)(*args, **settings)


def test_the_regressor_is_as_accurate_as_scikit_learns():
    X, y = make_friedman1(1000, noise=1, random_state=0)
    peer = ensemble.RandomForestRegressor(100, max_features=3, min_samples_split=4, oob_score=True)
    expected = np.mean((peer.set_params(random_state=0).fit(X, y).oob_prediction_ - y) ** 2)
    assert RandomForestRegressor(100).fit(X, y).oob_error_ == pytest.approx(expected, rel=0.06)


def test_the_classifier_is_as_accurate_as_scikit_learns():
    X, y = make_classification(1500, 12, n_informative=6, n_classes=4, random_state=0)
    expected = 1 - ensemble.RandomForestClassifier(100, oob_score=True, random_state=0).fit(X, y).oob_score_
    assert RandomForestClassifier(100).fit(X, y).oob_error_ == pytest.approx(expected, abs=0.02)


def spam():
    table = real_table("spam.csv")
    return table.drop(columns="spam"), table["spam"]


def ames():
    """As ranger was given it: gaps in numbers filled with the median."""
    table = real_table("ames.csv")
    table = table.fillna(table.median(numeric_only=True))
    return table.drop(columns=["Id", "SalePrice"]), np.log(table["SalePrice"])


@pytest.mark.parametrize(
    ("name", "read"),
    [("ozone", ozone), ("ozone_bagging", ozone), ("saheart", saheart), ("spam", spam), ("ames_third", ames)],
)
def test_the_out_of_bag_error_is_as_good_as_rangers(name, read):
    ranger, (X, y) = reference("forests")[name], read()
    settings = {"max_features": ranger["mtry"], "min_samples_split": ranger["min_node_size"] + 1}
    classes = ranger["metric"] == "misclassification rate"
    errors = [forest_for(classes, random_state=seed, **settings).fit(X, y).oob_error_ for seed in range(3)]
    # Three standard errors of the difference between a mean of 3 seeds and one of 10.
    assert np.mean(errors) <= ranger["oob_mean"] + 3 * ranger["oob_sd"] * np.sqrt(1 / 3 + 1 / 10)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_out_of_bag_predictions_are_the_mean_of_the_trees_that_did_not_draw_the_row(classes):
    X, y = mixed_table(n=700, classes=classes)
    sample = to_sample(X, y, classify=classes > 0)
    trees, bits, _ = TreePlan(30, 2, None, 6, 1, True, 255, 0).grow(sample, 1)
    left_out = np.unpackbits(bits, axis=1, count=700, bitorder="little")
    assert 1 - left_out.mean() == pytest.approx(0.632, abs=0.01)
    each = np.array([Ensemble.of([trees.tree(k)], classes).predict(sample.table, 1) for k in range(30)])
    expected = np.einsum("tr,tr...->r...", left_out / left_out.sum(axis=0), each)
    model = forest_for(classes, 30, max_features=2, min_samples_split=6).fit(X, y)
    assert_allclose(model.oob_prediction_, expected, atol=1e-12)
    assert_allclose(model.predict_proba(X) if classes else model.predict(X), each.mean(axis=0), atol=1e-12)


def test_a_large_batch_equals_its_rows_in_small_batches():
    X, y = mixed_table(n=20_000)
    model = RandomForestRegressor(20).fit(X[:500], y[:500])
    parts = [model.predict(X[start : start + 2000]) for start in range(0, len(X), 2000)]
    assert_array_equal(model.predict(X), np.concatenate(parts))
    assert model.predict(X[:0]).shape == (0,)


def test_rows_never_out_of_bag_are_nan_and_left_out_of_the_error():
    x = np.arange(20.0)
    model = RandomForestRegressor(3).fit(x[:, None], 100 + x)
    assert 0 < np.isnan(model.oob_prediction_).sum() < 20
    assert np.nanmin(model.oob_prediction_) >= 100
    assert model.oob_error_ == pytest.approx(np.nanmean((model.oob_prediction_ - 100 - x) ** 2))
    assert list(model.findings_["kind"]) == ["never_out_of_bag"]


def test_rows_of_no_weight_keep_their_places_out_of_bag():
    X, y = mixed_table(classes=3)
    weights = np.arange(len(y)) % 3
    model = RandomForestClassifier(50).fit(X, y, weights)
    assert_array_equal(np.isnan(model.oob_prediction_).all(axis=1), weights == 0)
    wrong = model.classes_[model.oob_prediction_.argmax(axis=1)] != y
    assert model.oob_error_ == pytest.approx(np.average(wrong, weights=weights))


def test_without_a_bootstrap_there_is_nothing_out_of_bag():
    model = RandomForestRegressor(2, bootstrap=False).fit(*mixed_table())
    assert not hasattr(model, "oob_error_")
    assert not hasattr(model, "oob_prediction_")


@pytest.mark.parametrize("weight", [1 / 300, 1e-200])
def test_tiny_equal_weights_give_the_forest_of_no_weights(weight):
    X, y = mixed_table(n=300)
    model = RandomForestRegressor(20, min_samples_leaf=2)
    assert_allclose(model.fit(X, y, np.full(300, weight)).predict(X), model.fit(X, y).predict(X), atol=1e-12)


def test_a_column_of_random_levels_does_not_leak_into_the_out_of_bag_error():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"level": rng.integers(0, 200, 600).astype(str)}), rng.normal(size=600)
    assert RandomForestRegressor(60).fit(X, y).oob_error_ > y.var()


@pytest.mark.parametrize("classes", [0, 2, 5])
def test_threads_change_no_bit_and_the_seed_does(classes, tmp_path):
    X, y = mixed_table(n=900, classes=classes)
    files = []
    for n_jobs, seed in [(1, 0), (2, 0), (5, 0), (1, 1)]:
        model = forest_for(classes, 60, n_jobs=n_jobs, random_state=seed).fit(X, y)
        tenfold.save(model.set_params(n_jobs=1, random_state=0), tmp_path / "model")
        files.append((tmp_path / "model").read_bytes())
    assert files[0] == files[1] == files[2] != files[3]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [("sqrt", 10), ("log2", 6), (0.29, 29), (0.001, 1), (1, 1), (1.0, 100), (None, 100)],
)
def test_max_features_has_scikit_learns_meanings(setting, expected):
    model = RandomForestRegressor(1, max_features=setting).fit(np.eye(100), np.arange(100))
    assert model.max_features_ == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", 0),
        *[("max_features", value) for value in (0, 6, 1.5, "half", True)],
        ("max_depth", 0),
        ("min_samples_split", 1),
        ("min_samples_leaf", 0.5),
        ("max_bins", 1),
        ("bootstrap", "yes"),
        ("calibrate", 1),
        ("random_state", -1),
        ("n_jobs", 0),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(tenfold.InputError, match=name):
        RandomForestClassifier(**{name: value}).fit(*mixed_table(classes=2))


def test_calibration_gives_no_class_a_chance_of_zero_and_keeps_a_sure_forest_sure():
    x, y = np.arange(90.0)[:, None], np.arange(90) // 30
    assert RandomForestClassifier(50).fit(x, y).predict_proba(x).min() == 0
    probabilities = RandomForestClassifier(50, calibrate=True).fit(x, y).predict_proba(x)
    assert probabilities.min() > 1e-6
    assert_allclose(probabilities.sum(axis=1), 1)
    assert log_loss(y, probabilities) < 0.05


def test_with_groups_calibration_is_not_fooled_by_repeated_subjects():
    rng = np.random.default_rng(0)
    traits, y, groups = rng.normal(size=(400, 4)), rng.integers(0, 2, 400), np.repeat(np.arange(100), 5)
    model = RandomForestClassifier(60, calibrate=True)
    fooled = log_loss(y[100:], model.fit(traits[groups], y[groups]).predict_proba(traits[100:]))
    honest = log_loss(
        y[100:], model.fit(traits[groups], y[groups], groups=groups).predict_proba(traits[100:])
    )
    assert honest < np.log(2) + 0.03 < fooled


def test_calibration_beats_the_baseline_where_raw_votes_do_not():
    table = real_table("womenlf.csv")
    X, y = table.drop(columns="partic"), table["partic"]
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    raw, calibrated = (
        log_loss(y, cross_val_predict(model, X, y, cv=folds, method="predict_proba"))
        for model in (RandomForestClassifier(200), RandomForestClassifier(200, calibrate=True))
    )
    assert calibrated < 0.9 < 0.95 < raw


def test_a_second_process_compiles_nothing():
    script = """
import numpy as np, tenfold, tenfold.runtime.jit
tenfold.runtime.jit.on_compile(lambda: print("compiling"))
X = np.random.default_rng(0).normal(size=(50, 3))
tenfold.RandomForestRegressor(2).fit(X, X[:, 0]).predict(np.asfortranarray(X))
tenfold.RandomForestClassifier(2).fit(X, np.arange(50) % 3, np.arange(50)).predict(X[:1])
"""
    RandomForestRegressor(2).fit(*mixed_table())
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, check=True)
    assert done.stdout == b""


def test_with_groups_the_out_of_bag_error_and_limits_are_those_of_new_groups(tmp_path):
    def animals(count, rng):
        groups = np.repeat(np.arange(count), 10)
        X = np.column_stack([rng.normal(size=(count, 2))[groups], rng.normal(size=len(groups))])
        return X, X[:, 2] + 2 * rng.normal(size=count)[groups] + rng.normal(0, 0.3, len(groups)), groups

    rng = np.random.default_rng(0)
    (X, y, groups), (new, truth, _) = animals(120, rng), animals(600, rng)
    forest = RandomForestRegressor(60).fit(X, y, groups=groups)
    assert forest.oob_error_ == pytest.approx(np.mean((forest.predict(new) - truth) ** 2), rel=0.25)
    assert RandomForestRegressor(60).fit(X, y).oob_error_ < 0.3 * forest.oob_error_
    lower, upper = forest.predict_interval(new, 0.9).T
    assert 0.85 < np.mean((lower <= truth) & (truth <= upper)) < 0.96
    tenfold.save(forest, tmp_path / "forest.tenfold")
    curve = tenfold.load(tmp_path / "forest.tenfold").oob_curve(X, y)
    assert curve["error"].iloc[-1] == pytest.approx(forest.oob_error_)
