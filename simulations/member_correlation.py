"""`member_variance`, which sees one training set, against the truth from many.

The truth is measured on fresh training sets of Friedman's first function: ρσ² is the variance between their
ensembles, less what a finite number of members adds, and (1 − ρ)σ² is the variance within one.
"""

import sys

import numpy as np
from sklearn.datasets import make_friedman1

import tenfold

ROWS, SETS, ESTIMATES, TREES = 400, 60, 8, 40
# The largest misses allowed: of ρ, and of σ² as a share.
RHO_TOLERANCE, VARIANCE_TOLERANCE = 0.04, 0.1


def compare(max_features: int) -> tuple[float, float, float, float]:
    """The true and the mean estimated ρ, and the same of σ²."""
    X_new, _ = make_friedman1(500, random_state=SETS)
    pairs, estimates = [], []
    for seed in range(SETS):
        X, y = make_friedman1(ROWS, noise=1, random_state=seed)
        forest = tenfold.RandomForestRegressor(TREES, max_features=max_features, n_jobs=1)
        pairs.append([forest.set_params(random_state=2 * seed + k).fit(X, y).predict(X_new) for k in (0, 1)])
        if seed < ESTIMATES:
            estimates.append(forest.member_variance(X, y)[["correlation", "variance"]])
    first, second = np.swapaxes(pairs - np.mean(pairs, axis=0), 0, 1)
    between = np.mean(first * second) * SETS / (SETS - 1)
    within = TREES * np.mean((first - second) ** 2) / 2 * SETS / (SETS - 1)
    rho, variance = np.mean(estimates, axis=0)
    return between / (between + within), rho, between + within, variance


def main() -> int:
    print("| max_features | true ρ | estimated ρ | true σ² | estimated σ² |\n|---|---|---|---|---|")
    missed = False
    for max_features in (1, 3, 10):
        true_rho, rho, true_variance, variance = compare(max_features)
        print(f"| {max_features} | {true_rho:.3f} | {rho:.3f} | {true_variance:.1f} | {variance:.1f} |")
        missed |= (
            abs(rho - true_rho) > RHO_TOLERANCE or abs(variance / true_variance - 1) > VARIANCE_TOLERANCE
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
