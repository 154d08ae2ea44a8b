"""A bandwidth for each column, by gradient steps on the marginal likelihood of a Gaussian process."""

import numpy as np
from scipy.linalg import lapack

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.runtime.parallel import checkpoint

# A step takes time in the cube of its rows. Each draws new ones, so that a large table still has its say.
BATCH = 300
_RATE = 0.25
# The prior's standard deviation of a log bandwidth about their mean.
_PRIOR = 0.75
# As shares of the signal's variance. The least keeps the matrix definite in single precision.
_FIRST_NOISE, _LEAST_NOISE = 0.2, 1e-3


def count_steps(n_rows: int, n_terms: int) -> int:
    """More rows repay more steps. Past a thousand terms a step's cost grows with them, so fewer are taken."""
    return int(max(np.clip(n_rows / 25, 30, 60) * min(1000 / n_terms, 1), 8))


def learn_stretch(
    points: Matrix, sources: Indices, targets: Matrix, weights: Vector, rng: np.random.Generator
) -> Vector:
    """1 / bandwidth for each term under `Matern`. Terms of one source share theirs. Steps are Adam's."""
    sources = np.unique(sources, return_inverse=True)[1]
    logs = np.full(sources.max() + 2, -0.5 * np.log(2 * points.var(axis=0).sum() or 1.0))
    logs[-1] = np.log(_FIRST_NOISE)
    targets, noises = targets / (np.abs(targets).max() or 1.0), np.minimum(weights.mean() / weights, 1e6)
    first, second = np.zeros((2, len(logs)))
    steps = count_steps(*points.shape)
    for step in range(1, steps + 1):
        checkpoint()
        rows = rng.choice(len(points), min(BATCH, len(points)), replace=False)
        noise = np.exp(logs[-1]) * noises[rows]
        by_term, by_row = slopes(
            (points[rows] * np.exp(logs[sources])).astype(np.float32), targets[rows], noise + _LEAST_NOISE
        )
        # The more rows the steps see in all, the less the prior counts.
        prior = (logs[:-1] - logs[:-1].mean()) / _PRIOR**2 * max(len(rows) / len(points), 0.1)
        gradient = np.append(np.bincount(sources, by_term) + prior, by_row @ noise)
        first += 0.3 * (gradient - first)
        second += 0.1 * (gradient**2 - second)
        direction = first / (1 - 0.7**step) / (np.sqrt(second / (1 - 0.9**step)) + 1e-3)
        logs -= _RATE * min(1, 2 * (1 - step / (steps + 1))) * direction
    return np.asarray(np.exp(logs[sources]))


def slopes(points: Array, targets: Matrix, noise: Vector) -> tuple[Vector, Vector]:
    """The gradient of (n log tr YᵀA⁻¹Y + log det A) / 2, by each term's log stretch and by each row's noise.

    That is minus the log likelihood of a target, with the signal's variance at its best. A is K + diag(noise).
    """
    points = points - points.mean(axis=0)
    norms = 3 * np.square(points).sum(axis=1)
    lengths = (-6 * points) @ points.T
    lengths += norms
    lengths += norms[:, None]
    np.fill_diagonal(lengths, 0)
    np.sqrt(np.clip(lengths, 0, 200, out=lengths), out=lengths)  # beyond, tiny products are slow
    decay = np.exp(-lengths)
    gram = (1 + lengths) * decay
    np.fill_diagonal(gram, 1 + noise)
    factorise, invert = lapack.get_lapack_funcs(("potrf", "potri"), (gram,))
    factor, failed = factorise(gram.T, lower=True, overwrite_a=True)
    centred = (targets - targets.mean(axis=0)).astype(points.dtype)
    if failed or np.abs(centred).max() < 1e-12:
        return np.zeros(points.shape[1]), np.zeros(len(points))
    half = invert(factor, lower=True, overwrite_c=True)[0]
    pulls = half + half.T
    np.fill_diagonal(pulls, half.diagonal())
    solved = pulls @ centred
    pulls -= np.dot(solved * (len(points) / np.vdot(solved, centred)), solved.T)
    by_row = pulls.diagonal() / 2
    pulls *= decay
    return 3 * (np.einsum("ij,ij->j", points, pulls @ points) - pulls.sum(axis=1) @ np.square(points)), by_row
