"""Checks of an estimator's parameters, with messages that name the parameter."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from tenfold.arrays import Vector
from tenfold.errors import InputError, quote_all


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def is_list(value: object) -> bool:
    """Whether a setting lists values to search."""
    return not isinstance(value, str) and np.iterable(value)


def as_list(value: Any) -> list[Any]:
    """The values that a setting lists, or else the setting alone."""
    return list(value) if is_list(value) else [value]


def check_choice(name: str, value: object, options: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {quote_all(options, most=20)}; got {value!r}.")
    return value


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more; got {value!r}.")
    return int(value)


def check_number(
    name: str, value: object, low: float = 0.0, high: float = math.inf, *, strict: bool = False
) -> float:
    """A finite number from `low` to `high`; with `strict`, the ends are excluded."""
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(number := float(value)):  # noqa: SIM102
        if low < number < high or (not strict and number in (low, high)):
            return number
    if high == math.inf:
        bounds = f"above {low:g}" if strict else f"of {low:g} or more"
    else:
        bounds = f"between {low:g} and {high:g}" + (", exclusive" if strict else "")
    raise InputError(f"{name} must be a number {bounds}; got {value!r}.")


def check_level(level: object) -> float:
    """The coverage of an interval."""
    return check_number("level", level, 0, 1, strict=True)


def check_grid(name: str, value: Any, high: float = math.inf, *, strict: bool = False) -> Vector:
    """A number or a list of numbers, as distinct values from the largest down."""
    if isinstance(value, str):
        raise InputError(f'{name} must be a number, a list of numbers or "auto"; got {value!r}.')
    values = [check_number(name, item, 0, high, strict=strict) for item in as_list(value)]
    if not values:
        raise InputError(f"{name} is an empty list. Give at least one value.")
    return np.unique(values)[::-1].copy()


def check_costs(name: str, value: Any) -> tuple[float, float]:
    """The costs of a miss and of a false alarm, from "5:1", (5, 1) or their ratio, 5."""
    parts = value.split(":") if isinstance(value, str) else value if is_list(value) else (value, 1)
    try:
        miss, false_alarm = map(float, parts)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} takes the cost of a miss and that of a false alarm, such as 5:1; got {value!r}."
        ) from None
    return check_number(name, miss, strict=True), check_number(name, false_alarm, strict=True)
