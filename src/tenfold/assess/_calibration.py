"""Whether events given a probability p happen a share p of the time."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tenfold.assess._labels import Scored, normal_reach, proportion, scored_rows
from tenfold.errors import InputError
from tenfold.findings import notify
from tenfold.interface.settings import check_count
from tenfold.numerics.bands import equal_bands
from tenfold.solvers import newton
from tenfold.solvers.distributions import Logistic

# A probability of 0 or 1 has no log odds.
_NEAREST = 1e-10


@dataclass(frozen=True, eq=False)
class Calibration:
    """The logistic regression of the outcome on the predicted log odds: ideally `slope` 1 and `intercept` 0.

    A slope below 1 means probabilities that are too extreme. `lower` and `upper` are the slope's interval.
    `curve` has, for each bin, the mean `predicted` probability, the `observed` share with its `lower`
    and `upper`, and the number of `rows`.
    """

    slope: float
    lower: float
    upper: float
    intercept: float
    positive: Any
    curve: pd.DataFrame = field(repr=False)


def calibration(
    y: Any,
    probabilities: Any,
    positive: Any = None,
    *,
    bins: int = 10,
    level: float = 0.95,
    sample_weight: Any = None,
) -> Calibration:
    """The calibration curve over `bins` of equal size, and the calibration slope (Cox 1958).

    Returns
    -------
    A record with `curve`, `slope`, the slope's `lower` and `upper`, and `intercept`.
    """
    rows = scored_rows(y, probabilities, positive, sample_weight)
    if rows.scores.min() < 0 or rows.scores.max() > 1:
        raise InputError("Calibration needs probabilities from 0 to 1. Pass the output of predict_proba.")
    member = equal_bands(rows.scores, check_count("bins", bins))
    lines = []
    for inside in (member == index for index in np.unique(member)):
        weights = rows.weights[inside]
        observed = proportion(rows.is_positive[inside], weights, level)
        lines.append((np.average(rows.scores[inside], weights=weights), *observed, len(weights)))
    curve = pd.DataFrame(lines, columns=["predicted", "observed", "lower", "upper", "rows"])
    intercept, slope, error = _recalibrate(rows)
    half = normal_reach(level) * error
    return Calibration(slope, slope - half, slope + half, intercept, rows.positive, curve)


def _recalibrate(rows: Scored) -> tuple[float, float, float]:
    """The intercept, the slope, and the slope's standard error."""
    odds = special.logit(np.clip(rows.scores, _NEAREST, 1 - _NEAREST))
    ones, others = odds[rows.is_positive], odds[~rows.is_positive]
    if ones.min() >= others.max() or others.min() >= ones.max():
        reason = "the probabilities are constant, or separate the classes"
        notify("calibration", f"The calibration slope is undefined: {reason}.")
        return np.nan, np.nan, np.nan
    center, scale = odds.mean(), odds.std()
    design = np.column_stack([np.ones(len(odds)), (odds - center) / scale])
    shares = rows.weights / rows.weights.sum()
    loss = Logistic(rows.is_positive.astype(np.int64), shares)
    solution = newton.minimize(design, loss, np.zeros(2), np.zeros((2, 1)))
    curvature = loss.derivatives(solution.scores)[1]
    # Weights are shares of a population, not counts, so the information is sandwiched.
    inverse = np.linalg.pinv(newton.hessian(design, curvature, np.zeros(2), 1))
    covariance = inverse @ newton.weighted_gram(design, shares * curvature.entry(0, 0)) @ inverse
    level, slope = solution.coefficients[:, 0]
    intercept, error = level - slope * center / scale, np.sqrt(covariance[1, 1])
    return float(intercept), float(slope / scale), float(error / scale)
