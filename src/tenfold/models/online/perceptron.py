"""Rosenblatt's perceptron, for tables and for streams."""

from dataclasses import KW_ONLY, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import sparse

from tenfold.arrays import Array, Indices
from tenfold.data.blueprint import MAX_LEVELS, Blueprint
from tenfold.data.sample import Sample
from tenfold.data.scaling import Scaling, learn_scaling
from tenfold.errors import InputError, plural, quote
from tenfold.estimator.streaming import StreamingClassifier, with_every_level
from tenfold.findings import notify
from tenfold.interface.settings import check_count, check_flag
from tenfold.interface.summary import Part
from tenfold.models.linear.base import LinearClassifier
from tenfold.predictors.linear.predictor import LinearPredictor, in_data_units
from tenfold.predictors.linear.streams import PerceptronFit, State
from tenfold.runtime.parallel import root_seed, task_rng
from tenfold.solvers.perceptron import present
from tenfold.store.records import saveable_estimator

_MOST_WEIGHT = 1e6


@saveable_estimator("perceptron")
class Perceptron(LinearClassifier[PerceptronFit], StreamingClassifier[PerceptronFit]):
    """Start from θ = 0, predict +1 when θ·x ≥ 0, and after a mistake only, add yx to θ.

    With three or more classes each has its own θ, and the highest score wins. A mistake adds x to the
    true class's θ and subtracts it from the predicted one's. There are no probabilities. X may be sparse.
    `partial_fit` makes one pass over its batch, in order, and predicts each row before learning from it.

    Parameters
    ----------
    fit_intercept : bool
        Give every row a further column of ones.
    max_iter : int
        `fit` stops after a pass with no mistakes, or warns after this many passes.
    shuffle : bool
        `fit` takes the rows in a new random order in each pass.
    average : bool
        Predict with the mean of θ over every row presented. It is steadier if the classes overlap.
    standardize : bool
        Scale numeric columns to unit variance, and centre the terms unless X is sparse. In a stream, the
        first batch sets the scales.
    formula, missing, max_levels
        As for `Ridge`.
    random_state : int
        The seed of `shuffle`.
    """

    _accepts_sparse = True

    _: KW_ONLY
    fit_intercept: bool = True
    max_iter: int = 1000
    shuffle: bool = False
    average: bool = False
    standardize: bool = False
    formula: str | None = None
    missing: str = "fill"
    max_levels: int | None = MAX_LEVELS
    random_state: Any = 0

    def _learn(self, sample: Sample) -> PerceptronFit:
        most, shuffle = check_count("max_iter", self.max_iter), check_flag("shuffle", self.shuffle)
        rng = task_rng(root_seed(self.random_state))
        blueprint, scaling, state = self._start(sample)
        design = _scaled(blueprint.apply(sample.table), scaling)
        passes, mistakes = 0, 1
        while mistakes and passes < most:
            before = state.mistakes
            state = self._pass(state, design, sample, rng.permutation(len(sample)) if shuffle else None)
            passes, mistakes = passes + 1, state.mistakes - before
        if mistakes:
            notify(
                "convergence",
                f"The perceptron has not converged: pass {most:,} still made {plural(mistakes, 'mistake')}. If a "
                "plane separates the classes (see assess.mistake_bound), raise max_iter or set standardize=True. "
                "If not, set average=True or use LogisticRidge.",
            )
        fit = PerceptronFit(self._predictor(blueprint, scaling, state), state, scaling, passes, not mistakes)
        if self.average and fit.converged:
            _check_average(fit, sample)
        return fit

    def _learn_batch(self, model: PerceptronFit | None, sample: Sample) -> PerceptronFit:
        if model is None:
            blueprint, scaling, state = self._start(with_every_level(sample))
        else:
            blueprint, scaling, state = model.predictor.blueprint, model.scaling, model.state
        state = self._pass(state, _scaled(blueprint.apply(sample.table), scaling), sample, None)
        return PerceptronFit(self._predictor(blueprint, scaling, state), state, scaling, 1, False)

    def _start(self, sample: Sample) -> tuple[Blueprint, Scaling | None, State]:
        blueprint, scaling = self._blueprint(sample), None
        if check_flag("standardize", self.standardize):
            center = check_flag("fit_intercept", self.fit_intercept) and not sample.table.is_sparse
            design = blueprint.apply(sample.table)
            scaling = learn_scaling(design, sample.weights, ~blueprint.indicator, center=center)
            # A column that is constant here may vary in a later batch.
            scaling = replace(scaling, constant=np.zeros_like(scaling.constant))
        return blueprint, scaling, State.zero(len(blueprint), sample.n_classes)

    def _pass(self, state: State, design: Any, sample: Sample, order: Indices | None) -> State:
        if sample.weighted and sample.weights.max() > _MOST_WEIGHT:
            raise InputError(
                f"A perceptron presents a row as often as its weight, which may be at most {_MOST_WEIGHT:,.0f}. "
                "Divide the weights by a constant."
            )
        intercept = check_flag("fit_intercept", self.fit_intercept)
        return present(state, design, sample.y, sample.weights, intercept, order)

    def _predictor(self, blueprint: Blueprint, scaling: Scaling | None, state: State) -> LinearPredictor:
        theta = (state.average if check_flag("average", self.average) else state.theta).T.copy()
        slopes, level = theta[:-1], theta[-1]
        if scaling is not None:
            slopes, level = in_data_units(scaling, slopes, level)
        return LinearPredictor(blueprint, slopes, level, "logit")

    @property
    def predict_proba(self) -> NoReturn:
        """Absent, so that scikit-learn's tools use `decision_function`."""
        raise AttributeError("A perceptron has no probabilities. Use decision_function, or LogisticRidge.")

    def decision_function(self, X: Any) -> Array:
        """θ·x, where 0 or more means the last class or, with three or more classes, each class's score."""
        return super().decision_function(X)

    @property
    def mistakes_(self) -> int:
        """The number of rows predicted wrongly before learning from them, over every pass and batch."""
        return self._model.state.mistakes

    @property
    def mistake_curve_(self) -> pd.DataFrame:
        """The count of `mistakes` after so many `rows`: at each mistake or, past 511 of them, at even steps."""
        state = self._model.state
        marked = state.mistakes // state.stride
        counts = np.append(state.stride * np.arange(marked + 1), state.mistakes)
        rows = np.concatenate([[0], state.marks[:marked], [state.clock]])
        return pd.DataFrame({"rows": rows, "mistakes": counts}).drop_duplicates(ignore_index=True)

    @property
    def n_iter_(self) -> int:
        """The number of passes in the last call."""
        return self._model.passes

    @property
    def converged_(self) -> bool:
        """Whether the last call was a `fit` that ended in a pass with no mistakes."""
        return self._model.converged

    def statistics(self) -> pd.Series:
        """The `rows` presented, the `mistakes` on them, their ratio `mistake_rate`, and the last call's `passes`."""
        rows, mistakes = self._model.state.clock, self.mistakes_
        values = {"rows": rows, "mistakes": mistakes, "mistake_rate": mistakes / rows, "passes": self.n_iter_}
        return pd.Series(values)

    def _describe(self) -> list[Part]:
        parts: list[Part] = ["The last pass made no mistakes."] if self.converged_ else []
        if len(self.classes_) == 2:
            parts.append(f"A score of 0 or more predicts {quote(self.classes_[1])}.")
        return [*parts, self.statistics(), *self._describe_coefficients()]


def _check_average(fit: PerceptronFit, sample: Sample) -> None:
    """The mean of θ lags behind it, so a pass with no mistakes does not vouch for the mean."""
    if wrong := np.count_nonzero(fit.predict(sample.table).argmax(axis=1) != sample.y):
        notify(
            "convergence",
            f"The last pass made no mistakes, but the averaged weights have not converged: they misclassify "
            f"{plural(int(wrong), 'training row')}. The classes are separable, so set average=False.",
        )


def _scaled(design: Any, scaling: Scaling | None) -> Any:
    if scaling is None:
        return design
    if not sparse.issparse(design):
        return scaling.apply(design)
    if scaling.center.any():  # the stream began with a dense batch
        return scaling.apply(design.toarray())
    return sparse.csr_array(design.multiply(scaling.factor))
