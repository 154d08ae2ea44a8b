"""Targets that cannot be negative: counts, and amounts. Each family says how the variance grows with the mean."""

from typing import Literal, get_args

import numpy as np
from scipy import special

from tenfold.arrays import Array, Indices, Vector
from tenfold.errors import InputError, plural, quote
from tenfold.store.records import record, require

FamilyName = Literal["poisson", "quasi_poisson", "negative_binomial", "gamma"]
FAMILY_NAMES: tuple[FamilyName, ...] = get_args(FamilyName)


@record("response_family")
class ResponseFamily:
    """A negative binomial has the variance μ + μ² / `theta`, and is Poisson's as that grows."""

    name: FamilyName
    theta: float = np.inf

    def check(self) -> None:
        require(self.theta > 0, "a positive theta")

    def variance(self, mean: Array) -> Array:
        """But for a constant factor."""
        return np.asarray(np.square(mean) if self.name == "gamma" else mean + np.square(mean) / self.theta)

    def deviances(self, y: Array, mean: Array) -> Array:
        """Twice each row's log likelihood under a perfect fit, less that under this mean."""
        mean = np.maximum(mean, 1e-150)
        if self.name == "gamma":
            return np.asarray(2 * (y / mean - 1 - np.log(y / mean)))
        rest = (
            y - mean
            if np.isinf(self.theta)
            else (y + self.theta) * (np.log1p(y / self.theta) - np.log1p(mean / self.theta))
        )
        return np.asarray(2 * np.maximum(special.xlogy(y, y / mean) - rest, 0))

    def check_target(self, y: Vector, rows: Indices, target: str) -> None:
        """`rows` are the positions of y in the user's table, and `target` is what the message calls it."""
        wrong = y <= 0 if self.name == "gamma" else y < 0
        if wrong.any():
            first, (need, found) = (
                np.argmax(wrong),
                ("above 0", "0 or negative") if self.name == "gamma" else ("of 0 or more", "negative"),
            )
            raise InputError(
                f"The family {quote(self.name)} needs a target {need}, but {target} is {found} in "
                f"{plural(int(wrong.sum()), 'row')}, the first being row {rows[first] + 1} ({y[first]:g})."
            )


def check_exposure(values: Vector, name: str, rows: Indices | None = None) -> None:
    """`rows` are the positions of the values in the user's table."""
    if (wrong := ~(values > 0)).any():
        first = int(np.argmax(wrong))
        found = (
            "missing"
            if np.isnan(values[first])
            else "zero"
            if values[first] == 0
            else f"negative ({values[first]:g})"
        )
        row = first if rows is None else rows[first]
        raise InputError(
            f"An exposure must be above 0, but {quote(name)} is {found} in row {row + 1}. "
            f"Correct or leave out the {plural(int(wrong.sum()), 'row')} like that."
        )
