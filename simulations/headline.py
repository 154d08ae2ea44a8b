"""Does the headline's 95% interval cover the saved model's true error?

Each run draws a table from a known truth, runs the main job, and scores the saved model on 20,000 fresh
rows. Every setting is run with `--effort quick`, and three also with the default. `python -m simulations.headline
RUNS DEFAULT_RUNS` sets the numbers of runs.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import metrics

import tenfold
from tenfold.findings import collecting

FRESH_ROWS = 20_000


@dataclass(frozen=True)
class Setting:
    truth: str
    rows: int
    classes: bool = False

    @property
    def grouped(self) -> bool:
        return self.truth.startswith("group")

    @property
    def options(self) -> dict[str, object]:
        """The random walk is given no `time`: the job must find that for itself."""
        given = {"trend": {"time": "date"}, "counts": {"counts": "n"}, "test part": {"test_size": 0.25}}
        return {"group": "group"} if self.grouped else given.get(self.truth, {})

    def tables(self, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A table to fit, and fresh rows to score the saved model on."""
        if self.truth in ("trend", "random walk"):
            return self._series(rng)
        table, fresh = self._draw(rng, self.rows), self._draw(rng, FRESH_ROWS)
        if self.truth == "copied rows":
            table = pd.concat([table[: self.rows // 2]] * 2)
        elif self.truth == "counts":
            table = table.value_counts().rename("n").reset_index()
        return table, fresh

    def _series(self, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A row a day, and many continuations of it, each as long as the stretch that one fold predicts."""
        ahead = self.rows // 20
        day = np.append(np.arange(self.rows), self.rows + np.arange(FRESH_ROWS) % ahead)
        x, noise = rng.normal(size=(2, len(day)))
        if self.truth == "trend":
            level = 100 + 0.03 * day + noise
        else:
            past = noise[: self.rows].cumsum()
            level = np.append(past, past[-1] + noise[self.rows :].reshape(-1, ahead).cumsum(axis=1))
        frame = pd.DataFrame({"date": np.datetime64("2020-01-01") + day, "x": x, "y": level + x})
        return frame[: self.rows], frame[self.rows :]

    def _draw(self, rng: np.random.Generator, n: int) -> pd.DataFrame:
        """Six normal columns. In groups of five, rows share half of each column's variance and of the noise's."""
        X, noise, group = rng.normal(size=(n, 6)), rng.normal(size=n), np.arange(n) // 5
        if self.grouped:
            X, noise = ((each + rng.normal(size=each.shape)[group]) / np.sqrt(2) for each in (X, noise))
        if self.truth == "counts":  # four columns of two values, so that rows fall into 32 cells
            X = np.sign(X) * (np.arange(6) < 4)
        mean = X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * X[:, 2] * X[:, 3]
        mean *= "noise" not in self.truth
        if self.classes:
            y = (rng.random(n) < expit(1.5 * mean + 2 * noise * self.grouped)).astype(int)
        elif self.truth == "Poisson":
            y = rng.poisson(np.exp(0.3 * mean - 0.2))
        else:
            y = np.exp(0.5 * mean + 0.7 * noise) if self.truth == "skewed" else mean + noise
        frame = pd.DataFrame(X, columns=list("abcdef")).assign(y=y)
        return frame.assign(group=group) if self.grouped else frame


SETTINGS = [
    *(Setting(truth, 100) for truth in ("noise", "signal", "skewed")),
    *(Setting(truth, 500) for truth in ("skewed", "groups")),
    Setting("signal", 2000),
    *(Setting(truth, 100, True) for truth in ("noise", "signal")),
    *(Setting(truth, 300, True) for truth in ("groups", "grouped noise")),
    Setting("signal", 2000, True),
    Setting("trend", 400),
    Setting("random walk", 400),
    Setting("copied rows", 300),
    Setting("Poisson", 300),
    Setting("counts", 500, True),
    Setting("test part", 400),
]
WITH_DEFAULTS = [Setting("signal", 100), Setting("skewed", 500), Setting("noise", 100, True)]


def run(setting: Setting, effort: str, seed: int) -> dict[str, float]:
    rng = np.random.default_rng([seed, SETTINGS.index(setting)])
    table, fresh = setting.tables(rng)
    with collecting():
        study = tenfold.fit(
            table,
            "y",
            effort=effort,
            seed=seed,
            jobs=1,
            **setting.options,
        )
        if setting.classes:
            true = metrics.log_loss(fresh["y"], study.model.predict_proba(fresh))
        else:
            true = metrics.root_mean_squared_error(fresh["y"], study.model.predict(fresh))
    estimate, lower, upper = study.assessment.iloc[0]
    return {
        "covered": lower <= true <= upper,
        "estimate": estimate,
        "true": true,
        "width": (upper - lower) / estimate,
        "auc": study.assessment["estimate"].get("auc", np.nan),
    }


def main(runs: int = 80, default_runs: int = 30) -> int:
    print(
        "| target | truth | rows | effort | runs | covered | headline | true error | median width | mean AUC |"
    )
    print("|---|---|---|---|---|---|---|---|---|---|")
    missed, covered = False, []
    plans = [(each, "quick", runs if each.rows < 1000 else runs // 2) for each in SETTINGS]
    for setting, effort, count in plans + [(each, "normal", default_runs) for each in WITH_DEFAULTS]:
        with ProcessPoolExecutor() as pool:
            done = pd.DataFrame(pool.map(partial(run, setting, effort), range(count)))
        mean = done.mean()
        cells = [
            "two classes" if setting.classes else "number",
            setting.truth,
            f"{setting.rows:,}",
            effort,
            str(count),
            f"{mean['covered']:.0%}",
            f"{mean['estimate']:.3f}",
            f"{mean['true']:.3f}",
            f"{done['width'].median():.0%}",
            f"{mean['auc']:.3f}" if setting.classes else "",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        covered += done["covered"].tolist()
        missed |= mean["covered"] < 0.9 - 2 * np.sqrt(0.9 * 0.1 / count)
        missed |= setting.classes and "noise" in setting.truth and abs(mean["auc"] - 0.5) > 0.03
    print(f"\nOver all {len(covered):,} runs, it covered {np.mean(covered):.1%}.")
    return int(missed or np.mean(covered) < 0.92)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
