"""Odds ratios and likelihood ratios, for the logistic and the ordinal model."""

import numpy as np
import pandas as pd
from scipy import special

from tenfold.arrays import Vector
from tenfold.data.blueprint import Blueprint
from tenfold.errors import InputError
from tenfold.interface.settings import check_choice
from tenfold.models.linear.inference import Test


def odds_ratio_table(slopes: pd.DataFrame, per: str, blueprint: Blueprint, ranges: Vector) -> pd.DataFrame:
    """From a table of coefficients with no intercept. `ranges` has each term's interquartile range."""
    by_range = check_choice("per", per, ("unit", "iqr")) == "iqr"
    steps = np.resize(np.where(by_range & ~blueprint.indicator & (ranges > 0), ranges, 1.0), len(slopes))
    with np.errstate(over="ignore"):
        ratios = np.exp(slopes.filter(["estimate", "lower", "upper"]).mul(steps, axis=0))
    return ratios.rename(columns={"estimate": "odds_ratio"}).assign(step=steps)


def deviance_test(smaller: dict[str, float], larger: dict[str, float], df: int) -> Test:
    """From the statistics of two nested fits."""
    gain = smaller["deviance"] - larger["deviance"]
    if gain < -1e-9 * larger["null_deviance"]:
        raise InputError("The model with fewer parameters fits better, so it is not nested in the other.")
    return chi_squared("likelihood ratio", df, gain)


def chi_squared(test: str, df: int, statistic: float) -> Test:
    statistic = max(statistic, 0.0)
    return test, df, statistic, float(special.chdtrc(df, statistic))
