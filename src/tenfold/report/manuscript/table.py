"""One model's estimates, or several models' side by side."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from tenfold.errors import InputError, quote, quote_all
from tenfold.estimator.base import Estimator, state_of
from tenfold.findings import notify
from tenfold.interface.settings import check_choice, check_count, check_flag, check_level
from tenfold.models.linear.base import INTERCEPT
from tenfold.report.manuscript.names import readable_names
from tenfold.report.manuscript.writers import WRITERS

_FIT_STATISTICS = {"r2": "R²", "pseudo_r2": "Pseudo R²", "aic": "AIC"}
# With more decimals than this, a number is easier to read with an exponent.
_MOST_DECIMALS = 7


@dataclass(frozen=True, eq=False)
class _Estimates:
    """`ratio` is what an exponentiated estimate is called, if it means anything. `columns` are the user's."""

    table: pd.DataFrame
    level: float | None
    ratio: str | None = None
    columns: tuple[str, ...] = ()
    footer: dict[str, str] = field(default_factory=dict)
    measure: str = "Estimate"


def regression_table(
    models: Any,
    format: str = "markdown",
    *,
    uncertainty: str = "interval",
    ratios: bool = False,
    p_values: bool = False,
    labels: Mapping[str, str] | None = None,
    level: float = 0.95,
    digits: int = 2,
) -> str | pd.DataFrame:
    """A table for a manuscript: a row for each term and a column for each model, with n and the fit below.

    Parameters
    ----------
    models : model, frame, list or dict
        Anything with `coefficients()`, or a frame like theirs, as from `assess.marginal_effects`. A list puts
        several side by side, and a dict names them. Three or more classes get a column each.
    format : "markdown", "latex", "html" or "frame"
        The first three are text. LaTeX needs the package booktabs.
    uncertainty : "interval" or "std_error"
        What follows each estimate, in parentheses.
    ratios : bool
        Give odds ratios or rate ratios, without the intercept, for the models that have them.
    p_values : bool
        Add a column of them beside each model that gives tests.
    labels : dict, optional
        New names for columns or terms, such as `{"ldl": "LDL cholesterol"}`.
    level : float
        The coverage of a model's intervals. A frame keeps its own.
    digits : int
        Decimals. A cell gets more if it needs them to show two digits of its standard error.
    """
    check_choice("format", format, (*WRITERS, "frame"))
    check_choice("uncertainty", uncertainty, ("interval", "std_error"))
    level, digits = check_level(level), check_count("digits", digits, 0)
    if labels is not None and not isinstance(labels, Mapping):
        raise InputError(f"labels takes a dict of new names by old; got a {type(labels).__name__}.")
    found = [(name, _estimates_of(model, name, level, digits)) for name, model in _named(models)]
    if check_flag("ratios", ratios):
        if not any(each.ratio for _, each in found):
            raise InputError(
                "ratios needs log odds or log rates, and none of these estimates are on that scale."
            )
        found = [(name, _as_ratios(each)) for name, each in found]
    found = [part for name, each in found for part in _by_class(name, each)]

    terms = list(dict.fromkeys(term for _, each in found for term in each.table.index))
    footer = [row for row in ("n", *_FIT_STATISTICS.values()) if any(row in each.footer for _, each in found)]
    headings, cells = [], []
    for name, each in found:
        own = {term: _cell(row, uncertainty, digits) for term, row in each.table.iterrows()}
        headings.append(_heading(name, each, uncertainty))
        cells.append([*(own.get(term, "") for term in terms), *(each.footer.get(row, "") for row in footer)])
        if check_flag("p_values", p_values) and "p_value" in each.table:
            headings.append(f"{name}: p" if name else "p")
            cells.append([*map(_p_value, each.table["p_value"].reindex(terms)), *[""] * len(footer)])
    columns = {column for _, each in found for column in each.columns}
    renamed = {str(old): str(new) for old, new in (labels or {}).items()}
    shown = [str(term) for term in terms]
    if unused := [old for old in renamed if not any(old in term for term in shown)]:
        notify("unused_setting", f"labels renames {quote_all(unused)}, which the table does not have.")
    index = pd.Index([*readable_names(shown, columns, renamed), *footer], name="Term")
    frame = pd.DataFrame(list(zip(*cells, strict=True)), index, headings)
    return frame if format == "frame" else WRITERS[format](frame)


def _named(models: Any) -> list[tuple[str, Any]]:
    if not isinstance(models, Mapping | list | tuple):
        return [("", models)]
    if not len(models):
        raise InputError("models is empty. Give at least one fitted model.")
    if isinstance(models, Mapping):
        return [(str(name), model) for name, model in models.items()]
    return [(f"Model {number}", model) for number, model in enumerate(models, 1)]


def _estimates_of(model: Any, name: str, level: float, digits: int) -> _Estimates:
    if isinstance(model, pd.DataFrame) and "estimate" in model and model.index.is_unique:
        known = (
            model.attrs
        )  # a table of effects says how it was made; any other frame is taken at its user's word
        footer = {"n": f"{known['n']:,}"} if "n" in known else {}
        ratio = "Ratio" if known.get("on_link", True) else None
        return _Estimates(model, known.get("level"), ratio, tuple(known.get("columns", ())), footer)
    if not callable(getattr(model, "coefficients", None)):
        raise InputError(
            f"{quote(name) if name else 'models'} is a {type(model).__name__}. A table needs a model with "
            'coefficients(), or a frame with a column "estimate" and one row for each term.'
        )
    if not isinstance(model, Estimator):
        return _Estimates(model.coefficients(), None, "Ratio")
    state, statistics = state_of(model), model.statistics() if hasattr(model, "statistics") else {}
    footer = {"n": f"{state.n_rows:,}"}
    for key, label in _FIT_STATISTICS.items():
        if np.isfinite(value := statistics.get(key, np.nan)):
            footer[label] = f"{value:,.1f}" if key == "aic" else f"{value:.{max(digits, 2)}f}"
    return _Estimates(model.coefficients(level), level, _ratio_of(model), state.schema.names, footer)


def _ratio_of(model: Any) -> str | None:
    if hasattr(model, "rate_ratios"):
        return "Ratio of means" if model.family == "gamma" else "Rate ratio"
    return "Odds ratio" if hasattr(model, "predict_proba") else None


def _as_ratios(found: _Estimates) -> _Estimates:
    if found.ratio is None:
        return found
    table = found.table[found.table.index.get_level_values(-1) != INTERCEPT].copy()
    logs = table.columns.intersection(["estimate", "lower", "upper"])
    with np.errstate(over="ignore"):
        table[logs] = np.exp(table[logs])
    if "std_error" in table:
        table["std_error"] *= table["estimate"]  # by the delta method
    return replace(found, table=table, measure=found.ratio)


def _by_class(name: str, found: _Estimates) -> Iterator[tuple[str, _Estimates]]:
    if found.table.index.nlevels == 1:
        yield name, found
        return
    for label, table in found.table.groupby(level=0, sort=False):
        yield f"{name}, {label}" if name else str(label), replace(found, table=table.droplevel(0))


def _heading(name: str, found: _Estimates, uncertainty: str) -> str:
    heading = f"{name}: {found.measure.lower()}" if name else found.measure
    if uncertainty == "std_error":
        return f"{heading} (SE)" if "std_error" in found.table else heading
    coverage = "" if found.level is None else f"{100 * found.level:g}% "
    return f"{heading} ({coverage}CI)" if "lower" in found.table else heading


def _cell(row: pd.Series, uncertainty: str, digits: int) -> str:
    estimate = row["estimate"]
    if pd.isna(estimate):
        return "not estimable"
    error = row.get("std_error", np.nan)
    # The standard error of an exact fit is only rounding, and sets no precision.
    size = error if error > 1e-9 * abs(estimate) else abs(estimate)
    decimals = max(digits, 1 - math.floor(math.log10(size))) if 0 < size < math.inf else digits
    style = (
        f".{digits}e" if decimals > max(digits, _MOST_DECIMALS) or abs(estimate) >= 1e12 else f"z.{decimals}f"
    )
    beside = [error] if uncertainty == "std_error" else [row.get("lower", np.nan), row.get("upper", np.nan)]
    if np.isnan(beside).any():
        return f"{estimate:{style}}"
    return f"{estimate:{style}} ({', '.join(f'{value:{style}}' for value in beside)})"


def _p_value(value: float) -> str:
    return "" if np.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"
