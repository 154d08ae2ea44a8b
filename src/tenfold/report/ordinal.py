"""The views of a proportional-odds model."""

from collections.abc import Callable

import numpy as np

from tenfold.data.sample import Sample
from tenfold.errors import InputError, quote
from tenfold.estimator.base import record_of, state_of
from tenfold.models.ordinal.regression import OrdinalRegression
from tenfold.report.blocks import Block, Grid, Paragraph
from tenfold.report.words import interval_table

_MOST_ROWS = 12


def odds_ratios(model: OrdinalRegression, training: Callable[[], Sample]) -> list[Block]:
    ratios = model.odds_ratios().drop(columns="step").dropna(subset="odds_ratio")
    if not len(ratios):
        return []
    strength = model.coefficients().get("p_value", -np.log(ratios["odds_ratio"]).abs()).reindex(ratios.index)
    shown = ratios[(strength.rank(method="first", na_option="bottom") <= _MOST_ROWS).to_numpy()]
    references = list(record_of(model).predictor.blueprint.references(state_of(model).schema).items())
    against = "; ".join(f"{quote(level)} in {quote(name)}" for name, level in references[:_MOST_ROWS])
    caption = (
        "The factor on the odds of a higher class when a term rises by 1, with the others held fixed."
        + f" Levels are set against {against}." * bool(against)
        + f" These are the {len(shown)} clearest of {len(ratios):,} terms." * (len(shown) < len(ratios))
    )
    table = shown.rename(columns={"odds_ratio": "estimate"})
    table = interval_table(table) if "lower" in table else table
    order = f"The order is {' < '.join(map(quote, model.order_))}. An odds ratio above 1 favours the higher classes."
    return [Paragraph(order), Grid.of(table.rename(columns={"estimate": "odds ratio"}), caption)]


def proportional_odds(model: OrdinalRegression, training: Callable[[], Sample]) -> list[Block]:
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
