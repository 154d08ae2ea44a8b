"""The stages from a plan of splits to a winner: choose the candidates, compare them, rank and refit."""

from dataclasses import dataclass, replace

from tenfold.arrays import Array
from tenfold.errors import TenfoldError
from tenfold.predictors.base import Predictor
from tenfold.study.compare.blending import Blend
from tenfold.study.compare.candidates import Candidate, choose_candidates, give_order, shape_of, useful_jobs
from tenfold.study.compare.families import REFERENCES
from tenfold.study.compare.fitting import Contender, Fitter, Progress, report_failure, steps_of
from tenfold.study.compare.memory import fits_at_once
from tenfold.study.compare.ranking import Ranking
from tenfold.study.prepare.splits import SplitPlan


@dataclass(frozen=True)
class Lineup:
    """The candidates that suit the table, and how many of their fits memory can hold at once."""

    plan: SplitPlan
    candidates: list[Candidate]
    blender: Candidate | None
    at_once: int


@dataclass(frozen=True)
class Comparison:
    """The candidates that ran on every split of the plan, by name."""

    plan: SplitPlan
    fitter: Fitter
    contenders: dict[str, Contender]
    blender: Candidate | None  # the candidate that is to be made of them

    @property
    def predictions(self) -> dict[str, Array]:
        return {name: each.predictions for name, each in self.contenders.items()}


@dataclass(frozen=True)
class Selection(Comparison):
    """The contenders in rank. `fits` has one fit of each, which has met no test row."""

    ranking: Ranking
    fits: dict[str, Predictor]
    blend: Blend | None

    @property
    def parts(self) -> list[Candidate]:
        """What must be fitted to fit the winner: itself, or the blend's members."""
        if self.blend is None or not self.best.candidate.blends:
            return [self.best.candidate]
        return [self.blend.members[name] for name in self.blend.weights]

    @property
    def best(self) -> Contender:
        return self.contenders[self.ranking.winner]


def line_up(plan: SplitPlan) -> Lineup:
    options = plan.prepared.options
    shape = shape_of(
        plan.rows.train(None, "linear"), plan.prepared.target, len(plan.splits) + 1, options.effort
    )
    chosen = choose_candidates(shape, options)
    give_order(chosen, shape, plan.prepared.target)
    candidates, blender = (
        [each for each in chosen if not each.blends],
        next((each for each in chosen if each.blends), None),
    )
    return Lineup(plan, candidates, blender, fits_at_once(shape, candidates, useful_jobs(shape, options)))


def compare(lineup: Lineup, progress: Progress) -> Comparison:
    # Each candidate is fitted on every split and then once more. The last step is the assessment.
    steps = sum(steps_of(each, lineup.plan) + 1 for each in lineup.candidates) + 1
    progress(0, steps)
    fitter = Fitter(lineup.at_once, progress, steps)
    return Comparison(
        lineup.plan, fitter, fitter.cross_validate(lineup.candidates, lineup.plan), lineup.blender
    )


def select_winner(comparison: Comparison) -> Selection:
    """Blend, rank, and refit on all the rows that are not test rows. A model that fails to refit leaves the ranking.

    On a large table only the winner and the references are refitted; the others keep their fit on
    the training part.
    """
    plan, fitter, blender = comparison.plan, comparison.fitter, comparison.blender
    running, refitted, prepared = dict(comparison.contenders), dict[str, Predictor](), plan.prepared
    while "baseline" in running:
        blend = None if blender is None else Blend.of(blender, running, plan.held_out)
        ranked = running | ({} if blend is None else {blend.candidate.name: blend.contender(running, plan)})
        predictions = {name: each.predictions for name, each in ranked.items()}
        ranking = Ranking.of(plan.held_out, prepared.metric, predictions, prepared.options.seed)
        ranking = ranking.handicapped(
            [name for name, each in ranked.items() if each.search or each.candidate.blends]
        )
        selection = Selection(plan, fitter, ranked, blender, ranking, {}, blend)
        wanted = running if plan.by_folds else {*REFERENCES, *(each.name for each in selection.parts)}
        due = [each for name, each in running.items() if name in wanted and name not in refitted]
        attempts = fitter.refit(due, plan.rows)
        refitted |= {name: each.fit for name, each in attempts.items() if each.fit is not None}
        for name in sorted(attempts.keys() - refitted):
            report_failure(name, str(attempts[name].failure))
            del running[name]
        if attempts.keys() <= refitted.keys():
            fits = {name: refitted.get(name, each.fits[0]) for name, each in running.items()}
            if blend is not None:
                fits[blend.candidate.name] = blend.predictor(fits, plan.rows)
            return replace(selection, fits=fits)
    raise TenfoldError("Not even the baseline could be fitted to this table.")
