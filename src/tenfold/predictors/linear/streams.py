"""What a stream of rows carries from one batch to the next."""

import numpy as np

from tenfold.arrays import EPSILON, Array, Mask, Matrix, Vector
from tenfold.data.scaling import Scaling
from tenfold.data.table import Table
from tenfold.predictors.linear.predictor import LinearFit
from tenfold.store.records import record, require

_MARKS = 512


@record("stochastic_descent")
class Descent:
    """The iterate `theta`, its `average` and its summed squared gradients, each as columns × outputs."""

    theta: Matrix
    average: Matrix
    squares: Matrix
    steps: int

    def check(self) -> None:
        require(self.theta.shape == self.average.shape == self.squares.shape, "one shape for a descent")
        require(self.steps >= 0 and (self.squares > 0).all(), "positive step sizes")


@record("logistic_stream")
class LogisticStream:
    """The `weight` of the rows so far, their terms' `mean` and `variance`, and a descent on the scaled terms.

    The scaling follows the stream, since a first batch is a poor guide to a skewed or rare column. The
    descent's last row is the intercept's, and stays 0 if there is no `intercept`.
    """

    weight: float
    mean: Vector
    variance: Vector
    scaled: Mask
    intercept: bool
    descent: Descent

    def check(self) -> None:
        require(self.mean.shape == self.variance.shape == self.scaled.shape, "moments for each term")
        n_terms = len(self.mean)
        require(len(self.descent.theta) == n_terms + 1 and self.weight >= 0, "an iterate for each term")

    @property
    def scaling(self) -> Scaling:
        """Unit spread for every term, whatever the penalty acts on: one step size must suit them all."""
        deviation = np.sqrt(self.variance)
        constant = deviation <= 2 * EPSILON * np.abs(self.mean)
        spread = np.where(constant, 0.0, deviation) if self.intercept else np.hypot(deviation, self.mean)
        return Scaling(self.mean * self.intercept, np.where(spread > 0, spread, 1.0), constant)


@record("perceptron_state")
class State:
    """All that the rule remembers, in a size that does not grow with the stream.

    `clock` is the weight of the rows presented. `lagged` sums each change of θ times the clock before it,
    so the mean of θ over the stream is θ − lagged / clock. `marks` holds the clock at every `stride`-th
    mistake; when it fills up, every other mark is dropped.
    """

    theta: Matrix
    lagged: Matrix
    clock: float
    mistakes: int
    marks: Vector
    stride: int

    def check(self) -> None:
        require(self.theta.shape == self.lagged.shape and self.clock >= 0, "a running sum for each weight")
        require(len(self.marks) == _MARKS and int(self.stride).bit_count() == 1, "a record of the mistakes")
        require(0 <= self.mistakes < _MARKS * self.stride < 2**62, "room to mark the next mistake")

    @classmethod
    def zero(cls, n_columns: int, n_classes: int) -> "State":
        theta = np.zeros((1 if n_classes == 2 else n_classes, n_columns + 1))
        return cls(theta, theta, 0.0, 0, np.zeros(_MARKS), 1)

    @property
    def average(self) -> Matrix:
        return self.theta - self.lagged / self.clock


@record("perceptron_fit")
class PerceptronFit(LinearFit):
    """`state` is on the terms under `scaling`, if there is one. `converged` is for the last pass of `fit`."""

    state: State
    scaling: Scaling | None
    passes: int
    converged: bool

    def check(self) -> None:
        n_terms, n_scores = self.predictor.coefficients.shape
        require(self.state.theta.shape == (n_scores, n_terms + 1) and n_scores != 2, "a weight for each term")
        require(self.scaling is None or len(self.scaling.scale) == n_terms, "a scale for each term")

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        """1 for the class predicted, and 0 for the others. A tie goes to the later class, as in training."""
        scores = self.predictor.scores(table)
        if scores.shape[1] == 1:
            scores = np.column_stack([np.zeros(len(scores)), scores])
        votes = np.zeros(scores.shape)
        votes[np.arange(len(scores)), -1 - scores[:, ::-1].argmax(axis=1)] = 1
        return votes
