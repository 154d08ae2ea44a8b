"""Coefficients in a form that can be compared: for a standard deviation, and by class in the declared order."""

from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import spread_rows
from tenfold.data.columns import level_name
from tenfold.data.sample import Sample
from tenfold.estimator.base import record_of, state_of
from tenfold.predictors.study.target import Target

# The deviations of a larger design come from a sample of its rows.
_MOST_CELLS, _FEWEST_ROWS = 2_000_000, 200


def per_deviation(coefficients: pd.DataFrame, model: Any, sample: Sample, most: int) -> pd.DataFrame:
    """A linear model's slopes, each for one standard deviation of its term. Terms of 0 and 1 stay as they are.

    It keeps the `most` terms that move the predictions most, so that rare levels do not crowd out the others.
    """
    blueprint = record_of(model).predictor.blueprint
    sample = sample.take(spread_rows(len(sample), max(_MOST_CELLS // len(blueprint), _FEWEST_ROWS)))
    design = blueprint.apply(state_of(model).table(sample.table))
    centred = design - np.average(design, axis=0, weights=sample.weights)
    deviations = np.sqrt(np.average(centred**2, axis=0, weights=sample.weights))
    is_indicator = blueprint.indicator | ((design == 0) | (design == 1)).all(axis=0)
    place_of = {term: place for place, term in enumerate(blueprint.terms)}
    terms = coefficients.index.get_level_values(-1)
    places = [place_of[term] for term in terms]
    sizes = (
        (coefficients["estimate"].abs().fillna(0) * deviations[places]).groupby(level=-1, sort=False).max()
    )
    steps = np.where(is_indicator, 1, deviations)[places]
    scaled = coefficients.filter(["estimate", "std_error", "lower", "upper"]).mul(steps, axis=0)
    return scaled[terms.isin(sizes.nlargest(most).index)]


def in_class_order(coefficients: pd.DataFrame, target: Target) -> pd.DataFrame:
    """Coefficients by class and term, with the classes as a reader expects them."""
    if coefficients.index.nlevels == 1:
        return coefficients
    places = {target.labels[code]: place for place, code in enumerate(target.shown)}
    order = [places[level_name(label)] for label in coefficients.index.get_level_values(0)]
    return coefficients.iloc[np.argsort(order, kind="stable")]
