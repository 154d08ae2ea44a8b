"""Groups, time, weights, costs, metrics and the log scale, carried through the main job."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import tenfold
from support import command, finding, mixed_frame
from tenfold.findings import collecting

QUICK = {"models": "ridge", "folds": 4}


def subjects(seed=0):
    """Several rows for each subject, and a target that depends on the subject only."""
    rng, subject = np.random.default_rng(seed), np.arange(240) % 60
    frame = pd.DataFrame(
        rng.normal(size=(60, 4))[subject] + 0.01 * rng.normal(size=(240, 4)), columns=list("abcd")
    )
    return frame.assign(patient=[f"p{each}" for each in subject], y=rng.normal(size=60)[subject])


def line(n=400, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": x + noise * rng.normal(size=n)})


def test_repeated_subjects_show_skill_only_without_group():
    with collecting():
        plain = tenfold.fit(subjects(), "y", models="forest", folds=4)
    grouped = tenfold.fit(subjects(), "y", models="ridge,forest", folds=4, group="patient")
    assert plain.assessment.loc["r2", "lower"] > 0.5
    assert "--group" in finding(plain, "repeated_subjects")["message"]
    assert abs(grouped.assessment.loc["r2", "estimate"]) < 0.15
    assert "baseline" in finding(grouped, "no_skill")["message"]
    assert grouped.held_out.groupby(subjects()["patient"])["fold"].nunique().max() == 1
    assert "fold" in grouped.models["ridge"].tuning_.attrs["method"]


def test_time_orders_the_folds_and_the_test_part():
    frame = line().assign(
        when=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.random.default_rng(1).permutation(400), "D")
    )
    study = tenfold.fit(frame, "y", time="when", test_size=0.2, **QUICK)
    spans = (
        frame["when"].groupby(study.held_out["fold"]).agg(["min", "max"]).loc[["train", 1, 2, 3, 4, "test"]]
    )
    assert (spans["max"].to_numpy()[:-1] < spans["min"].to_numpy()[1:]).all()
    assert study.model.feature_names_in_.tolist() == ["x"]


@pytest.mark.parametrize(("role", "count"), [("time", 3), ("group", 2)])
def test_few_periods_or_groups_still_tune(role, count):
    study = tenfold.fit(line().assign(t=np.arange(400) % count), "y", **{role: "t"}, **QUICK)
    assert study.winner == "ridge"
    assert study.findings["message"].str.contains(f"all have one {role}").any()


@pytest.mark.parametrize("role", ["time", "group"])
def test_a_test_table_that_overlaps_the_training_rows_is_a_leak(role):
    frame = line().assign(t=np.arange(400) % 40)
    with pytest.warns(tenfold.TenfoldWarning, match="80 of the 80 test rows"):
        tenfold.fit(frame[:320], "y", test=frame[320:], **{role: "t"}, **QUICK)


def test_weights_reach_the_fit_and_the_scores():
    frame = line().assign(w=np.random.default_rng(1).integers(0, 4, 400))
    study = tenfold.fit(frame, "y", weights="w", **QUICK)
    held_out = study.held_out
    mse = np.average(
        (held_out["actual"] - held_out["prediction"]) ** 2, weights=frame["w"][held_out["row"] - 1]
    )
    assert study.leaderboard.loc["ridge", "score"] == pytest.approx(np.sqrt(mse))
    assert_allclose(
        study.models["ridge"].coef_, tenfold.Ridge().fit(frame[["x"]], frame["y"], frame["w"]).coef_
    )


def test_the_saved_model_applies_the_threshold_of_its_costs(tmp_path):
    frame = mixed_frame(classes=2)
    study = tenfold.fit(frame, "y", positive="p", cost="4:1", out=tmp_path, **QUICK)
    model = tenfold.load(tmp_path / "model.tenfold")
    chances = model.predict_proba(frame)
    assert_array_equal(model.predict(frame), np.where(chances[:, 0] >= 0.2, "p", "q"))
    assert_array_equal(chances, tenfold.fit(frame, "y", **QUICK).model.predict_proba(frame))
    wrong = study.held_out.query("actual != prediction")["actual"]
    assert study.assessment.loc["cost", "estimate"] == pytest.approx(
        wrong.map({"p": 4, "q": 1}).sum() / 120, rel=0.02
    )


def test_the_auc_counts_pairs_within_folds_and_keeps_usable_probabilities():
    frame = line(300)
    frame["y"] = np.random.default_rng(1).random(300) < expit(3 * frame["x"] - 2)
    study = tenfold.fit(frame, "y", metric="auc", **QUICK)
    folds = [rows for _, rows in study.held_out.groupby("fold")]
    areas = [roc_auc_score(rows["actual"].astype(bool), rows["p_True"]) for rows in folds]
    pairs = [rows["actual"].value_counts().prod() for rows in folds]
    assert study.leaderboard["score"].tolist() == pytest.approx([np.average(areas, weights=pairs), 0.5])
    assert study.assessment.loc["error", "estimate"] < 0.18


def test_a_log_target_predicts_means_even_with_one_wild_row():
    frame = line(2000, noise=0.8)
    frame["y"] = np.exp(frame["y"])
    frame.loc[5, "x"] = -12
    study = tenfold.fit(frame, "y", log_target=True, **QUICK)
    assert study.model.predict(pd.DataFrame({"x": [0.0]}))[0] == pytest.approx(np.exp(0.8**2 / 2), rel=0.1)
    assert "capped" in finding(study, "smearing")["message"]
    assert study.assessment.loc["rmse", "estimate"] < 1 < study.assessment.loc["rmse_original", "estimate"]


def test_a_rivals_disaster_is_not_charged_to_the_winner():
    frame = line()
    frame.loc[5, "x"] = -999
    with collecting():
        study = tenfold.fit(frame, "y", models="ridge,forest", folds=4)
    assert study.winner == "forest"
    assert study.leaderboard.loc["ridge", "score"] > 10
    assert study.assessment.loc["rmse", "upper"] < study.leaderboard.loc["baseline", "score"]
    assert "Row 6 causes" in finding(study, "dominant_rows")["message"]


def test_intervals_cover_and_are_wider_where_errors_are_larger():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=6000), "risk": rng.uniform(0.1, 2, 6000)})
    frame["y"] = frame["x"] + frame["risk"] * rng.normal(size=6000)
    model, new = tenfold.fit(frame[:1500], "y", **QUICK).model, frame[1500:]
    with pytest.warns(tenfold.TenfoldWarning, match="outside the training range"):
        lower, upper = model.predict_interval(new, level=0.9).T
    bands = (
        pd.DataFrame({"covered": new["y"].between(lower, upper), "width": upper - lower})
        .groupby(pd.qcut(new["risk"], 3))
        .mean()
    )
    assert bands["covered"].between(0.86, 0.94).all()
    assert bands["width"].iloc[2] > 2.5 * bands["width"].iloc[0]


def test_a_leak_is_named_loudly_and_kept_while_a_row_number_is_left_out():
    frame = mixed_frame().sort_values("y")
    frame = frame.assign(number=np.arange(120), tax=np.exp(frame["y"]))
    with pytest.warns(tenfold.TenfoldWarning, match='"tax" alone predicts'):
        study = tenfold.fit(frame, "y", **QUICK)
    assert study.findings["kind"][0] == "leak"
    assert finding(study, "leak")["columns"] == ["tax"]
    assert finding(study, "identifier")["columns"] == ["number"]
    assert "tax" in study.model.feature_names_in_


def test_duplicates_gaps_and_constants_are_findings():
    frame = mixed_frame().assign(same=1, sparse=np.where(np.arange(120) % 3, np.nan, np.arange(120) / 7))
    study = tenfold.fit(pd.concat([frame, frame[:7]]), "y", **QUICK)
    assert "7 rows repeat" in finding(study, "duplicates")["message"]
    assert finding(study, "many_gaps")["columns"] == ["sparse"]
    assert finding(study, "constant")["columns"] == ["same"]


def test_evaluate_sets_new_scores_beside_the_promised_ones(tmp_path):
    tenfold.fit(line(), "y", out=tmp_path, **QUICK)
    for noise, verdict in ((0.3, "as promised"), (1.0, "worse")):
        line(noise=noise, seed=1).to_csv(tmp_path / "new.csv", index=False)
        printed = command("evaluate", tmp_path / "model.tenfold", tmp_path / "new.csv").stdout
        assert next(row for row in printed.splitlines() if row.startswith("rmse")).strip().endswith(verdict)


def test_test_rows_that_would_mislead_are_named():
    with pytest.warns(tenfold.TenfoldWarning, match="400 of the 400 test rows are also training rows"):
        tenfold.fit(line(), "y", test=line(), **QUICK)
    with pytest.warns(tenfold.TenfoldWarning, match="only 4 test rows"):
        tenfold.fit(line(), "y", test_size=0.01, **QUICK)


def test_repeats_are_called_copies_only_beyond_chance():
    coarse = pd.DataFrame(np.random.default_rng(0).integers(3, size=(120, 3)), columns=["a", "b", "y"])
    assert "duplicates" not in set(tenfold.fit(coarse, "y", **QUICK).findings["kind"])
    twice = pd.concat([line(60).assign(g=range(60))] * 2)
    assert "60 rows repeat" in finding(tenfold.fit(twice, "y", group="g", **QUICK), "duplicates")["message"]


def test_intervals_from_a_few_groups_or_times_are_flagged():
    frame = line().assign(t=np.arange(400) % 3, many=np.arange(400) % 5)
    assert "only 3 groups" in finding(tenfold.fit(frame, "y", group="t", **QUICK), "few_units")["message"]
    assert "few_units" not in set(tenfold.fit(frame, "y", group="many", **QUICK).findings["kind"])


def test_one_scored_time_has_no_interval_and_is_not_called_unskilled(tmp_path):
    frame = line().assign(year=2020 + np.arange(400) % 2)
    study = tenfold.fit(frame, "y", time="year", **QUICK)
    assert study.assessment["lower"].isna().all()
    assert "no intervals" in finding(study, "few_units")["message"]
    assert "no_skill" not in set(study.findings["kind"])
    tenfold.save(study.model, tmp_path / "model")
    frame.assign(year=2022).to_csv(tmp_path / "new.csv", index=False)
    assert "only 1 stretch of time" in command("evaluate", tmp_path / "model", tmp_path / "new.csv").stderr


def test_times_in_words_are_refused_with_a_remedy():
    with pytest.raises(tenfold.InputError, match=r'"spring" in row 1\. Write the times as numbers'):
        tenfold.fit(line().assign(t=["spring", "autumn"] * 200), "y", time="t")


@pytest.mark.parametrize("keyword", ["target", "group", "time", "weights"])
def test_values_in_place_of_a_name_are_refused_as_such(keyword):
    with pytest.raises(tenfold.InputError, match=f"{keyword}= takes the name of one column"):
        tenfold.fit(line(), **{"target": "y", keyword: line()["y"]})


@pytest.mark.parametrize("models", [tenfold.Ridge(), ["tree", tenfold.Ridge()]])
def test_an_estimator_given_as_models_is_told_to_go_in_a_dict(models):
    with pytest.raises(tenfold.InputError, match="a dict such as"):
        tenfold.fit(mixed_frame(), "y", models=models)


def test_a_model_needs_no_base_class():
    class Zero:
        def get_params(self, deep=True):
            return {}

        def set_params(self):
            return self

        def fit(self, X, y):
            return self

        def predict(self, X):
            return np.zeros(len(X))

    assert "zero" in tenfold.fit(mixed_frame(), "y", models={"zero": Zero()}, folds=2).leaderboard.index


def test_a_dominant_row_with_a_count_is_named_once():
    frame = line().assign(n=1)
    frame.loc[5, ["y", "n"]] = 400, 3
    with collecting():
        study = tenfold.fit(frame, "y", counts="n", models="ridge")
    assert "Row 6 causes" in finding(study, "dominant_rows")["message"]
