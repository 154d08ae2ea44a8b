"""The columns whose effects are differences between levels, and not slopes."""

from typing import NamedTuple

import numpy as np

from tenfold.assess._effects.population import Population
from tenfold.data.blueprint import CategoryCoding, ColumnBlueprint
from tenfold.data.formula.design import FormulaBlueprint
from tenfold.data.formula.factors import CategoryFactor, NumericFactor
from tenfold.data.table import Schema


class Levels(NamedTuple):
    """The value of the `reference`, and that of each other level by the name of its term."""

    reference: float
    others: dict[str, float]


def levels_of(population: Population, column: int) -> Levels | None:
    """For a category, a boolean, a number used in C(), or a number that is only ever 0 or 1.

    A category's values are codes of the levels that the model met.
    """
    schema, name = population.state.schema, population.rows.schema.names[column]
    if (at := schema.positions.get(name)) is None:
        return None
    if schema.kinds[at] != "boolean" and (factor := category_factor(population, at)) is not None:
        return _coded_levels(schema, at, factor)
    if schema.kinds[at] == "boolean" or _is_zero_or_one(population, column, at):
        return Levels(0.0, {name: 1.0})
    return None


def category_factor(population: Population, at: int) -> CategoryFactor | None:
    """How the model codes one of its columns as a category, if it does."""
    blueprint = population.response.blueprint
    if isinstance(blueprint, ColumnBlueprint):
        return next(
            (CategoryFactor(at, None, each) for each in blueprint.categories if each.column == at), None
        )
    assert isinstance(blueprint, FormulaBlueprint)
    found = [f for f in blueprint.factors if isinstance(f, CategoryFactor) and f.column == at and not f.part]
    return min(found, key=lambda factor: factor.coding.reference is None, default=None)


def _coded_levels(schema: Schema, at: int, factor: CategoryFactor) -> Levels:
    name, coding = schema.names[at], factor.coding
    known = np.arange(len(schema.levels[at])) if factor.values is None else factor.values
    values, slots = np.append(known, np.nan), coding.slots[:-1]  # the last value is a gap
    # Pooled levels share a slot, so any one of them stands for all.
    others = {
        f"{name}[{label}]": float(values[np.argmax(slots == k)]) for k, label in enumerate(coding.labels)
    }
    if coding.reference is not None:
        return Levels(float(values[coding.reference_code]), others)
    reference = list(others)[_usual_reference(coding, declared=name in schema.declared)]
    return Levels(others.pop(reference), others)


def _usual_reference(coding: CategoryCoding, *, declared: bool) -> int:
    """A model that keeps every level is given the reference that least squares would choose."""
    slots = coding.slots[:-2]  # without those of a gap and an unseen level
    real = slots[slots >= 0]
    return int(real[0 if declared else np.argmax(coding.shares[real])]) if len(real) else 0


def _is_zero_or_one(population: Population, column: int, at: int) -> bool:
    """The training mean must agree, so that a few rows with a dose of 1 do not make the dose a flag."""
    x, blueprint = population.rows.values[:, column], population.response.blueprint
    x = x[~np.isnan(x)]
    if population.rows.schema.kinds[column] != "number" or not len(x) or not np.isin(x, (0, 1)).all():
        return False
    if isinstance(blueprint, ColumnBlueprint):
        return bool(0 < blueprint.fills[at] < 1)
    assert isinstance(blueprint, FormulaBlueprint)
    factors = (each for each in blueprint.factors if isinstance(each, NumericFactor) and each.column == at)
    means = [each.fills[0] for each in factors if not (each.steps or each.program) and each.basis is None]
    return 0 < means[0] < 1 if means else bool(np.ptp(x) > 0)
