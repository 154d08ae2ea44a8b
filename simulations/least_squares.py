"""Is least squares unbiased, and do its 95% intervals cover? Run as `python -m simulations.least_squares`.

One design of 25 rows, with two correlated columns and a category of three levels, gets new normal noise
in each run. The rows have unequal precisions, which the fit is given as weights.
"""

import sys

import numpy as np
import pandas as pd

import tenfold

RUNS, ROWS = 10_000, 25
TRUTH = pd.Series({"(intercept)": 1.0, "a": 2.0, "b": 0.0, "level q": -1.0, "level r": 0.5})
# A true mean is this many standard errors from its estimate once in 2,000 tries.
MOST_BIAS = 3.5


def simulate(runs: int, seed: int = 0) -> pd.DataFrame:
    """For each term, the mean and a new row: the bias in its own standard errors, and the coverage."""
    rng = np.random.default_rng(seed)
    a, own = rng.normal(size=(2, ROWS + 1))
    level = np.arange(ROWS + 1) % 3
    X = np.column_stack([a, 0.8 * a + 0.6 * own, level == 1, level == 2])
    mean, weights = TRUTH.iloc[0] + X @ TRUTH.iloc[1:], np.append(rng.uniform(0.3, 3, ROWS), 1)
    errors, covered = np.empty((2, runs, len(TRUTH) + 2))
    for run in range(runs):
        y = mean + 1.5 * rng.normal(size=ROWS + 1) / np.sqrt(weights)
        model = tenfold.LinearRegression().fit(X[:-1], y[:-1], weights[:-1])
        terms = model.coefficients()[["lower", "upper"]].to_numpy()
        limits = np.vstack(
            [terms, *(model.predict_interval(X[-1:], kind=kind) for kind in ("mean", "prediction"))]
        )
        truth = np.append(TRUTH, [mean[-1], y[-1]])
        errors[run], covered[run] = (
            limits.mean(axis=1) - truth,
            (limits[:, 0] < truth) & (truth < limits[:, 1]),
        )
    bias = errors.mean(axis=0) / errors.std(axis=0, ddof=1) * np.sqrt(runs)
    return pd.DataFrame({"bias": bias, "coverage": covered.mean(axis=0)}, [*TRUTH.index, "mean", "new row"])


def main() -> int:
    table = simulate(RUNS)
    table["met"] = (table["bias"].abs() < MOST_BIAS) & table["coverage"].between(0.94, 0.96)
    print(
        "| estimate | bias, in simulation standard errors | coverage (94 to 96%) | result |\n|---|---|---|---|"
    )
    for name, (bias, coverage, met) in table.iterrows():
        print(f"| {name} | {bias:+.2f} | {coverage:.2%} | {'met' if met else 'missed'} |")
    return int(not table["met"].all())


if __name__ == "__main__":
    sys.exit(main())
