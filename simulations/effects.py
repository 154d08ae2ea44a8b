"""Do the default 95% intervals of average effects cover? Run as `python -m simulations.effects`.

One table of 400 rows gets new outcomes in each run. The truth is each effect's average over those rows. The score
is curved in x, and its slope differs by group. The counts are overdispersed, and have an exposure.
"""

import sys

import numpy as np
import pandas as pd
from scipy import special

import tenfold

RUNS, ROWS = 1000, 400
FORMULA = "x * group + I(x^2)"


def score(x: np.ndarray, treated: np.ndarray | int) -> np.ndarray:
    return -0.2 + 0.5 * x - 0.15 * x**2 + treated * (0.5 - 0.3 * x)


def simulate(runs: int, seed: int = 0) -> pd.Series:
    """The coverage for each model, of the average slope of x and of the groups' average difference."""
    rng = np.random.default_rng(seed)
    x, treated, years = rng.normal(size=ROWS), rng.random(ROWS) < 0.4, rng.uniform(1, 4, ROWS)
    X = pd.DataFrame({"x": x, "group": np.where(treated, "treated", "control"), "years": years})
    # Each case has a model, the mean at a score, and a draw about that mean.
    cases = {
        "least squares": (tenfold.LinearRegression(FORMULA), lambda s: s, rng.normal),
        "logistic": (tenfold.LogisticRegression(FORMULA), special.expit, lambda p: rng.binomial(1, p)),
        "counts": (
            tenfold.GeneralizedRegression(FORMULA, exposure="years"),
            lambda s: years * np.exp(s),
            lambda mean: rng.poisson(mean * rng.gamma(2, 1 / 2, ROWS)),
        ),
    }
    coverage, h = {}, 1e-5
    for name, (model, mean, draw) in cases.items():
        slope = np.mean(mean(score(x + h, treated)) - mean(score(x - h, treated))) / (2 * h)
        truth = pd.Series({"x": slope, "group[treated]": np.mean(mean(score(x, 1)) - mean(score(x, 0)))})
        covered = 0 * truth
        for _ in range(runs):
            effects = tenfold.assess.marginal_effects(model.fit(X, draw(mean(score(x, treated)))), X)
            covered += (effects["lower"] < truth) & (truth < effects["upper"])
        coverage[name] = covered / runs
    return pd.concat(coverage)


def main() -> int:
    coverage = simulate(RUNS)
    met = coverage.between(0.93, 0.97)
    print("| model | effect | coverage (93 to 97%) | result |\n|---|---|---|---|")
    for (model, effect), share in coverage.items():
        print(f"| {model} | {effect} | {share:.1%} | {'met' if met[model, effect] else 'missed'} |")
    return int(not met.all())


if __name__ == "__main__":
    sys.exit(main())
