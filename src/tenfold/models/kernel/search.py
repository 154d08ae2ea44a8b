"""The search over bandwidths and alphas by kernel least squares, with one decomposition for each bandwidth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from tenfold.arrays import Array, Vector
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.estimator.tuning import Curve, choose, cross_validate_path, extend_search, join_curves
from tenfold.interface.settings import check_grid, is_list
from tenfold.kernels import Kernel
from tenfold.kernels._standard import Radial
from tenfold.models.kernel.components import Rows
from tenfold.models.kernel.squares import Squares
from tenfold.predictors.tuning import Tuning
from tenfold.resampling.folds import Split

# A bandwidth costs a decomposition, which is not worth a gain of less than this share of the error.
_WORTHWHILE = 0.01

Setting = dict[str, float]


def searched_parts(kernel: Kernel) -> dict[str, Radial]:
    """The parts whose bandwidth is "auto" or a list, by that bandwidth's name in `set_params`."""
    radial = {f"{prefix}bandwidth": leaf for prefix, leaf in kernel.leaves() if isinstance(leaf, Radial)}
    return {name: leaf for name, leaf in radial.items() if leaf.is_automatic or is_list(leaf.bandwidth)}


def with_bandwidths(kernel: Kernel, setting: Setting) -> Kernel:
    """A copy in which no two parts are one object, as they are in `k * k`."""
    copy = kernel.with_settings(**{name: with_bandwidths(part, {}) for name, part in kernel.parts().items()})
    copy.set_params(**setting)
    return copy


def automatic_alphas(rows: Rows, kernel: Kernel) -> Vector:
    """From where nothing is fitted, to where rounding would soon show. Each costs little."""
    return np.asarray(rows.trace(kernel) * np.logspace(1, -10, 45))


@dataclass
class Search:
    """`folds` is None for leave-one-out. `embed` turns a fold's training rows into points."""

    rows: Rows
    kernel: Kernel
    alphas: Vector
    folds: Sequence[Split] | None
    embed: Callable[[Sample], Rows]
    n_jobs: int | None
    _tried: list[tuple[Setting, Curve]] = field(default_factory=list)
    _kept: tuple[Setting, float, Squares] | None = None

    def run(self, rule: str) -> tuple[Tuning, Squares]:
        """The whole surface, widest bandwidth first, and the problem at the chosen one."""
        parts = searched_parts(self.kernel)
        lists = {
            name: check_grid("bandwidth", part.bandwidth, strict=True).tolist()
            for name, part in parts.items()
            if not part.is_automatic
        }
        typical = {
            name: part.typical_distances(self.rows.points, self.rows.sample.weights, self.rows.space.columns)
            for name, part in parts.items()
            if part.is_automatic
        }
        for values in product(*lists.values()):
            self._around_medians(dict(zip(lists, values, strict=True)), typical)
        tried = sorted(self._tried, key=lambda each: [-each[0][name] for name in parts])
        settings: dict[str, Array] = {}
        for name in parts:
            bandwidths = [setting[name] for setting, _ in tried]
            settings[name if len(parts) > 1 else "bandwidth"] = np.repeat(bandwidths, len(self.alphas))
        settings["alpha"] = np.tile(self.alphas, len(tried))
        tuning = choose(settings, join_curves([curve for _, curve in tried]), rule, self.rows.sample)
        best = tried[tuning.chosen // len(self.alphas)][0]
        if self._kept is not None and self._kept[0] is best:
            return tuning, self._kept[2]
        return tuning, Squares.of(self.rows, with_bandwidths(self.kernel, best))

    def _around_medians(self, fixed: Setting, typical: dict[str, tuple[float, float]]) -> None:
        """Try each "auto" bandwidth at the same multiples of its median distance, in steps of two.

        The first steps reach down to the distance between near neighbours: in few dimensions that is
        far below the median, and every wider bandwidth may miss a fine pattern equally.
        """
        if not typical:
            self._try(fixed)
            return

        def profile(multiples: Vector) -> Curve:
            least = [
                self._try({**fixed, **{name: multiple * median for name, (_, median) in typical.items()}})
                for multiple in multiples.tolist()
            ]
            return Curve(np.array(least), np.zeros(len(least)), "")

        octaves = np.clip(round(max(np.log2(median / near) for near, median in typical.values())), 1, 6)
        start = 2.0 ** np.arange(1, -octaves - 1, -1)
        extend_search(profile, start, decades=np.log10(2), rounds=4, flat=_WORTHWHILE)

    def _try(self, setting: Setting) -> float:
        """Record the curve at one setting, and return its least error."""
        kernel, squares = with_bandwidths(self.kernel, setting), None

        def path(train: Sample, test: Table) -> Array:
            return Squares.of(self.embed(train), kernel).path(self.alphas, test)

        if self.folds is None:
            squares = Squares.of(self.rows, kernel)
            df = squares.components.spectrum.degrees_of_freedom(self.alphas)
            curve = replace(squares.leave_one_out_curve(self.alphas), extras={"df": df})
        else:
            curve = cross_validate_path(path, len(self.alphas), self.rows.sample, self.folds, self.n_jobs)
        self._tried.append((setting, curve))
        least = float(np.nan_to_num(curve.error, nan=np.inf).min())
        if squares is not None and (self._kept is None or least < self._kept[1]):
            self._kept = setting, least, squares
        return least
