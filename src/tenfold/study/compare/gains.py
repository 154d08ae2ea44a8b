"""The one rule for a column that the user did not ask for: held-out rows must show a gain beyond its uncertainty."""

from collections.abc import Mapping

from tenfold.arrays import Array
from tenfold.interface.summary import format_number
from tenfold.resampling.bootstrap import Estimate
from tenfold.study.compare.ranking import Ranking
from tenfold.study.prepare.splits import SplitPlan


def best_of(plan: SplitPlan, predictions: Mapping[str, Array]) -> str:
    held_out, metric = plan.held_out, plan.prepared.metric
    return min(predictions, key=lambda name: held_out.scorer(metric, predictions[name])(held_out.once))


def gain_over(plan: SplitPlan, without: Array, tried: Mapping[str, Array]) -> Estimate:
    """How much the best of the models that `tried` a column gains. It is clear if its lower limit is above 0."""
    predictions = {"without": without, **{f"with {name}": each for name, each in tried.items()}}
    ranking = Ranking.of(plan.held_out, plan.prepared.metric, predictions, plan.prepared.options.seed)
    return ranking.lead(ranking.winner, "without")


def gain_in_words(gain: Estimate, metric: str) -> str:
    estimate, lower, upper = map(format_number, gain)
    return f"improved the held-out {metric} by {estimate} (95% interval {lower} to {upper})"
