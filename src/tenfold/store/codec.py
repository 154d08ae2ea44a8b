"""Any record or estimator to and from a JSON tree and a list of arrays.

Decoding builds only classes that are already registered. It never imports, unpickles or evaluates.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array
from tenfold.errors import ModelFileError, quote, quote_all
from tenfold.store.records import CLASSES, TAGS, require, validate

# Booleans, integers, floats, dates and fixed-width text: dtypes whose bytes hold no pointers.
PLAIN_KINDS = "biufMU"


class Encoder:
    """Turns a value into JSON, and sets its arrays aside in `arrays`."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._positions: dict[int, int] = {}

    def encode(self, value: Any, place: str = "the model") -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray):
            return self._array(value, place)
        if type(value) in TAGS:
            return self._registered(value)
        if isinstance(value, tuple):
            return [self.encode(item, place) for item in value]
        if isinstance(value, list | range):
            return {"list": self.encode(tuple(value), place)}
        if isinstance(value, dict):
            return {"dict": self.encode(tuple(value.items()), place)}
        if isinstance(value, pd.Index):
            return self._array(value.to_numpy(), place)
        if isinstance(value, pd.Series | pd.DataFrame):  # a setting given by name, such as a prior
            kind = "series" if isinstance(value, pd.Series) else "frame"
            return {kind: self.encode((value.to_numpy(), *value.axes), place)}
        what = "a Python function" if inspect.isroutine(value) else f"a {type(value).__name__}"
        raise ModelFileError(
            f"This model cannot be saved: {place} is {what}. A model file holds only data and tenfold's "
            "own types, so that opening one never runs code. Use pickle if you trust the file's readers "
            "and writers, or replace that part."
        )

    def _array(self, array: Array, place: str) -> Any:
        if array.dtype.kind not in PLAIN_KINDS:
            return {"objects": self.encode(tuple(array.tolist()), place)}
        if id(array) not in self._positions:
            self._positions[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"array": self._positions[id(array)]}

    def _registered(self, value: Any) -> Any:
        cls: type = type(value)
        if is_dataclass(cls):
            validate(value)
        names, fitted = _parameters(cls), getattr(value, "_fitted", None)
        node = {
            "type": TAGS[cls],
            "fields": {name: self.encode(getattr(value, name), f"its {name}") for name in names},
        }
        return node if fitted is None else {**node, "fitted": self.encode(fitted)}


@cache
def _parameters(cls: Any) -> tuple[str, ...]:
    """A record's fields, or an estimator's parameters."""
    if is_dataclass(cls):
        return tuple(field.name for field in fields(cls))
    return tuple(inspect.signature(cls).parameters)


def decode(node: Any, array: Callable[[int], Array]) -> Any:
    """The value that `Encoder.encode` turned into `node`; `array` fetches an array by position."""
    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return tuple(decode(item, array) for item in node)
        case {"float": "nan" | "inf" | "-inf" as text}:
            return float(text)
        case {"array": int(position)}:
            return array(position)
        case {"objects": list(items)}:
            return np.array(decode(items, array), dtype=object)
        case {"list": list(items)}:
            return list(decode(items, array))
        case {"dict": list(pairs)}:
            return dict(decode(pairs, array))
        case {"series": [_, _] as parts}:
            return pd.Series(*decode(parts, array))
        case {"frame": [_, _, _] as parts}:
            return pd.DataFrame(*decode(parts, array))
        case {"type": str(tag), "fields": dict(members)}:
            require(tag in CLASSES, f"a known type, not {quote(tag)} (a newer tenfold may know it)")
            unknown = sorted(members.keys() - _parameters(CLASSES[tag]))
            require(not unknown, f"no {quote_all(unknown)} in {quote(tag)} (a newer tenfold may know it)")
            value = CLASSES[tag](**{name: decode(member, array) for name, member in members.items()})
            if is_dataclass(value):
                validate(value)
            elif "fitted" in node:
                value._restore(decode(node["fitted"], array))
            return value
    raise ModelFileError("expected a known kind of value")
