"""A study shows only right tests, and its candidates still predict from every row."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tenfold
from support import real_table
from tenfold import LinearRegression

pytestmark = pytest.mark.filterwarnings("ignore::tenfold.TenfoldWarning")


def table(n=600):
    rng = np.random.default_rng(0)
    z, group = rng.normal(size=n), rng.permutation(n) % 120
    level = rng.normal(size=120)[group]
    frame = pd.DataFrame({"t": z + level + rng.normal(size=n), "z": z, "firm": [f"f{g}" for g in group]})
    return frame.assign(y=2 * z + 2 * level + rng.normal(size=n))


def run(frame, tmp_path, **options):
    study = tenfold.fit(frame, "y", models=["linear"], folds=3, **options)
    study.report(tmp_path / "report.html")
    return study, (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("gaps", [False, True])
def test_tests_come_from_complete_rows_and_every_level(gaps, tmp_path):
    frame = table()
    if gaps:
        frame = frame.drop(columns="firm").assign(z=frame["z"].mask(frame.index % 5 == 0))
    X, y = frame.drop(columns="y"), frame["y"]
    study, report = run(frame, tmp_path)
    expected = LinearRegression().fit(X, y, groups=frame.get("firm")).coefficients().loc["t"]
    assert_allclose(study.models["linear"].coefficients().loc["t"], expected)
    assert "second fit" in report
    assert "leaving one column out" in report
    if gaps:
        assert_allclose(study.model.predict(X), LinearRegression(missing="fill").fit(X, y).predict(X))
    else:
        assert {"firm[(other)]", "firm: mean"} <= set(study.model.estimator.coefficients().index)
    assert "p_value" not in str(study.model.summary()).replace("f_p_value", "")


def test_a_run_with_groups_shows_cluster_errors(tmp_path):
    frame = table()
    study, report = run(frame, tmp_path, group="firm")
    expected = LinearRegression("t + z").fit(frame, frame["y"], groups=frame["firm"])
    assert_allclose(study.models["linear"].coefficients(), expected.coefficients())
    assert "independent groups" in report


def test_a_run_in_time_shows_no_tests(tmp_path):
    study, report = run(table().drop(columns="firm").assign(day=np.arange(600)), tmp_path, time="day")
    assert list(study.models["linear"].coefficients()) == ["estimate"]
    assert "leaving one column out" not in report
    assert "errors may be correlated" in report


def test_a_run_with_weights_shows_sandwich_errors(tmp_path):
    frame = table().drop(columns="firm").assign(w=np.random.default_rng(1).lognormal(size=600))
    expected = LinearRegression("t + z", covariance="HC3").fit(frame, frame["y"], frame["w"])
    assert_allclose(
        run(frame, tmp_path, weights="w")[0].models["linear"].coefficients(), expected.coefficients()
    )


def test_repeated_subjects_are_the_clusters_of_the_tests(tmp_path):
    frame = real_table("ratings.csv").rename(columns={"eval": "y"})
    study, report = run(frame, tmp_path)
    X = frame[study.model.feature_names_in_]
    expected = LinearRegression().fit(X, frame["y"], groups=frame["prof"])
    assert_allclose(study.models["linear"].coefficients(), expected.coefficients())
    assert "independent groups" in report
    assert "independent rows" not in report
    assert_allclose(study.model.predict(X), LinearRegression().fit(X, frame["y"]).predict(X))
    assert study.held_out.groupby(frame["prof"])["fold"].nunique().max() > 1
