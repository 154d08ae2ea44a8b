"""One factor of a formula as columns of numbers: what is learnt for it, and how that is replayed."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from tenfold.arrays import Indices, Mask, Matrix, Vector
from tenfold.data import bases
from tenfold.data.blueprint import CategoryCoding
from tenfold.data.columns import level_name
from tenfold.data.formula import arithmetic
from tenfold.data.formula.arithmetic import Program
from tenfold.data.formula.calendar import LEVELS, PARTS, Part, part_of
from tenfold.data.formula.grammar import Factor, Step, part_in
from tenfold.data.table import UNSEEN, Kind, Schema, Table
from tenfold.errors import InputError, plural, quote, quote_all
from tenfold.findings import notify
from tenfold.store.records import record, require


@record("numeric_factor")
class NumericFactor:
    """A column after its transforms, in its basis if it has one. A gap gets the training means, `fills`.

    With a `program`, the transforms start from that arithmetic, whose inputs are the column and then the `others`.
    """

    column: int
    steps: tuple[Step, ...]
    basis: bases.Basis | None
    fills: Vector
    program: Program = ()
    others: tuple[int, ...] = ()

    @property
    def columns(self) -> tuple[int, ...]:
        return self.column, *self.others

    def __len__(self) -> int:
        return len(self.fills)

    def check(self) -> None:
        require(len(self) == (1 if self.basis is None else len(self.basis)), "a fill for each basis column")
        if self.program or self.others:
            arithmetic.check_program(self.program, len(self.columns))
            require(not part_in(self.steps), "no part of a date after arithmetic")

    def check_schema(self, schema: Schema) -> None:
        kinds = [schema.kinds[column] for column in self.columns]
        require("category" not in kinds, "numbers under a numeric factor")
        require(
            all(kinds[at] == "date" for at, _ in arithmetic.parts_read(self.program)), "dates under a part"
        )
        require(
            not part_in(self.steps) or schema.kinds[self.column] == "date", "dates under a part of a date"
        )
        require(all(step not in PARTS for step, _ in self.steps[1:]), "a part of a date as the first step")

    def where_defined(self, table: Table) -> Vector:
        """The variable before its basis. Where `apply` would refuse a row, this is not finite."""
        if self.program:
            x = _calculate(table, self.columns, self.program)[0]
        else:
            x = column_of(table, self.column, part_in(self.steps))
        with np.errstate(all="ignore"):
            for transform, shift in self.steps:
                x = x if transform in PARTS else arithmetic.FUNCTIONS[transform](x + shift)
        return x

    def apply(self, table: Table) -> Matrix:
        x = _transformed(table, self.columns, self.program, self.steps)
        seen = ~np.isnan(x)
        values = x[seen, None] if self.basis is None else self.basis(x[seen])
        if seen.all():
            return values
        filled = np.tile(self.fills, (len(x), 1))
        filled[seen] = values
        return filled


@record("category_factor")
class CategoryFactor:
    """A column as indicators. If it is not a category by nature, its levels are the distinct `values`.

    With a `part`, the values are those of that part of a date.
    """

    column: int
    values: Vector | None
    coding: CategoryCoding
    part: Part | None = None

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    def __len__(self) -> int:
        return len(self.coding.labels)

    def check_schema(self, schema: Schema) -> None:
        require((self.values is None) == (schema.kinds[self.column] == "category"), "a source of levels")
        levels = schema.levels[self.column] if self.values is None else self.values
        n_slots = len(levels) + 2  # one each for a gap and an unseen level
        require(self.coding.column == 0 and len(self.coding.slots) == n_slots, "a slot for each level")
        if self.part is not None:
            require(schema.kinds[self.column] == "date", "dates under a part of a date")
            require(np.isin(levels, list(LEVELS[self.part])).all(), "the levels of a part of a date")

    def apply(self, table: Table) -> Matrix:
        indicators = np.zeros((len(table), len(self)), order="F")
        self.coding.write(as_category(table, self.column, self.values, self.part), indicators)
        return indicators


@record("gap_factor")
class GapFactor:
    """The indicator of a numeric column's gaps."""

    column: int

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    def __len__(self) -> int:
        return 1

    def check_schema(self, schema: Schema) -> None:
        require(schema.kinds[self.column] != "category", "numbers under an indicator of gaps")

    def apply(self, table: Table) -> Matrix:
        return np.isnan(column_of(table, self.column))[:, None].astype(np.float64)


LearntFactor: TypeAlias = NumericFactor | CategoryFactor | GapFactor


def column_of(table: Table, column: int, part: Part | None = None) -> Vector:
    """A column's numbers, or those of one part of its dates."""
    if part is not None:
        return part_of(table.local(column), part)
    values = table.values
    return np.asarray(values[:, [column]].toarray()[:, 0] if table.is_sparse else values[:, column])


def transformed(table: Table, factor: Factor, rows: Indices | None = None) -> Vector:
    """A factor's variable, before any basis. `rows` are the table's places among those that the user gave."""
    return _transformed(table, positions_of(factor, table.schema), factor.program, factor.steps, rows)


def positions_of(factor: Factor, schema: Schema) -> tuple[int, ...]:
    return tuple(schema.positions[name] for name in factor.columns)


def gaps_in(table: Table, columns: tuple[int, ...]) -> Mask:
    """The rows with a gap in any of the columns."""
    return np.asarray(np.isnan([column_of(table, column) for column in columns]).any(axis=0))


def _calculate(
    table: Table, columns: tuple[int, ...], program: Program
) -> tuple[Vector, list[tuple[str, Mask]]]:
    return arithmetic.calculate(
        program, lambda at, part: column_of(table, columns[at], part), gaps_in(table, columns)
    )


def _calculated(table: Table, columns: tuple[int, ...], program: Program, rows: Indices | None) -> Vector:
    """The result of the arithmetic, which must be finite in every row without a gap."""
    x, failures = _calculate(table, columns, program)
    if not failures:
        return x
    cause, bad = failures[0][0], np.flatnonzero(failures[0][1])
    cells = {table.schema.names[column]: float(column_of(table, column)[bad[0]]) for column in columns}
    places = bad if rows is None else rows[bad]
    raise arithmetic.undefined(arithmetic.spell(program, list(cells)), cause, places.tolist(), cells)


def _name_of(schema: Schema, columns: tuple[int, ...], program: Program) -> str:
    names = [schema.names[column] for column in columns]
    return arithmetic.spell(program, names) if program else names[0]


def _transformed(
    table: Table,
    columns: tuple[int, ...],
    program: Program,
    steps: tuple[Step, ...],
    rows: Indices | None = None,
) -> Vector:
    part = part_in(steps)
    x = original = (
        _calculated(table, columns, program, rows) if program else column_of(table, columns[0], part)
    )
    for done, (transform, shift) in enumerate(steps, 1):
        if transform == part:
            continue
        x = x + shift
        if len(bad := np.flatnonzero(x <= 0 if transform == "log" else x < 0)):
            name = _name_of(table.schema, columns, program)
            need = "above 0" if transform == "log" else "of 0 or more"
            raise InputError(
                f"{quote(Factor(name, steps[:done]).name)} is undefined in {plural(len(bad), 'row')}: "
                f"{transform}() needs values {need}, and in row {(bad if rows is None else rows[bad])[0] + 1} "
                f"{quote(part_name(name, part))} is {original[bad[0]]:g}. Correct those rows, or add a constant, as in "
                f"{transform}(x + 1), or use spline()."
            )
        x = np.log(x) if transform == "log" else np.sqrt(x)
    return x


def part_name(column: str, part: Part | None) -> str:
    return column if part is None else f"{part}({column})"


def on_its_own(factor: NumericFactor, table: Table) -> tuple[NumericFactor, Table]:
    """The factor, and a table of just the variable to draw it against: its column, arithmetic or part of a date."""
    if factor.program:
        schema = Schema((_name_of(table.schema, factor.columns, factor.program),), ("number",), ((),))
        x = _calculated(table, factor.columns, factor.program, None)
        return replace(factor, column=0, program=(), others=()), Table(x[:, None], schema)
    part, alone = part_in(factor.steps), table.select([factor.column])
    if part is None:
        return replace(factor, column=0), alone
    schema = Schema((part_name(alone.schema.names[0], part),), ("number",), ((),))
    return replace(factor, column=0, steps=factor.steps[1:]), Table(
        column_of(alone, 0, part)[:, None], schema
    )


def distinct(x: Vector) -> Vector:
    return np.unique(x[~np.isnan(x)])


def values_needed(factor: Factor) -> int:
    """How many distinct values the training rows need for the whole basis."""
    if factor.function in ("poly", "spline"):
        return int(factor.arguments[0]) + 1
    return factor.arguments[0] if factor.function == "rbf" and isinstance(factor.arguments[0], int) else 0


def learn_numeric(factor: Factor, table: Table, column: int, weights: Vector) -> NumericFactor:
    x, others = transformed(table, factor), positions_of(factor, table.schema)[1:]
    seen = ~np.isnan(x)
    if not seen.any():
        return NumericFactor(column, factor.steps, None, np.zeros(1), factor.program, others)
    x, weights = x[seen], weights[seen]
    basis = _learn_basis(factor, x, weights)
    values = x[:, None] if basis is None else basis(x)
    means = values[0] + weights @ (values - values[0]) / weights.sum()
    return NumericFactor(column, factor.steps, basis, means, factor.program, others)


def _learn_basis(factor: Factor, x: Vector, weights: Vector) -> bases.Basis | None:
    """A tuning fold may have too few distinct values for the whole basis, and then gets a smaller one."""
    points = min(values_needed(factor), len(np.unique(x))) if values_needed(factor) else 0
    match factor.function, factor.arguments:
        case "poly", (degree, True):
            return bases.Powers(degree)
        case "poly", _ if points > 1:
            return bases.learn_polynomials(x, weights, points - 1)
        case "spline", _ if len(knots := bases.spread_points(x, weights, points)) > 1:
            return bases.NaturalSpline(knots)
        case "fourier", (order, period):
            return bases.Fourier(order, period)
        case "rbf", (centres,):
            at = bases.spread_points(x, weights, points) if points else np.array(centres)
            return bases.learn_radial(x, weights, at)
    return None


def labels_of(factor: Factor, learnt: NumericFactor | CategoryFactor) -> list[str]:
    """The name of each of a factor's columns."""
    if isinstance(learnt, CategoryFactor):
        return [f"{part_name(factor.column, learnt.part)}[{label}]" for label in learnt.coding.labels]
    if isinstance(learnt.basis, bases.Fourier):
        orders = range(1, learnt.basis.order + 1)
        return [f"{factor.name}[{wave}{order}]" for order in orders for wave in ("sin", "cos")]
    return [factor.name] if learnt.basis is None else [f"{factor.name}[{k + 1}]" for k in range(len(learnt))]


def as_category(table: Table, column: int, values: Vector | None, part: Part | None = None) -> Table:
    """One column, or a part of its dates, as a table of one category. `values` are the numbers that are levels."""
    if values is None:
        return table.select([column])
    schema, x = levels_schema(table.schema, column, values, part), column_of(table, column, part)
    codes = np.where(np.isin(x, values), np.searchsorted(values, x), np.where(np.isnan(x), np.nan, UNSEEN))
    if len(unseen := np.unique(x[codes == UNSEEN])):
        listed = quote_all(levels_schema(table.schema, column, unseen, part).levels[0], most=3)
        message = f"Levels unseen in training get the training average: {listed} in {quote(schema.names[0])}."
        notify("unseen_levels", message, [table.schema.names[column]])
    return Table(codes[:, None], schema)


def levels_schema(schema: Schema, column: int, values: Vector, part: Part | None) -> Schema:
    """The schema of one category, whose levels name some `values` of a column or of a part of its dates."""
    name = part_name(schema.names[column], part)
    if part is None:
        return Schema((name,), ("category",), (_level_names(values, schema.kinds[column]),))
    return Schema((name,), ("category",), (tuple(LEVELS[part][int(value)] for value in values),), (name,))


def _level_names(values: Vector, kind: Kind) -> tuple[str, ...]:
    if kind == "date":
        moments = np.round(values * 86_400e3).astype("datetime64[ms]")
        return tuple(np.datetime_as_string(moments, unit="auto").tolist())
    return tuple(str(bool(value)) if kind == "boolean" else level_name(value) for value in values)
