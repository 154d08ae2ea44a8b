"""What can be seen in a table before any model is fitted. Each finding gives its remedy."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.errors import plural, quote, quote_all
from tenfold.findings import notify
from tenfold.parallel import task_rng
from tenfold.study.features import words_of
from tenfold.study.target import Target

_SUBJECT_WORDS = frozenset({"customer", "household", "participant", "patient", "person", "subject", "user"})
_LEAK_ROWS = 5000
_RARE_CLASS_ROWS = 10
_FEW_TEST_ROWS = 20


def screen(sample: Sample, target: Target, seed: int) -> None:
    """Report what could make a score mislead. Nothing is changed."""
    _leaks(sample, target, seed)
    _duplicates(sample)
    _many_gaps(sample.table)
    if sample.groups is None and sample.times is None:
        _repeated_identifiers(sample.table)
    if sample.classes is not None:
        _rare_classes(sample, target)


def _leaks(sample: Sample, target: Target, seed: int) -> None:
    """Sorted by a column that gives the target away, neighbouring rows have nearly the same target.

    This sees any shape of relation, and categories. Rows are shuffled first, so that ties in the
    column do not inherit the file's order, and a regression target is ranked, so that outliers do not count.
    """
    rows = task_rng(seed, 3).permutation(len(sample))[:_LEAK_ROWS]
    y = sample.y[rows] if sample.classes is not None else stats.rankdata(sample.y[rows])
    if sample.classes is None:
        by_chance, unavoidable = 2 * y.var() * len(y), 0
    else:
        by_chance, unavoidable = (
            len(y) * (1 - np.square(np.bincount(y) / len(y)).sum()),
            len(np.unique(y)) - 1,
        )
    if by_chance < 8:
        return
    for column, name in enumerate(sample.table.schema.names):
        steps = np.diff(y[np.argsort(sample.table.values[rows, column], kind="stable")])
        change = np.square(steps).sum() if sample.classes is None else np.count_nonzero(steps)
        if change - unavoidable <= 0.025 * by_chance:
            message = (
                f"{quote(name)} alone predicts {quote(target.name)} almost perfectly. It is kept, but if it "
                "would not be known at the time of prediction, every score here is too good: add it to --drop."
            )
            notify("leak", message, [name])


def _row_hashes(sample: Sample) -> pd.Series:
    """Equal for rows with the same features and target."""
    features = pd.util.hash_pandas_object(pd.DataFrame(sample.table.values, copy=False), index=False)
    return pd.util.hash_pandas_object(pd.DataFrame({"features": features, "y": sample.y}), index=False)


def _repeats_by_chance(sample: Sample) -> bool:
    """Whether the columns have so few values that unrelated rows would often be equal."""
    log_chance = 0.0
    for values in (sample.y, *sample.table.values.T):
        counts = np.unique(values[:: -(-len(values) // _LEAK_ROWS)], return_counts=True)[1]
        if not (equal_pairs := counts @ (counts - 1)):
            return False
        log_chance += np.log(equal_pairs / (counts.sum() * (counts.sum() - 1)))
    return bool(log_chance + np.log(len(sample)) > np.log(0.001))


def _duplicates(sample: Sample) -> None:
    rows = pd.DataFrame({"row": _row_hashes(sample)})
    if sample.groups is not None:  # copies within a group are never on both sides of a split
        rows = rows.assign(group=sample.groups).drop_duplicates()
    if not (repeats := int(rows["row"].duplicated().sum())):
        return
    count = (
        f"{plural(repeats, 'row repeats', 'rows repeat')} an earlier row exactly "
        f"({repeats / len(sample):.1%} of all)."
    )
    if _repeats_by_chance(sample):
        advice = "With so few distinct values, unrelated rows do that too, so remove only known copies."
    else:
        advice = (
            "If they are copies, a model is tested on rows that it has seen: remove them, or tie them "
            "together with --group."
        )
    notify("duplicates", f"{count} {advice}", quiet=True)


def screen_test(test: Sample, training: Sample, target: Target, *, separate_table: bool) -> None:
    """Report what could make the test rows' score mislead."""
    if len(test) < _FEW_TEST_ROWS:
        message = (
            f"The headline rests on only {plural(len(test), 'test row')}. Use more, or none: the folds "
            "then give it."
        )
        notify("small_test", message)
    if test.classes is not None and not test.class_weights.all():
        absent = quote_all(np.array(target.labels)[test.class_weights == 0])
        notify(
            "rare_class",
            f"No test row is of the class {absent}, so the headline says nothing of it.",
            [target.name],
        )
    if separate_table and not _repeats_by_chance(training):
        known = replace(test, table=test.table.recode(training.table.schema))
        if (copies := int(_row_hashes(known).isin(_row_hashes(training)).sum())) > 0.02 * len(test):
            message = (
                f"{copies:,} of the {len(test):,} test rows are also training rows, so the headline is "
                "too good. Take them out."
            )
            notify("leak", message)


def _many_gaps(table: Table) -> None:
    gapped = np.flatnonzero(table.has_gaps)
    names = [
        table.schema.names[column] for column in gapped if np.isnan(table.values[:, column]).mean() > 0.4
    ]
    if names:
        message = (
            f"More than 40% of the cells are empty in {quote_all(names)}. The models learn from whether a cell "
            "is empty; add such a column to --drop if new rows will be filled in differently."
        )
        notify("many_gaps", message, names, quiet=True)


def _repeated_identifiers(table: Table) -> None:
    for column, (name, kind) in enumerate(zip(table.schema.names, table.schema.kinds, strict=True)):
        words = words_of(name) - {"no", "number"}
        # "patient" names a subject, and "patient age" does not.
        telling = "id" in words or (len(words) == 1 and words <= _SUBJECT_WORDS)
        if kind != "category" and not telling:
            continue
        values = table.values[:, column]
        seen = values[~np.isnan(values)]
        distinct = len(np.unique(seen))
        if (10 if telling else max(30, len(seen) / 20)) <= distinct < len(seen) and not (seen % 1).any():
            message = (
                f"{quote(name)} looks like an identifier that repeats ({distinct:,} values in {len(seen):,} rows). "
                "If predictions are for new ones, these scores are too good: name the column in --group."
            )
            notify("repeated_identifier", message, [name], quiet=True)


def _rare_classes(sample: Sample, target: Target) -> None:
    counts = np.bincount(sample.y, minlength=sample.n_classes)
    rare = np.flatnonzero((counts < _RARE_CLASS_ROWS) | ((counts < 0.01 * counts.max()) & (counts < 100)))
    if len(rare):
        listed = ", ".join(
            f"{quote(target.labels[label])} ({plural(int(counts[label]), 'row')})" for label in rare[:8]
        )
        message = (
            f"{quote(target.name)} has {plural(len(rare), 'rare class', 'rare classes')}: {listed}. "
            "The scores say little about so few rows: collect more, or merge classes."
        )
        notify("rare_class", message, [target.name], quiet=True)
