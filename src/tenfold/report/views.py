"""Each family's own view of the table, read from its final fit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from sklearn.base import is_classifier

from tenfold import plots
from tenfold.errors import InputError, printable, quote
from tenfold.estimator.base import record_of, state_of
from tenfold.models.linear.base import INTERCEPT
from tenfold.plots._trees import MOST_LEAVES
from tenfold.predictors.study.target import Target
from tenfold.report import ratios
from tenfold.report.blocks import Block, Figure, Grid, Heading, Paragraph
from tenfold.report.coefficients import in_class_order, per_deviation
from tenfold.study.assess.inference import shown_models
from tenfold.study.compare.families import family_of
from tenfold.study.prepare.fold_rows import Training
from tenfold.study.results import Results

_MOST_TERMS = 12
# Quiet findings that explain why a test is absent.
_ABOUT_TESTS = ("no_inference", "lone_group")
_SECOND_FIT = (
    "This is a second fit, set up for tests. The fit on the leaderboard fills every gap, pools rare "
    "levels and ignores repeated subjects, since it only has to predict."
)

View = Callable[[Any, Training, Target], list[Block]]


def family_blocks(results: Results) -> list[Block]:
    """In the leaderboard's order. A view draws nothing of a fit that lacks what it shows."""
    blocks: list[Block] = []
    for name, model in shown_models(results).items():
        training = results.training[name]
        own = [
            block for view in family_of(model).views for block in VIEWS[view](model, training, results.target)
        ]
        if model is not results.models[name]:
            own.insert(0, Paragraph(_SECOND_FIT))
        notes = (each for each in state_of(model).findings if not each.quiet or each.kind in _ABOUT_TESTS)
        own += [Paragraph(each.message, "note") for each in notes]
        if own:
            own.sort(key=lambda block: ["paragraph", "figure", "table"].index(block.kind))
            blocks += [Heading(f"{printable(name)}: {type(model).__name__}"), *own]
    scale = " They are on the log scale." if results.target.log else ""
    if len(labels := results.target.labels) == 2:  # whichever class is the positive one
        scale = f" Coefficients and effects are on the log odds of {quote(labels[1])}."
    lead = "These describe each model's final fit. Their tuning scores choose a setting, and do not compare models."
    return [Paragraph(lead + scale), *blocks] if blocks else []


def _coefficients(model: Any, training: Training, target: Target) -> list[Block]:
    table = model.coefficients()
    terms = table[table.index.get_level_values(-1) != INTERCEPT]
    if not terms["estimate"].fillna(0).any():
        return []
    units = (
        "the log odds"
        if is_classifier(model)
        else "the prediction"
        if target.exposure is None
        else "the rate"
    )
    reading = (
        f"Each dot is the change in {units} when a number rises by one standard deviation, with the others held "
        "fixed, so numbers can be compared. A level or a yes-or-no term is not scaled, and shows its whole effect"
    )
    has_intervals = "lower" in table and table["lower"].notna().any()
    reading += "; a line that crosses zero leaves its sign in doubt." if has_intervals else "."
    if (count := terms.index.get_level_values(-1).nunique()) > _MOST_TERMS:
        reading += f" Of {count:,} terms, these move the predictions most."
    height = 0.9 + 0.22 * max(min(len(terms), _MOST_TERMS), 5)

    def draw(ax: Any) -> None:
        scaled = per_deviation(terms, model, training.given(), _MOST_TERMS)
        plots.coefficients(in_class_order(scaled, target), most=_MOST_TERMS, ax=ax)

    return [Figure("Coefficients", reading, draw, height)]


def _tests(model: Any, training: Training, target: Target) -> list[Block]:
    try:
        tests = model.anova().sort_values("p_value", kind="stable")
    except InputError:  # a fit without tests, which its finding explains
        return []
    covariance = getattr(record_of(model), "covariance", None)
    clustered = covariance is not None and covariance.kind == "cluster"
    units = "groups, within which rows may be alike," if clustered else "rows"
    shown = f"The {_MOST_TERMS} strongest of {len(tests):,} tests" if len(tests) > _MOST_TERMS else "Tests"
    caption = (
        f"{shown} for leaving one column out. They assume independent {units} and a correct model, and are "
        "not adjusted for their number."
    )
    return [Grid.of(tests[:_MOST_TERMS], caption)]


def _path(model: Any, training: Training, target: Target) -> list[Block]:
    if len(getattr(model, "path_", ())) < 2:  # it was fitted at one alpha, or keeps no path
        return _coefficients(model, training, target)
    reading = (
        "From left to right the penalty relaxes, and the lines that leave zero first or furthest matter most."
    )
    return [Figure("Coefficient path", reading, partial(plots.coefficient_path, model, top=6))]


def _tuning(model: Any, training: Training, target: Target) -> list[Block]:
    if (tuning := getattr(record_of(model), "tuning", None)) is None:
        return []
    reading = (
        "Models grow more flexible from left to right, and the lowest point of the curve is the one chosen."
    )
    figure = Figure("Tuning curve", reading, partial(plots.tuning_curve, model))
    return [Paragraph(tuning.describe()), figure]


def _bandwidth(model: Any, training: Training, target: Target) -> list[Block]:
    if hasattr(model, "relevance_"):
        reading = (
            "The longer its bar, the more a difference in that column sets two rows apart; a column with "
            "a short bar has a gentle effect, or none."
        )
        height = 0.9 + 0.22 * max(min(len(model.relevance_), _MOST_TERMS), 5)
        figure = Figure(
            "Relevance of columns", reading, partial(plots.relevance, model, most=_MOST_TERMS), height
        )
        return [*_tuning(model, training, target)[:1], figure]
    if (tuning := record_of(model).tuning) is None or not hasattr(model, "bandwidth_"):
        return _tuning(model, training, target)  # the figure below needs a kernel with exactly one bandwidth
    reading = (
        "The error is least at the mark, and a broad region of the same shade around it means that "
        "the choice matters little."
    )
    figure = Figure("Bandwidth and penalty", reading, partial(plots.kernel_tuning, model))
    return [Paragraph(tuning.describe()), figure]


def _effects(model: Any, training: Training, target: Target) -> list[Block]:
    sizes: pd.Series = model.effects()["size"].groupby(level="term").max()

    def effect(name: str) -> Figure:
        reading = (
            f"This is what {quote(name)} adds to the model's score, with a 95% band; ticks mark where the "
            "rows lie."
        )
        return Figure(f"Effect of {quote(name)}", reading, partial(plots.partial_effect, model, name))

    return [effect(name) for name in sizes.nlargest(2).index]


def _tree(model: Any, training: Training, target: Target) -> list[Block]:
    reading = (
        "Start at the left, and take the upper branch when the answer is yes, to reach a row's prediction."
    )
    if model.get_n_leaves() > MOST_LEAVES:
        reading = reading.removesuffix(".") + "; an arrowhead stands for further splits that are not drawn."
    height = 0.8 + 0.26 * min(model.get_n_leaves(), MOST_LEAVES)
    return [Figure("The pruned tree", reading, partial(plots.tree, model), height, width=9.6)]


def _out_of_bag(model: Any, training: Training, target: Target) -> list[Block]:
    if record_of(model).out_of_bag is None:
        return []
    rows = training()
    y = rows.y if rows.classes is None else rows.classes[rows.y]
    reading = (
        "Each row is predicted by the trees that did not see it, and a flat end means that more trees "
        "would not help."
    )

    def draw(ax: Any) -> None:
        plots.oob_curve(model.oob_curve(rows.table, y), ax=ax)

    return [Figure("Out-of-bag error", reading, draw)]


# The names that a `Family` may give.
VIEWS: dict[str, View] = {
    "coefficients": _coefficients,
    "ratios": ratios.rate_ratios,
    "ordinal_ratios": ratios.odds_ratios,
    "proportional_odds": ratios.proportional_odds,
    "tests": _tests,
    "path": _path,
    "effects": _effects,
    "tree": _tree,
    "out_of_bag": _out_of_bag,
    "tuning": _tuning,
    "bandwidth": _bandwidth,
}
