"""The views of models whose coefficients are logarithms of rates, or of the odds of a higher class."""

from typing import Any

import numpy as np
import pandas as pd

from tenfold.errors import InputError, quote
from tenfold.estimator.base import record_of, state_of
from tenfold.predictors.study.target import Target
from tenfold.report.blocks import Block, Grid, Paragraph
from tenfold.report.words import family_name, interval_table
from tenfold.study.prepare.fold_rows import Training

_MOST_ROWS = 12


def rate_ratios(model: Any, training: Training, target: Target) -> list[Block]:
    exposure = target.exposure or model.exposure  # the study's reaches a model that names none
    of = "value" if exposure is None else f"rate for each unit of {quote(exposure)}"
    family = f"This is a {family_name(record_of(model).family)} regression, with a log link."
    table = _ratio_table(model, model.rate_ratios(), f"the expected {of}")
    return [Paragraph(family), *table] if table else []


def odds_ratios(model: Any, training: Training, target: Target) -> list[Block]:
    order = f"The order is {' < '.join(map(quote, model.order_))}. An odds ratio above 1 favours the higher classes."
    table = _ratio_table(model, model.odds_ratios().drop(columns="step"), "the odds of a higher class")
    return [Paragraph(order), *table] if table else []


def _ratio_table(model: Any, ratios: pd.DataFrame, what: str) -> list[Block]:
    """The clearest terms, in the model's own order. The first column of `ratios` holds them."""
    name = ratios.columns[0]
    if not len(ratios := ratios.dropna(subset=name)):
        return []
    strength = model.coefficients().get("p_value", -np.log(ratios[name]).abs()).reindex(ratios.index)
    shown = ratios[(strength.rank(method="first", na_option="bottom") <= _MOST_ROWS).to_numpy()]
    references = list(record_of(model).predictor.blueprint.references(state_of(model).schema).items())
    against = "; ".join(f"{quote(level)} in {quote(column)}" for column, level in references[:_MOST_ROWS])
    caption = (
        f"The factor on {what} when a term rises by 1, with the others held fixed."
        + f" Levels are set against {against}." * bool(against)
        + f" These are the {len(shown)} clearest of {len(ratios):,} terms." * (len(shown) < len(ratios))
    )
    table = shown.rename(columns={name: "estimate"})
    table = interval_table(table) if "lower" in table else table
    return [Grid.of(table.rename(columns={"estimate": name.replace("_", " ")}), caption)]


def proportional_odds(model: Any, training: Training, target: Target) -> list[Block]:
    try:
        tests = model.proportional_odds()
    except InputError:  # a fit without tests, which its finding explains, or one of two classes
        return []
    worst = 1 + np.argsort(tests["p_value"].to_numpy()[1:], kind="stable")[:_MOST_ROWS]
    caption = (
        "The check of proportional odds. The model gives a term one odds ratio, wherever the classes are cut "
        "into lower and higher, and a small p-value says that one is not enough."
        + f" These are the {len(worst)} most doubtful of {len(tests) - 1:,} columns."
        * (len(worst) < len(tests) - 1)
    )
    failures = [each for each in state_of(model).findings if each.kind == "proportional_odds"]
    return [
        *(Paragraph(each.message, "note") for each in failures),
        Grid.of(tests.iloc[[0, *worst]], caption),
    ]
