"""The winner's headline, and the model that is saved with it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tenfold.arrays import Array
from tenfold.data.convert import match_table
from tenfold.data.sample import Sample
from tenfold.estimator.base import Estimator, predictor_of, state_of
from tenfold.findings import collecting, relay
from tenfold.predictors.base import Fitted
from tenfold.predictors.study.limits import Horizon
from tenfold.predictors.study.model import ClassificationModel, RegressionModel, Winner
from tenfold.predictors.study.scope import Scope, Subjects, span_in_words
from tenfold.predictors.study.target import Roles, Target
from tenfold.resampling.bootstrap import Estimate, score_with_interval
from tenfold.study.assess.horizon import error_growth, for_next_stretch, reach_of
from tenfold.study.assess.scoring import (
    ORIGINAL_SCALE,
    REFERENCES,
    assess_once,
    held_out_of,
    in_original_units,
    plain_scores,
)
from tenfold.study.assess.smearing import learn_smearing, smeared
from tenfold.study.assess.spread import learn_spread
from tenfold.study.compare.fitting import Contender, predict_rows
from tenfold.study.compare.ranking import Ranking
from tenfold.study.options import Options
from tenfold.study.prepare.rows import Prepared
from tenfold.study.prepare.splits import SplitPlan
from tenfold.study.prepare.target import metrics_of
from tenfold.study.results import HeldOutPredictions


class Assessed(NamedTuple):
    """The fields of `Results` that have the same names."""

    assessment: dict[str, Estimate]
    references: dict[str, dict[str, float]]
    skill: Estimate
    compared: HeldOutPredictions
    tested: HeldOutPredictions | None
    model: RegressionModel | ClassificationModel


def assess_winner(
    prepared: Prepared,
    plan: SplitPlan,
    contenders: Sequence[Contender],
    ranking: Ranking,
    models: Mapping[str, Estimator[Any]],
    final: tuple[Estimator[Any], Sample],
    apart: Roles,
    subjects: Subjects | None,
    options: Options,
) -> Assessed:
    """`final` is the fit to save, with its training rows. `apart` has the roles that the headline's rows are new in."""
    target, seed = prepared.target, options.seed
    predictions = {each.name: each.predictions for each in contenders}
    best = next(each for each in contenders if each.name == ranking.winner)
    winner = _winner(prepared, plan, best, *final)
    rows = _own_columns(plan.held_rows, winner.estimator.fitted)
    compared = HeldOutPredictions(rows, ranking.held_out, best.fits, best.predictions, best.predictions)
    model: RegressionModel | ClassificationModel = ClassificationModel(winner)
    if target.classes is None:
        model, compared = _regression_model(winner, compared, options)

    tested = None
    if plan.test is None:
        assessment, skill = _corrected(ranking, predictions, compared, target), ranking.skill()
    else:
        tested, predictions = _test(plan.test, models, model)
        assessment = assess_once(tested.held_out, tested.predictions, target, tested.in_units, seed)
        skill = Ranking.of(tested.held_out, prepared.metric, predictions, seed).lead_over_baseline(best.name)
    scored, ahead = tested or compared, ""
    if apart.time is not None:
        assert plan.sample.times is not None
        assert scored.rows.times is not None
        assessment = for_next_stretch(assessment, scored.rows, scored.held_out, scored.predictions)
        reach = reach_of(plan) if tested is None else scored.rows.times.max() - plan.sample.times.max()
        ahead = span_in_words(reach, prepared.time_kind)

    promised = {metric: (each.estimate, each.lower, each.upper) for metric, each in assessment.items()}
    winner = replace(winner, assessment=promised, scope=Scope(apart.group, apart.time, ahead, subjects))
    references = {
        name: plain_scores(scored.held_out, predictions[name], target)
        for name in REFERENCES
        if name in predictions
    }
    return Assessed(assessment, references, skill, compared, tested, replace(model, _winner=winner))


def _own_columns(rows: Sample, fitted: Fitted) -> Sample:
    """A winner with a formula is given only the columns that the formula uses."""
    return replace(rows, table=match_table(rows.table, fitted.schema, "the winner"))


def _winner(
    prepared: Prepared, plan: SplitPlan, best: Contender, estimator: Estimator[Any], trained: Sample
) -> Winner:
    """The winner, as yet without its scores."""
    table, target, time = (
        _own_columns(trained, state_of(estimator)).table,
        prepared.target,
        prepared.roles.time,
    )
    lowest, highest = np.fmin.reduce(table.values, axis=0), np.fmax.reduce(table.values, axis=0)
    horizon = None
    if (
        time in table.schema.names
        and table.schema.kinds[column := table.schema.names.index(time)] != "category"
    ):
        growth = error_growth(plan, best, target) if target.classes is None else 0.0
        optional = prepared.offers_time and column == len(table.schema) - 1
        horizon = Horizon(column, float(highest[column]), reach_of(plan), growth, optional)
        highest[column] += horizon.reach  # rows that far ahead are what the model was tested on
    return Winner(
        best.name,
        predictor_of(estimator),
        target,
        prepared.roles,
        prepared.metric,
        {},
        lowest,
        highest,
        horizon=horizon,
    )


def _regression_model(
    winner: Winner, compared: HeldOutPredictions, options: Options
) -> tuple[RegressionModel, HeldOutPredictions]:
    """The winner with its limits and, for a log target, its way back to the original units."""
    rows, held_out, own = compared.rows, compared.held_out, compared.predictions
    time_column = None if winner.horizon is None else winner.horizon.column
    spread, sizes = learn_spread(rows, own, time_column, options.seed, options.jobs)
    compared = replace(compared, covered=spread.covers(rows.y - own, sizes))
    if not winner.target.log:
        return RegressionModel(winner, 1.0, spread), compared
    factor, bands = learn_smearing(held_out, own, sizes)
    in_units = smeared(held_out, own, None if bands is None else bands.of(sizes))
    return RegressionModel(winner, factor, spread, bands), replace(compared, in_units=in_units)


def _corrected(
    ranking: Ranking, predictions: dict[str, Array], compared: HeldOutPredictions, target: Target
) -> dict[str, Estimate]:
    assessment = {metric: ranking.headline(metric, predictions) for metric in metrics_of(target)}
    if target.log:
        # One wild row of a runner-up, once exponentiated, would swamp a correction made in the original
        # units. So the winner's own score takes the factor by which the log scale's was corrected.
        held_out = compared.held_out
        score = score_with_interval(in_original_units(held_out), "rmse", compared.in_units, ranking.seed)
        factor = assessment["rmse"].estimate / (held_out.score("rmse", compared.predictions) or 1.0)
        assessment[ORIGINAL_SCALE] = Estimate(score.estimate * factor, score.lower, score.upper * factor)
    return assessment


def _test(
    test: Sample, models: Mapping[str, Estimator[Any]], model: RegressionModel | ClassificationModel
) -> tuple[HeldOutPredictions, dict[str, Array]]:
    """The winner's one meeting with the test rows. The references predict them too, but nothing is chosen."""
    target, names = model.winner.target, [name for name in (model.name, *REFERENCES) if name in models]
    with collecting() as findings:
        predictions = {name: target.bounded(predict_rows(models[name], test)) for name in names}
    relay(replace(each, message=f"In the test rows: {each.message}", quiet=True) for each in findings)
    own, test = predictions[model.name], _own_columns(test, state_of(models[model.name]))
    tested = HeldOutPredictions(test, held_out_of(test, target), (models[model.name],), own, own)
    if isinstance(model, RegressionModel):
        covered = model.covers(test.table, test.y, own)
        tested = replace(tested, in_units=model.in_units(test.table, own), covered=covered)
    return tested, predictions
