"""A column with gaps, and the values that the other columns suggest for them. The target plays no part here."""

import numpy as np

from tenfold.arrays import Indices, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.estimator.imputation.regression import DrawnRegression, chances_of, discriminant_chances

# These bound the cost: the predictors of one column, the indicators of one category, and the parameters of a
# multinomial regression.
_MOST_PREDICTORS, _MOST_INDICATORS, _MOST_PARAMETERS = 60, 50, 200
_ROWS_PER_PREDICTOR = 4
# A residual comes from one of the rows with the nearest predicted means: this share of them, or this many.
_DONOR_SHARE, _LEAST_DONORS = 0.25, 50
# The share of a residual's variance that is normal noise, so that draws can reach past the donors' range.
_SMOOTHING = 0.1
_FEW_VALUES = 20


class Predictors:
    """Every column as standardised numbers or indicators, then the log of any weights and exposure."""

    def __init__(self, sample: Sample) -> None:
        table = sample.table
        extras = [np.log(each) for each in (sample.weights, table.exposure) if each is not None]
        columns = [*table.values.T, *(each for each in extras if np.ptp(each) > 0)]
        self.scales = [(each.mean(), each.std() or 1.0) for each in columns]
        # The commonest level is the reference, and the rarest get no indicator.
        self.levels = {
            column: np.argsort(-np.bincount(table.codes(column)), kind="stable")[1 : _MOST_INDICATORS + 1]
            for column in table.schema.categories
        }
        blocks = [self._coded(column, values) for column, values in enumerate(columns)]
        self.sources = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        self.values = np.asfortranarray(np.hstack(blocks))

    def _coded(self, column: int, values: Vector) -> Matrix:
        if column in self.levels:
            return np.asarray(values[:, None] == self.levels[column], dtype=np.float64)
        mean, deviation = self.scales[column]
        return np.asarray((values[:, None] - mean) / deviation)

    def update(self, column: int, rows: Indices, values: Vector) -> None:
        self.values[rows[:, None], np.flatnonzero(self.sources == column)] = self._coded(column, values)

    def best_for(self, column: int, seen: Indices, most: int) -> Indices:
        """The other columns' predictors or, if they are too many, those most correlated with this column."""
        others, own = np.flatnonzero(self.sources != column), self.sources == column
        if len(others) <= most:
            return others
        centred = self.values[seen] - self.values[seen].mean(axis=0)
        centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
        strength = np.square(centred[:, own].T @ centred).sum(axis=0)[others]
        return np.sort(others[np.argsort(-strength, kind="stable")[:most]])


class GappedColumn:
    """The model of one column given the others.

    A value is drawn for each unit. A unit is a row or, if the column never varies within a group, a group. `rows`
    are those of the units that lack a value, and `places` gives each one's position among those units.
    """

    def __init__(
        self, column: int, sample: Sample, groups: Indices | None, predictors: Predictors, *, is_linear: bool
    ) -> None:
        """`sample` still has its gaps. A column `is_linear` if the design holds it just as it is."""
        values, kind = sample.table.values[:, column], sample.table.schema.kinds[column]
        seen = np.flatnonzero(~np.isnan(values))
        self.column, self.observed = column, np.unique(values[seen])
        self.by_group = groups is not None and _is_constant_within(values[seen], groups[seen])
        self.units = groups if groups is not None and self.by_group else np.arange(len(values))
        self.leaders = np.unique(self.units, return_index=True)[1]
        self.known = np.full(len(self.leaders), np.nan)
        self.known[self.units[seen]] = values[seen]
        self.lacking = np.flatnonzero(np.isnan(self.known))
        self.rows = np.flatnonzero(np.isnan(self.known[self.units]))
        self.places = np.searchsorted(self.lacking, self.units[self.rows])

        self.is_discrete = kind == "category" or len(self.observed) <= 2
        self.takes_any_value = is_linear and not self.is_discrete and len(self.observed) > _FEW_VALUES
        most = min(_MOST_PREDICTORS, (len(self.known) - len(self.lacking)) // _ROWS_PER_PREDICTOR)
        self.chosen = predictors.best_for(column, seen, most)
        self.n_scores = len(self.observed) - 1 if self.is_discrete else 1
        noise, width = "classes" if self.is_discrete else "normal", len(self.chosen) + 1
        self.model = DrawnRegression(noise, width, self.n_scores, None if self.by_group else groups)

    def candidates(
        self, values: Vector, predictors: Predictors, count: int, rng: np.random.Generator
    ) -> Matrix:
        """`count` draws for each unit that lacks a value, from a model of the column's completed `values`."""
        design = np.column_stack([np.ones(len(values)), predictors.values[:, self.chosen]])
        if self.by_group:
            sums = np.column_stack([np.bincount(self.units, each) for each in design.T])
            design, values = sums / sums[:, :1], values[self.leaders]
        if self.is_discrete:
            return self._levels(design, np.searchsorted(self.observed, values), count, rng)
        mean, deviation = predictors.scales[self.column]
        drawn = mean + deviation * self._numbers(design, (values - mean) / deviation, count, rng)
        if self.takes_any_value:
            return np.asarray(drawn)
        # The nearest observed value keeps log(x) and C(x) defined, and whole numbers whole.
        midpoints = (self.observed[1:] + self.observed[:-1]) / 2
        return np.asarray(self.observed[np.searchsorted(midpoints, drawn)])

    def _levels(self, design: Matrix, codes: Indices, count: int, rng: np.random.Generator) -> Matrix:
        if self.n_scores * design.shape[1] > _MOST_PARAMETERS:
            chances = discriminant_chances(
                design - design.mean(axis=0), codes, len(self.observed), self.lacking, rng
            )
        else:
            self.model.draw(design, codes, np.ones(len(codes)), 0.0, rng)
            scores = design[self.lacking] @ self.model.coefficients
            chances = chances_of(scores + self.model.group_effects(self.lacking))
        bounds = np.cumsum(chances, axis=1)[:, :-1]
        picks = [(bounds < each[:, None]).sum(axis=1) for each in rng.random((count, len(bounds)))]
        return np.asarray(self.observed[np.array(picks)])

    def _numbers(self, design: Matrix, x: Vector, count: int, rng: np.random.Generator) -> Matrix:
        """A predicted mean plus the residual of a unit with a like mean, which keeps skew and uneven spread."""
        model, n_units = self.model, len(x)
        model.draw(design, x, np.ones(n_units), 0.0, rng)
        means = (design @ model.coefficients + model.group_effects())[:, 0]
        residuals = x - means
        residuals -= residuals.mean()
        residuals *= np.sqrt(model.dispersion) / max(residuals.std(), 1e-12)
        order = np.lexsort((rng.random(n_units), means))  # ties fall in random order
        ranks = np.argsort(order)[self.lacking]
        width = min(n_units, max(_LEAST_DONORS, int(_DONOR_SHARE * n_units)))
        first = np.clip(ranks - width // 2, 0, n_units - width)
        donors = order[first + rng.integers(width, size=(count, len(first)))]
        blur = np.sqrt(_SMOOTHING * model.dispersion) * rng.standard_normal(donors.shape)
        return np.asarray(means[self.lacking] + np.sqrt(1 - _SMOOTHING) * residuals[donors] + blur)


def _is_constant_within(values: Vector, groups: Indices) -> bool:
    """Whether each group has one value, and enough groups repeat it to rule out chance."""
    present, first, own = np.unique(groups, return_index=True, return_inverse=True)
    return len(values) >= 1.5 * len(present) and np.array_equal(values, values[first][own])
