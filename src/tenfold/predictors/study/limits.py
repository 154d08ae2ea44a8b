"""What sets the limits of a study's predictions, and turns a logarithm into a mean."""

import numpy as np
from scipy import special

from tenfold.arrays import Indices, Mask, Vector
from tenfold.data.table import Schema, Table
from tenfold.findings import collecting, notify
from tenfold.predictors.base import Predictor
from tenfold.store.records import record, require

# The level at which the report and `evaluate` check the limits.
CHECKED_LEVEL = 0.9


@record("residual_spread")
class ResidualSpread:
    """`ratios` are the sorted residuals over their predicted sizes, and `ranks` their cumulative shares.

    Where the rows were dependent, they tell as much of the spread as `degrees` + 1 independent ones would.
    """

    forest: Predictor
    floor: float
    centres: Vector
    corrections: Vector
    ratios: Vector
    ranks: Vector
    degrees: float | None = None

    def check(self) -> None:
        require(self.forest.fitted.classes is None, "a forest of residual sizes")
        require(len(self.ratios) == len(self.ranks) > 0, "a rank for each residual")
        require(len(self.centres) == len(self.corrections) > 0, "a correction for each band")
        require(self.degrees is None or self.degrees > 0, "positive degrees of freedom")

    def check_schema(self, schema: Schema) -> None:
        kinds = (*schema.kinds, "number")
        require(self.forest.fitted.schema.kinds == kinds, "residual sizes of the same columns")

    def sizes(self, table: Table, predictions: Vector) -> Vector:
        """The typical size of each row's residual."""
        sizes = typical_sizes(self.forest, with_prediction(table, predictions), self.floor)
        return sizes * np.interp(predictions, self.centres, self.corrections)

    def ends(self, level: float) -> Vector:
        """The limits of a residual of size 1. They never leave out the prediction itself."""
        count, upper = len(self.ratios), (1 + level) / 2
        ends = np.interp([(1 - level) / 2, upper], self.ranks, self.ratios)
        # What the residuals' quantiles reach, and what is needed, were the residuals normal. The two differ
        # if the level lies past the last residual, or if dependent rows leave their deviation uncertain.
        reached = special.ndtri(min(upper, max(count, 2) / (max(count, 2) + 1)))
        if upper > count / (count + 1):
            message = (
                f"{count:,} held-out rows show the errors only up to a level of {(count - 1) / (count + 1):.3f}, "
                f"so limits at {level:g} assume normal tails."
            )
            notify("level", message)
            ends *= special.stdtrit(self.degrees or max(count - 1, 1), upper) / reached
        elif self.degrees is not None:
            ends *= special.stdtrit(self.degrees, upper) / reached
        return np.array([min(ends[0], 0), max(ends[1], 0)])

    def covers(self, residuals: Vector, sizes: Vector) -> Mask:
        """Whether each residual lies within its limits at `CHECKED_LEVEL`."""
        with collecting():
            lower, upper = np.outer(self.ends(CHECKED_LEVEL), sizes)
        return np.asarray((lower <= residuals) & (residuals <= upper))


def typical_sizes(forest: Predictor, table: Table, floor: float) -> Vector:
    return np.maximum(forest.predict_rows(table), floor)


def with_prediction(table: Table, predictions: Vector) -> Table:
    """The table with one more column. Names are positions, so none can clash with it."""
    schema = table.schema
    names = tuple(map(str, range(len(schema) + 1)))
    wider = Schema(names, (*schema.kinds, "number"), (*schema.levels, ()))
    return Table(np.column_stack([table.values, predictions]), wider)


@record("horizon")
class Horizon:
    """The model's `column` of times ended at `latest`, and was tested `reach` ahead of that.

    With each further `reach`, the variance of the errors grows by the share `growth`. `optional` says that
    the user did not ask for the column as a feature, and so may not supply it.
    """

    column: int
    latest: float
    reach: float
    growth: float
    optional: bool

    def check(self) -> None:
        require(self.column >= 0 and self.reach > 0 and self.growth >= 0, "a horizon that lies ahead")

    def widening(self, times: Vector) -> Vector:
        """How much larger each row's error is than those of the held-out rows, which lay half a reach ahead."""
        ahead = np.nan_to_num(times - self.latest) / self.reach
        return np.asarray(np.sqrt(1 + self.growth * np.maximum(ahead - 0.5, 0)))


@record("smearing_bands")
class Bands:
    """`edges` part the predicted sizes of residuals, and `relative` is each band's factor over that of all rows."""

    edges: Vector
    relative: Vector

    def check(self) -> None:
        require(len(self.relative) == len(self.edges) + 1, "a factor for each band")

    def of(self, sizes: Vector) -> Indices:
        return np.searchsorted(self.edges, sizes)
