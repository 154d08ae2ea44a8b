"""The main job, stage by stage: set test rows aside, compare, refit, assess."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tenfold.arrays import Array
from tenfold.data.convert import match_table
from tenfold.data.sample import Sample
from tenfold.errors import InputError, TenfoldError
from tenfold.estimator.base import Estimator
from tenfold.findings import collecting, relay
from tenfold.resampling.bootstrap import Estimate, score_with_interval
from tenfold.resampling.scores import HeldOut
from tenfold.study.candidates import choose_candidates, useful_jobs
from tenfold.study.compare import Contender, attempt_all, compare, predict_rows, report_failure
from tenfold.study.inference import withhold_wrong_tests
from tenfold.study.memory import fits_at_once
from tenfold.study.model import ClassificationModel, RegressionModel, Winner
from tenfold.study.options import Options
from tenfold.study.plan import Plan, make_plan
from tenfold.study.prepare import Prepared
from tenfold.study.ranking import Ranking
from tenfold.study.results import Evidence, Results
from tenfold.study.review import relay_model_findings, review
from tenfold.study.scoring import (
    ORIGINAL_SCALE,
    assess_once,
    held_out_of,
    in_original_units,
    plain_scores,
    smeared,
    smearing,
)
from tenfold.study.screen import screen, screen_test
from tenfold.study.shape import Shape
from tenfold.study.spread import learn_spread
from tenfold.study.target import Target

# Called with the steps done and the steps in all.
Progress = Callable[[int, int], None]

# The models whose scores stand beside the headline.
REFERENCES = ("baseline", "linear")


def run_study(
    prepared: Prepared,
    test: Sample | None,
    options: Options,
    sources: tuple[str, str | None],
    progress: Progress,
) -> Results:
    """Run the main job. Its findings go to the caller's collector."""
    target, metric, seed = prepared.target, prepared.metric, options.seed
    plan = make_plan(prepared.sample, test, options)
    rows = plan.sample.take(np.concatenate([held for _, held in plan.splits]))
    folds = np.repeat(np.arange(len(plan.splits)), [len(held) for _, held in plan.splits])
    held_out = held_out_of(rows, target, folds)
    _check_metric(held_out, metric, rows)
    shape = Shape.of(plan.sample, len(plan.splits) + 1)
    candidates = choose_candidates(shape, options)
    at_once = fits_at_once(shape, candidates, useful_jobs(shape, options))
    screen(prepared.sample, target, seed)
    if plan.test is not None:
        screen_test(plan.test, plan.sample, target, separate_table=test is not None)

    total, done = len(candidates) * (len(plan.splits) + 1) + 1, 0

    def step() -> None:
        nonlocal done
        done += 1
        progress(done, total)

    progress(0, total)
    contenders = compare(candidates, plan.sample, plan.splits, at_once, step)
    ranking, models = _rank_and_refit(contenders, held_out, plan, metric, seed, at_once, step)
    predictions = {each.name: each.predictions for each in contenders if each.name in ranking.names}
    relay_model_findings([each for each in contenders if each.name in models], models, ranking.winner)
    withhold_wrong_tests(models, plan.sample, options)

    own = predictions[ranking.winner]
    factor = smearing(held_out, own) if target.log else 1.0
    rows = _own_columns(rows, models[ranking.winner])
    fits = next(each.fits for each in contenders if each.name == ranking.winner)
    compared = Evidence(rows, held_out, fits, own, smeared(held_out, own) if target.log else own)
    leaderboard, tested = ranking.leaderboard(), None
    if plan.test is None:
        assessment, skill = _corrected_assessment(ranking, predictions, target), ranking.skill()
        final = predictions
    else:
        tested, final = _test(plan.test, models, ranking.winner, target, factor)
        assessment = assess_once(tested.held_out, tested.predictions, target, factor, seed)
        skill = Ranking.of(tested.held_out, metric, final, seed).lead_over_baseline(ranking.winner)

    winner = _winner(ranking.winner, models[ranking.winner], prepared, plan.sample, assessment)
    model: RegressionModel | ClassificationModel = ClassificationModel(winner)
    if target.classes is None:
        spread, ranks = learn_spread(rows, own, seed, options.jobs)
        model, compared = RegressionModel(winner, factor, spread), replace(compared, ranks=ranks)
        if tested is not None:
            tested = replace(tested, ranks=spread.ranks_of(tested.rows, tested.predictions))
    scored = (tested or compared).held_out
    results = Results(
        source=sources[0],
        test_source=sources[1],
        options=options,
        target=target,
        roles=prepared.roles,
        metric=metric,
        sample=prepared.sample,
        route="folds" if plan.by_folds else "validation",
        leaderboard=leaderboard,
        assessment=assessment,
        references={name: plain_scores(scored, final[name], target) for name in REFERENCES if name in final},
        skill=skill,
        compared=compared,
        tested=tested,
        models={name: models[name] for name in leaderboard.index},
        training=_training_rows(plan, models),
        model=model,
    )
    review(results, predictions)
    progress(total, total)
    return results


def _training_rows(plan: Plan, models: dict[str, Estimator[Any]]) -> dict[str, Callable[[], Sample]]:
    """The rows of each model's final fit, sliced only if they are asked for."""
    part = plan.splits[0][0]
    whole = {name: plan.by_folds or model._state.n_rows > len(part) for name, model in models.items()}
    return {name: partial(plan.sample.take, slice(None) if whole[name] else part) for name in models}


def _own_columns(rows: Sample, estimator: Estimator[Any]) -> Sample:
    """A winner with a formula is given only the columns that the formula uses."""
    return replace(rows, table=match_table(rows.table, estimator._state.schema, "the winner"))


def _winner(
    name: str, estimator: Estimator[Any], prepared: Prepared, trained: Sample, assessment: dict[str, Estimate]
) -> Winner:
    promised = {metric: (each.estimate, each.lower, each.upper) for metric, each in assessment.items()}
    columns = _own_columns(trained, estimator).table.values
    lowest, highest = np.fmin.reduce(columns, axis=0), np.fmax.reduce(columns, axis=0)
    return Winner(
        name, estimator, prepared.target, prepared.roles, prepared.metric, promised, lowest, highest
    )


def _check_metric(held_out: HeldOut, metric: str, rows: Sample) -> None:
    constant = np.ones((len(rows), rows.n_classes)) if rows.n_classes else np.zeros(len(rows))
    if np.isnan(held_out.score(metric, constant)):
        raise InputError(
            f"--metric {metric} is undefined here, because the target does not vary within the held-out "
            "folds. Use fewer --folds, or another metric."
        )


def _rank_and_refit(
    contenders: Sequence[Contender],
    held_out: HeldOut,
    plan: Plan,
    metric: str,
    seed: int,
    at_once: int,
    step: Callable[[], None],
) -> tuple[Ranking, dict[str, Estimator[Any]]]:
    """Rank, and refit on all the rows that are not test rows. A model that fails to refit leaves the ranking.

    On a large table only the winner and the references are refitted; the others keep their fit on
    the training part.
    """
    running, refitted = {each.name: each for each in contenders}, {}
    while True:
        if "baseline" not in running:
            raise TenfoldError("Not even the baseline could be fitted to this table.")
        ranking = Ranking.of(
            held_out, metric, {name: each.predictions for name, each in running.items()}, seed
        )
        due = [
            name
            for name in running
            if name not in refitted and (plan.by_folds or name in (ranking.winner, *REFERENCES))
        ]
        attempts = attempt_all(
            [(running[name].candidate, None, None) for name in due], plan.sample, at_once, step
        )
        for name, attempt in zip(due, attempts, strict=True):
            if attempt.estimator is None:
                report_failure(name, str(attempt.failure))
                del running[name]
            else:
                refitted[name] = attempt.estimator
        if len(running) == len(ranking.names):
            return ranking, {name: refitted.get(name, each.fits[0]) for name, each in running.items()}


def _corrected_assessment(
    ranking: Ranking, predictions: dict[str, Array], target: Target
) -> dict[str, Estimate]:
    assessment = {metric: ranking.headline(metric, predictions) for metric in target.metrics}
    if target.log:
        # One wild row of a runner-up, once exponentiated, would swamp a correction made in the original
        # units. So the winner's own score takes the factor by which the log scale's was corrected.
        held_out, own = ranking.held_out, predictions[ranking.winner]
        score = score_with_interval(in_original_units(held_out), "rmse", smeared(held_out, own), ranking.seed)
        factor = assessment["rmse"].estimate / (held_out.score("rmse", own) or 1.0)
        assessment[ORIGINAL_SCALE] = Estimate(score.estimate * factor, score.lower, score.upper * factor)
    return assessment


def _test(
    test: Sample, models: dict[str, Estimator[Any]], winner: str, target: Target, factor: float
) -> tuple[Evidence, dict[str, Array]]:
    """The winner's one meeting with the test rows. The references predict them too, but nothing is chosen."""
    with collecting() as findings:
        predictions = {
            name: predict_rows(models[name], test) for name in (winner, *REFERENCES) if name in models
        }
    relay(replace(each, message=f"In the test rows: {each.message}", quiet=True) for each in findings)
    own, test = predictions[winner], _own_columns(test, models[winner])
    in_units = np.exp(own) * factor if target.log else own
    return Evidence(test, held_out_of(test, target), (models[winner],), own, in_units), predictions
