"""Choosing the derived columns. Two quick models try each offer, before the comparison itself."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tenfold.arrays import Array
from tenfold.data.features.levels import RARE_LEVEL
from tenfold.data.features.part import FEWEST_ROWS
from tenfold.data.sample import Sample
from tenfold.errors import quote, quote_all
from tenfold.findings import collecting, notify
from tenfold.models.features.learning import output_labels
from tenfold.models.features.plan import FeaturePlan, Offer, survey
from tenfold.resampling.bootstrap import Estimate
from tenfold.runtime.parallel import running_on
from tenfold.study.compare.candidates import Candidate, choose_candidates, shape_of, useful_jobs
from tenfold.study.compare.fitting import Fitter
from tenfold.study.compare.gains import best_of, gain_in_words, gain_over
from tenfold.study.compare.memory import fits_at_once
from tenfold.study.options import Options
from tenfold.study.prepare.fold_rows import FoldRows
from tenfold.study.prepare.splits import SplitPlan


def derive_columns(plan: SplitPlan) -> SplitPlan:
    """The plan with each offer that shows a clear gain over those taken before it."""
    prepared, options = plan.prepared, plan.prepared.options
    time = str(prepared.roles.time) if plan.offers_time and prepared.time_kind == "date" else None
    wider = plan if time is None else plan.with_time()
    base, offers = _survey(wider.sample, options)
    if (exposure := prepared.target.exposure) is not None:
        base = replace(base, exposure=exposure, hidden=base.hidden + (exposure,) * prepared.hides_exposure)
    if not offers:
        return plan.deriving(base)
    # Every offer is made once on every fold. A trial then only picks its columns.
    everything = replace(base.taking(*offers), hidden=base.hidden)
    trials = _Trials.of(wider.deriving(everything))
    chosen, left = trials.choose(base, offers, options.keep)
    if time is not None:
        chosen = trials.settle_time(chosen, time)
    needed = {name for part in chosen.parts for name in part.sources} | {exposure}
    unused = [name for name in chosen.hidden if name not in needed]
    _report(left, [name for name in unused if name != time])
    result = _without(replace(wider, rows=trials.plan.rows.narrowed(chosen)), unused)
    step = result.rows.step(None)
    if step is not None and step.pooled:
        message = (
            f"In {quote_all(step.pooled)}, the levels of fewer than {FEWEST_ROWS} rows are pooled as "
            f"{quote(RARE_LEVEL)}, so that the model file holds none of them."
        )
        notify("levels_pooled", message, step.pooled, quiet=True)
    return result


def _survey(sample: Sample, options: Options) -> tuple[FeaturePlan, list[Offer]]:
    """The survey of the user's own rows. Repeated for each case that it counts, prose would pass for levels."""
    once = np.unique(sample.rows, return_index=True)[1]
    table = sample.table if len(once) == len(sample) else sample.table.take(once)
    base, offers = survey(table, output_labels(sample.classes))
    own = options.models.values() if isinstance(options.models, Mapping) else ()
    if any(getattr(model, "formula", None) for model in own):  # it may name the column that would be replaced
        offers = [replace(offer, replaces=()) for offer in offers]
    return base, offers


@dataclass(frozen=True)
class _Trials:
    """`plan` has every offer's columns, and `scouts` start with the baseline."""

    plan: SplitPlan
    scouts: list[Candidate]
    fitter: Fitter
    tried: dict[FeaturePlan, dict[str, Array]]

    @classmethod
    def of(cls, plan: SplitPlan) -> "_Trials":
        options = plan.prepared.options
        shape = shape_of(plan.rows.train(0, "linear"), plan.prepared.target, len(plan.splits), "quick")
        with collecting():  # the line-up will say what it leaves out
            baseline, *others = (each for each in choose_candidates(shape, options) if not each.blends)
        # The last of those that find a trend, and the last of those that find steps, at their quickest settings.
        kinds = {
            each.family.scout or ("level" if "quick" in each.family.efforts else None): each
            for each in others
        }
        scouts = [baseline, *([each for kind, each in kinds.items() if kind] or others[:1])]
        at_once = fits_at_once(shape, scouts, useful_jobs(shape, options))
        return cls(plan, scouts, Fitter(at_once, lambda done, total: None, 0), {})

    def choose(
        self, base: FeaturePlan, offers: list[Offer], keep: tuple[str, ...]
    ) -> tuple[FeaturePlan, list[Offer]]:
        """What is taken, and the offers that are left.

        A gain can be lost in the noise that a later offer explains, so those left are tried again after any is taken.
        """
        taken: set[Offer] = set()

        def plan(*more: Offer) -> FeaturePlan:
            # In the order of the offers, which is that of the columns that the folds have already.
            return base.taking(*(each for each in offers if each in taken or each in more))

        waiting, failures = deque(offers), 0
        while failures < len(waiting):
            offer = waiting.popleft()
            gain = self._gain(plan(), plan(offer))
            if gain.lower > 0:
                reason = f"since they {gain_in_words(gain, self.plan.prepared.metric)}"
            elif set(offer.sources) <= set(base.hidden) & set(keep):
                reason = "as --keep asks"
            elif offer is offers[-1] and not self._has_columns(plan()):
                reason = "since there is nothing else to predict from"
            else:
                waiting.append(offer)
                failures += 1
                continue
            taken.add(offer)
            failures = 0
            notify("derived", f"Columns are derived from {offer.words}, {reason}.", offer.sources, quiet=True)
        return plan(), [offer for offer in offers if offer not in taken]

    def settle_time(self, chosen: FeaturePlan, time: str) -> FeaturePlan:
        """The time stood in every trial, so that no cycle could pass for its trend. It stays only if it too gains.

        If nothing is derived from it, it is left to `offer_time`, which has the whole comparison to judge by.
        """
        hidden = replace(chosen, hidden=(*chosen.hidden, time))
        if not any(time in part.sources for part in chosen.parts):
            return hidden
        if not (gain := self._gain(hidden, chosen)).lower > 0:
            return hidden
        words = gain_in_words(gain, self.plan.prepared.metric)
        notify("column_added", f"{quote(time)} is also a feature, since it {words}.", [time], quiet=True)
        return chosen

    def _has_columns(self, features: FeaturePlan) -> bool:
        names = self.plan.prepared.sample.table.schema.names
        return bool(features.parts) or not set(names) <= set(features.hidden)

    def _gain(self, without: FeaturePlan, added: FeaturePlan) -> Estimate:
        before, after = self._predictions(without), self._predictions(added)
        return gain_over(self.plan, before[best_of(self.plan, before)], after)

    def _predictions(self, features: FeaturePlan) -> dict[str, Array]:
        if features not in self.tried:
            rows = self.plan.rows.narrowed(features)
            is_bare = not features.parts and set(rows.sample.table.schema.names) <= set(features.hidden)
            with collecting(), running_on(None):  # each trial would send a cluster another table
                found = self.fitter.cross_validate(
                    self.scouts[: 1 if is_bare else None], replace(self.plan, rows=rows)
                )
            self.tried[features] = {name: each.predictions for name, each in found.items()}
        return self.tried[features]


def _without(plan: SplitPlan, names: list[str]) -> SplitPlan:
    """The plan without some hidden columns that nothing reads."""

    def narrower(rows: Sample) -> Sample:
        kept = [at for at, name in enumerate(rows.table.schema.names) if name not in names]
        return replace(rows, table=rows.table.select(kept)) if names else rows

    old = plan.rows.plan
    features = replace(old, hidden=tuple(name for name in old.hidden if name not in names))
    derived = () if features.is_empty else plan.rows.derived
    rows = FoldRows(narrower(plan.sample), plan.splits, features, plan.rows.seed, derived)
    return replace(plan, rows=rows, test=None if plan.test is None else narrower(plan.test))


def _report(left: list[Offer], unused: list[str]) -> None:
    for name in unused:
        message = (
            f"Left out {quote(name)}: it is prose, and its words gave no clear gain on held-out rows. Add it to "
            "--keep to use it anyway."
        )
        notify("not_derived", message, [name], quiet=True)
    if others := [offer for offer in left if set(offer.sources).isdisjoint(unused)]:
        listed = "; ".join(offer.words for offer in others)
        message = f"These gave no clear gain on held-out rows, and are not used: {listed}."
        sources = dict.fromkeys(name for offer in others for name in offer.sources)
        notify("not_derived", message, sources, quiet=True)
