"""Counts, rates and amounts in the main job."""

import html

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_gamma_deviance, mean_poisson_deviance

import tenfold
from support import command
from tenfold.api.evaluate import evaluate_table
from tenfold.data.read.settings import Overrides

pytestmark = pytest.mark.filterwarnings("ignore::tenfold.TenfoldWarning")


def policies(n=500, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"age": rng.uniform(-2, 2, n), "years": rng.lognormal(size=n), "car": rng.choice(list("ab"), n)}
    )
    return table.assign(claims=rng.poisson(truth(table)))


def truth(table):
    return table["years"] * np.exp(table["age"] - 0.5 * (table["car"] == "b"))


@pytest.fixture(scope="module")
def study():
    return tenfold.fit(policies(), "claims", exposure="years", folds=3)


def test_every_candidate_is_in_proportion_to_the_exposure_and_positive(study):
    new = policies(seed=1)
    assert study.leaderboard.attrs["metric"] == "deviance"
    assert study.models["boosting"].loss == study.models["neural"].loss == "poisson"
    for name, model in study.models.items():
        predicted = model.predict(new)
        assert predicted.min() > 0, name
        assert_allclose(model.predict(new.assign(years=new["years"] * 3)), 3 * predicted, err_msg=name)
        if name in ("glm", "boosting", "neural", "blend"):
            assert np.abs(np.log(predicted / truth(new))).mean() < 0.25, name
    assert_allclose(
        study.models["baseline"].predict(new),
        new["years"] * policies()["claims"].sum() / policies()["years"].sum(),
    )


def test_the_score_is_the_deviance_of_the_counts(study, tmp_path):
    held, new = study.held_out, policies(seed=1)
    assert_allclose(
        study.leaderboard["score"].iloc[0], mean_poisson_deviance(held["actual"], held["prediction"])
    )
    assert study.leaderboard.loc["boosting", "score"] < 1.3
    tenfold.save(study.model, tmp_path / "model")
    model = tenfold.load(tmp_path / "model")
    scores, _, coverage = evaluate_table(model, new, Overrides())
    assert_allclose(
        scores.loc["deviance", "estimate"], mean_poisson_deviance(new["claims"], model.predict(new))
    )
    assert coverage > 0.85
    assert_allclose(model.contributions(new[:5]).sum(axis=1), model.predict(new[:5]))
    assert_allclose(model.predict(new.iloc[0].to_dict()), model.predict(new[:1]))
    with pytest.raises(tenfold.InputError, match='"years" is zero in row 1'):
        model.predict(new.assign(years=0))
    study.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "rate ratio" in page
    assert "could not be drawn" not in page


@pytest.mark.parametrize("family", ["gamma", "negative_binomial"])
def test_other_families_set_the_loss_and_the_score(family):
    table, rng = policies(), np.random.default_rng(1)
    mixed = truth(table) * rng.gamma(2, 1 / 2, len(table))
    table["claims"] = mixed if family == "gamma" else rng.poisson(mixed)
    study = tenfold.fit(
        table, "claims", family=family, exposure="years", models="glm,boosting,neural", folds=2
    )
    assert (
        study.models["glm"].family == study.models["boosting"].loss == study.models["neural"].loss == family
    )
    assert (
        study.leaderboard["score"].drop("baseline").max() < 0.65 * study.leaderboard.loc["baseline", "score"]
    )
    if family == "gamma":
        assert_allclose(
            study.leaderboard["score"].iloc[0],
            mean_gamma_deviance(study.held_out["actual"], study.held_out["prediction"]),
        )
    else:
        assert 1.4 < study.results.target.family.theta < 3


def test_glm_is_a_default_only_for_counts():
    table = policies(100)
    assert "glm" in tenfold.fit(table, "claims", effort="quick", folds=2).models
    assert "glm" not in tenfold.fit(table, "age", effort="quick", folds=2).models


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "binomial"}, "--family"),
        ({"family": "gamma"}, "needs a target above 0"),
        ({"family": "poisson", "log_target": True}, "Leave out --log-target"),
        ({"metric": "deviance"}, "needs a family"),
        ({"exposure": "car"}, 'must hold numbers, but "car"'),
        ({"target": "size", "order": "small,large"}, 'omits the class "medium"'),
        ({"target": "size", "order": "small,medium,large,small"}, '"small" more than once'),
    ],
)
def test_bad_options_name_their_cause(options, message):
    table = policies(60).assign(size=["small", "medium", "large"] * 20)
    with pytest.raises(tenfold.InputError, match=message):
        tenfold.fit(table, **{"target": "claims", **options})


def test_the_report_names_the_family_and_takes_the_exposure_for_no_leak(tmp_path):
    table = policies(200).assign(years=lambda rows: rows["years"] ** 3)
    table["claims"] = np.random.default_rng(0).poisson(10 * table["years"] * np.exp(table["age"] / 5))
    tenfold.fit(table, "claims", exposure="years", models="glm", folds=3).report(tmp_path / "report.html")
    text = html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert 'a rate times each row\'s "years"' in text
    assert "This is a Poisson regression" in text
    assert "ranked by the Poisson deviance" in text
    assert 'The family was Poisson. The exposure was "years"' in text
    assert '"years", carries nearly everything' not in text


def test_the_report_names_the_order(tmp_path):
    table = policies(200).assign(claims=lambda rows: rows["claims"].map({0: "none", 1: "one"}).fillna("more"))
    study = tenfold.fit(table, "claims", order="none,one,more", models="ordinal", folds=3)
    study.report(tmp_path / "report.html")
    text = html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert '"none", "one" or "more", in that order' in text
    assert 'The classes were ordered "none" < "one" < "more"' in text


def test_the_command_predicts_with_an_exposure(study, tmp_path):
    policies(20, seed=1).to_csv(tmp_path / "new.csv", index=False)
    for model in (study.model, tenfold.GeneralizedRegression("claims ~ .", exposure="years").fit(policies())):
        tenfold.save(model, tmp_path / "model.tenfold")
        result = command("predict", tmp_path / "model.tenfold", tmp_path / "new.csv")
        assert (result.exit_code, len(result.stdout.splitlines())) == (0, 21), result.stderr
