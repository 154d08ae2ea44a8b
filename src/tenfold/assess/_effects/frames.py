"""`marginal_effects` and `contrast`: tables of effects, with standard errors by the delta method."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tenfold.assess._effects.levels import category_factor, levels_of
from tenfold.assess._effects.population import Effect, Population, with_values
from tenfold.assess._effects.slopes import average_slope
from tenfold.data.columns import level_name
from tenfold.data.convert import match_table
from tenfold.data.formula.factors import levels_schema
from tenfold.data.names import find_column
from tenfold.data.table import Table
from tenfold.errors import InputError, quote, quote_all, suggestion
from tenfold.findings import notify
from tenfold.interface.settings import check_choice, check_level, is_list


def marginal_effects(model: Any, X: Any, *, sample_weight: Any = None, level: float = 0.95) -> pd.DataFrame:
    """Each column's average effect on the response, over the rows of X.

    A number has its average slope, and a date its trend per day. A category, or a number in `C()`, has each level's
    average difference from the reference. A boolean, or a number that is only 0 or 1, has that of 1 from 0.

    Parameters
    ----------
    model : fitted estimator
        One whose coefficients have a covariance, such as `LinearRegression`, `LogisticRegression` or
        `GeneralizedRegression`. With two classes, the response is the probability of the last.
    X : table
        The rows to average over: usually the training rows.
    sample_weight : array, optional
        The weight of each row in the average.
    level : float
        The coverage of the intervals.

    Returns
    -------
    DataFrame
        The columns of the model's `coefficients()`, by term. With three or more classes, by class and term.
    """
    level, population = check_level(level), Population.of(model, X, sample_weight)
    state, rows = population.state, population.rows
    exposure = None if state.derivation is None else state.derivation.exposure
    effects: dict[str, Effect] = {}
    skipped = []
    for column, name in enumerate(rows.schema.names):
        if name == exposure and name not in state.schema.names:
            continue
        if (levels := levels_of(population, column)) is not None:
            names = state.schema.levels[state.schema.positions[name]]
            before = with_values(rows, column, levels.reference, names)
            for term, value in levels.others.items():
                effects[term] = population.difference(before, with_values(rows, column, value, names))
        elif rows.schema.kinds[column] == "category":  # such as prose, which the model meets only as a score
            skipped.append(name)
        else:
            slope = average_slope(population, column)
            has_no_trend = not (slope.estimate.any() or slope.gradient.any())
            if rows.schema.kinds[column] == "date" and has_no_trend:
                skipped.append(name)
            else:
                effects[name] = slope
    if skipped:
        message = (
            f"There is no row for {quote_all(skipped)}: the model uses only what is derived from it, such as a "
            "weekday or a score of text. Compare two values with assess.contrast."
        )
        notify("no_effect", message, skipped)
    return _frame(population, effects, level)


def contrast(
    model: Any,
    X: Any,
    column: str | int,
    values: Any,
    scale: str = "response",
    *,
    sample_weight: Any = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """The average change when every row of X has the second of two values in a column, in place of the first.

    Parameters
    ----------
    model, X, sample_weight, level
        As for `marginal_effects`.
    column : str
        A column of X or, for an array, its position.
    values : pair
        Two numbers, dates or levels.
    scale : "response" or "link"
        A difference of means or probabilities, or else of log odds or log rates.

    Returns
    -------
    DataFrame
        The columns of the model's `coefficients()`: one row or, with three or more classes, one for each.
    """
    on_link, level = check_choice("scale", scale, ("response", "link")) == "link", check_level(level)
    pair = list(values) if is_list(values) and not isinstance(values, set | dict) else []
    if len(pair) != 2 or any(is_list(value) or pd.isna(value) for value in pair):
        raise InputError(
            f'values takes two values of the column, such as (30, 50) or ("no", "yes"); got {values!r}.'
        )
    population = Population.of(model, X, sample_weight, on_link=on_link)
    rows, source = population.rows, population.state.source
    is_position = isinstance(column, Integral) and not source.named
    name = find_column(f"x{column}" if is_position else column, source.names, "The model")
    at = source.positions[name]
    both = match_table(pd.DataFrame({name: pair}), source.select([at]), type(model).__name__)
    _check_levels(population, name, both)
    offsets = both.offsets.get(name, [None, None])
    before, after = (
        with_values(rows, at, both.values[k, 0], both.schema.levels[0], offsets[k]) for k in (0, 1)
    )
    term = f"{name}[{level_name(pair[1])} vs {level_name(pair[0])}]"
    return _frame(population, {term: population.difference(before, after)}, level)


def _check_levels(population: Population, name: str, both: Table) -> None:
    """An unseen level would get the training average, which is no answer to a question about that level."""
    schema = population.state.schema
    if (at := schema.positions.get(name)) is None or (factor := category_factor(population, at)) is None:
        return
    wanted, known = (
        [both.schema.levels[0][code] for code in both.codes(0) if both.schema.categories],
        schema.levels[at],
    )
    if factor.values is not None:
        wanted = list(levels_schema(schema, at, both.values[:, 0], None).levels[0])
        known = levels_schema(schema, at, factor.values, None).levels[0]
    for value in wanted:
        if value not in known:
            raise InputError(
                f"The model has no level {quote(value)} of {quote(name)}. {suggestion(value, known)}"
            )


def _frame(population: Population, effects: dict[str, Effect], level: float) -> pd.DataFrame:
    """By the delta method, an effect whose gradient in the parameters is g has the variance gᵀVg."""
    response, classes = population.response, population.scale.classes
    index = pd.Index(list(effects), name="term")
    if classes is not None:
        index = pd.MultiIndex.from_product([classes, index], names=["class", "term"])
    estimates = np.array([effect.estimate for effect in effects.values()]).T.ravel()
    frame = pd.DataFrame({"estimate": estimates}, index)
    # `regression_table` reads these.
    frame.attrs = {"n": len(population.rows), "level": level, "on_link": population.on_link}
    frame.attrs["columns"] = population.rows.schema.names
    if response.variance is None or population.state.withheld or not effects:
        return frame
    gradients = np.stack([effect.gradient for effect in effects.values()], axis=1).reshape(len(frame), -1)
    errors = np.where(np.isnan(estimates), np.nan, np.sqrt(response.variance(gradients)))
    frame["std_error"] = errors
    if response.gives_tests:
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit
            statistics = estimates / errors
        frame["statistic"], frame["p_value"] = statistics, 2 * special.stdtr(response.df, -np.abs(statistics))
    half = special.stdtrit(response.df, (1 + level) / 2) * response.t_scale * errors
    frame["lower"], frame["upper"] = estimates - half, estimates + half
    return frame
