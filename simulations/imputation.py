"""Do default 95% intervals cover after imputation? Run as `python -m simulations.imputation [RUNS]`.

A confounder drives both a treatment and the target. A third of it is missing at random: more often among the treated
with a high target, and the untreated with a low one. That biases the complete rows, even for logistic regression.
"""

import sys
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import tenfold

RUNS, ROWS, EFFECT = 1000, 300, 0.5
MODELS = {
    "least squares": tenfold.LinearRegression,
    "logistic": tenfold.LogisticRegression,
    "Poisson": tenfold.GeneralizedRegression,
}


def make_rows(model: str, confounder: str, rng: np.random.Generator) -> tuple[pd.DataFrame, Any]:
    codes = rng.integers(3, size=ROWS)
    x = rng.normal(size=ROWS) if confounder == "number" else np.array([-1.2, 0.0, 1.2])[codes]
    treated = rng.random(ROWS) < special.expit(x)
    score = EFFECT * treated + 0.7 * x
    y: Any = score + rng.normal(size=ROWS)
    if model == "logistic":
        y = rng.random(ROWS) < special.expit(score)
    elif model == "Poisson":
        y = rng.poisson(np.exp(score))
    high = y > {"least squares": 0.25, "logistic": 0.5, "Poisson": 1}[model]
    missing = rng.random(ROWS) < np.where(high == treated, 0.44, 0.14)
    values = pd.Series(x if confounder == "number" else np.array(["a", "b", "c"])[codes])
    return pd.DataFrame({"treated": treated, "confounder": values.mask(missing)}), y


def simulate(model: str, confounder: str, runs: int) -> pd.Series:
    """The share that is missing, and the bias and coverage of the treatment's effect."""
    results = []
    for run in range(runs):
        X, y = make_rows(model, confounder, np.random.default_rng([run, len(model), len(confounder)]))
        found = {"missing": X["confounder"].isna().mean()}
        for missing in ("impute", "drop"):
            fit = MODELS[model](missing=missing, random_state=run, n_jobs=1).fit(X, y)
            term = fit.coefficients().loc["treated"]
            found[f"{missing} bias"] = term["estimate"] - EFFECT
            found[f"{missing} coverage"] = float(term["lower"] < EFFECT < term["upper"])
        results.append(found)
    return pd.DataFrame(results).mean()


def main(runs: int = RUNS) -> int:
    warnings.simplefilter("ignore", tenfold.TenfoldWarning)
    coverages = []
    print(
        "| model | confounder | missing | bias | coverage | complete rows: bias | coverage |\n"
        + "|---" * 7
        + "|"
    )
    for model in MODELS:
        for confounder in ("number", "category"):
            row = simulate(model, confounder, runs)
            coverages.append(row["impute coverage"])
            cells = (
                f"{row[f'{way} bias']:+.3f} | {row[f'{way} coverage']:.1%}" for way in ("impute", "drop")
            )
            print(f"| {model} | {confounder} | {row['missing']:.0%} | {' | '.join(cells)} |", flush=True)
    return int(not all(0.93 <= each <= 0.97 for each in coverages))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
