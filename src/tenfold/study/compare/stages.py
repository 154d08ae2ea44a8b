"""The stages from a plan of splits to a winner: choose the candidates, compare them, rank and refit."""

from dataclasses import dataclass

from tenfold.arrays import Array
from tenfold.errors import TenfoldError
from tenfold.estimator.family import Shape
from tenfold.predictors.base import Predictor
from tenfold.study.compare.candidates import Candidate, choose_candidates, useful_jobs
from tenfold.study.compare.families import REFERENCES
from tenfold.study.compare.fitting import Contender, Fitter, Progress, report_failure
from tenfold.study.compare.memory import fits_at_once
from tenfold.study.compare.ranking import Ranking
from tenfold.study.prepare.splits import SplitPlan


@dataclass(frozen=True)
class Lineup:
    """The candidates that suit the table, and how many of their fits memory can hold at once."""

    plan: SplitPlan
    candidates: list[Candidate]
    at_once: int


@dataclass(frozen=True)
class Comparison:
    """The candidates that ran on every split of the plan, by name."""

    plan: SplitPlan
    fitter: Fitter
    contenders: dict[str, Contender]

    @property
    def predictions(self) -> dict[str, Array]:
        return {name: each.predictions for name, each in self.contenders.items()}


@dataclass(frozen=True)
class Selection(Comparison):
    """The contenders in rank. `fits` has one fit of each, which has met no test row."""

    ranking: Ranking
    fits: dict[str, Predictor]

    @property
    def best(self) -> Contender:
        return self.contenders[self.ranking.winner]


def line_up(plan: SplitPlan) -> Lineup:
    shape, options = Shape.of(plan.sample, len(plan.splits) + 1), plan.prepared.options
    candidates = choose_candidates(shape, options)
    return Lineup(plan, candidates, fits_at_once(shape, candidates, useful_jobs(shape, options)))


def compare(lineup: Lineup, progress: Progress) -> Comparison:
    # Each candidate is fitted on every split and then once more. The last step is the assessment.
    steps = len(lineup.candidates) * (len(lineup.plan.splits) + 1) + 1
    progress(0, steps)
    fitter = Fitter(lineup.at_once, progress, steps)
    return Comparison(lineup.plan, fitter, fitter.cross_validate(lineup.candidates, lineup.plan))


def select_winner(comparison: Comparison) -> Selection:
    """Rank, and refit on all the rows that are not test rows. A model that fails to refit leaves the ranking.

    On a large table only the winner and the references are refitted; the others keep their fit on
    the training part.
    """
    plan, fitter, prepared = comparison.plan, comparison.fitter, comparison.plan.prepared
    running, refitted = dict(comparison.contenders), {}
    while "baseline" in running:
        predictions = {name: each.predictions for name, each in running.items()}
        ranking = Ranking.of(plan.held_out, prepared.metric, predictions, prepared.options.seed)
        wanted = running if plan.by_folds else (ranking.winner, *REFERENCES)
        due = [name for name in running if name in wanted and name not in refitted]
        attempts = fitter.attempt_all([(running[name].candidate, None, None) for name in due], plan.sample)
        for name, attempt in zip(due, attempts, strict=True):
            if attempt.fit is None:
                report_failure(name, str(attempt.failure))
                del running[name]
            else:
                refitted[name] = attempt.fit
        if len(running) == len(ranking.names):
            fits = {name: refitted.get(name, each.fits[0]) for name, each in running.items()}
            return Selection(plan, fitter, running, ranking, fits)
    raise TenfoldError("Not even the baseline could be fitted to this table.")
