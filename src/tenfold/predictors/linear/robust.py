"""A fit under a robust loss, with its covariance."""

import numpy as np
from scipy import special

from tenfold.arrays import Matrix, Vector, row_blocks
from tenfold.numerics.orthonormal import Basis
from tenfold.predictors.linear.covariance import Covariance
from tenfold.predictors.linear.predictor import LinearFit
from tenfold.store.records import record, require

LOSSES = ("huber", "absolute", "quantile", "epsilon")


@record("robust_fit")
class RobustFit(LinearFit):
    """In the coordinates of `basis`, `draws` (resamples × rank) are the bootstrap's fits less this one.

    Without a bootstrap, Huber's coordinates each have the standard error `deviation`; otherwise it is NaN.
    With groups, they have the cluster `covariance` instead. `noise` holds evenly spaced quantiles of a new row's error.
    """

    loss: str
    statistics: dict[str, float]
    basis: Basis
    deviation: float
    draws: Matrix | None
    noise: Vector
    covariance: Covariance | None = None

    def check(self) -> None:
        require(self.loss in LOSSES and len(self.noise) > 1, "a known loss, and quantiles of the noise")
        require(len(self.basis.kept) == len(self.predictor.blueprint), "a mark of aliasing for each term")
        if self.covariance is not None:
            require(len(self.covariance.root) == self.basis.rank, "a variance for each direction")
        if self.draws is not None:
            n_draws, width = self.draws.shape
            require(n_draws > 1 and width == self.basis.rank, "a draw for each direction")

    def spread(self, directions: Matrix, level: float) -> tuple[Vector, Matrix]:
        """For each row's combination of the coordinates: its standard error, and the offsets of its limits."""
        tails = np.array([1 - level, 1 + level]) / 2
        if self.draws is None:
            if self.covariance is None:
                errors = self.deviation * np.linalg.norm(directions, axis=1)
            else:
                errors = np.sqrt(self.covariance.variance_of(directions @ self.basis.triangle))
            return errors, np.outer(errors, special.stdtrit(self.df, tails))
        errors, offsets = np.empty(len(directions)), np.empty((len(directions), 2))
        for rows in row_blocks(len(directions), len(self.draws)):
            draws = directions[rows] @ self.draws.T
            errors[rows] = draws.std(axis=1, ddof=1)
            offsets[rows] = np.quantile(draws, tails, axis=1, method="weibull").T
        return errors, offsets

    @property
    def has_spread(self) -> bool:
        return self.draws is not None or self.covariance is not None or bool(np.isfinite(self.deviation))

    @property
    def df(self) -> float:
        """The degrees of freedom of t."""
        return self.statistics["df_residual"] if self.covariance is None else self.covariance.least_df
