"""Out-of-bag permutation importance (Breiman 2001), member by member."""

from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from tenfold.arrays import Indices, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.data.table import Schema, Table
from tenfold.errors import InputError, quote, suggestion
from tenfold.interface.settings import as_list
from tenfold.models.trees.growing import bootstrap_draws, group_codes
from tenfold.predictors.trees.committee import Committee
from tenfold.predictors.trees.ensemble import Ensemble, as_block
from tenfold.predictors.trees.traversal import ROOM_FOR_WALKERS, Block, Shuffle, shuffled_losses
from tenfold.resampling.losses import misclassified, squared_error
from tenfold.runtime.parallel import checkpoint, run_tasks, task_rng

MEMBERS_PER_TASK = 25

# The positions of the columns that are shuffled together, for each set.
Sets = list[list[int]]


def column_sets(columns: Any, schema: Schema) -> dict[str, list[int]]:
    """The positions that are shuffled together, by label."""
    if isinstance(columns, Mapping):
        sets = {str(label): _positions(own, schema) for label, own in columns.items()}
    else:
        groups = [[position] for position in range(len(schema))]
        if columns is not None:
            groups = [_positions(own, schema) for own in as_list(columns)]
        sets = {" + ".join(schema.names[position] for position in group): group for group in groups}
    if not sets or not all(sets.values()):
        raise InputError("columns has nothing to shuffle. Name at least one column in each set.")
    return sets


def _positions(names: Any, schema: Schema) -> list[int]:
    return [_position(name, schema) for name in as_list(names)]


def _position(name: Any, schema: Schema) -> int:
    if str(name) in schema.names:
        return schema.names.index(str(name))
    if isinstance(name, Integral) and not isinstance(name, bool) and 0 <= int(name) < len(schema):
        return int(name)
    raise InputError(f"The model has no column {quote(name)}. {suggestion(name, schema.names)}")


def rises_in_error(
    members: Ensemble | Committee, seeds: Indices, sample: Sample, sets: Sets, n_jobs: int | None
) -> Matrix:
    """For each member that left out rows, the rise in its error on them when each set is shuffled among them."""
    if isinstance(members, Committee):
        task = partial(_estimators_rises, members, seeds, sample, sets)
    else:
        trees = members.voting() if members.n_classes else members
        # Rows that the first tree finds alike tend to meet the same nodes, and so to find them in cache.
        order = np.argsort(Ensemble.of([trees.tree(0)], 0).predict(sample.table, n_jobs), kind="stable")
        source = as_block(sample.table.take(order))
        task = partial(_trees_rises, trees, source, np.argsort(order), seeds, sample, sets)
    indices = range(len(members))
    batches = [indices[start : start + MEMBERS_PER_TASK] for start in indices[::MEMBERS_PER_TASK]]
    rises = [each for batch in run_tasks(task, batches, n_jobs) for each in batch]
    return np.reshape(rises, (-1, len(sets)))


def _shuffles(seeds: Indices, sample: Sample, batch: range) -> Iterator[tuple[int, Indices, Indices, Vector]]:
    """Each member's index, the rows that it left out, their donors, and their shares of the weight."""
    groups = group_codes(sample)
    for index in batch:
        checkpoint()
        rows = np.flatnonzero(bootstrap_draws(seeds[index], len(sample), groups) == 0)
        if len(rows):
            weights, rng = sample.weights[rows], task_rng(int(seeds[index]))
            # Among a few groups, a shuffle would often hand a row its own group's value, so any row may give.
            donors = rng.permutation(rows) if groups is None else rng.permutation(len(sample))[: len(rows)]
            yield index, rows, donors, weights / weights.sum()


def _trees_rises(
    trees: Ensemble, source: Block, place: Indices, seeds: Indices, sample: Sample, sets: Sets, batch: range
) -> list[Vector]:
    """Row i of the sample is row `place[i]` of `source`."""
    block, found = source._replace(numbers=source.numbers.copy(), keys=source.keys.copy()), []
    columns, starts = np.concatenate(sets) + 1, np.cumsum([0, *map(len, sets)])
    scratch = np.empty((3, ROOM_FOR_WALKERS), dtype=np.uint32)
    by_row, flags = np.empty((2, len(sample)), dtype=np.uint32), np.zeros(source.width, dtype=np.uint32)
    for index, rows, donors, weights in _shuffles(seeds, sample, batch):
        (links, values, lists, _), rises = trees.tree(index), np.zeros(len(sets))
        at = np.argsort(place[rows])
        rows, targets = place[rows[at]], sample.y[rows[at]].astype(np.float64)
        shuffle = Shuffle(rows, place[donors[at]], targets, weights[at], columns, starts, trees.n_classes > 0)
        first, losses = np.empty(len(values), dtype=np.uint32), np.empty(len(rows))
        tree = Ensemble.of([trees.tree(index)], 0).nodes, links.reshape(-1), values, lists
        shuffled_losses(*tree, source, block, shuffle, scratch, by_row, flags, first, losses, rises)
        found.append(rises)
    return found


def _estimators_rises(
    committee: Committee, seeds: Indices, sample: Sample, sets: Sets, batch: range
) -> list[Vector]:
    loss, table, found = misclassified if sample.n_classes else squared_error, sample.table, []
    for index, rows, donors, weights in _shuffles(seeds, sample, batch):
        errors = []
        for columns in [[], *sets]:
            values = table.values[rows]
            values[:, columns] = table.values[:, columns][donors]
            predicted = committee.predict_one(index, Table(values, table.schema))
            errors.append(weights @ loss(sample.y[rows], predicted))
        found.append(np.subtract(errors[1:], errors[0]))
    return found
