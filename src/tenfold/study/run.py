"""The main job, stage by stage: set test rows aside, compare, refit, assess."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tenfold.arrays import Array
from tenfold.data.convert import match_table
from tenfold.data.sample import Sample
from tenfold.errors import InputError, TenfoldError, plural
from tenfold.estimator.base import Estimator
from tenfold.findings import collecting, notify, relay
from tenfold.resampling.bootstrap import Estimate, score_with_interval
from tenfold.resampling.folds import Split, hold_out, make_folds
from tenfold.resampling.scores import HeldOut
from tenfold.study.candidates import choose_candidates
from tenfold.study.compare import Contender, attempt_all, compare, predict_rows, report_failure
from tenfold.study.model import ClassificationModel, RegressionModel, Winner
from tenfold.study.options import Options
from tenfold.study.prepare import MIN_ROWS, Prepared
from tenfold.study.ranking import Ranking
from tenfold.study.results import Evidence, Results
from tenfold.study.review import relay_model_findings, review
from tenfold.study.scoring import (
    ORIGINAL_SCALE,
    assess_once,
    held_out_of,
    in_original_units,
    smeared,
    smearing,
)
from tenfold.study.screen import screen
from tenfold.study.shape import MAX_ROWS_FOR_FOLDS
from tenfold.study.spread import learn_spread
from tenfold.study.target import Target

# Called with the steps done and the steps in all.
Progress = Callable[[int, int], None]

# The models whose scores stand beside the headline.
REFERENCES = ("baseline", "linear")


@dataclass(frozen=True)
class Plan:
    """The rows that choose and fit the model, their splits, and the rows that only test it."""

    sample: Sample
    splits: list[Split]
    by_folds: bool
    test: Sample | None


def make_plan(sample: Sample, test: Sample | None, options: Options) -> Plan:
    share = options.test_size
    large = len(sample) > MAX_ROWS_FOR_FOLDS
    if test is None and (share is not None or large):
        rest, held = hold_out(sample, share or 0.2, options.seed)
        sample, test = sample.take(rest), sample.take(held)
        if len(sample) < MIN_ROWS:
            raise InputError(
                f"--test-size leaves {plural(len(sample), 'row')} to learn from, and at least {MIN_ROWS} are "
                "needed. Lower it, or leave it out."
            )
    if sample.classes is not None and np.count_nonzero(sample.class_weights) < 2:
        raise InputError(
            "The rows left after setting the test rows aside have a single class. Use fewer test rows."
        )
    if large:
        return Plan(sample, [hold_out(sample, 0.25, options.seed + 1)], False, test)
    splits = make_folds(sample, options.folds, options.seed)
    if len(splits) < options.folds:
        unit = (
            "groups"
            if sample.groups is not None
            else "distinct times"
            if sample.times is not None
            else "rows"
        )
        notify(
            "folds",
            f"There are too few {unit} for {options.folds} folds, so {len(splits)} are used.",
            quiet=True,
        )
    return Plan(sample, splits, True, test)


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
    screen(prepared.sample, target, seed)
    candidates = choose_candidates(plan.sample, options)

    total, done = len(candidates) * (len(plan.splits) + 1) + 1, 0

    def step() -> None:
        nonlocal done
        done += 1
        progress(done, total)

    progress(0, total)
    contenders = compare(candidates, plan.sample, plan.splits, options.jobs, step)
    ranking, models = _rank_and_refit(contenders, held_out, plan, metric, options, step)
    predictions = {each.name: each.predictions for each in contenders if each.name in ranking.names}
    relay_model_findings([each for each in contenders if each.name in models], models, ranking.winner)

    own = predictions[ranking.winner]
    factor = smearing(held_out, own) if target.log else 1.0
    fits = next(each.fits for each in contenders if each.name == ranking.winner)
    compared = Evidence(rows, held_out, fits, own, smeared(held_out, own) if target.log else own)
    leaderboard, tested = ranking.leaderboard(), None
    if plan.test is None:
        assessment, beside, skill = (
            _corrected_assessment(ranking, predictions, target),
            leaderboard,
            ranking.skill(),
        )
    else:
        tested, on_test = _test(plan.test, models, ranking, target, factor)
        assessment = assess_once(tested.held_out, tested.predictions, target, factor, seed)
        beside = on_test.leaderboard()
        pair = [on_test.names.index(name) for name in ("baseline", ranking.winner)]
        skill = on_test.shortfall(on_test.losses.full[pair], on_test.losses.drawn[pair])
    references = {name: Estimate(*beside.loc[name].iloc[:3]) for name in REFERENCES if name in beside.index}

    def used(part: Sample) -> Sample:
        """A winner with a formula is given only the columns that the formula uses."""
        return replace(
            part, table=match_table(part.table, models[ranking.winner]._state.schema, ranking.winner)
        )

    values = used(plan.sample).table.values
    promised = {name: (each.estimate, each.lower, each.upper) for name, each in assessment.items()}
    winner = Winner(
        ranking.winner,
        models[ranking.winner],
        target,
        prepared.roles,
        metric,
        promised,
        np.fmin.reduce(values, axis=0),
        np.fmax.reduce(values, axis=0),
    )
    model: RegressionModel | ClassificationModel = ClassificationModel(winner)
    if target.classes is None:
        spread, ranks = learn_spread(used(rows), own, seed, options.jobs)
        model, compared = RegressionModel(winner, factor, spread), replace(compared, ranks=ranks)
        if tested is not None:
            tested = replace(tested, ranks=spread.ranks_of(used(tested.rows), tested.predictions))
    results = Results(
        *sources,
        options,
        target,
        prepared.roles,
        metric,
        prepared.sample,
        "folds" if plan.by_folds else "validation",
        leaderboard,
        assessment,
        references,
        skill,
        compared,
        tested,
        {name: models[name] for name in leaderboard.index},
        model,
    )
    review(results, predictions)
    progress(total, total)
    return results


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
    options: Options,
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
            held_out, metric, {name: each.predictions for name, each in running.items()}, options.seed
        )
        due = [
            name
            for name in running
            if name not in refitted and (plan.by_folds or name in (ranking.winner, *REFERENCES))
        ]
        attempts = attempt_all(
            [(running[name].candidate, None, None) for name in due], plan.sample, options.jobs, step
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
    test: Sample, models: dict[str, Estimator[Any]], ranking: Ranking, target: Target, factor: float
) -> tuple[Evidence, Ranking]:
    """The winner's one meeting with the test rows. The references meet them too, but nothing is chosen."""
    held_out = held_out_of(test, target)
    with collecting() as findings:
        predictions = {
            name: predict_rows(models[name], test) for name in (ranking.winner, *REFERENCES) if name in models
        }
    relay(replace(each, message=f"In the test rows: {each.message}", quiet=True) for each in findings)
    own = predictions[ranking.winner]
    evidence = Evidence(
        test, held_out, (models[ranking.winner],), own, np.exp(own) * factor if target.log else own
    )
    return evidence, Ranking.of(held_out, ranking.metric, predictions, ranking.seed)
