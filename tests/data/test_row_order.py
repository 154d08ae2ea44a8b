"""Rows are paired by position, so the same index labels in another order are an error."""

import numpy as np
import pandas as pd
import pytest

import tenfold
from tenfold import InputError, LinearRegression, LogisticRegression, LogisticRidge, Ridge, assess

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.normal(size=60)})
Y = X["x"] + RNG.normal(size=60)
LABELS, WEIGHTS, GROUPS = Y > 0, 1 + Y.abs(), pd.Series(np.arange(60) % 12)


def fitted():
    return LinearRegression().fit(X, Y)


CALLS = {
    "fit": lambda order: Ridge().fit(X, order(Y)),
    "fit with a formula": lambda order: LinearRegression("x").fit(X, order(Y)),
    "weights": lambda order: Ridge().fit(X, Y, order(WEIGHTS)),
    "weights beside an array": lambda order: Ridge().fit(X.to_numpy(), Y, order(WEIGHTS)),
    "groups": lambda order: Ridge().fit(X, Y, groups=order(GROUPS)),
    "partial_fit": lambda order: LogisticRidge(1.0).partial_fit(X, LABELS).partial_fit(X, order(LABELS)),
    "Bayesian partial_fit": lambda order: tenfold.BayesianRegression().fit(X, Y).partial_fit(X, order(Y)),
    "score": lambda order: fitted().score(X, order(Y)),
    "accuracy": lambda order: LogisticRegression().fit(X, LABELS).score(X, order(LABELS)),
    "diagnostics": lambda order: tenfold.RobustRegression().fit(X, Y).diagnostics(X, order(Y)),
    "cross_validate": lambda order: assess.cross_validate(Ridge(1.0), X, order(Y), cv=2),
    "time": lambda order: assess.split(X, time=order(GROUPS)),
    "learning_curve": lambda order: assess.learning_curve(Ridge(1.0), X, order(Y), cv=2),
    "importance": lambda order: assess.permutation_importance(fitted(), X, order(Y)),
    "bootstrap": lambda order: assess.bootstrap(np.dot, Y, order(WEIGHTS), resamples=100),
    "roc": lambda order: assess.roc(LABELS, order(X["x"])),
    "confusion": lambda order: assess.confusion(LABELS, order(X["x"] > 0)),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_same_labels_in_another_order_are_refused(name):
    CALLS[name](lambda series: series)
    with pytest.raises(InputError, match="index in another order"):
        CALLS[name](lambda series: series[::-1])


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(60) // 2),
        pd.Index([*range(30), *map(str, range(29)), None]),
        pd.MultiIndex.from_product([range(6), list("abcdefghij")]),
        pd.date_range("2024-01-01", periods=60),
    ],
    ids=["repeated", "mixed", "two levels", "dates"],
)
def test_any_kind_of_index_is_checked_and_labels_that_differ_pair_by_position(index):
    with pytest.raises(InputError, match="index of y"):
        LinearRegression().fit(X.set_axis(index), Y.set_axis(index).iloc[::-1])
    assert LinearRegression().fit(X.set_axis(index), Y).coef_ == fitted().coef_
