"""How a stream's design comes to be that of one fit to all its rows, whatever their order.

Levels, gaps and fills change the design only in ways that the totals of earlier rows can follow exactly.
"""

from dataclasses import replace

import numpy as np

from tenfold.arrays import Mask
from tenfold.data.blueprint import Blueprint, ColumnBlueprint, learn_blueprint
from tenfold.data.table import Schema, Table
from tenfold.findings import collecting
from tenfold.predictors.bayes.totals import Totals


def with_levels_of(schema: Schema, batch: Table) -> Schema:
    """The schema with the batch's levels too, sorted or in the order that was declared."""
    levels, seen = list(schema.levels), batch.compact().schema.levels
    for column in schema.categories:
        every, listed = {*levels[column], *seen[column]}, batch.schema.levels[column]
        if len(every) == len(levels[column]):
            continue
        if schema.names[column] not in schema.declared:
            listed = tuple(sorted(every))
        elif not every <= set(listed):
            listed = tuple(dict.fromkeys(levels[column] + listed))
        levels[column] = tuple(level for level in listed if level in every)
    return replace(schema, levels=tuple(levels))


def widened(old: ColumnBlueprint, totals: Totals, schema: Schema, gaps: Mask) -> tuple[Blueprint, Totals]:
    """A term for each of the schema's levels and each column's `gaps`. New terms are 0 in the earlier rows."""
    length = max(1, *map(len, schema.levels))
    examples = np.zeros((length + 1, len(schema)))
    for column in schema.categories:
        examples[:, column] = np.resize(np.arange(len(schema.levels[column])), length + 1)
    examples[-1, gaps] = np.nan
    examples[:, [column for column in schema.categories if not schema.levels[column]]] = np.nan
    with collecting():  # these are not the user's rows
        learnt = learn_blueprint(Table(examples, schema), np.ones(length + 1), max_levels=None)
    new = replace(learnt, fills=old.fills)
    places = {key: place for place, key in enumerate(zip(new.sources.tolist(), new.terms, strict=True))}
    kept = [places[key] for key in zip(old.sources.tolist(), old.terms, strict=True)]
    return new, totals.spread([*kept, len(new)], len(new) + 1)


def refilled(blueprint: Blueprint, totals: Totals) -> tuple[Blueprint, Totals]:
    """The fills and shares of levels that all the rows so far teach, and the totals under those fills.

    A new fill adds a multiple of the gaps' indicator to its column.
    """
    if not isinstance(blueprint, ColumnBlueprint):
        return blueprint, totals
    starts, mean = np.searchsorted(blueprint.sources, np.arange(len(blueprint.fills))), totals.mean
    fills, gapped = mean[starts], starts[blueprint.gapped]
    old, present = blueprint.fills[blueprint.gapped], 1 - mean[gapped + 1]
    moves = (totals.origin[gapped] - old + totals.offset[gapped]) / np.where(present > 0, present, np.inf)
    fills[blueprint.gapped] = old + moves
    categories = tuple(
        replace(coding, shares=mean[starts[coding.column] :][: len(coding.labels)])
        for coding in blueprint.categories
    )
    totals = totals.with_sums(gapped.tolist(), (gapped + 1).tolist(), moves)
    return replace(blueprint, fills=fills, categories=categories), totals
