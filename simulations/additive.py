"""The additive models against mgcv's `gam(method="REML")`, and the coverage of their bands.

Run as `python -m simulations.additive`. The comparison needs R with mgcv, and the tables in ../shared/data.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from benchmarks.r import r_entry
from tenfold import AdditiveLogistic, AdditiveRegression

DATA = Path(__file__).parents[2] / "shared" / "data"


def mgcv_predictions(X, y, folds, family):
    """Held-out predictions, with mgcv's default smooth for each column that has the ten values it needs."""
    terms = [f"s({name})" if X[name].dtype.kind in "if" and X[name].nunique() >= 10 else name for name in X]
    call = f"""unsplit(lapply(sort(unique(d$fold)), function(k) as.vector(predict(
        gam(y ~ {" + ".join(terms)}, family = {family}, data = d[d$fold != k, ], method = "REML"),
        d[d$fold == k, ], type = "response"))), d$fold)"""
    return r_entry("mgcv", {"d": X.assign(y=y, fold=folds)}, call, result="fit").run().result


def against_mgcv(name, target, classify):
    """Our ten-fold error and mgcv's, on the same folds."""
    X = pd.read_csv(DATA / name, skipinitialspace=True).drop(columns="row.names", errors="ignore")
    y = X.pop(target).to_numpy()
    ours, folds = np.empty(len(y)), np.empty(len(y), dtype=int)
    for fold, (train, test) in enumerate(KFold(10, shuffle=True, random_state=0).split(X)):
        model = (AdditiveLogistic if classify else AdditiveRegression)().fit(X.iloc[train], y[train])
        ours[test] = model.predict_proba(X.iloc[test])[:, 1] if classify else model.predict(X.iloc[test])
        folds[test] = fold
    both = np.array([ours, mgcv_predictions(X, y, folds, "binomial" if classify else "gaussian")])
    return (-np.log(np.where(y == 1, both, 1 - both)) if classify else np.square(y - both)).mean(axis=1)


def coverage(runs=300, n=300):
    """How often the 95% band holds the true curve, and the 95% interval a new row, averaged over x."""
    shares = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1, 1, (2 * n, 3))
        y = np.sin(4 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.5, 2 * n)
        model = AdditiveRegression().fit(X[:n], y[:n])
        curve, (lower, upper) = model.partial_effects("x0"), model.predict_interval(X[n:]).T
        truth = np.sin(4 * curve["value"]) - np.sin(4 * X[:n, 0]).mean()
        shares.append(
            [truth.between(curve["lower"], curve["upper"]).mean(), np.mean((lower < y[n:]) & (y[n:] < upper))]
        )
    return np.mean(shares, axis=0)


def grouped_coverage(runs=200):
    """How often the band holds 0 for an idle column that is constant within each of 30 groups of 20 rows."""
    groups, shares = np.repeat(np.arange(30), 20), []
    for rng in map(np.random.default_rng, range(runs)):
        X = np.column_stack([rng.uniform(-1, 1, 30)[groups], rng.uniform(-1, 1, 600)])
        y = np.sin(4 * X[:, 1]) + rng.normal(size=30)[groups] + rng.normal(0, 0.5, 600)
        curve = AdditiveRegression().fit(X, y, groups=groups).partial_effects("x0")
        shares.append(((curve["lower"] < 0) & (curve["upper"] > 0)).mean())
    return np.mean(shares)


def main():
    print("| check | tenfold | target | met |\n|---|---|---|---|")
    rows = []
    for name, target, classify in (("ozone.csv", "O3obs", False), ("saheart.csv", "chd", True)):
        ours, theirs = against_mgcv(name, target, classify)
        loss = "log loss" if classify else "mean squared error"
        rows.append((f"{name}, {loss}", ours, f"at most 3% above mgcv's {theirs:.4g}", ours <= 1.03 * theirs))
    for what, share in zip(("band", "prediction interval"), coverage(), strict=True):
        rows.append((f"coverage of the 95% {what}", share, "0.93 to 0.97", 0.93 <= share <= 0.97))
    share = grouped_coverage()
    rows.append(("coverage of the 95% band, with groups", share, "at least 0.93", share >= 0.93))
    for check, value, target, met in rows:
        print(f"| {check} | {value:.4g} | {target} | {'yes' if met else 'NO'} |")
    return int(not all(row[-1] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
