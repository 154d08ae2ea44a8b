"""The blend as an estimator. The main job builds one from the fold fits that it has already."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

from tenfold.arrays import Array
from tenfold.data.sample import Sample
from tenfold.errors import InputError, quote
from tenfold.estimator.base import Classifier, Estimator, Regressor
from tenfold.estimator.staged import fit_on_folds, own_folds, shares_folds
from tenfold.findings import collecting, relay
from tenfold.interface.summary import Part
from tenfold.models.boosting.estimators import GradientBoostingClassifier, GradientBoostingRegressor
from tenfold.models.foreign.estimators import as_own, fit_copy
from tenfold.models.neural.estimators import NeuralNetworkClassifier, NeuralNetworkRegressor
from tenfold.models.ridge.logistic import LogisticRidge
from tenfold.models.ridge.regression import Ridge
from tenfold.predictors.base import Predictor
from tenfold.predictors.blend import BlendFit
from tenfold.resampling.folds import Split
from tenfold.runtime.parallel import root_seed, run_tasks
from tenfold.solvers.blend import Mixture, learn_mixture
from tenfold.store.records import saveable_estimator, with_parameters


@with_parameters
class _Blend(Estimator[BlendFit]):
    estimators: Mapping[str, Any] | None = None
    _: KW_ONLY
    cv: Any = "auto"
    random_state: Any = 0
    n_jobs: int | None = -1

    def _members(self, seed: int) -> dict[str, Estimator[Any]]:
        if self.estimators is None:
            for_classes = LogisticRidge, GradientBoostingClassifier, NeuralNetworkClassifier
            for_numbers = Ridge, GradientBoostingRegressor, NeuralNetworkRegressor
            named = zip(
                ("ridge", "boosting", "neural"), for_classes if self._classifies else for_numbers, strict=True
            )
            return {name: kind(random_state=seed, n_jobs=self.n_jobs) for name, kind in named}
        if not isinstance(self.estimators, Mapping) or not self.estimators:
            raise InputError(
                f'estimators must be a dict such as {{"ridge": Ridge()}}; got {self.estimators!r}.'
            )
        kind, is_other = ("classifier", is_regressor) if self._classifies else ("regressor", is_classifier)
        for name, each in self.estimators.items():
            usable = not isinstance(each, type) and hasattr(each, "fit") and hasattr(each, "get_params")
            if (
                not isinstance(name, str)
                or not usable
                or (hasattr(each, "__sklearn_tags__") and is_other(each))
            ):
                raise InputError(
                    f"estimators[{quote(name)}] must be a scikit-learn {kind}, named in text; got {each!r}."
                )
        return {name: as_own(each, self._classifies, seed) for name, each in self.estimators.items()}

    def _learn(self, sample: Sample) -> BlendFit:
        seed = root_seed(self.random_state)
        members, folds = self._members(seed), own_folds(self.cv, sample, seed)
        with collecting():  # the final fits say what there is to say
            found = {name: self._cross_validate(each, sample, folds) for name, each in members.items()}
        held = sample.take(np.concatenate([rows for _, rows in folds]))
        mixture = learn_mixture([predictions for predictions, _ in found.values()], held.y, held.weights)
        with collecting():
            fit = blend_of(list(members), mixture, lambda name: found[name][1](), sample.classes)
        for name, member in fit.members.items():
            relay(replace(each, message=f"{name}: {each.message}") for each in member.fitted.findings)
        return fit

    def _cross_validate(
        self, member: Any, sample: Sample, folds: Sequence[Split]
    ) -> tuple[Array, Callable[[], Predictor]]:
        """A member's held-out predictions, and what fits it to all the rows."""
        if shares_folds(member):
            searched = fit_on_folds(member, sample, folds)
            return searched.predictions, searched.final

        def held_out(split: Split) -> Array:
            return fit_copy(member, sample.take(split[0])).predict_rows(
                sample.table.take(split[1]), sample.classes
            )

        return np.concatenate(run_tasks(held_out, folds, self.n_jobs)), partial(fit_copy, member, sample)

    @property
    def weights_(self) -> pd.Series:
        """Each estimator's weight, by name. They sum to 1, and an estimator with none is not kept."""
        return pd.Series(self._model.weights, name="weight")

    @property
    def estimators_(self) -> dict[str, Any]:
        """The fitted estimators that have some weight, by name."""
        return {name: member.build() for name, member in self._model.members.items()}

    def _describe(self) -> list[Part]:
        temperature = [f"The temperature is {self._model.temperature:.3g}."] * self._classifies
        return [self.weights_.sort_values(ascending=False, kind="stable").to_frame(), *temperature]


def blend_of(
    names: list[str], mixture: Mixture, fit: Callable[[str], Predictor], classes: Array | None
) -> BlendFit:
    """`fit` is asked only for the members that have some weight."""
    weights = dict(zip(names, mixture.weights.tolist(), strict=True))
    return BlendFit(
        {name: fit(name) for name in names if weights[name]}, weights, mixture.temperature, classes
    )


@saveable_estimator("blend_regressor")
class BlendRegressor(_Blend, Regressor[BlendFit]):
    """A weighted average of estimators, with the weights that give the least held-out squared error.

    Parameters
    ----------
    estimators : dict of name to scikit-learn estimator, optional
        By default ridge, boosting and a network. A blend can be saved if its members are tenfold's own.
    cv : "auto", int, splitter or list of splits
        The folds whose held-out predictions set the weights. "auto" is five.
    random_state : int
        The seed of the folds, and of the default estimators.
    n_jobs : int
        Threads. Their number does not change the model.
    """


@saveable_estimator("blend_classifier")
class BlendClassifier(_Blend, Classifier[BlendFit]):
    """A weighted average of probabilities, sharpened or softened by one temperature. Both lower the held-out log loss.

    The parameters are those of `BlendRegressor`.
    """

    @property
    def temperature_(self) -> float:
        """The mean probabilities are raised to the power 1 / this, and rescaled."""
        return self._model.temperature
