"""One network on some training rows: its inputs, its schedule, and its held-out scores along the way."""

from dataclasses import dataclass

import numpy as np

from tenfold.arrays import Array, Matrix, Vector, row_blocks, spread_rows
from tenfold.data.sample import Sample
from tenfold.errors import TenfoldError
from tenfold.models.inputs import Encoding, learn_encoding
from tenfold.models.objective import Objective
from tenfold.predictors.network import Network, ScaledInputs, forward, parts_of
from tenfold.runtime.parallel import task_rng
from tenfold.solvers.network import Trainer

_MOST_INDICATORS = 30
# Embeddings make the first layer four times as wide, and a table of more numbers is seldom bent in each.
_MOST_EMBEDDED = 150
_ROWS_FOR_QUARTILES = 20_000
_RATES = {"identity": 0.08, "log": 0.05, "logit": 0.025}


@dataclass(frozen=True)
class Schedule:
    """`total` batches of `batch` rows. `decay` is AdamW's weight decay."""

    hidden: tuple[int, ...]
    decay: float
    batch: int
    total: int


class Training:
    def __init__(self, train: Sample, objective: Objective, schedule: Schedule, seed: int) -> None:
        y, self._start, self._unit = objective.standardise(train)
        encoding = learn_encoding(train, y, (), seed, _MOST_INDICATORS)
        self._inputs, self._n_embedded, values = _scale(encoding)
        offset, self._hidden = np.zeros(len(self._start)), schedule.hidden
        self._trainer = Trainer(
            values,
            train.y if train.n_classes else y,
            train.weights,
            objective.distribution,
            self._start if train.n_classes else offset,
            self._n_embedded,
            schedule.hidden,
            rate=_RATES[objective.link],
            decay=schedule.decay,
            batch=schedule.batch,
            total=schedule.total,
            rng=task_rng(seed, 3),
        )

    def after(self, steps: int) -> Network:
        """Train on, until so many steps are done."""
        with np.errstate(all="ignore"):
            self._trainer.train(steps)
        parameters = self._trainer.parameters.copy()
        if not np.isfinite(parameters).all():
            raise TenfoldError(
                "The network's training diverged. Look for wild values in the target or the weights."
            )
        return Network(self._inputs, self._n_embedded, self._hidden, parameters, self._start, self._unit)


def quick_scores(network: Network, values: Matrix) -> Matrix:
    """`Network.scores` in single precision, which is twice as fast and enough to judge it by."""
    parts, inputs = parts_of(network.parameters, network.n_embedded, network.widths), network.inputs
    blocks = (
        inputs.scaled(inputs.inputs.apply(values[rows]))
        for rows in row_blocks(len(values), max(network.widths))
    )
    scores = np.concatenate([forward(parts, each.astype(np.float32)) for each in blocks])
    return network.start + network.unit * scores.astype(np.float64)


def _scale(encoding: Encoding) -> tuple[ScaledInputs, int, Array]:
    """The scaling, the number of inputs to embed, and the training rows under it.

    Inputs are ordered by name, with the embedded first: the table's numbers that have more than two values.
    """
    sample, inputs = encoding.sample, encoding.inputs
    few = spread_rows(len(sample), _ROWS_FOR_QUARTILES)
    columns = {at: next(encoding.versions(at, 1)) for at in range(len(inputs.numbers), len(inputs))}
    summaries, gapped = np.empty((len(inputs), 3)), np.zeros(len(inputs), dtype=bool)
    for at in range(len(inputs)):
        column = columns[at] if at in columns else sample.table.values[:, inputs.numbers[at]]
        summaries[at], gapped[at] = _summary(column[few], sample.weights[few]), np.isnan(column).any()
    embedded = (summaries[:, 2] > 2) & (np.arange(len(inputs)) < len(inputs.numbers))
    embedded &= embedded.sum() <= _MOST_EMBEDDED
    order = encoding.by_name()
    order = order[np.argsort(~embedded[order], kind="stable")]
    scaled = ScaledInputs(
        inputs, order, summaries[order, 0], summaries[order, 1], np.flatnonzero(gapped[order])
    )
    values = np.empty((len(sample), len(scaled)), dtype=np.float32)
    for rows in row_blocks(len(sample), len(inputs)):
        own = sample.table.values[rows][:, inputs.numbers]
        values[rows] = scaled.scaled(np.column_stack([own, *(column[rows] for column in columns.values())]))
    return scaled, int(embedded.sum()), values


def _summary(column: Vector, weights: Vector) -> tuple[float, float, int]:
    """The median; the interquartile range or, if that is 0, half of the range; and the number of distinct values."""
    known = ~np.isnan(column)
    if not known.any():
        return 0.0, 1.0, 0
    column, count = column[known], len(np.unique(column[known]))
    lower, median, upper = np.quantile(
        column, [0.25, 0.5, 0.75], weights=weights[known], method="inverted_cdf"
    )
    with np.errstate(over="ignore"):
        spread = np.ptp(column) if count == 2 else upper - lower or np.ptp(column) / 2
    return median, min(spread, float(np.finfo(np.float64).max)) or 1.0, count
