"""How alike the members of an ensemble are.

Over training sets and bootstrap samples, a member's prediction at a row has variance σ², and two members'
predictions have correlation ρ. The mean of B members then has variance ρσ² + (1 − ρ)σ²/B. One ensemble shows
the second part, as the variance among its members. The first needs other training sets, so it is measured
between ensembles grown on disjoint halves of the rows, or of the groups.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from tenfold.arrays import Array, Indices, Vector
from tenfold.data.sample import Sample
from tenfold.errors import InputError, plural
from tenfold.findings import collecting
from tenfold.models.forests.out_of_bag import Recipe
from tenfold.models.trees.growing import group_codes, left_out
from tenfold.predictors.trees.committee import moments
from tenfold.runtime.parallel import run_tasks, task_rng

REPEATS = 10
MEMBERS_PER_HALF = 15
# Each repeat sets aside this share of the rows, on which it compares the halves.
SHARE_COMPARED = 0.1
LEAST_UNITS = 20


def variance_among(predictions: Iterable[Array], weights: Vector) -> tuple[Array, float]:
    """The members' mean at each row, and their variance averaged over the rows that have one."""
    means, spreads = moments(predictions)
    return means, _mean_square(spreads, weights)


def _mean_square(values: Array, weights: Vector) -> float:
    """Probabilities count as in the Brier score: one of two classes, or the sum over more."""
    squares = np.square(values).reshape(len(values), -1)
    totals = squares.sum(axis=1) / (2 if squares.shape[1] == 2 else 1)
    known = ~np.isnan(totals)
    return float(np.average(totals[known], weights=weights[known])) if known.any() else np.nan


def correlation(sample: Sample, recipe: Recipe, n_jobs: int | None) -> float:
    """ρ: the variance between training sets, over that plus the variance within one."""
    count, unit = (len(sample), "row") if sample.groups is None else (len(np.unique(sample.groups)), "group")
    if count < LEAST_UNITS:
        raise InputError(
            f"Estimating ρ needs {LEAST_UNITS} {unit}s, but the model has {plural(count, unit)}."
        )
    repeats = run_tasks(partial(_compare_halves, sample, recipe), range(REPEATS), n_jobs)
    between, within = np.mean(repeats, axis=0)
    between = max(between, 0.0)
    return float(between / (between + within)) if between + within > 0 else np.nan


def _parts(sample: Sample, rng: np.random.Generator) -> list[Indices]:
    """The rows to compare on, and two halves of the rest. Groups stay whole."""
    groups = group_codes(sample)
    order = rng.permutation(len(sample) if groups is None else int(groups.max()) + 1)
    count = round(SHARE_COMPARED * len(order))
    parts = [order[:count], order[count::2], order[count + 1 :: 2]]
    return parts if groups is None else [np.flatnonzero(np.isin(groups, part)) for part in parts]


def _compare_halves(sample: Sample, recipe: Recipe, repeat: int) -> tuple[float, float]:
    rng = task_rng(recipe.seed, 2, repeat)
    compared, *halves = _parts(sample, rng)
    test, every = sample.take(compared), [left_out(np.zeros(len(compared)))] * MEMBERS_PER_HALF
    means, within = [], 0.0
    for half in halves:
        small = replace(recipe, n_members=MEMBERS_PER_HALF, seed=int(rng.integers(2**31)))
        with collecting():  # the fit has already said what there is to say about these rows
            members = small.grow(sample.take(half).renumbered(), 1)[0]
        mean, variance = variance_among(members.each(test.table, every), test.weights)
        means.append(mean)
        within += variance / 2
    # Half of the squared difference between two independent means is the variance of one.
    return _mean_square(means[0] - means[1], test.weights) / 2 - within / MEMBERS_PER_HALF, within
