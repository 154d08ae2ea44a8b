"""What `Lasso` and `LogisticLasso` share: the search over alphas and ratios, and the fitted path."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Vector
from tenfold.data.blueprint import MAX_LEVELS, Blueprint
from tenfold.data.sample import Sample
from tenfold.data.scaling import Scaling
from tenfold.errors import InputError, plural
from tenfold.estimator.passes import design_of
from tenfold.estimator.tuning import choose, join_curves
from tenfold.findings import notify
from tenfold.interface.settings import check_count, check_flag, check_grid, check_number, is_auto, is_list
from tenfold.interface.summary import Part
from tenfold.models.lasso.folds import FoldMoments, Route, Solver, choose_route
from tenfold.models.lasso.problem import Training, penalty_factors, to_path
from tenfold.models.linear.base import LinearModel, scaled_terms
from tenfold.predictors.linear.lasso import LassoPath, PathFit
from tenfold.predictors.linear.predictor import LinearPredictor
from tenfold.predictors.tuning import Tuning
from tenfold.solvers.lasso.gram import Effort
from tenfold.solvers.lasso.lars import LassoProblem
from tenfold.store.records import with_parameters

_MOST_TERMS_SHOWN = 60


@dataclass(frozen=True)
class Choice:
    """A path of all the rows, and the position on it of the fit to keep."""

    training: Training
    scaling: Scaling
    problem: LassoProblem
    path: LassoPath
    position: int
    ratio: float
    tuning: Tuning | None = None

    def predictor(self) -> LinearPredictor:
        blueprint, intercept = self.training.blueprint, self.path.intercepts[:, self.position].copy()
        coefficients = np.zeros((len(blueprint), len(intercept)))
        coefficients[self.path.terms] = self.path.coefficients[:, :, self.position]
        link = self.training.sample.classes is not None
        return LinearPredictor(blueprint, coefficients, intercept, "logit" if link else "identity")

    def statistics(self, mean_loss: float, **others: float) -> dict[str, float]:
        path, alpha = self.path, float(self.path.alphas[self.position])
        slopes = path.coefficients[:, :, self.position] * self.scaling.scale[path.terms, None]
        factors = self.training.factors[path.terms]
        l1, l2 = (float(factors @ (np.abs(slopes) ** power).sum(axis=1)) for power in (1, 2))
        penalty = self.ratio * l1 + (1 - self.ratio) * l2 / (2 * self.problem.penalty.target_scale)
        return {
            "alpha": alpha,
            "l1_ratio": self.ratio,
            "nonzero": float(path.nonzero[self.position]),
            "l1_norm": l1,
            **others,
            "objective": mean_loss + alpha * penalty,
            "kkt_violation": float(path.violations[self.position]),
        }


Fit = TypeVar("Fit", bound=PathFit)


@with_parameters
class LassoModel(LinearModel[Fit]):
    _accepts_sparse = True

    alpha: Any = "auto"
    _: KW_ONLY
    l1_ratio: Any = 1.0
    penalty_factor: Any = None
    n_alphas: int = 100
    alpha_min_ratio: float | None = None
    cv: Any = "auto"
    rule: str = "min"
    formula: str | None = None
    standardize: bool = True
    fit_intercept: bool = True
    missing: str = "fill"
    max_levels: int | None = MAX_LEVELS
    tol: float = 1e-7
    max_iter: int = 1000
    random_state: Any = 0
    n_jobs: int | None = -1

    def _training(self, sample: Sample) -> Training:
        return self._training_under(sample, self._blueprint(sample))

    def _training_under(self, sample: Sample, blueprint: Blueprint) -> Training:
        scaled = scaled_terms(blueprint, self.standardize)
        factors = penalty_factors(self.penalty_factor, blueprint, sample.table.schema)
        center = check_flag("fit_intercept", self.fit_intercept)
        return Training(sample, blueprint, sample.as_rows(design_of(blueprint)), scaled, factors, center)

    def _route(self, training: Training) -> Route:
        sample = training.sample
        if folds := self._measured_folds(sample, 10):
            trainings = [self._training_under(sample, fold.blueprint) for fold in folds]
            measured = [(own, fold.train, fold.test) for own, fold in zip(trainings, folds, strict=True)]
            return FoldMoments(*training.problem(), measured, self.n_jobs)
        return choose_route(training, self._folds(sample, 10), self._training, self.n_jobs)

    def _effort(self) -> Effort:
        return Effort(check_number("tol", self.tol), check_count("max_iter", self.max_iter))

    def _ratios(self) -> Vector:
        if isinstance(self.l1_ratio, str):
            raise InputError(f"l1_ratio must be a number from 0 to 1, or a list; got {self.l1_ratio!r}.")
        return check_grid("l1_ratio", self.l1_ratio, 1.0)

    def _choose(self, sample: Sample, solver: Solver) -> Choice:
        """Fit at the settings given, or search those that are lists or "auto"."""
        given = None if is_auto(self.alpha) else check_grid("alpha", self.alpha, strict=self._classifies)
        ratios, training = self._ratios(), self._training(sample)
        if given is None or is_list(self.alpha) or is_list(self.l1_ratio):
            return self._search(training, solver, given, ratios)
        scaling, problem = training.problem()
        path = to_path(scaling, solver(problem, given, ratios[0]))
        return Choice(training, scaling, problem, path, 0, float(ratios[0]))

    def _search(self, training: Training, solver: Solver, given: Vector | None, ratios: Vector) -> Choice:
        sample, route = training.sample, self._route(training)
        if given is None:
            grid = self._automatic_grid(route.problem.largest_alpha(), training.is_wide)
            # With no L1 part nothing is ever 0, so the grid starts where glmnet's does.
            grids = [grid / (ratio or 1e-3) for ratio in ratios]
        else:
            grids = [given] * len(ratios)
        runs = [route.run(solver, grid, ratio) for grid, ratio in zip(grids, ratios, strict=True)]
        curves = [
            replace(curve, extras={"nonzero": path.nonzero, "kkt_violation": path.violations})
            for path, curve in runs
        ]
        settings = {"l1_ratio": np.repeat(ratios, len(grids[0]))} if is_list(self.l1_ratio) else {}
        tuning = choose({**settings, "alpha": np.concatenate(grids)}, join_curves(curves), self.rule, sample)
        which, position = divmod(tuning.chosen, len(grids[0]))
        if given is None:
            _note_if_still_falling(curves[which].error)
        path, ratio = runs[which][0], float(ratios[which])
        return Choice(training, route.scaling, route.problem, path, position, ratio, tuning)

    def _automatic_grid(self, largest: float, wide: bool) -> Vector:
        share = (0.01 if wide else 1e-4) if self.alpha_min_ratio is None else self.alpha_min_ratio
        share = check_number("alpha_min_ratio", share, 0, 1, strict=True)
        # If no column has anything to add, every alpha gives the same fit.
        return (largest or 1.0) * np.geomspace(1, share, check_count("n_alphas", self.n_alphas, 2))

    @property
    def alpha_(self) -> float:
        """The penalty of the fit."""
        return self._model.statistics["alpha"]

    @property
    def l1_ratio_(self) -> float:
        """The L1 share of the fit's penalty."""
        return self._model.statistics["l1_ratio"]

    @property
    def alpha_min_(self) -> float:
        """The alpha with the least cross-validated error."""
        return float(self._tuning.settings["alpha"][self._tuning.best])

    @property
    def alpha_1se_(self) -> float:
        """The largest alpha whose error is within one standard error of the least."""
        return float(self._tuning.settings["alpha"][self._tuning.one_se])

    @property
    def _tuning(self) -> Tuning:
        if self._model.tuning is None:
            raise AttributeError(f'This {type(self).__name__} tuned nothing. Give alpha a list, or "auto".')
        return self._model.tuning

    @property
    def kkt_violation_(self) -> float:
        """The most by which a scaled coefficient's gradient misses its condition of optimality."""
        return self._model.statistics["kkt_violation"]

    @property
    def n_iter_(self) -> int:
        """The most iterations that any alpha of the path took."""
        return self._model.path.iterations

    @property
    def selected_(self) -> list[str]:
        """The terms whose coefficients are not 0, in column order."""
        predictor = self._model.predictor
        used = np.flatnonzero(predictor.coefficients.any(axis=1))
        return [predictor.blueprint.terms[term] for term in used]

    @property
    def path_(self) -> pd.DataFrame:
        """The coefficients along the path: a row for each alpha, and a column for each term (and class)."""
        path, width = self._model.path, len(self._model.predictor.blueprint)
        coefficients: Array = np.zeros((width, *path.intercepts.shape))
        coefficients[path.terms] = path.coefficients
        values = self._stacked(coefficients, path.intercepts).T.reshape(len(path.alphas), -1)
        columns = self._term_index(self._state.classes if len(path.intercepts) > 1 else None)
        return pd.DataFrame(values, index=pd.Index(path.alphas, name="alpha"), columns=columns)

    def _describe_coefficients(self) -> list[Part]:
        table, width = self.coefficients(), len(self._model.predictor.blueprint)
        kept = table[table["estimate"] != 0]
        parts: list[Part] = [f"Kept {len(self.selected_):,} of {plural(width, 'term')}."]
        if len(kept):
            parts.append(kept[:_MOST_TERMS_SHOWN])
        return parts + ["selected_ and coefficients() list them all."] * (len(kept) > _MOST_TERMS_SHOWN)


def _note_if_still_falling(error: Vector) -> None:
    if error.argmin() == len(error) - 1 and error[-1] < (1 - 1e-3) * error[-2]:
        remedy = "A lower alpha_min_ratio would go further."
        notify("grid_edge", f"The error was still falling at the smallest alpha. {remedy}", quiet=True)
