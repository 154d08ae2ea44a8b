"""The screen for copies, repeated subjects and serial correlation, and all that follows its result."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import tenfold
from simulations.prediction_intervals import dependent_coverage, few_groups, serial_noise
from simulations.prediction_intervals import random_walk as continued_walk
from support import command, real_table, shared_path
from tenfold.findings import collecting
from tenfold.report.errors import error_blocks
from tenfold.study.options import Options
from tenfold.study.prepare.rows import prepare

QUICK = {"ridge": tenfold.Ridge(), "forest": tenfold.RandomForestRegressor(40)}


def fit(table, **options):
    with collecting():
        return tenfold.fit(table, "y", **{"models": QUICK, "jobs": 1, **options})


def screened(table, target="y", **options):
    with collecting():
        return prepare(table, "the table", Options(target, **options)).dependence


def fires(found):
    return bool(found.copies or found.time or found.subject)


def rmse(study, rows):
    with collecting():
        return np.sqrt(np.mean(np.square(study.model.predict(rows) - rows["y"])))


def coverage(study, rows):
    with collecting():
        return rows["y"].between(*study.model.predict_interval(rows, level=0.9).T).mean()


def days(count):
    return pd.date_range("2020-01-01", periods=count)


def random_walk(seed, count=400):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    return pd.DataFrame({"date": days(count), "x": x, "y": rng.normal(size=count).cumsum() + x})


def trend(seed, count=300, slope=0.03):
    x, noise = np.random.default_rng(seed).normal(size=(2, count))
    return pd.DataFrame({"date": days(count), "x": x, "y": 100 + slope * np.arange(count) + x + noise})


def animals(seed, count=25, each=12):
    rng = np.random.default_rng(seed)
    which, x = np.repeat(np.arange(count), each), rng.normal(size=count * each)
    age, bmi, level = rng.integers(2, 15, count), rng.normal(25, 3, count), rng.normal(0, 2, count)
    y = level[which] + x + 0.7 * rng.normal(size=len(x))
    return pd.DataFrame({"age": age[which], "bmi": bmi[which], "animal": which + 1, "x": x, "y": y})


def continuous(seed, count):
    values = np.random.default_rng(seed).normal(size=(count, 5))
    return pd.DataFrame(values[:, :4], columns=list("abcd")).assign(y=values[:, 0] + values[:, 4])


def independent(seed):
    """A table of independent rows, of one of the kinds that look dependent."""
    rng = np.random.default_rng(seed)
    count, kind = int(rng.choice([60, 200, 500, 1500])), seed % 8
    table = continuous(seed, count)
    born = pd.Timestamp("1940-01-01") + pd.to_timedelta(rng.integers(0, 25_000, count), unit="D")
    age = ((pd.Timestamp("2020-01-01") - born).days // 365).to_numpy()
    effect = [0, age / 10, np.square((age - 45) / 10), 4.0 * (age > 65)][rng.integers(4)]
    if kind < 2:
        table = table.assign(born=born, y=table["y"] + effect).sort_values("born", ascending=bool(kind))
    elif kind == 2:
        table = table.assign(born=born).sort_values("y")
    elif kind == 3:
        table = table.assign(age=age, year=2020 - age, y=table["y"] + effect).sort_values("age")
    elif kind == 4:
        codes = rng.integers(0, rng.integers(2, 12, 3), size=(count, 3))
        table = pd.DataFrame(codes, columns=list("abc")).map("level {}".format)
        table["y"] = np.where(codes[:, 0] % 2 + rng.normal(size=count) > 0.5, "yes", "no")
    elif kind == 5:  # answers to questions that all measure one thing
        common = rng.normal(size=(count, 1))
        answers = np.clip(np.round(2 * common + 0.5 * rng.normal(size=(count, 9))), -2, 2)
        table = pd.DataFrame(answers, columns=[*"abcdefgh", "y"])
    elif kind == 6:
        table = table.round(1).mul(rng.random(count) < 0.7, axis=0)  # idle accounts
    else:
        town = rng.integers(0, 12, count)
        table = table.assign(town=[f"t{each}" for each in town], coast=town % 2, y=table["y"] + town % 3)
    return table.assign(y=table["y"] > table["y"].median()) if seed % 3 == 0 and kind != 4 else table


def test_the_screen_seldom_fires_on_independent_rows():
    assert sum(fires(screened(independent(seed))) for seed in range(200)) <= 4


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("ames.csv", "SalePrice"),
        ("prostate.csv", "lpsa"),
        ("saheart.csv", "chd"),
        ("womenlf.csv", "partic"),
        ("poverty.csv", "poverty"),
        ("visits.csv", "visits"),
        ("accuracy/credit_g.csv.gz", "default"),
        ("accuracy/abalone.csv.gz", "rings"),
    ],
)
def test_the_screen_leaves_real_independent_tables_alone(name, target):
    with collecting():
        assert not fires(screened(tenfold.read_table(shared_path(f"data/{name}")), target))


def test_the_screen_finds_the_professors():
    assert screened(real_table("ratings.csv"), "eval").subject == "prof"


def test_hours_with_the_same_weather_are_not_copies():
    assert screened(real_table("bikes.csv.gz"), "cnt", time="time").copies == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table,
        lambda table: table[::-1],
        lambda table: table.assign(date=table["date"].astype(str)),
        lambda table: table.assign(date=table["date"].mask(table.index % 50 == 7)),
        lambda table: table.assign(y=table["y"] > table["y"].median()),
        lambda table: pd.concat([table, table]),
        lambda table: pd.concat([table, table.assign(x=-table["x"], y=table["y"] - 2 * table["x"])]),
    ],
)
def test_a_wandering_series_is_found(change):
    assert [screened(change(random_walk(seed))).time for seed in range(5)] == ["date"] * 5


def written(table, form):
    dates, rest = pd.DatetimeIndex(table["date"]), table.drop(columns="date")
    steps = (dates - days(1)[0]).days.to_numpy()
    months, quarters = pd.Period("1980-01", "M") + steps, pd.Period("1900Q1", "Q") + steps
    if form in ("index", "periods"):
        return rest.set_axis(dates.rename(None) if form == "index" else dates.to_period("D"))
    if form == "parts":
        return rest.assign(c=dates.day, b=dates.month, a=dates.year)
    forms = {
        "digits": dates.strftime("%Y%m%d").astype(int),
        "months": [100 * each.year + each.month for each in months],
        "year": 1520 + steps,
        "seconds": dates.as_unit("s").asi8,
        "milliseconds": dates.as_unit("ms").asi8,
        "serial": 43831 + steps,
        "american": dates.strftime("%m/%d/%Y"),
        "european": dates.strftime("%d.%m.%y"),
        "quarter": [str(each) for each in quarters],
    }
    return rest.assign(a=forms[form])


FORMS = "index periods parts digits months year seconds milliseconds serial american european quarter"


@pytest.mark.parametrize("form", FORMS.split())
def test_a_time_is_found_however_it_is_written(form, tmp_path):
    walk = random_walk(1, 500).eval("y = y + 0.3 * index")
    table = written(walk, form)
    study = fit(table[:400], models="ridge", out=tmp_path)
    ahead = {"months": "609 days", "year": "20 years", "quarter": "5 years"}.get(form, "20 days")
    assert study.scope.startswith(f"later rows, up to {ahead} ahead")
    model, later = tenfold.load(tmp_path / "model.tenfold"), table[400:].assign(x=0.0)
    model.predict(later[:15])  # with no warning that the time is lacking, or out of range
    with collecting():
        widths = np.diff(model.predict_interval(later)).ravel()
    assert widths[-1] > widths[0]
    later.to_csv(
        tmp_path / "later.csv", index=form in ("index", "periods"), index_label=model.winner.roles.time
    )
    assert (
        "without --time" not in command("evaluate", tmp_path / "model.tenfold", tmp_path / "later.csv").stderr
    )
    assert command("predict", tmp_path / "model.tenfold", tmp_path / "later.csv").stdout.count("\n") == 101
    assert fit(table[:400], models="ridge", test=table[400:]).scope.startswith("later rows")


@pytest.mark.parametrize(("low", "high"), [(0, 400), (20_000, 60_000), (1500, 2200), (4e8, 3e9)])
def test_a_table_sorted_by_an_amount_is_no_series(low, high):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        share = np.sort(rng.random(300))
        amount = (low + (high - low) * share).round()
        assert not fires(
            screened(pd.DataFrame({"a": amount, "y": 5 * np.sin(25 * share) + rng.normal(size=300)}))
        )


def test_dropping_the_date_does_not_hide_the_series():
    study = fit(random_walk(0), drop="date")
    assert study.scope.startswith("later rows")
    assert study.model.feature_names_in_.tolist() == ["x"]


def test_rows_in_date_order_are_validated_forward_unless_the_user_says_otherwise():
    table = random_walk(1)
    study, shuffled = fit(table), fit(table, time="none")
    assert study.scope == 'later rows, up to 20 days ahead in "date"'
    assert "serial_correlation" in study.findings["kind"].tolist()
    assert study.held_out["fold"].tolist() == ["train"] * 200 + np.repeat(np.arange(1, 11), 20).tolist()
    assert shuffled.scope == "new rows like these"
    assert study.assessment.loc["rmse", "estimate"] > 1.5 * shuffled.assessment.loc["rmse", "estimate"]


def test_limits_widen_with_the_distance_ahead():
    tables = [random_walk(seed, 500) for seed in range(8)]
    assert np.mean([coverage(fit(table[:400]), table[400:]) for table in tables]) > 0.8


def test_a_trend_is_followed(tmp_path):
    table = trend(0, 315).assign(x=lambda rows: rows["x"].clip(-2, 2))
    study, later = fit(table[:300], time="date", out=tmp_path), table[300:]
    assert 0.6 < study.assessment.loc["r2", "estimate"] < 0.8
    assert rmse(study, later) < 1.4
    model = tenfold.load(tmp_path / "model.tenfold")
    lower, upper = model.predict_interval(later).T  # with no warning that later rows are out of range
    assert ((lower < model.predict(later)) & (model.predict(later) < upper)).all()
    assert "up to 15 days ahead" in str(model.summary())
    assert json.loads((tmp_path / "results.json").read_text())["scope"]["ahead"] == "15 days"

    with pytest.warns(tenfold.TenfoldWarning, match="as of the last training row"):
        without = model.predict(later[["x"]])
    assert without == pytest.approx(model.predict(later.assign(date=table["date"][299])))
    later[["x"]].to_csv(tmp_path / "later.csv", index=False)
    assert command("predict", tmp_path / "model.tenfold", tmp_path / "later.csv").stdout.count("\n") == 16


@pytest.mark.parametrize("others", [{}, {"site": "a", "id": np.arange(315)}])
@pytest.mark.parametrize("kind", ["datetime64[s]", str])
def test_a_time_that_is_the_only_column_is_used(kind, others):
    table = trend(0, 315).eval("y = y - x").drop(columns="x").astype({"date": kind}).assign(**others)
    study = fit(table[:300], time="date")
    assert study.model.feature_names_in_.tolist() == ["date"]
    assert rmse(study, table[300:]) < 1.4
    with pytest.raises(tenfold.InputError, match="no column left"):
        fit(table[["date", "y"]], time="date", drop="date")


def test_a_prediction_lies_inside_its_limits_where_the_trend_is_left_out():
    table = trend(0)
    model = fit(table, time="date", drop="date").model
    lower, upper = model.predict_interval(table, level=0.5).T
    assert ((lower <= model.predict(table)) & (model.predict(table) <= upper)).all()


def test_a_time_that_is_noise_is_not_a_feature():
    studies = [fit(trend(seed, 200, slope=0), time="date", models="linear,ridge") for seed in range(20)]
    assert sum("date" in study.model.feature_names_in_ for study in studies) <= 1


def test_a_large_tables_model_is_fitted_up_to_its_last_row():
    table = trend(0, 21_000, slope=0.001)
    study = fit(table, time="date", models="ridge")
    assert "fitted on 21,000 rows" in str(study.model.summary())
    assert (study.held_out["fold"] == "test").sum() == 4200


def test_groups_and_time_together_predict_later_rows_of_other_groups():
    table = animals(0).assign(visit=np.tile(np.arange(12), 25))
    study = fit(table, group="animal", time="visit")
    assert study.scope == 'later rows of new groups of "animal", up to 3 ahead in "visit"'
    assert study.assessment.loc["rmse", "estimate"] > 1.5
    assert ((study.held_out["fold"] != "train") == (table["visit"] >= 6)).all()


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table,
        lambda table: table.sample(frac=1, random_state=0),
        lambda table: table.assign(animal=table["animal"].map("cow {}".format)),
        lambda table: table.assign(animal=table["animal"] * 37 % 101 + 5000),
        lambda table: table.assign(y=table["y"] > 0),
    ],
)
def test_subjects_are_found_by_their_traits(change):
    assert [screened(change(animals(seed))).subject for seed in range(5)] == ["animal"] * 5


@pytest.mark.parametrize(("count", "each"), [(80, 4), (12, 30), (40, 50)])
def test_subjects_are_found_without_traits(count, each):
    assert screened(animals(0, count, each).drop(columns=["age", "bmi"])).subject == "animal"


def test_repeated_subjects_get_both_scores_everywhere(tmp_path):
    study = fit(animals(1), out=tmp_path)
    same, new = (frame.loc["rmse"] for frame in (study.assessment, study.new_subjects))
    assert same["estimate"] < 1
    assert (
        new["lower"] < rmse(study, animals(2, 500).assign(animal=lambda t: t["animal"] + 25)) < new["upper"]
    )
    assert study.findings.set_index("kind").loc["repeated_subjects", "columns"] == ["animal"]
    assert study.held_out.groupby(animals(1)["animal"])["fold"].nunique().min() > 1
    saved = json.loads((tmp_path / "results.json").read_text())
    assert saved["new_subjects"]["assessment"]["rmse"] == pytest.approx(new.to_dict())
    inspected = command("inspect", tmp_path / "model.tenfold").stdout
    for text in (str(study), saved["headline"], inspected, (tmp_path / "report.html").read_text()):
        assert "the same 25 values of" in " ".join(text.split())
        assert "For a new" in " ".join(text.split())


@pytest.mark.parametrize("copied", [150, 30])
def test_copies_stay_in_one_fold(copied):
    table = continuous(0, 150)
    study = fit(pd.concat([table, table[:copied]]).assign(row_id=np.arange(150 + copied)))
    folds, fresh = study.held_out["fold"].to_numpy(), continuous(1, 3000)
    assert (folds[:copied] == folds[150:]).all()
    assert study.assessment.loc["rmse", "lower"] < rmse(study, fresh) < study.assessment.loc["rmse", "upper"]
    assert coverage(study, fresh) > 0.85
    assert "fold" in study.models["ridge"].tuning_.attrs["method"]


def test_limits_allow_for_having_seen_few_groups():
    assert np.mean([dependent_coverage(few_groups, seed) for seed in range(15)]) > 0.87


def test_limits_allow_for_errors_that_persist():
    assert np.mean([dependent_coverage(serial_noise, seed) for seed in range(15)]) > 0.87


def test_limits_hold_on_a_random_walk():
    inside = []
    for seed in range(40):
        train, fresh, _ = continued_walk(np.random.default_rng(seed), days=100)
        with collecting():
            model = tenfold.fit(train, "y", effort="quick", models="ridge", seed=seed, jobs=1).model
            inside.append(fresh["y"].between(*model.predict_interval(fresh, level=0.9).T))
    by_day_ahead = np.reshape(inside, (-1, 100)).mean(axis=0)
    assert by_day_ahead[:20].mean() > 0.87
    assert by_day_ahead.mean() > 0.87


def test_limits_about_a_trend_stay_narrow():
    with collecting():
        limits = [
            fit(table[:300], time="date", models="ridge").model.predict_interval(table[300:], level=0.9)
            for table in (trend(seed, 400) for seed in range(5))
        ]
    assert np.diff(limits).mean() < 1.3 * 2 * 1.645


def test_limits_reach_past_the_last_of_few_residuals():
    fresh, shares = continuous(99, 2000), []
    for seed in range(20):
        with collecting():
            limits = fit(continuous(seed, 24), models="ridge", folds=4).model.predict_interval(
                fresh, level=0.99
            )
        shares.append(fresh["y"].between(*limits.T).mean())
    assert np.mean(shares) > 0.97


def test_the_reports_rates_allow_for_groups():
    table = animals(0, 40, 20).assign(y=lambda rows: rows["y"] > 0)[["animal", "x", "y"]]

    def width(**options):
        results = fit(table, models="linear", **options).results
        rates = next(each for each in error_blocks(results) if each.kind == "table")
        lower, upper = re.search(r"accuracy.*?([\d.]+) to ([\d.]+)", str(rates), re.DOTALL).groups()
        return float(upper) - float(lower)

    assert width(group="animal") > 2 * width(drop="animal")


def test_copies_tie_their_groups_together():
    table = pd.concat([continuous(0, 150)] * 2).assign(batch=np.arange(300) // 5)
    folds = fit(table, group="batch", models="ridge").held_out["fold"].to_numpy()
    assert (folds[:150] == folds[150:]).all()
