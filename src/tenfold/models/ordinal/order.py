"""Which class is the lowest, and which comes next."""

from collections import Counter
from collections.abc import Set
from typing import Any

import numpy as np

from tenfold.arrays import Array, Indices
from tenfold.data.columns import level_name
from tenfold.errors import InputError, quote_all
from tenfold.findings import notify
from tenfold.interface.settings import is_list


def are_numbers(classes: Array) -> bool:
    """If so, sorting has already put them in order."""
    return classes.dtype.kind in "biuf"


def class_order(classes: Array, setting: Any, declared: tuple[Any, ...] | None) -> Indices:
    """The positions of the sorted `classes`, from the lowest: by the setting, or else by y's type, or by size."""
    labels = [level_name(each) for each in classes.tolist()]
    if setting is not None and (not is_list(setting) or isinstance(setting, Set)):
        raise InputError(f"order must be a list of the classes, from the lowest; got {setting!r}.")
    listed = declared if setting is None else setting
    if listed is None:
        if not are_numbers(classes):
            raise InputError(
                f"The classes {quote_all(labels)} are text, and have no order. List them from the lowest in "
                "order=[...], or pass y as an ordered Categorical."
            )
        return np.arange(len(classes))
    named = [level_name(each) for each in listed]
    absent = [each for each in named if each not in labels]
    if omitted := [label for label in labels if label not in named]:
        hint = f" It has {quote_all(absent)}, which no row has." if absent else ""
        raise InputError(
            f"order omits the class {quote_all(omitted)}.{hint} List every class, from the lowest."
        )
    if repeated := [name for name, count in Counter(named).items() if count > 1]:
        raise InputError(f"order has {quote_all(repeated)} more than once.")
    if absent:
        message = f"No row of this fit has the class {quote_all(absent)}, so it is left out of the order."
        notify("absent_class", message)
    return np.array([labels.index(each) for each in named if each in labels], dtype=np.int64)
