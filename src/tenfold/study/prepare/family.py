"""The target's family and exposure, if the user gave them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tenfold.arrays import Indices
from tenfold.data.convert import to_table
from tenfold.data.families import ResponseFamily, check_exposure
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.errors import InputError, quote
from tenfold.estimator.base import fit_sample
from tenfold.estimator.family import MAX_ROWS_FOR_FOLDS
from tenfold.findings import collecting, notify
from tenfold.models.glm.generalized import GeneralizedRegression
from tenfold.predictors.study.target import Target
from tenfold.solvers.log_linear import best_theta

_LEVELS_FOR_THETA, _MOST_TERMS = 20, 300


def with_exposure(table: Table, frame: pd.DataFrame, rows: Indices, name: str) -> Table:
    """The features, and the exposure as one more column."""
    own = to_table(frame[[name]])
    if own.schema.kinds != ("number",):
        raise InputError(f"--exposure must hold numbers, but {quote(name)} does not.")
    check_exposure(own.values[rows, 0], name, rows)
    return table if name in table.schema.names else table.beside(own)


def with_theta(target: Target, sample: Sample) -> Target:
    """Deviances compare only at one theta, so all candidates share that of a plain fit to the table."""
    if target.family is None or target.family.name != "negative_binomial":
        return target
    rows = replace(sample.thinned(MAX_ROWS_FOR_FOLDS), groups=None, times=None).renumbered()
    names, levels = rows.table.schema.names, rows.table.schema.levels
    if sum(min(len(each), _LEVELS_FOR_THETA) or 1 for each in levels) < min(len(rows) / 2, _MOST_TERMS):
        model = GeneralizedRegression(
            family="negative_binomial", exposure=target.exposure, missing="fill", max_levels=_LEVELS_FOR_THETA
        )
        with collecting():
            theta = fit_sample(model, rows).theta_
    else:  # too wide for a fit, so the rows are taken to share one rate
        exposure = (
            np.ones(len(rows))
            if target.exposure is None
            else rows.table.values[:, names.index(target.exposure)]
        )
        theta = best_theta(
            rows.y, rows.weights, exposure * (rows.weights @ rows.y) / (rows.weights @ exposure)
        )
    found = (
        f"the negative binomial's, with theta {theta:.3g}"
        if np.isfinite(theta)
        else "Poisson's, since the counts vary no more than that"
    )
    notify("family", f"The deviance is {found}.", [target.name], quiet=True)
    return replace(target, family=ResponseFamily("negative_binomial", theta))
