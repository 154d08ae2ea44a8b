"""Least squares and logistic regression, with their standard errors."""

import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import linear_model

import tenfold
from benchmarks import workloads
from benchmarks.contest import FASTEST, Contest, Entry, Row


def _peak_bytes(run: Callable[[], Any]) -> int:
    """The most that a run allocates at once. NumPy reports its arrays to tracemalloc."""
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _least_squares(threads: int) -> Contest:
    X, y = workloads.linear(1_000_000, 50)

    def ours() -> tuple[Any, ...]:
        model = tenfold.LinearRegression(n_jobs=threads).fit(X, y)
        table = model.coefficients()
        return table["estimate"], table["std_error"], model.diagnostics(X, y)["leverage"]

    def statsmodels() -> Entry:
        import statsmodels.api as sm

        design = sm.add_constant(X)

        def run(rows: int | None = None) -> tuple[Any, ...]:
            fit = sm.OLS(y[:rows], design[:rows]).fit()
            return fit.params, fit.bse, fit.get_influence().hat_matrix_diag

        return Entry(run, lambda result: result, warm_up=lambda: run(1000))

    def judge(own: tuple[Any, ...], peers: dict[str, Any]) -> tuple[bool | None, str]:
        data = X.nbytes + y.nbytes
        peak = 1 + _peak_bytes(ours) / data
        memory = f"peak memory {peak:.2f}× the data"
        if "statsmodels" not in peers:
            return None, memory
        worst = max(
            np.abs(np.asarray(a) / b - 1).max() for a, b in zip(own, peers["statsmodels"], strict=True)
        )
        return worst < 1e-8 and peak <= 1.5, f"differs by {worst:.0e}; {memory}"

    return Contest(Entry(ours, lambda result: result), {"statsmodels": statsmodels}, judge)


def _logistic(threads: int) -> Contest:
    X, y = workloads.linear(500_000, 50, classes=True)
    ours = Entry(
        lambda: tenfold.LogisticRegression(n_jobs=threads).fit(X, y).coefficients(),
        lambda table: (table["estimate"].to_numpy(), table["std_error"].to_numpy()),
    )

    def scikit_learn() -> Entry:
        """It gives no standard errors, and is not charged for them."""
        model = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
        return Entry(lambda: model.fit(X, y), warm_up=lambda: model.fit(X[:2000], y[:2000]))

    def statsmodels() -> Entry:
        import statsmodels.api as sm

        design = sm.add_constant(X)

        def run(rows: int | None = None) -> tuple[Any, Any]:
            fit = sm.Logit(y[:rows], design[:rows]).fit(disp=False)
            return fit.params, fit.bse

        return Entry(run, lambda result: result, warm_up=lambda: run(2000))

    return Contest(ours, {"scikit-learn": scikit_learn, "statsmodels": statsmodels}, _within_errors)


def _within_errors(ours: tuple[Any, Any], peers: dict[str, Any]) -> tuple[bool | None, str]:
    if "statsmodels" not in peers:
        return None, ""
    worst = (np.abs(np.subtract(ours, peers["statsmodels"])) / peers["statsmodels"][1]).max()
    return worst < 1e-6, f"estimates and standard errors within {worst:.0e} standard errors"


ROWS = [
    Row("O1", "least squares, standard errors, leverage; 1,000,000 × 50", _least_squares, {FASTEST: 8}),
    Row("G1", "logistic with standard errors; 500,000 × 50", _logistic, {FASTEST: 2}),
]
