"""The widest margin of a plane through the origin: minimise ‖θ‖² such that aᵢ·θ ≥ 1, and γ = 1/‖θ‖.

This is Goldfarb and Idnani's dual active-set method. It works on a QR factorisation of the tight rows,
never on their inner products, and so resolves margins that are a tiny share of the rows' length.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from tenfold.arrays import EPSILON, Matrix, Vector
from tenfold.runtime.parallel import checkpoint

# A row counts as past the margin if its score is short of 1 by less than this.
SLACK = 1e-10


@dataclass(frozen=True)
class Plane:
    """θ, and the `ceiling` that no margin exceeds: the length of a point in the rows' convex hull."""

    theta: Vector
    ceiling: float


def widest_plane(short_rows: Callable[[Vector], Matrix], width: int, radius: float) -> Plane:
    """`short_rows(θ)` gives some rows that have the lowest scores. If no plane exists, θ is where the search ended."""
    active, norm = _ActiveSet(width), -1.0
    # Each added row lengthens θ. When it no longer does, only rounding is left.
    while norm < (norm := float(linalg.norm(active.theta))):
        rows = short_rows(active.theta)
        for _ in range(len(rows)):
            checkpoint()
            scores = rows @ active.theta
            if scores.min() >= 1 - SLACK:
                break
            if not active.add(rows[scores.argmin()]) or linalg.norm(active.theta) * radius * EPSILON > 1:
                return Plane(active.theta, active.ceiling())
    return Plane(active.theta, active.ceiling())


class _ActiveSet:
    """Independent rows with aᵢ·θ = 1, where θ = Σ λᵢaᵢ and λ ≥ 0. As columns, the rows are QR."""

    def __init__(self, width: int) -> None:
        self.rows: list[Vector] = []
        self.multipliers, self.theta = np.zeros(0), np.zeros(width)
        self.q, self.r = np.zeros((width, 0)), np.zeros((0, 0))

    def ceiling(self) -> float:
        if not self.rows:
            return 0.0
        shares = np.maximum(self.multipliers, 0)
        return float(linalg.norm(shares @ np.array(self.rows)) / shares.sum()) if shares.any() else np.inf

    def add(self, row: Vector) -> bool:
        """Make this row tight, releasing those whose multiplier falls to 0. False if no θ can satisfy it too."""
        multiplier = 0.0
        while True:
            inside = row @ self.q
            outside = row - self.q @ inside
            again = outside @ self.q  # a second projection restores the digits that the first lost
            inside, outside = inside + again, outside - self.q @ again
            length = float(linalg.norm(outside))
            independent = length > 100 * EPSILON * linalg.norm(row)
            trade = linalg.solve_triangular(self.r, inside) if self.rows else inside
            limits = np.divide(self.multipliers, trade, out=np.full(len(trade), np.inf), where=trade > 0)
            full = (1 - row @ self.theta) / length**2 if independent else np.inf
            step = float(min(full, limits.min(initial=np.inf)))
            if step == np.inf:
                return False
            self.multipliers, multiplier = self.multipliers - step * trade, multiplier + step
            if step == full:
                break
            self.theta = self.theta + step * independent * outside
            self._release(int(limits.argmin()))
        self.rows.append(row.copy())
        self.multipliers = np.append(self.multipliers, multiplier)
        self.q, self.r = np.column_stack([self.q, outside / length]), np.pad(self.r, (0, 1))
        self.r[:, -1] = np.append(inside, length)
        self.theta = self.q @ linalg.solve_triangular(self.r, np.ones(len(self.r)), trans="T")
        return True

    def _release(self, index: int) -> None:
        del self.rows[index]
        self.multipliers, count = np.delete(self.multipliers, index), len(self.rows)
        q, r = linalg.qr_delete(self.q, self.r, index, which="col") if count else (self.q, self.r)
        self.q, self.r = q[:, :count], r[:count, :count]
