"""Columns that the user did not ask for, which are used only where held-out rows show that they help."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tenfold.data.sample import Sample
from tenfold.errors import quote
from tenfold.findings import collecting, notify, relay
from tenfold.interface.summary import format_number
from tenfold.resampling.scores import HeldOut
from tenfold.study.compare.candidates import Candidate
from tenfold.study.compare.fitting import Contender
from tenfold.study.compare.ranking import Ranking
from tenfold.study.prepare.splits import SplitPlan

# Fits the candidates on each split of a plan.
Contest = Callable[[Sequence[Candidate], SplitPlan], list[Contender]]

# A line can follow a trend, and trees a level that wanders. The first of each pair that is running is tried.
_SCOUTS = (("ridge", "linear"), ("forest", "tree"))


def offer(
    name: str,
    add: Callable[[Sample], Sample],
    plan: SplitPlan,
    contenders: list[Contender],
    contest: Contest,
    held_out: HeldOut,
    metric: str,
    seed: int,
) -> tuple[SplitPlan, list[Contender]]:
    """The plan and contenders with the column that `add` adds if its gain is clear, and otherwise as they were.

    The best contender and two scouts try it first, so that a useless column costs only a few fits.
    """
    running = {each.name: each for each in contenders}
    best = min(contenders, key=lambda each: held_out.scorer(metric, each.predictions)(held_out.once))
    scouts = {best.name, *(next((each for each in pair if each in running), best.name) for pair in _SCOUTS)}
    wider = replace(plan, sample=add(plan.sample), test=None if plan.test is None else add(plan.test))
    with collecting() as findings:
        tried = contest([each.candidate for each in contenders if each.name in scouts], wider)
    predictions = {"without": best.predictions, **{f"with {each.name}": each.predictions for each in tried}}
    ranking = Ranking.of(held_out, metric, predictions, seed)
    gain = ranking.lead_over("without")
    if not gain.lower > 0:
        message = (
            f"{quote(name)} is not a feature, since it gave no clear gain on held-out rows. Add it to --keep "
            "to use it anyway."
        )
        notify("role", message, [name], quiet=True)
        return plan, contenders
    relay(findings)
    message = (
        f"{quote(name)} is also a feature, since it improved the held-out {metric} by "
        f"{format_number(gain.estimate)} (95% interval {format_number(gain.lower)} to "
        f"{format_number(gain.upper)}). Add it to --drop to leave it out."
    )
    notify("column_added", message, [name], quiet=True)
    tried += contest([each.candidate for each in contenders if each.name not in scouts], wider)
    return wider, sorted(tried, key=lambda each: list(running).index(each.name))
