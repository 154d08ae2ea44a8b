"""The check that each column has one odds ratio at every threshold."""

import numpy as np

from tenfold.arrays import Indices, Matrix
from tenfold.data.blueprint import Blueprint
from tenfold.data.table import Schema
from tenfold.errors import quote_all
from tenfold.findings import notify
from tenfold.numerics.orthonormal import Basis
from tenfold.solvers.ordinal.score_test import ScoreTest

ALL_COLUMNS = "(all)"
# The test's matrices have a row for each threshold and term. Past this many, it would cost more than the fit.
MOST_PARAMETERS = 1000
# Every fit is checked, unasked, so only strong evidence is worth a note.
_CLEAR = 0.001


def proportionality_tests(test: ScoreTest, basis: Basis, sources: Indices, n_sources: int) -> Matrix:
    """The df, χ² and p-value for all the columns, and then for each. `sources` has each term's column."""
    sets = [np.ones(basis.rank, dtype=bool), *(sources[basis.kept] == each for each in range(n_sources))]
    return np.array([test.along(basis.triangle[:, terms]) for terms in sets], dtype=np.float64)


def notify_failure(tests: Matrix, blueprint: Blueprint, schema: Schema) -> None:
    overall, by_column, names = tests[0, 2], tests[1:, 2], blueprint.source_names(schema)
    failing = [names[at] for at in np.argsort(by_column) if by_column[at] < _CLEAR / len(names)]
    if failing or overall < _CLEAR:
        where = f" for {quote_all(failing)}" if failing else ""
        message = (
            f"The odds are not proportional{where} (p < {_CLEAR}): the effect differs from one threshold to "
            "another, and an odds ratio is a kind of average of them. LogisticRegression does not assume "
            "proportional odds."
        )
        notify("proportional_odds", message, failing, quiet=True)
