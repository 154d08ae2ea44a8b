"""Contributions, and the one rule that carries them from a model's own scale to another."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tenfold.arrays import Array, Matrix, Vector
from tenfold.errors import InputError

# From rows × scores to rows × outputs.
Curve = Callable[[Matrix], Matrix]

_POINTS, _STEP = 12, 1e-5


@dataclass(frozen=True)
class Contributions:
    """`base` has a value for each output, and `parts` are rows × columns × outputs."""

    base: Vector
    parts: Array

    @property
    def totals(self) -> Matrix:
        return np.asarray(self.base + self.parts.sum(axis=1))

    def through(self, curve: Curve) -> "Contributions":
        """The contributions to `curve` of the totals: each is multiplied by its mean slope from the base to the row.

        With one score that is (curve(total) − curve(base)) / (total − base), so all keep their proportions.
        """
        base, totals = curve(self.base[None]), self.totals
        change, rise = totals - self.base, curve(totals) - base
        slopes = np.zeros((*change.shape, base.shape[1]))
        points = (np.arange(_POINTS) + 0.5) / _POINTS if len(self.base) > 1 else [0.5]
        for point in points:
            at = self.base + point * change
            for score, unit in enumerate(np.eye(len(self.base))):
                step = _STEP * np.maximum(np.abs(at[:, [score]]), 1e-3)
                slopes[:, score] += (curve(at + step * unit) - curve(at - step * unit)) / (
                    2 * step * len(points)
                )
        # The least change in these slopes that makes each row add up. If the parts all but cancel, they do already.
        missing, size = rise - np.einsum("rs,rso->ro", change, slopes), np.square(change).sum(axis=1)
        clear = size > 1e-16 * np.square(np.abs(self.parts).sum(axis=1) + np.abs(self.base)).sum(axis=1)
        slopes[clear] += (change[clear] / size[clear, None])[:, :, None] * missing[clear, None, :]
        return Contributions(base[0], self.parts @ slopes)

    def reaching(self, predictions: Matrix) -> "Contributions":
        """The same, adding up to predictions that also depend on each row's uncertainty.

        What that adds is shared in proportion to the contributions' sizes.
        """
        sizes = np.abs(self.parts)
        sizes += ~sizes.any(axis=1, keepdims=True)
        shares = sizes / sizes.sum(axis=1, keepdims=True)
        return Contributions(self.base, self.parts + shares * (predictions - self.totals)[:, None, :])

    def among(self, shares: Matrix) -> "Contributions":
        """The same for other columns. `shares` has a row for each of these, which says where it goes."""
        return Contributions(self.base, shares.T @ self.parts)


def weighted_sum(members: list[Contributions], weights: Vector) -> Contributions:
    pairs = list(zip(weights.tolist(), members, strict=True))
    base, parts = sum(w * each.base for w, each in pairs), sum(w * each.parts for w, each in pairs)
    return Contributions(np.asarray(base), np.asarray(parts))


def too_old(lacks: str) -> InputError:
    return InputError(f"An earlier tenfold saved this model, without {lacks}. Fit it again.")
