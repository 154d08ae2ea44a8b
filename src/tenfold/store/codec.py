"""Any record or estimator to and from a JSON tree and a list of arrays.

Decoding builds only the classes in the table of tags, and never unpickles or evaluates. An estimator is
decoded as its `Recipe`, so that a model which only predicts never imports the code that fits.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array
from tenfold.errors import ModelFileError, quote, quote_all
from tenfold.store.records import TAGS, class_of, validate
from tenfold.store.tags import ESTIMATOR_TAGS, HOMES

# Booleans, integers, floats, dates and fixed-width text: dtypes whose bytes hold no pointers.
PLAIN_KINDS = "biufMU"


@dataclass(frozen=True, eq=False)
class Recipe:
    """An estimator or splitter that is not built yet: its class, or that class's tag, and its settings."""

    kind: type | str
    settings: dict[str, Any]

    def build(self) -> Any:
        cls = class_of(self.kind) if isinstance(self.kind, str) else self.kind
        return _construct(cls, {name: _built(value) for name, value in self.settings.items()})


def _built(setting: Any) -> Any:
    """A setting may hold further estimators, as those of bagging do."""
    if isinstance(setting, dict):
        return {name: _built(value) for name, value in setting.items()}
    return setting.build() if isinstance(setting, Recipe) else setting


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
        if isinstance(value, Recipe):
            return self._recipe(value, place)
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
        raise _refusal(place, what)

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
        return self._node(TAGS[cls], {name: getattr(value, name) for name in _parameters(cls)})

    def _recipe(self, recipe: Recipe, place: str) -> Any:
        if isinstance(recipe.kind, type) and recipe.kind not in TAGS:
            foreign = recipe.settings.get("estimator")
            raise _refusal(place, f"a {(recipe.kind if foreign is None else type(foreign)).__name__}")
        node = self._node(recipe.kind if isinstance(recipe.kind, str) else TAGS[recipe.kind], recipe.settings)
        return {**node, "fitted": self.encode(recipe.fitted)} if hasattr(recipe, "fitted") else node

    def _node(self, tag: str, members: dict[str, Any]) -> dict[str, Any]:
        encoded = {name: self.encode(each, f"its {name}") for name, each in members.items()}
        return {"type": tag, "fields": encoded}


def _refusal(place: str, what: str) -> ModelFileError:
    return ModelFileError(
        f"This model cannot be saved: {place} is {what}. A model file holds only data and tenfold's "
        "own types, so that opening one never runs code. Use pickle if you trust the file's readers "
        "and writers, or replace that part."
    )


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
            values = {name: decode(member, array) for name, member in members.items()}
            if "fitted" in node:
                return class_of("predictor").checked(tag, values, decode(node["fitted"], array))
            only_fits = tag in ESTIMATOR_TAGS or (tag in HOMES and tag.startswith("splitter."))
            return Recipe(tag, values) if only_fits else _construct(class_of(tag), values)
    raise ModelFileError("expected a known kind of value")


def _construct(cls: Any, values: dict[str, Any]) -> Any:
    if unknown := sorted(values.keys() - _parameters(cls)):
        raise ModelFileError(
            f"expected no {quote_all(unknown)} in {quote(TAGS[cls])} (a newer tenfold may know it)"
        )
    value = cls(**values)
    if is_dataclass(value):
        validate(value)
    return value
