import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import LinearSVC

import tenfold
from support import finding, mixed_frame
from tenfold.estimator.family import MAX_ROWS_FOR_FOLDS, Shape
from tenfold.estimator.tuning import choose
from tenfold.findings import collecting
from tenfold.models.boosting.search import Job
from tenfold.resampling.folds import make_folds
from tenfold.study.compare.candidates import choose_candidates
from tenfold.study.compare.families import FAMILIES
from tenfold.study.compare.fitting import Fitter
from tenfold.study.options import Options
from tenfold.study.prepare.fold_rows import FoldRows
from tenfold.study.prepare.rows import prepare
from tenfold.study.prepare.splits import SplitPlan

QUICK = {"models": "ridge", "folds": 4}


class OneColumn(ClassifierMixin, BaseEstimator):
    def __init__(self, column):
        self.column = column

    def fit(self, X, y):
        self.slope_ = np.cov(X[:, self.column], y)[0, 1]
        return self

    def predict_proba(self, X):
        return expit(np.outer(self.slope_ * X[:, self.column], [-1, 1]))


class Broken(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        raise RuntimeError("no luck")


@pytest.mark.parametrize("classes", [0, 3])
def test_with_the_shared_choices_fixed_changing_held_out_rows_does_not_change_that_folds_model(
    classes, monkeypatch
):
    # All folds share boosting's rate and size, the network's steps, and the blend's weights, which only mix these fits.
    def first_option(settings, curve, rule, sample):
        return replace(choose(settings, curve, rule, sample), chosen=1)

    monkeypatch.setattr(Job, "_choose_rate", lambda *_: 0.1)
    monkeypatch.setattr("tenfold.models.boosting.search.choose", first_option)
    monkeypatch.setattr("tenfold.models.neural.estimators.choose", first_option)
    frame = mixed_frame(classes=classes)
    if classes:  # so that they have an order
        frame["y"] = pd.factorize(frame["y"])[0]
    options = Options("y", models=tuple(set(FAMILIES) - {"blend"}))
    with collecting():
        prepared = prepare(frame, "table", options)
        sample = prepared.sample
        train, test = split = make_folds(sample, 4, 0)[0]
        changed = frame.copy()
        changed.loc[test, ["a", "b", "region", "y"]] = [1e6, np.nan, "atlantis", frame["y"].iloc[0]]
        candidates, fitter = choose_candidates(Shape.of(sample, 2), options), Fitter(1, lambda *_: None, 0)
        fits = [
            fitter.cross_validate(
                candidates, SplitPlan(each, FoldRows(each.sample, [split]), True, None)
            ).values()
            for each in (prepared, prepare(changed, "table", options))
        ]
        assert len(fits[0]) >= len(FAMILIES) - 4
        for before, after in zip(*fits, strict=True):
            one, other = (each.fits[0].predict_rows(frame) for each in (before, after))
            assert_array_equal(one, other)
    assert len(train) + len(test) == len(frame)


def test_on_pure_noise_the_headline_claims_no_skill_though_the_winner_seems_to_have_some():
    # Each candidate sees another column, so the best of them leads by luck alone.
    models = {f"column {column}": OneColumn(column) for column in range(8)}
    winners, headlines, claims = [], [], 0
    for seed in range(50):
        frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(100, 8))).assign(y=np.arange(100) % 2)
        study = tenfold.fit(frame, "y", models=models, folds=2, metric="auc", seed=seed, jobs=1)
        winners.append(study.leaderboard["score"].iloc[0])
        headlines.append(study.assessment.loc["auc", "estimate"])
        claims += "no_skill" not in set(study.findings["kind"])
    assert 0.47 < np.mean(headlines) < 0.53
    assert np.mean(winners) > 0.56
    assert claims <= 2


def test_the_leaderboard_is_the_pooled_score_of_the_held_out_predictions():
    study = tenfold.fit(mixed_frame(), "y", **QUICK)
    held_out, board = study.held_out, study.leaderboard
    assert held_out["row"].tolist() == list(range(1, 121))
    assert set(held_out["fold"]) == {1, 2, 3, 4}
    assert board.index.tolist() == ["ridge", "baseline"]
    assert board["score"].iloc[0] == pytest.approx(
        np.sqrt(np.mean((held_out["actual"] - held_out["prediction"]) ** 2))
    )
    assert board["score"].iloc[0] <= study.assessment.loc["rmse", "estimate"]
    assert not board["tie"].any()


def test_near_equal_models_are_called_a_tie():
    study = tenfold.fit(
        mixed_frame(), "y", models={"one": tenfold.Ridge(1), "other": tenfold.Ridge(1.5)}, folds=4
    )
    assert study.leaderboard["tie"].tolist() == [False, True, False]


def test_results_do_not_depend_on_the_number_of_threads():
    frame = mixed_frame(n=1000)  # a tiny table would not use threads
    one, two = (tenfold.fit(frame, "y", models="ridge,forest", folds=3, jobs=jobs) for jobs in (1, 2))
    assert_frame_equal(one.leaderboard, two.leaderboard, check_exact=True)
    assert_frame_equal(one.held_out, two.held_out, check_exact=True)


def test_test_rows_change_the_headline_and_nothing_else():
    frame, test = mixed_frame(), mixed_frame(1, 60)
    study, other = (tenfold.fit(frame, "y", test=rows, **QUICK) for rows in (test, test.assign(y=-test["y"])))
    assert_frame_equal(study.leaderboard, other.leaderboard)
    with collecting():
        predicted = study.model.predict(test)
        assert_array_equal(predicted, other.model.predict(test))
    assert study.assessment.loc["rmse", "estimate"] == pytest.approx(
        np.sqrt(np.mean((test["y"] - predicted) ** 2))
    )


def test_the_saved_model_never_sees_the_rows_of_test_size():
    frame = mixed_frame()
    study = tenfold.fit(frame, "y", test_size=0.25, **QUICK)
    rest = frame[(study.held_out["fold"] != "test").to_numpy()]
    assert len(rest) == 90
    assert_allclose(study.models["ridge"].coef_, tenfold.Ridge().fit(rest.drop(columns="y"), rest["y"]).coef_)


def test_a_large_table_is_split_60_20_20():
    study = tenfold.fit(mixed_frame(n=MAX_ROWS_FOR_FOLDS + 5, classes=2), "y", models="ridge")
    assert study.held_out["fold"].value_counts().to_dict() == {
        "train": 12003,
        "validation": 4001,
        "test": 4001,
    }
    assert "16,004 rows" in study.model.summary()


def test_row_numbers_identifiers_and_rows_without_a_target_are_left_out_and_named():
    frame = mixed_frame().sort_values("y").assign(n=np.arange(1, 121), name=[f"p{i}" for i in range(120)])
    frame["year"] = 1900 + np.random.default_rng(0).permutation(120)
    frame.loc[[3, 7], "y"] = np.nan
    with pytest.warns(tenfold.TenfoldWarning, match="Left out 2 rows"):
        study = tenfold.fit(frame, "y", **QUICK)
    assert study.findings.query("kind == 'identifier'")["columns"].tolist() == [["n"], ["name"]]
    assert study.model.feature_names_in_.tolist() == ["a", "b", "region", "flag", "day", "year"]
    assert len(study.held_out) == 118


def test_drop_keep_and_categorical_change_the_features():
    frame = mixed_frame().assign(row=np.arange(120), code=np.arange(120) % 3 * 10)
    study = tenfold.fit(frame, "y", drop="b,day", keep=["row"], categorical="code", **QUICK)
    terms = set(study.models["ridge"].coefficients().index)
    assert {"row", "code[10]"} <= terms
    assert not {"b", "day"} & terms
    assert np.isfinite(study.model.predict(frame)).all()


def test_any_scikit_learn_estimator_can_compete_but_not_be_saved(tmp_path):
    frame = mixed_frame()
    models = {
        "ols": LinearRegression(),
        "near": KNeighborsRegressor(),
        "broken": Broken(),
        "wrong": LogisticRegression(),
    }
    with pytest.warns(tenfold.TenfoldWarning, match='"broken" failed.*RuntimeError: no luck'):
        study = tenfold.fit(frame, "y", models=models, folds=4)
    assert set(study.leaderboard.index) == {"baseline", "ols", "near"}
    assert "not a regressor" in finding(study, "model_skipped")["message"]
    assert study.winner == "ols"
    assert study.model.predict_interval(frame).shape == (120, 2)
    with pytest.raises(tenfold.ModelFileError, match="LinearRegression is not a tenfold estimator"):
        tenfold.save(study.model, tmp_path / "model.tenfold")


def test_a_classifier_without_probabilities_is_calibrated():
    study = tenfold.fit(mixed_frame(classes=2), "y", models={"svm": LinearSVC()}, drop="day", folds=3)
    assert study.winner == "svm"


def test_a_rare_class_gives_finite_scores_and_is_named():
    frame = pd.DataFrame({"x": np.arange(21) / 2, "y": ["a"] * 10 + ["b"] * 10 + ["c"]})
    with collecting():
        study = tenfold.fit(frame, "y", models="ridge,forest", folds=3)
    assert np.isfinite(study.assessment).all().all()
    assert '"c" (1 row)' in finding(study, "rare_class")["message"]
    assert study.model.predict_proba(frame).shape == (21, 3)


def test_the_four_files_agree_with_the_study(tmp_path):
    frame = mixed_frame(classes=3)
    study = tenfold.fit(frame, "y", out=tmp_path, **QUICK)
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["task"], results["rows"], results["metric"]) == ("classification", 120, "log_loss")
    assert [row["model"] for row in results["leaderboard"]] == study.leaderboard.index.tolist()
    assert results["assessment"] == study.assessment.to_dict("index")
    assert pd.read_csv(tmp_path / "held_out.csv").columns.tolist() == [
        "row",
        "fold",
        "actual",
        "prediction",
        "p_p",
        "p_q",
        "p_r",
    ]
    assert_array_equal(
        tenfold.load(tmp_path / "model.tenfold").predict_proba(frame), study.model.predict_proba(frame)
    )
    assert study.winner in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_job_that_cannot_fit_in_memory_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setattr("tenfold.runtime.machine.memory", lambda: 401e6)
    steps = []
    with pytest.raises(tenfold.InputError, match=r"needs at least 0\.\d GB.*has 0\.4 GB.*fewer --models"):
        tenfold.fit(mixed_frame(n=5000), "y", progress=lambda done, total: steps.append(done))
    assert steps == []


def test_a_job_with_memory_for_one_fit_at_a_time_says_so_and_gives_the_same_results(monkeypatch):
    frame, settings = mixed_frame(n=1000), {"models": "linear,ridge", "folds": 3, "jobs": 2}
    roomy = tenfold.fit(frame, "y", **settings)
    monkeypatch.setattr("tenfold.runtime.machine.memory", lambda: 410e6)
    tight = tenfold.fit(frame, "y", **settings)
    assert set(tight.findings["kind"]) - set(roomy.findings["kind"]) == {"memory"}
    pd.testing.assert_frame_equal(tight.leaderboard, roomy.leaderboard, check_exact=True)


def test_a_costly_default_is_listed_with_its_reason_and_naming_it_forces_it():
    digits = Shape(rows=5000, columns=663, numeric=663, terms=663, classes=10, fits=6, dependent=False)
    with collecting() as findings:
        chosen = [each.name for each in choose_candidates(digits, Options("y"))]
        named = [each.name for each in choose_candidates(digits, Options("y", models=("additive", "subset")))]
    assert chosen == ["baseline", "ridge", "kernel", "tree", "forest", "boosting", "neural", "blend"]
    assert named == ["baseline", "additive"]
    assert [each.message.split('"')[1] for each in findings] == ["linear", "lasso", "additive", "subset"]
