"""The loss that boosting or the network lowers, with the target on a scale that suits any units."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.data.scaling import mean_of
from tenfold.errors import InputError, plural
from tenfold.interface.settings import check_number
from tenfold.numerics.probabilities import Link
from tenfold.solvers.boosting.state import GIVEN, LOGISTIC, SOFTMAX, SQUARED
from tenfold.solvers.distributions import Bernoulli, Distribution, Multinomial
from tenfold.solvers.responses import Gamma, Huber, NegativeBinomial, Normal, Poisson, Quantile

LOSSES = ("squared", "absolute", "huber", "quantile", "poisson", "negative_binomial", "gamma")
LOG_LOSSES = LOSSES[-3:]
# Where a leaf's rows have almost no curvature, Newton's step would overshoot. These bound it, before the rate.
_MAX_STEPS: dict[Link, float] = {"identity": np.inf, "log": 2.0, "logit": 10.0}


@dataclass(frozen=True)
class Objective:
    """Held-out rows are judged by `metric`, which is `factor` times the distribution's loss.

    `compiled` names the compiled form of the distribution's derivatives, if there is one. Under the log link,
    `stand_in` is the mean of a fold whose targets are all 0.
    """

    distribution: Distribution
    link: Link
    metric: str
    factor: float = 1.0
    compiled: int = GIVEN
    stand_in: float = 0.0
    in_own_units: Distribution | None = (
        None  # if the distribution differs from that of the standardised target
    )

    @property
    def max_step(self) -> float:
        return _MAX_STEPS[self.link]

    def losses(self, y: Array, scores: Matrix) -> Vector:
        with np.errstate(over="ignore"):
            return self.factor * (self.in_own_units or self.distribution).losses(y, scores)

    def standardise(self, sample: Sample) -> tuple[Vector, Vector, float]:
        """A target for a model whose scores begin at 0, and the start and unit that make those true scores."""
        y, weights = sample.y, sample.weights
        if sample.n_classes:
            # A class that a fold lacks counts as half a row.
            totals = np.where(sample.class_weights > 0, sample.class_weights, weights.mean() / 2)
            return y.astype(np.float64), self.distribution.link(totals / totals.sum()), 1.0
        if self.link == "log":
            mean = float(mean_of(y, weights)) or self.stand_in or np.finfo(float).tiny
            return y / mean, np.log([mean]), 1.0
        robust = isinstance(self.distribution, Quantile)
        start = self.distribution.start(y, weights) if robust else np.array([mean_of(y, weights)])
        unit = float(np.average(np.abs(y - start), weights=weights)) or 1.0
        return (y - start) / unit, start, unit

    def describing_levels(self, y: Vector) -> Vector:
        """What a level's mean is taken of. Under a robust loss it is the rank, which a wild row cannot spoil."""
        return np.asarray(stats.rankdata(y)) / len(y) if isinstance(self.distribution, Quantile) else y


def class_objective(n_classes: int) -> Objective:
    if n_classes == 2:
        return Objective(Bernoulli(), "logit", "log_loss", compiled=LOGISTIC)
    return Objective(Multinomial(np.eye(n_classes)), "logit", "log_loss", compiled=SOFTMAX)


def number_objective(loss: str, quantile: float, sample: Sample, theta: float = 1.0) -> Objective:
    stand_in = 0.0
    if loss in LOG_LOSSES:
        _check_positive(loss, sample)
        stand_in = float(mean_of(sample.y, sample.weights)) / 2
    if loss == "negative_binomial":
        theta = check_number("theta", theta, 0, np.inf, strict=True)
        standardised = NegativeBinomial(theta / (2 * stand_in))
        return Objective(
            standardised, "log", "deviance", 2, stand_in=stand_in, in_own_units=NegativeBinomial(theta)
        )
    return {
        "squared": Objective(Normal(), "identity", "mse", 2, SQUARED),
        "absolute": Objective(Quantile(), "identity", "mae", 2),
        "huber": Objective(Huber(), "identity", "mae", 2),
        "quantile": Objective(Quantile(quantile), "identity", "pinball loss"),
        "poisson": Objective(Poisson(), "log", "deviance", 2, stand_in=stand_in),
        "gamma": Objective(Gamma(), "log", "deviance", 2),
    }[loss]


def _check_positive(loss: str, sample: Sample) -> None:
    wrong = sample.y < 0 if loss != "gamma" else sample.y <= 0
    if wrong.any():
        first, need = np.argmax(wrong), "of 0 or more" if loss != "gamma" else "above 0"
        raise InputError(
            f'loss="{loss}" needs a target {need}, but y is {"negative" if loss != "gamma" else "0 or negative"} in '
            f"{plural(int(wrong.sum()), 'row')}, the first being row {sample.rows[first] + 1} ({sample.y[first]:g})."
        )
    if not sample.y.any():
        raise InputError(f'loss="{loss}" needs a target above 0 in some row, but y is 0 in all.')
