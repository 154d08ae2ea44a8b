"""A study's results in sentences, shared by the report, the terminal and the notebook."""

import shlex
from importlib.metadata import version
from platform import python_version

import numpy as np
import pandas as pd

from tenfold import __version__
from tenfold.data.families import ResponseFamily
from tenfold.errors import plural, printable, quote
from tenfold.interface.summary import format_number
from tenfold.models.blend.family import BLEND
from tenfold.predictors.study.model import Winner
from tenfold.predictors.study.scope import Scope
from tenfold.predictors.study.target import Target
from tenfold.resampling.bootstrap import RESAMPLES, Estimate
from tenfold.resampling.scores import LARGER_IS_BETTER
from tenfold.study.compare.families import family_of
from tenfold.study.results import Results

METRIC_NAMES = {
    "rmse": "root mean squared error",
    "rmse_original": "root mean squared error in the original units",
    "mae": "mean absolute error",
    "r2": "share of variance explained (R²)",
    "deviance": "mean deviance",
    "log_loss": "log loss",
    "brier": "Brier score",
    "error": "error rate",
    "auc": "area under the ROC curve",
    "cost": "mean cost of a decision",
}


def family_name(family: ResponseFamily | None) -> str:
    name = "poisson" if family is None else family.name
    return name.replace("quasi_", "quasi-").replace("_", " ").replace("poisson", "Poisson")


def direction(metric: str) -> str:
    return "higher" if metric in LARGER_IS_BETTER else "lower"


def rounded(value: float, digits: int = 3) -> str:
    """A number for a sentence: a few digits, with thousands marks."""
    value = float(f"{value:.{digits}g}")
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else format_number(value)


def interval_text(lower: pd.Series, upper: pd.Series) -> pd.Series:
    """Each interval as "a to b", or as nothing where it is undefined."""
    return (lower.map(format_number) + " to " + upper.map(format_number)).replace(" to ", "")


def interval_table(frame: pd.DataFrame) -> pd.DataFrame:
    """`estimate`, `lower` and `upper` as two columns of text."""
    intervals = interval_text(frame["lower"], frame["upper"])
    return pd.DataFrame({"estimate": frame["estimate"].map(format_number), "95% interval": intervals})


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
        f"The winner is {results.winner}. On {results.scope.words()}, expect its "
        f"{metric_phrase(results, metric)} to be {with_interval(results.assessment[metric])}."
        + for_new_subject(results.scope, metric)
    )


def alternatives(results: Results) -> list[str]:
    """What the blend is made of, and what a single or a readable model would give up."""
    board, sentences = results.leaderboard, []
    if results.blend_weights is not None:
        parts = ", ".join(f"{weight:.0%} {name}" for name, weight in results.blend_weights.items())
        alone = ", since mixing in others did not help" * (len(results.blend_weights) == 1)
        sentences.append(f"The blend is {parts}{alone}.")
    families = {name: family_of(results.models[name]) for name in board.index}
    single = next(name for name, family in families.items() if family is not BLEND)
    readable = next((name for name, family in families.items() if family.readable), None)
    kinds = {single: "single"} | {readable: "single and readable" if readable == single else "readable"}
    for name, kind in kinds.items():
        if name not in (None, results.winner) and results.winner != "baseline":
            gap = Estimate(*board.loc[name, ["difference", "difference_lower", "difference_upper"]])
            sentences.append(
                f"The best {kind} model is {name}, which gives up {with_interval(gap)} in {results.metric}."
            )
    return sentences


def for_new_subject(scope: Scope, metric: str) -> str:
    """A sentence to add to a score, where subjects repeat."""
    if scope.subjects is None:
        return ""
    score = Estimate(*scope.subjects.assessment[metric])
    return f" For a new {quote(scope.subjects.column)}, expect {with_interval(score)}."


def promise(winner: Winner) -> str:
    scope = winner.headline_scope
    text = f"The promise was for {scope.words()}."
    if scope.subjects is None:
        return text
    score = with_interval(Estimate(*scope.subjects.assessment[winner.metric]))
    return f"{text} For a new {quote(scope.subjects.column)}, the promised {winner.metric} was {score}."


def rows_used(results: Results) -> str:
    sample, target = results.sample, results.target
    what = "a number" if target.classes is None else f"one of {len(target.classes)} classes"
    used = len(np.unique(sample.rows))
    given = sample.n_given
    rows = f"{used:,} of the table's {given:,} rows" if used < given else f"all {used:,} rows"
    if results.roles.counts is not None:
        rows += f", as {len(sample):,} cases"
    return f"Predicting {quote(target.name)}, {what}, from {plural(len(sample.table.schema), 'column')} and {rows}."


def split(results: Results) -> str:
    roles, compared, tested = results.roles, results.compared, results.tested
    how = "at random" if results.target.classes is None else "at random within each class"
    if roles.group is not None:
        how = f"by whole groups of {quote(roles.group)}"
    elif results.sample.groups is not None:
        how += " with copies kept together"
    if roles.time is not None:
        how = f"forward in time by {quote(roles.time)}" + f" and {how}" * (roles.group is not None)
    if results.by_folds:
        folds = plural(len(compared.fits), "fold")
        text = f"Models were compared on {folds}, split {how}, and tuned again inside each."
    else:
        text = f"Models were compared on {len(compared.rows):,} validation rows, split {how}."
    if tested is None:
        return f"{text} The headline is corrected for picking the best of them."
    source = results.test_source
    origin = "that were set aside first" if source is None else f"from {quote(source)}"
    return f"{text} The headline comes from {plural(len(tested.rows), 'test row')} {origin}."


def _family_and_order(target: Target) -> list[str]:
    sentences = []
    if (family := target.family) is not None:
        shared = f", with θ = {family.theta:.3g} in every deviance" if np.isfinite(family.theta) else ""
        sentences.append(
            f"The family was {family_name(family)}{shared * (family.name == 'negative_binomial')}."
        )
    if target.exposure is not None:
        sentences.append(
            f"The exposure was {quote(target.exposure)}: an offset in glm, while the other models learnt the "
            "rate for each unit of it, so their coefficients and tuning scores are of that rate."
        )
    if target.order is not None:
        order = " < ".join(quote(target.labels[code]) for code in target.order)
        sentences.append(f"The classes were ordered {order}, which only a proportional-odds model uses.")
    return sentences


def methods(results: Results) -> str:
    """A paragraph for a paper."""
    roles, target = results.roles, results.target
    units = "groups" if roles.group is not None else "stretches of time" if roles.time is not None else "rows"
    sentences = [
        f"The models {', '.join(results.leaderboard.index)} were ranked by their held-out "
        f"{metric_phrase(results, results.metric)}.",
        *_family_and_order(target),
        split(results),
        "Encoding, derived columns, filling of gaps and scaling were learnt from training rows only.",
        f"Intervals come from {RESAMPLES:,} bootstrap resamples of the held-out {units}.",
    ]
    if results.tested is None:
        sentences.append(
            "The correction repeats in each resample all that was chosen on held-out rows (the winner, and any "
            "numbers of trees or steps and weights of a blend), and scores that choice on the rows left out "
            "(BBC-CV; Tsamardinos, Greasidou and Borboudakis 2018). The saved model has learnt from all rows."
        )
    elif results.refitted_on_test:
        sentences.append("The winner met the test rows once, and was then refitted on all rows.")
    else:
        sentences.append("The saved model was refitted on all but the test rows, and met those once.")
    if roles.weights is not None:
        sentences.append(f"Fits and scores are weighted by {quote(roles.weights)}.")
    if roles.counts is not None:
        sentences.append(f"Each row stands for as many cases as {quote(roles.counts)} says.")
    if results.scope.time is not None:
        sentences.append("The headline's interval also allows for the variation between stretches of time.")
    if target.log:
        sentences.append(
            "Models were fitted to the logarithm; predictions are means in the original units (Duan's smearing, "
            "by bands of predicted spread)."
        )
    if target.classes is None:
        sentences.append(
            "Prediction intervals are quantiles of held-out residuals, scaled by their predicted size."
        )
    else:
        sentences.append("Classes were not rebalanced.")
    software = ", ".join(f"{name} {number}" for name, number in versions().items())
    sentences.append(f"The seed was {results.options.seed}, and the software {software}. To repeat the run:")
    return " ".join(sentences)


def command(results: Results) -> str:
    """The command that repeats the run. A frame has no file's name, so TABLE stands for it."""
    placeholders = {"the table": "TABLE", "the test table": "TEST"}
    table, test = (placeholders.get(str(name), name) for name in (results.source, results.test_source))
    words = ["tenfold", "fit", shlex.quote(str(table)), *results.options.flags()]
    return printable(" ".join(words + ([] if test is None else ["--test", shlex.quote(test)])))


def leaderboard_table(results: Results) -> pd.DataFrame:
    """The leaderboard as people read it."""
    board = results.leaderboard
    verdict = np.where(board["tie"], "tie", "worse")
    text = board.map(format_number)
    columns = {
        results.metric: text["score"],
        "95% interval": interval_text(board["lower"], board["upper"]),
        "behind the winner": ["", *text["difference"][1:]],
        "verdict": ["winner", *verdict[1:]],
    }
    return pd.DataFrame(columns)
