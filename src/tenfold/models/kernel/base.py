"""What kernel estimators share: from a table to points, the choice of landmarks, and the bandwidth's search."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from tenfold.arrays import Indices, Vector
from tenfold.data.blueprint import MAX_LEVELS, learn_blueprint
from tenfold.data.sample import Sample
from tenfold.data.scaling import learn_scaling
from tenfold.errors import InputError
from tenfold.estimator.base import Estimator
from tenfold.estimator.tuning import can_leave_rows_out
from tenfold.findings import collecting, notify
from tenfold.interface.settings import check_choice, check_count, check_flag, check_number, is_auto
from tenfold.interface.summary import Part
from tenfold.kernels import Gaussian, Kernel, Laplacian, Linear, Matern
from tenfold.kernels._columns import Columns
from tenfold.kernels._given import GramRows, takes_gram, to_kernel
from tenfold.kernels._standard import Radial
from tenfold.models.kernel import compact
from tenfold.models.kernel.components import Rows, require_memory
from tenfold.models.kernel.search import Search, automatic_alphas, with_bandwidths
from tenfold.models.kernel.squares import Squares
from tenfold.predictors.kernel.fits import KernelFit, check_gram_input, position_columns
from tenfold.predictors.kernel.predictor import Space
from tenfold.predictors.tuning import Tuning
from tenfold.resampling.folds import Split, resolve_folds
from tenfold.runtime.parallel import root_seed, task_rng
from tenfold.store.records import with_parameters

# Rare values, such as a pixel that is lit in one image, would otherwise put their rows far from all others.
_CLIP = 4.0
# An automatic approximation keeps its features within this many numbers, which is 800 MB.
_MOST_FEATURE_CELLS = 100_000_000
# More rows than this would barely move the bandwidth.
_MOST_ROWS_SEARCHED = 20_000


@dataclass(frozen=True)
class KernelPlan:
    """The checked settings of one fit. `embed` turns any part of its rows into points in the same way."""

    kernel: Kernel
    embed: Callable[[Sample], Rows]
    seed: int
    cv: Any

    def folds(self, sample: Sample, count: int = 5) -> list[Split]:
        return resolve_folds(self.cv, sample, count, self.seed)


Fit = TypeVar("Fit", bound=KernelFit)


@with_parameters
class KernelModel(Estimator[Fit]):
    """An estimator whose record is a `KernelFit`."""

    kernel: Any = None
    alpha: Any = "auto"
    _: KW_ONLY
    method: str = "standard"
    cv: Any = "auto"
    rule: str = "min"
    n_components: Any = "auto"
    standardize: bool = True
    clip: Any = "auto"
    fit_intercept: bool = True
    missing: str = "fill"
    max_levels: int | None = MAX_LEVELS
    random_state: Any = 0
    n_jobs: int | None = -1

    @property
    def _is_compact(self) -> bool:
        return check_choice("method", self.method, ("standard", "compact")) == "compact"

    @property
    def _most_levels(self) -> int | None:
        return None if self.max_levels is None else check_count("max_levels", self.max_levels, 2)

    def _fit_compact(self, sample: Sample, alphas: Vector | None) -> compact.Compact:
        for name in ("kernel", "loss", "standardize", "clip", "fit_intercept"):
            if repr(getattr(self, name, None)) != repr(usual := getattr(type(self), name, None)):
                raise InputError(f'method="compact" settles {name} itself. Leave it at {usual!r}.')
        if len(sample) < 2:
            raise InputError('method="compact" needs two rows or more, but there is 1 sample.')
        seed = root_seed(self.random_state)
        folds = None if can_leave_rows_out(self.cv, sample) else resolve_folds(self.cv, sample, 5, seed)
        if is_auto(self.n_components):
            count = compact.count_centres(len(sample), len(sample.table.schema), folds is not None)
        else:
            count = check_count("n_components", self.n_components)
        require_memory(len(sample), count, 1 if folds is None else 3)
        return compact.fit(compact.embed(sample, count, self._most_levels, seed), alphas, folds, self.rule)

    def _plan(self, sample: Sample, *, copies: int, most_exact: int = 3000, usual: int = 1000) -> KernelPlan:
        """`copies` is how many matrices the fit holds that have a row for each training row."""
        kernel, n_rows, seed = to_kernel(self.kernel), len(sample), root_seed(self.random_state)
        if takes_gram(kernel):
            check_gram_input(sample.table, sample.n_given)
            kernel = GramRows()
        if is_auto(self.n_components):
            count = None if n_rows <= most_exact else min(max(_MOST_FEATURE_CELLS // n_rows, 200), usual)
        else:
            count = None if self.n_components is None else check_count("n_components", self.n_components)
        count = count if count is not None and count < n_rows else None
        require_memory(n_rows, count, copies)
        if count is not None and is_auto(self.n_components):
            notify(
                "approximation",
                f"With {n_rows:,} rows, the kernel is approximated from {count:,} of them (Nyström's method). "
                "Set n_components to choose that number, or to None for the exact fit.",
            )
        cv = list(self.cv) if isinstance(self.cv, Iterator) else self.cv  # two searches may read it
        return KernelPlan(kernel, partial(self._embed, kernel, count, seed), seed, cv)

    def _embed(self, kernel: Kernel, count: int | None, seed: int, sample: Sample) -> Rows:
        intercept = check_flag("fit_intercept", self.fit_intercept)
        standardize = check_flag("standardize", self.standardize) and not isinstance(kernel, GramRows)
        clip = self._clip(kernel, standardize)
        blueprint = learn_blueprint(sample.table, sample.weights, max_levels=self._most_levels)
        # Loading a model predicts a row of gaps, which must get a position that exists.
        for column in position_columns(kernel, sample.table, Columns(sample.table.schema, blueprint.sources)):
            blueprint.fills[column] = sample.table.values[0, column]
        # The intercept absorbs any shift under a linear kernel, so there centring only saves digits.
        center = clip is not None or (intercept and (standardize or isinstance(kernel, Linear)))
        design, scaled = blueprint.apply(sample.table), ~blueprint.indicator & standardize
        scaling = learn_scaling(design, sample.weights, scaled, center=center)
        space = Space(sample.table.schema, blueprint, scaling, clip)
        landmarks = _draw_landmarks(len(sample), count, seed) if count and count < len(sample) else None
        return Rows(sample, space, space.points(sample.table), landmarks, intercept)

    def _clip(self, kernel: Kernel, standardize: bool) -> float | None:
        if is_auto(self.clip):
            local = all(isinstance(leaf, Gaussian | Laplacian | Matern) for _, leaf in kernel.leaves())
            return _CLIP if standardize and local else None
        if self.clip is not None and not standardize:
            raise InputError(
                "clip counts standard deviations, so it needs standardised columns. Use clip=None."
            )
        return None if self.clip is None else check_number("clip", self.clip, strict=True)

    def _search(
        self, plan: KernelPlan, sample: Sample, alphas: Vector | None, rule: str
    ) -> tuple[Tuning, Squares]:
        """Search the bandwidths and `alphas` (None is automatic) by least squares."""
        if len(sample) < 2:
            raise InputError(
                "Tuning needs two rows or more, but there is 1 sample. Give alpha and the bandwidth a number."
            )
        rows = plan.embed(sample)
        folds = None if can_leave_rows_out(self.cv, sample) else plan.folds(sample)
        alphas = automatic_alphas(rows, plan.kernel) if alphas is None else alphas
        return Search(rows, plan.kernel, alphas, folds, plan.embed, self.n_jobs).run(rule)

    def _search_bandwidth(
        self, plan: KernelPlan, sample: Sample, alphas: Vector | None, rule: str = "min"
    ) -> tuple[Tuning, Kernel, Squares | None]:
        """The search, the chosen kernel and, unless only a part of the rows was searched, their problem."""
        if len(sample) <= _MOST_ROWS_SEARCHED:
            tuning, squares = self._search(plan, sample, alphas, rule)
            return tuning, squares.components.basis.kernel, squares
        part = _part_to_search(sample, plan.seed)
        with collecting():  # the final fit says what it fills and pools
            tuning, squares = self._search(plan, part, alphas, rule)
        tuning = replace(tuning, method=f"{tuning.method} on {len(part):,} of the rows")
        return tuning, squares.components.basis.kernel, None

    @property
    def kernel_(self) -> Kernel:
        """The kernel of the fit, with a number for every bandwidth."""
        basis = self._model.predictor.basis
        return to_kernel("precomputed") if basis.takes_gram else with_bandwidths(basis.kernel, {})

    @property
    def bandwidth_(self) -> float:
        """The bandwidth of the fit, if its kernel has exactly one."""
        radial = [leaf for _, leaf in self.kernel_.leaves() if isinstance(leaf, Radial)]
        if self._model.relevance is not None:
            raise AttributeError("A compact fit has a bandwidth for each column. See relevance_.")
        if len(radial) != 1:
            raise AttributeError(f"The kernel has {len(radial)} bandwidths. See kernel_.")
        return float(radial[0].bandwidth)

    @property
    def relevance_(self) -> pd.Series:
        """In a compact fit, each column's spread over its bandwidth. Near 0, the column is ignored."""
        if self._model.relevance is None:
            raise AttributeError('relevance_ exists only for method="compact".')
        return pd.Series(
            self._model.relevance, pd.Index(self._state.schema.names, name="column"), name="relevance"
        )

    @property
    def alpha_(self) -> float:
        """The penalty of the fit."""
        return self._model.statistics["alpha"]

    @property
    def support_(self) -> Indices:
        """The training rows that `dual_coef_` belongs to: all, Nyström's landmarks, or none if compact."""
        return self._model.predictor.basis.rows

    @property
    def n_components_(self) -> int:
        """The number of rows in `support_`, or of learnt centres."""
        return len(self._model.predictor.basis)

    @property
    def rkhs_norm_(self) -> float:
        """‖f‖ = √(cᵀKc), the size that the penalty measures."""
        return self._model.statistics["rkhs_norm"]

    @property
    def bandwidth_tuning_(self) -> pd.DataFrame:
        """The least-squares search that chose the bandwidth: a row for each bandwidth and alpha."""
        if self._model.surface is None:
            raise AttributeError(f"This {type(self).__name__} searched no bandwidth.")
        return self._model.surface.frame()

    def _describe(self) -> list[Part]:
        model = self._model
        parts: list[Part] = [f"Kernel: {self.kernel_!r}, on {self.n_components_:,} of the rows."]
        if model.relevance is not None:
            parts = [
                f"Kernel: Matérn, with a bandwidth for each column, on {self.n_components_:,} learnt centres."
            ]
        if model.surface is not None and (model.tuning is None or len(model.tuning.settings) == 1):
            parts.append(f"The bandwidth is that of kernel least squares. {model.surface.describe()}")
        return [*parts, *self._describe_tuning(), pd.Series(model.statistics)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = takes_gram(self.kernel)
        tags.input_tags.allow_nan = not tags.input_tags.pairwise
        return tags


def _draw_landmarks(n_rows: int, count: int, seed: int) -> Indices:
    return np.sort(task_rng(seed, 2).choice(n_rows, count, replace=False))


def _part_to_search(sample: Sample, seed: int) -> Sample:
    """Random rows, and more of any rare class. Each class has its whole weight, so an alpha means the same."""
    order = task_rng(seed, 3).permutation(len(sample))
    classes = np.zeros(len(sample), dtype=np.int64) if sample.classes is None else sample.y
    totals = np.bincount(classes, sample.weights)
    least = max(_MOST_ROWS_SEARCHED // (10 * len(totals)), 2)
    of_each = [order[classes[order] == code][:least] for code in range(len(totals))]
    rows = np.union1d(order[:_MOST_ROWS_SEARCHED], np.concatenate(of_each))
    part, codes = sample.take(rows), classes[rows]
    return replace(part, weights=part.weights * (totals / np.bincount(codes, part.weights))[codes]).compact()
