"""Bagging's members when they are not compiled trees."""

from collections.abc import Iterable, Iterator

import numpy as np

from tenfold.arrays import Array, Mask
from tenfold.data.table import Schema, Table
from tenfold.predictors.base import Predictor
from tenfold.predictors.explain.shares import Contributions, weighted_sum
from tenfold.runtime.parallel import checkpoint
from tenfold.store.records import record, require


def unpacked(bits: Array, n_rows: int) -> Mask:
    return np.unpackbits(bits, count=n_rows, bitorder="little").view(bool)


@record("bagging_committee")
class Committee:
    """Fitted estimators that answer as an `Ensemble` does. Their classes are positions among the bag's own."""

    estimators: tuple[Predictor, ...]
    n_classes: int
    vote: bool

    def __len__(self) -> int:
        return len(self.estimators)

    def check(self) -> None:
        require(len(self) > 0, "at least one member")
        for member in self.estimators:
            classes = member.fitted.classes
            require((classes is None) == (self.n_classes == 0), "members of the model's own kind")
            if classes is not None:
                known = classes.dtype == np.int64 and 0 <= classes.min() <= classes.max() < self.n_classes
                require(known, "members of the model's own classes")

    def check_schema(self, schema: Schema) -> None:
        for member in self.estimators:
            member.check_within(schema)

    def predict_one(self, index: int, table: Table) -> Array:
        member = self.estimators[index]
        outputs, classes = member.predict_rows(table), member.fitted.classes
        if classes is None:
            return outputs
        shares = np.zeros((len(table), self.n_classes))
        if self.vote:
            shares[np.arange(len(table)), classes[outputs.argmax(axis=1)]] = 1
        else:
            shares[:, classes] = outputs
        return shares

    def contributions(self, table: Table, n_jobs: int | None) -> Contributions:
        def of_member(index: int) -> Contributions:
            member = self.estimators[index]
            found, classes = member.contributions_within(table, None), member.fitted.classes
            if classes is None:
                return found
            places = np.eye(self.n_classes)[classes]
            return Contributions(found.base @ places, found.parts @ places).reaching(
                self.predict_one(index, table)
            )

        total = of_member(0)
        for index in range(1, len(self)):
            total = weighted_sum([total, of_member(index)], np.array([index, 1]) / (index + 1))
        return total

    def each(self, table: Table, chosen: Iterable[Array | None]) -> Iterator[Array]:
        for index, bits in enumerate(chosen):
            checkpoint()
            rows = np.arange(len(table)) if bits is None else np.flatnonzero(unpacked(bits, len(table)))
            outputs = np.full((len(table), self.n_classes) if self.n_classes else len(table), np.nan)
            if len(rows):
                outputs[rows] = self.predict_one(index, table if bits is None else table.take(rows))
            yield outputs

    def predict(self, table: Table, n_jobs: int | None, chosen: Array | None = None) -> Array:
        return self.predict_with_spread(table, n_jobs, chosen)[0]

    def predict_with_spread(
        self, table: Table, n_jobs: int | None, chosen: Array | None = None
    ) -> tuple[Array, Array]:
        return moments(self.each(table, [None] * len(self) if chosen is None else chosen))


def moments(predictions: Iterable[Array]) -> tuple[Array, Array]:
    """The mean and standard deviation of arrays, cell by cell and without the NaNs (Welford 1962)."""
    total = count = mean = squares = np.zeros(1)
    for each in predictions:
        known = ~np.isnan(each)
        total, count = total + np.where(known, each, 0), count + known
        before, mean = mean, total / np.maximum(count, 1)
        with np.errstate(over="ignore"):
            squares = squares + np.where(known & (count > 1), (each - before) * (each - mean), 0)
    variance = np.maximum(squares, 0) / np.where(count > 1, count - 1, np.nan)
    return np.where(count > 0, mean, np.nan), np.sqrt(variance)
