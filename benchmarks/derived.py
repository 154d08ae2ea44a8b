"""The main job on a table of dates, one of prose and one of job titles, and its cost on many texts.

`python -m benchmarks.derived accuracy` or `texts=100000` runs one part.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, r2_score, root_mean_squared_error

import tenfold
from tenfold.findings import collecting

DATA = Path(__file__).parents[2] / "shared" / "data"


def bikes() -> tuple[float, bool]:
    table = tenfold.read_table(DATA / "bikes.csv.gz")
    test = table[table["time"].dt.to_period("M") == "2012-09"]
    model = tenfold.fit(table[table["time"] < "2012-09-01"], "cnt", time="time").model
    return (score := root_mean_squared_error(test["cnt"], model.predict(test))), score <= 60


def sms() -> tuple[float, bool]:
    table = tenfold.read_table(DATA / "sms.csv.gz")
    model = tenfold.fit(table[:3000], "type").model
    return (score := log_loss(table["type"][3000:], model.predict_proba(table[3000:]))), score <= 0.036


def jobs() -> tuple[float, bool]:
    table = tenfold.read_table(DATA / "jobs.csv.gz")
    model = tenfold.fit(table[:6000], "log_income").model
    return (score := r2_score(table["log_income"][6000:], model.predict(table[6000:]))), score >= 0.345


def many_texts(count: int) -> None:
    """Texts of 50 words from a Zipf vocabulary of 50,000, each of which moves the log odds a little."""
    rng = np.random.default_rng(0)
    letters = np.array(list("etaoinshrdlucmfwypvbgk"))
    words = np.array(["".join(rng.choice(letters, rng.integers(2, 11))) for _ in range(50_000)], dtype=object)
    shares = 1 / np.arange(3, len(words) + 3)
    drawn = rng.choice(len(words), (count, 50), p=shares / shares.sum())
    odds = rng.normal(size=len(words))[drawn].sum(axis=1) / 3
    table = pd.DataFrame({"text": [" ".join(words[row]) for row in drawn]})
    table["label"] = odds - odds.mean() > rng.logistic(size=count)
    del drawn
    start = time.perf_counter()
    study = tenfold.fit(table, "label")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    auc = study.assessment.loc["auc", "estimate"]
    print(f"{count:,} texts: {time.perf_counter() - start:.0f} s, {peak:.1f} GB at most, AUC {auc:.3f}")


def main(parts: list[str]) -> int:
    missed = False
    for part in parts:
        if part.startswith("texts="):
            many_texts(int(part.removeprefix("texts=")))
            continue
        for run in (sms, jobs, bikes):
            start = time.perf_counter()
            score, met = run()
            print(f"{run.__name__}: {score:.4g}{', missed' * (not met)}, {time.perf_counter() - start:.0f} s")
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    with collecting():
        sys.exit(main(sys.argv[1:] or ["texts=100000", "accuracy"]))
