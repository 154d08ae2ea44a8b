"""From an estimator's settings to the ways of growing that it tries."""

import math
from collections.abc import Mapping, Set, Sized
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Indices
from tenfold.data.sample import Sample
from tenfold.data.table import Schema
from tenfold.errors import InputError, quote, suggestion
from tenfold.interface.settings import check_choice, check_count, check_number, is_auto, is_list
from tenfold.models.boosting.booster import Growth
from tenfold.models.trees.growing import columns_to_try
from tenfold.predictors.trees.split_lists import MAX_DEPTH, MAX_LEAVES

GROWTHS = ("auto", "symmetric", "best_first")
_MOST_BINS = 255
# Fewer rows cannot fill a best-first tree's leaves, and more are seldom served best by shallow trees.
_FEWEST_FOR_BEST_FIRST, _MOST_FOR_SHALLOW = 2000, 10_000
_MOST_DRAWN = 100  # columns for each split of a search, which bounds its cost on a wide table
_DEEP, _SHALLOW, _LEAVES = 6, 4, 31
# Past this many rows, best-first trees are much the quicker, since each split reads only its own rows.
_MOST_FOR_SYMMETRIC = 200_000


def growths_to_try(model: Any, sample: Sample) -> list[Growth]:
    """Every setting is checked here, before any work. A list of one needs no choice."""
    searched, n_rows = is_auto(model.n_estimators), len(sample)
    growth = check_choice("growth", model.growth, GROWTHS)
    depth, leaves = (
        _optional("max_depth", model.max_depth, 1),
        _optional("max_leaf_nodes", model.max_leaf_nodes, 2),
    )
    if leaves is not None and leaves > MAX_LEAVES:
        raise InputError(f"max_leaf_nodes must be at most {MAX_LEAVES:,}; got {leaves:,}.")
    if growth == "symmetric" and depth is not None and depth > MAX_DEPTH:
        raise InputError(
            f'A symmetric tree has a max_depth of at most {MAX_DEPTH}; got {depth}. Set growth="best_first".'
        )
    depths = [_DEEP, _SHALLOW] if searched and n_rows <= _MOST_FOR_SHALLOW else [_DEEP]
    if depth is not None or leaves is not None:
        depths = [min(depth or MAX_DEPTH, MAX_DEPTH, int(math.log2(leaves or MAX_LEAVES)))]
    symmetric = [Growth(True, 0.0, each, 1 << each, min_leaf=1) for each in depths]
    deepest = min(depth or MAX_LEAVES, MAX_LEAVES)
    best_first = [Growth(False, 0.0, deepest, leaves or _LEAVES, min_leaf=10 if searched else 20)]
    if growth != "auto":
        tried = symmetric if growth == "symmetric" else best_first
    elif (
        leaves is not None
        or (depth or 0) > MAX_DEPTH
        or n_rows > (_MOST_FOR_SYMMETRIC if searched else _MOST_FOR_SHALLOW)
    ):
        tried = best_first
    else:
        tried = symmetric + best_first * (searched and n_rows >= _FEWEST_FOR_BEST_FIRST)
    return [_with_settings(_randomised(each, sample) if searched else each, model, sample) for each in tried]


def _randomised(growth: Growth, sample: Sample) -> Growth:
    """Randomness makes trees differ, which a long search of small steps gains from. Fewer bins suit fewer rows."""
    bins = (
        _MOST_BINS if len(sample) > _MOST_FOR_SHALLOW else 63 if len(sample) < _FEWEST_FOR_BEST_FIRST else 127
    )
    share = min(0.4, _MOST_DRAWN / len(sample.table.schema))
    l2 = max(float(sample.weights.mean()), 1)  # one typical row
    return replace(
        growth, subsample=0.8, max_features=share, l2=l2, noise=float(growth.symmetric), max_bins=bins
    )


def _with_settings(growth: Growth, model: Any, sample: Sample) -> Growth:
    given: dict[str, Any] = {}
    if not is_auto(model.learning_rate):
        given["rate"] = _share("learning_rate", model.learning_rate)
    if not is_auto(model.min_samples_leaf):
        given["min_leaf"] = check_count("min_samples_leaf", model.min_samples_leaf)
    if not is_auto(model.subsample):
        given["subsample"] = _share("subsample", model.subsample)
    if not is_auto(model.max_features):
        given["max_features"] = _share_of_columns(model.max_features, len(sample.table.schema))
    if not is_auto(model.l2_regularization):
        given["l2"] = check_number("l2_regularization", model.l2_regularization)
    elif not growth.l2:
        given["l2"] = 1.0
    if not is_auto(model.max_bins):
        given["max_bins"] = check_count("max_bins", model.max_bins, 2)
        if given["max_bins"] > _MOST_BINS:
            raise InputError(f"max_bins must be at most {_MOST_BINS}; got {model.max_bins!r}.")
    return replace(growth, **given)


def _optional(name: str, value: object, least: int) -> int | None:
    return None if value is None or is_auto(value) else check_count(name, value, least)


def _share(name: str, value: object) -> float:
    try:
        if (share := check_number(name, value, 0, 1)) > 0:
            return share
    except InputError:
        pass
    raise InputError(f'{name} must be "auto", or a number above 0 and at most 1; got {value!r}.')


def _share_of_columns(value: object, n_columns: int) -> float:
    """As in a forest: a count, a share, "sqrt", "log2" or None."""
    return (
        columns_to_try(value, n_columns) / n_columns
        if value is None or isinstance(value, str | Integral)
        else _share("max_features", value)
    )


def monotonic_signs(constraints: Any, sample: Sample) -> Indices:
    """1, −1 or 0 for each column, from a dict or a Series by name, or a list."""
    schema, signs = sample.table.schema, np.zeros(len(sample.table.schema), dtype=np.int64)
    if constraints is None:
        return signs
    for column, sign in _by_position(constraints, schema).items():
        name = quote(schema.names[column])
        if isinstance(sign, bool | str) or not np.isscalar(sign) or sign not in (-1, 0, 1):
            raise InputError(f"monotonic_cst takes 1 (rising), -1 (falling) or 0; got {sign!r} for {name}.")
        if sign and column in schema.categories:
            raise InputError(
                f"monotonic_cst names {name}, a category, whose levels have no order. Give it as numbers."
            )
        signs[column] = sign
    if signs.any() and sample.n_classes > 2:
        raise InputError(
            f"monotonic_cst needs a number or two classes, but y has {sample.n_classes} classes."
        )
    return signs


def _by_position(constraints: Any, schema: Schema) -> dict[int, Any]:
    if isinstance(constraints, pd.Series) and not pd.api.types.is_integer_dtype(constraints.index):
        constraints = constraints.to_dict()
    if not isinstance(constraints, Mapping):
        ordered = is_list(constraints) and isinstance(constraints, Sized) and not isinstance(constraints, Set)
        if not ordered or len(constraints) != len(schema):
            raise InputError(
                f"monotonic_cst must be a dict by column name, or a list with a sign for each of the {len(schema):,} "
                f"columns; got {constraints!r}."
            )
        return dict(enumerate(constraints))
    positions = {name: column for column, name in enumerate(schema.names)}
    if not schema.named:
        positions |= {str(column): column for column in range(len(schema))}
    for name in map(str, constraints):
        if name not in positions:
            raise InputError(
                f"monotonic_cst names {quote(name)}, which is no column. {suggestion(name, schema.names)}"
            )
    return {positions[str(name)]: sign for name, sign in constraints.items()}
