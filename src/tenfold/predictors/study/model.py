"""A study's winner as a predictor: in the target's own units, with its intervals and its threshold."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Indices, Mask, Matrix, Vector, spread_rows
from tenfold.data.columns import convert_column
from tenfold.data.convert import as_frame, match_table
from tenfold.data.read.guesses import as_trained
from tenfold.data.read.settings import Habits
from tenfold.data.records import as_records, plain_table, records_frame
from tenfold.data.table import Schema, Table
from tenfold.errors import InputError, plural, quote, quote_all
from tenfold.findings import notify
from tenfold.interface.lazy import lazy_on_dask
from tenfold.interface.settings import check_choice, check_level
from tenfold.interface.summary import Part, Summary
from tenfold.numerics.probabilities import decide
from tenfold.predictors.base import Predictor
from tenfold.predictors.explain.frame import contribution_frame, is_own_scale
from tenfold.predictors.explain.shares import Contributions, too_old
from tenfold.predictors.study.clock import Clock, time_columns, times_of
from tenfold.predictors.study.limits import Bands, Horizon, ResidualSpread
from tenfold.predictors.study.profile import Profile
from tenfold.predictors.study.scope import Scope
from tenfold.predictors.study.target import Roles, Target
from tenfold.store.records import record, require

if TYPE_CHECKING:
    from tenfold.predictors.study.drift import Tally

# Of each batch, drift predicts so many rows, which tell a mean to within a seventieth of a standard deviation.
_ROWS_PREDICTED = 5000
# A batch whose counts add up to more is represented by so many of its cases.
_MOST_CASES = 200_000


class StudyModel:
    """What both kinds of winner share. `estimator` is the fitted estimator, on the log scale if the study was."""

    _winner: "Winner"

    @property
    def name(self) -> str:
        """The winner's name on the leaderboard."""
        return self._winner.name

    @property
    def winner(self) -> "Winner":
        """Internal. The field's name has an underscore in model files."""
        return self._winner

    @cached_property
    def estimator(self) -> Any:
        """The fitted estimator. With a log target, it predicts the logarithm."""
        return self._winner.estimator.build()

    @property
    def assessment(self) -> pd.DataFrame:
        """The scores that the study promised: `estimate`, `lower` and `upper`, by metric."""
        return assessment_frame(self._winner.assessment)

    @property
    def feature_names_in_(self) -> Array:
        """The columns that the model needs."""
        return self._winner.estimator.fitted.feature_names

    def summary(self) -> Summary:
        """The target, the promised scores, and the columns that the model needs."""
        winner, target = self._winner, self._winner.target
        rows = plural(winner.estimator.fitted.n_rows, "row")
        parts: list[Part] = [f"{type(self.estimator).__name__}, fitted on {rows}."]
        if target.log:
            parts.append("It models the logarithm, and predicts the mean in the original units.")
        if target.classes is not None:
            parts.append(f"Classes: {quote_all([target.labels[code] for code in target.shown], most=20)}.")
        if target.costs is not None:
            positive = quote(target.labels[target.positive])
            parts.append(f"It predicts {positive} from a probability of {target.costs.threshold:.3g}.")
        columns = pd.Series(winner.schema.kinds, index=winner.schema.names)
        columns[list(winner.schema.durations or ())] = "duration"
        scope = winner.headline_scope
        parts += [f"Expected scores on {scope.words()}, with 95% intervals:", self.assessment]
        if scope.subjects is not None:
            parts.append(f"For a new {quote(scope.subjects.column)}:")
            parts.append(assessment_frame(scope.subjects.assessment))
        parts += ["Columns:", columns]
        return Summary.of(f"{winner.name}: {target.task} of {quote(target.name)}", *parts)

    def contributions(self, X: Any, *, label: Any = None, scale: str = "response") -> pd.DataFrame:
        """Each row's prediction, parted into `(base)` and what each column adds to that.

        Parameters
        ----------
        label : class, optional
            The class whose probability is explained: by default the positive one of two, or else the most probable.
        scale : "response" or "link"
            Add up to the prediction, or to the model's own score, such as the log odds or the target's logarithm.
        """
        winner, own = self._winner, is_own_scale(scale)
        fitted, target = winner.estimator.fitted, winner.target
        explain = partial(winner.estimator.contributions, own_scale=True) if own else self._contributions
        classes = fitted.classes if own else target.classes
        return contribution_frame(
            fitted, self.table(X), explain, X, classes, label, target.positive, own_scale=own
        )

    def _contributions(self, table: Table) -> Contributions:
        return self._winner.estimator.contributions(table, self._winner.target.classes)

    def drift(self, X: Any) -> pd.DataFrame:
        """How far these rows have shifted from the training rows. They need no target.

        Returns
        -------
        A row for each column, and one for `(prediction)`, with the size of the `shift`, a `verdict` of "stable",
        "shifted" or "too few rows", and the `reason`.
        """
        return self._winner.tally([X]).verdicts()

    def __repr__(self) -> str:
        return f"<tenfold model: {self.name}, predicting {quote(self._winner.target.name)}>"

    def table(self, X: Any, positions: Indices | None = None) -> Table:
        """Internal. New rows, with a warning for those outside what training saw. `positions` are theirs in a file."""
        given = self._winner.match(X)
        table, outside = self._winner.estimator.fitted.table(given), self._winner.outside(given)
        if names := given.schema.names_of(np.flatnonzero(outside.any(axis=0))):
            rows = (np.arange(len(table)) if positions is None else positions)[outside.any(axis=1)]
            report_outside(names, len(rows), rows[0])
        return table


def report_outside(names: list[str], count: int, first: int) -> None:
    message = (
        f"{plural(count, 'row lies', 'rows lie')} outside the training range of {quote_all(names)}, "
        f"the first being row {first + 1}. Trust those predictions less."
    )
    notify("outside_range", message, names)


@record("winner")
class Winner:
    """The chosen estimator, and what the study learnt about it. `lowest` and `highest` are the training range."""

    name: str
    estimator: Predictor
    target: Target
    roles: Roles
    metric: str
    assessment: dict[str, tuple[float, float, float]]
    lowest: Vector
    highest: Vector
    habits: Habits | None = None  # of the training file, if there was one
    scope: Scope | None = None
    horizon: Horizon | None = None  # if the time is a feature
    clock: Clock | None = None  # if the time was found in something other than dates
    profile: Profile | None = None

    @property
    def headline_scope(self) -> Scope:
        """Files of format 1 record only the roles."""
        return self.scope or Scope(self.roles.group, self.roles.time)

    def match(self, X: Any) -> Table:
        """X with the model's columns. If it lacks a time that the study added, it is taken to be of the latest."""
        schema, horizon = self.schema, self.horizon
        if (records := as_records(X)) is not None:
            if not (self.habits and self.habits.gaps) and (table := plain_table(records, schema)):
                return table
            X = records_frame(
                records, self.written_schema, schema.names[-1:] if horizon and horizon.optional else ()
            )
        frame = None if isinstance(X, Table) else as_frame(X, schema.names)
        if frame is not None and self.clock is not None and self._needs_dates(self.clock):
            frame = self.clock.dated(frame)
        if horizon is None or not horizon.optional or not _lacks(X if frame is None else frame, schema):
            X = X if frame is None else frame
            return match_table(as_trained(X, schema, self.habits, "the model"), schema, "the model")
        others, name = schema.select(range(len(schema) - 1)), schema.names[-1]
        table = match_table(as_trained(X, others, self.habits, "the model"), others, "the model")
        message = (
            f"The table has no column {quote(name)}, so its rows are predicted as of the last training row. "
            "Add the column, so that predictions can follow it."
        )
        notify("no_time", message, [name])
        return table.with_column(name, schema.kinds[-1], np.full(len(table), horizon.latest))

    def _needs_dates(self, clock: Clock) -> bool:
        """Whether the study made a column of dates with this clock, for its trend or for its calendar."""
        kinds = dict(zip(self.schema.names, self.schema.kinds, strict=True))
        return kinds.get(clock.name) == "date" or (self.horizon is not None and self.horizon.optional)

    @property
    def schema(self) -> Schema:
        return self.estimator.fitted.source

    @property
    def written_schema(self) -> Schema:
        """The columns as a file holds them, in which quarters are text."""
        schema, clock = self.schema, self.clock
        if clock is None or clock.form != "quarter":
            return schema
        kinds = zip(schema.names, schema.kinds, strict=True)
        return replace(
            schema, kinds=tuple("category" if name == clock.name else kind for name, kind in kinds)
        )

    def outputs(self, table: Table) -> Array:
        """What drift watches: each row's number on the model's scale, or its probabilities. Of two, one says all."""
        outputs = self.target.bounded(self.estimator.predict_rows(table, self.target.classes))
        return outputs[:, self.target.positive] if outputs.shape[1:] == (2,) else outputs

    def tally(self, batches: Iterable[Any]) -> "Tally":
        from tenfold.predictors.study.drift import (
            Tally,  # it imports scipy.stats, which predicting does without
        )

        if self.profile is None:
            raise too_old("a summary of its training rows, which drift needs")
        horizon = self.horizon
        tally = Tally(self.profile, self.schema, horizon.latest if horizon and horizon.optional else None)
        for batch in batches:
            if len(table := _cases(self.match(batch), batch, self.roles.counts)):
                tally.add(table, self.outputs(table.take(spread_rows(len(table), _ROWS_PREDICTED))))
        if tally.n_rows == 0:
            raise InputError("There are no rows to compare with the training rows.")
        return tally

    def outside(self, table: Table) -> Mask:
        """Which cells lie outside the training range."""
        outside: Mask = (table.values < self.lowest) | (table.values > self.highest)
        outside[:, list(table.schema.categories)] = False
        if (horizon := self.horizon) is not None and self.clock is not None and self.clock.numeric:
            times = times_of(table, horizon.column, self.clock)
            tested = (times > horizon.latest) & (times <= horizon.latest + horizon.reach)
            outside[:, time_columns(table.schema, self.clock.name, self.clock)] &= ~tested[:, None]
        return outside

    def check(self) -> None:
        require(len(self.lowest) == len(self.highest) == len(self.schema), "a range for each column")
        require(self.horizon is None or self.horizon.column < len(self.schema), "a column of times")
        met = self.estimator.fitted.schema.names
        require(
            self.horizon is None or self.schema.names[self.horizon.column] in met, "a time that is a feature"
        )
        if self.horizon is not None and self.clock is not None and self.clock.numeric:
            require(set(self.clock.columns) <= set(self.schema.names), "the columns of the clock")
        if self.profile is not None:
            sizes = [len(each.cells) - 1 if each.watch == "levels" else None for each in self.profile.columns]
            require(len(sizes) == len(self.schema), "a profile of each column")
            require(
                all(size in (None, len(own)) for size, own in zip(sizes, self.schema.levels, strict=True)),
                "a count for each level",
            )
            count = len(self.target.labels)
            require(self.profile.means.shape[1] == (count if count > 2 else 1), "a mean for each output")
        own, classes = self.estimator.fitted.classes, self.target.classes
        are_known = own is not None and classes is not None and np.isin(own, classes).all()
        require(own is classes or are_known, "the target's classes")


def _cases(table: Table, X: Any, counts: str | None) -> Table:
    """Each row as often as its count says, as in training. Without that column, a row is one case."""
    frame = None if counts is None else as_frame(X)
    if frame is None or counts not in (names := [str(name) for name in frame.columns]):
        return table
    amounts = convert_column(frame.iloc[:, names.index(counts)], counts, "number").values
    if not np.all(np.isfinite(amounts) & (amounts >= 0)):
        raise InputError(
            f"The counts in {quote(counts)} must all be 0 or more. Correct them, or drop the column."
        )
    total = amounts.sum()
    size = int(min(np.ceil(total), max(_MOST_CASES, len(table))))
    places = (np.arange(size) + 0.5) * total / max(size, 1)
    return table.take(np.searchsorted(np.cumsum(amounts), places))


def _lacks(X: Any, schema: Schema) -> bool:
    """Whether X is without the last of the columns."""
    if isinstance(X, pd.DataFrame):
        return schema.names[-1] not in map(str, X.columns)
    return getattr(X, "shape", ())[1:] == (len(schema) - 1,)


@record("regression_model")
class RegressionModel(StudyModel):
    """Predicts a number. For a log target, `_smearing` and `_bands` turn a median into a mean."""

    _winner: Winner
    _smearing: float
    _spread: ResidualSpread
    _bands: Bands | None = None

    __repr__ = StudyModel.__repr__

    def check(self) -> None:
        require(self._winner.target.classes is None, "a regression target")
        self._spread.check_schema(self._winner.estimator.fitted.schema)

    @lazy_on_dask
    def predict(self, X: Any) -> Vector:
        """The expected target of each row, in its original units."""
        table = self.table(X)
        return self.in_units(table, self.modelled(table))

    @lazy_on_dask
    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "prediction") -> Matrix:
        """Lower and upper limits that hold a new row's target with probability `level`."""
        check_choice("kind", kind, ("prediction",))
        return self.predict_with_limits(X, level)[1]

    def predict_with_limits(self, X: Any, level: float) -> tuple[Vector, Matrix]:
        """Internal. `predict` and `predict_interval` at once."""
        level, table = check_level(level), self.table(X)
        modelled, target = self.modelled(table), self._winner.target
        limits = modelled[:, None] + np.outer(self._sizes(table, modelled), self._spread.ends(level))
        predictions, limits = self.in_units(table, modelled), _exp(limits) if target.log else limits
        # The mean of a skewed target can lie beyond the upper limit of a low level.
        lower, upper = np.minimum(limits[:, 0], predictions), np.maximum(limits[:, 1], predictions)
        return predictions, target.bounded(np.column_stack([lower, upper]))

    def _contributions(self, table: Table) -> Contributions:
        target = self._winner.target
        found = StudyModel._contributions(self, table).through(
            lambda own: _exp(own) * self._smearing if target.log else target.bounded(own)
        )
        return found.reaching(self.in_units(table, self.modelled(table))[:, None])

    def modelled(self, table: Table) -> Vector:
        """Internal. Predictions on the scale that the estimator was fitted on."""
        return self._winner.target.bounded(self._winner.estimator.predict(table))

    def _sizes(self, table: Table, modelled: Vector) -> Vector:
        """The typical size of each row's error, on that scale."""
        sizes, horizon = self._spread.sizes(table, modelled), self._winner.horizon
        if horizon is None:
            return sizes
        column = table.schema.names.index(self._winner.schema.names[horizon.column])
        return sizes * horizon.widening(times_of(table, column, self._winner.clock))

    def covers(self, table: Table, y: Vector, modelled: Vector) -> Mask:
        """Internal. Whether each target, on that scale, lies within its limits at `CHECKED_LEVEL`."""
        return self._spread.covers(y - modelled, self._sizes(table, modelled))

    def in_units(self, table: Table, modelled: Vector) -> Vector:
        """Internal. From that scale to means in the target's own units."""
        if not self._winner.target.log:
            return modelled
        means = _exp(modelled) * self._smearing
        if self._bands is None:
            return means
        return np.asarray(means * self._bands.relative[self._bands.of(self._spread.sizes(table, modelled))])


@record("classification_model")
class ClassificationModel(StudyModel):
    """Predicts a class: the most probable or, if the study had costs, the cheapest."""

    _winner: Winner

    __repr__ = StudyModel.__repr__

    def check(self) -> None:
        require(self._winner.target.classes is not None, "a target with classes")

    @property
    def classes_(self) -> Array:
        """The classes, sorted."""
        return np.asarray(self._winner.target.classes)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Matrix:
        """Each row's probability of each class, in the order of `classes_`."""
        return self._winner.estimator.predict(self.table(X), self.classes_)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The class of each row."""
        return self.classes_from(self.predict_proba(X))

    def classes_from(self, probabilities: Matrix) -> Array:
        """Internal. The decision that follows from each row's probabilities."""
        return self.classes_[decide(probabilities, self._winner.target.costs)]


def assessment_frame(assessment: dict[str, Any]) -> pd.DataFrame:
    rows = {metric: tuple(values) for metric, values in assessment.items()}
    frame = pd.DataFrame.from_dict(rows, orient="index", columns=["estimate", "lower", "upper"])
    return frame.rename_axis("metric")


def _exp(values: Array) -> Array:
    """A row far outside the training range may overflow, and has had its warning."""
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(values))
