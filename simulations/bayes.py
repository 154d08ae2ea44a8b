"""Do 90% credible intervals cover 89 to 91% of slopes drawn from the prior, and of new rows' targets?

Every draw has its own slopes from N(0, 1), and its own rows. The cases with fewer than 10,000 draws
are held to 87 to 93%, and Laplace's approximation, which is not the posterior, is only shown.
Arguments, if any, are the positions of the cases to run.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tenfold import BayesianLogistic, BayesianRegression
from tenfold.findings import collecting


class Case(NamedTuple):
    name: str
    model: Any
    rows: int
    terms: int
    draws: int
    slack: float


LOGISTIC = {"prior_scale": 1.0, "fit_intercept": False}
CASES = [
    Case("τ and σ given", BayesianRegression(1.0, 1.0), 10, 3, 10_000, 0.01),
    Case("τ given, σ integrated out", BayesianRegression(1.0), 10, 3, 10_000, 0.01),
    Case('both "auto"', BayesianRegression(), 30, 5, 2_000, 0.03),
    Case("logistic, Laplace's approximation", BayesianLogistic(**LOGISTIC), 30, 2, 10_000, np.inf),
]


def coverage(case: Case) -> tuple[float, float]:
    """The shares of slopes, and of new targets, that lie inside their intervals."""
    rng, model = np.random.default_rng(0), case.model.set_params(standardize=False, n_jobs=1)
    slopes, targets = [], []
    while len(slopes) < case.draws:
        beta, X = rng.normal(size=case.terms), rng.normal(size=(case.rows + 10, case.terms))
        if isinstance(model, BayesianLogistic):
            y = rng.random(len(X)) < special.expit(X @ beta)
        else:
            y = 5 + X @ beta + rng.normal(size=len(X))
        if len(set(y[10:])) == 1:
            continue  # choosing by the data alone leaves a posterior calibrated
        with collecting():
            table = model.fit(X[10:], y[10:]).coefficients(0.9)
        lower, upper = (table[end].to_numpy()[-case.terms :] for end in ("lower", "upper"))
        slopes.append((lower <= beta) & (beta <= upper))
        if isinstance(model, BayesianRegression):
            lower, upper = model.predict_interval(X[:10], 0.9).T
            targets.append((lower <= y[:10]) & (y[:10] <= upper))
    return float(np.mean(slopes)), float(np.mean(targets)) if targets else np.nan


def main(positions: list[str]) -> int:
    print(
        "| model | rows | slopes | draws | slopes covered | new targets covered |\n|---|---|---|---|---|---|"
    )
    missed = False
    for case in [CASES[int(position)] for position in positions] or CASES:
        shares = coverage(case)
        cells = " | ".join("" if np.isnan(share) else f"{share:.1%}" for share in shares)
        print(f"| {case.name} | {case.rows} | {case.terms} | {case.draws:,} | {cells} |", flush=True)
        missed |= any(abs(share - 0.9) > case.slack for share in shares)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
