"""Do 90% credible intervals cover 89 to 91% of slopes drawn from the prior, and of new rows' targets?

Every draw has its own slopes from N(0, 1), and its own rows. Every case is held to the same limits.
A second table holds one effect fixed, and counts how often the default 95% interval covers it.
Arguments, if any, are the positions of the cases to run, counting through both tables.

Ten thousand runs of the sampler would take hours. Cases that are `integrated` therefore score each
interval by the probability that the exact posterior gives it. That has the same expectation as
counting the slopes inside, and a far smaller variance.
"""

import sys
from collections.abc import Callable, Iterator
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
    Case("logistic, the normal approximation", LAPLACE, 30, 2),
    Case("logistic, the normal approximation", LAPLACE, 30, 2, 400, integrated=True),
    Case("logistic, the normal approximation", LAPLACE, 100, 2, 400, integrated=True),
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


def weak_slope(rng: np.random.Generator) -> tuple[pd.DataFrame, Vector]:
    X = pd.DataFrame({"x": rng.normal(size=50)})
    return X, 0.2 * X["x"].to_numpy()


def drug_among_noise(rng: np.random.Generator) -> tuple[pd.DataFrame, Vector]:
    X, treated = pd.DataFrame(rng.normal(size=(200, 15))).add_prefix("noise"), rng.random(200) < 0.5
    return X.assign(drug=np.where(treated, "new", "old")), treated.astype(np.float64)


class Effect(NamedTuple):
    """`rows` gives a table and its scores. The true `size` is the sum of the `terms` times their signs."""

    name: str
    rows: Callable[[np.random.Generator], tuple[pd.DataFrame, Vector]]
    terms: dict[str, int]
    size: float
    floor: float
    model: Any
    draws: int = 1000


EFFECTS = [
    Effect(*each, model)
    for each in [
        ("a slope of 0.2 in 50 rows", weak_slope, {"x": 1}, 0.2, 0.9),
        ("a drug among 15 idle numbers", drug_among_noise, {"drug[new]": 1, "drug[old]": -1}, 1.0, 0.88),
    ]
    for model in (BayesianRegression(n_jobs=1), BayesianLogistic(n_jobs=1))
]


def effect_coverage(effect: Effect) -> float:
    inside = []
    for seed in range(effect.draws):
        rng = np.random.default_rng(seed)
        X, scores = effect.rows(rng)
        if isinstance(effect.model, BayesianLogistic):
            y = rng.random(len(X)) < special.expit(scores)
        else:
            y = scores + rng.normal(size=len(X))
        draws = effect.model.fit(X, y).sample_posterior(4000, seed)
        lower, upper = np.quantile(
            sum(sign * draws[term] for term, sign in effect.terms.items()), [0.025, 0.975]
        )
        inside.append(lower <= effect.size <= upper)
    return float(np.mean(inside))


def report_case(case: Case) -> bool:
    shares = coverage(case)
    met = all(abs(each.mean() - LEVEL) <= SLACK for each in shares)
    found = [f"{100 * each.mean():.2f} ± {100 * each.std() / np.sqrt(len(each)):.2f}%" for each in shares]
    draws = f"{case.draws:,}" + ", integrated" * case.integrated
    return report([case.name, case.rows, case.terms, draws, *[*found, ""][:2]], met)


def report_effect(effect: Effect) -> bool:
    share, model = effect_coverage(effect), f"`{type(effect.model).__name__}()`"
    return report([effect.name, model, f"{share:.1%}", f"{effect.floor:.0%}"], share >= effect.floor)


def report(cells: list[Any], met: bool) -> bool:
    print("|", " | ".join(map(str, cells)), "|", "met" if met else "missed", "|", flush=True)
    return met


def main(positions: list[str]) -> int:
    chosen = set(map(int, positions)) or range(len(CASES) + len(EFFECTS))
    print("| model | rows | slopes | draws | slopes covered | new targets covered | 89 to 91% |")
    print("|---" * 7 + "|")
    met = [report_case(case) for at, case in enumerate(CASES) if at in chosen]
    print("\n| effect | model | covered | at least | |\n" + "|---" * 5 + "|")
    met += [report_effect(effect) for at, effect in enumerate(EFFECTS, len(CASES)) if at in chosen]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
