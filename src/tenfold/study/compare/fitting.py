"""Fitting every candidate on every split, from nothing, and collecting its held-out predictions."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tenfold.arrays import Array
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.errors import InputError, TenfoldError, printable, quote
from tenfold.estimator.staged import FoldFits, fit_on_folds, shares_folds
from tenfold.findings import Finding, collecting, notify
from tenfold.models.foreign.estimators import fit_copy
from tenfold.predictors.base import Predictor
from tenfold.runtime.cluster import ClusterError
from tenfold.runtime.parallel import has_cluster, run_tasks
from tenfold.study.compare.candidates import Candidate
from tenfold.study.prepare.fold_rows import FoldRows
from tenfold.study.prepare.splits import SplitPlan

# Called with the steps done and the steps in all.
Progress = Callable[[int, int], None]
# A candidate, and its fold or None for all the rows.
Task = tuple[Candidate, int | None]
Result = TypeVar("Result")

# A search on one split takes about as long as so many other fits.
_STEPS_A_SEARCH = 4
_NOT_FINITE = "Its predictions are not all finite."


@dataclass(frozen=True)
class Attempt:
    """One candidate fitted on one set of rows, or the reason that it could not be."""

    fit: Predictor | None
    predictions: Array | None
    findings: tuple[Finding, ...]
    failure: str | None = None


@dataclass(frozen=True)
class Contender:
    """A candidate that ran on every split: its fit on each, and its predictions of their rows, end to end."""

    candidate: Candidate
    fits: tuple[Predictor, ...]
    predictions: Array
    findings: tuple[Finding, ...]
    search: FoldFits | None = None  # if it chose its size on these splits


@dataclass
class Fitter:
    """Runs a study's fits, `at_once` at a time, and counts them. A stage that needs more adds to `total`."""

    at_once: int
    progress: Progress
    total: int
    done: int = 0

    def cross_validate(self, candidates: Sequence[Candidate], plan: SplitPlan) -> dict[str, Contender]:
        """Run each (candidate, split) as a task. A candidate that fails anywhere becomes a finding.

        One that chooses its size on the splits takes them all together.
        """
        staged = {each.name: each for each in candidates if shares_folds(each.estimator)}
        found = self._split_by_split([each for each in candidates if each.name not in staged], plan)
        for name, candidate in staged.items():
            found |= {name: contender} if (contender := self._search(candidate, plan)) else {}
        return {each.name: found[each.name] for each in candidates if each.name in found}

    def _search(self, candidate: Candidate, plan: SplitPlan) -> Contender | None:
        before, steps = self.done, steps_of(candidate, plan)

        def follow(share: float) -> None:
            self.progress(before + int(share * steps), self.total)

        search, findings, failure = _guarded(partial(_search_folds, candidate, plan.rows, follow))
        self.done += steps
        self.progress(self.done, self.total)
        if search is None or not np.isfinite(search.predictions).all():
            report_failure(candidate.name, failure or _NOT_FINITE)
            return None
        return Contender(
            candidate, search.fits, plan.prepared.target.bounded(search.predictions), findings, search
        )

    def _split_by_split(self, candidates: Sequence[Candidate], plan: SplitPlan) -> dict[str, Contender]:
        tasks = [(candidate, fold) for fold in range(len(plan.splits)) for candidate in candidates]
        attempts = self.attempt_all(tasks, plan.rows)
        contenders = {}
        for index, candidate in enumerate(candidates):
            own = attempts[index :: len(candidates)]
            if failure := next((each.failure for each in own if each.failure), None):
                report_failure(candidate.name, failure)
                continue
            fits = tuple(each.fit for each in own if each.fit is not None)
            predictions = np.concatenate([each.predictions for each in own if each.predictions is not None])
            findings = tuple(finding for each in own for finding in each.findings)
            bounded = plan.prepared.target.bounded(predictions)
            contenders[candidate.name] = Contender(candidate, fits, bounded, findings)
        return contenders

    def cross_validate_again(self, candidates: Sequence[Candidate], plan: SplitPlan) -> dict[str, Contender]:
        """The same, for fits that `total` does not yet count."""
        self.total += sum(steps_of(each, plan) for each in candidates)
        return self.cross_validate(candidates, plan)

    def refit(self, contenders: Sequence[Contender], rows: FoldRows) -> dict[str, Attempt]:
        """Each one's fit to all the rows on which it was compared."""
        plain = [each.candidate for each in contenders if each.search is None]
        attempts = self.attempt_all([(each, None) for each in plain], rows)
        found = {each.name: attempt for each, attempt in zip(plain, attempts, strict=True)}
        for each in contenders:
            if each.search is not None:
                fit, findings, failure = _guarded(each.search.final)
                found[each.candidate.name] = Attempt(fit, None, findings, failure)
                self._count(None)
        return found

    def attempt_all(self, tasks: Sequence[Task], rows: FoldRows) -> list[Attempt]:
        """With few tasks, one long fit would leave the other threads idle. So a model that can spread its own
        work over the threads is fitted by itself, and the others start with the last, which is the slowest.
        """
        folds = {fold for _, fold in tasks}
        if None in folds:
            rows.step(None)  # learnt once, here, and not by each thread or worker
        few = len(folds) == 1
        spreading = ("cluster",) if has_cluster() else ("cluster", "threads")
        alone = [few and task[0].family.spreads_over in spreading for task in tasks]
        work = partial(_attempt, rows)
        together = [task for task, apart in zip(tasks, alone, strict=True) if not apart]
        order = slice(None, None, -1 if few else 1)
        finished = iter(run_tasks(work, together[order], self.at_once, self._count, portable=True)[order])
        return [
            run_tasks(work, [task], 1, self._count)[0] if apart else next(finished)
            for task, apart in zip(tasks, alone, strict=True)
        ]

    def _count(self, _: object) -> None:
        self.done += 1
        self.progress(self.done, self.total)


def steps_of(candidate: Candidate, plan: SplitPlan) -> int:
    """Its share of the progress bar, for all the splits."""
    return len(plan.splits) * (_STEPS_A_SEARCH if shares_folds(candidate.estimator) else 1)


def _search_folds(candidate: Candidate, rows: FoldRows, follow: Callable[[float], None]) -> FoldFits:
    estimator: Any = candidate.estimator
    if rows.plan.is_empty:
        return fit_on_folds(estimator, rows.sample, rows.splits, follow)
    form = candidate.family.form

    def tables(fold: int) -> tuple[Table, Table]:
        return rows.train(fold, form).table, rows.held(fold, form).table

    search = fit_on_folds(estimator, rows.train(None, form), rows.splits, follow, tables)
    fits = tuple(rows.with_step(fit, fold) for fold, fit in enumerate(search.fits))
    return replace(search, fits=fits, final=lambda: rows.with_step(search.final(), None))


def _attempt(rows: FoldRows, task: Task) -> Attempt:
    (candidate, fold), form = task, task[0].family.form

    def work() -> tuple[Predictor, Array | None]:
        fit = fit_copy(candidate.estimator, rows.train(fold, form))
        return rows.with_step(fit, fold), None if fold is None else predict_rows(fit, rows.held(fold, form))

    result, findings, failure = _guarded(work)
    fit, predictions = result or (None, None)
    return Attempt(fit, predictions, findings, failure)


def _guarded(work: Callable[[], Result]) -> tuple[Result | None, tuple[Finding, ...], str | None]:
    """The result and its findings, or else the reason that there is none."""
    with collecting() as findings:
        try:
            result = work()
        except (CancelledError, ClusterError):
            raise
        except Exception as error:  # a foreign estimator may raise anything, and the run goes on
            kind = "" if isinstance(error, TenfoldError) else f"{type(error).__name__}: "
            return None, (), kind + printable(" ".join(str(error).split()))[:400]
    return result, tuple(findings), None


def predict_rows(fit: Predictor, rows: Sample) -> Array:
    """Predictions for the rows: numbers, or probabilities of all the sample's classes."""
    predictions = fit.predict(fit.fitted.table(rows.table), rows.classes)
    if not np.isfinite(predictions).all():
        raise InputError(_NOT_FINITE)
    return predictions


def report_failure(name: str, failure: str) -> None:
    notify("model_failed", f"The model {quote(name)} failed, and is left out. {failure}")
