"""The network in the main job."""

from typing import Any

from tenfold.estimator.family import Family, Memory, Shape
from tenfold.models.neural.estimators import NeuralNetworkClassifier, NeuralNetworkRegressor


def _memory(model: Any, shape: Shape) -> Memory:
    """Every fold's inputs are held at once, in single precision."""
    inputs = 4 * shape.rows * shape.terms * (shape.fits - 1)
    return Memory(inputs, inputs + 8 * shape.rows * shape.terms)


NEURAL: Family = Family(
    "neural",
    NeuralNetworkRegressor,
    NeuralNetworkClassifier,
    memory=_memory,
    spreads_over="threads",
    compiled=True,
)
