"""Formulas: the grammar, the bases, and the way that a model uses them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tenfold
from support import mixed_frame, mixed_table
from tenfold import InputError, LogisticRidge, Ridge, TenfoldWarning
from tenfold.data.formula.grammar import parse
from tenfold.data.sample import to_sample
from tenfold.store.records import validate

rng = np.random.default_rng(0)
N = 90
X = pd.DataFrame(
    {
        "x": rng.uniform(1, 9, N),
        "z": rng.normal(size=N),
        "g": pd.Categorical(rng.choice(list("abc"), N)),
        "h": pd.Categorical(rng.choice(list("uv"), N)),
        "k": rng.integers(1, 4, N),
        "on": rng.random(N) < 0.5,
        "my size": rng.normal(size=N),
    }
)
Y = np.sin(X["x"].to_numpy()) + rng.normal(size=N) / 5


def design(formula, table=X, weights=None, **options):
    """The blueprint of an unpenalised model, and its design as a frame."""
    model = Ridge(formula=formula, **options)
    sample = to_sample(model._used_columns(table), np.zeros(len(table)), weights, classify=False)
    blueprint = model._blueprint(sample, reference=True)
    return blueprint, pd.DataFrame(blueprint.apply(sample.table), columns=blueprint.terms)


def least_squares(columns, y):
    full = np.column_stack([np.ones(len(y)), columns])
    return full @ np.linalg.lstsq(full, y)[0]


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("a*b*c", "a b c a:b a:c b:c a:b:c"),
        ("~ a:b + c + b:a + c", "c a:b"),
        ("(a + b):c", "a:c b:c"),
        ("a*b:c", "a b:c a:b:c"),
        (". - b + log(b)", "a c log(b)"),
        (".*. - a:c", "a b c a:b b:c"),
        ("a - a + a:a + 1", "a"),
        ("sqrt( log(`a`+1.0) )", "sqrt(log(a+1))"),
        ("poly(a, degree=2) + poly(a,2)", "poly(a,2)"),
        ("fourier(a, period=365.25, order=2)", "fourier(a,2,365.25)"),
    ],
)
def test_operators_expand_as_in_r(formula, terms):
    found = [":".join(each.name.replace(" ", "") for each in term) for term in parse(formula, "abc").terms]
    assert found == terms.split()


def test_awkward_names_can_be_written():
    names = ["1stFlrSF", "Sepal.Length", "größe", "a`b", "2020", "log", "x + y"]
    assert parse("1stFlrSF + Sepal.Length + größe + `a``b` + `2020` + log + `x + y`", names).columns == names


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("x + §zz", 'no column "zz". Did you mean "z"'),
        ("x + §my size", "back-quotes"),
        ("x +§", "the formula ends"),
        ("§", "the formula ends"),
        ("(x + z§", 'Expected ")"'),
        ("x§) + z", 'not ")"'),
        ("x§^2", "poly(x, 2)"),
        ("§log(y) ~ x", "left side"),
        ("y ~ x §~ z", 'one "~"'),
        ("x + §offset(log(z))", "exposure="),
        ("I(x §% 2)", "+ - * / ^"),
        ("I(§eval(x))", "no function"),
        ("I(x *§)", "a column's name"),
        ("§I(2 + 2)", "needs a column"),
        ("§I(x / g)", '"g" is a category'),
        ("§I(x * hour(z))", "needs dates"),
        ("log(x §/ z)", "inside I()"),
        ("x - §1", "fit_intercept=False"),
        ("x + §`z", "never closed"),
        ("§__import__('os')", "no function"),
        ("log(§poly(x, 2))", "cannot go inside"),
        ("log(x §+ z)", "inside I()"),
        ("poly(x§)", "needs its degree"),
        ("poly(x, §2.5)", "whole number"),
        ("spline(x, §1e9)", "from 1 to 500"),
        ("spline(x, 3, §4)", "does not take"),
        ("fourier(x, 1, §0)", "above 0"),
        ("fourier(x, 1, §1e999)", "finite"),
        ("x + §log(g)", '"g" is a category'),
        ("x + §poly(k, 3)", "needs 4 distinct values"),
        ("C(g, §'d')", 'no level "d"'),
        ("C(g, a) + C(g, §b):x", "another reference"),
    ],
)
def test_a_mistake_is_pointed_at(marked, words):
    with pytest.raises(InputError) as caught:
        Ridge(formula=marked.replace("§", "")).fit(X, Y)
    message, shown, caret = str(caught.value).split("\n")
    assert words in message
    assert (shown[4:], caret[4:]) == (marked.replace("§", ""), " " * marked.index("§") + "^")


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("(" * 5000 + "x" + ")" * 5000, "nested"),
        ("log(" * 5000 + "x" + ")" * 5000, "nested"),
        ("*".join(f"log(x + {shift})" for shift in range(40)), "expands to"),
        ("fourier(x, 400, 7):fourier(z, 400, 7)", "too large"),
        (["x"], "must be text"),
    ],
    ids=["parentheses", "calls", "terms", "columns", "list"],
)
def test_a_runaway_is_refused_briefly(formula, words):
    with pytest.raises(InputError, match=words) as caught:
        Ridge(formula=formula).fit(X, Y)
    assert len(str(caught.value)) < 450


WORDS = "x g k on . + - * : ( ) , [ ] = 1 2 0 log( poly( spline( rbf( C( fourier( ` ' raw df".split()  # noqa: SIM905


@settings(max_examples=150)
@given(st.lists(st.sampled_from(WORDS), max_size=7))
def test_any_text_is_a_fit_or_an_input_error(words):
    try:
        model = Ridge(1.0, formula=" ".join(words)).fit(X, Y)
    except InputError:
        return
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("g*h", "g[b] g[c] h[v] g[b]:h[v] g[c]:h[v]"),
        ("g + g:h", "g[b] g[c] g[a]:h[v] g[b]:h[v] g[c]:h[v]"),
        ("x*g", "x g[b] g[c] x:g[b] x:g[c]"),
        ("g + g:x", "g[b] g[c] g[a]:x g[b]:x g[c]:x"),
        ("x:z + x:h", "x:z x:h[u] x:h[v]"),
        ("x*on", "x on x:on"),
        ("h*on", "h[v] on h[v]:on"),
        ("on + on:x", "on on[False]:x on[True]:x"),
        ("C(g, 'b') + x + g:x", "g[a] g[c] x g[a]:x g[c]:x"),
        ("C(k, 2.0) + C(on, TRUE)", "k[1] k[3] on[False]"),
        ("x + g + h - 1", "x g[a] g[b] g[c] h[v]"),
        ("log(x) + g*h + 0", "log(x) g[a] g[b] g[c] h[v] g[b]:h[v] g[c]:h[v]"),
    ],
)
def test_categories_follow_marginality_and_leave_nothing_aliased(formula, terms):
    intercept = not formula.endswith(("- 1", "+ 0"))
    columns = design(formula, fit_intercept=intercept)[1]
    assert list(columns) == terms.split()
    full = (columns.assign(one=1.0) if intercept else columns).to_numpy()
    assert np.linalg.matrix_rank(full) == full.shape[1]


def test_columns_hold_what_their_names_say():
    blueprint, columns = design("log(x)*g + sqrt(x):h:z + fourier(k, 1, 4) + poly(z, 2, raw=True)")
    assert_allclose(columns["log(x):g[c]"], np.log(X["x"]) * (X["g"] == "c"))
    assert_allclose(columns["sqrt(x):h[u]:z"], np.sqrt(X["x"]) * (X["h"] == "u") * X["z"])
    assert_array_equal(columns["fourier(k, 1, 4)[sin1]"], X["k"].map({1: 1, 2: 0, 3: -1}))
    assert_allclose(columns["poly(z, 2, raw=True)[2]"], X["z"] ** 2)
    assert list(columns.columns[blueprint.indicator]) == ["g[b]", "g[c]"]
    assert blueprint.names[blueprint.sources[-1]] == "sqrt(x):h:z"


def test_a_penalised_model_keeps_every_level():
    terms = Ridge(formula="C(h, 'u')*z").fit(X, Y).coefficients().index
    assert list(terms) == ["(intercept)", "h[u]", "h[v]", "z", "h[u]:z", "h[v]:z"]


def test_poly_equals_rs():
    columns = design("poly(x, 2)", pd.DataFrame({"x": [1, 2, 3, 4, 5]}))[1]
    assert_allclose(
        columns.T, [np.arange(-2, 3) / 10**0.5, np.array([2, -1, -2, -1, 2]) / 14**0.5], atol=1e-15
    )


def test_poly_is_accurate_at_degree_ten_far_from_zero():
    x, new = 1e6 + np.random.default_rng(1).uniform(0, 3, (2, 200)) ** 2
    truth = np.polynomial.Chebyshev(np.ones(11), domain=[1e6, 1e6 + 9])
    columns = design("poly(x, 10)", pd.DataFrame({"x": x}))[1].to_numpy()
    assert_allclose(columns.T @ columns, np.eye(10), atol=1e-12)
    model = Ridge(0, formula="poly(x0, 10)").fit(x[:, None], truth(x))
    assert_allclose(model.predict(new[:, None]), truth(new), atol=1e-8)


def test_spline_spans_the_textbooks_natural_basis_and_is_linear_beyond_the_data():
    x, knots = X["x"].to_numpy(), np.quantile(X["x"], np.linspace(0, 1, 6))
    d = (np.maximum(x[:, None] - knots[:-1], 0) ** 3) / (knots[-1] - knots[:-1])  # ESL (5.4) and (5.5)
    model = Ridge(0, formula="spline(x, 5)").fit(X, Y)
    assert_allclose(
        model.predict(X), least_squares(np.column_stack([x, d[:, :-1] - d[:, -1:]]), Y), atol=1e-9
    )
    for edge, way in ((x.min(), -1), (x.max(), 1)):
        at = edge + way * np.array([-1e-4, 0, 5, 100])
        slopes = np.diff(model.predict(pd.DataFrame({"x": at}))) / np.diff(at)
        assert_allclose(slopes, slopes[0], rtol=1e-6)


def test_ties_do_not_cost_a_spline_its_columns():
    table = pd.DataFrame({"x": np.r_[np.zeros(80), 1:11]})
    assert np.linalg.matrix_rank(design("spline(x, 4)", table)[1]) == 4


def test_rbf_takes_a_count_or_the_centres():
    assert_allclose(design("rbf(x, [2, 5])")[1].iloc[:, 1], np.exp(-(((X["x"] - 5) / 3) ** 2) / 2))
    assert Ridge(0, formula="rbf(x, 7)").fit(X, Y).score(X, Y) > 0.85


def test_a_gap_gets_the_mean_of_each_basis_column_and_one_indicator():
    table = X.assign(x=X["x"].mask(np.arange(N) < 9))
    columns = design("log(x) + spline(x, 2)", table)[1]
    assert list(columns) == ["log(x)", "x[(missing)]", "spline(x, 2)[1]", "spline(x, 2)[2]"]
    assert_allclose(columns.iloc[0], columns.iloc[9:].mean() + np.array([0, 1, 0, 0]))


def test_an_unseen_number_in_c_gets_the_average_and_one_warning():
    model = Ridge(1.0, formula="C(k)*z").fit(X, Y)
    with pytest.warns(TenfoldWarning, match='"7" in "k"') as caught:
        unseen = model.predict(X[:1].assign(k=7))
    assert len(caught) == 1
    assert_allclose(unseen, model.predict(X.assign(z=X["z"][0])).mean())


def test_a_rare_reference_is_not_pooled():
    table = pd.DataFrame({"g": list("aaaabbbccd")})
    with pytest.warns(TenfoldWarning, match="pooled"):
        assert list(design("C(g, d)", table, max_levels=2)[1]) == ["g[a]", "g[(other)]"]


def test_the_log_of_zero_names_the_users_row():
    table = X.assign(x=X["x"].mask(np.arange(N) == 4, 0))
    with pytest.raises(InputError, match='in row 5 "x" is 0'):
        Ridge(formula="log(x)").fit(table, Y, np.arange(N) > 1)
    with pytest.raises(InputError, match='in row 5 "x" is 0'):
        Ridge(formula="log(x)").fit(X, Y).predict(table)


def test_a_fold_may_lack_the_reference_or_a_distinct_value():
    table = X.assign(g=["rare", *X["g"][1:]], k=[9, *X["k"][1:]])
    model = LogisticRidge(formula="C(g, rare) + poly(k, 3) + spline(k, 3):z", cv=3).fit(table, Y > 0)
    assert np.isfinite(model.tuning_["error"]).all()


@pytest.mark.parametrize("formula", ["g + log(x)", ". - gaps - bad - lists"])
def test_unused_columns_do_not_matter(formula):
    messy = X.assign(gaps=np.nan, bad=np.inf, lists=[[1]] * N)
    model = Ridge(formula=formula, missing="drop", cv=3).fit(messy, Y)
    expected = Ridge(formula=formula.partition(" -")[0], cv=3).fit(X, Y).predict(X)
    for rows in (messy, X, pl.from_pandas(X)):
        assert_array_equal(model.predict(rows), expected)
    assert list(model.feature_names_in_) == list(messy)


def test_an_array_keeps_its_width(tmp_path):
    array = X[["z", "k", "x"]].to_numpy(copy=True)
    array[0, 1] = np.inf
    tenfold.save(Ridge(formula="log(x2) + x0").fit(array, Y), tmp_path / "model.tenfold")
    model = tenfold.load(tmp_path / "model.tenfold")
    assert_allclose(model.predict(array), Ridge(formula="log(x) + z").fit(X, Y).predict(X))
    with pytest.raises(InputError, match="expecting 3 features"):
        model.predict(array[:, :2])


def test_the_dot_is_the_model_without_a_formula_and_makes_no_copy():
    table, y = mixed_table()
    plain = Ridge().fit(table, y).coefficients()
    for formula in (".", ". + C(region, north)"):
        pd.testing.assert_frame_equal(Ridge(formula=formula).fit(table, y).coefficients(), plain)
    array = rng.normal(size=(N, 3))
    model = Ridge(formula=".").fit(array, Y)
    assert model._model.predictor.blueprint.apply(model._table(array)) is array


def test_one_alone_is_the_intercept():
    assert_allclose(Ridge(formula="1").fit(X, Y).predict(pl.from_pandas(X)), np.full(N, Y.mean()))


def test_a_blueprint_whose_parts_disagree_is_refused():
    blueprint = design("spline(x, 3)*g")[0]
    for change in ({"products": ((0,), (7,))}, {"terms": ("x",)}, {"names": ()}):
        with pytest.raises(tenfold.ModelFileError):
            validate(replace(blueprint, **change))


def test_a_formula_can_win_the_main_job(tmp_path):
    frame = mixed_frame()
    study = tenfold.fit(frame, target="y", folds=3, models={"mine": Ridge(formula="b + poly(a, 2)")})
    assert study.winner == "mine"
    tenfold.save(study.model, tmp_path / "model.tenfold")
    limits = tenfold.load(tmp_path / "model.tenfold").predict_interval(frame[["a", "b"]], level=0.8)
    assert 0.7 < ((limits[:, 0] < frame["y"]) & (frame["y"] < limits[:, 1])).mean() < 0.95
