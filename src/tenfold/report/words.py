"""A study's results in sentences, shared by the report, the terminal and the notebook."""

import shlex
from importlib.metadata import version
from platform import python_version

import numpy as np
import pandas as pd

from tenfold import __version__
from tenfold.errors import plural, quote
from tenfold.estimator.summary import format_number
from tenfold.resampling.bootstrap import Estimate
from tenfold.study.results import Results

METRIC_NAMES = {
    "rmse": "root mean squared error",
    "rmse_original": "root mean squared error in the original units",
    "mae": "mean absolute error",
    "r2": "share of variance explained (R²)",
    "log_loss": "log loss",
    "brier": "Brier score",
    "error": "error rate",
    "auc": "area under the ROC curve",
    "cost": "mean cost of a decision",
}


def versions() -> dict[str, str]:
    others = ("numpy", "scipy", "pandas", "scikit-learn", "numba")
    return {"tenfold": __version__, "python": python_version(), **{name: version(name) for name in others}}


def with_interval(score: Estimate) -> str:
    estimate, lower, upper = (format_number(float(value)) for value in score)
    return f"{estimate} (95% interval {lower} to {upper})" if lower else estimate or "undefined"


def metric_phrase(results: Results, metric: str) -> str:
    on_logs = results.target.log and metric != "rmse_original"
    return METRIC_NAMES[metric] + (" on the log scale" if on_logs else "")


def headline(results: Results) -> str:
    metric = results.metric
    return (
        f"The winner is {results.winner}. On new rows, expect its {metric_phrase(results, metric)} to be "
        f"{with_interval(results.assessment[metric])}."
    )


def rows_used(results: Results) -> str:
    sample, target = results.sample, results.target
    what = "a number" if target.classes is None else f"one of {len(target.classes)} classes"
    return (
        f"Predicting {quote(target.name)}, {what}, from {plural(len(sample.table.schema), 'column')} and "
        f"{len(sample):,} of the table's {sample.n_given:,} rows."
    )


def split(results: Results) -> str:
    roles, compared, tested = results.roles, results.compared, results.tested
    how = "at random" if results.target.classes is None else "at random within each class"
    if roles.group is not None:
        how = f"by whole groups of {quote(roles.group)}"
    if roles.time is not None:
        how = f"forward in time by {quote(roles.time)}"
    if results.route == "folds":
        text = f"Models were compared on {results.n_folds} folds, split {how}, and tuned again inside each."
    else:
        text = f"Models were compared on {len(compared.rows):,} validation rows, split {how}."
    if tested is None:
        return f"{text} The headline is corrected for picking the best of them."
    origin = (
        "that were set aside first" if results.test_source is None else f"from {quote(results.test_source)}"
    )
    return f"{text} The headline comes from {plural(len(tested.rows), 'test row')} {origin}."


def command(results: Results) -> str:
    words = ["tenfold", "fit", shlex.quote(results.source), *results.options.flags()]
    return " ".join(
        words + ([] if results.test_source is None else ["--test", shlex.quote(results.test_source)])
    )


def leaderboard_table(results: Results) -> pd.DataFrame:
    """The leaderboard as people read it."""
    board = results.leaderboard
    verdict = np.where(board["tie"], "tie", "worse")
    text = board.map(format_number)
    return pd.DataFrame(
        {
            results.metric: text["score"],
            "95% interval": text["lower"] + " to " + text["upper"],
            "behind the winner": ["", *text["difference"][1:]],
            "verdict": ["winner", *verdict[1:]],
        }
    )
