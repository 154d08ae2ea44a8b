"""The variance of a penalised fit whose rows share groups or follow in time.

The rows are parted into clusters that are nearly independent: the groups, or long stretches of time. With
the Hessian H = LLᵀ and U = ZL⁻ᵀ, leaving out a cluster moves the fit by L⁻ᵀ(I − UᵀU)⁻¹Uᵀr, for that
cluster's rows of U and residuals r. The squares of those moves add up to the jackknife's variance.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from tenfold.arrays import Array, Indices, Mask, Matrix
from tenfold.data.blueprint import Blueprint
from tenfold.data.sample import Sample
from tenfold.predictors.linear.predictor import design_parts
from tenfold.runtime.parallel import checkpoint
from tenfold.solvers import newton

# From row positions to Z (rows × outputs × coordinates) and r (rows × outputs). Both are weighted, so
# that ZᵀZ is the rows' part of the Hessian, and Zᵀr is their pull on the fit.
WorkingRows = Callable[[Indices], tuple[Array, Matrix]]

# Fewer stretches of time would give too rough a variance, and more would be too short to be independent.
_STRETCHES = (8, 30)
# Below this total leverage of a cluster, one term of a series stands for the inverse of I − UᵀU.
_SMALL_LEVERAGE = 0.1
# Clusters smaller than this, such as a few copied rows make, widen no interval by more than 1%.
_LEAST_MEAN_SIZE = 1.02
_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Clusters:
    """Each row's cluster, numbered from 0, in one or two `partitions`: by group, and by time."""

    partitions: tuple[Indices, ...]

    @classmethod
    def of(cls, sample: Sample) -> "Clusters | None":
        """None if the rows are independent."""
        labels = [] if sample.groups is None else [sample.groups]
        if sample.times is not None:
            count = int(np.clip(round(1.5 * len(sample) ** (1 / 3)), *_STRETCHES))
            earlier = np.searchsorted(np.sort(sample.times), sample.times)
            labels.append(earlier * count // len(sample))
        codes = (np.unique(each, return_inverse=True)[1] for each in labels)
        partitions = tuple(each for each in codes if each.any() and _mean_size(each) > _LEAST_MEAN_SIZE)
        return cls(partitions) if partitions else None

    @property
    def df(self) -> float:
        """The degrees of freedom of Student's t. Clusters of unequal size count for fewer (Kish 1965)."""
        return max(len(self.partitions[0]) / self.mean_size - 1, 1.0)

    @property
    def mean_size(self) -> float:
        """The most that the clusters can multiply a variance by."""
        return max(map(_mean_size, self.partitions))

    def own_effects(self, blueprint: Blueprint, sample: Sample) -> Mask:
        """The terms of categories that name the clusters, or parts of them, such as a subject's own level.

        Such a term is the very effect that its cluster shares, so other clusters say nothing of its error.
        """
        terms, own = np.flatnonzero(blueprint.indicator), np.zeros(len(blueprint), dtype=bool)
        for codes in self.partitions if len(terms) else ():
            first, last = np.full(len(terms), len(codes)), np.full(len(terms), -1)
            for rows, design in design_parts(blueprint, sample.table):
                at, term = np.nonzero(design[:, terms])
                np.minimum.at(first, term, codes[rows][at])
                np.maximum.at(last, term, codes[rows][at])
            sources = blueprint.sources[terms]
            levels, confined = np.bincount(sources), np.bincount(sources, first == last)
            own[terms] |= ((levels > 2) & (2 * confined > levels))[sources]
        return own

    def scatter(self, rows: WorkingRows, inverse: Matrix, power: float = 1.0) -> Matrix:
        """The sum of the squares of the moves. `inverse` is H⁻¹.

        With `power` ½ for that of I − UᵀU, the sum is unbiased if the rows are independent after all (Bell and
        McCaffrey 2002). The jackknife's 1 errs on the large side, and holds its level with few clusters.
        """
        root = newton.cholesky(inverse)
        sums = [
            reduce(np.add, (each.T @ each for each in _moves(rows, codes, root, power)))
            for codes in self.partitions
        ]
        return np.asarray(root @ reduce(_larger, sums) @ root.T)

    def covariance(self, rows: WorkingRows, inverse: Matrix, gram: Matrix, own: Mask, scale: float) -> Matrix:
        """The posterior covariance `scale` × H⁻¹, with the jackknife in place of the noise's part, H⁻¹ZᵀZH⁻¹.

        The rest is the prior's part, which allows for the bias of shrinking. The `own` coordinates keep theirs.
        """
        covariance = self.scatter(rows, inverse) + scale * (inverse - inverse @ gram @ inverse)
        covariance[own] = covariance[:, own] = 0
        covariance[np.ix_(own, own)] = scale * inverse[np.ix_(own, own)]
        return np.asarray((covariance + covariance.T) / 2)


def _mean_size(codes: Indices) -> float:
    """The size of a row's cluster, averaged over the rows."""
    return float(np.bincount(codes)[codes].mean())


def _moves(rows: WorkingRows, codes: Indices, root: Matrix, power: float) -> Iterator[Matrix]:
    """(I − UᵀU)^−power Uᵀr, as clusters × coordinates, for some clusters at a time."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts = np.append(0, np.cumsum(sizes))
    firsts = np.flatnonzero(np.diff(starts[:-1] * len(root) // _CELLS_AT_ONCE, prepend=-1))
    for first, stop in zip(firsts, [*firsts[1:], len(sizes)], strict=True):
        checkpoint()
        design, residuals = rows(order[starts[first] : starts[stop]])
        unit, lengths = design.reshape(-1, len(root)) @ root, sizes[first:stop] * residuals.shape[1]
        edges = np.cumsum(lengths) - lengths
        pulls = np.add.reduceat(unit * residuals.reshape(-1, 1), edges)
        echoes = np.vecdot(unit, np.repeat(pulls, lengths, axis=0))
        moves = pulls + power * np.add.reduceat(unit * echoes[:, None], edges)
        for cluster in np.flatnonzero(np.add.reduceat(np.vecdot(unit, unit), edges) > _SMALL_LEVERAGE):
            moves[cluster] = _inflated(unit[edges[cluster] :][: lengths[cluster]], pulls[cluster], power)
        yield moves


def _inflated(unit: Matrix, pull: Array, power: float) -> Array:
    """(I − UᵀU)^−power times the pull, from the smaller of U's two Gram matrices."""
    wide = len(unit) < unit.shape[1]
    leverages, vectors = np.linalg.eigh(unit @ unit.T if wide else unit.T @ unit)
    leverages = np.clip(leverages, 1e-12, 1 - 1e-9)
    if wide:
        vectors = unit.T @ vectors / np.sqrt(leverages)
    return np.asarray(pull + vectors @ (np.expm1(-power * np.log1p(-leverages)) * (pull @ vectors)))


def _larger(first: Matrix, second: Matrix) -> Matrix:
    """A matrix that is at least each of the two, in every direction."""
    values, vectors = np.linalg.eigh(second - first)
    return np.asarray(first + vectors * np.maximum(values, 0) @ vectors.T)
