import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import tenfold
from support import real_table, reference
from tenfold import GeneralizedRegression, InputError

FAMILIES = ["poisson", "quasi_poisson", "negative_binomial", "gamma"]
VISITS = "C(health, average) + chronic + C(gender, female) + school + C(insurance, no)"


def counts(n=300, seed=0, family="negative_binomial"):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=n), "b": rng.integers(2, size=n), "years": rng.uniform(0.5, 4, n)})
    mean = X["years"] * np.exp(0.3 + 0.5 * X["a"] - 0.4 * X["b"]) * rng.gamma(2, 1 / 2, n)
    return X, mean if family == "gamma" else pd.Series(rng.poisson(mean))


def oracle(X, y, family, theta=None, **options):
    kinds = sm.families
    own = (
        kinds.Gamma(kinds.links.Log())
        if family == "gamma"
        else kinds.NegativeBinomial(alpha=1 / theta)
        if theta
        else kinds.Poisson()
    )
    model = sm.GLM(y, sm.add_constant(X.drop(columns="years")), own, exposure=X["years"])
    return model.fit(scale="X2" if family in ("gamma", "quasi_poisson") else None, tol=1e-13, **options)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.filterwarnings("ignore:The counts vary")
def test_it_matches_r(family):
    case, table, target, settings = (
        reference("responses")[family],
        real_table("visits.csv"),
        "visits",
        {"formula": VISITS},
    )
    if family == "poisson":
        table, target = real_table("claims.csv"), "Claims"
        settings = {"formula": 'C(District, 1) + C(Group, "<1l") + C(Age, "<25")', "exposure": "Holders"}
    table = table[table["visits"] > 0] if family == "gamma" else table
    model = GeneralizedRegression(family=family, covariance="classical", **settings).fit(table, table[target])
    found = model.coefficients().rename(
        lambda term: term.replace("(i", "(I").replace("[", "").replace("]", "")
    )
    found = found.rename(
        lambda term: term.removeprefix("C(").replace(")", "") if term.startswith("C(") else term
    )
    assert_allclose(
        found.loc[case["terms"], ["estimate", "std_error"]].T,
        [case["estimate"], case["std_error"]],
        rtol=1e-6,
    )
    for name in ("deviance", "aic", "dispersion", "theta"):
        if name in case:
            assert_allclose(model.statistics()[name], np.nan if case[name] is None else case[name], rtol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.filterwarnings("ignore:The counts vary")
def test_it_matches_statsmodels_with_an_exposure(family):
    X, y = counts(family=family)
    model = GeneralizedRegression(family=family, exposure="years", covariance="classical").fit(X, y)
    expected = oracle(X, y, family, getattr(model, "theta_", None))
    assert_allclose(
        model.coefficients()[["estimate", "std_error"]].T, [expected.params, expected.bse], rtol=1e-6
    )
    assert_allclose(
        model.statistics()[["deviance", "null_deviance"]],
        [expected.deviance, expected.null_deviance],
        rtol=1e-6,
    )
    assert_allclose(model.predict(X), expected.fittedvalues, rtol=1e-6)
    assert_allclose(model.rate_ratios()["rate_ratio"], np.exp(expected.params[1:]), rtol=1e-6)
    rows, influence = model.diagnostics(X, y), expected.get_influence(observed=False)
    assert_allclose(
        rows[["residual", "leverage", "cooks_distance"]].T,
        [expected.resid_deviance, influence.hat_matrix_diag, influence.cooks_distance[0]],
        rtol=1e-5,
    )
    without = oracle(X.drop(columns="b"), y, family, getattr(model, "theta_", None))
    assert_allclose(
        model.anova(X, y).loc["b", "statistic"],
        (without.deviance - expected.deviance) / expected.scale,
        rtol=1e-6,
    )
    if family == "negative_binomial":
        joint = sm.NegativeBinomial(y, sm.add_constant(X[["a", "b"]]), exposure=X["years"]).fit(
            method="newton", start_params=[0.3, 0.5, -0.4, 0.5], disp=0
        )
        assert_allclose(
            [1 / model.theta_, model.statistics()["log_likelihood"]],
            [joint.params["alpha"], joint.llf],
            rtol=1e-6,
        )


def test_robust_and_clustered_errors():
    X, y = counts()
    groups, plain = np.arange(300) // 6, oracle(X, y, "poisson")
    for kind, expected in [
        ("HC0", oracle(X, y, "poisson", cov_type="HC0")),
        ("auto", oracle(X, y, "poisson", cov_type="cluster", cov_kwds={"groups": groups})),
    ]:
        model = GeneralizedRegression(exposure="years", covariance=kind).fit(
            X, y, groups=groups if kind == "auto" else None
        )
        assert_allclose(model.coefficients()["std_error"], expected.bse, rtol=1e-6)
    scores = (
        plain.model.exog * np.asarray((y - plain.mu) / (1 - plain.get_influence().hat_matrix_diag))[:, None]
    )
    bread = plain.cov_params().to_numpy()
    assert_allclose(
        GeneralizedRegression(exposure="years").fit(X, y).covariance_,
        bread @ scores.T @ scores @ bread,
        rtol=1e-6,
    )
    with pytest.warns(tenfold.TenfoldWarning, match="classical intervals are too narrow"):
        GeneralizedRegression(exposure="years", covariance="classical").fit(X, y)


@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_hold_new_rows_and_their_means(family):
    model = GeneralizedRegression(family=family, exposure="years").fit(*counts(2000, family=family))
    X, y = counts(4000, 1, family)
    lower, upper = model.predict_interval(X, 0.9).T
    assert 0.88 < np.mean((lower <= y) & (y <= upper)) < 0.98
    lower, upper = model.predict_interval(X, 0.999, kind="mean").T
    truth = X["years"] * np.exp(0.3 + 0.5 * X["a"] - 0.4 * X["b"])
    assert ((lower < truth) & (truth < upper) & (upper < 2 * truth)).all()


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_level_with_no_event_is_named_and_gets_firths_estimate(family):
    X, y = (
        pd.DataFrame({"ward": np.repeat(["a", "b", "c"], [5, 4, 4])}),
        [3, 1, 2, 2, 3, 0, 0, 0, 0, 1, 2, 1, 1],
    )
    with pytest.warns(tenfold.TenfoldWarning, match=r'separated from the others by "ward\[b\]",'):
        model = GeneralizedRegression(family=family).fit(X, y)
    assert model.penalty_ == "firth"
    assert_allclose(
        model.predict(X.drop_duplicates()), [11.5 / 5, 0.5 / 4, 5.5 / 4], rtol=1e-6
    )  # half an event each
    assert model.coefficients().loc["ward[b]", "std_error"] > 1


def test_the_exposure_is_no_feature_and_is_saved(tmp_path):
    X, y = counts()
    X.loc[:9, "a"] = np.nan
    for formula, terms in [(None, ["a", "b"]), (". - b", ["a"]), ("a + log(years)", ["a", "log(years)"])]:
        with pytest.warns(tenfold.TenfoldWarning, match="Left out 10 rows"):
            model = GeneralizedRegression(formula, exposure="years").fit(X, y)
        assert list(model.rate_ratios().index) == terms
    tenfold.save(model := GeneralizedRegression(exposure="years").fit(X[10:], y[10:]), tmp_path / "model")
    loaded = tenfold.load(tmp_path / "model")
    assert_allclose(loaded.predict(X[10:].assign(years=X["years"] * 2)), 2 * model.predict(X[10:]))
    assert_allclose(loaded.contributions(X[10:]).sum(axis=1), model.predict(X[10:]))
    assert_allclose(loaded.contributions(X[10:], scale="link").sum(axis=1), np.log(model.predict(X[10:])))
    as_array = GeneralizedRegression(exposure=2).fit(X[10:].to_numpy(), y[10:])
    assert_allclose(as_array.predict(X[10:].to_numpy()), model.predict(X[10:]))


def test_nested_fits_are_compared():
    X, y = counts()
    small, large = (
        GeneralizedRegression(each, family="negative_binomial", exposure="years", covariance="classical").fit(
            X, y
        )
        for each in ("a", "a + b")
    )
    gain = 2 * (large.statistics()["log_likelihood"] - small.statistics()["log_likelihood"])
    assert_allclose(small.compare(large)["statistic"], gain)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("y", -1, r"negative in 1 row, the first being row 5 \(-1\)"),
        ("years", 0, '"years" is zero in row 5'),
        ("years", np.nan, '"years" is missing in row 5'),
    ],
)
def test_a_negative_count_or_a_bad_exposure_is_named(column, value, message):
    X, y = counts()
    table = X.assign(y=y)
    table.loc[4, column] = value
    with pytest.raises(InputError, match=message):
        GeneralizedRegression(exposure="years").fit(table[X.columns], table["y"])
    with pytest.raises(InputError, match=message):
        tenfold.fit(table, "y", exposure="years")
