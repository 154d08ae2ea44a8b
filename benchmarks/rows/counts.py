"""Poisson regression, with its standard errors."""

from typing import Any

import numpy as np

import tenfold
from benchmarks.contest import FASTEST, Contest, Entry, Row


def _poisson(threads: int) -> Contest:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500_000, 50))
    y = rng.poisson(np.exp(0.5 + X @ rng.normal(size=50) / 12)).astype(np.float64)

    def ours() -> tuple[Any, Any]:
        table = tenfold.GeneralizedRegression(covariance="classical", n_jobs=threads).fit(X, y).coefficients()
        return table["estimate"].to_numpy(), table["std_error"].to_numpy()

    def glum() -> Entry:
        from glum import GeneralizedLinearRegressor

        def run(rows: int | None = None) -> tuple[Any, Any]:
            fit = GeneralizedLinearRegressor(family="poisson", alpha=0).fit(X[:rows], y[:rows])
            return np.append(fit.intercept_, fit.coef_), fit.std_errors(
                X[:rows], y[:rows], dispersion=1, robust=False
            )

        return Entry(run, warm_up=lambda: run(2000))

    def statsmodels() -> Entry:
        import statsmodels.api as sm

        design = sm.add_constant(X)

        def run(rows: int | None = None) -> tuple[Any, Any]:
            fit = sm.GLM(y[:rows], design[:rows], sm.families.Poisson()).fit(tol=1e-10)
            return fit.params, fit.bse

        return Entry(run, lambda result: result, warm_up=lambda: run(2000))

    def judge(own: tuple[Any, Any], peers: dict[str, Any]) -> tuple[bool | None, str]:
        if "statsmodels" not in peers:
            return None, ""
        worst = float((np.abs(np.subtract(own, peers["statsmodels"])) / own[1]).max())
        return worst <= 1e-6, f"within {worst:.0e} standard errors of statsmodels (at most 1e-6)"

    return Contest(Entry(ours, lambda result: result), {"glum": glum, "statsmodels": statsmodels}, judge)


ROWS = [Row("G2", "Poisson with standard errors; 500,000 × 50", _poisson, {FASTEST: 2})]
