"""Columns that the user did not ask for, which are used only where held-out rows show that they help."""

from collections.abc import Callable
from dataclasses import replace

from tenfold.data.sample import Sample
from tenfold.errors import quote
from tenfold.findings import collecting, notify, relay
from tenfold.interface.summary import format_number
from tenfold.study.compare.ranking import Ranking
from tenfold.study.compare.stages import Comparison


def offer_time(comparison: Comparison) -> Comparison:
    """Try the rows' time as a feature, unless the test rows lack it."""
    prepared, test = comparison.plan.prepared, comparison.plan.test
    if prepared.offers_time and comparison.contenders and (test is None or test.times is not None):
        return offer(comparison, str(prepared.roles.time), prepared.with_time)
    return comparison


def offer(comparison: Comparison, name: str, add: Callable[[Sample], Sample]) -> Comparison:
    """The comparison with the column that `add` adds if its gain is clear, and otherwise as it was.

    The best contender and a scout of each kind try it first, so that a useless column costs only a few fits.
    """
    plan, fitter, before = comparison.plan, comparison.fitter, comparison.predictions
    held_out, metric = plan.held_out, plan.prepared.metric
    candidates = [each.candidate for each in comparison.contenders.values()]
    best = min(before, key=lambda each: held_out.scorer(metric, before[each])(held_out.once))
    scouts = {each.family.scout: each.name for each in candidates if each.family.scout}
    first = {best, *scouts.values()}
    wider = replace(plan, sample=add(plan.sample), test=None if plan.test is None else add(plan.test))
    with collecting() as findings:
        tried = fitter.cross_validate_again([each for each in candidates if each.name in first], wider)
    predictions = {"without": before[best], **{f"with {each}": tried[each].predictions for each in tried}}
    ranking = Ranking.of(held_out, metric, predictions, plan.prepared.options.seed)
    gain = ranking.lead(ranking.winner, "without")
    if not gain.lower > 0:
        message = (
            f"{quote(name)} is not a feature, since it gave no clear gain on held-out rows. Add it to --keep "
            "to use it anyway."
        )
        notify("role", message, [name], quiet=True)
        return comparison
    relay(findings)
    message = (
        f"{quote(name)} is also a feature, since it improved the held-out {metric} by "
        f"{format_number(gain.estimate)} (95% interval {format_number(gain.lower)} to "
        f"{format_number(gain.upper)}). Add it to --drop to leave it out."
    )
    notify("column_added", message, [name], quiet=True)
    tried |= fitter.cross_validate_again([each for each in candidates if each.name not in first], wider)
    return replace(comparison, plan=wider, contenders={each: tried[each] for each in before if each in tried})
