"""The rows' time as a feature, which is used only where held-out rows show that it helps."""

from dataclasses import replace

from tenfold.errors import quote
from tenfold.findings import collecting, notify, relay
from tenfold.study.compare.gains import best_of, gain_in_words, gain_over
from tenfold.study.compare.stages import Comparison


def offer_time(comparison: Comparison) -> Comparison:
    """The comparison with the time if its gain is clear, and otherwise as it was.

    The best contender and a scout of each kind try it first, so that a useless column costs only a few fits.
    """
    plan, fitter, before = comparison.plan, comparison.fitter, comparison.predictions
    if not plan.offers_time or not before:
        return comparison
    name, best = str(plan.prepared.roles.time), best_of(plan, before)
    candidates = [each.candidate for each in comparison.contenders.values()]
    scouts = {each.family.scout: each.name for each in candidates if each.family.scout}
    first, wider = {best, *scouts.values()}, plan.with_time()
    with collecting() as findings:
        tried = fitter.cross_validate_again([each for each in candidates if each.name in first], wider)
    gain = gain_over(plan, before[best], {each: tried[each].predictions for each in tried})
    if not gain.lower > 0:
        message = (
            f"{quote(name)} is not a feature, since it gave no clear gain on held-out rows. Add it to --keep "
            "to use it anyway."
        )
        notify("role", message, [name], quiet=True)
        return comparison
    relay(findings)
    words = gain_in_words(gain, plan.prepared.metric)
    message = f"{quote(name)} is also a feature, since it {words}. Add it to --drop to leave it out."
    notify("column_added", message, [name], quiet=True)
    tried |= fitter.cross_validate_again([each for each in candidates if each.name not in first], wider)
    return replace(comparison, plan=wider, contenders={each: tried[each] for each in before if each in tried})
