"""Do an ordinal model's 95% intervals cover, and is its check of proportional odds right?

Run as `python -m simulations.ordinal`. Each run draws a rating of four classes from two correlated columns and
a category of three levels. The rows are independent, or have a survey's weights, or come in groups that share
their first column and part of their noise. In the last case, one slope changes from threshold to threshold.
"""

import sys

import numpy as np
import pandas as pd
from scipy import special

import tenfold

RUNS, ROWS, GROUPS = 800, 400, 80
SLOPES, THRESHOLDS = np.array([0.8, 0.0, -0.5, 0.4]), np.array([-1.0, 0.3, 1.8])
CASES = ("independent", "weights", "groups", "not proportional")
# In the last case, what each threshold takes from the slope of the second column.
DEPARTURES = np.array([-0.25, 0.0, 0.25])


def fit_once(case: str, rng: np.random.Generator) -> tenfold.OrdinalRegression:
    a, own, noise = rng.normal(size=(3, ROWS))
    groups = np.arange(ROWS) % GROUPS
    if case == "groups":
        a, noise = a[groups], np.sqrt(0.3) * rng.normal(size=GROUPS)[groups] + np.sqrt(0.7) * noise
    level = rng.integers(0, 3, ROWS)
    X = np.column_stack([a, 0.6 * a + 0.8 * own, level == 1, level == 2])
    # Each row's noise is logistic, even where a group shares some of it.
    latent = X @ SLOPES + special.logit(special.ndtr(noise))
    cuts = THRESHOLDS + np.outer(X[:, 1], DEPARTURES * (case == "not proportional"))
    y = (latent[:, None] > cuts).sum(axis=1)
    model = tenfold.OrdinalRegression(covariance="HC3" if case == "weights" else "classical", n_jobs=1)
    weights = rng.uniform(0.3, 3, ROWS) if case == "weights" else None
    return model.fit(X, y, weights, groups if case == "groups" else None)


def simulate(case: str, runs: int, seed: int = 0) -> dict[str, float]:
    """The mean coverage of the thresholds and of the slopes, and how often the check rejects at 5%."""
    rng, truth = np.random.default_rng(seed), np.append(THRESHOLDS, SLOPES)
    covered, rejected = np.empty((runs, len(truth))), np.empty((runs, 2))
    for run in range(runs):
        model = fit_once(case, rng)
        table = pd.concat([model.thresholds(), model.coefficients()])
        covered[run] = (table["lower"].to_numpy() < truth) & (truth < table["upper"].to_numpy())
        rejected[run] = model.proportional_odds()["p_value"].to_numpy()[[0, 2]] < 0.05
    coverage, (overall, column) = covered.mean(axis=0), rejected.mean(axis=0)
    thresholds, slopes = (part.mean() for part in np.split(coverage, [len(THRESHOLDS)]))
    return {"thresholds": thresholds, "slopes": slopes, "overall": overall, "column": column}


def main() -> int:
    print(
        "| rows | thresholds, slopes covered (93 to 97%) | all columns rejected | second column rejected | result |"
    )
    print("|---|---|---|---|---|")
    missed = False
    for case in CASES:
        holds = case != "not proportional"
        *coverages, overall, column = simulate(case, RUNS if holds else RUNS // 5).values()
        sized = min(overall, column) >= 0.03 and max(overall, column) <= 0.07
        met = (min(coverages) >= 0.93 and max(coverages) <= 0.97 and sized) if holds else column > 0.5
        coverage = ", ".join(f"{each:.1%}" for each in coverages) if holds else ""
        print(f"| {case} | {coverage} | {overall:.1%} | {column:.1%} | {'met' if met else 'missed'} |")
        missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
