"""The rows to average over, and the average difference between two versions of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tenfold.arrays import Matrix, Vector, row_blocks
from tenfold.data.convert import match_table
from tenfold.data.sample import check_same_order, to_weights
from tenfold.data.table import Table
from tenfold.errors import InputError, plural, quote_all
from tenfold.estimator.base import state_of
from tenfold.findings import collecting, notify
from tenfold.models.linear.base import response_of
from tenfold.models.linear.response import Response, Scale
from tenfold.numerics.orthonormal import Basis
from tenfold.predictors.base import Fitted
from tenfold.runtime.parallel import checkpoint


class Effect(NamedTuple):
    """An estimate for each output, and its gradient in the parameters (outputs × parameters)."""

    estimate: Vector
    gradient: Matrix

    def undefined(self) -> "Effect":
        return Effect(np.full_like(self.estimate, np.nan), np.zeros_like(self.gradient))


@dataclass(frozen=True, eq=False)
class Population:
    """`rows` have the user's own columns, and positive `weights`."""

    state: Fitted
    response: Response
    rows: Table
    weights: Vector
    on_link: bool

    @classmethod
    def of(cls, model: Any, X: Any, sample_weight: Any, *, on_link: bool = False) -> "Population":
        response, state = response_of(model), state_of(model)
        check_same_order(X=X, sample_weight=sample_weight)
        rows = match_table(X, state.source, type(model).__name__)
        if not len(rows):
            raise InputError("X has no rows to average over.")
        weights = to_weights(sample_weight, len(rows))
        # A fit to complete rows describes complete rows, and has learnt nothing of the others.
        dropped = (
            state.dropped_for if state.derivation is None else state.derivation.sources_of(state.dropped_for)
        )
        gaps = np.isnan(rows.values) & np.isin(rows.schema.names, list(dropped)) & (weights > 0)[:, None]
        keep = (weights > 0) & ~gaps.any(axis=1)
        if gaps.any():
            names = rows.schema.names_of(gaps.any(axis=0))
            _report_gaps(names, int(gaps.any(axis=1).sum()), imputed=state.is_pooled, all_rows=not keep.any())
        _check_rows(state, response, rows, keep)
        return cls(state, response, rows.take(keep), weights[keep], on_link)

    @property
    def scale(self) -> Scale:
        return self.response.link if self.on_link else self.response.mean

    def take(self, rows: Any) -> "Population":
        return replace(self, rows=self.rows.take(rows), weights=self.weights[rows])

    def as_met(self, rows: Table) -> Table:
        """The user's columns as the model meets them, with whatever it derives from them."""
        with collecting():
            return self.state.table(rows)

    def difference(self, before: Table, after: Table, widths: Vector | float = 1.0) -> Effect:
        """The average of (the response after − the response before) / width."""
        response, tables = self.response, (self.as_met(before), self.as_met(after))
        shares = self.weights / self.weights.sum() / widths
        n_outputs = 1 if self.scale.classes is None else len(self.scale.classes)
        estimates, gradients, aliased = [], [], False
        for block in row_blocks(len(before), (len(response.blueprint) + 1) * n_outputs**2):
            checkpoint()
            with collecting():
                designs = [response.blueprint.apply(table.take(block)) for table in tables]
            old, new = (self._at(design, table, block) for design, table in zip(designs, tables, strict=True))
            estimates.append(shares[block] @ (new[0] - old[0]))
            gradients.append(np.tensordot(shares[block], new[1] - old[1], axes=1))
            aliased = aliased or _leans_on_aliased(response.basis, designs[1] - designs[0])
        effect = Effect(np.sum(estimates, axis=0), np.sum(gradients, axis=0))
        return effect.undefined() if aliased else effect

    def _at(self, design: Matrix, table: Table, block: slice) -> tuple[Any, Any]:
        values, gradients = self.scale.at(design)
        if self.on_link or table.exposure is None:
            return values, gradients
        return values * table.exposure[block, None], gradients * table.exposure[block, None, None]


def _report_gaps(names: Sequence[str], n_rows: int, *, imputed: bool, all_rows: bool) -> None:
    """A pooled fit keeps no imputations, and an average value in their place would bias a curved response."""
    if all_rows:
        reason = "The average needs" if imputed else "The model was fitted to"
        raise InputError(f"{reason} complete rows, but every row has a gap in {quote_all(names)}.")
    left_out = f"the average leaves out {plural(n_rows, 'row')} with gaps in {quote_all(names)}"
    message = (
        f"The coefficients come from all the rows, but {left_out}, so it describes the complete rows."
        if imputed
        else f"Like the fit, {left_out}."
    )
    notify("rows_dropped", message, names)


def _check_rows(state: Fitted, response: Response, rows: Table, keep: Any) -> None:
    """Warn of unseen levels, and refuse what the model cannot predict, as `predict` would."""
    # A row that is left out may hold anything. A kept row stands in for it, so that errors count rows as X does.
    stand_ins = np.where(keep, np.arange(len(rows)), np.argmax(keep))
    response.blueprint.apply(state.table(rows if keep.all() else rows.take(stand_ins)))


def _leans_on_aliased(basis: Basis | None, change: Matrix) -> bool:
    """Whether an aliased term changes otherwise than the terms that determined it in training.

    The rows then say nothing about the change, as with a pair of levels that never occurred together.
    """
    if basis is None or basis.kept.all():
        return False
    own = change[:, ~basis.kept]
    surplus = np.abs(own - change[:, basis.kept] @ basis.recipes)
    return bool((surplus[:, own.any(axis=0)] > 1e-4 * np.abs(own).max(axis=0)[own.any(axis=0)]).any())


def with_values(
    rows: Table, column: int, values: Any, levels: tuple[str, ...] = (), offsets: Any = None
) -> Table:
    """The same rows with one column replaced. A category's values are codes of `levels`."""
    cells, schema = rows.values.copy(order="K"), rows.schema
    cells[:, column] = values
    if levels:
        schema = replace(schema, levels=(*schema.levels[:column], levels, *schema.levels[column + 1 :]))
    own = {} if offsets is None else {schema.names[column]: np.broadcast_to(offsets, len(rows)).copy()}
    return Table(cells, schema, rows.offsets | own)
