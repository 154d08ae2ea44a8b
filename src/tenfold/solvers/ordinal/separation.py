"""Maximum likelihood for ordered classes, or the columns that leave it no maximum.

Each row answers up to two questions: it is below its upper threshold, and it is not below its lower one.
The likelihood has no maximum exactly when some direction makes no answer less likely, and some more. That
is separation in a logistic regression on the answers, so the search for it is that model's.
"""

import math

import numpy as np
from scipy import special

from tenfold.arrays import Indices
from tenfold.solvers import newton
from tenfold.solvers.distributions import against_reference
from tenfold.solvers.least_squares.fit import factorize
from tenfold.solvers.likelihood import Likelihood
from tenfold.solvers.logistic.separation import maximize, separating_terms
from tenfold.solvers.ordinal.likelihood import OrdinalPoint
from tenfold.solvers.rows import Block

# Newton's method leaves a separated answer a far smaller share of the loss than this.
_NEGLIGIBLE = 1e-9


def maximize_ordinal(rows: Block) -> newton.Descent[OrdinalPoint]:
    """It stops early at a loss so small that every row must be within its own class's thresholds."""
    return OrdinalPoint.null(rows).descend(floor=rows.weights.min() * math.log(2) / 2)


def may_be_separated(descent: newton.Descent[OrdinalPoint]) -> bool:
    """A cheap screen: whether the fit did not converge, or is all but certain of some answer."""
    point = descent.point
    upper, lower = point.limits
    margins = np.column_stack([upper - point.scores, point.scores - lower])
    doubts = (point.rows.weights[:, None] * special.expit(-margins))[np.isfinite(margins)]
    return not descent.converged or bool(doubts.min() < _NEGLIGIBLE * point.loss)


def separating_columns(rows: Block) -> Indices:
    """The design's columns to name, the most telling first. There are none if the maximum exists."""
    n_thresholds = int(rows.y.max())
    below, above = np.flatnonzero(rows.y < n_thresholds), np.flatnonzero(rows.y > 0)
    asked, threshold = np.append(below, above), np.append(rows.y[below], rows.y[above] - 1)
    # The intercept stands for the first threshold, and each other one has an indicator.
    design = np.hstack([threshold[:, None] == np.arange(1, n_thresholds), rows.design[asked]])
    answers = Block(design, np.repeat([0, 1], [len(below), len(above)]), rows.weights[asked])
    maximum = maximize(Likelihood.of(answers, factorize(answers), against_reference(2, 0)))
    if not maximum.separated:
        return np.empty(0, dtype=np.int64)
    columns = separating_terms(maximum) - (n_thresholds - 1)
    return columns[columns >= 0]
