"""Training rows: a table with its target, its weights, and the way that its rows depend on each other."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Combine, Indices, Mask, Term, Vector, spread_rows
from tenfold.data.blueprint import Blueprint, learn_blueprint
from tenfold.data.class_order import declared_order
from tenfold.data.convert import to_table
from tenfold.data.families import ResponseFamily
from tenfold.data.table import Table
from tenfold.data.wild import ROWS_FOR_FENCES, Fences
from tenfold.errors import InputError, InputTypeError, plural, quote, quote_all
from tenfold.findings import notify

if TYPE_CHECKING:
    from tenfold.data.formula.grammar import Formula


@dataclass(frozen=True, eq=False)
class Sample:
    """What a family learns from.

    `y` holds numbers or, if there are `classes`, int64 positions in them. `rows` are positions among
    the `n_given` rows that the caller passed. `groups` (codes) and `times` decide the kind of folds
    and of standard errors, and `metric` names the score that tuning should use in place of the default. Under a
    `family`, no prediction may be negative.
    If the times are dates with a zone, `time_offsets` are their offsets, as in a `Table`.

    A subclass may keep its rows elsewhere. A family that accepts one reads them only through the methods
    here, and takes a shortcut that needs the arrays only if the sample is `in_memory`.
    """

    in_memory: ClassVar[bool] = True

    table: Table
    y: Array
    weights: Vector
    rows: Indices
    n_given: int
    classes: Array | None = None
    groups: Indices | None = None
    times: Vector | None = None
    metric: str | None = None
    family: ResponseFamily | None = None
    time_offsets: Vector | None = None
    declared_order: tuple[Any, ...] | None = None  # the classes from the lowest, if the type of y says

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_classes(self) -> int:
        """0 for regression."""
        return 0 if self.classes is None else len(self.classes)

    @cached_property
    def weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @cached_property
    def class_weights(self) -> Vector:
        """The total weight of each class."""
        return np.bincount(self.y, self.weights, minlength=self.n_classes).astype(np.float64)

    def count_complete(self) -> int:
        """The number of rows with no gap."""
        return int(self.table.complete_rows().sum())

    def has_wild_rows(self) -> bool:
        """Whether a value lies far outside its column. Sparse columns are never centred, so they do not count."""
        if self.table.is_sparse:
            return False
        values = self.table.values
        extremes = np.array([np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)])
        return bool(Fences.of(self.thinned(ROWS_FOR_FENCES).table).crossed(extremes).any())

    def total(self, term: Callable[["Sample"], Term], combine: Combine[Term] = operator.add) -> Term:
        """`term` of each part of the rows, combined in order. Rows in memory are one part."""
        return term(self)

    def as_rows(self, design: Callable[["Sample"], Any]) -> Any:
        """The solvers' `Rows`. `design` makes a `Block` of rows in memory, so here they are that one block."""
        return design(self)

    def blueprint(self, formula: "Formula | None", **settings: Any) -> Blueprint:
        """The design that these rows teach, for a formula or else for every column."""
        from tenfold.data.formula.design import is_plain, learn_products  # which imports this module

        # Plain columns keep the design that needs no copy, and that leaves a sparse table sparse.
        if formula is None or is_plain(formula, self.table.schema):
            return learn_blueprint(self.table, self.weights, **settings)
        return learn_products(formula, self, **settings)

    def check_formula(self, formula: "Formula") -> None:
        """Refuse a formula that these rows cannot support."""
        from tenfold.data.formula.design import check_formula

        check_formula(formula, self)

    def measured_folds(
        self, cv: object, default: int, random_state: Any, learn: Callable[["Sample"], Blueprint]
    ) -> list[Any]:
        """A `MeasuredFold` for each fold of `cv`. Rows in memory have none, since any split can be refitted."""
        return []

    def take(self, rows: Array | slice) -> "Sample":
        return replace(
            self,
            table=self.table.take(rows),
            y=self.y[rows],
            weights=self.weights[rows],
            rows=self.rows[rows],
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
            time_offsets=None if self.time_offsets is None else self.time_offsets[rows],
        )

    def without(self, marks: Callable[["Sample"], Mask]) -> "Sample":
        """The rows that `marks` does not pick."""
        return self.take(np.flatnonzero(~marks(self)))

    def complete(self) -> "Sample":
        """The rows with no gap. The others are reported."""
        table = self.table
        keep = np.flatnonzero(table.complete_rows())
        report_incomplete(len(self) - len(keep), len(keep), table.schema.names_of(table.has_gaps))
        return self if len(keep) == len(self) else self.take(keep)

    def thinned(self, count: int) -> "Sample":
        """At most `count` rows from all over the table, and the same ones each time."""
        return self if len(self) <= count else self.take(spread_rows(len(self), count))

    def as_rates(self) -> "Sample":
        """The target for each unit of exposure. With the exposure as weight, Poisson's loss is just what it was.

        A gamma's variance does not fall with the exposure, so its weights stay.
        """
        if (exposure := self.table.exposure) is None:
            return self
        precision = (
            1.0 if self.family is not None and self.family.name == "gamma" else exposure / exposure.mean()
        )
        return replace(
            self, table=self.table.at_unit_exposure(), y=self.y / exposure, weights=self.weights * precision
        )

    def renumbered(self) -> "Sample":
        """These rows, as if they were all that the caller had passed."""
        return replace(self, rows=np.arange(len(self)), n_given=len(self))

    def compact(self) -> "Sample":
        """The same rows, knowing only the levels and classes that occur in them."""
        sample = replace(self, table=self.table.compact())
        if self.classes is None or self.class_weights.all():
            return sample
        present, y = np.unique(self.y, return_inverse=True)
        return replace(sample, y=y, classes=self.classes[present])

    def spread(self, values: Array) -> Array:
        """Values for these rows, at their places among the rows given. Dropped rows get NaN."""
        if len(self) == self.n_given:
            return values
        full = np.full((self.n_given, *values.shape[1:]), np.nan)
        full[self.rows] = values
        return full


def report_incomplete(n_dropped: int, n_kept: int, names: list[str]) -> None:
    """Say how many rows were left out for gaps in the columns named."""
    if not n_kept:
        raise InputError(f'Every row has a gap (in {quote_all(names)}). Use missing="fill".')
    if n_dropped:
        notify("rows_dropped", f"Left out {plural(n_dropped, 'row')} with gaps in {quote_all(names)}.", names)


def to_sample(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    classify: bool,
    allow_sparse: bool = False,
) -> Sample:
    """Check and convert the arguments of `fit`."""
    table = to_table(X, allow_sparse=allow_sparse)
    n_rows = len(table)
    if not n_rows or not len(table.schema.given or table.schema):
        what = "feature" if n_rows else "sample"
        raise InputError(f"X has 0 {what}(s) (shape={table.values.shape}) while a minimum of 1 is required.")
    classes, target = to_classes(y, n_rows) if classify else (None, to_numbers(y, "y", n_rows))
    codes = None if groups is None else pd.factorize(_column(groups, "groups", n_rows), sort=True)[0]
    weights, order = to_weights(sample_weight, n_rows), declared_order(y) if classify else None
    return Sample(table, target, weights, np.arange(n_rows), n_rows, classes, codes, declared_order=order)


def check_same_order(**arguments: Any) -> None:
    """Refuse pandas objects that have the same index labels in different orders.

    Rows are paired by position, which would then pair the wrong ones. Labels that simply differ say nothing.
    """
    labelled = pd.Series | pd.DataFrame
    indexed = [(name, value.index) for name, value in arguments.items() if isinstance(value, labelled)]
    for (first, index), (second, other) in combinations(indexed, 2):
        if _is_reordered(index, other):
            raise InputError(
                f"The index of {second} has the labels of {first}'s index in another order, and rows are paired "
                f"by position. Align them, as with {second}.loc[{first}.index], or pass {second}.to_numpy() if "
                "the positions are right."
            )


def _is_reordered(index: pd.Index, other: pd.Index) -> bool:
    if len(index) != len(other) or index.equals(other):
        return False
    # Codes serve for labels that repeat, or that cannot be sorted.
    labels = index.to_flat_index().append(other.to_flat_index())
    codes = pd.factorize(labels, use_na_sentinel=False)[0].reshape(2, -1)
    return not np.array_equal(*codes) and np.array_equal(*np.sort(codes))


def to_numbers(values: Any, name: str, n_rows: int | None = None) -> Vector:
    """One finite number for each row."""
    column = _column(values, name, n_rows)
    try:
        if column.dtype.kind in "mM":
            raise TypeError("it holds dates or durations")
        numbers = np.ascontiguousarray(column, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"{name} must hold numbers ({error}).") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} has an infinite value in row {np.argmin(np.isfinite(numbers)) + 1}.")
    return numbers


def to_classes(y: Any, n_rows: int | None = None) -> tuple[Array, Indices]:
    """The sorted classes, and each row's position in them."""
    column = _column(y, "y", n_rows)
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        column = pd.Series(column).infer_objects().to_numpy()
        if column.dtype == object:
            raise InputTypeError("Unknown label type: the classes in y must be all text or all numbers.")
    if column.dtype.kind == "f" and (fractional := np.modf(to_numbers(column, "y"))[0] != 0).any():
        raise InputError(
            f"Unknown label type: y is continuous (it has {quote(column[fractional][0])}), but a classifier "
            "needs classes. Use a regressor, or pass the classes as text."
        )
    codes, classes = pd.factorize(column, sort=True)
    return np.asarray(classes, dtype=column.dtype), codes.astype(np.int64, copy=False)


def to_known_target(y: Any, classes: Array | None, n_rows: int) -> Array:
    """The target of a fitted model: numbers, or positions among its classes, with −1 for any other label."""
    if classes is None:
        return to_numbers(y, "y", n_rows)
    given, codes = to_classes(y, n_rows)
    return np.asarray(pd.Index(classes).get_indexer(given)[codes])


def to_weights(sample_weight: Any, n_rows: int) -> Vector:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = to_numbers(sample_weight, "sample_weight", n_rows)
    if (weights < 0).any():
        raise InputError(f"Weights cannot be negative, but row {np.argmax(weights < 0) + 1} has one that is.")
    if not weights.any():
        raise InputError("Every weight is zero. At least one row needs a positive weight.")
    return weights


def _column(values: Any, name: str, n_rows: int | None) -> Array:
    if values is None:
        raise InputError(f"This estimator requires {name} to be passed, but the target {name} is None.")
    column = np.asarray(values)
    if column.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} holds complex numbers.")
    if column.ndim == 2 and column.shape[1] == 1:
        from sklearn.utils.validation import column_or_1d  # predicting must not load scikit-learn

        column = column_or_1d(column, warn=True)
    if column.ndim != 1:
        raise InputError(f"{name} should be a 1d array, one value for each row; its shape is {column.shape}.")
    if n_rows is not None and len(column) != n_rows:
        raise InputError(f"X has {plural(n_rows, 'row')}, but {name} has {len(column):,}.")
    if (gaps := pd.isna(column)).any():
        raise InputError(
            f"{name} has {plural(int(gaps.sum()), 'gap')} (NaN), the first in row {np.argmax(gaps) + 1}. "
            "Leave those rows out."
        )
    return column
