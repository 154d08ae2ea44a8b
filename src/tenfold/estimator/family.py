"""The sizes from which the cost of a model is judged. The clock never decides, so runs repeat."""

from dataclasses import dataclass

from tenfold.data.blueprint import MAX_LEVELS
from tenfold.data.sample import Sample
from tenfold.estimator.tuning import can_leave_rows_out

# Above this many rows, one validation part judges candidates well enough.
MAX_ROWS_FOR_FOLDS = 20_000


@dataclass(frozen=True)
class Shape:
    """`terms` is about the width of the numeric design, and `fits` how often each candidate is fitted."""

    rows: int
    columns: int
    numeric: int
    terms: int
    classes: int
    fits: int
    dependent: bool  # tuning needs folds, and cannot leave single rows out

    @classmethod
    def of(cls, sample: Sample, fits: int) -> "Shape":
        schema = sample.table.schema
        levels = sum(max(min(len(levels), MAX_LEVELS), 1) for levels in schema.levels)
        terms, numeric = levels + int(sample.table.has_gaps.sum()), len(schema) - len(schema.categories)
        return cls(
            len(sample),
            len(schema),
            numeric,
            terms,
            sample.n_classes,
            fits,
            not can_leave_rows_out("auto", sample),
        )

    @property
    def scores(self) -> int:
        """How many sets of coefficients a linear model has."""
        return max(self.classes - 1, 1)
