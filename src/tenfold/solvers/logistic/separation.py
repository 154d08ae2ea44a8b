"""Maximum likelihood, or the evidence that the classes are separated and that there is no maximum.

The classes are separated if some direction lowers no row's chance of its own class, and raises some
row's. A linear program would settle that, at many times the cost of the fit. Newton's method settles
it on the way:

- A loss below w log 2, for the least weight w, proves that every row is on its own side.
- A Newton step that changes every score by well under 1 proves that a maximum exists, since the
  residuals that it predicts keep their signs, and are orthogonal to the design.
- Otherwise the fit has stopped improving while some scores still move. The classes are separated if
  there are directions about which only rows that are already certain have anything to say.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tenfold.arrays import Array, Indices, Matrix
from tenfold.solvers import newton
from tenfold.solvers.distributions import Multinomial
from tenfold.solvers.likelihood import Estimate, Likelihood, first_estimate
from tenfold.solvers.newton import Curvature
from tenfold.solvers.rows import Block, Rows

# Loose enough that the chances which are vanishing stay clear of rounding.
_TOLERANCE = 1e-12
# Information below this share of an orthonormal direction's is taken for none.
_FLAT = 1e-13
_MOST_TERMS_SEARCHED = 8


@dataclass(frozen=True, eq=False)
class Maximum:
    """Where Newton's method stopped. If the classes are separated, `unbounded` spans the directions of θ
    (flattened output by output) that have no finite estimate; otherwise it has no columns."""

    estimate: Estimate
    unbounded: Matrix
    iterations: int
    converged: bool

    @property
    def separated(self) -> bool:
        return bool(self.unbounded.shape[1])

    @property
    def complete(self) -> bool:
        """Whether every row's class can be predicted with certainty."""
        return self.separated and self.unbounded.shape[1] == len(self.unbounded)


def maximize(likelihood: Likelihood, exists: bool = False) -> Maximum:
    """The maximum likelihood estimate, with its Hessian, or the directions in which there is none.

    If the maximum is known to exist, a direction that is nearly flat is not taken for separation.
    """
    floor = likelihood.least_weight * math.log(2) / 2
    point, iterations = first_estimate(likelihood), 0
    # The Hessian is off by about as much as the scores are. Where passes are costly, seven digits will do.
    close = (1e-9 if point.guess is None else 1e-7) * math.sqrt(likelihood.weight)
    nothing = np.empty((point.theta.size, 0))
    # Beyond the first round, the aim is only to take the Hessian at the maximum itself.
    for tolerance in (_TOLERANCE, 1e-16, 1e-20):
        descent = point.descend(tolerance, floor)
        point, iterations = descent.point, iterations + descent.iterations
        if point.objective < floor:
            return Maximum(point, np.eye(point.theta.size), iterations, False)
        step = newton.solve_factored(newton.cholesky(point.hessian), point.gradient)
        length = float(np.linalg.norm(step))
        curved = np.linalg.eigvalsh(point.hessian).min(initial=1.0) > 10 * _FLAT
        if not (curved and length < 0.1 * math.sqrt(likelihood.least_weight)):
            if not exists and (unbounded := _uninformed_directions(point)).size:
                return Maximum(point, unbounded, iterations, False)
        elif length < close:
            return Maximum(point.finished(step), nothing, iterations, True)
    return Maximum(point, nothing, iterations, descent.converged)


def _uninformed_directions(point: Estimate) -> Matrix:
    """The null space of the information, once each row is asked only about classes that it might still be."""
    # Rotated moments would be off by the square of the condition number, which can exceed `_FLAT`.
    likelihood = replace(point.likelihood, ill_conditioned=True)
    distribution = likelihood.distribution

    def bend(block: Block, scores: Matrix) -> Curvature:
        negligible = np.minimum(1e-3, 1e3 * _TOLERANCE * point.objective / block.weights)
        # Scores that share a row's chance equally among the classes that it has not ruled out.
        even = np.where(distribution.mean(scores) < negligible[:, None], -1e3, 0.0)
        even[np.arange(len(block)), block.y] = 0
        if isinstance(distribution, Multinomial):
            reference = np.flatnonzero(~distribution.contrasts.any(axis=1))
            outputs = (even - even[:, reference]) @ distribution.contrasts
        else:
            outputs = np.diff(even)
        return likelihood.loss(block).derivatives(outputs)[1]

    values, vectors = np.linalg.eigh(likelihood.information(point.theta, bend))
    return np.asarray(vectors[:, values < _FLAT])


def separating_terms(maximum: Maximum) -> Indices:
    """The design's columns to name, the most telling first.

    They are those with no finite estimate. When that is all of them, they are the few largest that
    separate the classes as fully, if there are such, and those that separate on their own.
    """
    likelihood, basis = maximum.estimate.likelihood, maximum.estimate.likelihood.basis
    slopes, columns = basis.root[int(basis.intercept) :], np.flatnonzero(basis.kept)
    directions = maximum.unbounded.reshape(likelihood.shape[1], basis.rank, -1)
    shares = np.linalg.norm(slopes @ directions, axis=(0, 2)) / np.linalg.norm(slopes, axis=1)
    order = np.argsort(-np.abs(slopes @ maximum.estimate.theta).max(axis=1) * basis.lengths)
    named = shares > 1e-5
    if named.all():
        named[order[_enough_terms(maximum, order) :]] = False
    n_classes = len(likelihood.totals)
    named |= np.isin(columns, lone_separators(likelihood.rows, n_classes, basis.intercept))
    return np.asarray(columns[order[named[order]]])


def _enough_terms(maximum: Maximum, order: Indices) -> int:
    likelihood, basis = maximum.estimate.likelihood, maximum.estimate.likelihood.basis
    for count in range(1, min(len(order), _MOST_TERMS_SEARCHED + 1)):
        chosen = [0] * basis.intercept + list(order[:count] + basis.intercept)
        narrow = maximize(likelihood.within(np.linalg.qr(basis.triangle[:, chosen])[0]))
        if narrow.complete if maximum.complete else narrow.separated:
            return count
    return len(order)


def lone_separators(rows: Rows, n_classes: int, intercept: bool) -> Indices:
    """The columns in which a cut, ties allowed, has one class on one side and the rest on the other."""
    larger: Callable[[Array, Array], Array] = np.maximum
    tops = rows.total(partial(_class_maxima, n_classes), larger)
    found = np.zeros(tops.shape[2], dtype=bool)
    for own in range(n_classes):
        rest = np.delete(tops, own, axis=1).max(axis=1)
        for top, bottom in ((tops[0, own], -rest[1]), (rest[0], -tops[1, own])):
            found |= (top <= bottom) if intercept else (top <= 0) & (bottom >= 0)
    return np.flatnonzero(found & (tops[0].max(axis=0) > -tops[1].max(axis=0)))


def _class_maxima(n_classes: int, block: Block) -> Array:
    """The largest of x and of −x, by class and column."""
    parts = [block.design[block.y == own] for own in range(n_classes)]
    return np.array([[(sign * part).max(axis=0, initial=-np.inf) for part in parts] for sign in (1, -1)])
