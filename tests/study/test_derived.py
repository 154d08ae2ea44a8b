"""Dates, prose and many levels in the main job."""

import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tenfold
from tenfold.models.features.plan import survey
from tenfold.study.compare.fitting import Fitter
from tenfold.study.compare.stages import line_up
from tenfold.study.options import Options
from tenfold.study.prepare.fold_rows import FoldRows
from tenfold.study.prepare.rows import prepare
from tenfold.study.prepare.splits import plan_splits
from texts import reviews, rides, titles

pytestmark = pytest.mark.filterwarnings("ignore::tenfold.TenfoldWarning")


def said(study, kind):
    return " ".join(study.findings.query("kind == @kind")["message"])


def rmse(model, table, target):
    return np.sqrt(np.mean(np.square(model.predict(table) - table[target])))


def saved_bytes(model, folder):
    tenfold.save(model, folder / "model.tenfold")
    with zipfile.ZipFile(folder / "model.tenfold") as archive:
        return b"".join(map(archive.read, archive.namelist()))


@pytest.fixture(scope="module")
def prose():
    return tenfold.fit(reviews()[0][:300], "mood", effort="quick")


@pytest.fixture(scope="module")
def jobs():
    return tenfold.fit(titles(), "pay", effort="quick")


@pytest.fixture(scope="module")
def hours():
    return tenfold.fit(rides(), "count", folds=3)


def test_a_table_of_prose_alone_is_classified(prose):
    new = reviews()[0][300:]
    assert np.mean(prose.model.predict(new) == new["mood"]) > 0.95
    assert '"text"' in said(prose, "derived")
    assert list(prose.model.feature_names_in_) == ["text"]


def test_a_script_without_spaces_is_classified(tmp_path):
    table, moods, _ = reviews(joiner="", letters="天地玄黄宇宙洪荒日月盈昃辰宿列张寒来暑往秋收冬藏", length=2)
    study = tenfold.fit(table[:300], "mood", models="ridge")
    assert np.mean(study.model.predict(table[300:]) == table["mood"][300:]) > 0.9
    study.report(tmp_path / "report.html")
    assert all(word in (tmp_path / "report.html").read_text() for word in moods.ravel())
    assert "text = " not in (tmp_path / "report.html").read_text()  # an explained row shows no prose


def test_three_classes_each_get_a_score():
    table, moods, _ = reviews()
    table["mood"] = table["mood"].mask(table["text"].str.contains(moods[0, 0]), "cross")
    model = tenfold.fit(table[:300], "mood", models="ridge", folds=3).model
    assert np.mean(model.predict(table[300:]) == table["mood"][300:]) > 0.95


def test_an_unseen_title_is_predicted_by_its_spelling(jobs):
    high, low = jobs.model.predict(pd.DataFrame({"title": ["SENIOR astronaut", "Jr. astronaut"]}))
    assert high > 1
    assert low < -1


def test_every_family_learns_the_hour_and_speaks_of_the_users_columns(hours):
    new = rides(seed=1)
    assert rmse(hours.model, new, "count") < 0.8
    assert "hour and weekday" in said(hours, "derived")
    assert "day of the month" in said(hours, "not_derived")
    for name, model in hours.models.items():
        assert list(model.feature_names_in_) == ["at", "wind"]
        assert name == "baseline" or rmse(model, new, "count") < 0.65 * new["count"].std(), name
    assert hours.models["forest"].feature_importances_[0] > 0.9
    assert list(hours.models["forest"].importance(rides(), rides()["count"]).index) == ["at", "wind"]


def test_a_time_of_day_and_the_days_between_dates_are_found():
    rng, table = np.random.default_rng(0), rides(500)
    wait, minutes = rng.integers(10, size=500), rng.integers(1440, size=500)
    table = pd.DataFrame({"ordered": table["at"].dt.normalize()})
    table["sent"] = table["ordered"] + pd.to_timedelta(wait, "D")
    table["call"] = [f"{each // 60}:{each % 60:02}" for each in minutes]
    table["y"] = wait + 4 * np.cos(minutes / 1440 * 2 * np.pi) + rng.normal(size=500) / 4
    study = tenfold.fit(table[:400], "y", models="tree,additive", folds=5)
    assert rmse(study.model, table[400:], "y") < 0.5
    with pytest.raises(
        tenfold.InputError, match='"call" held times of day in training, but row 1 has "soon"'
    ):
        study.model.predict(table[:1].assign(call="soon"))


@pytest.mark.parametrize("column", ["label", "text", "at"])
def test_random_labels_prose_and_times_give_no_skill(column):
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"label": rng.integers(300, size=1500).astype(str), "y": rng.normal(size=1500)})
    table = table.assign(text=reviews(1500)[0]["text"], at=rides(1500)["at"])
    study = tenfold.fit(table[[column, "y"]], "y", effort="quick")
    assert study.assessment.loc["r2", "estimate"] < 0.005
    assert "since they improved" not in said(study, "derived")


def test_prose_that_does_not_help_is_not_needed_to_predict():
    table = rides(300).assign(text=reviews(300)[0]["text"], y=lambda each: each["wind"] + each["count"] / 9)
    study = tenfold.fit(table[["wind", "text", "y"]], "y", models="ridge")
    assert 'Left out "text"' in said(study, "not_derived")
    assert len(study.model.predict(table[["wind"]])) == 300
    assert "--keep" in said(
        tenfold.fit(table[["wind", "text", "y"]], "y", models="ridge", keep="text"), "derived"
    )


def test_changing_a_folds_held_out_rows_does_not_change_its_model():
    table = titles(600).assign(text=reviews(600)[0]["text"], at=rides(600)["at"])
    plan = plan_splits(prepare(table, "the table", Options("pay", ("ridge", "tree"), folds=3)))
    base, offers = survey(plan.sample.table, [""])
    held = plan.splits[0][1]

    def first_fits(sample):
        rows = FoldRows.of(sample, plan.splits, base.taking(*offers), 0, 1)
        found = Fitter(1, lambda *_: None, 0).cross_validate(
            line_up(plan).candidates, replace(plan, rows=rows)
        )
        return [each.fits[0].predict_rows(table) for each in found.values()]

    values, y = plan.sample.table.values.copy(), plan.sample.y.copy()
    values[held], y[held] = values[held[0]], 99
    changed = replace(plan.sample, table=replace(plan.sample.table, values=values), y=y)
    np.testing.assert_array_equal(first_fits(plan.sample), first_fits(changed))


@pytest.mark.parametrize(
    ("study", "table"), [("prose", reviews()[0]), ("jobs", titles(seed=1)), ("hours", rides())]
)
def test_one_row_is_predicted_as_in_a_batch_before_and_after_saving(request, tmp_path, study, table):
    model, table = request.getfixturevalue(study).model, table[-6:]
    tenfold.save(model, tmp_path / "model.tenfold")
    method = "predict_proba" if study == "prose" else "predict_interval"
    together = getattr(model, method)(table)
    for each in (model, tenfold.load(tmp_path / "model.tenfold")):
        apart = [getattr(each, method)(table[row : row + 1])[0] for row in range(6)]
        np.testing.assert_allclose(apart, together, rtol=1e-9)


def test_the_command_predicts_prose_without_scikit_learn(prose, tmp_path):
    tenfold.save(prose.model, tmp_path / "model.tenfold")
    (rows := reviews()[0][300:]).to_csv(tmp_path / "rows.csv", index=False)
    code = "import atexit, sys, tenfold.cli as c; atexit.register(lambda: print('sklearn' in sys.modules)); c.main()"
    command = [sys.executable, "-c", code, "predict", "model.tenfold", "rows.csv", "--out", "out.csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split()[-1] == "False"
    assert "unseen" not in done.stderr
    assert list(pd.read_csv(tmp_path / "out.csv")["prediction"]) == list(prose.model.predict(rows))


def test_a_model_file_holds_no_rare_word_run_or_level(prose, jobs, tmp_path):
    table, moods, secrets = reviews()
    held = saved_bytes(prose.model, tmp_path)
    assert moods[0, 0].encode() in held
    assert not any(secret.encode() in held for secret in secrets)
    runs = prose.model.winner.estimator.fitted.derivation.parts[0].runs.terms.to_pylist()
    spaced = " " + table["text"][:300] + " "
    assert min(spaced.str.contains(run, regex=False).sum() for run in runs) == 5

    held, sizes = saved_bytes(jobs.model, tmp_path), titles()["title"].value_counts()
    assert {title for title in sizes.index if title.encode() in held} == set(sizes.index[sizes >= 5])


def test_one_row_that_counts_many_cases_is_still_rare(tmp_path):
    table = titles(500).assign(cases=7)
    held = saved_bytes(tenfold.fit(table, "pay", models="ridge", counts="cases", folds=3).model, tmp_path)
    sizes = table["title"].value_counts()
    assert not any(title.encode() in held for title in sizes.index[sizes < 5])


def test_empty_and_huge_texts_and_distant_dates_are_predicted(prose, hours):
    happy = reviews()[1][1, 0]
    texts = pd.DataFrame(
        {"text": ["", None, " \t", "\0\ud800", f"{happy} " * 150_000, "x" * 10**6]}, dtype=object
    )
    assert np.isfinite(prose.model.predict_proba(texts)).all()
    assert prose.model.predict(texts)[4] == "happy"
    far = pd.DataFrame({"at": pd.to_datetime(["1900-01-03 18:00", "2200-01-01 03:00", None]), "wind": 0})
    with pytest.warns(tenfold.TenfoldWarning, match='range of "at"|no gaps in "at"'):
        assert np.isfinite(hours.model.predict(far)).all()


def test_the_report_shows_time_its_patterns_and_the_words(prose, tmp_path):
    series = tenfold.fit(rides().sort_values("at"), "count", time="at", models="tree")
    assert list(series.model.feature_names_in_) == ["wind", "at"]
    for study, wanted in [
        (series, ["along time", "Daily pattern", "Weekly pattern"]),
        (prose, reviews()[1].ravel()),
    ]:
        study.report(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text()
        assert "could not be drawn" not in page
        assert all(each in page for each in wanted)


def shifts(n=400):
    rng = np.random.default_rng(0)
    hour = rng.integers(24, size=n)
    start = [f"{each}:{minute}" for each, minute in zip(hour, rng.choice(["00", "30"], n), strict=True)]
    load = 3 * np.sin(2 * np.pi * hour / 24) + rng.normal(size=n)
    return pd.DataFrame({"start": start, "wind": rng.normal(size=n), "load": load})


def test_prose_is_tried_again_once_the_calendar_has_explained_the_noise():
    texts, table = reviews()[0], rides(400)
    daily = 6 * np.sin(2 * np.pi * table["at"].dt.hour / 24)
    count = daily + 2 * (texts["mood"] == "happy") + table.pop("wind") / 2
    study = tenfold.fit(table.assign(text=texts["text"], count=count), "count", models="ridge", folds=3)
    assert '"text"' in said(study, "derived")
    assert '"text"' not in said(study, "not_derived")


def test_a_calendar_of_the_index_is_read_from_the_index_of_new_rows():
    table = rides().drop_duplicates("at").set_index("at").sort_index()
    table["count"] += np.sin(np.arange(len(table)) / 20)  # neighbours are alike, so the rows are a series
    study = tenfold.fit(table, "count", models="tree", folds=3)
    assert '"at"' in said(study, "derived")
    assert np.array_equal(study.model.predict(table), study.model.predict(table.reset_index()))


def test_prose_is_still_prose_when_its_rows_count_several_cases():
    study = tenfold.fit(reviews()[0].assign(cases=6), "mood", counts="cases", models="ridge", folds=3)
    assert 'words, runs of characters and length of "text"' in said(study, "derived")


def test_a_formula_can_name_a_time_of_day_whose_hour_is_derived():
    models = {"own": tenfold.LinearRegression(formula="wind + start"), "ridge": tenfold.Ridge()}
    study = tenfold.fit(shifts(), "load", models=models, folds=3)
    assert '"start"' in said(study, "derived")
    assert "own" in study.leaderboard.index


def test_a_time_of_day_is_no_subject_and_has_no_false_gaps_in_a_file(tmp_path):
    study = tenfold.fit(shifts(), "load", models="ridge", folds=3, out=tmp_path)
    assert study.new_subjects is None
    shifts().to_csv(tmp_path / "new.csv", index=False)
    command = [sys.executable, "-m", "tenfold", "predict", tmp_path / "model.tenfold", tmp_path / "new.csv"]
    assert "gaps" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_a_step_that_pools_a_column_twice_is_damaged(jobs):
    step = jobs.model.winner.estimator.fitted.derivation
    with pytest.raises(tenfold.ModelFileError, match="pooled once"):
        replace(step, pooled=step.pooled * 2).check()


def test_levels_that_only_the_folds_find_rare_trouble_no_model():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"firm": (rng.permutation(550) % 110).astype(str), "x": rng.normal(size=550)})
    study = tenfold.fit(
        table.assign(y=table["x"] + rng.normal(size=550)), "y", models="boosting,neural", folds=2
    )
    assert set(study.leaderboard.index) == {"baseline", "boosting", "neural"}
    assert study.assessment.loc["r2", "estimate"] > 0.3
