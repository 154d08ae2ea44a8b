"""A multilayer perceptron with a learnt embedding of each number, after RealMLP (Holzmüller et al. 2024)."""

import math
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from tenfold.arrays import Array, Indices, Layout, Matrix, Vector, row_blocks
from tenfold.data.table import Schema, Table
from tenfold.numerics.probabilities import Link, from_scores
from tenfold.predictors.base import Fit
from tenfold.predictors.inputs import Inputs
from tenfold.predictors.tuning import Tuning
from tenfold.runtime.parallel import checkpoint
from tenfold.store.records import record, require

# Each embedded number has so many cosines, which are mixed down to so many further inputs.
WAVES, MIXES = 8, 3
# A scaled number is squashed smoothly to within this, so that no wild value can dominate a row.
_SQUASH = 3.0


@record("network_inputs")
class ScaledInputs:
    """The inputs in `order`, each less its centre and over its scale, with 0 for a gap; then marks of the gaps."""

    inputs: Inputs
    order: Indices
    centres: Vector
    scales: Vector
    marked: Indices  # positions in `order`

    def __len__(self) -> int:
        return len(self.order) + len(self.marked)

    def check(self) -> None:
        require(
            self.order.shape == self.centres.shape == self.scales.shape, "a centre and a scale for each input"
        )
        require(((self.order >= 0) & (self.order < len(self.inputs))).all(), "inputs that exist")
        require(((self.marked >= 0) & (self.marked < len(self.order))).all(), "marks of inputs that exist")
        require(
            np.isfinite(self.centres).all() and (self.scales > 0).all(), "finite centres and positive scales"
        )

    def scaled(self, numbers: Matrix) -> Matrix:
        """`numbers` has a column for each of `inputs`."""
        with np.errstate(over="ignore"):
            values = np.clip((numbers[:, self.order] - self.centres) / self.scales, -1e100, 1e100)
        gaps = np.isnan(values)
        values[gaps] = 0
        return np.hstack([values / np.sqrt(1 + np.square(values / _SQUASH)), gaps[:, self.marked]])


class Parts(NamedTuple):
    """Views of a flat array of parameters. Layer l computes `weights[l]` @ its inputs / √(their number) + `biases[l]`.

    Embedded number x gives cos 2π(`frequencies` · x + `phases`), which `mixes` turn into further inputs. Every
    input of the first layer is multiplied by its own entry of `scales`.
    """

    frequencies: Array
    phases: Array
    mixes: Array
    scales: Array
    weights: list[Array]
    biases: list[Array]


def part_shapes(n_embedded: int, widths: tuple[int, ...]) -> list[tuple[int, ...]]:
    """`widths` are those of the scaled inputs, of each hidden layer, and of the scores."""
    sizes = (widths[0] + MIXES * n_embedded, *widths[1:])
    embedding = [(n_embedded, WAVES), (n_embedded, WAVES), (n_embedded, MIXES, WAVES), sizes[:1]]
    return [
        *embedding,
        *((after, before) for before, after in pairwise(sizes)),
        *((size,) for size in sizes[1:]),
    ]


def parts_of(flat: Array, n_embedded: int, widths: tuple[int, ...]) -> Parts:
    shapes, n_layers = part_shapes(n_embedded, widths), len(widths) - 1
    pieces = np.split(flat, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    frequencies, phases, mixes, scales, *layers = (
        each.reshape(shape) for each, shape in zip(pieces, shapes, strict=True)
    )
    return Parts(frequencies, phases, mixes, scales, layers[:n_layers], layers[n_layers:])


def forward(parts: Parts, values: Array) -> Array:
    """The scores of scaled inputs, of which the first are embedded. Hidden units are SiLU: z / (1 + exp(−z))."""
    embedded = values[:, : len(parts.phases)].T[:, None, :]
    waves = np.cos(2 * np.pi * (parts.frequencies[:, :, None] * embedded + parts.phases[:, :, None]))
    units = np.hstack([values, (parts.mixes @ waves).reshape(-1, len(values)).T]) * parts.scales
    for layer, (weights, biases) in enumerate(zip(parts.weights, parts.biases, strict=True)):
        units = units * special.expit(units) if layer else units
        units = units @ weights.T * weights.shape[1] ** -0.5 + biases
    return np.asarray(units)


@record("network")
class Network:
    """scores = start + unit × the network's outputs."""

    inputs: ScaledInputs
    n_embedded: int
    hidden: tuple[int, ...]
    parameters: Annotated[NDArray[np.float32], Layout("float32", 1)]
    start: Vector
    unit: float

    @property
    def widths(self) -> tuple[int, ...]:
        return (len(self.inputs), *self.hidden, len(self.start))

    def check(self) -> None:
        require(
            0 <= self.n_embedded <= len(self.inputs.order) and min(self.widths) > 0, "layers that have units"
        )
        size = sum(math.prod(shape) for shape in part_shapes(self.n_embedded, self.widths))
        require(len(self.parameters) == size, "a parameter for each connection")
        require(
            all(np.isfinite(each).all() for each in (self.parameters, self.start, self.unit)),
            "finite parameters",
        )

    def scores(self, values: Matrix) -> Matrix:
        """In double precision, so that a row alone gets what it gets in a batch."""
        parts = parts_of(self.parameters.astype(np.float64), self.n_embedded, self.widths)
        scores = np.empty((len(values), len(self.start)))
        for rows in row_blocks(len(values), max(*self.widths, WAVES * self.n_embedded)):
            checkpoint()
            scores[rows] = forward(parts, self.inputs.scaled(self.inputs.inputs.apply(values[rows])))
        return self.start + self.unit * scores


@record("network_fit")
class NetworkFit(Fit):
    """The scores are the members' mean. Each was trained for `steps` batches, which made `epochs` passes."""

    members: tuple[Network, ...]
    link: Link
    steps: int
    epochs: float
    tuning: Tuning | None

    @property
    def fallback(self) -> str:
        return "are taken as typical"

    def check(self) -> None:
        require(len({len(member.start) for member in self.members}) == 1, "members with the same outputs")

    def check_schema(self, schema: Schema) -> None:
        for member in self.members:
            member.inputs.inputs.check_schema(schema)

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        return from_scores(
            np.mean([member.scores(table.values) for member in self.members], axis=0), self.link
        )
