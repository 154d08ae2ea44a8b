"""Whether a model does as well on new rows as its study promised."""

import numpy as np
from scipy import special

from tenfold.resampling.bootstrap import Estimate
from tenfold.resampling.scores import LARGER_IS_BETTER

# A loss up to this multiple of the promised one is not much higher. 1 − R² is a squared error, so it has the square.
_MARGIN = 1.25
# From the arm of a two-sided 95% interval to that of a one-sided one.
_ONE_SIDED = special.ndtri(0.95) / special.ndtri(0.975)


def verdict(metric: str, new: Estimate, promised: Estimate) -> str:
    """One-sided tests at 5% of the difference between two losses, from the arms of their intervals.

    Arms of independent estimates add in squares (Zou and Donner 2008). "as promised" is a claim too, and
    needs evidence that the new loss is within the margin of the promised figure, however vague that was.
    """
    if np.isnan(new).any():
        return "too few rows"
    (loss, below, above), (was, was_below, was_above) = _arms(metric, new), _arms(metric, promised)
    margin = _MARGIN**2 if metric == "r2" else _MARGIN
    if loss - was > np.hypot(below, was_above):
        return "worse"
    if was - loss > np.hypot(above, was_below):
        return "better"
    if loss + above <= margin * was:
        return "as promised"
    return "cannot tell"


def _arms(metric: str, score: Estimate) -> tuple[float, float, float]:
    """The loss, and how far below and above it its one-sided limits lie."""
    loss, *ends = (1 - each if metric in LARGER_IS_BETTER else each for each in score)
    return loss, _ONE_SIDED * (loss - np.min(ends)), _ONE_SIDED * (np.max(ends) - loss)
