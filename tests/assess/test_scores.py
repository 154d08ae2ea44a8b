"""Assessment of plain scores: ROC, confusion, calibration, decisions and the bootstrap."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from support import reference, saheart
from tenfold import InputError, TenfoldWarning, assess


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    chances = expit(rng.normal(size=400).round(1))
    return (rng.random(400) < chances).astype(int), chances


def test_roc_matches_proc():
    X, y = saheart()
    expected = reference("roc")
    scores = {
        "fitted": reference("logistic")["saheart"]["fitted"],
        "age_decade": X["age"] // 10,
        "famhist": X["famhist"] == "Present",
    }
    curves = {name: assess.roc(y, each, positive=1) for name, each in scores.items()}
    for name, result in curves.items():
        case = expected[name]
        assert_allclose(
            [result.auc, result.variance, result.lower, result.upper],
            [case["auc"], case["delong_variance"], *case["delong_ci95"]],
            rtol=1e-10,
        )
        for part in case["partial"]:
            areas = [result.partial_auc(part["max_fpr"], standardize=each) for each in (False, True)]
            assert_allclose(areas, [part["area"], part["mcclish"]], rtol=1e-10)
        if "curve" in case:
            assert_allclose(
                result.curve[["fpr", "tpr"]].T, [case["curve"]["fpr"], case["curve"]["tpr"]], rtol=1e-10
            )
    test, case = curves["fitted"].compare(curves["age_decade"]), expected["paired_fitted_vs_age_decade"]
    assert_allclose([test.statistic, test.p_value], [case["z"], case["p"]], rtol=1e-10)


def test_delongs_variance_equals_its_definition_over_all_pairs(rows):
    y, scores = rows
    pairs = (np.sign(scores[y == 1][:, None] - scores[y == 0]) + 1) / 2
    result = assess.roc(y, scores)
    assert result.auc == pytest.approx(pairs.mean())
    assert result.variance == pytest.approx(
        sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1))
    )
    assert assess.roc(y, scores, positive=0).auc == pytest.approx(1 - result.auc)
    assert result.partial_auc(1) == pytest.approx(result.auc)
    assert result.compare(result).p_value == 1


def test_weights_and_precision_agree_with_scikit_learn(rows):
    weights = np.random.default_rng(1).random(400)
    assert assess.roc(*rows, sample_weight=weights).auc == pytest.approx(
        metrics.roc_auc_score(*rows, sample_weight=weights)
    )
    assert assess.precision_recall(*rows).average_precision == pytest.approx(
        metrics.average_precision_score(*rows)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 1], [0.2, 0.3]), "one class"),
        (([0, 1, 2], [1, 2, 3]), "positive="),
        (([0, 1], [1, np.nan]), "gap"),
        (([0, 1], [1, 2], "yes"), "no class"),
    ],
)
def test_bad_scores_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        assess.roc(*arguments)


def test_confusion_rates_have_wilsons_intervals():
    y, predicted = (
        np.repeat(["ill", "ill", "well", "well"], [8, 2, 5, 15]),
        np.repeat(["ill", "well", "ill", "well"], [8, 2, 5, 15]),
    )
    result = assess.confusion(y, predicted, positive="ill")
    assert result.matrix.to_numpy().tolist() == [[8, 2], [5, 15]]
    counts = {
        "sensitivity": (8, 10),
        "specificity": (15, 20),
        "precision": (8, 13),
        "miss_rate": (2, 10),
        "false_alarm_rate": (5, 20),
    }
    for rate, (hits, trials) in counts.items():
        assert_allclose(
            result.rates.loc[rate], [hits / trials, *proportion_confint(hits, trials, method="wilson")]
        )
    three = assess.confusion([0, 1, 2, 2], [0, 1, 1, 1]).rates
    assert three.loc[(1, "precision"), "estimate"] == pytest.approx(1 / 3)
    assert three.loc[(2, "precision")].isna().all()


def test_the_calibration_slope_is_a_logistic_regression_on_the_log_odds(rows):
    y, chances = rows
    bold = expit(2 * logit(chances))
    result, peer = assess.calibration(y, bold), sm.Logit(y, sm.add_constant(logit(bold))).fit(disp=0)
    assert_allclose(
        [result.intercept, result.slope, result.lower, result.upper],
        [*peer.params, *peer.conf_int()[1]],
        rtol=1e-7,
    )
    assert result.lower < 0.5 < result.upper < 1
    assert result.curve["rows"].sum() == 400
    with pytest.warns(TenfoldWarning, match="undefined"):
        assert np.isnan(assess.calibration([0, 1], [0.1, 0.9]).slope)


def test_thresholds_equal_a_search_of_every_threshold(rows):
    y, scores = rows
    candidates = np.unique(scores)
    totals = [5 * np.sum(y[scores < each]) + np.sum(1 - y[scores >= each]) for each in candidates]
    assert totals[list(candidates).index(assess.threshold(y, scores, cost=(5, 1)))] == min(totals)
    assert assess.threshold(y, scores, sensitivity=0.9) == max(
        each for each in candidates if np.mean(scores[y == 1] >= each) >= 0.9
    )
    assert assess.threshold(cost="3:1") == assess.threshold(cost=3) == 0.25


def test_the_least_expected_cost_may_be_to_abstain():
    costs = pd.DataFrame({"a": [9, 0], "b": [0, 9], "refer": [1, 1]}, index=["b", "a"])
    assert assess.least_cost([[0.95, 0.05], [0.5, 0.5], [0, 1]], costs, ["a", "b"]).tolist() == [
        "a",
        "refer",
        "b",
    ]


def test_the_bootstrap_of_a_mean_has_the_textbook_error_and_respects_groups():
    values = np.random.default_rng(0).normal(size=100)
    result = assess.bootstrap(np.mean, values, method="bca")
    assert result.std_error == pytest.approx(values.std() / 10, rel=0.05)
    assert_allclose(
        [result.lower, result.upper], values.mean() + values.std() * np.array([-0.196, 0.196]), atol=0.02
    )
    copies = assess.bootstrap(np.mean, values.repeat(4), groups=np.arange(400) // 4)
    assert copies.std_error == pytest.approx(result.std_error)


def test_the_bootstrap_keeps_a_series_labels():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)) + np.array([0, 9]), columns=["a", "b"])
    result = assess.bootstrap(lambda rows: rows.mean(), frame, resamples=100)
    assert result.upper["a"] < 1 < 8 < result.lower["b"]


@pytest.mark.parametrize(("positives", "negatives"), [(20, 200), (100, 100)])
def test_the_interval_of_average_precision_covers(positives, negatives):
    rng = np.random.default_rng(0)

    def draw(times):
        y = np.repeat([1, 0], [positives * times, negatives * times])
        return assess.precision_recall(y, 1.5 * y + rng.normal(size=len(y)))

    truth, runs = draw(500).average_precision, [draw(1) for _ in range(100)]
    assert np.mean([run.lower <= truth <= run.upper for run in runs]) >= 0.9
    spread = np.std([run.average_precision for run in runs])
    assert np.mean([run.upper - run.lower for run in runs]) < 7 * spread


def test_flags_can_predict_classes_of_0_and_1(rows):
    y, called = rows[0], rows[1] > 0.5
    assert_allclose(assess.confusion(y, called).matrix, metrics.confusion_matrix(y, called))
    with pytest.raises(InputError, match="holds text"):
        assess.confusion(y.astype(str), called)


def test_least_cost_matches_a_frame_of_probabilities_by_label():
    costs = pd.DataFrame([[0, 1], [1, 0]], ["a", "b"], ["a", "b"])
    assert assess.least_cost(pd.DataFrame({"b": [0.9], "a": [0.1]}), costs).tolist() == ["b"]
    with pytest.raises(InputError, match="negative"):
        assess.least_cost([[2, -3]], costs)
