"""What every estimator promises. To put one under contract, list it in tests/subjects."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import check_estimator

import tenfold
from subjects import all_subjects
from support import mixed_table

SUBJECTS = all_subjects()
seeded = given(seed=st.integers(0, 10_000))
few = settings(max_examples=3)

# Random tables may be separable or have rare levels, and saying so is not a fault.
pytestmark = pytest.mark.filterwarnings("ignore::tenfold.TenfoldWarning")


def pytest_generate_tests(metafunc):
    if "subject" in metafunc.fixturenames:
        name = metafunc.function.__name__.removeprefix("test_")
        subjects = [subject for subject in SUBJECTS if name not in subject.exempt]
        if name.endswith("the_target"):
            subjects = [subject for subject in subjects if not is_classifier(subject.tuned)]
        if name.startswith("the_tuning_curve"):
            subjects = [subject for subject in subjects if subject.path]
        metafunc.parametrize("subject", subjects, ids=[subject.name for subject in subjects])


def table_for(subject, seed=0):
    X, y = mixed_table(seed, classes=(2 + seed % 2) if is_classifier(subject.tuned) else 0)
    if subject.ordered:
        return X, np.unique(y, return_inverse=True)[1]
    return X, np.exp(y / y.std()) if subject.positive else y


def outputs(model, X):
    for method in ("predict_proba", "decision_function", "predict"):
        if hasattr(model, method):
            return getattr(model, method)(X)
    raise AssertionError("the model cannot predict")


def fit_outputs(estimator, X, y, at=None, **options):
    return outputs(clone(estimator).fit(X, y, **options), X if at is None else at)


def assert_same(subject, actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=subject.tolerance * np.abs(expected).max())


def test_every_public_estimator_is_under_contract():
    public = [getattr(tenfold, name) for name in tenfold.__all__]
    estimators = {each for each in public if isinstance(each, type) and issubclass(each, BaseEstimator)}
    estimators.remove(tenfold.DerivedColumns)  # it predicts nothing, and has scikit-learn's checks of its own
    assert estimators == {type(subject.tuned) for subject in SUBJECTS}


def test_every_exemption_names_a_test_and_gives_a_reason():
    for each in SUBJECTS:
        assert all(f"test_{name}" in globals() and reason for name, reason in each.exempt.items())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks_pass(subject):
    results = check_estimator(subject.tuned, expected_failed_checks=subject.failing_checks, on_fail=None)
    failed = {each["check_name"]: repr(each["exception"]) for each in results if each["status"] == "failed"}
    assert failed == {}


def test_works_in_a_pipeline_and_a_grid_search(subject):
    X, y = table_for(subject)
    search = GridSearchCV(Pipeline([("model", subject.fixed)]), {}, cv=2, error_score="raise").fit(X, y)
    assert_same(subject, outputs(search, X), fit_outputs(subject.fixed, X, y))


@few
@seeded
def test_shifting_a_column(subject, seed):
    X, y = table_for(subject, seed)
    moved = X.assign(a=X["a"] + 1e9, b=X["b"] - 1e9)
    # Doubles near 1e9 are 1e-7 apart, which limits the filled mean and the intercept.
    assert_allclose(fit_outputs(subject.tuned, moved, y), fit_outputs(subject.tuned, X, y), rtol=0, atol=1e-5)


@few
@seeded
def test_scaling_a_column(subject, seed):
    X, y = table_for(subject, seed)
    scaled = X.assign(a=X["a"] * 1e9, b=X["b"] * 1e-9)
    assert_same(subject, fit_outputs(subject.tuned, scaled, y), fit_outputs(subject.tuned, X, y))


@few
@seeded
def test_shifting_the_target(subject, seed):
    X, y = table_for(subject, seed)
    moved = fit_outputs(subject.tuned, X, y + 1e9) - 1e9
    assert_allclose(moved, fit_outputs(subject.tuned, X, y), rtol=0, atol=1e-5)


@few
@seeded
def test_scaling_the_target(subject, seed):
    X, y = table_for(subject, seed)
    expected = fit_outputs(subject.tuned, X, y)
    for factor in (1e9, 1e-9):
        assert_same(subject, fit_outputs(subject.tuned, X, y * factor) / factor, expected)


@few
@seeded
def test_reordering_training_columns(subject, seed):
    X, y = table_for(subject, seed)
    assert_same(subject, fit_outputs(subject.fixed, X.iloc[:, ::-1], y), fit_outputs(subject.fixed, X, y))


@few
@seeded
def test_integer_weights_equal_repeated_rows(subject, seed):
    X, y = table_for(subject, seed)
    counts = np.random.default_rng(seed).integers(1, 4, len(y))
    rows = np.repeat(np.arange(len(y)), counts)
    weighted = fit_outputs(subject.fixed, X, y, sample_weight=counts)
    assert_same(subject, weighted, fit_outputs(subject.fixed, X.iloc[rows], y[rows], at=X))


@few
@seeded
def test_zero_weights_equal_dropped_rows(subject, seed):
    X, y = table_for(subject, seed)
    keep = (np.random.default_rng(seed).random(len(y)) < 0.9) & (X["region"] != "south").to_numpy()
    weighted = fit_outputs(subject.tuned, X, y, sample_weight=keep.astype(float))
    assert_same(subject, weighted, fit_outputs(subject.tuned, X[keep], y[keep], at=X))


def test_columns_are_matched_by_name(subject):
    X, y = table_for(subject)
    model = clone(subject.fixed).fit(X, y)
    assert_array_equal(outputs(model, X.iloc[:, ::-1].assign(extra="text")), outputs(model, X))
    with pytest.raises(tenfold.InputError, match='"region"'):
        model.predict(X.drop(columns="region"))


def test_a_row_alone_equals_the_row_in_a_batch(subject):
    X, y = table_for(subject, 1)
    model = clone(subject.fixed).fit(X, y)
    alone = np.concatenate([outputs(model, X.iloc[[row]]) for row in range(12)])
    assert_allclose(alone, outputs(model, X)[:12], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("seed", [0, 1])
def test_contributions_add_up_alone_and_after_saving(subject, seed, tmp_path):
    X, y = table_for(subject, seed)
    model, rows = clone(subject.tuned).fit(X, y), X[3:9]
    found, expected = model.contributions(rows), outputs(model, rows)
    assert list(found) == ["(base)", *X]
    assert found.index.equals(rows.index)
    if expected.ndim == 2:
        expected = expected[:, 1] if expected.shape[1] == 2 else expected.max(axis=1)
    assert_allclose(found.sum(axis=1), expected, atol=1e-9)
    tenfold.save(model, tmp_path / "model")
    assert_allclose(tenfold.load(tmp_path / "model").contributions(rows[2:3]), found[2:3], atol=1e-7)


def test_dicts_are_predicted_as_their_frame(subject):
    X, y = table_for(subject)
    model = clone(subject.tuned).fit(X, y)
    assert_allclose(outputs(model, X[:9].to_dict("records")), outputs(model, X[:9]))
    assert_allclose(outputs(model, X.iloc[0].to_dict()), outputs(model, X[:1]))


def test_any_number_of_threads(subject):
    X, y = table_for(subject, 1)
    results = []
    for n_jobs in (1, 2):
        threads = {"n_jobs": n_jobs} if "n_jobs" in subject.tuned.get_params() else {}
        results.append(fit_outputs(clone(subject.tuned).set_params(**threads), X, y))
    assert_allclose(*results, rtol=1e-10, atol=1e-12)


def test_polars_and_arrow_equal_pandas(subject):
    X, y = table_for(subject)
    expected = fit_outputs(subject.fixed, X, y)
    for frame in (pl.from_pandas(X), pa.Table.from_pandas(X)):
        assert_array_equal(fit_outputs(subject.fixed, frame, y), expected)


@pytest.mark.parametrize("seed", [0, 1])
def test_saving_and_pickling_change_nothing(subject, seed, tmp_path):
    X, y = table_for(subject, seed)
    model = clone(subject.tuned).fit(X, y)
    tenfold.save(model, tmp_path / "model.tenfold")
    for copy in (tenfold.load(tmp_path / "model.tenfold"), pickle.loads(pickle.dumps(model))):
        assert repr(copy) == repr(model)
        assert copy.summary() == model.summary()
        assert_array_equal(outputs(copy, X), outputs(model, X))
        assert_array_equal(copy.predict(X), model.predict(X))


def test_inputs_are_never_modified(subject):
    frame, y = table_for(subject)
    for X in (frame[["a", "b"]].to_numpy(copy=True), frame[["a", "b"]].fillna(0).to_numpy(copy=True)):
        arrays = (X, y.copy(), np.linspace(0.5, 2, len(y)))
        before = [array.copy() for array in arrays]
        clone(subject.tuned).fit(*arrays).predict(X)
        for array, original in zip(arrays, before, strict=True):
            assert_array_equal(array, original)


def test_an_unseen_level_gets_one_warning(subject):
    X, y = table_for(subject)
    model = clone(subject.fixed).fit(X, y)
    with pytest.warns(tenfold.TenfoldWarning, match='"west" in "region"') as caught:
        predictions = outputs(model, X.assign(region="west"))
    assert len(caught) == 1
    assert np.isfinite(predictions).all()


def test_infinity_is_an_error_that_names_the_column(subject):
    X, y = table_for(subject)
    X.loc[3, "b"] = np.inf
    with pytest.raises(tenfold.InputError, match='"b" has an infinite value in row 4'):
        clone(subject.fixed).fit(X, y)


def test_constant_and_empty_columns_are_harmless(subject):
    X, y = table_for(subject)
    X = X.assign(same=0.1, empty=np.nan, word="only")
    assert np.isfinite(fit_outputs(subject.tuned, X, y)).all()
    assert np.isfinite(fit_outputs(subject.tuned, X[["same", "empty", "word"]], y)).all()


@pytest.mark.parametrize("seed", [0, 1])
def test_the_tuning_curve_equals_refitting_at_each_setting(subject, seed):
    X, y = table_for(subject, seed)
    name, values = subject.path
    weights = np.random.default_rng(seed).integers(1, 4, len(y)).astype(float)
    splits = list(KFold(3, shuffle=True, random_state=0).split(X))
    tuned = clone(subject.fixed).set_params(**{name: values, "cv": splits}).fit(X, y, weights)
    curve = tuned.tuning_.set_index(name)["error"]
    if "rows_dropped" in set(tuned.findings_["kind"]):  # a row that the fit leaves out is not scored either
        weights = weights * X.notna().all(axis=1).to_numpy()
    for value in values:
        losses = np.empty(len(y))
        for train, test in splits:
            model = (
                clone(subject.fixed).set_params(**{name: value}).fit(X.iloc[train], y[train], weights[train])
            )
            predicted = outputs(model, X.iloc[test])
            if is_classifier(model):
                chance = predicted[np.arange(len(test)), pd.Index(model.classes_).get_indexer(y[test])]
                losses[test] = -np.log(np.maximum(chance, 1e-15))
            else:
                losses[test] = (y[test] - predicted) ** 2
        assert curve[value] == pytest.approx(np.average(losses, weights=weights), rel=1e-5)
