"""Save a small model of each kind, with its predictions, for later releases to open.

`python -m tools.keep_models` adds this version's files. Run it only to release. It never rewrites a file.
"""

import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

import tenfold
from tenfold.api.apply import prediction_frame
from tenfold.findings import collecting
from tenfold.store.tags import HOMES

ROOT = Path(__file__).parents[1]
KEPT = ROOT / "tests" / "release" / "models"
PENGUINS = ROOT / "examples" / "penguins.csv"


def penguins() -> pd.DataFrame:
    table = pd.read_csv(PENGUINS)
    return table[table["body_mass_g"].notna()].reset_index(drop=True)


def outputs(model: Any) -> pd.DataFrame:
    """What `tenfold predict` gives for a few rows, one with a gap and one with an unseen level."""
    rows = penguins()[1::50].reset_index(drop=True)
    rows.loc[0, "bill_length_mm"], rows.loc[1, "island"] = np.nan, "Atlantis"
    with collecting():
        return prediction_frame(model, rows, 0.9)


def _estimators() -> Iterator[tuple[str, Any]]:
    for name in tenfold.__all__:
        cls = getattr(tenfold, name)
        if isinstance(cls, type) and issubclass(cls, BaseEstimator):
            yield name, cls(n_estimators=20) if "n_estimators" in cls().get_params() else cls()
    kernels = tenfold.kernels
    parts = (
        kernels.Gaussian(2.0) * kernels.Periodic()
        + 0.5 * kernels.Laplacian()
        + kernels.Polynomial(2)
        + kernels.Linear()
    )
    yield "KernelRidge-algebra", tenfold.KernelRidge(kernel=parts, alpha=1.0)
    yield "KernelRidge-compact", tenfold.KernelRidge(method="compact")
    terms = "log(flipper_length_mm) * C(sex, 'male') + spline(bill_length_mm, 3) + poly(bill_depth_mm, 2) + island"
    yield "Ridge-formula", tenfold.Ridge(formula=f"{terms} + fourier(year, 1, 4) + rbf(bill_depth_mm, 3)")
    yield "RandomForestClassifier-calibrated", tenfold.RandomForestClassifier(20, calibrate=True)
    yield "BaggingRegressor-ridge", tenfold.BaggingRegressor(tenfold.Ridge(1.0), n_estimators=3)
    yield (
        "BayesianLogistic-sampled",
        tenfold.BayesianLogistic(prior_scale=1.0, inference="sample", n_draws=100),
    )
    yield "Lasso-lars", tenfold.Lasso(solver="lars")


def models() -> Iterator[tuple[str, Any]]:
    table = penguins()[::5]
    for name, estimator in _estimators():
        target = "species" if is_classifier(estimator) else "body_mass_g"
        yield name, estimator.fit(table.drop(columns=target), table[target])
    gapped = table.assign(bill_length_mm=table["bill_length_mm"].mask(table.index % 50 == 0))
    powers = tenfold.LinearRegression(formula="poly(bill_length_mm, 2, raw=True)")
    yield "LinearRegression-gaps", powers.fit(gapped, table["body_mass_g"])
    # The columns of a Gram matrix stand for training rows. These have names that `outputs` can supply.
    gram = pd.DataFrame(np.eye(3) + 1, columns=["bill_depth_mm", "flipper_length_mm", "year"])
    given = tenfold.KernelRidge(kernel=tenfold.kernels.Precomputed(), alpha=1.0)
    yield "KernelRidge-gram", given.fit(gram, [1.0, 2.0, 4.0])
    for target in ("body_mass_g", "species"):
        yield f"study-baseline-{target}", tenfold.fit(PENGUINS, target, models="baseline").model
    yield "study-regression", tenfold.fit(table, "body_mass_g", models="ridge", log_target=True).model
    yield "study-classes", tenfold.fit(table, "sex", models="ridge", cost="3:1", positive="male").model


def tags_not_kept() -> set[str]:
    """The kinds of record that no kept file holds, so that no test would notice if they stopped opening."""
    tags = set(HOMES) - {"predictor"}  # it is written under its estimator's tag
    for path in KEPT.glob("*.tenfold"):
        with zipfile.ZipFile(path) as archive:
            tags.difference_update(re.findall(r'"type": ?"(\w+)"', archive.read("model.json").decode()))
    return tags - {
        "function_kernel"
    }  # it holds code, and has a tag only so that its refusal names the function


if __name__ == "__main__":
    with collecting():
        for label, fitted in models():
            path = KEPT / f"v{tenfold.__version__}-{label}.tenfold"
            if not path.exists():
                tenfold.save(fitted, path)
                outputs(fitted).to_csv(path.with_suffix(".csv"), index=False)
                print(f"kept {path.name}")
    if missing := tags_not_kept():
        sys.exit(f"No kept model holds {', '.join(sorted(missing))}. Add one to `models`.")
