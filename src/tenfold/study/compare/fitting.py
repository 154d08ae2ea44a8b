"""Fitting every candidate on every split, from nothing, and collecting its held-out predictions."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.base import clone

from tenfold.arrays import Array, Indices
from tenfold.data.sample import Sample
from tenfold.errors import InputError, TenfoldError, printable, quote
from tenfold.estimator.base import fit_sample, predictor_of
from tenfold.findings import Finding, collecting, notify
from tenfold.models.baseline import BaselineClassifier
from tenfold.predictors.base import Predictor
from tenfold.runtime.cluster import ClusterError
from tenfold.runtime.parallel import has_cluster, run_tasks
from tenfold.study.compare.candidates import Candidate
from tenfold.study.prepare.splits import SplitPlan

# Called with the steps done and the steps in all.
Progress = Callable[[int, int], None]
# A candidate, its training rows or None for all, and the rows to predict or None.
Task = tuple[Candidate, Indices | None, Indices | None]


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


@dataclass
class Fitter:
    """Runs a study's fits, `at_once` at a time, and counts them. A stage that needs more adds to `total`."""

    at_once: int
    progress: Progress
    total: int
    done: int = 0

    def cross_validate(self, candidates: Sequence[Candidate], plan: SplitPlan) -> dict[str, Contender]:
        """Run each (candidate, split) as a task. A candidate that fails anywhere becomes a finding."""
        tasks = [(candidate, *split) for split in plan.splits for candidate in candidates]
        attempts = self.attempt_all(tasks, plan.sample)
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
        self.total += len(candidates) * len(plan.splits)
        return self.cross_validate(candidates, plan)

    def attempt_all(self, tasks: Sequence[Task], sample: Sample) -> list[Attempt]:
        """With few tasks, one long fit would leave the other threads idle. So a model that can spread its own
        work over the threads is fitted by itself, and the others start with the last, which is the slowest.
        """
        few = len({id(task[1]) for task in tasks}) == 1
        spreading = ("cluster",) if has_cluster() else ("cluster", "threads")
        alone = [few and task[0].family.spreads_over in spreading for task in tasks]
        work = partial(_attempt, sample)
        together = [task for task, apart in zip(tasks, alone, strict=True) if not apart]
        order = slice(None, None, -1 if few else 1)
        finished = iter(run_tasks(work, together[order], self.at_once, self._count, portable=True)[order])
        return [
            run_tasks(work, [task], 1, self._count)[0] if apart else next(finished)
            for task, apart in zip(tasks, alone, strict=True)
        ]

    def _count(self, _: Attempt) -> None:
        self.done += 1
        self.progress(self.done, self.total)


def _attempt(sample: Sample, task: Task) -> Attempt:
    candidate, train_rows, test_rows = task
    train = (sample if train_rows is None else sample.take(train_rows)).renumbered()
    with collecting() as findings:
        try:
            # Rows of a single class, as a fold may have, teach only that class's share.
            one_class = train.classes is not None and np.count_nonzero(train.class_weights) == 1
            estimator = BaselineClassifier() if one_class else clone(candidate.estimator)
            fit = predictor_of(fit_sample(estimator, train))
            predictions = None if test_rows is None else predict_rows(fit, sample.take(test_rows))
        except (CancelledError, ClusterError):
            raise
        except Exception as error:  # a foreign estimator may raise anything, and the run goes on
            kind = "" if isinstance(error, TenfoldError) else f"{type(error).__name__}: "
            return Attempt(None, None, (), kind + printable(" ".join(str(error).split()))[:400])
    return Attempt(fit, predictions, tuple(findings))


def predict_rows(fit: Predictor, rows: Sample) -> Array:
    """Predictions for the rows: numbers, or probabilities of all the sample's classes."""
    predictions = fit.predict(fit.fitted.table(rows.table), rows.classes)
    if not np.isfinite(predictions).all():
        raise InputError("Its predictions are not all finite.")
    return predictions


def report_failure(name: str, failure: str) -> None:
    notify("model_failed", f"The model {quote(name)} failed, and is left out. {failure}")
