"""Contributions as users get them: a frame by row and by their own columns."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Indices, Matrix, Vector, row_blocks
from tenfold.data.columns import level_name
from tenfold.data.features.derivation import Derivation
from tenfold.data.table import Table
from tenfold.errors import InputError, quote, suggestion
from tenfold.findings import collecting
from tenfold.interface.settings import check_choice
from tenfold.predictors.base import Fitted
from tenfold.predictors.explain.shares import Contributions

BASE = "(base)"


def is_own_scale(scale: str) -> bool:
    return check_choice("scale", scale, ("response", "link")) == "link"


def contribution_frame(
    fitted: Fitted,
    table: Table,
    explain: Callable[[Table], Contributions],
    X: Any,
    classes: Array | None = None,
    label: Any = None,
    positive: int = 1,
    *,
    own_scale: bool,
) -> pd.DataFrame:
    """`explain` gives the contributions of some of the table's rows, and X only lends its index.

    Without a `label`, they are to the `positive` of two classes, or to each row's most probable of more.
    """
    wanted, source = _position(label, classes), fitted.source
    values = np.empty((len(table), 1 + len(source)))
    with collecting():  # making the table has said all that there is to say
        for rows in row_blocks(
            len(table), len(table.schema) * (1 if classes is None else len(classes)), 1 << 20
        ):
            part = table.take(rows)
            found = explain(
                Table(part.values.toarray(), part.schema) if part.is_sparse else part.at_unit_exposure()
            )
            picked = _pick(found, classes, wanted, positive)
            values[rows] = np.column_stack([picked[:, 0], fitted.by_source(picked[:, 1:])])
    if table.exposure is not None and fitted.derivation is not None:
        _add_exposure(values, table.exposure, fitted.derivation, own_scale and fitted.model.on_log_scale)
    index = X.index if isinstance(X, pd.DataFrame) else None
    frame = pd.DataFrame(values[:, 1:], index, list(source.names))
    if source.given:
        frame = frame.reindex(columns=list(dict.fromkeys(source.given)), fill_value=0.0)
    frame.insert(0, BASE, values[:, 0], allow_duplicates=True)  # a user's column may have that name too
    return frame


def _add_exposure(values: Matrix, exposure: Vector, step: Derivation, on_log_scale: bool) -> None:
    """From contributions to a rate. The base is at the typical exposure, and the exposure's column has the rest."""
    column, typical = 1 + step.given.names.index(str(step.exposure)), step.typical_exposure
    if on_log_scale:
        values[:, column] += np.log(exposure / typical)
        values[:, 0] += np.log(typical)
    else:
        values[:, 1:] *= exposure[:, None]
        values[:, column] += values[:, 0] * (exposure - typical)
        values[:, 0] *= typical


def _pick(found: Contributions, classes: Array | None, wanted: int | None, positive: int) -> Matrix:
    """The base and the parts of one output for each row."""
    count, sign = len(found.parts), 1
    chosen: Indices
    if (
        len(found.base) == 1
    ):  # a number, the latent score of ordered classes, or the log odds of the second of two
        chosen = np.zeros(count, dtype=np.int64)
        two = classes is not None and len(classes) == 2
        sign = -1 if two and (positive if wanted is None else wanted) == 0 else 1
    elif wanted is None and len(found.base) > 2:
        chosen = found.totals.argmax(axis=1)
    else:
        chosen = np.full(count, positive if wanted is None else wanted)
    return np.asarray(sign * np.column_stack([found.base[chosen], found.parts[np.arange(count), :, chosen]]))


def _position(label: Any, classes: Array | None) -> int | None:
    if label is None:
        return None
    if classes is None:
        raise InputError("label names a class, but this model predicts a number. Leave it out.")
    labels = [level_name(each) for each in classes.tolist()]
    if level_name(label) not in labels:
        raise InputError(f"The model has no class {quote(label)}. {suggestion(label, labels)}")
    return labels.index(level_name(label))


def reason_frame(contributions: pd.DataFrame, count: int) -> pd.DataFrame:
    """Each row's `count` largest contributions, up or down. A column that contributes nothing is no reason."""
    names, values = np.array(contributions.columns[1:], dtype=object), contributions.to_numpy()[:, 1:]
    order = np.argsort(-np.abs(values), axis=1, kind="stable")
    columns: dict[str, Any] = {}
    for rank in range(count):
        place = order[:, min(rank, len(names) - 1)]
        amounts = values[np.arange(len(values)), place] * (rank < len(names))
        columns[f"reason_{rank + 1}"] = pd.Series(names[place], dtype=object).where(amounts != 0, None)
        columns[f"contribution_{rank + 1}"] = np.where(amounts != 0, amounts, np.nan)
    return pd.DataFrame(columns)
