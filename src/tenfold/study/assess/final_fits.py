"""The fits that a study hands to its user."""

from dataclasses import dataclass, replace
from typing import Any

from tenfold.data.convert import match_table
from tenfold.data.sample import Sample
from tenfold.estimator.base import Estimator
from tenfold.predictors.base import Predictor
from tenfold.study.assess.inference import withhold_wrong_tests
from tenfold.study.compare.stages import Selection
from tenfold.study.prepare.fold_rows import FoldRows, Training


@dataclass(frozen=True)
class FinalFits:
    """Each model, and its `training` rows.

    `sample` is every row of the table, with the user's columns that the comparison used.
    """

    selection: Selection
    sample: Sample
    models: dict[str, Estimator[Any]]
    training: dict[str, Training]
    refitted_on_test: bool


def final_fits(selection: Selection) -> FinalFits:
    plan, prepared, winner = selection.plan, selection.plan.prepared, selection.ranking.winner
    sample, schema = prepared.sample, plan.sample.table.schema
    if not set(schema.names) <= set(sample.table.schema.names):
        sample = prepared.with_time(sample)
    sample = replace(sample, table=match_table(sample.table, schema, "the study"))
    models = {name: fit.build() for name, fit in selection.fits.items()}
    training = {}
    for name, fit in selection.fits.items():
        on_all = plan.by_folds or fit.fitted.n_rows > len(plan.splits[0][0])
        training[name] = Training(plan.rows, None if on_all else 0, fit.fitted.schema)

    latest = None
    test_was_asked_for = prepared.test is not None or prepared.options.test_size is not None
    if sample.times is not None and plan.test is not None and not test_was_asked_for:
        # A large table's test rows are its latest, without which the saved model would start out of date.
        everything = plan.fold_rows(sample, [])
        if (latest := _fit_winner(selection, everything)) is not None:
            models[winner], training[winner] = (
                latest.build(),
                Training(everything, None, latest.fitted.schema),
            )
    withhold_wrong_tests(models, plan.sample, prepared.options, prepared.dependence.subjects)
    return FinalFits(selection, sample, models, training, latest is not None)


def _fit_winner(selection: Selection, rows: FoldRows) -> Predictor | None:
    parts = selection.parts
    selection.fitter.total += len(parts)
    attempts = selection.fitter.attempt_all([(each, None) for each in parts], rows)
    fits = {
        each.name: attempt.fit
        for each, attempt in zip(parts, attempts, strict=True)
        if attempt.fit is not None
    }
    if selection.blend is not None and selection.best.candidate.blends and len(fits) == len(parts):
        return selection.blend.predictor(fits, rows)
    return fits.get(selection.ranking.winner)
