"""Losses of raw scores (rows × outputs): value, gradient and curvature. A loss never sees the design."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import linalg

from tenfold.arrays import Indices, Matrix, Vector
from tenfold.numerics.probabilities import softplus


class Curvature(Protocol):
    """The second derivatives of each row's loss in its scores: one small matrix for each row."""

    def entry(self, first: int, second: int) -> Vector:
        """That entry of every row's matrix."""

    def times(self, directions: Matrix) -> Matrix:
        """Each row's matrix times that row of `directions`."""


class Loss(Protocol):
    """A convex sum over rows."""

    @property
    def n_outputs(self) -> int: ...

    def value(self, scores: Matrix) -> float: ...

    def derivatives(self, scores: Matrix) -> tuple[Matrix, Curvature]: ...


@dataclass(frozen=True)
class ScalarCurvature:
    """The curvature of a loss with one output."""

    values: Vector

    def entry(self, first: int, second: int) -> Vector:
        return self.values

    def times(self, directions: Matrix) -> Matrix:
        return self.values[:, None] * directions


@dataclass(frozen=True)
class Logistic:
    """Σ w log(1 + exp(∓s)), where s is the log odds of class 1."""

    y: Indices
    weights: Vector
    n_outputs: int = 1

    @cached_property
    def _against(self) -> Vector:
        return np.asarray(1.0 - 2.0 * (self.y == 1))

    def value(self, scores: Matrix) -> float:
        return float(self.weights @ softplus(self._against * scores[:, 0]))

    def derivatives(self, scores: Matrix) -> tuple[Matrix, Curvature]:
        # In terms of exp(−|s|), neither p nor 1 − p is formed by subtraction.
        against = self._against * scores[:, 0]
        odds = np.exp(-np.abs(against))
        larger = 1 / (1 + odds)
        wrong = np.maximum(odds, against > 0) * larger  # np.where would stall on each wrong guess of a branch
        return (self.weights * self._against * wrong)[:, None], ScalarCurvature(
            self.weights * odds * larger**2
        )


@dataclass(frozen=True)
class Softmax:
    """Σ w (log Σₖ exp(tₖ) − t_y), where the classes' scores t are the outputs times `contrasts`ᵀ.

    Adding a constant to every class's score changes nothing, so K classes have K − 1 outputs. Arrays
    within are classes × rows, because NumPy is several times slower along a short last axis.
    """

    y: Indices
    weights: Vector
    contrasts: Matrix

    @property
    def n_outputs(self) -> int:
        return int(self.contrasts.shape[1])

    @cached_property
    def _own(self) -> Indices:
        """The place of each row's class in a flat array of classes × rows."""
        return np.asarray(self.y.astype(np.intp) * len(self.y) + np.arange(len(self.y)))

    def _behind(self, scores: Matrix) -> Matrix:
        """Each class's score less the row's highest."""
        full = self.contrasts @ scores.T
        full -= full.max(axis=0)
        return full

    def value(self, scores: Matrix) -> float:
        behind = self._behind(scores)
        is_top = behind == 0
        others = (np.exp(behind) - is_top).sum(axis=0) + (is_top.sum(axis=0) - 1)
        # Without the top's own 1, log1p keeps the digits of a loss near 0.
        return float(self.weights @ (np.log1p(others) - behind.take(self._own)))

    def derivatives(self, scores: Matrix) -> tuple[Matrix, Curvature]:
        chances = np.exp(self._behind(scores))
        chances /= chances.sum(axis=0)
        errors = chances.copy()
        errors.put(self._own, 0)
        errors.put(self._own, -errors.sum(axis=0))
        gradient = self.contrasts.T @ errors * self.weights
        return gradient.T, _SoftmaxCurvature(chances, self.weights, self.contrasts)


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


def class_loss(y: Indices, weights: Vector, contrasts: Matrix) -> Loss:
    """The log loss whose outputs `class_contrasts` describes."""
    return Logistic(y, weights) if len(contrasts) == 1 else Softmax(y, weights, contrasts)


def prior_outputs(class_weights: Vector, contrasts: Matrix) -> Vector:
    """The outputs that predict the classes' shares: the best fit with no columns."""
    logs = np.log(class_weights)
    if len(contrasts) == 1:
        return np.diff(logs)
    return np.asarray(np.linalg.solve(np.column_stack([contrasts, np.ones(len(logs))]), logs)[:-1])


def null_loss(class_weights: Vector, intercept: bool) -> float:
    """The log loss with no columns: of the classes' shares or, without an intercept, of equal chances."""
    odds = class_weights if intercept else np.ones(len(class_weights))
    return float(-class_weights @ np.log(odds / odds.sum()))
