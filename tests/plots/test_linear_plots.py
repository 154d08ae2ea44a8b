import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from support import mixed_table
from tenfold import (
    InputError,
    LinearRegression,
    LogisticRegression,
    LogisticRidge,
    Ridge,
    RobustRegression,
    SubsetRegression,
    TenfoldWarning,
    plots,
)

X, Y = mixed_table()


def drawn(function, *arguments, **options):
    ax = Figure().subplots()
    assert function(*arguments, ax=ax, **options) is ax
    return ax


def points(ax):
    return np.sort(np.asarray(ax.collections[-1].get_offsets()), axis=0)


def test_the_residual_plots_show_the_diagnostics():
    model = LinearRegression(missing="fill").fit(X, Y)
    rows = model.diagnostics(X, Y)
    assert_allclose(
        points(drawn(plots.residuals, model, X, Y)), np.sort(rows[["fitted", "residual"]], axis=0)
    )
    assert_allclose(points(drawn(plots.qq, rows))[:, 1], np.sort(rows["standardized"]))
    ax = drawn(plots.leverage, rows)
    assert_allclose(points(ax), np.sort(rows[["leverage", "standardized"]], axis=0))
    assert ax.texts[0].get_text() == str(rows["cooks_distance"].idxmax())


def test_any_regressor_has_residuals_but_no_leverage():
    model = Ridge().fit(X, Y)
    assert_allclose(points(drawn(plots.qq, model, X, Y))[:, 1], np.sort(Y - model.predict(X)))
    with pytest.raises(InputError, match="needs leverage"):
        drawn(plots.leverage, model, X, Y)
    with pytest.raises(InputError, match="keeps no rows"):
        drawn(plots.residuals, model)


def test_the_coefficient_plot_keeps_the_clearest_terms_in_order():
    model = LinearRegression(missing="fill").fit(X.rename(columns={"a": "$a$"}), Y)
    ax = drawn(plots.coefficients, model, most=2, level=0.5)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == [r"\$a\$", "b"]
    limits = model.coefficients(0.5).loc[["$a$", "b"], ["lower", "upper"]]
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], limits)


@pytest.mark.parametrize(
    ("model", "classes"), [(LogisticRegression(missing="fill"), "qr"), (LogisticRidge(1.0), "pqr")]
)
def test_each_class_gets_its_own_coefficients(model, classes):
    ax = drawn(plots.coefficients, model.fit(*mixed_table(n=300, classes=3)))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(classes)


def test_residuals_take_the_weights_of_a_robust_fit_and_a_subset_has_no_path_of_alphas():
    rows = np.random.default_rng(0).normal(size=(20, 3))
    given = rows[:, :2], rows[:, 2], np.linspace(1, 2, 20)
    ax = plots.residuals(RobustRegression().fit(*given), *given, ax=Figure().subplots())
    assert len(ax.collections[0].get_offsets()) == 20
    with pytest.raises(InputError, match="A path needs"):
        plots.coefficient_path(SubsetRegression("forward", size=2).fit(*given))


@pytest.mark.parametrize("function", [plots.residuals, plots.qq, plots.leverage])
def test_the_residual_plots_leave_out_the_rows_that_the_fit_did(function):
    with pytest.warns(TenfoldWarning, match="Left out"):
        model = LinearRegression().fit(X, Y)
    assert len(points(drawn(function, model, X, Y))) == len(X.dropna())
