"""Do 90% credible intervals cover 89 to 91% of slopes drawn from the prior, and of new rows' targets?

Every draw has its own slopes from N(0, 1), and its own rows. Every case is held to the same limits.
Laplace's approximation at 30 rows misses them, so a run that includes it exits with status 1.
Arguments, if any, are the positions of the cases to run.

Ten thousand runs of the sampler would take hours. Cases that are `integrated` therefore score each
interval by the probability that the exact posterior gives it. That has the same expectation as
counting the slopes inside, and a far smaller variance.
"""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import interpolate, special

from tenfold import BayesianLogistic, BayesianRegression
from tenfold.arrays import Array, Matrix, Vector
from tenfold.findings import collecting

LEVEL, SLACK, NEW_ROWS = 0.9, 0.01, 10


class Case(NamedTuple):
    name: str
    model: Any
    rows: int
    terms: int
    draws: int = 10_000
    integrated: bool = False


LAPLACE = BayesianLogistic(1.0, fit_intercept=False)
SAMPLED = BayesianLogistic(1.0, fit_intercept=False, inference="sample")
CASES = [
    Case("τ and σ given", BayesianRegression(1.0, 1.0), 10, 3),
    Case("τ given, σ integrated out", BayesianRegression(1.0), 10, 3),
    Case('both "auto"', BayesianRegression(), 30, 5),
    Case("logistic, Laplace's approximation", LAPLACE, 30, 2),
    Case("logistic, Laplace's approximation", LAPLACE, 30, 2, 400, integrated=True),
    Case("logistic, Laplace's approximation", LAPLACE, 100, 2, 400, integrated=True),
    Case("logistic, sampled", SAMPLED, 30, 2, 100, integrated=True),
]


def tables(case: Case) -> Iterator[tuple[Vector, Matrix, Array]]:
    """Slopes, rows and targets, without end."""
    rng = np.random.default_rng(0)
    while True:
        beta, X = rng.normal(size=case.terms), rng.normal(size=(NEW_ROWS + case.rows, case.terms))
        if isinstance(case.model, BayesianLogistic):
            y = rng.random(len(X)) < special.expit(X @ beta)
        else:
            y = 5 + X @ beta + rng.normal(size=len(X))
        if len(set(y[NEW_ROWS:])) > 1:  # choosing by the data alone leaves a posterior calibrated
            yield beta, X, y


def exact_chances(X: Matrix, y: Array, slopes: pd.DataFrame) -> list[float]:
    """The probability of each of two logistic slopes' intervals, by integrating the posterior on a grid."""
    axes = [each.estimate + each.std_error * np.linspace(-8, 8, 65) for each in slopes.itertuples()]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    mass = special.softmax(
        special.log_expit(grid @ X.T * (2 * y - 1)).sum(axis=2) - (grid**2).sum(axis=2) / 2
    )
    marginals = [interpolate.CubicSpline(axis, mass.sum(axis=1 - at)) for at, axis in enumerate(axes)]
    return [
        float(marginal.integrate(lower, upper) / marginal.integrate(*marginal.x[[0, -1]]))
        for marginal, lower, upper in zip(marginals, slopes["lower"], slopes["upper"], strict=True)
    ]


def coverage(case: Case) -> list[Vector]:
    """Each draw's share of slopes that lie inside their intervals and, for regression, of new targets."""
    slopes, targets = [], []
    for draw, (beta, X, y) in zip(range(case.draws), tables(case), strict=False):
        model = case.model.set_params(standardize=False, n_jobs=1, random_state=draw)
        with collecting():
            table = model.fit(X[NEW_ROWS:], y[NEW_ROWS:]).coefficients(LEVEL)[-case.terms :]
        if case.integrated:
            slopes.append(exact_chances(X[NEW_ROWS:], y[NEW_ROWS:], table))
        else:
            slopes.append((table["lower"].to_numpy() <= beta) & (beta <= table["upper"].to_numpy()))
        if isinstance(model, BayesianRegression):
            lower, upper = model.predict_interval(X[:NEW_ROWS], LEVEL).T
            targets.append((lower <= y[:NEW_ROWS]) & (y[:NEW_ROWS] <= upper))
    return [np.mean(inside, axis=1) for inside in (slopes, targets) if inside]


def main(positions: list[str]) -> int:
    print("| model | rows | slopes | draws | slopes covered | new targets covered | 89 to 91% |")
    print("|---" * 7 + "|")
    any_missed = False
    for case in [CASES[int(position)] for position in positions] or CASES:
        shares = coverage(case)
        missed = any(abs(each.mean() - LEVEL) > SLACK for each in shares)
        found = [f"{100 * each.mean():.2f} ± {100 * each.std() / np.sqrt(len(each)):.2f}%" for each in shares]
        draws = f"{case.draws:,}" + ", integrated" * case.integrated
        cells = [case.name, case.rows, case.terms, draws, *[*found, ""][:2], "missed" if missed else "met"]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        any_missed |= missed
    return int(any_missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
