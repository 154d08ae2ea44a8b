"""Under default settings, intervals hold the truth about as often as they say."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

from tenfold import BayesianLogistic, BayesianRegression, InputError, TenfoldWarning

pytestmark = pytest.mark.parametrize("family", [BayesianRegression, BayesianLogistic])


def target(family, scores, rng):
    if family is BayesianLogistic:
        return rng.random(len(scores)) < special.expit(scores)
    return scores + rng.normal(size=len(scores))


def holds(tables, truth):
    tables = pd.DataFrame(tables)
    return ((tables["lower"] < truth) & (truth < tables["upper"])).mean()


def test_a_weak_slope_keeps_an_interval_that_covers_it(family):
    rows = []
    for rng in map(np.random.default_rng, range(100)):
        x = rng.normal(size=50)
        rows.append(family().fit(x[:, None], target(family, 0.2 * x, rng)).coefficients().loc["x0"])
    assert holds(rows, 0.2) >= 0.9
    assert min(row["upper"] - row["lower"] for row in rows) > 0.2


@pytest.mark.parametrize("coding", ["text", "boolean", "0 or 1", "among categories"])
def test_idle_columns_do_not_shrink_a_drugs_effect(family, coding):
    rows = []
    for rng in map(np.random.default_rng, range(40)):
        idle = (
            rng.choice(["u", "v"], (200, 15)) if coding == "among categories" else rng.normal(size=(200, 15))
        )
        treated = rng.random(200) < 0.5
        drug = {"boolean": treated, "0 or 1": 1 * treated}.get(coding, np.where(treated, "new", "old"))
        X = pd.DataFrame(idle).add_prefix("idle").assign(drug=drug)
        table = family().fit(X, target(family, 1.0 * treated, rng)).coefficients()
        # Each of two levels is reported as half of their difference.
        rows.append(table.loc["drug"] if "drug" in table.index else 2 * table.loc["drug[new]"])
    assert holds(rows, 1) >= 0.875
    assert np.mean([row["estimate"] for row in rows]) == pytest.approx(1, abs=0.15)
    assert np.mean([row["lower"] > 0 for row in rows]) > 0.7


@pytest.mark.parametrize("prior_scale", ["auto", 1.0])
def test_intervals_allow_for_groups(family, prior_scale):
    grouped, plain, groups = [], [], np.repeat(np.arange(20), 20)
    for rng in map(np.random.default_rng, range(60)):
        x, shared = rng.normal(size=(2, 20))[:, groups]
        X, y = x[:, None], target(family, 1.5 * shared, rng)
        grouped.append(family(prior_scale).fit(X, y, groups=groups).coefficients().loc["x0"])
        plain.append(family(prior_scale).fit(X, y).coefficients().loc["x0"])
    assert holds(grouped, 0) >= 0.9
    assert holds(plain, 0) < 0.75


def test_a_confounder_with_gaps_still_adjusts(family):
    rng = np.random.default_rng(0)
    z, e = rng.normal(size=(2, 3000))
    X, y = pd.DataFrame({"t": z + e > 0, "z": z}), target(family, 2 * z, rng)
    X.loc[::5, "z"] = np.nan
    with pytest.warns(TenfoldWarning, match='600 rows with gaps in "z"'):
        model = family().fit(X, y)
    assert holds([model.coefficients().loc["t"]], 0)
    assert not holds([family(missing="fill").fit(X, y).coefficients().loc["t"]], 0)
    assert len(model.predict(X)) == 3000

    X.loc[:2000, "z"] = np.nan
    with pytest.warns(TenfoldWarning, match="under half"):
        model = family().fit(X, y)
    assert list(model.coefficients()) == ["estimate"]
    assert "credible" not in model.summary()
    assert not hasattr(model, "posterior_covariance_")
    with pytest.raises(InputError, match="no draws"):
        model.sample_posterior(5)


def test_every_level_is_kept(family):
    rng, firm = np.random.default_rng(0), np.repeat(np.arange(130), 4)
    X = pd.DataFrame({"x": rng.normal(size=len(firm)), "firm": pd.Categorical(firm)})
    assert len(family().fit(X, target(family, X["x"].to_numpy(), rng)).coefficients()) == 132
