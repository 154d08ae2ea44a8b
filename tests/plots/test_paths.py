import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from support import mixed_table
from tenfold import InputError, Lasso, LogisticLasso, LogisticRidge, Ridge, plots

SHORT = {"n_alphas": 10, "cv": 3}


def drawn(function, *arguments, **options):
    ax = Figure(figsize=(5.2, 3.4)).subplots()
    assert function(*arguments, ax=ax, **options) is ax
    ax.figure.draw_without_rendering()
    return ax


def lines(ax):
    return {line.get_label(): line for line in ax.lines if not line.get_label().startswith("_")}


@pytest.mark.parametrize("model", [Ridge(), Lasso(**SHORT), Lasso(solver="lars", **SHORT)])
def test_a_path_names_its_largest_lines_on_the_penalised_scale(model):
    X, y = mixed_table()
    ax = drawn(plots.coefficient_path, model.fit(X.assign(a=1000 * X["a"]), y), top=3)
    assert len(lines(ax)) == 3
    assert set(lines(ax)) <= {text.get_text() for text in ax.texts}
    assert_allclose(lines(ax)["a"].get_ydata(), model.path_["a"] * 1000 * X["a"].std(ddof=0))
    assert ax.xaxis_inverted()


def test_a_path_of_several_classes_can_show_one():
    model = LogisticLasso(**SHORT).fit(*mixed_table(classes=3))
    assert "a: r" in lines(drawn(plots.coefficient_path, model))
    ax = drawn(plots.coefficient_path, model, of_class="r", scaled=False)
    assert_allclose(lines(ax)["a"].get_ydata(), model.path_["r", "a"])


def test_a_path_on_which_nothing_enters_is_an_empty_figure():
    assert lines(drawn(plots.coefficient_path, Lasso([100, 50], cv=2).fit(*mixed_table()))) == {}


def test_the_tuning_curve_has_a_bar_of_one_standard_error_at_each_setting():
    model = LogisticRidge([10, 1, 0.01]).fit(*mixed_table(classes=2))
    ax, frame = drawn(plots.tuning_curve, model), model.tuning_
    ends = np.array(ax.collections[0].get_segments())[:, :, 1]
    assert_allclose(ends, np.c_[frame["error"] - frame["std_error"], frame["error"] + frame["std_error"]])
    assert ax.get_xscale() == "log"


def test_each_value_of_an_outer_setting_gets_a_curve():
    model = Lasso(l1_ratio=[0.5, 1], **SHORT).fit(*mixed_table())
    assert list(lines(drawn(plots.tuning_curve, model.tuning_))) == ["l1_ratio 1", "l1_ratio 0.5"]


@pytest.mark.parametrize(
    ("values", "scale"),
    [([0, 1, 2], "linear"), ([50.0, 0.1, 0.0], "symlog"), (["sqrt", 0.5, None], "linear")],
)
def test_any_kind_of_setting_is_drawn(values, scale):
    frame = pd.DataFrame(
        {"size": values, "error": [3, 1, np.nan], "std_error": 0.1, "chosen": [False, True, False]}
    )
    assert drawn(plots.tuning_curve, frame).get_xscale() == scale


@pytest.mark.parametrize("function", [plots.coefficient_path, plots.tuning_curve])
def test_a_model_that_tuned_nothing_is_refused(function):
    with pytest.raises(InputError, match='"auto" or a list'):
        drawn(function, Lasso(0.1).fit(*mixed_table()))
