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
        solution = minimize(ones, self.on(y, weights, offset), no_penalty, guess[None])
        return np.asarray(solution.coefficients[0])

    def on(self, y: Array, weights: Vector, offset: Matrix | None = None) -> Loss:
        """The summed loss of some rows, as Newton's method takes it."""
        loss = self._bound(y, weights)
        return loss if offset is None else _WithOffset(loss, offset, self.n_outputs)

    def _bound(self, y: Array, weights: Vector) -> Loss:
        """A subclass may give a loss that keeps what depends on y alone between steps."""
        return RowLoss(self, y, weights)


class RowLoss:
    """A distribution's `Loss` on some rows."""

    def __init__(self, distribution: Distribution, y: Array, weights: Vector) -> None:
        self.distribution, self.y, self.weights = distribution, y, weights
        self.n_outputs = distribution.n_outputs

    def losses(self, scores: Matrix) -> Vector:
        return self.distribution.losses(self.y, scores)

    def value(self, scores: Matrix) -> float:
        return float(self.weights @ self.losses(scores))

    def derivatives(self, scores: Matrix) -> tuple[Matrix, Curvature]:
        return self.distribution.derivatives(self.y, self.weights, scores)


@dataclass(frozen=True)
class _WithOffset:
    """A loss that adds an offset to the scores that it is given."""

    loss: Loss
    offset: Matrix
    n_outputs: int

    def value(self, scores: Matrix) -> float:
        return self.loss.value(scores + self.offset)

    def derivatives(self, scores: Matrix) -> tuple[Matrix, Curvature]:
        return self.loss.derivatives(scores + self.offset)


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
        return Logistic(y, np.ones(len(y))).losses(scores)

    def derivatives(self, y: Array, weights: Vector, scores: Matrix) -> tuple[Matrix, Curvature]:
        return Logistic(y, weights).derivatives(scores)

    def _bound(self, y: Array, weights: Vector) -> Loss:
        return Logistic(y, weights)


class Logistic(RowLoss):
    """`Bernoulli`'s loss on some rows. It keeps their signs, which saves a fifth of the loss's cost."""

    def __init__(self, y: Indices, weights: Vector) -> None:
        super().__init__(Bernoulli(), y, weights)
        self.signs = 1.0 - 2.0 * y

    def losses(self, scores: Matrix) -> Vector:
        return softplus(self.signs * scores[:, 0])

    def derivatives(self, scores: Matrix) -> tuple[Matrix, Curvature]:
        # In terms of exp(−|s|), neither p nor 1 − p is formed by subtraction.
        against = self.signs * scores[:, 0]
        odds = np.exp(-np.abs(against))
        larger = 1 / (1 + odds)
        wrong = np.maximum(odds, against > 0) * larger  # np.where would stall on each wrong guess of a branch
        return (self.weights * self.signs * wrong)[:, None], ScalarCurvature(self.weights * odds * larger**2)


@dataclass(frozen=True, eq=False)
class Multinomial(Distribution):
    """The softmax loss log Σₖ exp(tₖ) − t_y, where the classes' scores t are the outputs times `contrasts`ᵀ.

    Adding a constant to every class's score changes nothing, so K classes need only K − 1 outputs.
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
        return Softmax(y, np.ones(len(y)), self.contrasts).losses(scores)

    def derivatives(self, y: Array, weights: Vector, scores: Matrix) -> tuple[Matrix, Curvature]:
        return Softmax(y, weights, self.contrasts).derivatives(scores)

    def _bound(self, y: Array, weights: Vector) -> Loss:
        return Softmax(y, weights, self.contrasts)


class Softmax(RowLoss):
    """`Multinomial`'s loss on some rows.

    Arrays within are classes × rows, because NumPy is several times slower along a short last axis.
    """

    def __init__(self, y: Indices, weights: Vector, contrasts: Matrix) -> None:
        super().__init__(Multinomial(contrasts), y, weights)
        self.contrasts = contrasts
        # The place of each row's class in a flat array of classes × rows.
        self.own = y.astype(np.intp) * len(y) + np.arange(len(y))

    def losses(self, scores: Matrix) -> Vector:
        behind = self._behind(scores)
        is_top = behind == 0
        others = (np.exp(behind) - is_top).sum(axis=0) + (is_top.sum(axis=0) - 1)
        # Without the top's own 1, log1p keeps the digits of a loss near 0.
        return np.asarray(np.log1p(others) - behind.take(self.own))

    def derivatives(self, scores: Matrix) -> tuple[Matrix, Curvature]:
        chances = np.exp(self._behind(scores))
        chances /= chances.sum(axis=0)
        errors = chances.copy()
        errors.put(self.own, 0)
        errors.put(self.own, -errors.sum(axis=0))
        gradient = self.contrasts.T @ errors * self.weights
        return gradient.T, _SoftmaxCurvature(chances, self.weights, self.contrasts)

    def _behind(self, scores: Matrix) -> Matrix:
        """Each class's score less the row's highest."""
        full = self.contrasts @ scores.T
        full -= full.max(axis=0)
        return full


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


def prior_outputs(class_weights: Vector, contrasts: Matrix) -> Vector:
    """The outputs that predict the classes' shares: the best fit with no columns."""
    return class_distribution(contrasts).link(class_weights)


def null_loss(class_weights: Vector, intercept: bool) -> float:
    """The log loss with no columns: of the classes' shares or, without an intercept, of equal chances."""
    odds = class_weights if intercept else np.ones(len(class_weights))
    return float(-class_weights @ np.log(odds / odds.sum()))
