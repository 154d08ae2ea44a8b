"""Drift's false alarms on clean files, and how often it catches each fault in a file of 500 rows."""

import sys

import numpy as np
import pandas as pd

import tenfold
from tenfold.findings import collecting

MOST_FALSE_ALARMS, LEAST_POWER = 0.05, 0.95
KINDS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(0, 1.5, n),
    "levels": lambda rng, n: np.array(list("abcde"), dtype=object)[
        rng.choice(5, n, p=[0.5, 0.2, 0.15, 0.1, 0.05])
    ],
    "flag": lambda rng, n: 1.0 * (rng.random(n) < 0.1),
    "counts": lambda rng, n: rng.poisson(2, n),
    "mostly zero": lambda rng, n: rng.lognormal(size=n) * (rng.random(n) < 0.2),
    "gapped": lambda rng, n: np.where(rng.random(n) < 0.03, np.nan, rng.normal(50, 10, n)),
    "many levels": lambda rng, n: np.arange(60).astype(str).astype(object)[rng.zipf(1.3, n) % 60],
}


def rows(rng: np.random.Generator, n: int, width: int) -> pd.DataFrame:
    kinds = list(KINDS.items())
    return pd.DataFrame({f"{kinds[at % 8][0]} {at // 8}": kinds[at % 8][1](rng, n) for at in range(width)})


def fitted(rng: np.random.Generator, n: int, width: int, name: str):
    table = rows(rng, n, width)
    y = table["normal 0"] + table["flag 0"] + rng.normal(size=n)
    return tenfold.fit(table.assign(y=y), "y", models=name, folds=5).model


def faults(rng: np.random.Generator, clean: pd.DataFrame, model) -> list[tuple[str, str, pd.DataFrame]]:
    """Each fault, the row of the result that must show it, and the file."""
    tenth, found = rng.permutation(len(clean)) < len(clean) // 10, []
    for name in clean.columns[:8]:
        column, is_text = clean[name], "levels" in name
        found.append(("a frozen column", name, clean.assign(**{name: column.mode()[0]})))
        found.append(("new gaps", name, clean.assign(**{name: column.mask(tenth)})))
        changed = column.mask(tenth, "new") if is_text else column * rng.choice([0.1, 10])
        found.append(("a new level" if is_text else "a changed unit", name, clean.assign(**{name: changed})))
    before, nudged = model.predict(clean), clean.assign(**{"normal 0": clean["normal 0"] + 0.5})
    step = 0.5 * before.std() / 2 / (model.predict(nudged) - before).mean()
    return [
        *found,
        ("shifted predictions", "(prediction)", clean.assign(**{"normal 0": clean["normal 0"] + step})),
    ]


def main() -> int:
    rng, alarms, caught = np.random.default_rng(0), [], []
    for n, width, name in [(300, 8, "ridge"), (1000, 8, "forest"), (1000, 100, "ridge"), (5000, 24, "ridge")]:
        for repeat in range(10):
            model = fitted(rng, n, width, name)
            sizes = [100] * 4 + [500] * 4 + [20_000] + [1_000_000] * (repeat == 0)
            for size in sizes:
                alarms.append((size, (model.drift(rows(rng, size, width))["verdict"] == "shifted").any()))
            for fault, row, table in faults(rng, rows(rng, 500, width), model):
                caught.append((fault, model.drift(table).loc[row, "verdict"] == "shifted"))
    false_alarms, power = (
        pd.DataFrame(each, columns=[label, "share"]).groupby(label)["share"].agg(["mean", "size"])
        for label, each in (("rows of a clean file", alarms), ("fault", caught))
    )
    print(false_alarms, power, sep="\n\n")
    return int(false_alarms["mean"].max() > MOST_FALSE_ALARMS or power["mean"].min() < LEAST_POWER)


if __name__ == "__main__":
    with collecting():
        sys.exit(main())
