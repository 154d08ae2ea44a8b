"""Tables for tests: made from a seed, or read from the optional folder of real ones."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"


def shared_path(name):
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"needs ../shared/{name}, which is not part of the repository")
    return path


def reference(name):
    return json.loads(shared_path(f"reference/{name}.json").read_text())


def real_table(name, **options):
    return pd.read_csv(shared_path(f"data/{name}"), **options)


def prostate():
    """The book's split: training X and y, then test X and y."""
    table = real_table("prostate.csv")
    train = table["train"] == "T"
    X, y = table.drop(columns=["id", "train", "lpsa"]), table["lpsa"]
    return X[train], y[train], X[~train], y[~train]


def ozone(dummies=False):
    """X and y; with `dummies`, STATION is R's treatment coding, in its place among the columns."""
    table = real_table("ozone.csv")
    X = table.drop(columns="O3obs")
    if dummies:
        at = X.columns.get_loc("STATION")
        coded = pd.get_dummies(X[["STATION"]], prefix_sep="", drop_first=True, dtype=float)
        X = pd.concat([X.iloc[:, :at], coded, X.iloc[:, at + 1 :]], axis=1)
    return X, table["O3obs"]


def saheart():
    table = real_table("saheart.csv", skipinitialspace=True)
    return table.drop(columns=["row.names", "chd"]), table["chd"]


def mixed_table(seed=0, n=120, classes=0):
    """A frame with every kind of column and some gaps, and a noisy target (of `classes` labels, if any).

    The numbers are multiples of 1/64, so that adding 1e9 to them loses nothing.
    """
    rng = np.random.default_rng(seed)
    a, b, noise = np.round(64 * rng.normal(size=(3, n))) / 64
    X = pd.DataFrame(
        {
            "a": a,
            "b": np.where(rng.random(n) < 0.2, np.nan, b),
            "region": np.array(["east", "north", "south", None])[rng.choice(4, n, p=[0.4, 0.2, 0.2, 0.2])],
            "flag": rng.random(n) < 0.4,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 400, n), unit="D"),
        }
    )
    y = 1.5 * a - b + (X["region"] == "north").to_numpy(dtype=float) + 1.25 * noise
    if classes:
        y = np.array(list("pqrstuvw"))[pd.qcut(y, classes, labels=False)]
    return X, y


def command(*words):
    """Run the command in this process. The result has `exit_code`, `stdout` and `stderr`."""
    from typer.testing import CliRunner

    from tenfold.cli import app

    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


def mixed_frame(seed=0, n=120, classes=0):
    """`mixed_table` as one frame, with its target in the column "y"."""
    X, y = mixed_table(seed, n, classes)
    return X.assign(y=y)


def finding(study, kind):
    """The one finding of a kind, as a row with `columns` and `message`."""
    rows = study.findings[study.findings["kind"] == kind]
    assert len(rows) == 1, study.findings["kind"].tolist()
    return rows.iloc[0]
