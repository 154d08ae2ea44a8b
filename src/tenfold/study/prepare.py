"""From a frame and the options to the rows that models learn from and the rows that test them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tenfold.arrays import Indices, Vector
from tenfold.data.columns import convert_column, level_name
from tenfold.data.convert import column_names, match_table, to_table
from tenfold.data.names import find_column, find_columns
from tenfold.data.sample import Sample
from tenfold.data.table import Schema, Table
from tenfold.errors import InputError, plural, printable, quote, quote_all
from tenfold.findings import notify
from tenfold.resampling.scores import row_loss_name
from tenfold.store.records import record
from tenfold.study.features import usable_columns
from tenfold.study.options import Options
from tenfold.study.target import Target, learn_target, numbers_of

MIN_ROWS = 20


@record("roles")
class Roles:
    """The columns that say how rows relate, and are not features."""

    group: str | None = None
    time: str | None = None
    weights: str | None = None


@dataclass(frozen=True)
class Prepared:
    """The labelled rows of a table. `sample.rows` are their positions in it."""

    sample: Sample
    target: Target
    roles: Roles
    metric: str


def prepare(frame: pd.DataFrame, source: str, options: Options) -> Prepared:
    names = column_names(frame)
    frame = frame.set_axis(names, axis=1)
    name = find_column(options.target, names, source)
    given = (options.group, options.time, options.weights)
    roles = Roles(*(None if role is None else find_column(role, names, source) for role in given))
    drop, keep, categorical = (
        find_columns(each, names, source) for each in (options.drop, options.keep, options.categorical)
    )
    special = {flag: column for flag, column in vars(roles).items() if column is not None}
    if name in (*drop, *special.values()):
        raise InputError(f"{quote(name)} is the target, so it cannot also be dropped or have another role.")
    if both := [column for column in drop if column in keep]:
        raise InputError(f"{quote_all(both)} cannot be in both --drop and --keep.")

    rows = labelled_rows(frame, source, name, roles)
    if len(rows) < MIN_ROWS:
        needs = "a target" if roles.weights is None else "a target and a weight above 0"
        raise InputError(
            f"{printable(source)} has {plural(len(rows), 'row')} with {needs}. At least {MIN_ROWS} rows are "
            "needed to compare models and assess the winner."
        )
    target = learn_target(frame[name].iloc[rows], name, rows, options, categorical=name in categorical)

    for flag, column in special.items():
        if column not in keep:
            message = (
                f"{quote(column)} serves --{flag}, and is not a feature. Add it to --keep to use it as both."
            )
            notify("role", message, [column], quiet=True)
    unused = {name, *drop, *(set(special.values()) - set(keep))}
    features = frame[[column for column in names if column not in unused]]
    for column in set(categorical) - unused:
        found = convert_column(frame[column], column, "category")
        if not found.declared:
            features = features.assign(
                **{column: np.array([*found.levels, None])[np.nan_to_num(found.values, nan=-1).astype(int)]}
            )
    if features.shape[1] == 0:
        raise InputError(f"{printable(source)} has no column left to predict {quote(name)} from.")
    table = to_table(features)
    columns = usable_columns(table, rows, keep)
    table = table if len(columns) == len(table.schema) else table.select(columns)

    metric = options.metric or target.metrics[0]
    # Costs act through the threshold, so a model is tuned to get its probabilities right.
    tuning = None if metric == "cost" else row_loss_name(metric)
    sample = replace(_sample(frame, table, rows, target, roles), metric=tuning)
    return Prepared(sample, target, roles, metric)


def prepare_new(frame: pd.DataFrame, source: str, schema: Schema, target: Target, roles: Roles) -> Sample:
    """Further labelled rows, read as training rows were. Their table keeps its own levels."""
    names = column_names(frame)
    frame = frame.set_axis(names, axis=1)
    target = replace(target, name=find_column(target.name, names, source))
    for flag, column in vars(roles).items():
        if column is not None and column not in names:
            message = f"{printable(source)} has no column {quote(column)}, so it is scored without --{flag}."
            notify("role", message, [column])
            roles = replace(roles, **{flag: None})
    rows = labelled_rows(frame, source, target.name, roles)
    if len(rows) == 0:
        raise InputError(f"{printable(source)} has no row with a value of {quote(target.name)} to score.")
    return _sample(frame, match_table(frame, schema, "the model"), rows, target, roles)


def check_apart(prepared: Prepared, frame: pd.DataFrame, test: Sample, test_frame: pd.DataFrame) -> None:
    """Say so if a test table is not apart from the training rows in the way that the folds are."""
    sample, roles = prepared.sample, prepared.roles
    if roles.group is not None and test.groups is not None:
        known, tested = (
            table.rename(columns=str)[roles.group].iloc[rows.rows].astype(object).map(level_name)
            for table, rows in ((frame, sample), (test_frame, test))
        )
        count, column, what = int(tested.isin(known).sum()), roles.group, "belong to a training group of"
    elif roles.time is not None and sample.times is not None and test.times is not None:
        count, column, what = (
            int((test.times <= sample.times.max()).sum()),
            roles.time,
            "are not after the training rows in",
        )
    else:
        return
    if count:
        message = (
            f"{count:,} of the {len(test):,} test rows {what} {quote(column)}, so the headline is too good. "
            "Take them out of the test table, or use --test-size."
        )
        notify("leak", message, [column])


def labelled_rows(frame: pd.DataFrame, source: str, target: str, roles: Roles) -> Indices:
    """The rows that have a target and a weight above 0. The others are counted."""
    rows = np.flatnonzero(frame[target].notna())
    if absent := len(frame) - len(rows):
        message = f"Left out {plural(absent, 'row')} of {printable(source)} with no target {quote(target)}."
        notify("missing_target", message, [target])
    if roles.weights is None:
        return rows
    weights = _weights(frame, rows, roles.weights)
    if zeros := int((weights == 0).sum()):
        message = f"Left out {plural(zeros, 'row')} whose weight in {quote(roles.weights)} is 0."
        notify("zero_weight", message, [roles.weights], quiet=True)
    return rows[weights > 0]


def _sample(frame: pd.DataFrame, table: Table, rows: Indices, target: Target, roles: Roles) -> Sample:
    groups = times = None
    if roles.group is not None:
        column = convert_column(_complete(frame, rows, roles.group, "--group"), roles.group, "category")
        groups = pd.factorize(column.values)[0].astype(np.int64)
    if roles.time is not None:
        times = _times(_complete(frame, rows, roles.time, "--time"), rows, roles.time)
    weights = np.ones(len(rows)) if roles.weights is None else _weights(frame, rows, roles.weights)
    # Weights are relative. Taken as counts, a survey's would make every model far too sure of itself.
    weights = weights / weights.mean()
    y = target.encode(frame[target.name].iloc[rows], rows)
    table = table if len(rows) == len(table) else table.take(rows)
    return Sample(table, y, weights, rows, len(frame), target.classes, groups, times)


def _complete(frame: pd.DataFrame, rows: Indices, name: str, flag: str) -> pd.Series:
    column = frame[name].iloc[rows]
    if (gaps := column.isna().to_numpy()).any():
        raise InputError(
            f"{flag} needs a value in every row, but {quote(name)} has {plural(int(gaps.sum()), 'gap')}, the "
            f"first in row {rows[np.argmax(gaps)] + 1}. Fill them, or leave those rows out."
        )
    return column


def _times(column: pd.Series, rows: Indices, name: str) -> Vector:
    found = convert_column(column, name)
    if found.kind == "date" or (found.declared and column.cat.ordered):
        return found.values
    if found.kind == "category":
        dates = pd.to_datetime(column.astype(object), format="ISO8601", errors="coerce", utc=True)
        if dates.notna().all():
            return convert_column(dates, name).values
        if pd.to_numeric(column.astype(object), errors="coerce").isna().all():
            first = np.argmax(dates.isna())
            raise InputError(
                f"--time needs dates or numbers, but {quote(name)} has {quote(column.iloc[first])} in row "
                f"{rows[first] + 1}. Write the times as numbers, or as dates such as 2024-03-31."
            )
    return numbers_of(column, name, rows, "A --time column that does not hold dates")


def _weights(frame: pd.DataFrame, rows: Indices, name: str) -> Vector:
    weights = numbers_of(frame[name].iloc[rows], name, rows, "The --weights column")
    if (weights < 0).any():
        raise InputError(
            f"Weights cannot be negative, but {quote(name)} is in row {rows[np.argmax(weights < 0)] + 1}."
        )
    return weights
