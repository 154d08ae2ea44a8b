"""Tables for a manuscript."""

import numpy as np
import pandas as pd
import pytest

from tenfold import InputError, LinearRegression, LogisticRegression, Ridge, assess, regression_table
from tenfold.report.manuscript.names import readable_names

rng = np.random.default_rng(0)
T = pd.DataFrame({"x": rng.normal(size=90), "region": ["east", "east", "north"] * 30})
Y = T["x"] + rng.normal(size=90)


def test_models_stand_side_by_side():
    small, large = LinearRegression("x").fit(T, Y), LinearRegression("x * region").fit(T, Y)
    models = {"A": small, "B": large, "C": Ridge(1.0, formula="x").fit(T, Y)}
    table = regression_table(models, "frame", labels={"x": "Dose"})
    assert list(table.index[:6]) == ["Intercept", "Dose", "region: north", "Dose × region: north", "n", "R²"]
    assert list(table) == ["A: estimate (95% CI)", "B: estimate (95% CI)", "C: estimate"]
    row = small.coefficients().loc["x"]
    assert list(table.iloc[1:3, 0]) == [f"{row.estimate:.2f} ({row.lower:.2f}, {row.upper:.2f})", ""]


def test_ratios_are_given_only_where_they_mean_something():
    model = LogisticRegression().fit(T, Y > 0)
    table, row = regression_table(model, "frame", ratios=True, p_values=True), model.odds_ratios().loc["x"]
    assert list(table) == ["Odds ratio (95% CI)", "p"]
    assert list(table.iloc[0]) == [f"{row.odds_ratio:.2f} ({row.lower:.2f}, {row.upper:.2f})", "<0.001"]
    assert "x: 1 vs 0" in regression_table(assess.contrast(model, T, "x", (0, 1), "link"), ratios=True)
    for other in (LinearRegression().fit(T, Y), assess.marginal_effects(model, T)):
        with pytest.raises(InputError, match="log odds"):
            regression_table(other, ratios=True)


def test_each_class_has_a_column():
    model = LogisticRegression().fit(T, np.digitize(Y, [-1, 1]))
    table = regression_table([model], "frame", uncertainty="std_error")
    assert list(table) == ["Model 1, 1: estimate (SE)", "Model 1, 2: estimate (SE)"]


def test_names_are_split_only_between_factors():
    terms = ["age[(0, 10]]:t[12:30]", "rbf(x, [1, 2])[1]", "a:b:mass[kg]", "day: month[May]"]
    expected = ["age: (0, 10] × t: 12:30", "rbf(x, [1, 2]): 1", "a:b × mass[kg]", "day: month: May"]
    assert readable_names(terms, ["a:b", "mass[kg]"], {}) == expected


@pytest.mark.parametrize(
    ("format", "escaped"),
    [
        ("markdown", r"a\|b \_%\&\#\$\{\}\~\^\\\<i\>"),
        (
            "latex",
            r"a\textbar{}b \_\%\&\#\$\{\}\textasciitilde{}\textasciicircum{}\textbackslash{}\textless{}i\textgreater{}",
        ),
        ("html", r"a|b _%&amp;#${}~^\&lt;i&gt;"),
    ],
)
def test_users_text_is_escaped_and_numbers_are_left_as_written(format, escaped):
    text = "a|b\n_%&#${}~^\\<i>"
    written = regression_table({text: pd.DataFrame({"estimate": [0.5, 0.00012]}, [text, "007"])}, format)
    assert written.count(escaped) == 2
    assert all(each in written for each in ("0.50", "0.00012", "007"))
