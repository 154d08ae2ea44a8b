"""Distributions of a target given its scores: the link, the loss, and the loss's gradient and curvature.

Scores and offsets are rows × outputs. A distribution never sees the design, and keeps no rows.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.numerics.probabilities import probabilities, softplus
from tenfold.solvers.newton import Curvature, Loss, minimize


class Distribution(ABC):
    """What a fit needs to know about the target. A subclass gives the link, its inverse and the loss."""

    @property
    def n_outputs(self) -> int:
        """The number of scores in each row."""
        return 1

    @abstractmethod
    def link(self, mean: Vector) -> Vector:
        """The scores of one row that has this mean."""

    @abstractmethod
    def mean(self, scores: Matrix) -> Matrix:
        """The inverse link: a column of means, or a column of probabilities for each class."""

    @abstractmethod
    def losses(self, y: Array, scores: Matrix) -> Vector:
        """Each row's negative log likelihood, unweighted, less that of a perfect fit. None is below 0."""

    @abstractmethod
    def derivatives(self, y: Array, weights: Vector, scores: Matrix) -> tuple[Matrix, Curvature]:
        """The gradient and the curvature of each row's weighted loss, in its scores."""

    def totals(self, y: Array, weights: Vector) -> Vector:
        """The weighted sum of what `mean` predicts. The totals of blocks of rows add up."""
        return np.array([weights @ y])

    def deviance(self, y: Array, weights: Vector, scores: Matrix) -> float:
        return 2 * float(weights @ self.losses(y, scores))

    def start(self, y: Array, weights: Vector, offset: Matrix | None = None) -> Vector:
        """The best constant to add to the offset, for each output. Every class must have some weight."""
        constant = self.link(self.totals(y, weights) / weights.sum())
        if offset is None:
            return constant
        guess = constant - np.average(offset, axis=0, weights=weights)
        ones, no_penalty = np.ones((len(y), 1)), np.zeros(1)
        return np.asarray(
            minimize(ones, self.on(y, weights, offset), no_penalty, guess[None]).coefficients[0]
        )

    def on(self, y: Array, weights: Vector, offset: Matrix | None = None) -> Loss:
        """The summed loss of some rows, as Newton's method takes it."""
        return RowLoss(self, y, weights, offset)


@dataclass(frozen=True, eq=False)
class RowLoss:
    """A distribution's `Loss` on some rows. It adds the offset to the scores that it is given."""

    distribution: Distribution
    y: Array
    weights: Vector
    offset: Matrix | None = None

    @property
    def n_outputs(self) -> int:
        return self.distribution.n_outputs

    def value(self, scores: Matrix) -> float:
        return float(self.weights @ self.distribution.losses(self.y, self._shifted(scores)))

    def derivatives(self, scores: Matrix) -> tuple[Matrix, Curvature]:
        return self.distribution.derivatives(self.y, self.weights, self._shifted(scores))

    def _shifted(self, scores: Matrix) -> Matrix:
        return scores if self.offset is None else scores + self.offset


@dataclass(frozen=True)
class ScalarCurvature:
    """The curvature of a loss with one output."""

    values: Vector

    def entry(self, first: int, second: int) -> Vector:
        return self.values

    def times(self, directions: Matrix) -> Matrix:
        return self.values[:, None] * directions


class Bernoulli(Distribution):
    """Classes 0 and 1. The score s is the log odds of class 1, and the loss is log(1 + exp(∓s))."""

    def link(self, mean: Vector) -> Vector:
        return np.diff(np.log(mean))

    def mean(self, scores: Matrix) -> Matrix:
        return probabilities(scores)

    def totals(self, y: Array, weights: Vector) -> Vector:
        return np.asarray(np.bincount(y, weights, 2), dtype=np.float64)

    def losses(self, y: Array, scores: Matrix) -> Vector:
        return softplus((1.0 - 2.0 * y) * scores[:, 0])

    def derivatives(self, y: Array, weights: Vector, scores: Matrix) -> tuple[Matrix, Curvature]:
        # In terms of exp(−|s|), neither p nor 1 − p is formed by subtraction.
        signs = 1.0 - 2.0 * y
        against = signs * scores[:, 0]
        odds = np.exp(-np.abs(against))
        larger = 1 / (1 + odds)
        wrong = np.maximum(odds, against > 0) * larger  # np.where would stall on each wrong guess of a branch
        return (weights * signs * wrong)[:, None], ScalarCurvature(weights * odds * larger**2)


@dataclass(frozen=True, eq=False)
class Multinomial(Distribution):
    """The softmax loss log Σₖ exp(tₖ) − t_y, where the classes' scores t are the outputs times `contrasts`ᵀ.

    Adding a constant to every class's score changes nothing, so K classes need only K − 1 outputs. Arrays
    within are classes × rows, because NumPy is several times slower along a short last axis.
    """

    contrasts: Matrix

    @property
    def n_outputs(self) -> int:
        return int(self.contrasts.shape[1])

    def link(self, mean: Vector) -> Vector:
        logs = np.log(mean)
        if self.n_outputs == len(logs):  # with an output for each class, take those that sum to 0
            return np.asarray(np.linalg.solve(self.contrasts, logs - logs.mean()))
        return np.asarray(np.linalg.solve(np.column_stack([self.contrasts, np.ones(len(logs))]), logs)[:-1])

    def mean(self, scores: Matrix) -> Matrix:
        return probabilities(scores @ self.contrasts.T)

    def totals(self, y: Array, weights: Vector) -> Vector:
        return np.asarray(np.bincount(y, weights, len(self.contrasts)), dtype=np.float64)

    def losses(self, y: Array, scores: Matrix) -> Vector:
        behind = self._behind(scores)
        is_top = behind == 0
        others = (np.exp(behind) - is_top).sum(axis=0) + (is_top.sum(axis=0) - 1)
        # Without the top's own 1, log1p keeps the digits of a loss near 0.
        return np.asarray(np.log1p(others) - behind.take(_own_places(y)))

    def derivatives(self, y: Array, weights: Vector, scores: Matrix) -> tuple[Matrix, Curvature]:
        chances, own = np.exp(self._behind(scores)), _own_places(y)
        chances /= chances.sum(axis=0)
        errors = chances.copy()
        errors.put(own, 0)
        errors.put(own, -errors.sum(axis=0))
        gradient = self.contrasts.T @ errors * weights
        return gradient.T, _SoftmaxCurvature(chances, weights, self.contrasts)

    def _behind(self, scores: Matrix) -> Matrix:
        """Each class's score less the row's highest."""
        full = self.contrasts @ scores.T
        full -= full.max(axis=0)
        return full


def _own_places(y: Array) -> Indices:
    """The place of each row's class in a flat array of classes × rows."""
    return np.asarray(y.astype(np.intp, copy=False) * len(y) + np.arange(len(y)))


@dataclass(frozen=True)
class _SoftmaxCurvature:
    """w Cᵀ(diag(p) − ppᵀ)C: the covariance, under p, of the rows of the contrasts C."""

    chances: Matrix
    weights: Vector
    contrasts: Matrix

    @cached_property
    def _means(self) -> Matrix:
        return self.contrasts.T @ self.chances

    def entry(self, first: int, second: int) -> Vector:
        one = self.contrasts[:, first, None] - self._means[first]
        one *= one if first == second else self.contrasts[:, second, None] - self._means[second]
        one *= self.chances
        return np.asarray(self.weights * one.sum(axis=0))

    def times(self, directions: Matrix) -> Matrix:
        change = self.contrasts @ directions.T
        change -= (change * self.chances).sum(axis=0)
        change *= self.chances
        return (self.contrasts.T @ change * self.weights).T


def class_contrasts(n_classes: int, *, reference: int | None = None) -> Matrix:
    """The map from outputs to the scores that a model reports (scores × outputs).

    Two classes have one score. More have one each: 0 for a `reference` class or else, by orthonormal
    contrasts, summing to 0, so that a ridge penalty on the outputs is the same penalty on all classes.
    """
    if n_classes == 2:
        return np.ones((1, 1))
    if reference is None:
        return np.ascontiguousarray(linalg.helmert(n_classes).T)
    return np.delete(np.eye(n_classes), reference, axis=1)


def class_distribution(contrasts: Matrix) -> Distribution:
    """The distribution whose outputs `class_contrasts` describes."""
    return Bernoulli() if len(contrasts) == 1 else Multinomial(contrasts)


def against_reference(n_classes: int, reference: int) -> Distribution:
    """The distribution whose outputs are the log odds of each other class against the `reference`."""
    return class_distribution(class_contrasts(n_classes, reference=reference))


def class_loss(y: Indices, weights: Vector, contrasts: Matrix) -> Loss:
    """The log loss of some rows, for any number of classes."""
    return class_distribution(contrasts).on(y, weights)


class Logistic(RowLoss):
    """The log loss of some rows of two classes."""

    def __init__(self, y: Indices, weights: Vector) -> None:
        super().__init__(Bernoulli(), y, weights)


class Softmax(RowLoss):
    """The log loss of some rows of several classes."""

    def __init__(self, y: Indices, weights: Vector, contrasts: Matrix) -> None:
        super().__init__(Multinomial(contrasts), y, weights)


def prior_outputs(class_weights: Vector, contrasts: Matrix) -> Vector:
    """The outputs that predict the classes' shares: the best fit with no columns."""
    return class_distribution(contrasts).link(class_weights)


def null_loss(class_weights: Vector, intercept: bool) -> float:
    """The log loss with no columns: of the classes' shares or, without an intercept, of equal chances."""
    odds = class_weights if intercept else np.ones(len(class_weights))
    return float(-class_weights @ np.log(odds / odds.sum()))
