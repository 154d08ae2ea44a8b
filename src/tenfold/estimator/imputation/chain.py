"""Chained equations that are compatible with the model (Bartlett, Seaman, White and Carpenter, 2015).

A gap in x should be drawn from p(x | other columns, y), which is in proportion to
p(x | other columns) × p(y | x, other columns). So candidates come from the first factor, and one is chosen with a
chance in proportion to the second. That is a likelihood on the model's own design, so its curves and interactions
hold among the imputed rows too. The present value is always a candidate, which makes the step valid for any number.
"""

import math
from dataclasses import replace

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, Vector, row_blocks
from tenfold.data.blueprint import Blueprint, ColumnBlueprint
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.estimator.imputation.columns import GappedColumn, Predictors
from tenfold.estimator.imputation.regression import DrawnRegression
from tenfold.runtime.parallel import checkpoint

_LEAST_CANDIDATES, _MOST_CANDIDATES = 8, 128
# Cycles before the first imputation, as a multiple of those between two.
_WARM_UP = 6


def with_values(table: Table, rows: Indices | slice, values: Matrix) -> Table:
    """Some rows of a table, with other values. A date that was a gap takes the offset of its zone."""
    own = table.take(rows)
    bare = Table(values, table.schema)
    offsets = {}
    for name, known in own.offsets.items():
        column = table.schema.names.index(name)
        usual = bare.offsets_of(column) if table.has_gaps[column] else None
        offsets[name] = known if usual is None else np.where(np.isnan(own.values[:, column]), usual, known)
    return replace(own, values=values, offsets=offsets)


class TargetModel:
    """p(y | columns), on the design of the model that is being fitted."""

    def __init__(self, start: Sample, blueprint: Blueprint, noise: str, groups: Indices | None) -> None:
        self.blueprint, self.weights = blueprint, start.weights / start.weights.mean()
        design = blueprint.apply(start.table)
        self.center, deviation = design.mean(axis=0), design.std(axis=0)
        self.scale = np.where(blueprint.indicator | (deviation == 0), 1.0, deviation)
        self.y: Array = start.y
        self.offset = np.zeros((len(start), 1))
        if noise in ("normal", "heavy"):
            self.y = (start.y - start.y.mean()) / (start.y.std() or 1.0)
        elif noise != "classes":
            exposure = np.ones(len(start)) if start.table.exposure is None else start.table.exposure
            self.offset[:, 0] = np.log(exposure * start.y.sum() / exposure.sum())
        self.model = DrawnRegression(noise, len(blueprint) + 1, max(start.n_classes - 1, 1), groups)

    def draw(self, table: Table, rng: np.random.Generator) -> None:
        design = np.column_stack(
            [np.ones(len(table)), (self.blueprint.apply(table) - self.center) / self.scale]
        )
        self.model.draw(design, self.y, self.weights, self.offset, rng)

    def log_density(self, table: Table, rows: Indices) -> Vector:
        """Of the target of these `rows`, if their columns were those of `table`."""
        model = self.model
        slopes = model.coefficients[1:] / self.scale[:, None]
        scores = self.blueprint.apply(table) @ slopes + (model.coefficients[0] - self.center @ slopes)
        scores += self.offset[rows] + model.group_effects(rows)
        return model.log_density(self.y[rows], scores, self.weights[rows])


class Chain:
    """A table whose gaps are drawn again in each cycle. `start` is `sample` with any values in its gaps."""

    def __init__(
        self, sample: Sample, start: Sample, blueprint: Blueprint, noise: str, rng: np.random.Generator
    ) -> None:
        self.table, self.values, self.rng = sample.table, start.table.values.copy(), rng
        groups = _shared_groups(sample)
        self.target, self.predictors = TargetModel(start, blueprint, noise, groups), Predictors(start)
        self.columns: list[GappedColumn] = []
        for at in np.flatnonzero(self.table.has_gaps).tolist():
            is_linear = isinstance(blueprint, ColumnBlueprint)
            column = GappedColumn(at, sample, groups, self.predictors, is_linear=is_linear)
            # A column that describes the group takes the value that any of the group's rows has.
            by_unit = np.where(np.isnan(column.known), self.values[column.leaders, at], column.known)
            self._write(at, np.arange(len(sample)), by_unit[column.units])
            if len(column.rows) and len(column.observed) > 1:
                self.columns.append(column)
        self.n_candidates = dict.fromkeys(self.columns, _LEAST_CANDIDATES)

    def imputations(self, count: int) -> list[Vector]:
        """The values of the gaps, row by row, in each of `count` imputations."""
        gaps = np.isnan(self.table.values)
        # A cycle keeps about the missing share of the last one's parameters. Under a tenth should be left.
        share = float(np.clip(gaps.mean(axis=0).max(), 0.2, 0.9))
        spacing = math.ceil(math.log(0.1) / math.log(share))
        drawn = []
        for index in range(count):
            for _ in range(spacing if index else _WARM_UP * spacing):
                self._cycle()
            drawn.append(self.values[gaps])
        return drawn

    def _cycle(self) -> None:
        self.target.draw(with_values(self.table, slice(None), self.values), self.rng)
        for column in self.columns:
            checkpoint()
            self._redraw(column)

    def _redraw(self, column: GappedColumn) -> None:
        values, count = self.values[:, column.column], self.n_candidates[column]
        fresh = column.candidates(values, self.predictors, count, self.rng)
        candidates = np.vstack([values[column.leaders[column.lacking]], fresh])
        logs = self._log_likelihoods(column, candidates)
        # With Gumbel noise, the largest is chosen with a chance in proportion to its likelihood.
        picks = np.argmax(logs + self.rng.gumbel(size=logs.shape), axis=0)
        self._write(column.column, column.rows, candidates[picks, np.arange(len(picks))][column.places])
        # If the target pins the value down, few candidates come near it, and more are needed.
        if np.mean(picks == 0) > 0.3 and len(picks) >= 10:
            self.n_candidates[column] = min(2 * count, _MOST_CANDIDATES)
        elif np.mean(picks == 0) < 0.1:
            self.n_candidates[column] = max(count // 2, _LEAST_CANDIDATES)

    def _log_likelihoods(self, column: GappedColumn, candidates: Matrix) -> Matrix:
        """Of each unit's targets under each of its candidates."""
        count, n_units = candidates.shape
        logs = np.zeros(count * n_units)
        for part in row_blocks(len(column.rows), count * (len(self.target.blueprint) + 1), cells=1 << 21):
            rows, places = np.tile(column.rows[part], count), column.places[part]
            values = self.values[rows]
            values[:, column.column] = candidates[:, places].ravel()
            densities = self.target.log_density(with_values(self.table, rows, values), rows)
            slots = n_units * np.arange(count)[:, None] + places
            logs += np.bincount(slots.ravel(), densities, len(logs))
        return logs.reshape(count, n_units)

    def _write(self, column: int, rows: Indices, values: Vector) -> None:
        self.values[rows, column] = values
        self.predictors.update(column, rows, values)


def _shared_groups(sample: Sample) -> Indices | None:
    """The groups, numbered from 0, unless nearly every row is a group of its own."""
    if sample.groups is None:
        return None
    groups = np.unique(sample.groups, return_inverse=True)[1]
    return groups if len(sample) >= 1.5 * (groups.max() + 1) else None
