"""The target column: which task it sets, and its values as numbers or class positions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Indices
from tenfold.data.columns import convert_column, is_duration, level_name
from tenfold.data.families import ResponseFamily
from tenfold.data.sample import to_classes
from tenfold.errors import InputError, plural, quote, quote_all, suggestion
from tenfold.findings import notify
from tenfold.predictors.study.target import Target, numbers_of
from tenfold.resampling.scores import CLASSIFICATION_METRICS, REGRESSION_METRICS
from tenfold.study.options import Options
from tenfold.study.prepare.nines import refuse_nines

MAX_CLASSES = 100
MOST_NUMBERED_CLASSES = 10
_YES = ("yes", "y", "true", "t", "1")


def metrics_of(target: Target) -> tuple[str, ...]:
    if target.classes is None:
        return ("deviance",) * (target.family is not None) + REGRESSION_METRICS
    return CLASSIFICATION_METRICS + ("cost",) * (target.cost is not None)


def learn_target(
    column: pd.Series, name: str, rows: Indices, options: Options, *, categorical: bool, kept: bool
) -> Target:
    """Decide the task from a target column without gaps, and check the options that depend on it."""
    numeric = convert_column(column, name).kind in ("number", "date")
    values = numbers_of(column, name, rows, "The target") if numeric else None
    if column.nunique() == 1:
        what = "one value" if options.task == "regression" else "a single class"
        raise InputError(
            f"The target {quote(name)} has only {what}, {quote(level_name(column.iloc[0]))}, so there is "
            "nothing to predict. Choose another target, or add rows with other values."
        )
    if values is not None and not (kept or categorical or options.task == "classification"):
        refuse_nines(values, name)
    has_family, has_order = options.family is not None or options.exposure is not None, bool(options.order)
    task = options.task or (
        "regression"
        if has_family
        else "classification"
        if categorical or has_order
        else _infer_task(values, name, options)
    )
    target = Target(name, log=options.log_target, duration=is_duration(column))
    if has_family:
        target = replace(target, family=ResponseFamily(options.family or "poisson"))
    if task == "classification":
        target = _class_target(column, name, options)
    elif options.positive is not None or options.cost is not None:
        raise InputError(
            f"--positive and --cost are for two classes, but {quote(name)} is a regression target."
        )
    elif not target.log:
        target = replace(target, nonnegative=bool(target.encode(column, rows).min() >= 0))
    if target.duration:
        notify(
            "units",
            f"{quote(name)} is a duration, so its predictions and errors are in days.",
            [name],
            quiet=True,
        )
    if options.metric is not None and options.metric not in metrics_of(target):
        raise InputError(
            f"--metric {options.metric} does not suit {task}. Choose from {quote_all(metrics_of(target))}."
        )
    return target


def _infer_task(values: Array | None, name: str, options: Options) -> str:
    if values is None:
        return "classification"
    if options.log_target or options.metric in REGRESSION_METRICS:
        return "regression"
    distinct = np.unique(values)
    few = len(distinct) <= min(MOST_NUMBERED_CLASSES, len(values) / 5) and (distinct % 1 == 0).all()
    if len(distinct) > 2 and not few:
        return "regression"
    if distinct.tolist() == [0, 1]:
        return "classification"
    if (options.metric, options.positive, options.cost) == (None,) * 3 and _are_counts(values):
        message = (
            f"The target {quote(name)} holds whole numbers that thin out into a tail, so they are taken as "
            "counts. Use --task classification if they are classes."
        )
        notify("task", message, [name], quiet=True)
        return "regression"
    message = (
        f"The target {quote(name)} has only {len(distinct)} distinct numbers, so they are taken as classes. "
        "Use --task regression if they are amounts."
    )
    notify("task", message, [name], quiet=True)
    return "classification"


def _are_counts(values: Array) -> bool:
    """Whether a few whole numbers start at 0 or 1, and thin out as counts of events do.

    Codes of classes have no such order of frequency. Grades have one, but gather about their middle
    more tightly than a Poisson count, whose variance equals its mean.
    """
    distinct, rows = np.unique(values, return_counts=True)
    if len(distinct) < 3 or distinct[0] not in (0, 1) or (np.diff(distinct[:3]) != 1).any():
        return False
    tail = rows[rows.argmax() :]
    least = np.minimum.accumulate(tail)  # a rise may come in small steps
    falls = len(tail) >= 3 and (tail - least <= 2 * np.sqrt(tail + least)).all()
    thin = rows[-1] <= (0.2 if len(distinct) > 3 else 0.05) * rows.max()
    return bool(falls and thin and values.var() >= 0.6 * (values.mean() - distinct[0]))


def _class_target(column: pd.Series, name: str, options: Options) -> Target:
    if options.log_target:
        raise InputError(f"--log-target is for regression, but {quote(name)} holds classes.")
    once = column.drop_duplicates()
    distinct = pd.Series(once.tolist())
    if len(distinct) > min(MAX_CLASSES, len(column) / 2):
        raise InputError(
            f"The target {quote(name)} has {len(distinct):,} classes in {len(column):,} rows. The limit is "
            f"{MAX_CLASSES}, and two rows a class on average. Merge classes, or choose another target."
        )
    whole = distinct.dtype.kind in "iuf" and (distinct % 1 == 0).all() and distinct.abs().max() < 2**63
    if whole or distinct.dtype.kind == "b":
        classes = to_classes(distinct.astype(np.int64) if whole else distinct)[0]
    else:
        plain = once.astype(object) if once.dtype == "category" else once
        classes = np.array(sorted(convert_column(plain, name, "category").levels), dtype=object)
    if len(classes) > 2 and (options.positive is not None or options.cost is not None):
        raise InputError(f"--positive and --cost are for two classes, but {quote(name)} has {len(classes)}.")
    labels, positive = Target(name, classes).labels, 1
    if options.positive is not None:
        wanted = level_name(options.positive)
        matches = [label for label in labels if label.casefold() == wanted.casefold()]
        if wanted not in labels and len(matches) != 1:
            raise InputError(
                f"The target {quote(name)} has no class {quote(wanted)}. {suggestion(wanted, labels)}"
            )
        positive = labels.index(wanted if wanted in labels else matches[0])
    elif options.cost is not None:
        _check_plainly_positive(Target(name, classes), column)
    order = None
    if options.order:
        order = _given_order(options.order, labels, name)
    elif (
        classes.dtype.kind in "iu" and len(classes) > 2 and not isinstance(column.dtype, pd.CategoricalDtype)
    ):
        order = tuple(range(len(classes)))
    elif isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        declared = convert_column(once, name).levels
        order = tuple(labels.index(level) for level in declared if level in labels)
    return Target(name, classes, positive=positive, cost=options.cost, order=order)


def _given_order(order: tuple[str, ...], labels: list[str], name: str) -> tuple[int, ...]:
    """The classes' positions. An entry is a whole class if it can be, and otherwise several with commas between."""
    named = [
        part for entry in order for part in ([entry] if entry in labels else map(str.strip, entry.split(",")))
    ]
    if omitted := [label for label in labels if label not in named]:
        strays = [each for each in named if each not in labels]
        hint = f" It has {quote_all(strays)}, which no row has." if strays else ""
        raise InputError(
            f"--order omits the class {quote_all(omitted)} of {quote(name)}.{hint} List every class, from the lowest."
        )
    if repeated := [label for label in labels if named.count(label) > 1]:
        raise InputError(f"--order has {quote_all(repeated)} more than once.")
    if absent := [each for each in named if each not in labels]:
        notify(
            "rare_class",
            f"No row has the class {quote_all(absent)} of --order, so it is never predicted.",
            [name],
        )
    return tuple(labels.index(each) for each in named if each in labels)


def _check_plainly_positive(target: Target, column: pd.Series) -> None:
    """Costs applied to the wrong class reverse every decision, so the last is assumed only on good grounds."""
    first, last = target.labels
    rows = np.bincount(target.encode(column, np.arange(len(column))))
    plain = last.casefold() in _YES or rows[1] < rows[0]
    if not plain:
        raise InputError(
            f"--cost needs to know which class of {quote(target.name)} is the one to detect: {quote(first)} "
            f"({plural(int(rows[0]), 'row')}) or {quote(last)} ({plural(int(rows[1]), 'row')}). Name it in "
            "--positive."
        )
