"""A resample's score, which is taken from totals, against the metric of the rows that it draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

from tenfold.resampling.bootstrap import resample, resample_counts, score_with_interval
from tenfold.resampling.scores import HeldOut, as_score


def held_out_of(y, rng, folds=1):
    return HeldOut(y, rng.uniform(0.5, 2, len(y)), rng.integers(folds, size=len(y)), np.arange(len(y)))


@pytest.mark.parametrize("rows", [60, 7000])
def test_a_resamples_r2_is_that_of_its_rows(rows):
    rng = np.random.default_rng(0)
    y = rng.normal(size=rows)
    predictions, held_out = y + rng.normal(size=rows), held_out_of(y, rng)
    counts = next(resample_counts(held_out, 3, seed=0))
    expected = [
        metrics.r2_score(y, predictions, sample_weight=each[held_out.bundles] * held_out.weights)
        for each in counts
    ]
    assert_allclose(as_score("r2", held_out.scorer("r2", predictions)(counts)), expected, rtol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_resamples_auc_counts_the_pairs_within_each_fold_and_ties_as_halves(classes):
    rng = np.random.default_rng(1)
    y = rng.integers(classes, size=90)
    scores = np.round(rng.random((90, classes)) + 0.4 * np.eye(classes)[y], 1)
    held_out = held_out_of(y, rng, folds=3)
    counts = next(resample_counts(held_out, 4, seed=0))

    def area(label, weights):
        pairs = np.outer(weights * (y == label), weights * (y != label))
        pairs *= np.equal.outer(held_out.folds, held_out.folds)
        return np.average(
            (1 + np.sign(np.subtract.outer(scores[:, label], scores[:, label]))) / 2, weights=pairs
        )

    labels = range(classes == 2, classes)
    expected = [np.mean([area(label, each * held_out.weights) for label in labels]) for each in counts]
    assert_allclose(as_score("auc", held_out.scorer("auc", scores)(counts)), expected, rtol=1e-12)


def test_bundles_of_many_rows_give_the_standard_error_of_the_rows_even_when_they_are_sorted():
    errors = np.sort(np.random.default_rng(2).exponential(size=40_000))
    held_out = HeldOut(errors, np.ones(40_000), np.zeros(40_000, dtype=np.int64), np.arange(40_000))
    draws = resample(held_out, [held_out.scorer("mae", np.zeros(40_000))], seed=0).drawn
    assert len(held_out.once) < 40_000
    assert draws.std() == pytest.approx(errors.std() / 200, rel=0.08)


def test_resamples_whose_rows_all_have_one_value_have_no_r2_and_leave_its_interval_alone():
    rng = np.random.default_rng(3)
    y = np.append(rng.uniform(5, 10, 5), np.zeros(95))
    predictions, held_out = 0.8 * y + rng.normal(0, 0.5, 100), held_out_of(y, rng, folds=5)
    counts = next(resample_counts(held_out, 50, seed=0)) * (y == 0)
    assert np.isnan(held_out.scorer("r2", predictions)(counts)).all()
    assert score_with_interval(held_out, "r2", predictions, seed=0).lower > 0


def test_the_interval_of_an_auc_covers_the_truth_when_one_class_has_two_rows():
    rng, y, covered = np.random.default_rng(4), (np.arange(60) < 2).astype(np.int64), 0
    for seed in range(80):
        scores = np.outer(rng.normal(size=60) + 1.5 * y, [-1, 1])
        _, lower, upper = score_with_interval(held_out_of(y, rng), "auc", scores, seed)
        covered += lower <= stats.norm.cdf(1.5 / np.sqrt(2)) <= upper
    assert covered >= 72


def test_a_brier_interval_of_two_classes_ends_at_one():
    y, chances = np.array([0, 1, 0, 1]), np.array([0.9, 0.1, 0.2, 0.05])
    held_out = HeldOut(y, np.ones(4), np.zeros(4, dtype=np.int64), np.arange(4), n_classes=2)
    score = score_with_interval(held_out, "brier", np.column_stack([1 - chances, chances]), 0)
    assert score.estimate < score.upper <= 1


@pytest.mark.parametrize(("metric", "least_mistake"), [("log_loss", np.log(2)), ("brier", 0.25)])
def test_a_few_sure_and_right_rows_cannot_promise_a_loss_near_zero(metric, least_mistake):
    """One new row in a hundred may be on the wrong side, and forty rows usually hold none."""
    y = np.arange(40) % 2
    held_out = HeldOut(y, np.ones(40), np.arange(40) % 5, np.arange(40), n_classes=2)
    chances = np.abs(np.eye(2)[y] - np.linspace(1e-5, 1e-4, 40)[:, None])
    loss, error = (score_with_interval(held_out, name, chances, 0) for name in (metric, "error"))
    assert loss.estimate < 1e-4
    assert error.upper > 0.05
    assert loss.upper == pytest.approx(least_mistake * error.upper)
