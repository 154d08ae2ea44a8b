"""The parts of a table where the held-out losses are larger than in the rest, allowing for the search.

Among hundreds of slices, some look bad by chance. So each is compared with the worst that the whole search
finds in losses whose link to the columns has been broken (Westfall and Young's maximum statistic).
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from tenfold.arrays import Array, Indices, Mask, Vector
from tenfold.data.table import Table
from tenfold.runtime.parallel import task_rng

LEAST_ROWS, LEAST_UNITS = 30, 10
_LEAST_SHARE = 0.01
_LEVEL = 0.05
# On a large table a trifling difference is significant, so the mean loss must also be this many times the rest's.
_LEAST_RATIO = 1.2
# Higher ranks need not mean a higher mean: many false alarms can cost as much as a few misses. So the mean must
# also pass an ordinary one-sided test at 5%.
_LEAST_Z_OF_MEAN = 1.645
_FLIPS = 999
# These bound the work: more rows are sampled, and more units are dealt into bundles.
_MOST_CELLS, _MOST_BUNDLES, _MOST_LEVELS = 2_000_000, 1000, 20
# A number's bands, as their first and last tenth of the rows: each fifth, and a narrower and a wider tail.
_BANDS = ((0, 1), (2, 3), (4, 5), (6, 7), (8, 9), (0, 0), (9, 9), (0, 3), (6, 9))


@dataclass(frozen=True)
class Slice:
    """The rows whose value in `column` is from `low` to `high`. A level is its code, and NaN stands for the gaps."""

    column: int
    low: float
    high: float

    def holds(self, values: Vector) -> Mask:
        """Which of the column's values are in the slice."""
        return np.isnan(values) if np.isnan(self.low) else (values >= self.low) & (values <= self.high)


@dataclass(frozen=True)
class SliceSearch:
    """How many slices were tried, and those that stand out: one for a column at most, the clearest first."""

    n_tried: int
    found: list[Slice]


def search_slices(
    table: Table, losses: Vector, weights: Vector, units: Indices, seed: int, skip: Collection[str] = ()
) -> SliceSearch:
    """Search every column but those in `skip`. Rows of one unit may be alike, and units are independent.

    If the losses are unrelated to the columns, any slice at all is found in about 5% of tables, or fewer.
    """
    rng = task_rng(seed, 11)
    used = rng.permutation(len(table))[: _MOST_CELLS // max(len(table.schema), 1)]
    table, losses, weights = table.take(used), losses[used], weights[used]
    bundles = _bundled(units[used], rng)
    if bundles.max() + 1 < LEAST_UNITS:
        return SliceSearch(0, [])
    scores = _normal_scores(losses)
    scores -= np.average(scores, weights=weights)
    # Giving each unit's scores a random sign keeps their size and dependence, and leaves only chance.
    flips = rng.choice([-1.0, 1.0], size=(_FLIPS, bundles.max() + 1))
    least = max(LEAST_ROWS, _LEAST_SHARE * len(table))

    n_tried, by_chance, worse = 0, np.zeros(_FLIPS), []
    for column in (at for at, name in enumerate(table.schema.names) if name not in skip):
        values = np.ascontiguousarray(table.values[:, column])
        masks = {each: each.holds(values) for each in _slices(values, column, table.schema.kinds[column])}
        masks = {
            each: inside for each, inside in masks.items() if least <= inside.sum() <= len(table) - least
        }
        if not masks:
            continue
        contrasts = [_contrast(inside, scores, weights, bundles) for inside in masks.values()]
        n_tried += len(masks)
        terms = np.column_stack([terms for _, terms in contrasts])
        by_chance = np.maximum(by_chance, (flips @ terms).max(axis=1))
        for (each, inside), (statistic, _) in zip(masks.items(), contrasts, strict=True):
            if _is_much_worse(inside, losses, weights, bundles):
                worse.append((statistic, each))

    bar = np.quantile(by_chance, 1 - _LEVEL, method="higher")
    clearest: dict[int, Slice] = {}
    for statistic, each in sorted(worse, key=lambda pair: -pair[0]):
        if statistic > bar:
            clearest.setdefault(each.column, each)
    return SliceSearch(n_tried, list(clearest.values()))


def _bundled(units: Indices, rng: np.random.Generator) -> Indices:
    codes = np.unique(units, return_inverse=True)[1]
    return np.asarray((rng.permutation(codes.max() + 1) % _MOST_BUNDLES)[codes])


def _normal_scores(losses: Vector) -> Array:
    """The losses' ranks as normal quantiles, which are symmetric however skewed the losses are.

    Equal losses share their mean rank.
    """
    _, codes, counts = np.unique(losses, return_inverse=True, return_counts=True)
    return np.asarray(special.ndtri((np.cumsum(counts) - counts / 2) / len(losses))[codes])


def _slices(values: Vector, column: int, kind: str) -> Iterator[Slice]:
    """A column's gaps, and its commonest levels or its bands."""
    yield Slice(column, np.nan, np.nan)
    known = np.sort(values[~np.isnan(values)])
    if kind in ("category", "boolean"):
        codes, counts = np.unique(known[known >= 0], return_counts=True)
        for code in codes[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]:
            yield Slice(column, code, code)
        return
    tenths = np.searchsorted(known, known) * 10 // max(len(known), 1)  # equal values share one
    for first, last in _BANDS:
        if len(band := known[(tenths >= first) & (tenths <= last)]):
            yield Slice(column, band[0], band[-1])


def _contrast(inside: Mask, scores: Vector, weights: Vector, bundles: Indices) -> tuple[float, Array]:
    """A z statistic for the slice against the rest, and each bundle's part in it, scaled to a norm of 1."""
    sides = weights * (inside - np.average(inside, weights=weights))
    totals = np.bincount(bundles, sides * scores)
    error = float(np.linalg.norm(totals)) or 1.0
    # A few rows that happen to have equal losses, such as no mistakes, would make that error far too small.
    if_independent = float(np.linalg.norm(sides) * scores.std())
    return totals.sum() / max(error, if_independent), totals / error


def _is_much_worse(inside: Mask, losses: Vector, weights: Vector, bundles: Indices) -> bool:
    within, rest = (np.average(losses[part], weights=weights[part]) for part in (inside, ~inside))
    if within <= _LEAST_RATIO * rest:
        return False
    centred = losses - np.average(losses, weights=weights)
    return bool(_contrast(inside, centred, weights, bundles)[0] > _LEAST_Z_OF_MEAN)
