"""What a study predicts, and the columns that say how its rows relate."""

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Indices
from tenfold.data.columns import check_duration, convert_column, level_name
from tenfold.data.families import ResponseFamily
from tenfold.errors import InputError, plural, quote, quote_all
from tenfold.findings import notify
from tenfold.numerics.probabilities import Costs
from tenfold.store.records import record, require


@record("target")
class Target:
    """What a study predicts. `positive` is a position in `classes`, and `cost` is (miss, false alarm).

    If no value was negative, the target is `nonnegative`, and neither is any prediction or limit. A `duration`
    is predicted in days. `order` has the positions of the classes, if the user declared an order for them.
    """

    name: str
    classes: Array | None = None
    log: bool = False
    positive: int = 1
    cost: tuple[float, float] | None = None
    nonnegative: bool = False
    duration: bool | None = None  # files of format 1 do not say
    order: tuple[int, ...] | None = None
    family: ResponseFamily | None = None
    exposure: str | None = None

    def check(self) -> None:
        require(self.positive in (0, 1) and (self.classes is None or self.classes.ndim == 1), "valid classes")
        two = self.classes is not None and len(self.classes) == 2
        require(self.cost is None or (two and min(self.cost) > 0), "positive costs, of two classes")
        require(sorted(self.shown) == list(range(len(self.labels))), "each class once in their order")

    @property
    def shown(self) -> list[int]:
        """The positions of the classes, in the order in which a reader expects them."""
        return list(range(len(self.labels)) if self.order is None else self.order)

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    @property
    def costs(self) -> Costs | None:
        return None if self.cost is None else Costs(*self.cost, self.positive)

    @property
    def labels(self) -> list[str]:
        """The classes as text."""
        return [] if self.classes is None else [level_name(label) for label in self.classes.tolist()]

    def bounded(self, predictions: Array) -> Array:
        return np.maximum(predictions, 0) if self.nonnegative else predictions

    def encode(self, column: pd.Series, rows: Indices, *, new_classes: bool = False) -> Array:
        """A column without gaps, on the scale that models see. `rows` are its positions, for messages.

        With `new_classes`, a class that training lacked gets the position after the last. If most rows have
        one, the classes are surely spelt in another way, and they are refused all the same.
        """
        if self.classes is not None:
            found = convert_column(column, self.name, "category")
            known = {label: position for position, label in enumerate(self.labels)}
            used = found.values.astype(np.int64)
            codes = np.array([known.get(level, -1) for level in found.levels], dtype=np.int64)[used]
            if (codes < 0).any():
                new = [found.levels[code] for code in np.unique(used[codes < 0])]
                clash = (
                    f"The target {quote(self.name)} has {quote_all(new)}, but the classes in training were "
                    f"{quote_all(self.labels)}."
                )
                if not new_classes or np.mean(codes < 0) > 0.5:
                    raise InputError(f"{clash} Correct those rows or leave them out.")
                missed = plural(int((codes < 0).sum()), "row is", "rows are")
                notify("unseen_class", f"{clash} So {missed} scored as missed.", [self.name])
            return np.where(codes < 0, len(known), codes)
        if self.duration is not None:
            check_duration(column, self.name, trained=self.duration)
        values = numbers_of(column, self.name, rows, "A regression target")
        if self.family is not None:
            self.family.check_target(values, rows, quote(self.name))
        if self.log and (values <= 0).any():
            first = np.argmax(values <= 0)
            raise InputError(
                f"--log-target needs a positive target, but {quote(self.name)} is zero or negative in "
                f"{plural(int((values <= 0).sum()), 'row')}, the first being row {rows[first] + 1} "
                f"({values[first]:g}). Leave out --log-target, or those rows."
            )
        return np.log(values) if self.log else values


def numbers_of(column: pd.Series, name: str, rows: Indices, role: str) -> Array:
    """A column that must hold finite numbers."""
    found = convert_column(column, name)
    if found.kind == "date":
        raise InputError(f"{role} must hold numbers, but {quote(name)} holds dates.")
    values = found.values
    if found.kind == "category":
        values = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(dtype=np.float64)
    if not np.isfinite(values).all():
        first = np.argmin(np.isfinite(values))
        cell = column.iloc[first]
        what = "an infinite value" if np.isinf(values[first]) else "a gap" if pd.isna(cell) else quote(cell)
        raise InputError(
            f"{role} must hold finite numbers, but {quote(name)} has {what} in row {rows[first] + 1}. "
            "Correct the cell, or leave the row out."
        )
    return values


@record("roles")
class Roles:
    """The name of the column that serves each flag of the same name."""

    group: str | None = None
    time: str | None = None
    weights: str | None = None
    counts: str | None = None

    @property
    def columns(self) -> dict[str, str]:
        """The roles that a column serves."""
        return {flag: column for flag, column in vars(self).items() if column is not None}
