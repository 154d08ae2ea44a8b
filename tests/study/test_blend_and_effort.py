"""The blend in the main job, the correction for all that is chosen with it, and the efforts."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1

import tenfold
from tenfold.estimator.base import record_of
from tenfold.models.neural.training import Training
from tenfold.resampling.scores import HeldOut
from tenfold.solvers.blend import learn_mixture
from tenfold.study.assess.correction import corrected_losses
from tenfold.study.compare.ranking import Ranking

pytestmark = pytest.mark.filterwarnings("ignore::tenfold.TenfoldWarning")


def friedman(n, seed=0):
    X, y = make_friedman1(n, 6, noise=1, random_state=seed)
    return pd.DataFrame(X, columns=list("abcdef")).assign(y=y)


def test_the_default_run_blends_and_says_what_the_others_give_up(tmp_path):
    steps = []
    study = tenfold.fit(
        friedman(400), "y", out=tmp_path, progress=lambda done, total: steps.append(done / total)
    )
    assert {"boosting", "neural", "blend"} <= set(study.leaderboard.index) == set(study.models)
    assert study.winner == "blend"
    assert study.assessment.loc["rmse", "estimate"] > study.leaderboard.loc["blend", "score"]
    weights, new = study.model.estimator.weights_, friedman(2000, 1)
    mean = sum(weight * study.models[name].predict(new) for name, weight in weights.items())
    assert_allclose(tenfold.load(tmp_path / "model.tenfold").predict(new), np.maximum(mean, 0))
    assert (
        json.loads((tmp_path / "results.json").read_text())["blend_weights"] == weights[weights > 0].to_dict()
    )
    report = (tmp_path / "report.html").read_text()
    assert all(text in report for text in ("The blend is", "best single model", "best readable model"))
    assert steps[-1] == 1
    assert 0 <= np.diff(steps).min() <= np.diff(steps).max() < 0.15


def test_quick_runs_fewer_models_and_threads_change_nothing():
    one, two = (tenfold.fit(friedman(300), "y", effort="quick", jobs=jobs) for jobs in (1, 2))
    assert set(one.leaderboard.index) == {"baseline", "linear", "ridge", "boosting", "blend"}
    pd.testing.assert_frame_equal(one.assessment, two.assessment, check_exact=True)
    assert_array_equal(one.model.predict(friedman(50, 1)), two.model.predict(friedman(50, 1)))
    with pytest.raises(tenfold.InputError, match="--effort"):
        tenfold.fit(friedman(300), "y", effort="all")


def test_the_blend_runs_only_if_it_is_named_and_needs_members():
    assert "blend" not in tenfold.fit(friedman(100), "y", models="ridge,tree").leaderboard.index
    assert "blend" in tenfold.fit(friedman(100), "y", models="ridge,tree,blend").leaderboard.index
    with pytest.raises(tenfold.InputError, match="name some beside it"):
        tenfold.fit(friedman(100), "y", models="blend")


def test_the_correction_takes_back_what_the_weights_gained_by_luck():
    def luck_and_corrected(rng):
        y, members = rng.normal(size=100), list(rng.normal(0, 0.3, (30, 100)))
        held_out = HeldOut(y, np.ones(100), np.arange(100) % 5, np.arange(100))

        def choose(counts):
            return {"blend": learn_mixture(members, y, counts).weights @ members}

        predictions = {"baseline": np.zeros(100), **choose(np.ones(100))}
        ranking = Ranking.of(held_out, "rmse", predictions, 0)
        found = [
            corrected_losses(ranking, predictions, ["rmse"], each)["rmse"].loss for each in (None, choose)
        ]
        return np.array(found) / np.mean(y**2)

    only_the_winner, everything = np.mean(
        [luck_and_corrected(np.random.default_rng(seed)) for seed in range(10)], axis=0
    )
    assert only_the_winner < 0.97
    assert 0.99 < everything < 1.06  # no blend of noise can beat 1


@pytest.mark.parametrize("classes", [False, True])
def test_on_pure_noise_the_blend_claims_no_skill(classes):
    for seed in range(3):
        frame = friedman(150, seed).assign(y=np.random.default_rng(seed).normal(size=150))
        study = tenfold.fit(frame.assign(y=frame["y"] > 0) if classes else frame, "y", effort="quick")
        assert "no_skill" in set(study.findings["kind"])


def test_a_member_that_diverges_becomes_a_finding(monkeypatch):
    def diverge(self, steps):
        raise tenfold.TenfoldError("The network's training diverged.")

    monkeypatch.setattr(Training, "after", diverge)
    study = tenfold.fit(friedman(100), "y", models="ridge,neural,tree,blend", folds=3)
    assert set(study.leaderboard.index) == {"baseline", "ridge", "tree", "blend"}
    assert "diverged" in study.findings.set_index("kind").loc["model_failed", "message"]


def test_rows_in_time_get_one_fit_to_them_all_and_subjects_a_second_score():
    study = tenfold.fit(friedman(300).assign(day=np.arange(300)), "y", time="day", effort="quick")
    assert len(record_of(study.models["boosting"]).members) == 1
    rng, animal = np.random.default_rng(0), np.repeat(np.arange(25), 12)
    frame = friedman(300).assign(animal=[f"a{each}" for each in animal], age=rng.normal(size=25)[animal])
    study = tenfold.fit(frame.assign(y=frame["y"] + 8 * rng.normal(size=25)[animal]), "y", effort="quick")
    assert study.winner == "blend"
    assert study.new_subjects.loc["rmse", "estimate"] > 2 * study.assessment.loc["rmse", "estimate"]
