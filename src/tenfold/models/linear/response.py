"""What a model supplies for average effects: each row's response, its gradient, and the parameters' covariance."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.errors import InputError
from tenfold.numerics.orthonormal import Basis, squared_lengths
from tenfold.numerics.probabilities import probabilities
from tenfold.predictors.linear.predictor import LinearPredictor
from tenfold.predictors.linear.unpenalised import InferredFit

# From gradients (quantities × parameters) to each quantity's variance, gᵀVg.
Variance: TypeAlias = Callable[[Matrix], Vector]


@dataclass(frozen=True, eq=False)
class Scale:
    """One scale on which a model responds.

    `at` takes a design. It gives each row's values (rows × outputs), and their gradients in the parameters
    (rows × outputs × parameters). With several outputs, `classes` names them.
    """

    at: Callable[[Matrix], tuple[Matrix, Array]]
    classes: Array | None = None


@dataclass(frozen=True, eq=False)
class Response:
    """A fit on the scale of its `mean` (at an exposure of 1) and of its `link`.

    Without a `variance`, effects have only estimates. `basis` tells which terms are aliased. Limits are those of
    Student's t on `df` degrees of freedom, whose scale is `t_scale` standard errors.
    """

    blueprint: Blueprint
    mean: Scale
    link: Scale
    variance: Variance | None
    df: float = np.inf
    basis: Basis | None = None
    gives_tests: bool = True
    t_scale: float = 1.0


def variance_from_root(root: Matrix) -> Variance:
    """For a covariance of root @ rootᵀ."""
    return lambda gradients: squared_lengths(gradients @ root)


def variance_under(covariance: Matrix) -> Variance:
    return lambda gradients: np.maximum(((gradients @ covariance) * gradients).sum(axis=1), 0)


def linear_response(
    predictor: LinearPredictor,
    columns: Callable[[Matrix], Matrix],
    variance: Variance | None,
    classes: Array | None = None,
    estimated: Array | None = None,
) -> Response:
    """The parameters are the coefficients of `columns(design)`, for each `estimated` score in turn."""
    n_scores = len(predictor.intercept)
    free = np.arange(n_scores) if estimated is None else estimated

    def chained(design: Matrix, slopes: Array) -> Array:
        """The chain rule, from slopes in the free scores (rows × outputs × scores)."""
        gradients = slopes[..., None] * columns(design)[:, None, None, :]
        return np.asarray(gradients.reshape(*gradients.shape[:2], -1))

    def link(design: Matrix) -> tuple[Matrix, Array]:
        scores = design @ predictor.coefficients + predictor.intercept
        return scores[:, free], chained(design, np.eye(len(free))[None])

    def mean(design: Matrix) -> tuple[Matrix, Array]:
        scores = design @ predictor.coefficients + predictor.intercept
        if predictor.link == "log":
            return np.exp(scores), chained(design, np.exp(scores)[..., None])
        chances = probabilities(scores)
        if n_scores == 1:
            return chances[:, 1:], chained(design, chances.prod(axis=1)[:, None, None])
        # ∂p_k / ∂score_j = p_k (δ_kj − p_j)
        slopes = chances[:, :, None] * (np.eye(n_scores) - chances[:, None, :])
        return chances, chained(design, slopes[:, :, free])

    named = classes if n_scores > 1 else None
    on_link = Scale(link, None if named is None else named[free])
    on_mean = on_link if predictor.link == "identity" else Scale(mean, named)
    return Response(predictor.blueprint, on_mean, on_link, variance)


def inferred_response(fit: InferredFit, classes: Array | None, estimated: Array) -> Response:
    if (covariance := fit.covariance) is None:
        return linear_response(fit.predictor, lambda design: design, None, classes, estimated)
    basis = covariance.basis
    response = linear_response(fit.predictor, basis.centered, covariance.variance_of, classes, estimated)
    return replace(response, df=covariance.least_df, basis=basis)


def no_effects(model: object) -> InputError:
    return InputError(
        f"Average effects need the covariance of a model's coefficients, which {type(model).__name__} does not "
        'have. Use LinearRegression, LogisticRegression or GeneralizedRegression, or a study\'s models["linear"]. '
        "assess.partial_dependence describes any model, without intervals."
    )
