"""A saved model at work: dicts, reasons, drift, and verdicts for programs."""

import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier
from typer.testing import CliRunner

import tenfold
from simulations.drift import faults, fitted, rows
from tenfold import plots
from tenfold.cli.commands import app
from texts import reviews, rides

pytestmark = pytest.mark.filterwarnings("ignore::tenfold.TenfoldWarning")
HOSTILE = "=<b>$x$\x1b[2J"


def shops(n, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"size": rng.lognormal(size=n), HOSTILE: rng.choice(["@a", "b"], n), "idle": rng.normal(size=n)}
    )
    return table.assign(y=np.log(table["size"]) + 3 * (table[HOSTILE] == "b") + rng.normal(size=n) / 3)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("in_use") / "model.tenfold"
    tenfold.save(tenfold.fit(shops(600), "y", effort="quick").model, path)
    return path


def run(saved, verb, table, *flags):
    table.to_csv(saved.parent / "rows.csv", index=False)
    return CliRunner().invoke(app, [verb, str(saved), str(saved.parent / "rows.csv"), *flags])


def shifted(model, table):
    found = model.drift(table)
    return found["reason"][found["verdict"] == "shifted"].to_dict()


def test_dicts_are_predicted_from_many_threads_as_in_a_batch(saved):
    table = shops(200, 1)
    table.loc[::9, "size"], table.loc[::7, HOSTILE] = np.nan, "new"
    records, model = json.loads(table.to_json(orient="records", double_precision=15)), tenfold.load(saved)
    with ThreadPoolExecutor(8) as pool:
        apart = np.concatenate(list(pool.map(model.predict, records)))
    assert_allclose(apart, model.predict(table), rtol=1e-9)
    assert_allclose(model.predict_interval(records), model.predict_interval(table), rtol=1e-9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"size": "big"}, '"size" held numbers in training, but row 2 has "big"'),
        ({"size": [1.0]}, 'key "size" must hold a number or None, but row 2 has the list'),
        ({"size": float("inf")}, '"size" has an infinite value in row 2'),
        ({HOSTILE: 3}, "must hold text or None, but row 2 has the int"),
        ({"size": ..., "Size": 1}, 'Row 2 lacks the key "size". Did you mean "Size"'),
    ],
)
def test_a_faulty_dict_gets_an_error_that_names_the_key(saved, changes, message):
    good = {"size": 1.0, HOSTILE: "b", "idle": 0}
    bad = {key: cell for key, cell in (good | changes).items() if cell is not ...}
    with pytest.raises(tenfold.InputError, match=message):
        tenfold.load(saved).predict([good, bad])


def test_dates_and_prose_are_taken_from_dicts_and_explained_as_the_users_columns():
    table = rides(500).assign(text=reviews(500)[0]["text"])
    table["count"] += 6 * (reviews(500)[0]["mood"] == "happy")
    model = tenfold.fit(table, "count", models="ridge", folds=3).model
    record = table.iloc[0].to_dict() | {"at": table["at"][0].isoformat()}
    assert_allclose(model.predict(record), model.predict(table[:1]))
    sizes = model.contributions(table).abs().mean()
    assert list(sizes.index) == ["(base)", "at", "wind", "text"]
    assert min(sizes["at"], sizes["text"]) > 10 * sizes["wind"]
    later = rides(500, 1).assign(
        text=reviews(500)[0]["text"], at=lambda each: each["at"] + pd.Timedelta(days=364)
    )
    assert not shifted(model, later)
    assert (
        "shorter"
        in shifted(model, later.assign(text=later["text"].str[: len("a word")] + later.index.astype(str)))[
            "text"
        ]
    )
    assert "before" in shifted(model, later.assign(at=pd.Timestamp(0)))["at"]


def test_predict_gives_reasons_as_text_without_scikit_learn(saved):
    (table := shops(30, 1)).to_csv(saved.parent / "few.csv", index=False)
    report = "atexit.register(lambda: print('sklearn' in sys.modules, file=sys.stderr))"
    code = f"import atexit, sys, tenfold.cli; {report}; tenfold.cli.main()"
    command = [sys.executable, "-c", code, "predict", saved, saved.parent / "few.csv", "--explain", "4"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr.split()[-1] == "False"
    found, parts = pd.read_csv(io.StringIO(done.stdout)), tenfold.load(saved).contributions(table).iloc[:, 1:]
    assert list(found["reason_1"].str.removeprefix("'")) == list(parts.abs().idxmax(axis=1))
    assert f"'{HOSTILE}" in set(found["reason_1"])
    assert_allclose(found["contribution_1"].abs(), parts.abs().max(axis=1))
    assert found["reason_4"].isna().all()


def test_figures_of_contributions(saved):
    table = shops(200, 1)
    parts = tenfold.load(saved).contributions(table)
    ax = plots.waterfall(parts.iloc[0], table.iloc[0], most=2)
    assert_allclose(sum(bar.get_width() for bar in ax.patches), parts.iloc[0, 1:].sum())
    ax.figure.canvas.draw()
    assert plots.contributions(parts, table).get_yticklabels()[-1].get_text() == "idle"


def test_drift_catches_each_fault_and_passes_clean_files():
    rng = np.random.default_rng(0)
    model = fitted(rng, 1000, 8, "ridge")
    for size in (100, 500, 100_000):
        assert set(model.drift(rows(rng, size, 8))["verdict"]) == {"stable"}
    words = {
        "a frozen column": "frozen",
        "a new level": "new levels",
        "a changed unit": "unit",
        "shifted predictions": "risen",
    }
    for fault, row, table in faults(rng, rows(rng, 500, 8), model):
        assert words.get(fault, fault) in shifted(model, table)[row], (fault, row)


def test_a_small_shift_is_no_alarm_however_many_rows_show_it(saved):
    table = shops(200_000, 1)
    assert not shifted(tenfold.load(saved), table.assign(idle=table["idle"] + 0.05))


def test_drift_allows_for_time_and_for_the_seasons_that_training_had():
    rng, day = np.random.default_rng(0), np.arange(1300)
    table = pd.DataFrame({"day": day, "heat": np.sin(day / 58) + rng.normal(size=1300) / 3})
    table["y"] = table["heat"] + day / 300 + rng.normal(size=1300) / 3
    model = tenfold.fit(table[:1200], "y", time="day", models="linear").model
    assert "moved on" in model.drift(table[1200:]).loc["day", "reason"]
    assert not shifted(model, table[1200:])
    assert "heat" in shifted(model, table[1200:].assign(heat=lambda each: 30 * each["heat"] + 50))


def diary(n, start=0):
    rng, row = np.random.default_rng(start), start + np.arange(n)
    table = pd.DataFrame(
        {
            "signed": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 365, n), "D"),
            "year": 2010 + row // 100,
            "member": rng.random(n) < 0.4,
            "wait": pd.to_timedelta(rng.integers(0, 9000, n), "s"),
            "(prediction)": rng.normal(size=n),
        }
    )
    return table.assign(y=table["member"] + table["wait"].dt.seconds / 3000 + rng.normal(size=n))


@pytest.fixture(scope="module")
def of_diary():
    return tenfold.fit(diary(600), "y", models="linear", folds=3).model


def test_drift_catches_a_frozen_date_and_lets_a_year_move_on(of_diary):
    later = diary(500, 600)
    assert not shifted(of_diary, later)
    assert not shifted(of_diary, later.assign(year=2016))
    assert "unit" in shifted(of_diary, later.assign(year=20160))["year"]
    for day in ("2020-06-01", "2021-06-01"):
        assert "frozen" in shifted(of_diary, later.assign(signed=pd.Timestamp(day)))["signed"]


def test_drift_speaks_of_booleans_as_such(of_diary):
    later = diary(500, 600)
    assert shifted(of_diary, later.assign(member=True))["member"] == "frozen: every row has True"
    assert "True has 90%" in shifted(of_diary, later.assign(member=later.index >= 50))["member"]


def test_a_column_named_like_a_row_or_column_of_the_result_keeps_its_own(of_diary):
    found = of_diary.drift(diary(500, 600).assign(**{"(prediction)": 0.1}))
    assert list(found.loc["(prediction)", "verdict"]) == ["shifted", "stable"]
    X = shops(50).rename(columns={"idle": "(base)"})
    model = tenfold.LinearRegression(formula="`(base)`").fit(X, X["y"])
    assert_allclose(model.contributions(X).sum(axis=1), model.predict(X))


def test_a_time_that_the_file_may_lack_is_not_frozen_for_that():
    table = shops(300).assign(day=pd.date_range("2020-01-01", periods=300))
    table["y"] += np.arange(300) / 50
    model = tenfold.fit(table, "y", time="day", models="linear").model
    assert model.winner.horizon.optional
    assert "day" not in shifted(model, shops(100, 1))


@pytest.mark.parametrize("text", ["PT1H30M", "1:30:00", "0 days 01:30:00"])
def test_a_dict_may_have_a_duration_as_text(of_diary, text):
    row = diary(1).iloc[0].to_dict()
    assert of_diary.predict(row | {"wait": text}) == of_diary.predict(row | {"wait": pd.Timedelta("90min")})


@pytest.mark.parametrize(
    "changes",
    [{"wait": "5400"}, {"wait": "P1M"}, {"member": 2}, {"member": 0.5}, {"year": np.complex128(1j)}],
)
def test_a_dict_is_refused_a_value_that_would_be_misread(of_diary, changes):
    with pytest.raises(tenfold.InputError, match=f'"{next(iter(changes))}"'):
        of_diary.predict(diary(1).iloc[0].to_dict() | changes)


def test_an_empty_field_is_a_gap_and_an_empty_list_has_no_predictions(saved):
    model, row = tenfold.load(saved), {HOSTILE: "b", "idle": 0}
    assert model.predict(row | {"size": ""}) == model.predict(row | {"size": None})
    assert model.predict([]).shape == (0,)


def test_drift_takes_a_row_as_often_as_its_count_says(tmp_path):
    table = shops(300).assign(n=lambda each: np.where(each["idle"] > 0, 8, 1))
    model = tenfold.fit(table, "y", counts="n", models="linear", folds=3).model
    assert not shifted(model, table)
    assert "idle" in shifted(model, table.drop(columns="n"))
    tenfold.save(model, tmp_path / "model.tenfold")
    assert run(tmp_path / "model.tenfold", "drift", table, "--strict").exit_code == 0
    with pytest.raises(tenfold.InputError, match='counts in "n"'):
        model.drift(table.assign(n=-1))


def test_new_gaps_are_caught_among_rows_in_groups():
    model = tenfold.fit(shops(600).assign(g=np.arange(600) // 20), "y", group="g", models="linear").model
    later = shops(500, 1)
    later.loc[::10, "size"] = np.nan
    assert "new gaps" in shifted(model, later)["size"]


def test_a_month_that_starts_again_is_no_earlier_time():
    days = pd.date_range("2020-07-01", periods=320)
    table = shops(320).assign(year=days.year, month=days.month, day=days.day)
    table["y"] += np.random.default_rng(1).normal(size=320).cumsum()  # so that the study finds the time
    model = tenfold.fit(table[:180], "y", models="linear").model
    assert model.winner.clock.form == "parts"
    assert "month" in model.feature_names_in_
    assert not shifted(model, table[185:]).keys() & {"year", "month", "day"}


def test_a_foreign_classifier_that_is_sure_has_a_base_near_its_mean():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)), columns=["a", "b", "idle"])
    table["y"] = 2 * table["a"] + table["b"] > 0
    model = tenfold.fit(table, "y", models={"near": KNeighborsClassifier(15)}, folds=3).model
    parts = model.contributions(table[:30])
    assert_allclose(parts.sum(axis=1), model.predict_proba(table[:30])[:, 1], atol=1e-9)
    assert 0.3 < parts["(base)"][0] < 0.7
    assert parts["idle"].abs().mean() < 0.05


def test_json_and_strict(saved):
    clean = shops(500, 1)
    for verb, bad, verdict in [
        ("drift", clean.assign(**{HOSTILE: "b"}), "shifted"),
        ("evaluate", clean.assign(y=clean["y"] + 2), "worse"),
    ]:
        assert run(saved, verb, clean, "--strict").exit_code == run(saved, verb, bad).exit_code == 0
        assert run(saved, verb, clean[:10], "--strict").exit_code == 0
        assert run(saved, verb, clean[["y"]], "--strict").exit_code == 2
        done = run(saved, verb, bad, "--strict", "--json")
        assert (done.exit_code, json.loads(done.stdout)["verdict"]) == (1, verdict)
        assert "\x1b" not in done.stdout
    columns = json.loads(run(saved, "drift", clean, "--json").stdout)["columns"]
    assert [each["column"] for each in columns] == ["size", HOSTILE, "idle", "(prediction)"]


def test_batches_add_up_and_a_file_without_a_profile_says_to_fit_again(saved):
    model, table = tenfold.load(saved), shops(900, 1).assign(idle=3.0)
    together, apart = model.drift(table), model.winner.tally([table[:400], table[400:]]).verdicts()
    assert_array_equal(together["verdict"], apart["verdict"])
    assert_allclose(together["shift"], apart["shift"], atol=1e-12)
    with pytest.raises(tenfold.InputError, match="Fit it again"):
        replace(model, _winner=replace(model.winner, profile=None)).drift(table)
