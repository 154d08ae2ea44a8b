"""The main job, stage by stage: set test rows aside, compare, refit, assess."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tenfold.data.sample import Sample
from tenfold.errors import InputError, TenfoldError
from tenfold.estimator.base import Estimator, state_of
from tenfold.estimator.family import Shape
from tenfold.predictors.study.target import Roles
from tenfold.resampling.scores import HeldOut
from tenfold.study.assess.headline import assess_winner
from tenfold.study.assess.inference import withhold_wrong_tests
from tenfold.study.assess.new_subjects import score_new_subjects
from tenfold.study.assess.review import relay_model_findings, review
from tenfold.study.assess.scoring import REFERENCES, held_out_of
from tenfold.study.compare.candidates import Candidate, choose_candidates, useful_jobs
from tenfold.study.compare.fitting import Contender, attempt_all, compare, report_failure
from tenfold.study.compare.memory import fits_at_once
from tenfold.study.compare.offers import offer
from tenfold.study.compare.ranking import Ranking
from tenfold.study.options import Options
from tenfold.study.prepare.rows import Prepared
from tenfold.study.prepare.screen import screen, screen_test
from tenfold.study.prepare.splits import SplitPlan, make_plan
from tenfold.study.results import Results

# Called with the steps done and the steps in all.
Progress = Callable[[int, int], None]


class _Steps:
    """Counts fits. Their number grows if a column or a second score calls for more."""

    def __init__(self, progress: Progress, total: int) -> None:
        self.progress, self.done, self.total = progress, 0, total
        progress(0, total)

    def __call__(self) -> None:
        self.done += 1
        self.progress(self.done, self.total)


def run_study(
    prepared: Prepared,
    test: tuple[Sample, Roles] | None,
    options: Options,
    sources: tuple[str, str | None],
    progress: Progress,
) -> Results:
    """Run the main job. Its findings go to the caller's collector.

    `test` is a separate table's rows, and the roles in which they are apart from the training rows.
    """
    target, metric, seed = prepared.target, prepared.metric, options.seed
    plan = make_plan(prepared, None if test is None else test[0], options)
    held_out = held_out_of(plan.held_rows, target, plan.folds)
    _check_metric(held_out, metric)
    shape = Shape.of(plan.sample, len(plan.splits) + 1)
    candidates = choose_candidates(shape, options)
    at_once = fits_at_once(shape, candidates, useful_jobs(shape, options))
    screen(prepared.sample, target, seed)
    if plan.test is not None:
        screen_test(plan.test, plan.sample, target, separate_table=test is not None)

    step = _Steps(progress, len(candidates) * (len(plan.splits) + 1) + 1)

    def contest(entrants: Sequence[Candidate], on: SplitPlan) -> list[Contender]:
        step.total += 0 if entrants is candidates else len(entrants) * len(on.splits)
        done = compare(entrants, on.sample, on.splits, at_once, step)
        return [replace(each, predictions=target.bounded(each.predictions)) for each in done]

    contenders = contest(candidates, plan)
    if prepared.offers_time and contenders and (plan.test is None or plan.test.times is not None):
        name, add = str(prepared.roles.time), partial(_with_time, prepared)
        plan, contenders = offer(name, add, plan, contenders, contest, held_out, metric, seed)
    ranking, models = _rank_and_refit(contenders, held_out, plan, metric, seed, at_once, step)
    contenders = [each for each in contenders if each.name in models]
    relay_model_findings(contenders, models, ranking.winner)
    winner = next(each.candidate for each in contenders if each.name == ranking.winner)

    sample = prepared.sample
    if len(plan.sample.table.schema) > len(sample.table.schema):
        sample = _with_time(prepared, sample)
    saved, training = dict(models), _training_rows(plan, models)
    if sample.times is not None and plan.test is not None and test is None and options.test_size is None:
        # A large table's test rows are its latest, without which the saved model would start out of date.
        step.total += 1
        if (refitted := attempt_all([(winner, None, None)], sample, at_once, step)[0].estimator) is not None:
            saved[winner.name], training[winner.name] = refitted, partial(sample.take, slice(None))
    withhold_wrong_tests(saved, plan.sample, options)
    subjects = score_new_subjects(prepared, plan, winner, contest, options)
    apart = prepared.roles if test is None else test[1]
    final = saved[winner.name], training[winner.name]()
    assessed = assess_winner(prepared, plan, contenders, ranking, models, final, apart, subjects, options)

    leaderboard = ranking.leaderboard()
    results = Results(
        source=sources[0],
        test_source=sources[1],
        options=options,
        target=target,
        roles=prepared.roles,
        metric=metric,
        sample=sample,
        route="folds" if plan.by_folds else "validation",
        leaderboard=leaderboard,
        models={name: saved[name] for name in leaderboard.index},
        training=training,
        **assessed._asdict(),
    )
    review(results, {each.name: each.predictions for each in contenders})
    progress(step.total, step.total)
    return results


def _with_time(prepared: Prepared, rows: Sample) -> Sample:
    assert prepared.time_kind is not None
    assert rows.times is not None
    return replace(
        rows, table=rows.table.with_column(str(prepared.roles.time), prepared.time_kind, rows.times)
    )


def _training_rows(plan: SplitPlan, models: dict[str, Estimator[Any]]) -> dict[str, Callable[[], Sample]]:
    """The rows of each model's final fit, sliced only if they are asked for."""
    part = plan.splits[0][0]
    whole = {name: plan.by_folds or state_of(model).n_rows > len(part) for name, model in models.items()}
    return {name: partial(plan.sample.take, slice(None) if whole[name] else part) for name in models}


def _check_metric(held_out: HeldOut, metric: str) -> None:
    count, classes = len(held_out.y), held_out.n_classes
    constant = np.ones((count, classes)) if classes else np.zeros(count)
    if np.isnan(held_out.score(metric, constant)):
        raise InputError(
            f"--metric {metric} is undefined here, because the target does not vary within the held-out "
            "folds. Use fewer --folds, or another metric."
        )


def _rank_and_refit(
    contenders: Sequence[Contender],
    held_out: HeldOut,
    plan: SplitPlan,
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
