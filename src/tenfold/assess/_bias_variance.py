"""A regression model's expected squared error, as squared bias, variance and noise."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from tenfold.arrays import Array, Indices, Vector
from tenfold.assess._models import fit_and_predict, indexable, rows_of
from tenfold.data.sample import Sample, check_same_order, to_numbers
from tenfold.errors import InputError
from tenfold.estimator.base import Estimator
from tenfold.interface.settings import check_count, check_number
from tenfold.runtime.parallel import root_seed, run_tasks, task_rng


@dataclass(frozen=True, eq=False)
class BiasVariance:
    """`error` = `squared_bias` + `variance` + `noise`. What cannot be separated is NaN, and `note` says why."""

    squared_bias: float
    variance: float
    noise: float
    squared_bias_and_noise: float
    error: float
    training_error: float
    note: str
    by_row: pd.DataFrame = field(repr=False)


def bias_variance(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    truth: Any = None,
    noise: float | None = None,
    repeats: int = 200,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> BiasVariance:
    """Refit a regressor many times, and part its mean squared error at the rows of X.

    Parameters
    ----------
    y : array
        Real targets. Each refit is then of a bootstrap sample, and predicts the rows that it left out.
        A model from another library is given repeated rows, so fix its settings: its tuning would overfit.
    truth, noise : array or function of X; number
        In place of y: the true mean of each row, and the standard deviation of normal noise around it.
        Each refit is then of fresh noise, and `error` is the in-sample error.

    Returns
    -------
    A record with `squared_bias`, `variance`, `noise`, `squared_bias_and_noise`, `error`, `training_error`,
    `note`, and `by_row` (each row's `mean_prediction`, `bias` and `variance`).
    """
    if is_classifier(estimator):
        raise InputError("Only squared error splits into bias and variance. Use a regressor.")
    if (y is None) == (truth is None) or (truth is None) != (noise is None):
        raise InputError("Give either y, or both truth= and noise=.")
    X, seed = indexable(X), root_seed(random_state)
    n_rows, sigma = X.shape[0], None if noise is None else check_number("noise", noise)
    check_same_order(X=X, y=y, truth=truth)
    known = y if truth is None else to_numbers(truth(X) if callable(truth) else truth, "truth", n_rows)
    sample = rows_of(n_rows, known, classify=False)

    def refit(repeat: int) -> tuple[Vector, float]:
        """Predictions (NaN for a row that may not count), and the training error."""
        rng = task_rng(seed, repeat)
        if sigma is None:
            train = _resampled(estimator, sample, rng.integers(n_rows, size=n_rows))
        else:
            train = replace(sample, y=sample.y + sigma * rng.standard_normal(n_rows))
        predicted = fit_and_predict(estimator, X, train, sample)[0]
        training = float(np.average(np.square(train.y - predicted[train.rows]), weights=train.weights))
        if sigma is None:
            predicted = np.where(np.isin(sample.rows, train.rows), np.nan, predicted)
        return predicted, training

    runs = run_tasks(refit, range(check_count("repeats", repeats, 2)), n_jobs)
    predictions, training = zip(*runs, strict=True)
    return _decompose(np.array(predictions), sample.y, sigma, float(np.mean(training)))


def _resampled(estimator: Any, sample: Sample, drawn: Indices) -> Sample:
    """Our own models get repeats as weights. Their tuning would otherwise score a row by its copies."""
    if not isinstance(estimator, Estimator):
        return sample.take(drawn)
    rows, counts = np.unique(drawn, return_counts=True)
    return replace(sample.take(rows), weights=counts.astype(np.float64))


def _decompose(predictions: Array, target: Vector, sigma: float | None, training: float) -> BiasVariance:
    runs = pd.DataFrame(predictions)
    means = runs.mean()
    by_row = pd.DataFrame({"mean_prediction": means, "bias": means - target, "variance": runs.var()})
    usable = by_row["variance"].notna()
    if not usable.any():
        raise InputError("No row was left out of two resamples. Raise repeats.")
    variance = float(by_row["variance"].mean())
    # The mean of few runs still varies, which would pass for bias.
    offset = max(float((by_row["bias"] ** 2 - by_row["variance"] / runs.count())[usable].mean()), 0.0)
    if sigma is not None:
        note = "Against the known truth, at the given rows."
        noise = sigma**2
        error = offset + variance + noise
        return BiasVariance(offset, variance, noise, offset + noise, error, training, note, by_row)
    note = (
        "Without the truth, squared bias and noise cannot be separated: only their sum is known. A bootstrap "
        "sample holds 63% of the distinct rows, so the error is somewhat above that of a fit to all of them."
    )
    return BiasVariance(np.nan, variance, np.nan, offset, offset + variance, training, note, by_row)
