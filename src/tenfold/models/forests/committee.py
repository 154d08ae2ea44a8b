"""Bagging's members when they are not compiled trees: any estimator, fitted on each bootstrap sample."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.errors import InputError, quote, suggestion
from tenfold.estimator.base import Estimator, fit_sample, predictor_of
from tenfold.findings import Finding, collecting, relay
from tenfold.models.baseline import BaselineClassifier
from tenfold.models.foreign.estimators import ForeignClassifier, ForeignRegressor
from tenfold.models.foreign.weights import fit_weighted
from tenfold.models.ordinal.order import class_order
from tenfold.models.ordinal.regression import OrdinalRegression
from tenfold.models.trees.growing import bootstrap_draws, group_codes, left_out, member_seeds
from tenfold.predictors.base import Predictor
from tenfold.predictors.trees.committee import Committee
from tenfold.runtime.parallel import run_tasks


@dataclass(frozen=True)
class CommitteePlan:
    """Checked settings for a committee. It answers as a `TreePlan` of trees does."""

    estimator: Any
    n_members: int
    seed: int
    vote: bool
    bootstrap: bool = True

    def grow(self, sample: Sample, n_jobs: int | None) -> tuple[Committee, Array, Vector | None]:
        task = partial(_fit_member, self.estimator, sample)
        seeds = member_seeds(self.seed, self.n_members).tolist()
        members, out_of_bag = zip(*run_tasks(task, seeds, n_jobs), strict=True)
        relay(_gathered([member.fitted.findings for member in members]))
        return Committee(members, sample.n_classes, self.vote), np.stack(out_of_bag), None


def _fit_member(estimator: Any, sample: Sample, seed: int) -> tuple[Predictor, Array]:
    draws = bootstrap_draws(seed, len(sample), group_codes(sample))
    member, classes = clone(estimator), sample.classes
    if classes is not None and isinstance(member, OrdinalRegression):  # its order must be of positions too
        with collecting():
            member.set_params(order=class_order(classes, member.order, sample.declared_order).tolist())
    sample = replace(sample, classes=None if classes is None else np.arange(len(classes)))
    member.set_params(**{key: seed % 2**31 for key in member.get_params() if key.endswith("random_state")})
    if isinstance(member, Estimator):
        # As weights, the copies of a row stay together when the member tunes itself.
        bag = replace(sample, weights=sample.weights * draws)
    else:
        bag = sample.take(np.repeat(np.arange(len(sample)), draws)).renumbered()
        if classes is None:
            member = ForeignRegressor(member)
        else:
            _number_class_weights(member, classes.tolist(), np.flatnonzero(bag.class_weights).tolist())
            member = ForeignClassifier(member if hasattr(member, "predict_proba") else _Voter(member))
    if sample.n_classes and np.count_nonzero(bag.class_weights) == 1:
        member = BaselineClassifier()
    with collecting():
        return predictor_of(fit_sample(member, bag)), left_out(draws)


def _number_class_weights(member: Any, classes: list[Any], drawn: list[int]) -> None:
    """A member knows each class by its position, and only those `drawn`, so `class_weight` must too."""
    for key, given in member.get_params().items():
        if key.endswith("class_weight") and isinstance(given, dict):
            unknown = [name for name in given if name not in classes]
            if unknown and not given.keys() >= set(classes):  # as in scikit-learn: a fold may lack a class
                raise InputError(
                    f"class_weight names {quote(unknown[0])}, which is no class. "
                    f"{suggestion(unknown[0], classes)}"
                )
            member.set_params(**{key: {code: given.get(classes[code], 1.0) for code in drawn}})


def _gathered(findings: list[tuple[Finding, ...]]) -> Iterator[Finding]:
    """One finding of each kind, with the number of members that had it."""
    kinds: dict[str, list[Finding]] = {}
    for own in findings:
        for kind, finding in {each.kind: each for each in own}.items():
            kinds.setdefault(kind, []).append(finding)
    for first, *others in kinds.values():
        count = f"{1 + len(others):,} of {len(findings):,} members"
        yield replace(first, message=f"From {count}, in the first one's words: {first.message}")


class _Voter(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Gives all the probability to the class that `estimator`, which has no probabilities, predicts."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Matrix, y: Array, sample_weight: Vector | None = None) -> "_Voter":
        self.estimator_ = fit_weighted(clone(self.estimator), X, y, sample_weight)
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X: Matrix) -> Matrix:
        return np.asarray(self.estimator_.predict(X)[:, None] == self.classes_, dtype=np.float64)
