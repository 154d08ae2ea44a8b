"""The winner's headline, and the model that is saved with it."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from tenfold.arrays import Array
from tenfold.data.convert import match_table
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.estimator.base import predictor_of
from tenfold.findings import collecting, relay
from tenfold.predictors.base import Fitted, Predictor
from tenfold.predictors.study.clock import time_columns, times_of
from tenfold.predictors.study.limits import Horizon
from tenfold.predictors.study.model import ClassificationModel, RegressionModel, Winner
from tenfold.predictors.study.scope import Scope, Subjects, span_in_words
from tenfold.resampling.bootstrap import Estimate, interval, score_with_interval
from tenfold.study.assess.correction import corrected_losses
from tenfold.study.assess.final_fits import FinalFits
from tenfold.study.assess.horizon import drift_at_end, error_growth, for_next_stretch, latest, reach_of
from tenfold.study.assess.new_subjects import score_new_subjects
from tenfold.study.assess.profiling import learn_profile
from tenfold.study.assess.scoring import ORIGINAL_SCALE, assess_once, in_original_units, plain_scores
from tenfold.study.assess.smearing import learn_smearing, smeared
from tenfold.study.assess.spread import learn_spread
from tenfold.study.compare.blending import choosing_again
from tenfold.study.compare.families import REFERENCES
from tenfold.study.compare.fitting import predict_rows
from tenfold.study.compare.ranking import Ranking
from tenfold.study.compare.stages import Selection
from tenfold.study.prepare.splits import SplitPlan, held_out_of
from tenfold.study.prepare.target import metrics_of
from tenfold.study.results import HeldOutPredictions, Results, WinningModel


def assess_winner(final: FinalFits) -> Results:
    selection, plan, prepared = final.selection, final.selection.plan, final.selection.plan.prepared
    target, seed, ranking, best = prepared.target, prepared.options.seed, selection.ranking, selection.best
    subjects = score_new_subjects(selection)
    winner = _winner(final)
    rows = _own_columns(plan.held_rows, winner.estimator.fitted)
    compared = HeldOutPredictions(rows, ranking.held_out, best.fits, best.predictions, best.predictions)
    as_model: Callable[[Winner], WinningModel] = ClassificationModel
    if target.classes is None:
        as_model, compared = _learn_limits(winner, compared, plan)

    tested, predictions = None, selection.predictions
    if plan.test is None:
        assessment, skill = _corrected(selection, compared)
    else:
        tested, predictions = _test(plan.test, selection.fits, as_model(winner))
        assessment = assess_once(tested.held_out, tested.predictions, target, tested.in_units, seed)
        on_test = Ranking.of(tested.held_out, prepared.metric, predictions, seed)
        skill = on_test.lead(winner.name, "baseline")
    scored = tested or compared
    scope = _scope(plan, subjects)
    if scope.time is not None:
        assessment = for_next_stretch(assessment, scored.rows, scored.held_out, scored.predictions)

    promised = {metric: (each.estimate, each.lower, each.upper) for metric, each in assessment.items()}
    references = [name for name in REFERENCES if name in predictions]
    leaderboard = ranking.leaderboard()
    return Results(
        source=prepared.source,
        test_source=None if prepared.test is None else prepared.test.source,
        options=prepared.options,
        target=target,
        roles=prepared.roles,
        time_kind=prepared.time_kind,
        metric=prepared.metric,
        sample=final.sample,
        by_folds=plan.by_folds,
        leaderboard=leaderboard,
        blend_weights=None if selection.blend is None else selection.blend.weights,
        assessment=assessment,
        references={name: plain_scores(scored.held_out, predictions[name], target) for name in references},
        skill=skill,
        compared=compared,
        tested=tested,
        refitted_on_test=final.refitted_on_test,
        models={name: final.models[name] for name in leaderboard.index},
        training=final.training,
        model=as_model(replace(winner, assessment=promised, scope=scope)),
        subjects=prepared.dependence.subjects,
    )


def _scope(plan: SplitPlan, subjects: Subjects | None) -> Scope:
    """The ways in which the headline's rows are new."""
    prepared, ahead = plan.prepared, ""
    apart = prepared.roles if prepared.test is None else prepared.test.apart
    if apart.time is not None:
        reach = reach_of(plan) if plan.test is None else latest(plan.test) - latest(plan.sample)
        ahead = span_in_words(reach, prepared.time_kind)
    return Scope(apart.group, apart.time, ahead, subjects)


def _own_columns(rows: Sample, fitted: Fitted) -> Sample:
    """A winner with a formula is given only the columns that the formula uses."""
    return replace(rows, table=match_table(rows.table, fitted.source, "the winner"))


def _winner(final: FinalFits) -> Winner:
    """The winner, as yet without its scores."""
    selection, plan, prepared = final.selection, final.selection.plan, final.selection.plan.prepared
    name, target, time = selection.ranking.winner, prepared.target, prepared.roles.time
    fit = predictor_of(final.models[name]).for_sharing()
    rows = _own_columns(final.training[name].given(), fit.fitted)
    table = rows.table
    lowest, highest = np.fmin.reduce(table.values, axis=0), np.fmax.reduce(table.values, axis=0)
    horizon, clock = None, prepared.dependence.clock
    step = fit.fitted.derivation
    for hidden in () if step is None else step.hidden:  # a calendar holds for any year
        lowest[table.schema.names.index(hidden)], highest[table.schema.names.index(hidden)] = -np.inf, np.inf
    if time_columns(fit.fitted.schema, time, clock) and (columns := time_columns(table.schema, time, clock)):
        column = columns[0]
        growth = error_growth(plan, selection.best) if target.classes is None else 0.0
        optional = prepared.offers_time and column == len(table.schema) - 1
        optional &= step is None or not any(time in part.sources for part in step.parts)
        last = float(np.nanmax(times_of(table, column, clock)))
        horizon = Horizon(column, last, reach_of(plan), growth, optional)
        if clock is None or not clock.numeric:
            highest[column] += horizon.reach  # rows that far ahead are what the model was tested on
    roles, metric = prepared.roles, prepared.metric
    winner = Winner(
        name, fit, target, roles, metric, {}, lowest, highest, prepared.habits, horizon=horizon, clock=clock
    )
    return replace(winner, profile=learn_profile(winner, rows, selection.best.predictions))


def _learn_limits(
    winner: Winner, compared: HeldOutPredictions, plan: SplitPlan
) -> tuple[Callable[[Winner], RegressionModel], HeldOutPredictions]:
    """What gives a winner its limits and, for a log target, its way back to the original units."""
    rows, held_out, own = compared.rows, compared.held_out, compared.predictions
    options, fitted = plan.prepared.options, winner.estimator.fitted
    times = time_columns(fitted.schema, winner.roles.time, winner.clock)
    spread, sizes = learn_spread(_as_met(rows, plan, fitted), own, times, options.seed, options.jobs)
    compared = replace(compared, covered=spread.covers(rows.y - own, sizes))
    spread = replace(spread, ratios=spread.ratios * drift_at_end(plan, rows.y - own))
    if not winner.target.log:
        return lambda winner: RegressionModel(winner, 1.0, spread), compared
    factor, bands = learn_smearing(held_out, own, sizes)
    in_units = smeared(held_out, own, None if bands is None else bands.of(sizes))
    return lambda winner: RegressionModel(winner, factor, spread, bands), replace(compared, in_units=in_units)


def _as_met(held: Sample, plan: SplitPlan, fitted: Fitted) -> Sample:
    """The held-out rows with the winner's own columns, each as its fold derived them, without its target."""
    if fitted.derivation is None:
        return held
    with collecting():
        tables = [fitted.table(plan.rows.held(fold, None).table) for fold in range(len(plan.splits))]
    return replace(
        held, table=Table(np.vstack([table.values for table in tables]), fitted.schema).without_unseen()
    )


def _corrected(selection: Selection, compared: HeldOutPredictions) -> tuple[dict[str, Estimate], Estimate]:
    """The headline under every metric, and its lead over the baseline."""
    ranking, target = selection.ranking, selection.plan.prepared.target
    again = choosing_again(selection.contenders, selection.blend, selection.plan)
    losses = corrected_losses(ranking, selection.predictions, metrics_of(target), again)
    assessment = {metric: interval(ranking.held_out, metric, *each) for metric, each in losses.items()}
    if target.log:
        # One wild row of a runner-up, once exponentiated, would swamp a correction made in the original
        # units. So the winner's own score takes the factor by which the log scale's was corrected.
        held_out = compared.held_out
        score = score_with_interval(in_original_units(held_out), "rmse", compared.in_units, ranking.seed)
        factor = assessment["rmse"].estimate / (held_out.score("rmse", compared.predictions) or 1.0)
        assessment[ORIGINAL_SCALE] = Estimate(score.estimate * factor, score.lower, score.upper * factor)
    return assessment, ranking.lead_over_baseline(*losses[ranking.metric])


def _test(
    test: Sample, fits: Mapping[str, Predictor], model: WinningModel
) -> tuple[HeldOutPredictions, dict[str, Array]]:
    """The winner's one meeting with the test rows. The references predict them too, but nothing is chosen."""
    target, names = model.winner.target, [name for name in (model.name, *REFERENCES) if name in fits]
    with collecting() as findings:
        predictions = {name: target.bounded(predict_rows(fits[name], test)) for name in names}
    relay(replace(each, message=f"In the test rows: {each.message}", quiet=True) for each in findings)
    own, test = predictions[model.name], _own_columns(test, fits[model.name].fitted)
    tested = HeldOutPredictions(test, held_out_of(test, target), (fits[model.name],), own, own)
    if isinstance(model, RegressionModel):
        with collecting():
            table = model.winner.estimator.fitted.table(test.table)
        tested = replace(
            tested, in_units=model.in_units(table, own), covered=model.covers(table, test.y, own)
        )
    return tested, predictions
