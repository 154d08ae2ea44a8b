"""Ending a classifier's search for a penalty before its probabilities become too sure.

On separated classes the folds may hold no mistake. They then reward ever smaller penalties, and the first
new row on the wrong side costs dearly.
"""

from collections.abc import Callable, Iterable

import numpy as np

from tenfold.arrays import Vector
from tenfold.data.sample import Sample
from tenfold.estimator.tuning import Curve, choose
from tenfold.findings import notify
from tenfold.predictors.tuning import Tuning


def is_too_sure(deviance: float, sample: Sample, rank: int) -> bool:
    """Whether the rows' log losses sum to less than 1, so that the fit expects under one mistake in them all.

    No validation on so many rows can support that. From half as many terms as rows, a fit is surer of its
    own rows than of new ones, so the bound falls, to a tenth.
    """
    mean_loss = deviance / (2 * sample.class_weights.sum())
    return bool(len(sample) * mean_loss < np.clip(2 * (1 - rank / len(sample)), 0.1, 1))


def tune_above_certainty(
    tuning: Tuning, deviances: Callable[[Vector], Iterable[float]], rank: int, rule: str, sample: Sample
) -> Tuning:
    """The same search, on only the alphas before the first whose training deviance is too sure."""
    alphas = tuning.settings["alpha"][: tuning.chosen + 1]
    sure = (at for at, deviance in enumerate(deviances(alphas)) if is_too_sure(deviance, sample, rank))
    kept = slice(max(1, next(sure, tuning.chosen)))
    message = (
        f"The classes are separated, so the search for alpha ends at {alphas[kept][-1]:.3g}. Below that, "
        "the probabilities would be surer than these rows can show."
    )
    notify("grid_edge", message, quiet=True)
    curve = Curve(tuning.error[kept], tuning.std_error[kept], tuning.method)
    return choose({"alpha": alphas[kept]}, curve, rule, sample)
