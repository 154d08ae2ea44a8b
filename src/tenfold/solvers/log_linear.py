"""Maximum likelihood under the log link: Poisson, negative binomial and gamma, on the one Newton driver."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize, special

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.families import ResponseFamily
from tenfold.numerics.orthonormal import squared_lengths
from tenfold.solvers import newton
from tenfold.solvers.distributions import Distribution, ScalarCurvature
from tenfold.solvers.least_squares.fit import Factor
from tenfold.solvers.likelihood import Estimate, Likelihood, first_estimate
from tenfold.solvers.newton import Curvature
from tenfold.solvers.responses import Gamma, NegativeBinomial, Poisson
from tenfold.solvers.rows import Block

# Past the upper limit, the counts are as good as Poisson's.
THETAS = (1e-6, 1e8)
_MOST_ROUNDS, _SETTLED = 100, 1e-9
# A zero whose mean holds less than this share of the loss may be on its way to a mean of 0.
_VANISHED, _FLAT = 1e-9, 1e-12


class _ObservedGamma(Gamma):
    """With its true curvature, under which Newton's method converges quadratically."""

    def derivatives(self, y: Array, weights: Vector, scores: Matrix) -> tuple[Matrix, Curvature]:
        ratio = y * np.exp(-scores[:, 0])
        return (weights * (1 - ratio))[:, None], ScalarCurvature(weights * ratio)


@dataclass(frozen=True)
class LogLinearSolution:
    """`means` are those of `rows`. `unbounded` spans the directions of θ that had no finite estimate."""

    rows: Block
    estimate: Estimate
    family: ResponseFamily
    means: Vector
    unbounded: Matrix
    iterations: int
    converged: bool

    @property
    def working_weights(self) -> Vector:
        """Each row's expected information about its score, μ² / V(μ)."""
        if self.family.name == "gamma":
            return self.rows.weights
        return np.asarray(self.rows.weights * self.means / (1 + self.means / self.family.theta))

    def expected_information(self) -> Matrix:
        likelihood, family = self.estimate.likelihood, self.family
        if family.name == "gamma":
            return np.eye(len(self.estimate.theta))  # the basis is orthonormal under the weights
        if np.isinf(family.theta):
            return self.estimate.hessian

        def bend(block: Block, scores: Matrix) -> Curvature:
            means = _means(block, scores[:, 0])
            return ScalarCurvature(block.weights * means / (1 + means / family.theta))

        return likelihood.information(self.estimate.theta, bend)


def distribution_of(family: ResponseFamily) -> Distribution:
    if family.name == "gamma":
        return _ObservedGamma()
    return Poisson() if np.isinf(family.theta) else NegativeBinomial(family.theta)


def fit_log_linear(rows: Block, factor: Factor, family: ResponseFamily) -> LogLinearSolution:
    """If some mean runs to 0, as that of a level with no event does, the fit takes Firth's penalty instead."""
    with np.errstate(over="ignore", invalid="ignore"):  # a trial step may overflow, and is then halved
        likelihood = Likelihood.of(rows, factor, distribution_of(family))
        descent = first_estimate(likelihood).descend()
        point = descent.point
        found = LogLinearSolution(
            rows,
            point,
            family,
            _fitted(point, rows),
            np.empty((len(point.theta), 0)),
            descent.iterations,
            descent.converged,
        )
        found = replace(found, unbounded=_unbounded_directions(found))
        if found.unbounded.size:
            start = Estimate(likelihood, likelihood.null_theta())
            found = replace(found, estimate=start, means=_fitted(start, rows))
        return _alternate(found) if found.unbounded.size or family.name == "negative_binomial" else found


def _alternate(found: LogLinearSolution) -> LogLinearSolution:
    """Refit until a negative binomial's theta, and any penalty, agree with the coefficients.

    Jeffreys's prior adds half of each row's leverage to its count (Firth 1993).
    """
    rows = found.rows
    for _ in range(_MOST_ROUNDS):
        family, likelihood = found.family, found.estimate.likelihood
        if family.name == "negative_binomial":
            family = ResponseFamily(family.name, best_theta(rows.y, rows.weights, found.means))
        if found.unbounded.size:
            likelihood = replace(
                likelihood, rows=replace(rows, y=rows.y + _leverages(found) / (2 * rows.weights))
            )
        descent = Estimate(
            replace(likelihood, target=distribution_of(family)), found.estimate.theta
        ).descend()
        means = _fitted(descent.point, rows)
        change = max(
            np.abs(np.log(means / found.means)).max(), abs(1 / family.theta - 1 / found.family.theta)
        )
        found = replace(
            found,
            estimate=descent.point,
            family=family,
            means=means,
            iterations=found.iterations + descent.iterations,
        )
        if not change > _SETTLED:
            return replace(found, converged=descent.converged)
    return replace(found, converged=False)


def best_theta(y: Vector, weights: Vector, means: Vector) -> float:
    """The negative binomial's, by maximum likelihood at these means. It is infinite if they are not overdispersed."""
    counts, place = np.unique(y, return_inverse=True)
    totals = np.bincount(place, weights)

    def slope(log_theta: float) -> float:
        theta = np.exp(log_theta)
        rest = (means - y) / (theta + means) - np.log1p(means / theta)
        return float(
            theta * (totals @ (special.digamma(counts + theta) - special.digamma(theta)) + weights @ rest)
        )

    # Far above the counts, the slope is lost in rounding. Its sign there is that of this score for overdispersion.
    low, high = np.log(THETAS[0]), np.log(min(THETAS[1], 1e4 * max(float(means.max()), 1)))
    if weights @ (np.square(y - means) - y) <= 0 or slope(high) >= 0:
        return np.inf
    return THETAS[0] if slope(low) <= 0 else float(np.exp(optimize.brentq(slope, low, high, xtol=1e-12)))


def deviance_within(solution: LogLinearSolution, span: Matrix) -> tuple[float, bool]:
    """The least deviance with θ in the span of some orthonormal directions, and whether the fit converged."""
    likelihood = replace(solution.estimate.likelihood, rows=solution.rows)
    if not span.size:
        return 2 * likelihood.slope(np.zeros(likelihood.shape))[0], True
    with np.errstate(over="ignore", invalid="ignore"):
        descent = Estimate(likelihood.within(span), span.T @ likelihood.null_theta()).descend()
    return 2 * descent.point.loss, descent.converged


def _means(block: Block, scores: Vector) -> Vector:
    return np.exp(scores if block.offset is None else scores + block.offset)


def _fitted(point: Estimate, rows: Block) -> Vector:
    basis = point.likelihood.basis
    coefficients = (basis.root @ point.theta)[:, 0]
    return np.concatenate(
        [_means(block, basis.centered(block.design) @ coefficients) for block in rows.blocks()]
    )


def _leverages(found: LogLinearSolution) -> Vector:
    basis, lower = found.estimate.likelihood.basis, newton.cholesky(found.expected_information())
    root = linalg.solve_triangular(lower, basis.root.T, lower=True).T
    lengths = [squared_lengths(basis.centered(block.design) @ root) for block in found.rows.blocks()]
    return np.asarray(found.working_weights * np.concatenate(lengths))


def _unbounded_directions(found: LogLinearSolution) -> Matrix:
    """Those about which only zeros with a vanishing mean have anything to say."""
    rows, basis = found.rows, found.estimate.likelihood.basis
    vanished = (rows.y == 0) & (
        rows.weights * found.means < _VANISHED * max(found.estimate.loss, rows.weights.mean())
    )
    if not vanished.any():
        return found.unbounded
    others = replace(rows, weights=rows.weights * ~vanished)
    values, vectors = np.linalg.eigh(
        others.total(lambda block: newton.weighted_gram(basis.apply(block.design), block.weights))
    )
    return np.asarray(vectors[:, values < _FLAT])
