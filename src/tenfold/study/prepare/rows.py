"""From a frame and the options to the rows that models learn from and the rows that test them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tenfold.arrays import Indices
from tenfold.data.columns import convert_column, is_duration, level_name
from tenfold.data.convert import column_names, to_table
from tenfold.data.names import find_column, find_columns
from tenfold.data.read.settings import Habits
from tenfold.data.sample import Sample
from tenfold.data.table import Kind, Schema, Table
from tenfold.data.zones import Zone
from tenfold.errors import InputError, plural, printable, quote, quote_all
from tenfold.findings import notify
from tenfold.predictors.study.clock import Clock
from tenfold.predictors.study.target import Roles, Target
from tenfold.resampling.scores import row_loss_name
from tenfold.study.options import Options
from tenfold.study.prepare.dependence import Dependence, find_dependence
from tenfold.study.prepare.family import with_exposure, with_theta
from tenfold.study.prepare.features import usable_columns
from tenfold.study.prepare.roles import cases, is_frequency_table, read_amounts, read_groups, read_times
from tenfold.study.prepare.target import learn_target, metrics_of

MIN_ROWS = 20


@dataclass(frozen=True)
class SeparateTest:
    """The rows of --test. `apart` has the roles in which they are apart from the training rows."""

    source: str
    rows: Sample
    apart: Roles


@dataclass(frozen=True)
class Prepared:
    """The labelled rows of a table. `sample.rows` are their positions in it.

    `time_kind` is what `sample.times` hold, and `offers_time` whether they may yet become a feature.
    `habits` say how the table's file was written, if it had one. `time_zone` is that of the times, if they
    are dates.
    """

    source: str
    options: Options
    sample: Sample
    target: Target
    roles: Roles
    metric: str
    dependence: Dependence
    time_kind: Kind | None
    offers_time: bool
    habits: Habits | None = None
    test: SeparateTest | None = None
    time_zone: Zone | None = None
    time_is_duration: bool = False
    hides_exposure: bool = True  # unless --keep makes it a feature too

    def with_time(self, rows: Sample) -> Sample:
        """The rows with their time as a last feature."""
        assert self.time_kind is not None
        assert rows.times is not None
        name = str(self.roles.time)
        table = rows.table.with_column(
            name,
            self.time_kind,
            rows.times,
            self.time_zone,
            rows.time_offsets,
            duration=self.time_is_duration,
        )
        return replace(rows, table=table)


def prepare(frame: pd.DataFrame, source: str, options: Options) -> Prepared:
    names = column_names(frame)
    frame = frame.set_axis(names, axis=1)
    name = find_column(options.target, names, source)
    shuffled = options.time == "none" and "none" not in names
    given = (options.group, None if shuffled else options.time, options.weights, options.counts)
    roles = Roles(*(None if role is None else find_column(role, names, source) for role in given))
    lists = options.drop, options.keep, options.categorical
    drop, keep, categorical = (find_columns(each, names, source) for each in lists)
    exposure = None if options.exposure is None else find_column(options.exposure, names, source)
    if name in (*drop, *roles.columns.values(), exposure):
        raise InputError(f"{quote(name)} is the target, so it cannot also be dropped or have another role.")
    if both := [column for column in drop if column in keep]:
        raise InputError(f"{quote_all(both)} cannot be in both --drop and --keep.")
    if roles.counts is not None and roles.counts == roles.weights:
        raise InputError(f"{quote(roles.counts)} cannot be both --weights and --counts.")

    rows = labelled_rows(frame, source, name, roles)
    if len(rows) < (2 if roles.weights or roles.counts else MIN_ROWS):
        raise _too_few(len(rows), source, roles)
    unused = {name, *drop, *({*roles.columns.values(), exposure} - set(keep))}
    spare = None if roles.time in drop else roles.time
    offered = frame[[column for column in names if column not in unused]]
    table = _features(offered, rows, keep, categorical, needed=spare is None)
    if table is None and spare is not None:
        table = _time_alone(frame, rows, spare)
    if table is None:
        raise InputError(f"{printable(source)} has no column left to predict {quote(name)} from.")
    roles = _weights_as_counts(frame, table, rows, name, roles)
    if exposure is not None:
        table = with_exposure(table, frame, rows, exposure)
    for flag, column in roles.columns.items():
        if column not in keep and flag != "time":
            remedy = "Add it to --keep to use it as both."
            message = f"{quote(column)} serves --{flag}, and is not a feature. {remedy}"
            notify("role", message, [column], quiet=True)
    each_case = cases(frame, rows, roles)[0]
    if len(each_case) < MIN_ROWS:
        raise _too_few(len(each_case), source, roles)
    labels = frame[name].iloc[each_case]
    target = learn_target(
        labels, name, each_case, options, categorical=name in categorical, kept=name in keep
    )

    metric = options.metric or metrics_of(target)[0]
    # Costs act through the threshold, so a model is tuned to get its probabilities right.
    tuning = None if metric in ("cost", "deviance") else row_loss_name(metric)
    sample = replace(_sample(frame, table, rows, target, roles, new_classes=False), metric=tuning)
    target = with_theta(replace(target, exposure=exposure), sample)
    sample = replace(sample, family=target.family)
    times = None if roles.time is None else read_times(frame, rows, roles.time)
    time_kind, zone = (None, None) if times is None else (times.kind, times.zone)
    others = frame.drop(columns=[name, *roles.columns.values()])
    sample, dependence = find_dependence(sample, others, roles, shuffled=shuffled, seed=options.seed)
    if dependence.time is not None:
        roles, time_kind, zone = replace(roles, time=dependence.time), "date", dependence.zone
    offers_time = time_kind in ("number", "date") and roles.time not in (*drop, *table.schema.names)
    offers_time &= not (
        dependence.clock and dependence.clock.numeric
    )  # its numbers are features, or unwanted
    return Prepared(
        source,
        options,
        sample,
        target,
        roles,
        metric,
        dependence,
        time_kind,
        offers_time,
        time_zone=zone,
        hides_exposure=exposure not in keep,
        time_is_duration=roles.time in frame and is_duration(frame[roles.time]),
    )


def _too_few(count: int, source: str, roles: Roles) -> InputError:
    needs = "a target" if roles.weights is None else "a target and a weight above 0"
    return InputError(
        f"{printable(source)} has {plural(count, 'row' if roles.counts is None else 'case')} with {needs}. At "
        f"least {MIN_ROWS} rows are needed to compare models and assess the winner."
    )


def _features(
    frame: pd.DataFrame, rows: Indices, keep: list[str], categorical: list[str], *, needed: bool
) -> Table | None:
    """The columns that can serve as features, or None if the frame has none at all."""
    for column in set(categorical) & set(frame.columns):
        found = convert_column(frame[column], column, "category")
        if not found.declared:
            codes = np.nan_to_num(found.values, nan=-1).astype(int)
            frame = frame.assign(**{column: np.array([*found.levels, None])[codes]})
    if frame.shape[1] == 0:
        return None
    table = to_table(frame)
    columns = usable_columns(table, rows, keep, needed=needed)
    if not columns:
        return None
    return table if len(columns) == len(table.schema) else table.select(columns)


def _time_alone(frame: pd.DataFrame, rows: Indices, name: str) -> Table:
    """The features of a bare series."""
    times = read_times(frame, rows, name)
    values, offsets = np.full((len(frame), 1), np.nan), {}
    values[rows, 0] = times.values
    if times.offsets is not None:
        offsets[name] = np.zeros(len(frame))
        offsets[name][rows] = times.offsets
    zones = {} if times.zone is None else {name: times.zone}
    return Table(values, Schema((name,), (times.kind,), (times.levels,), zones=zones), offsets)


def _weights_as_counts(frame: pd.DataFrame, table: Table, rows: Indices, target: str, roles: Roles) -> Roles:
    """The roles, with the weights of a frequency table as counts. Its empty cells are part of the evidence."""
    if roles.weights is None or roles.counts is not None or roles.group is not None:
        return roles
    cells = np.flatnonzero(frame[target].notna())
    weights = read_amounts(frame, cells, roles.weights, "weights")
    if not is_frequency_table(table.take(cells), frame[target].iloc[cells], weights):
        return roles
    message = (
        f"The table has one row for each combination of its categories, so {quote(roles.weights)} is read as "
        f"the number of cases, {weights.sum():,.0f} in all, as --counts would."
    )
    notify("counts", message, [roles.weights], quiet=True)
    return replace(roles, weights=None, counts=roles.weights)


def prepare_new(
    frame: pd.DataFrame,
    source: str,
    features: Callable[[pd.DataFrame], Table],
    target: Target,
    roles: Roles,
    clock: Clock | None,
    *,
    new_classes: bool = False,
    time_zone: Zone | None = None,
) -> Sample:
    """Further labelled rows, read as training rows were. `features` picks the model's columns."""
    names = column_names(frame)
    given = frame.set_axis(names, axis=1)
    frame = given if clock is None else clock.dated(given)
    target = replace(target, name=find_column(target.name, names, source))
    for flag, column in roles.columns.items():
        if column not in frame:
            lack = f"has no column {quote(column)}"
        elif flag == "time" and np.isnan(convert_column(frame[column], column).values).any():
            lack = f"has gaps in {quote(column)}"
        else:
            continue
        notify("role", f"{printable(source)} {lack}, so it is scored without --{flag}.", [column])
        roles = replace(roles, **{flag: None})
    rows = labelled_rows(frame, source, target.name, roles)
    if len(rows) == 0:
        raise InputError(f"{printable(source)} has no row with a value of {quote(target.name)} to score.")
    return _sample(frame, features(given), rows, target, roles, new_classes=new_classes, time_zone=time_zone)


def check_apart(prepared: Prepared, frame: pd.DataFrame, test: Sample, test_frame: pd.DataFrame) -> Roles:
    """The ways in which a test table is apart from the training rows, as the folds are. Others are findings."""
    sample, roles, overlaps = prepared.sample, prepared.roles, {}
    if roles.group is not None and test.groups is not None:
        known, tested = (
            table.rename(columns=str)[roles.group].iloc[rows.rows].astype(object).map(level_name)
            for table, rows in ((frame, sample), (test_frame, test))
        )
        overlaps["group"] = int(tested.isin(known).sum()), "belong to a training group of"
    if sample.times is not None and test.times is not None:
        overlaps["time"] = int((test.times <= sample.times.max()).sum()), "are not after the training rows in"
    for flag, (count, what) in overlaps.items():
        if count:
            column = roles.columns[flag]
            message = (
                f"{count:,} of the {len(test):,} test rows {what} {quote(column)}, so the headline is too "
                "good. Take them out of the test table, or use --test-size."
            )
            notify("leak", message, [column])
    return Roles(**{flag: roles.columns[flag] for flag, (count, _) in overlaps.items() if not count})


def labelled_rows(frame: pd.DataFrame, source: str, target: str, roles: Roles) -> Indices:
    """The rows that have a target, and a weight and a count above 0. The others are counted."""
    rows = np.flatnonzero(frame[target].notna())
    if absent := len(frame) - len(rows):
        message = f"Left out {plural(absent, 'row')} of {printable(source)} with no target {quote(target)}."
        notify("missing_target", message, [target])
    for noun, column in (("weight", roles.weights), ("count", roles.counts)):
        if column is None:
            continue
        amounts = read_amounts(frame, rows, column, f"{noun}s")
        if zeros := int((amounts == 0).sum()):
            message = f"Left out {plural(zeros, 'row')} whose {noun} in {quote(column)} is 0."
            notify("zero_weight", message, [column], quiet=True)
        rows = rows[amounts > 0]
    return rows


def _sample(
    frame: pd.DataFrame,
    table: Table,
    rows: Indices,
    target: Target,
    roles: Roles,
    *,
    new_classes: bool,
    time_zone: Zone | None = None,
) -> Sample:
    rows, weights = cases(frame, rows, roles)
    groups = None if roles.group is None else read_groups(frame, rows, roles.group)
    times = None if roles.time is None else read_times(frame, rows, roles.time, time_zone)
    y = target.encode(frame[target.name].iloc[rows], rows, new_classes=new_classes)
    table = table if np.array_equal(rows, np.arange(len(table))) else table.take(rows)
    sample = Sample(table, y, weights, rows, len(frame), target.classes, groups)
    return sample if times is None else replace(sample, times=times.values, time_offsets=times.offsets)
