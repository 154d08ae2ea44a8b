"""What `LogisticRidge.partial_fit` carries from one batch to the next."""

from dataclasses import replace

import numpy as np

from tenfold.arrays import Indices, Mask, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.sample import Sample
from tenfold.data.scaling import moments
from tenfold.predictors.linear.predictor import LinearPredictor, in_data_units
from tenfold.predictors.linear.streams import Descent, LogisticStream
from tenfold.solvers.descent import take_steps
from tenfold.solvers.distributions import class_contrasts, class_loss
from tenfold.solvers.newton import Loss

BATCH_ROWS = 32


def stream_after(
    before: LogisticStream, design: Matrix, sample: Sample, alpha: float, total: float | None, order: Indices
) -> LogisticStream:
    """The state after these rows, taken in `order`. Alpha is shared among a `total` weight, or else that so far."""
    stream = _counting(before, design, sample.weights)
    scaling, contrasts = stream.scaling, class_contrasts(sample.n_classes)
    columns = np.full((len(design), design.shape[1] + 1), float(before.intercept))
    scaling.apply(design, out=columns[:, :-1])
    penalised_in = np.where(before.scaled & ~scaling.constant, np.sqrt(stream.variance), 1.0)
    penalty = np.append(alpha * (penalised_in / scaling.scale) ** 2, 0) / (total or stream.weight)

    def loss_of(rows: Indices) -> Loss:
        return class_loss(sample.y[rows], sample.weights[rows], contrasts)

    batches = np.array_split(order, -(-len(order) // BATCH_ROWS))
    descent = take_steps(before.descent, columns, sample.weights, loss_of, penalty, batches)
    return replace(stream, descent=descent)


def _counting(stream: LogisticStream, design: Matrix, weights: Vector) -> LogisticStream:
    """The moments pooled with those of more rows."""
    mean, deviation = moments(design, weights)
    return _pooled(stream, replace(stream, weight=float(weights.sum()), mean=mean, variance=deviation**2))


def _pooled(first: LogisticStream, second: LogisticStream) -> LogisticStream:
    """The first stream, with the moments of both."""
    weight = first.weight + second.weight
    share, shift = second.weight / weight, second.mean - first.mean
    variance = (1 - share) * first.variance + share * second.variance + share * (1 - share) * shift**2
    return replace(first, weight=weight, mean=first.mean + share * shift, variance=variance)


def stream_predictor(stream: LogisticStream, blueprint: Blueprint, n_classes: int) -> LinearPredictor:
    theta = stream.descent.average @ class_contrasts(n_classes).T
    return LinearPredictor(blueprint, *in_data_units(stream.scaling, theta[:-1], theta[-1]), "logit")


def new_stream(sample: Sample, scaled: Mask, intercept: bool) -> LogisticStream:
    """The state before any row. Squared gradients start at one row's, so that rounding cannot make a step."""
    zeros, terms = np.zeros((len(scaled) + 1, sample.n_classes - 1)), np.zeros(len(scaled))
    descent = Descent(zeros, zeros, zeros + (sample.weights.sum() / len(sample)) ** 2, 0)
    return LogisticStream(0.0, terms, terms, scaled, intercept, descent)


def stream_after_fit(
    sample: Sample, scaled: Mask, intercept: bool, predictor: LinearPredictor
) -> LogisticStream:
    """The state of a descent that has reached this fit in one pass over its rows."""
    start = new_stream(sample, scaled, intercept)

    def count(rows: Sample) -> tuple[LogisticStream, float]:
        design = predictor.blueprint.apply(rows.table)
        return _counting(start, design, rows.weights), float(rows.weights @ rows.weights)

    stream, squared_weights = sample.total(count, lambda a, b: (_pooled(a[0], b[0]), a[1] + b[1]))
    scaling, coefficients = stream.scaling, predictor.coefficients
    level = predictor.intercept + scaling.center @ coefficients
    scores = np.vstack([coefficients * scaling.scale[:, None], level])
    theta = scores @ class_contrasts(max(scores.shape[1], 2))
    # On a term of unit spread, a row's squared gradient is about p(1 − p), which is at most a quarter.
    squares = stream.descent.squares + squared_weights / 4
    return replace(stream, descent=Descent(theta, theta, squares, -(-len(sample) // BATCH_ROWS)))
