"""The network's estimators, and the search for its length of training."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Matrix
from tenfold.data.sample import Sample
from tenfold.errors import InputError
from tenfold.estimator.base import Classifier, Regressor
from tenfold.estimator.staged import (
    Folds,
    FoldSearch,
    Staged,
    is_near_best,
    is_partition,
    own_folds,
    report_progress,
)
from tenfold.estimator.tuning import choose, curve_from_folds
from tenfold.interface.settings import check_choice, check_count, check_number, is_auto, is_list
from tenfold.interface.summary import Part
from tenfold.models.neural.training import Schedule, Training, quick_scores
from tenfold.models.objective import LOG_LOSSES, Objective, class_objective, number_objective
from tenfold.numerics.probabilities import from_scores
from tenfold.predictors.network import Network, NetworkFit
from tenfold.predictors.tuning import Tuning
from tenfold.runtime.parallel import blas_threads, root_seed, run_tasks
from tenfold.solvers.network import position_of
from tenfold.store.records import saveable_estimator, with_parameters

# The points of each cycle at which held-out rows are scored. Most lie near an end, where the rate is low.
_STOPS = ((0.6, 1), (1.5, 1.75, 2), (2.5, 2.75, 3), (3.4, 3.7, 4))
# The automatic schedule makes this many passes, within limits on its steps. A large table needs a few passes at least.
_PASSES, _FEWEST_PASSES, _STEP_LIMITS = 150, 6, (400, 3000)
_MOST_UNITS = 10_000


@with_parameters
class _NeuralNetwork(Staged[NetworkFit]):
    hidden_layer_sizes: Any = (128, 128, 128)
    _: KW_ONLY
    max_iter: int | str = "auto"
    alpha: float = 0.08
    batch_size: int | str = "auto"
    cv: Any = "auto"
    rule: str = "min"
    random_state: Any = 0
    n_jobs: int | None = -1

    def _objective(self, sample: Sample) -> Objective:
        raise NotImplementedError

    def _searches(self) -> bool:
        return is_auto(self.max_iter) and is_auto(self.cv)

    def _schedule(self, n_rows: int) -> Schedule:
        sizes = (
            [self.hidden_layer_sizes]
            if isinstance(self.hidden_layer_sizes, Integral)
            else self.hidden_layer_sizes
        )
        hidden = tuple(check_count("hidden_layer_sizes", each) for each in sizes) if is_list(sizes) else ()
        if not hidden or sum(hidden) > _MOST_UNITS:
            raise InputError(
                f"hidden_layer_sizes must list the width of each layer, with at most {_MOST_UNITS:,} units in all; "
                f"got {self.hidden_layer_sizes!r}."
            )
        automatic = 64 if n_rows < 500 else 128 if n_rows < 5000 else 256 if n_rows < 100_000 else 512
        batch = automatic if is_auto(self.batch_size) else check_count("batch_size", self.batch_size)
        batch = min(batch, max(n_rows, 2))
        if is_auto(self.max_iter):
            total = max(
                int(np.clip(_PASSES * n_rows / batch, *_STEP_LIMITS)), _FEWEST_PASSES * n_rows // batch
            )
        else:
            total = math.ceil(check_count("max_iter", self.max_iter) * n_rows / batch)
        return Schedule(hidden, check_number("alpha", self.alpha, 0, 1), batch, total)

    def _learn(self, sample: Sample) -> NetworkFit:
        schedule = self._schedule(len(sample))
        if is_auto(self.max_iter) and len(sample) > 1:
            fit = self._search(
                Folds(sample, own_folds(self.cv, sample, root_seed(self.random_state)))
            ).final_fit()
            assert isinstance(fit, NetworkFit)
            return fit
        return self._record([self._on_all(sample, schedule, schedule.total)], sample, schedule.total, None)

    def _on_all(self, sample: Sample, schedule: Schedule, steps: int) -> Network:
        with blas_threads(
            1
        ):  # the products are too small to share, and their rounding must not depend on threads
            return Training(sample, self._objective(sample), schedule, root_seed(self.random_state)).after(
                steps
            )

    def _record(
        self, members: Sequence[Network], sample: Sample, steps: int, tuning: Tuning | None
    ) -> NetworkFit:
        epochs = steps * self._schedule(len(sample)).batch / len(sample)
        return NetworkFit(tuple(members), self._objective(sample).link, steps, epochs, tuning)

    def _search(self, folds: Folds) -> FoldSearch:
        """All folds go through a cycle together. Training ends after a cycle that was worse than the last."""
        sample, seed = folds.sample, root_seed(self.random_state)
        schedule, objective = self._schedule(len(sample)), self._objective(sample)
        held = [folds.rows(fold)[1] for fold in range(len(folds))]
        steps: list[int] = []
        found: list[list[tuple[Network, Matrix, float]]] = [[] for _ in held]

        def start(fold: int) -> Training:
            return Training(folds.rows(fold)[0], objective, schedule, seed + fold)

        def advance(fold: int) -> None:
            for count in steps[len(found[fold]) :]:
                network = trainings[fold].after(count)
                scores = quick_scores(network, held[fold].table.values)
                error = np.average(objective.losses(held[fold].y, scores), weights=held[fold].weights)
                found[fold].append((network, scores, float(error)))

        with blas_threads(1):
            trainings = run_tasks(start, range(len(folds)), self.n_jobs)
            for cycle, stops in enumerate(_STOPS):
                steps += [math.ceil(schedule.total * position_of(stop)) for stop in stops]
                run_tasks(advance, range(len(folds)), self.n_jobs)
                errors = np.array([[error for _, _, error in each] for each in found])
                curve = curve_from_folds(errors, np.array([each.weights.sum() for each in held]))
                report_progress(steps[-1] / schedule.total)
                if cycle > 1 and curve.error.argmin() < len(steps) - len(stops):
                    break
        tuning = replace(
            choose({"steps": np.array(steps)}, curve, self.rule, sample), metric=objective.metric
        )
        members, count = [each[tuning.chosen][0] for each in found], steps[tuning.chosen]
        scores = [np.concatenate([each[option][1] for each in found]) for option in range(len(steps))]
        near = np.flatnonzero(is_near_best(curve, sum(map(len, held)))).tolist()

        def final_fit() -> NetworkFit:
            averaged = is_partition(folds.splits, sample)
            return self._record(
                members if averaged else [self._on_all(sample, schedule, count)], sample, count, tuning
            )

        def predictions(option: int) -> Array:
            return from_scores(scores[option], objective.link)

        return FoldSearch(
            tuning,
            near,
            predictions,
            lambda fold: self._record([members[fold]], sample, count, None),
            final_fit,
        )

    @property
    def n_iter_(self) -> int:
        """The passes over the rows that training made, rounded up."""
        return math.ceil(self._model.epochs - 1e-9)

    def _describe(self) -> list[Part]:
        model = self._model
        averaged = [f"It is the mean of {len(model.members)} fits, one for each fold."] * (
            len(model.members) > 1
        )
        layers = " → ".join(map(str, model.members[0].widths))
        facts = {"layers": layers, "parameters": len(model.members[0].parameters), "steps": model.steps}
        return [*self._describe_tuning(), *averaged, pd.Series(facts, dtype=object)]


@saveable_estimator("network_regressor")
class NeuralNetworkRegressor(_NeuralNetwork, Regressor[NetworkFit]):
    """A multilayer perceptron for tables. It needs no scaling, and no tuning.

    Numbers are scaled robustly, squashed, and given a learnt embedding of cosines. Predictions are therefore
    nearly flat far outside the training range.

    Parameters
    ----------
    hidden_layer_sizes : tuple of ints
        The width of each hidden layer.
    max_iter : "auto" or int
        The passes over the rows. "auto" trains on every fold, stops where the pooled held-out loss is least, and
        predicts by the mean of the fold fits. Past 20,000 rows, or for rows in time, it then fits all the rows once.
    alpha : float
        AdamW's weight decay, from 0 to 1.
    batch_size : "auto" or int
        The rows in each step. "auto" runs from 64 to 512 with the size of the table.
    cv : "auto", int, splitter or list of splits
        The folds of the search. "auto" is five.
    rule : "min" or "1se"
        The least held-out loss, or the fewest steps within one standard error of it.
    random_state : int
        The seed of the folds, the first weights and the batches.
    n_jobs : int
        Threads, each of which takes a fold. Their number does not change the model.
    loss : "squared", "poisson", "negative_binomial" or "gamma"
        The last three model the logarithm of the mean.
    theta : float
        Under `loss="negative_binomial"`, the variance is μ + μ² / theta.
    """

    hidden_layer_sizes: Any = (128, 128, 128)
    _: KW_ONLY
    loss: str = "squared"
    theta: float = 1.0

    def _objective(self, sample: Sample) -> Objective:
        return number_objective(
            check_choice("loss", self.loss, ("squared", *LOG_LOSSES)), 0.5, sample, self.theta
        )


@saveable_estimator("network_classifier")
class NeuralNetworkClassifier(_NeuralNetwork, Classifier[NetworkFit]):
    """The same network, trained on the log loss.

    The parameters are those of `NeuralNetworkRegressor`, without `loss` and `theta`.
    """

    def _objective(self, sample: Sample) -> Objective:
        return class_objective(sample.n_classes)
