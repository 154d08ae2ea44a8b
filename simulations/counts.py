"""How often the default 95% intervals of `GeneralizedRegression` hold the true slopes of overdispersed counts."""

import sys

import numpy as np
import pandas as pd

import tenfold
from tenfold.findings import collecting

RUNS, ROWS, SLOPES = 1000, 500, np.array([0.4, -0.5])
# Each draws a target about its mean.
NOISES = {
    "Poisson": lambda rng, mean: rng.poisson(mean),
    "variance 4μ": lambda rng, mean: rng.poisson(rng.gamma(mean / 3, 3)),
    "variance μ + μ²": lambda rng, mean: rng.poisson(mean * rng.exponential(size=len(mean))),
    "a third of zeros": lambda rng, mean: rng.poisson(1.5 * mean) * (rng.random(len(mean)) > 1 / 3),
}
MODELS = {
    "poisson": {},
    "negative_binomial": {"family": "negative_binomial"},
    "classical poisson": {"covariance": "classical"},
}


def coverage(noise: str, settings: dict[str, str]) -> float:
    rng, held = np.random.default_rng(0), []
    for _ in range(RUNS):
        X = pd.DataFrame(
            {"a": rng.normal(size=ROWS), "b": rng.random(ROWS) < 0.3, "years": rng.uniform(0.5, 3, ROWS)}
        )
        y = NOISES[noise](rng, X["years"] * np.exp(0.5 + X[["a", "b"]].to_numpy(float) @ SLOPES))
        table = tenfold.GeneralizedRegression(exposure="years", **settings).fit(X, y).coefficients()[1:]
        held.append((table["lower"] < SLOPES) & (table["upper"] > SLOPES))
    return float(np.mean(held))


def main() -> int:
    found = pd.DataFrame(
        {name: {noise: coverage(noise, own) for noise in NOISES} for name, own in MODELS.items()}
    )
    print(found.round(3))
    defaults = found.drop(columns="classical poisson")
    return int(((defaults < 0.93) | (defaults > 0.97)).any(axis=None))


if __name__ == "__main__":
    with collecting():
        sys.exit(main())
