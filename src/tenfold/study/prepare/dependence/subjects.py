"""A column that names subjects, each of which has several rows and its own level of the target.

Any category can have its own levels of the target. Subjects also have traits, which are columns that never
change within one, or else the file lists them one after another, or they are many, with a few rows each.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from tenfold.arrays import Indices, Matrix, Vector
from tenfold.data.columns import convert_column
from tenfold.data.features.kinds import text_kind
from tenfold.data.sample import Sample
from tenfold.errors import InputError
from tenfold.runtime.parallel import task_rng
from tenfold.study.prepare.dependence.residuals import residuals, rows_to_read

_FEWEST_SUBJECTS = 8
# Months have a season and towns a region, so with fewer subjects than this the traits must tell them apart.
_ENOUGH_FOR_ANY_TRAIT = 20
_ENOUGH_WITHOUT_TRAITS, _MOST_ROWS_WITHOUT_TRAITS = 30, 20
_MOST_PAIRS, _MOST_TESTED = 2000, 3
_SIGNIFICANCE, _LEAST_CORRELATION = 1e-4, 0.1


class _Suspect(NamedTuple):
    """`codes` follow the order of the values, with -1 for a gap. A higher `rank` is more like a subject's name."""

    name: str
    codes: Indices
    rank: tuple[float, ...]


def find_subjects(sample: Sample, columns: pd.DataFrame, seed: int) -> tuple[str, Indices] | None:
    """The column, and a code for each row of the table. A row with a gap there is a subject of its own."""
    schema, suspects = sample.table.schema, []
    position = {name: index for index, name in enumerate(schema.names)}
    for name in columns.columns:
        if name in position:
            values, kind = sample.table.values[:, position[name]], schema.kinds[position[name]]
            if kind == "category" and text_kind(sample.table, position[name]) == "time of day":
                continue
        else:
            try:
                values, kind = convert_column(columns[name].iloc[sample.rows], name)[:2]
            except InputError:  # a dropped column may hold anything
                continue
        if kind in ("number", "category") and (suspect := _suspect(sample, name, values, kind == "category")):
            suspects.append(suspect)
    for suspect in sorted(suspects, key=lambda each: each.rank, reverse=True)[:_MOST_TESTED]:
        if _own_levels(sample, suspect, seed):
            codes = pd.factorize(columns[suspect.name])[0].astype(np.int64)
            return suspect.name, np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)
    return None


def _suspect(sample: Sample, name: str, values: Vector, is_text: bool) -> _Suspect | None:
    glimpse = values[task_rng(0).integers(len(values), size=5000)] if len(values) > 20_000 else values
    if not _FEWEST_SUBJECTS <= len(pd.unique(glimpse)) < len(glimpse):
        return None
    codes, distinct = pd.factorize(values, sort=True)
    sizes = np.bincount(codes[codes >= 0])
    mostly_repeated = sizes[sizes > 1].sum() >= len(codes) / 2
    if len(sizes) < _FEWEST_SUBJECTS or sizes.max() > len(codes) / 4 or not mostly_repeated:
        return None
    others = [column for column, other in enumerate(sample.table.schema.names) if other != name]
    traits = _traits(sample.table.values, others, codes)
    is_code = is_text or not (distinct % 1).any()
    if traits and len(sizes) < _ENOUGH_FOR_ANY_TRAIT:
        one_each = np.unique(codes, return_index=True)[1]
        kinds = len(pd.DataFrame(sample.table.values[one_each][:, traits]).drop_duplicates())
        if kinds <= len(sizes) / 2:
            return None
    if not traits and not (is_code and _look_like_subjects(codes, sizes, is_text)):
        return None
    # A trait may part the rows just as the name does. The name is text, or the densest whole numbers.
    density = 2.0 if is_text else len(distinct) / (np.ptp(distinct) + 1) if is_code else 0.0
    is_feature = name in sample.table.schema.names
    return _Suspect(name, codes.astype(np.int64), (len(traits) + is_feature, density))


def _look_like_subjects(codes: Indices, sizes: Indices, is_text: bool) -> bool:
    """Whether codes occur as subjects do, and not as the levels of a category or an amount."""
    in_runs = np.count_nonzero(np.diff(codes)) < 1.1 * len(sizes)
    balanced = sizes.var() < 0.25 * sizes.mean()  # values drawn at random would have a variance near the mean
    if len(sizes) < _ENOUGH_WITHOUT_TRAITS:
        return bool(in_runs and balanced)
    # Text that people type, such as a job title, is mostly seen once, beside a few very common spellings.
    typed = np.mean(sizes == 1) > 0.5 and sizes.max() > _MOST_ROWS_WITHOUT_TRAITS * sizes.mean()
    return bool(
        in_runs or (sizes.mean() <= _MOST_ROWS_WITHOUT_TRAITS and ((is_text and not typed) or balanced))
    )


def _traits(values: Matrix, columns: list[int], codes: Indices) -> list[int]:
    """The columns that differ between subjects, and all but never within one."""
    order = np.argsort(codes, kind="stable")
    same = np.flatnonzero((np.diff(codes[order]) == 0) & (codes[order][1:] >= 0))
    same = task_rng(0).permutation(same)[:_MOST_PAIRS]
    first, second = order[same], order[same + 1]
    # A few pairs rule out nearly every column.
    hopeful = np.array(columns, dtype=np.int64)
    hopeful = hopeful[(np.abs(values[first[:30]] - values[second[:30]]) > 0).sum(axis=0)[hopeful] <= 2]
    one, other = values[np.ix_(first, hopeful)], values[np.ix_(second, hopeful)]
    within = (np.abs(one - other) > 0).sum(axis=0)
    between = (np.abs(one - np.roll(other, 1, axis=0)) > 0).sum(axis=0)
    traits: list[int] = hopeful[(between >= max(10, 0.1 * len(same))) & (within <= 0.02 * between)].tolist()
    return traits


def _own_levels(sample: Sample, suspect: _Suspect, seed: int) -> bool:
    """Whether the errors of one subject's rows are alike, by an analysis of variance.

    The variance between subjects comes from the differences of neighbours in the column's order, so that the
    smooth effect of an amount, such as age, does not count.
    """
    known = np.flatnonzero(suspect.codes >= 0)
    shuffled = task_rng(seed, 8).permutation(suspect.codes.max() + 1)[suspect.codes[known]]
    rows = known[np.argsort(shuffled, kind="stable")]
    if len(rows) > (most := rows_to_read(sample)):  # whole subjects, or a few rows of each of a few
        turn = pd.Series(rows).groupby(suspect.codes[rows]).cumcount().to_numpy()
        rows = rows[turn < max(most // 100, 2)][:most]
    others = [column for column, name in enumerate(sample.table.schema.names) if name != suspect.name]
    part = sample.take(rows)
    errors = residuals(replace(part, table=part.table.select(others)))
    subject = np.unique(suspect.codes[rows], return_inverse=True)[1]
    sizes = np.bincount(subject)
    means, spare = np.bincount(subject, errors) / sizes, len(rows) - len(sizes)
    if spare == 0 or len(sizes) < 2 or not errors.any():
        return False
    within = np.square(errors - means[subject]).sum() / spare
    # One step, such as a pension's at 65, is no level of each subject's own.
    squares, noise = np.square(np.diff(means)), 1 / sizes[1:] + 1 / sizes[:-1]
    between = np.minimum(squares / noise, np.sort(squares / noise)[-min(3, len(squares))]).mean()
    own = (between - within) * noise.mean() / 2
    # Successive differences overlap, which costs a third of the degrees of freedom.
    critical = stats.f.isf(_SIGNIFICANCE, 2 * (len(sizes) - 1) / 3, spare)
    return bool(between > critical * within and own > _LEAST_CORRELATION * (own + within))
