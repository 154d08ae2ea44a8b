"""What can be seen in a table before any model is fitted. Each finding gives its remedy."""

import numpy as np
from scipy import stats

from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.errors import plural, quote, quote_all
from tenfold.findings import notify
from tenfold.predictors.study.target import Target
from tenfold.runtime.parallel import task_rng
from tenfold.study.prepare.dependence.copies import shared_rows
from tenfold.study.prepare.nines import report_nines
from tenfold.study.prepare.splits import SplitPlan

_LEAK_ROWS = 5000
# A column leaks if neighbours in its order differ by at most this share of what chance would give.
_LEAK_SHARE = 0.025
_RARE_CLASS_ROWS = 10
_FEW_TEST_ROWS = 20


def screen(plan: SplitPlan) -> None:
    """Report what could make a score mislead. Nothing is changed."""
    prepared = plan.prepared
    sample, target = prepared.sample, prepared.target
    _leaks(sample, target, prepared.options.seed)
    report_nines(sample.table)
    _many_gaps(sample.table)
    if sample.classes is not None:
        _rare_classes(sample, target)
    if plan.test is not None:
        _screen_test(plan.test, plan.sample, target, separate_table=prepared.test is not None)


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
        by_chance = len(y) * (1 - np.square(np.bincount(y) / len(y)).sum())
        unavoidable = len(np.unique(y)) - 1
    if by_chance < 8:
        return
    for column, name in enumerate(sample.table.schema.names):
        steps = np.diff(y[np.argsort(sample.table.values[rows, column], kind="stable")])
        change = np.square(steps).sum() if sample.classes is None else np.count_nonzero(steps)
        if change - unavoidable <= _LEAK_SHARE * by_chance:
            message = (
                f"{quote(name)} alone predicts {quote(target.name)} almost perfectly. It is kept, but if it "
                "would not be known at the time of prediction, every score here is too good: add it to --drop."
            )
            notify("leak", message, [name])


def _screen_test(test: Sample, training: Sample, target: Target, *, separate_table: bool) -> None:
    """Report what could make the test rows' score mislead."""
    if len(test) < _FEW_TEST_ROWS:
        message = (
            f"The headline rests on only {plural(len(test), 'test row')}. Use more, or none: the folds "
            "then give it."
        )
        notify("small_test", message)
    if test.classes is not None and not test.class_weights.all():
        absent = quote_all(np.array(target.labels)[test.class_weights == 0])
        message = f"No test row is of the class {absent}, so the headline says nothing of it."
        notify("rare_class", message, [target.name])
    if separate_table and (copies := shared_rows(test, training)) > 0.02 * len(test):
        message = (
            f"{copies:,} of the {len(test):,} test rows are also training rows, so the headline is too "
            "good. Take them out."
        )
        notify("leak", message)


def _many_gaps(table: Table) -> None:
    gapped = np.flatnonzero(table.has_gaps)
    emptiest = (column for column in gapped if np.isnan(table.values[:, column]).mean() > 0.4)
    names = [table.schema.names[column] for column in emptiest]
    if names:
        message = (
            f"More than 40% of the cells are empty in {quote_all(names)}. The models learn from whether a cell "
            "is empty; add such a column to --drop if new rows will be filled in differently."
        )
        notify("many_gaps", message, names, quiet=True)


def _rare_classes(sample: Sample, target: Target) -> None:
    counts = np.bincount(sample.y, minlength=sample.n_classes)
    rare = np.flatnonzero((counts < _RARE_CLASS_ROWS) | ((counts < 0.01 * counts.max()) & (counts < 100)))
    if len(rare):
        sizes = {target.labels[label]: plural(int(counts[label]), "row") for label in rare[:8]}
        listed = ", ".join(f"{quote(label)} ({size})" for label, size in sizes.items())
        message = (
            f"{quote(target.name)} has {plural(len(rare), 'rare class', 'rare classes')}: {listed}. "
            "The scores say little about so few rows: collect more, or merge classes."
        )
        notify("rare_class", message, [target.name], quiet=True)
