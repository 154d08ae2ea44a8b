"""The parts of the report that are for someone who must decide."""

import html

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.neighbors import KNeighborsRegressor

import tenfold
from support import mixed_frame
from tenfold.findings import collecting
from tenfold.report.coefficients import in_class_order, per_deviation
from tenfold.report.opening import opening_blocks
from tenfold.report.page import render
from tenfold.report.slices import slice_blocks
from tenfold.study.assess.examples import explain_rows


def fit(frame, **options):
    with collecting():
        return tenfold.fit(frame, "y", **{"models": "linear", "folds": 2} | options)


def numbers(n=300):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n, 3)), columns=["a", "b", "y"])


@pytest.mark.parametrize("positive", ["p", "q"])
def test_with_costs_the_opening_counts_the_decisions(positive):
    frame = mixed_frame(classes=2)
    results = fit(frame, cost="3:1", positive=positive).results
    cost, decisions = (block.text for block in opening_blocks(results, None)[:2])
    actual = frame["y"].to_numpy()[results.scored.rows.rows] == positive
    flagged = results.scored.predictions[:, "pq".index(positive)] >= 0.25
    assert f"against {min(3 * actual.mean(), 1 - actual.mean()):.3g} for flagging" in cost
    assert "25% or more" in decisions
    assert (
        f"flagged {flagged.sum()}: it caught {(flagged & actual).sum()} of the {actual.sum()} " in decisions
    )
    assert f"missed {(~flagged & actual).sum()}, and raised {(flagged & ~actual).sum()} false" in decisions


def test_hostile_names_stay_text_in_the_opening_the_slices_and_the_rows_of_a_foreign_winner():
    frame = numbers()
    frame["<b>kind"] = np.where(frame.pop("b") > 0.5, "<script>$x$", "plain")
    frame["y"] = 20 * frame["a"] + frame["y"] * np.where(frame["<b>kind"] == "plain", 1, 6)
    page = render(
        fit(frame.rename(columns={"a": "<img src=x>"}), models={"near": KNeighborsRegressor()}).results
    )
    assert not any(markup in page for markup in ("<script", "<img", "<b>kind", "could not be"))
    text = html.unescape(page)
    assert 'One column, "<img src=x>", carries nearly everything' in text
    assert '"<b>kind" is "<script>$x$"' in text
    assert "<b>kind = <script>$x$" in text


def test_a_winning_baseline_is_said_plainly():
    results = fit(numbers(), models={"silly": DummyRegressor(strategy="constant", constant=9)}).results
    page = render(results)
    assert "same guess for every row, since" in page
    assert "Check first: The model is not clearly better" in page
    assert "Why these predictions" not in page
    assert "No slice stands out" in slice_blocks(results)[1].text


def test_coefficients_are_for_a_standard_deviation_of_numbers_only():
    frame = numbers().assign(b=lambda rows: 1000 * rows["b"], on=[0.0, 1.0] * 150, kind=list("uvw") * 100)
    results = fit(frame).results
    model = results.models["linear"]
    slopes = model.coefficients()[1:]
    steps = per_deviation(slopes, model, results.sample, most=5) / slopes
    expected = [*frame[["a", "b"]].std(ddof=0), 1, 1, 1]
    for column in ("estimate", "lower", "upper"):
        np.testing.assert_allclose(steps[column], expected)


def test_classes_keep_their_declared_order_and_explained_rows_add_up():
    frame, order = numbers(), ["low", "mid", "high"]
    frame["y"] = pd.qcut(2 * frame["a"] + frame["y"], 3, labels=order)
    results = fit(frame, models="ridge").results
    table = in_class_order(results.models["ridge"].coefficients(), results.target)
    assert table.index.unique("class").tolist() == order
    examples = explain_rows(results).shown
    assert [each.label for each in examples] == order
    for each in examples:
        row = frame.iloc[[each.row]]
        assert each.cells["a"] == row["a"].item()
        assert each.contributions.sum() == pytest.approx(results.model.predict_proba(row).max())
