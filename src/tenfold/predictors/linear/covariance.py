"""The covariance of an unpenalised fit, and the tests that need nothing else."""

from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import linalg, special

from tenfold.arrays import Array, Mask, Matrix, Vector
from tenfold.numerics.orthonormal import Basis, squared_lengths
from tenfold.numerics.rubin import joint_df, pooled_df
from tenfold.store.records import record, require

Kind = Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster"]


@record("covariance")
class Covariance:
    """The covariance of the parameters of [1, X − center], output by output.

    `root` @ `root`ᵀ is the inverse Hessian. The classical covariance is that times `sigma`², and a
    sandwich is (root @ `spread`)(root @ `spread`)ᵀ. Roots keep the digits that the matrix would lose.
    Under HC2 and HC3, a row of leverage 1 says nothing about its own noise, so whatever leans on it has
    no variance; `blind` spans those directions. So it is with whatever one cluster alone decides.
    `df` is for t and F, and infinite for z and χ².

    If it pools `n_imputations` fits, that many last columns of `spread` hold the variance between them. `df` is then
    that of a fit without gaps, and `df_of` gives each combination's own.
    """

    kind: Kind
    basis: Basis
    root: Matrix
    sigma: float
    df: float
    spread: Matrix | None = None
    blind: Matrix | None = None
    n_imputations: int = 0

    def check(self) -> None:
        size = len(self.root)
        require(self.root.shape[1] == size == self.n_outputs * self.basis.rank, "a variance for each term")
        require(all(each is None or len(each) == size for each in (self.spread, self.blind)), "a sandwich")
        columns = 0 if self.spread is None else self.spread.shape[1]
        require(self.n_imputations == 0 or 2 <= self.n_imputations <= columns, "a column for each imputation")

    def at_least_classical(self) -> "Covariance":
        """The same sandwich, raised to the inverse Hessian in every direction in which it is smaller."""
        if self.spread is None:
            return self
        values, vectors = np.linalg.eigh(self.spread @ self.spread.T)
        return replace(self, spread=vectors * np.sqrt(np.maximum(values, 1)))

    @property
    def n_outputs(self) -> int:
        return len(self.root) // self.basis.rank if self.basis.rank else 1

    @property
    def estimated(self) -> Mask:
        """For the intercept and each term, whether it is not aliased."""
        return np.concatenate([np.ones(int(self.basis.intercept), dtype=bool), self.basis.kept])

    def of_coefficients(self) -> Matrix:
        """A root of the covariance of the coefficients, output by output. Rows are NaN where it has none."""
        parts = np.split(self.root, self.n_outputs)
        known = self._deviations(np.concatenate([self.basis.uncentered(part) for part in parts]))
        rows = np.full((self.n_outputs * len(self.estimated), known.shape[1]), np.nan)
        rows[np.tile(self.estimated, self.n_outputs)] = known
        return rows

    def variance_of_scores(self, design: Matrix) -> Vector:
        """For a model with one output, the variance of each row's fitted score."""
        return self.variance_of(self.basis.centered(design))

    def variance_of(self, combinations: Matrix) -> Vector:
        """The variance of each row's combination of the parameters."""
        return squared_lengths(self._deviations(combinations @ self.root))

    def df_of(self, combinations: Matrix) -> Vector:
        """The degrees of freedom of each row's combination of the parameters."""
        if not self.n_imputations:
            return np.full(len(combinations), self.df)
        return self.pooling_of(self._deviations(combinations @ self.root))[1]

    def pooling_of(self, deviations: Matrix) -> tuple[Vector, Vector]:
        """For rows like `of_coefficients`: the share of variance between imputations, and the degrees of freedom."""
        between = squared_lengths(deviations[:, -self.n_imputations :])
        share = between / np.maximum(squared_lengths(deviations), np.finfo(np.float64).tiny)
        return share, pooled_df(share, self.n_imputations, self.df)

    @cached_property
    def least_df(self) -> float:
        """Degrees of freedom for any interval: `df` or, after imputation, the fewest that a coefficient has."""
        if not self.n_imputations:
            return self.df
        return float(np.fmin.reduce(self.pooling_of(self.of_coefficients())[1], initial=self.df))

    def hypothesis(self, dropped: Mask) -> Matrix:
        """Rows L such that Lβ = 0 is the model without the `dropped` terms, for β on [1, X − center].

        An aliased term that stays may take the place of one that goes, which leaves less to test.
        """
        basis, first = self.basis, int(self.basis.intercept)
        going = dropped[basis.kept]
        lengths = basis.lengths[going]
        substitutes = basis.recipes[going][:, ~dropped[~basis.kept]] * lengths[:, None]
        substitutes = substitutes[:, substitutes.any(axis=0)]
        tested = np.eye(len(lengths))
        if substitutes.size:
            tested = linalg.null_space((substitutes / np.linalg.norm(substitutes, axis=0)).T, rcond=1e-7).T
        rows = np.zeros((len(tested), basis.rank))
        rows[:, first + np.flatnonzero(going)] = tested * lengths
        return rows

    def wald(self, dropped: Mask, coefficients: Matrix) -> tuple[int, float]:
        """The degrees of freedom and χ² = (Lβ)ᵀ(LVLᵀ)⁻¹Lβ for leaving terms out. `coefficients` has no intercept."""
        rows = self.hypothesis(dropped)
        if not len(rows):
            return 0, np.nan
        values = (rows[:, int(self.basis.intercept) :] @ coefficients[self.basis.kept]).T.ravel()
        directions = np.concatenate([rows @ part for part in np.split(self.root, self.n_outputs)])
        # Orthonormal directions keep the design's own conditioning out of the test for a singular sandwich.
        unit, triangle = np.linalg.qr(directions.T)
        values = linalg.solve_triangular(triangle, values, trans="T")
        if self.spread is None:
            with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit
                return len(values), float(np.square(values / self.sigma).sum())
        deviations = self._deviations(unit.T)
        if not np.isfinite(deviations).all():
            return len(values), np.nan
        axes, sizes, _ = np.linalg.svd(deviations, full_matrices=False)
        if len(sizes) < len(values) or sizes[-1] < 1e-7 * sizes[0]:
            return len(values), np.nan
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit
            return len(values), float(np.square(values @ axes / sizes).sum())

    def pooled_test(self, dropped: Mask, coefficients: Matrix) -> tuple[int, float, float]:
        """The D1 test after imputation: the number of terms q, F = χ² / (q (1 + r)), and its p-value.

        Few imputations cannot tell a whole matrix of variances between them. So χ² uses the covariance within
        imputations, and r is the average by which the gaps increase it.
        """
        assert self.spread is not None
        m = self.n_imputations
        within = replace(self, spread=self.spread[:, :-m], n_imputations=0)
        q, chi2 = within.wald(dropped, coefficients)
        if np.isnan(within.f_test(chi2, q)[0]):
            return q, np.nan, np.nan
        rows = self.hypothesis(dropped)
        directions = np.concatenate([rows @ part for part in np.split(self.root, self.n_outputs)])
        deviations = np.linalg.qr(directions.T)[0].T @ self.spread
        increase = float(np.square(np.linalg.lstsq(deviations[:, :-m], deviations[:, -m:])[0]).sum()) / q
        statistic = chi2 / (q * (1 + increase))
        complete = self.df + 1 - q if self.kind == "cluster" else self.df  # Hotelling's, as in `f_test`
        df = joint_df(increase, q, m, complete)
        scaled = statistic * complete / self.df if self.kind == "cluster" else statistic
        p_value = special.chdtrc(q, q * scaled) if df > 1e10 else special.fdtrc(q, df, scaled)
        return q, statistic, float(p_value)

    def f_test(self, chi2: float, df: int) -> tuple[float, float]:
        """F = χ² / q and its p-value, from a Wald χ² for q terms.

        A covariance from G clusters is itself rough, and the more so the more terms are tested at once. So
        the p-value is that of Hotelling's T², by which F (G − q) / (G − 1) has q and G − q degrees of freedom.
        Even that is far off with under four clusters for each of several terms, so there is then no test.
        """
        if self.kind != "cluster":
            return f_test(chi2, df, self.df)
        n_clusters = self.df + 1
        if df > 1 and 4 * df > n_clusters:
            return np.nan, np.nan
        p_value = f_test(chi2 * (n_clusters - df) / (n_clusters - 1), df, n_clusters - df)[1]
        return f_test(chi2, df, self.df)[0], p_value

    def critical_value(self, level: float) -> float:
        """The half-width of an interval, in standard errors."""
        tail, df = (1 - level) / 2, self.least_df
        return -float(special.ndtri(tail) if df == np.inf else special.stdtrit(df, tail))

    def p_values(self, statistics: Array) -> Array:
        """Two-sided, for t or z."""
        below, df = -np.abs(statistics), self.least_df
        return np.asarray(2 * (special.ndtr(below) if df == np.inf else special.stdtr(df, below)))

    def _deviations(self, directions: Matrix) -> Matrix:
        """From rows aᵀroot to rows whose inner products are the covariances of the aᵀβ."""
        if self.spread is None:
            return directions * self.sigma
        deviations = directions @ self.spread
        if self.blind is not None:
            undefined = squared_lengths(directions @ self.blind) > 1e-14 * squared_lengths(directions)
            deviations[undefined] = np.nan
        return deviations


def f_test(chi2: float, df: int, df_residual: float) -> tuple[float, float]:
    """F and its p-value."""
    statistic = chi2 / df if df else np.nan
    return statistic, float(special.fdtrc(df, df_residual, statistic))
