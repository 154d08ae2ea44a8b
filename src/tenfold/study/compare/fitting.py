"""Fitting every candidate on every split, from nothing, and collecting its held-out predictions."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from tenfold.arrays import Array, Indices
from tenfold.data.sample import Sample
from tenfold.errors import InputError, TenfoldError, printable, quote
from tenfold.estimator.base import Estimator, fit_sample, predictor_of, state_of
from tenfold.findings import Finding, collecting, notify
from tenfold.models.baseline import BaselineClassifier
from tenfold.resampling.folds import Split
from tenfold.runtime.cluster import ClusterError
from tenfold.runtime.parallel import has_cluster, run_tasks
from tenfold.study.compare.candidates import Candidate


@dataclass(frozen=True)
class Attempt:
    """One candidate fitted on one set of rows, or the reason that it could not be."""

    estimator: Estimator[Any] | None
    predictions: Array | None
    findings: tuple[Finding, ...]
    failure: str | None = None


@dataclass(frozen=True)
class Contender:
    """A candidate that ran on every split: its fit on each, and its predictions of their rows, end to end."""

    candidate: Candidate
    fits: tuple[Estimator[Any], ...]
    predictions: Array
    findings: tuple[Finding, ...]

    @property
    def name(self) -> str:
        return self.candidate.name


def compare(
    candidates: Sequence[Candidate],
    sample: Sample,
    splits: Sequence[Split],
    jobs: int,
    step: Callable[[], None],
) -> list[Contender]:
    """Run each (candidate, split) as a task. A candidate that fails anywhere becomes a finding."""
    tasks = [(candidate, *split) for split in splits for candidate in candidates]
    attempts = attempt_all(tasks, sample, jobs, step)
    contenders = []
    for index, candidate in enumerate(candidates):
        own = attempts[index :: len(candidates)]
        if failure := next((each.failure for each in own if each.failure), None):
            report_failure(candidate.name, failure)
            continue
        fits = tuple(each.estimator for each in own if each.estimator is not None)
        predictions = np.concatenate([each.predictions for each in own if each.predictions is not None])
        contenders.append(
            Contender(candidate, fits, predictions, tuple(f for each in own for f in each.findings))
        )
    return contenders


Task = tuple[Candidate, Indices | None, Indices | None]


def attempt_all(tasks: Sequence[Task], sample: Sample, jobs: int, step: Callable[[], None]) -> list[Attempt]:
    """Fit each (candidate, training rows or None for all, rows to predict or None).

    With few tasks, one long fit would leave the other threads idle. So a model that can spread its own
    work over the threads is fitted by itself, and the others start with the last, which is the slowest.
    """
    few = len({id(task[1]) for task in tasks}) == 1
    alone = [few and _spreads(task[0].estimator) for task in tasks]
    work = partial(_attempt, sample)
    together = [task for task, apart in zip(tasks, alone, strict=True) if not apart]
    order = slice(None, None, -1 if few else 1)
    finished = iter(run_tasks(work, together[order], jobs, lambda _: step(), portable=True)[order])
    return [
        run_tasks(work, [task], 1, lambda _: step())[0] if apart else next(finished)
        for task, apart in zip(tasks, alone, strict=True)
    ]


def _spreads(estimator: Estimator[Any]) -> bool:
    """An ensemble spreads its members, even over a cluster. A tree spreads its folds, but only over threads."""
    return hasattr(estimator, "n_estimators") or (hasattr(estimator, "ccp_alpha") and not has_cluster())


def _attempt(sample: Sample, task: Task) -> Attempt:
    candidate, train_rows, test_rows = task
    train = (sample if train_rows is None else sample.take(train_rows)).renumbered()
    with collecting() as findings:
        try:
            estimator = fit_on(candidate.estimator, train)
            predictions = None if test_rows is None else predict_rows(estimator, sample.take(test_rows))
        except (CancelledError, ClusterError):
            raise
        except Exception as error:  # a foreign estimator may raise anything, and the run goes on
            kind = "" if isinstance(error, TenfoldError) else f"{type(error).__name__}: "
            return Attempt(None, None, (), kind + printable(" ".join(str(error).split()))[:400])
    return Attempt(estimator, predictions, tuple(findings))


def fit_on(estimator: Estimator[Any], train: Sample) -> Estimator[Any]:
    """A fresh fit. Rows of a single class, as a fold may have, teach only that class's share."""
    if train.classes is not None and np.count_nonzero(train.class_weights) == 1:
        return fit_sample(BaselineClassifier(), train)
    fresh: Estimator[Any] = clone(estimator)
    return fit_sample(fresh, train)


def predict_rows(estimator: Estimator[Any], rows: Sample) -> Array:
    """Predictions for the rows: numbers, or probabilities of all the sample's classes."""
    predictions = predictor_of(estimator).predict(state_of(estimator).table(rows.table), rows.classes)
    if not np.isfinite(predictions).all():
        raise InputError("Its predictions are not all finite.")
    return predictions


def report_failure(name: str, failure: str) -> None:
    notify("model_failed", f"The model {quote(name)} failed, and is left out. {failure}")
