"""The batches of terms that share a prior scale τ, and coordinates that keep the batches apart.

One τ for all terms would let many idle numbers shrink a treatment's effect, or the reverse. So the
numbers are one batch, and each category is another (Gelman 2005).
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from tenfold.arrays import Indices, Mask, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.numerics.spectrum import decompose
from tenfold.predictors.bayes.axes import Axes, Prior
from tenfold.predictors.bayes.totals import Totals

# Further categories, such as a column for each word, are alike enough to learn one scale together.
_MOST_CATEGORIES = 50
# The batch of an intercept, whose prior is flat.
FLAT = -1
# Stands for 0 in a scale that is also divided by.
_NEGLIGIBLE = 1e-9
# A freed pattern may move the typical level by _WIDE times τ.
_FEWEST_LEVELS, _SIGNIFICANCE, _WIDE = 7, 1e-3, 10


@dataclass(frozen=True)
class Batches:
    """Each term's batch, and each batch's name. That of the numbers is empty.

    `typical` is the scale of the prior on each τ, for a target whose standard deviation is 1.
    """

    of_terms: Indices
    names: tuple[str, ...]
    typical: Vector

    @classmethod
    def single(cls, width: int) -> "Batches":
        return cls(np.zeros(width, dtype=np.int64), ("",), np.ones(1))

    def statistics(self, scales: Vector) -> dict[str, float]:
        """The numbers' τ as `prior_scale`, and each category's τ under its name."""
        main = float(scales[0] if not self.names[0] else np.sqrt(np.mean(scales**2)))
        named = zip(self.names, scales, strict=True)
        own = {f"prior_scale[{name}]": float(tau) for name, tau in named if name}
        return {"prior_scale": main, **own}


def batches_of(blueprint: Blueprint, mean: Vector, deviation: Vector, scale: Vector) -> Batches:
    """From each term's moments, and the `scale` that divides it before the prior acts."""
    # A number that is only ever 0 or 1 is a category in all but type. Its moments show it, in a stream too.
    binary = (deviation > 0) & np.isclose(deviation**2, mean * (1 - mean), rtol=1e-9, atol=0)
    n_sources = blueprint.sources.max(initial=0) + 1
    alone = np.bincount(blueprint.sources[~blueprint.indicator], minlength=n_sources)
    categorical = blueprint.indicator | (binary & (alone[blueprint.sources] == 1))
    keys = np.where(categorical, blueprint.sources, -1)
    count = len(np.unique(keys[categorical]))
    if not count:
        keys = np.full(len(keys), -1)
    elif count > _MOST_CATEGORIES:
        keys = np.where(categorical, 0, -1)
    _, firsts, of_terms = np.unique(keys, return_index=True, return_inverse=True)
    names, typical = [], []
    for batch, first in enumerate(firsts):
        own = of_terms == batch
        if keys[first] < 0:
            names.append("")
            # The typical slope moves the target by 1 over a standard deviation.
            own &= deviation > 0
            typical.append(np.sqrt(np.mean(np.square(scale[own] / deviation[own]))) if own.any() else 1.0)
        else:
            column = blueprint.terms[first].partition("[")[0]
            names.append("categories" if count > _MOST_CATEGORIES else column)
            # The typical level moves it by 1/√count, so that the categories together could explain it once.
            typical.append(np.sqrt(np.mean(np.square(scale[own])) / count))
    return Batches(of_terms, tuple(names), np.array(typical)) if names else Batches.single(0)


@dataclass(frozen=True)
class Rotation:
    """Each batch's own principal axes. Their `directions` are orthonormal, so the prior is the same along them."""

    batches: Batches
    directions: Matrix
    of_axes: Indices

    def axes_of(self, terms: Mask, *, intercept: bool) -> Mask:
        """The coordinates whose directions lie mostly among these terms."""
        return np.append(terms @ self.directions**2 > 0.5, np.zeros(int(intercept), dtype=bool))

    def scaled_axes(self, axes: Axes, scales: Vector) -> tuple[Axes, Vector]:
        """Axes whose prior holds each batch's scale, so that τ is 1, and the unit of each coordinate on them."""
        if axes.intercept:
            scales = np.where(self._whole_categories(), _NEGLIGIBLE * scales, scales)
        prior = Prior(axes.prior.mean, axes.prior.root * scales[self.batches.of_terms])
        units = np.append(scales[self.of_axes], np.ones(int(axes.intercept)))
        return Axes(prior, axes.center, axes.directions, axes.intercept), units

    def _whole_categories(self) -> Mask:
        """The batches whose only direction off the axes adds the same to every level.

        The intercept takes that up, and no prediction changes. So it is held still, and a level's interval
        is that of its difference from the mean of the levels.
        """
        count = len(self.batches.names)
        terms, axes = (np.bincount(each, minlength=count) for each in (self.batches.of_terms, self.of_axes))
        sums = np.bincount(self.of_axes, np.abs(self.directions.sum(axis=0)), count)
        named = np.array(self.batches.names) != ""
        return np.asarray((terms == axes + 1) & (axes > 0) & (sums < 1e-6) & named)


def rotate(batches: Batches, rows: Matrix, weights: Vector | None = None) -> Rotation:
    """From rows of the whitened design. No batch gets more axes than there are rows."""
    blocks = []
    for batch in range(len(batches.names)):
        own = batches.of_terms == batch
        columns = np.compress(own, rows, axis=1)
        if weights is not None:
            columns *= np.sqrt(weights)[:, None]
        spectrum = decompose(columns)
        blocks.append(np.zeros((len(own), len(spectrum.values))))
        blocks[-1][own] = spectrum.rotate(np.eye(len(spectrum.values)))
    of_axes = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return Rotation(batches, np.hstack(blocks), of_axes)


def freed_between(prior: Prior, batches: Batches, totals: Totals) -> Prior:
    """The prior, made wide where a category's effects would follow its levels' means of another term.

    Shrunk levels leave part of their effect to any term that differs between them, which biases its slope.
    With that one pattern left free, the slope comes from within the levels, as in Mundlak (1978).
    """
    sizes = np.bincount(batches.of_terms, minlength=len(batches.names))
    large = [at for at, name in enumerate(batches.names) if name and sizes[at] >= _FEWEST_LEVELS]
    if not large or len(sizes) == 1:
        return prior
    rows, root = totals.rows(centred=True)[:, :-1], np.diag(prior.root)
    for batch in large:
        own = batches.of_terms == batch
        patterns = _level_means(rows, own, totals)
        if patterns.shape[1]:
            basis = linalg.orth(patterns)
            root[np.ix_(own, own)] += _WIDE * np.sqrt(own.sum()) * basis @ basis.T * prior.root[own]
    return prior if np.count_nonzero(root) == len(root) else Prior(prior.mean, root)


def _level_means(rows: Matrix, own: Mask, totals: Totals) -> Matrix:
    """Levels × terms: the means of the other terms that clearly differ between the levels, and also vary within."""
    shares, variances = totals.mean[:-1][own], np.square(totals.deviation[:-1][~own])
    rest, count = 1 - shares.sum(), np.count_nonzero(shares)  # the rest is a reference level's
    if rest < -_NEGLIGIBLE or totals.n_rows <= count + 1:
        return np.zeros((len(shares), 0))
    moments = rows[:, own].T @ rows[:, ~own] / totals.weight
    means = moments / np.where(shares > 0, shares, np.inf)[:, None]
    reference = -moments.sum(axis=0) / rest if rest > _NEGLIGIBLE else means.mean(axis=0)
    between = (shares @ means**2 + rest * reference**2) / np.where(variances > 0, variances, np.inf)
    chance = special.betainc((totals.n_rows - count) / 2, count / 2, 1 - np.clip(between, 0, 1))
    # A trait of the levels has no slope within them. Most directions must stay shrunk, to tell τ.
    found = np.flatnonzero((chance < _SIGNIFICANCE) & (between < 1 - 1e-6))
    found = found[np.argsort(-between[found], kind="stable")[: count // 4]]
    return np.asarray((means - reference)[:, found] / np.sqrt(variances[found]))
