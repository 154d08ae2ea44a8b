"""The main job's accuracy and time at each effort, beside its peers in the same run, on one thread.

A table's ratio is a test loss over the least of the four peers'. The score is the geometric mean of the ratios,
each taken as at least 0.9. `python -m benchmarks.accuracy quick normal` runs only those efforts.
"""

import os
import sys

from benchmarks.__main__ import THREAD_VARIABLES

os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))  # before anything numerical is imported

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import compose, ensemble, impute, linear_model, model_selection, pipeline, preprocessing

import tenfold
from benchmarks.accuracy_tables import Table, fit_peer, tables, timed
from tenfold.findings import collecting

FLOOR = 0.9
# The score and the worst ratio that each effort must reach.
TARGETS = {"quick": (0.995, 1.06), "normal": (0.955, 1.02), "thorough": (0.945, 1.01)}


def ours(effort: str, table: Table) -> Any:
    task = "classification" if table.classify else "regression"
    with collecting():
        return tenfold.fit(table.X.assign(target=table.y), "target", task=task, effort=effort, jobs=1).model


def tuned_lightgbm(table: Table) -> Any:
    """The best of six settings on a fifth of the rows, with early stopping, and then fitted to them all."""
    import lightgbm

    kind = partial(
        lightgbm.LGBMClassifier if table.classify else lightgbm.LGBMRegressor, n_jobs=1, verbose=-1
    )
    strata = table.y if table.classify else None
    X, held, y, truth = model_selection.train_test_split(
        table.X, table.y, test_size=0.2, random_state=0, stratify=strata
    )
    tried = []
    for settings in model_selection.ParameterGrid(
        {"num_leaves": [7, 31, 127], "colsample_bytree": [0.5, 1.0]}
    ):
        model = kind(n_estimators=3000, learning_rate=0.04, **settings)
        model.fit(X, y, eval_set=[(held, truth)], callbacks=[lightgbm.early_stopping(50, verbose=False)])
        tried.append((min(model.best_score_["valid_0"].values()), model.best_iteration_, settings))
    _, size, settings = min(tried, key=lambda each: each[0])
    return kind(n_estimators=size, learning_rate=0.04, **settings).fit(table.X, table.y)


def scikit_learn(regressor: Any, classifier: Any, table: Table) -> Any:
    levels = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    numbers = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    design = compose.make_column_transformer((levels, table.categories), remainder=numbers)
    return pipeline.make_pipeline(design, (classifier if table.classify else regressor)()).fit(
        table.X, table.y
    )


PEERS = {
    "default CatBoost": lambda table: fit_peer("CatBoost", table, 1),
    "tuned LightGBM": tuned_lightgbm,
    "scikit-learn's forest": partial(
        scikit_learn,
        partial(ensemble.RandomForestRegressor, 300, random_state=0),
        partial(ensemble.RandomForestClassifier, 300, random_state=0),
    ),
    "scikit-learn's linear model": partial(
        scikit_learn,
        partial(linear_model.RidgeCV, np.logspace(-3, 4, 30)),
        partial(linear_model.LogisticRegressionCV, scoring="neg_log_loss", max_iter=2000),
    ),
}


def main(efforts: list[str]) -> int:
    entries = PEERS | {f"`--effort {effort}`": partial(ours, effort) for effort in efforts}
    for table in (tables()[0], tables()[7]):  # one of classes and one of numbers, to compile every loop
        ours("normal", table)
    seconds, losses = {}, {}
    for name, fit in entries.items():
        seconds[name], losses[name] = timed(fit, tables())
        print(name, f"{seconds[name]:.2f} s", np.round(losses[name], 4), file=sys.stderr, flush=True)
    frame = pd.DataFrame(losses, [table.name for table in tables()])
    ratios = frame.div(frame[list(PEERS)].min(axis=1), axis=0)
    scores, worst = np.exp(np.log(ratios.clip(lower=FLOOR)).mean()), ratios.max()
    print("| | score | worst ratio | seconds, geometric mean |\n|---|---|---|---|")
    for name in entries:
        print(
            f"| {name} | {scores[name]:.3f} | {worst[name]:.2f} ({ratios[name].idxmax()}) | {seconds[name]:.1f} |"
        )
    print(f"\n| table | {' | '.join(entries)} |\n|---|{'---|' * len(entries)}")
    for table, row in ratios.iterrows():
        print(f"| {table} | {' | '.join(f'{each:.3f}' for each in row)} |")
    reached = [(scores[name], worst[name]) for name in entries if name not in PEERS]
    return int(
        any(np.greater(own, TARGETS[effort]).any() for effort, own in zip(efforts, reached, strict=True))
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(TARGETS)))
