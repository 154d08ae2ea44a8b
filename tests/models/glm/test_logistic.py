import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier

import tenfold
from support import ROOT, mixed_table, real_table, reference, saheart
from tenfold import InputError, LogisticRegression, LogisticRidge, TenfoldWarning

X8, Y8 = np.arange(1.0, 9)[:, None], [0, 0, 1, 0, 1, 0, 1, 1]
separation_expected = pytest.mark.filterwarnings("ignore:The classes are .*separated")


def made_up(n=200, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    scores = np.outer(X["a"] + 0.4 * X["b"], np.arange(classes)) + rng.gumbel(size=(n, classes))
    return X, scores.argmax(axis=1)


def separation_of(model):
    return model.findings_.set_index("kind").loc["separation"]


def firth_objective(design, y, beta):
    chance = special.expit(design @ beta)
    information = design.T @ (design * (chance * (1 - chance))[:, None])
    return -stats.bernoulli.logpmf(y, chance).sum() - np.linalg.slogdet(information)[1] / 2


@pytest.mark.parametrize("name", ["saheart", "saheart_seven"])
def test_inference_matches_r(name):
    expected, (X, y) = reference("logistic")[name], saheart()
    X = X if name == "saheart" else X.drop(columns=["adiposity", "typea"])
    model = LogisticRegression().fit(X, y)
    theirs = [expected[key] for key in ("coef", "se", "z", "p", "wald95_lower", "wald95_upper")]
    assert_allclose(model.coefficients().T, theirs, rtol=1e-6)
    names = ["deviance", "null_deviance", "df_residual", "aic", "bic"]
    assert_allclose(model.statistics()[names], [expected[key] for key in names], rtol=1e-10)
    if name == "saheart":
        assert_allclose(model.predict_proba(X)[:, 1], expected["fitted"], rtol=1e-8)
        return
    for ours, key in {"estimate": "coef", "std_error": "se", "statistic": "z"}.items():
        assert (
            model.coefficients()[ours].round(3).tolist()
            == reference("published")["table_4_2"][key]["printed"]
        )


def test_the_multinomial_model_matches_r():
    expected, table = reference("logistic")["womenlf_multinomial"], real_table("womenlf.csv")
    X = table[["hincome", "children", "region"]].astype({"children": "category", "region": "category"})
    model = LogisticRegression().fit(X, table["partic"])
    assert_allclose(model.coefficients()["estimate"], np.ravel(expected["coef"]), rtol=1e-6)
    assert_allclose(model.coefficients()["std_error"], np.ravel(expected["se"]), rtol=1e-6)
    assert_allclose(model.statistics()[["deviance", "aic"]], [expected["deviance"], expected["aic"]])
    assert_allclose(model.predict_proba(X[:10]), expected["fitted_first_10"], rtol=1e-6)
    assert 'against "fulltime"' in model.summary()
    assert '"absent" in "children"' in model.summary()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", ["classical", "HC0"])
def test_estimates_and_covariances_match_statsmodels(kind, classes, intercept):
    X, y = made_up(classes=classes)
    design = (sm.add_constant(X) if intercept else X).to_numpy()
    theirs = sm.MNLogit(y, design).fit(disp=False, tol=1e-12, cov_type=kind.replace("classical", "nonrobust"))
    model = LogisticRegression(covariance=kind, fit_intercept=intercept).fit(X, y)
    assert_allclose(model.coefficients()["estimate"], theirs.params.T.ravel(), rtol=1e-8)
    assert_allclose(model.covariance_, theirs.cov_params(), rtol=1e-7)


def test_a_tall_table_starts_from_a_subsample_and_ends_at_the_same_fit():
    X, y = made_up(20_000)
    X = X.assign(b=X["b"] + 20, rare=np.isin(np.arange(20_000), [y.argmin(), y.argmax()]) * 1.0)
    theirs = sm.Logit(y, sm.add_constant(X)).fit(disp=False, tol=1e-12)
    table = LogisticRegression().fit(X, y).coefficients()
    assert_allclose((table["estimate"] - theirs.params.to_numpy()) / table["std_error"], 0, atol=1e-6)
    assert_allclose(table["std_error"], theirs.bse, rtol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_hc3_is_the_sum_of_one_step_changes_from_leaving_out_each_row(classes):
    X, y = made_up(60, classes)
    model, design = LogisticRegression(covariance="HC3").fit(X, y), sm.add_constant(X).to_numpy()
    chances = model.predict_proba(X)[:, 1:]
    scores = [np.kron(np.eye(classes)[k, 1:] - p, x) for k, p, x in zip(y, chances, design, strict=True)]
    bends = [
        np.kron(np.diag(p) - np.outer(p, p), np.outer(x, x)) for p, x in zip(chances, design, strict=True)
    ]
    steps = np.array(
        [np.linalg.solve(sum(bends) - bend, score) for bend, score in zip(bends, scores, strict=True)]
    )
    assert_allclose(model.covariance_, steps.T @ steps, rtol=1e-7)


def test_an_offset_in_x():
    assert LogisticRegression().fit(X8 + 1e5, Y8).coef_[0, 0] == pytest.approx(0.594084, abs=5e-7)


@pytest.mark.parametrize(
    ("kind", "expected"), [("HC3", 0.43556), ("HC0", 0.32802), ("HC1", 0.32802 / 0.75**0.5)]
)
def test_the_covariance_is_the_one_asked_for(kind, expected):
    errors = LogisticRegression(covariance=kind).fit(X8, Y8).coefficients()["std_error"]
    assert errors["x0"] == pytest.approx(expected, abs=1e-5)


def test_partial_separation_is_named_and_gets_firths_estimates():
    with pytest.warns(TenfoldWarning, match='partly separated by "x".*Firth'):
        model = LogisticRegression().fit(pd.DataFrame({"x": [0, 0, 0, 0, 1, 1, 1]}), [0, 1, 0, 1, 1, 1, 1])
    # In a two-by-two table, Firth's penalty adds a half to each cell.
    assert_allclose(model.coefficients()["estimate"], [0, np.log(3.5 / 0.5)], atol=1e-8)
    assert np.isfinite(model.coefficients()).all(axis=None)
    assert model.penalty_ == "firth"
    assert "Fitted with Firth's penalty" in model.summary()


@separation_expected
def test_firths_fit_and_its_tests_minimise_the_penalised_loss():
    X = made_up(40)[0]
    y, design = (X["a"] + X["b"] > 0).to_numpy(), sm.add_constant(X).to_numpy()
    model = LogisticRegression().fit(X, y)
    full = optimize.minimize(lambda beta: firth_objective(design, y, beta), np.zeros(4), tol=1e-9)
    held = optimize.minimize(lambda beta: firth_objective(design, y, np.insert(beta, 2, 0)), np.zeros(3))
    assert_allclose(model.coefficients()["estimate"], full.x, atol=1e-4)
    assert model.anova(X, y).loc["b", "statistic"] == pytest.approx(2 * (held.fun - full.fun))
    assert sorted(separation_of(model)["columns"]) == ["a", "b"]
    assert "completely" in separation_of(model)["message"]


@separation_expected
def test_a_pure_reference_level_is_found_and_other_columns_are_not_blamed():
    X, y = made_up()
    group = np.where((y == 1) & (np.arange(200) < 20), "p", np.resize(["q", "r"], 200))
    model = LogisticRegression().fit(X.assign(group=pd.Categorical(group)), y)
    assert separation_of(model)["columns"] == ["group"]


@pytest.mark.parametrize("far", [1e2, 1e4, 1e6])
def test_a_distant_row_is_not_separation(far):
    X, y = made_up()
    expected = LogisticRegression().fit(X, y).coef_
    X.loc[200] = [far, 0, 0]
    assert_allclose(LogisticRegression().fit(X, np.append(y, 1)).coef_, expected, rtol=1e-6)


def test_a_level_whose_rows_are_sure_of_both_classes_is_not_separation():
    rng = np.random.default_rng(0)
    x = 3 * rng.normal(size=2000)
    y = rng.random(2000) < 1 / (1 + np.exp(-x))
    x[:20], x[20:40], y[:20], y[20:40] = 22, -22, True, False
    assert LogisticRegression().fit(np.column_stack([x, np.arange(2000) < 40]), y).penalty_ is None


@pytest.mark.filterwarnings("ignore:Left out")
@separation_expected
@pytest.mark.parametrize("classes", [2, 3])
def test_separation_is_found_exactly_when_a_linear_program_finds_it(classes):
    found = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        n = 8 * classes + seed % 12
        X = np.column_stack([rng.integers(0, 4, n), rng.random(n) < 0.3, rng.normal(size=n)])
        y = np.argsort(np.argsort(X @ rng.normal(size=3) + 1.2 * rng.normal(size=n))) * classes // n
        unit = np.eye(classes)[:, 1:]
        rows = zip(y, np.column_stack([np.ones(n), X]), strict=True)
        margins = np.array([np.kron(unit[own] - rival, x) for own, x in rows for rival in unit])
        best = optimize.linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
        found.append(LogisticRegression().fit(X, y).penalty_ is not None)
        assert found[-1] == (best.fun < -1e-7), seed
    assert 10 < sum(found) < 50


@separation_expected
@pytest.mark.parametrize("span", [10, 100, 1000])
def test_one_row_that_breaks_a_dependency_is_separation(span):
    """Age is schooling + experience + 6 in every row but one, so some direction moves that row alone."""
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"school": rng.integers(8, 18, 500), "work": rng.integers(0, span, 500)})
        X["age"] = X["school"] + X["work"] + 6 + 4 * (X.index == 0)
        model = LogisticRegression().fit(X, rng.random(500) < 0.7)
        assert sorted(separation_of(model)["columns"]) == ["age", "school", "work"], seed


@separation_expected
def test_separated_classes_get_a_weak_ridge_whatever_the_reference():
    table = pd.read_csv(ROOT / "examples/penguins.csv").dropna()
    X, y = table[["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]], table["species"]
    model = LogisticRegression(reference="Gentoo").fit(X, y)
    assert model.penalty_ == "ridge"
    assert_allclose(model.predict_proba(X), LogisticRidge(0.1).fit(X, y).predict_proba(X), atol=1e-9)
    assert model.coefficients().index.unique("class").tolist() == ["Adelie", "Chinstrap"]
    assert "p_value" not in model.coefficients()
    with pytest.raises(InputError, match="no tests"):
        model.anova()


@pytest.mark.parametrize("classes", [2, 3])
def test_a_wide_table_gets_a_weak_ridge(classes, tmp_path):
    X, y = np.random.default_rng(0).normal(size=(12, 40)), np.arange(12) % classes
    with pytest.warns(TenfoldWarning, match="40 terms on 12 rows.*weak ridge"):
        tenfold.save(LogisticRegression().fit(X, y), tmp_path / "model")
    model = tenfold.load(tmp_path / "model")
    assert (model.predict(X) == y).all()
    assert model.odds_ratios("iqr").shape == (40 * (classes - 1), 2)
    assert "weak ridge" in model.summary()


@pytest.mark.parametrize("classes", [2, 3])
def test_likelihood_ratio_tests_equal_refits(classes):
    X, y = mixed_table(n=300, classes=classes)
    weights = np.arange(300) % 3
    model = LogisticRegression(missing="fill").fit(X, y, weights)
    tests = model.anova(X, y, weights)
    for name in X:
        small = LogisticRegression(missing="fill").fit(X.drop(columns=name), y, weights)
        gain = small.statistics()["deviance"] - model.statistics()["deviance"]
        assert tests.loc[name, "statistic"] == pytest.approx(gain)
        assert_allclose(model.compare(small)[1:].astype(float), tests.loc[name][1:].astype(float), rtol=1e-7)
    assert tests.loc["region", "df"] == 3 * (classes - 1)
    assert tests.loc["a", "p_value"] == pytest.approx(
        stats.chi2.sf(tests.loc["a", "statistic"], classes - 1), abs=0
    )
    with pytest.raises(InputError, match="not the rows"):
        model.anova(X, y[::-1], weights)


def test_a_wald_test_of_one_term_is_its_z_test():
    model = LogisticRegression(covariance="HC2").fit(*made_up())
    assert_allclose(model.anova()["p_value"], model.coefficients()["p_value"][1:])
    assert set(model.anova()["test"]) == {"Wald (HC2)"}


def test_odds_ratios_by_unit_and_by_interquartile_range():
    X, y = made_up()
    X, counts = X.assign(group=np.resize(["p", "q"], 200)), np.arange(200) % 3 + 1
    for weights in (np.ones(200, dtype=int), counts):
        model = LogisticRegression().fit(X, y, weights)
        logs = model.coefficients(0.9)[["estimate", "lower", "upper"]][1:]
        steps = np.append(stats.iqr(np.repeat(X[list("abc")].to_numpy(), weights, axis=0), axis=0), 1)
        assert_allclose(model.odds_ratios(level=0.9).iloc[:, :3], np.exp(logs))
        assert_allclose(model.odds_ratios("iqr", 0.9).iloc[:, :3], np.exp(logs * steps[:, None]))


def test_diagnostics_match_statsmodels():
    X, y = made_up()
    theirs = sm.GLM(y, sm.add_constant(X), family=sm.families.Binomial()).fit(tol=1e-14)
    rows, influence = LogisticRegression().fit(X, y).diagnostics(X, y), theirs.get_influence()
    expected = [theirs.mu, theirs.resid_deviance, influence.hat_matrix_diag, influence.cooks_distance[0]]
    assert_allclose(rows[["fitted", "residual", "leverage", "cooks_distance"]].T, expected, rtol=1e-6)


@pytest.mark.parametrize("wrapper", [OneVsRestClassifier, OneVsOneClassifier])
def test_scikit_learns_wrappers_work(wrapper):
    X, y = made_up(classes=3)
    predictions = wrapper(LogisticRegression()).fit(X, y).predict(X)
    assert (predictions == LogisticRegression().fit(X, y).predict(X)).mean() > 0.85


def test_mistakes_are_named():
    with pytest.raises(InputError, match="no class"):
        LogisticRegression(reference=7).fit(*made_up(classes=3))
    with pytest.raises(InputError, match="always of the last"):
        LogisticRegression(reference=1).fit(*made_up())
    with pytest.raises(InputError, match="nothing to fit"):
        LogisticRegression(fit_intercept=False).fit(0 * X8, Y8)
