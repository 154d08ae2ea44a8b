"""The fits that a study hands to its user."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from tenfold.data.sample import Sample
from tenfold.estimator.base import Estimator
from tenfold.predictors.base import Predictor
from tenfold.study.assess.inference import withhold_wrong_tests
from tenfold.study.compare.stages import Selection


@dataclass(frozen=True)
class FinalFits:
    """Each model, and its `training` rows, which are sliced only if they are asked for.

    `sample` is every row of the table, with any column that the comparison added.
    """

    selection: Selection
    sample: Sample
    models: dict[str, Estimator[Any]]
    training: dict[str, Callable[[], Sample]]
    refitted_on_test: bool


def final_fits(selection: Selection) -> FinalFits:
    plan, prepared, winner = selection.plan, selection.plan.prepared, selection.ranking.winner
    sample, part = prepared.sample, plan.splits[0][0]
    if len(plan.sample.table.schema) > len(sample.table.schema):
        sample = prepared.with_time(sample)
    models = {name: fit.build() for name, fit in selection.fits.items()}
    training: dict[str, Callable[[], Sample]] = {}
    for name, fit in selection.fits.items():
        rows = slice(None) if plan.by_folds or fit.fitted.n_rows > len(part) else part
        training[name] = partial(plan.sample.take, rows)

    latest = None
    test_was_asked_for = prepared.test is not None or prepared.options.test_size is not None
    if sample.times is not None and plan.test is not None and not test_was_asked_for:
        # A large table's test rows are its latest, without which the saved model would start out of date.
        latest = _fit_winner(selection, sample)
    if latest is not None:
        models[winner], training[winner] = latest.build(), partial(sample.take, slice(None))
    withhold_wrong_tests(models, plan.sample, prepared.options, prepared.dependence.subjects)
    return FinalFits(selection, sample, models, training, latest is not None)


def _fit_winner(selection: Selection, sample: Sample) -> Predictor | None:
    parts = selection.parts
    selection.fitter.total += len(parts)
    attempts = selection.fitter.attempt_all([(each, None, None) for each in parts], sample)
    fits = {
        each.name: attempt.fit
        for each, attempt in zip(parts, attempts, strict=True)
        if attempt.fit is not None
    }
    if selection.blend is not None and selection.best.candidate.blends and len(fits) == len(parts):
        return selection.blend.predictor(fits, sample)
    return fits.get(selection.ranking.winner)
