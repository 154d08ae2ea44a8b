"""A weighted average of other models."""

from dataclasses import replace

import numpy as np

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.data.table import Schema, Table
from tenfold.numerics.probabilities import tempered
from tenfold.predictors.base import Fit, Predictor
from tenfold.predictors.explain.shares import Contributions, weighted_sum
from tenfold.store.records import record, require


@record("blend_fit")
class BlendFit(Fit):
    """`weights` has every model that was offered, and `members` those that got some weight.

    For `classes`, the mean probabilities are raised to the power 1 / `temperature`, and rescaled to sum to 1.
    """

    members: dict[str, Predictor]
    weights: dict[str, float]
    temperature: float
    classes: Array | None

    @property
    def fallback(self) -> str:
        return "are taken as typical"

    @property
    def holds_rows(self) -> bool:
        return any(member.fitted.model.holds_rows for member in self.members.values())

    def for_sharing(self, n_rows: int) -> Fit:
        return replace(self, members={name: member.for_sharing() for name, member in self.members.items()})

    def check(self) -> None:
        require(
            self.members.keys() == {name for name, weight in self.weights.items() if weight},
            "a weight a member",
        )
        require(
            np.isclose(sum(self.weights.values()), 1) and min(self.weights.values()) >= 0,
            "weights that sum to 1",
        )
        require(0 < self.temperature < np.inf, "a positive temperature")
        for own in (member.fitted.classes for member in self.members.values()):
            known = own is self.classes or (
                own is not None and self.classes is not None and np.isin(own, self.classes).all()
            )
            require(known, "members of the model's own classes")

    def check_schema(self, schema: Schema) -> None:
        for member in self.members.values():
            member.check_within(schema)

    def typical(self, sample: Sample) -> None:
        """It needs nothing more."""

    def contributions(self, table: Table, typical: Matrix | None, n_jobs: int | None) -> Contributions:
        members = [member.contributions_within(table, self.classes) for member in self.members.values()]
        return weighted_sum(members, np.array([self.weights[name] for name in self.members]))

    def from_own_scale(self, scores: Matrix, n_classes: int) -> Matrix:
        return scores if self.temperature == 1 else tempered(np.maximum(scores, 0), self.temperature)

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        predictions = [member.predict_rows(table, self.classes) for member in self.members.values()]
        return blended(predictions, np.array([self.weights[name] for name in self.members]), self.temperature)


def blended(predictions: list[Array], weights: Vector, temperature: float) -> Array:
    mean = np.asarray(sum(weight * each for weight, each in zip(weights, predictions, strict=True) if weight))
    return mean if temperature == 1 else tempered(mean, temperature)
