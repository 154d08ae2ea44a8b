"""The network in the main job."""

from typing import Any

from tenfold.estimator.family import Family, Memory, Shape
from tenfold.models.neural.estimators import NeuralNetworkClassifier, NeuralNetworkRegressor


def _settings(shape: Shape) -> dict[str, Any]:
    return shape.loss() | ({"hidden_layer_sizes": (192, 192, 192)} if shape.effort == "thorough" else {})


def _memory(model: Any, shape: Shape) -> Memory:
    """Every fold's inputs are held at once, in single precision."""
    inputs = 4 * shape.rows * shape.terms * (shape.fits - 1)
    return Memory(inputs, inputs + 8 * shape.rows * shape.terms)


NEURAL: Family = Family(
    "neural",
    NeuralNetworkRegressor,
    NeuralNetworkClassifier,
    _settings,
    memory=_memory,
    spreads_over="threads",
)
