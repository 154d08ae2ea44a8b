"""The rows that each fit meets: a split of the sample, with the derived columns that its own training rows teach."""

from dataclasses import dataclass, replace
from functools import cached_property

from tenfold.data.convert import match_table
from tenfold.data.features.derivation import Derivation
from tenfold.data.features.part import Form
from tenfold.data.sample import Sample
from tenfold.data.table import Schema, Table
from tenfold.models.features.learning import learn_derivation
from tenfold.models.features.plan import FeaturePlan
from tenfold.predictors.base import Predictor
from tenfold.resampling.folds import Split
from tenfold.runtime.parallel import run_tasks


@dataclass(frozen=True)
class Derived:
    """One step, with its training rows and any held-out rows as it leaves them."""

    step: Derivation
    train: Table
    held: Table | None = None

    def columns(self, table: Table, form: Form | None) -> Table:
        """Those for a model of this form, or all that the step makes."""
        names = table.schema.names
        wanted = self.step.names_for(form) if form else [name for name in names if self.step.makes(name)]
        return table.select([names.index(name) for name in wanted])

    def narrowed(self, plan: FeaturePlan) -> "Derived":
        """The same under a plan that has only some of the parts, and may hide more."""
        shown = [name for name in self.step.given.names if name not in plan.hidden]
        return replace(
            self, step=self.step.only([*shown, *(name for part in plan.parts for name in part.names)])
        )


@dataclass(frozen=True)
class FoldRows:
    """A fold is a position in `splits`, or None for all the rows. With an empty `plan`, nothing is derived."""

    sample: Sample
    splits: list[Split]
    plan: FeaturePlan = FeaturePlan()  # noqa: RUF009 (it is frozen)
    seed: int = 0
    derived: tuple[Derived, ...] = ()

    @classmethod
    def of(cls, sample: Sample, splits: list[Split], plan: FeaturePlan, seed: int, jobs: int) -> "FoldRows":
        def derive(split: Split) -> Derived:
            found = _derive(plan, sample.take(split[0]), seed)
            return replace(found, held=found.step.apply(sample.table.take(split[1])))

        return cls(
            sample, splits, plan, seed, () if plan.is_empty else tuple(run_tasks(derive, splits, jobs))
        )

    def narrowed(self, plan: FeaturePlan) -> "FoldRows":
        return replace(self, plan=plan, derived=tuple(each.narrowed(plan) for each in self.derived))

    @cached_property
    def _whole(self) -> Derived:
        return _derive(self.plan, self.sample, self.seed).narrowed(self.plan)

    def _derived(self, fold: int | None) -> Derived | None:
        return None if self.plan.is_empty else self._whole if fold is None else self.derived[fold]

    def train(self, fold: int | None, form: Form | None) -> Sample:
        rows = self.sample if fold is None else self.sample.take(self.splits[fold][0])
        found = self._derived(fold)
        return rows if found is None else replace(rows, table=found.columns(found.train, form))

    def held(self, fold: int, form: Form | None) -> Sample:
        rows, found = self.sample.take(self.splits[fold][1]), self._derived(fold)
        return (
            rows
            if found is None or found.held is None
            else replace(rows, table=found.columns(found.held, form))
        )

    def step(self, fold: int | None) -> Derivation | None:
        found = self._derived(fold)
        return None if found is None else found.step

    def with_step(self, fit: Predictor, fold: int | None) -> Predictor:
        """A fit to this fold's rows, made able to take the user's own columns."""
        return replace(fit, fitted=fit.fitted.after(self.step(fold)))


@dataclass(frozen=True)
class Training:
    """The rows behind one fit, which are sliced only if they are asked for. `schema` is the fit's own."""

    rows: FoldRows
    fold: int | None
    schema: Schema

    def __call__(self) -> Sample:
        """As the fit met them."""
        sample = self.rows.train(self.fold, None)
        if self.rows.plan.is_empty:
            return sample
        return replace(sample, table=match_table(sample.table, self.schema, "the fit"))

    def given(self) -> Sample:
        """With the user's own columns."""
        sample = self.rows.sample
        return sample if self.fold is None else sample.take(self.rows.splits[self.fold][0])


def _derive(plan: FeaturePlan, train: Sample, seed: int) -> Derived:
    learnt = learn_derivation(plan, train, seed)
    return Derived(learnt.step, learnt.step.assemble(train.table, learnt.made))
