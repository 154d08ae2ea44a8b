"""Block's and Novikoff's bound on the perceptron's mistakes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from tenfold.arrays import EPSILON, Indices, Matrix, Vector
from tenfold.data.blueprint import learn_blueprint
from tenfold.data.sample import check_same_order, to_sample
from tenfold.data.scaling import learn_scaling
from tenfold.errors import InputError
from tenfold.findings import notify
from tenfold.interface.settings import check_flag
from tenfold.solvers.margin import Plane, widest_plane


@dataclass(frozen=True)
class MistakeBound:
    """The most mistakes that a perceptron can make on some rows, in any order and any number of passes.

    Attributes
    ----------
    radius : float
        D, the length of the longest row, with the intercept's 1. With three or more classes, √2 times that.
    margin : float
        γ, the margin of the widest plane found, checked on every row. It is 0 if none separates the classes.
    bound : float
        (D/γ)², or infinity.
    separable : bool
        Whether a plane separates the classes.
    margin_ceiling : float
        A value that no plane's margin exceeds. That it agrees with `margin` proves `margin` the largest.
    """

    radius: float
    margin: float
    bound: float
    separable: bool
    margin_ceiling: float


def mistake_bound(X: Any, y: Any, fit_intercept: bool = True) -> MistakeBound:
    """The bound (D/γ)² on the mistakes of a `Perceptron` that does not standardize.

    γ is the largest value of min yᵢθ·xᵢ over unit vectors θ. The intercept is part of θ, so this is not
    a support vector machine's margin. If the rows cannot be separated, a warning says so.

    Parameters
    ----------
    X : array, sparse matrix or frame
        Categories and gaps become terms as they do in `Perceptron`.
    y : array
        Two or more classes.
    fit_intercept : bool
        As given to the perceptron.
    """
    intercept = check_flag("fit_intercept", fit_intercept)
    check_same_order(X=X, y=y)
    sample = to_sample(X, y, classify=True, allow_sparse=True).compact()
    if sample.n_classes < 2:
        raise InputError("y has only one class, so there is nothing to separate. It needs two or more.")
    design = learn_blueprint(sample.table, sample.weights).apply(sample.table)
    if sparse.issparse(design) and design.nnz:  # the search is dense, and empty columns play no part in it
        design = design[:, np.unique(design.indices)]
    rows = _Rows(design, sample.y, sample.n_classes, intercept)
    radius = rows.radius()
    plane = rows.widest()
    margin = rows.least_score(plane.theta) / (linalg.norm(plane.theta) or 1.0)
    if margin <= 0:
        margin = _margin_by_standardising(rows)
    if margin <= 0:
        message = "The rows cannot be separated by a plane, so a perceptron's mistakes have no bound."
        notify("not_separable", message)
        return MistakeBound(radius, 0.0, np.inf, False, 0.0)
    # Rounding can hide a few units in the last place of the rows' length.
    ceiling = plane.ceiling + 4 * EPSILON * radius
    if ceiling > margin * (1 + 1e-4):
        message = (
            f"The margin is too thin to find exactly: it lies between {margin:.3g} and {ceiling:.3g}. The bound "
            "holds, but may be loose. Centre and scale the columns."
        )
        notify("convergence", message)
    return MistakeBound(radius, float(margin), float((radius / margin) ** 2), True, float(ceiling))


@dataclass(frozen=True)
class _Rows:
    """The vectors that a perceptron adds to θ: yx or, with more classes, x for the true one and −x for a rival."""

    design: Any
    y: Indices
    n_classes: int
    intercept: bool

    @property
    def shape(self) -> tuple[int, int]:
        """That of θ: a row for each score, with the intercept last."""
        return 1 if self.n_classes == 2 else self.n_classes, self.design.shape[1] + 1

    def radius(self) -> float:
        with np.errstate(over="ignore"):
            longest = (self.design * self.design).sum(axis=1).max() + self.intercept
        if not np.isfinite(longest):
            raise InputError("A column holds values too large to square (above about 1e150). Rescale it.")
        return float(np.sqrt(longest * min(self.shape[0], 2)))

    def widest(self) -> Plane:
        return widest_plane(self._shortest, self.shape[0] * self.shape[1], self.radius())

    def least_score(self, theta: Vector) -> float:
        """min a·θ, less an allowance for rounding, so that a bound that is attained is not undercut."""
        weights = np.abs(theta.reshape(self.shape)).sum(axis=0)
        rounding = (4 + np.sqrt(len(theta))) * EPSILON * (abs(self.design) @ weights[:-1] + weights[-1])
        return float((self._leads(theta)[0] - rounding).min())

    def _leads(self, theta: Vector) -> tuple[Vector, Indices]:
        """How far each row's class is ahead of its closest rival, and that rival."""
        weights, rows = theta.reshape(self.shape), np.arange(len(self.y))
        scores = self.design @ weights[:, :-1].T + weights[:, -1]
        if self.n_classes == 2:
            return (2 * self.y - 1) * scores[:, 0], 1 - self.y
        own = scores[rows, self.y]
        scores[rows, self.y] = -np.inf
        return own - scores.max(axis=1), scores.argmax(axis=1)

    def _shortest(self, theta: Vector) -> Matrix:
        leads, rivals = self._leads(theta)
        count = min(len(leads), 500, max(20, (1 << 21) // len(theta)))
        chosen = np.argpartition(leads, count - 1)[:count]
        block = self.design[chosen]
        dense = block.toarray() if sparse.issparse(block) else block
        x = np.column_stack([dense, np.full(count, self.intercept)])
        classes = np.arange(self.n_classes)[-self.shape[0] :]
        signs = 1.0 * (self.y[chosen, None] == classes) - (rivals[chosen, None] == classes)
        return np.asarray(signs[:, :, None] * x[:, None, :]).reshape(count, -1)


def _margin_by_standardising(rows: _Rows) -> float:
    """The margin of some separating plane, or 0. Units and offsets cannot hide one among standardised columns."""
    dense = not sparse.issparse(rows.design)
    scaling = learn_scaling(rows.design, np.ones(len(rows.y)), center=rows.intercept and dense)
    design = scaling.apply(rows.design) if dense else sparse.csr_array(rows.design.multiply(scaling.factor))
    standard = _Rows(design, rows.y, rows.n_classes, rows.intercept)
    theta = standard.widest().theta
    if (least := standard.least_score(theta)) <= 0:
        return 0.0
    weights = theta.reshape(rows.shape)
    slopes = weights[:, :-1] * scaling.factor
    return least / float(linalg.norm(np.append(slopes, weights[:, -1] - slopes @ scaling.center)))
