"""The sizes from which the cost of a model is judged. The clock never decides, so runs repeat."""

from dataclasses import dataclass

from tenfold.data.blueprint import MAX_LEVELS
from tenfold.data.sample import Sample

# Above this many rows, one validation part judges candidates well enough.
MAX_ROWS_FOR_FOLDS = 20_000


@dataclass(frozen=True)
class Shape:
    """`terms` is about the width of the numeric design, and `fits` how often each candidate is fitted."""

    rows: int
    columns: int
    terms: int
    classes: int
    fits: int

    @classmethod
    def of(cls, sample: Sample, folds: int) -> "Shape":
        schema = sample.table.schema
        levels = sum(max(min(len(levels), MAX_LEVELS), 1) for levels in schema.levels)
        fits = folds + 1 if len(sample) <= MAX_ROWS_FOR_FOLDS else 2
        return cls(
            len(sample), len(schema), levels + int(sample.table.has_gaps.sum()), sample.n_classes, fits
        )
