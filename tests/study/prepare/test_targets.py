"""Targets and weights that are not what they seem: counts, frequency tables, codes for unknown, and skew."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import tenfold
from support import command
from tenfold import InputError
from tenfold.findings import collecting
from tenfold.resampling.bootstrap import Estimate
from tenfold.study.assess.verdict import verdict
from tenfold.study.prepare.nines import refuse_nines
from tenfold.study.prepare.target import _are_counts


def fit(table, **options):
    with collecting():
        return tenfold.fit(table, "y", **{"models": "ridge", "jobs": 1, **options})


def message(study, kind):
    return " ".join(study.findings.query("kind == @kind")["message"])


def line(seed, count=300, noise=1.0):
    x, z, e = np.random.default_rng(seed).normal(size=(3, count))
    return pd.DataFrame({"x": x, "z": z, "y": 50 + x + noise * e})


def titanic():
    """R's table of those aboard (Dawson 1995), by class, sex, age and survival."""
    cells = product(["No", "Yes"], ["Child", "Adult"], ["Male", "Female"], ["1st", "2nd", "3rd", "Crew"])
    died = [0, 0, 35, 0, 0, 0, 17, 0, 118, 154, 387, 670, 4, 13, 89, 3]
    lived = [5, 11, 13, 0, 1, 13, 14, 0, 57, 14, 75, 192, 140, 80, 76, 20]
    return pd.DataFrame(cells, columns=["y", "Age", "Sex", "Class"]).assign(Freq=died + lived)


@pytest.mark.parametrize("flag", ["counts", "weights"])
@pytest.mark.parametrize("rows", ["Freq >= 0", "Freq > 0"])
def test_a_frequency_table_is_its_cases(flag, rows):
    table = titanic().query(rows)
    study = fit(table, **{flag: "Freq"})
    cases = fit(table.loc[table.index.repeat(table["Freq"])].drop(columns="Freq"))
    assert study.assessment.loc["auc", "estimate"] == pytest.approx(0.76, abs=0.015)
    pd.testing.assert_frame_equal(study.assessment, cases.assessment)
    assert ("2,201 in all" in message(study, "counts")) == (flag == "weights")


def test_huge_counts_cost_no_more_than_large_ones():
    study = fit(titanic().eval("Freq = Freq * 1000000"), counts="Freq")
    assert len(study.held_out) < 101_000
    assert study.assessment.loc["auc", "estimate"] == pytest.approx(0.76, abs=0.015)


def test_survey_weights_stay_weights():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(list("pqr"), (120, 4)), columns=list("abcd"))
    study = fit(table.assign(y=rng.choice(["no", "yes"], 120), w=rng.integers(200, 3000, 120)), weights="w")
    assert len(study.held_out) == 120
    assert message(study, "no_skill")


def test_counts_must_be_whole():
    with pytest.raises(InputError, match=r"whole numbers.*0\.5 in row 1"):
        fit(titanic().eval("Freq = Freq + 0.5"), counts="Freq")


def test_the_mean_of_a_log_target_follows_each_rows_spread():
    rng = np.random.default_rng(0)
    wild = rng.random(4000) < 0.5
    log_y = 2 + np.where(wild, 1.2, 0.2) * rng.normal(size=4000)
    table = pd.DataFrame({"wild": wild, "x": rng.normal(size=4000), "y": np.exp(log_y)})
    study = fit(table, log_target=True)
    for predictions in (study.model.predict(table), study.held_out["prediction"]):
        assert predictions[~wild].mean() == pytest.approx(7.5, rel=0.03)
        assert predictions[wild].mean() == pytest.approx(15.2, rel=0.1)


def test_an_even_spread_keeps_one_factor():
    table = line(0).eval("y = exp(y - 50)")
    model = fit(table, log_target=True).model
    assert np.ptp(model.predict(table) / np.exp(model.estimator.predict(table))) < 1e-12


def test_nothing_is_negative_where_no_target_is():
    table = line(0).eval("y = exp(y - 50)")
    study = fit(table)
    assert study.model.estimator.predict(table).min() < 0
    assert study.model.predict(table).min() == study.held_out["prediction"].min() == 0
    assert study.model.predict_interval(table).min() == 0
    assert fit(table.eval("y = y - 1")).model.predict_interval(table).min() < -1


@pytest.mark.parametrize(("mean", "count"), [(0.9, 300), (0.9, 100), (0.3, 500), (2.0, 300)])
def test_counts_are_a_number(mean, count):
    for seed in range(5):
        table = line(seed, count).assign(y=np.random.default_rng(seed).poisson(mean, count))
        assert fit(table, folds=2).model.predict(table).mean() == pytest.approx(table["y"].mean(), rel=0.02)


@pytest.mark.parametrize(
    "rows",
    [
        dict.fromkeys(range(10), 30),
        dict(zip(range(3, 9), [4, 13, 170, 160, 50, 5], strict=True)),
        dict(zip(range(6), [4, 13, 170, 160, 50, 5], strict=True)),
        {0: 150, 1: 100, 2: 50},
        dict(enumerate([116, 141, 19, 4, 2, 6, 12], 1)),
    ],
)
def test_digits_and_grades_stay_classes(rows):
    y = np.repeat(list(rows), list(rows.values()))
    assert fit(line(0, len(y)).assign(y=y), folds=2).model.classes_.tolist() == list(rows)


@pytest.mark.parametrize("classes", [2, 3])
def test_evaluate_scores_an_unseen_class_as_a_miss(classes, tmp_path):
    table = line(0).assign(
        y=lambda rows: pd.qcut(rows["x"], classes, labels=list("abc")[:classes]).astype(str)
    )
    model = fit(table, out=tmp_path).model
    table.loc[:59, "y"] = "new"
    table.to_csv(tmp_path / "new.csv", index=False)
    result = command("evaluate", tmp_path / "model.tenfold", tmp_path / "new.csv")
    error = next(row.split()[1] for row in result.stdout.splitlines() if row.startswith("error"))
    assert float(error) == pytest.approx((model.predict(table) != table["y"]).mean(), abs=1e-3)
    assert "60 rows are scored as missed" in " ".join(result.stderr.split())


def test_costs_need_a_plainly_positive_class():
    table = line(0, 400)
    rare = table["y"].rank() > 362

    def positive(rarer, commoner, **options):
        model = fit(table.assign(y=np.where(rare, rarer, commoner)), cost="10:1", **options).model
        return next(each for each in str(model.summary()).splitlines() if "It predicts" in each).split('"')[1]

    with pytest.raises(InputError, match=r'"fraud" \(38 rows\) or "ok" \(362 rows\).*--positive'):
        positive("fraud", "ok")
    assert positive("fraud", "ok", positive="fraud") == "fraud"
    assert positive("spam", "ham") == "spam"
    assert positive("No", "Yes") == "Yes"


def verdicts(noise, count, runs):
    from tenfold.api.evaluate import evaluate_table
    from tenfold.data.read.settings import Overrides

    found = []
    for seed in range(runs):
        model = fit(line(seed, count), models="linear").model
        with collecting():
            found.append(
                evaluate_table(model, line(100 + seed, count, noise), Overrides())[0]["verdict"]["rmse"]
            )
    return pd.Series(found).value_counts()


def test_as_promised_needs_evidence():
    noisier = verdicts(1.4, 100, 30)
    assert noisier.get("as promised", 0) <= 2
    assert noisier["worse"] >= 15
    assert verdicts(1.0, 1000, 10)["as promised"] >= 8


def test_a_vague_promise_is_no_evidence():
    assert verdict("rmse", Estimate(2.1, 1.8, 2.6), Estimate(1.6, 1.0, 2.9)) == "cannot tell"
    assert verdict("rmse", Estimate(1.0, 0.97, 1.04), Estimate(1.0, 0.6, 1.8)) == "as promised"


def test_a_verdict_knows_which_way_is_better():
    low, high = Estimate(0.6, 0.58, 0.62), Estimate(0.8, 0.78, 0.82)
    assert [verdict(metric, low, high) for metric in ("auc", "mae")] == ["worse", "better"]
    assert verdict("mae", Estimate(0.8, 0.4, 1.6), high) == "cannot tell"
    assert verdict("mae", Estimate(0.8, np.nan, np.nan), high) == "too few rows"


@pytest.mark.parametrize("code", [9999, -999, 999.9, -99])
def test_nines_in_the_target_are_refused(code, tmp_path):
    table = line(0)
    table.loc[:14, "y"] = code
    with pytest.raises(InputError, match=f"{code} in 15 rows.*--gaps {code}.*--keep"):
        fit(table)
    assert len(fit(table, keep="y").held_out) == 300
    table.to_csv(tmp_path / "table.csv", index=False)
    assert fit(tmp_path / "table.csv", gaps=code).assessment.loc["rmse", "estimate"] < 1.2


@pytest.mark.parametrize("strays", [[12000], [9998] * 4, [9998] * 20, [-5000, 9997, 9998]])
def test_other_wild_values_do_not_hide_the_nines(strays):
    table = line(0)
    table.loc[: 9 + len(strays), "y"] = [9999] * 10 + strays
    with pytest.raises(InputError, match="9999 in 10 rows, far outside most of"):
        fit(table)


def test_nines_in_a_long_tail_are_prices():
    for seed in range(50):
        prices = np.random.default_rng(seed).lognormal(3, 1.3, 300).round()
        refuse_nines(np.append(prices, [99, 99, 999, 999, 1500]), "price")


def test_poisson_counts_are_numbers():
    rng = np.random.default_rng(0)
    draws = [rng.poisson(mean, count) for mean in (0.5, 0.9, 2) for count in (300, 3000) for _ in range(50)]
    assert np.mean([_are_counts(each) for each in draws]) > 0.98


def test_nines_among_the_other_values_are_values():
    table = line(0).eval("y = (y - 45) * 10").round()
    table.loc[:14, "y"] = 99
    assert len(fit(table).held_out) == 300


def test_nines_in_a_feature_are_kept_and_named():
    table = line(0)
    table.loc[:14, "z"] = 99999
    assert '"z" has 99999 in 15 rows' in message(fit(table), "nines")


def test_the_last_date_is_a_gap(tmp_path):
    rng = np.random.default_rng(0)
    day = rng.integers(0, 1000, 300)
    dates = (np.datetime64("2020-01-01") + day).astype(str)
    dates[:12] = "9999-12-31"
    pd.DataFrame({"end": dates, "y": day / 100 + rng.normal(size=300)}).to_csv(
        tmp_path / "t.csv", index=False
    )
    study = fit(tmp_path / "t.csv")
    assert study.assessment.loc["r2", "estimate"] > 0.8
    assert '"end", 9999-12-31' in message(study, "placeholder_date")
