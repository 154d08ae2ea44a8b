"""The blueprint of a formula: products of learnt factors."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce

import numpy as np

from tenfold.arrays import Mask, Matrix, Vector
from tenfold.data.blueprint import GAP_LEVEL, Blueprint, learn_coding, notify_filled
from tenfold.data.columns import level_name
from tenfold.data.formula import factors
from tenfold.data.formula.arithmetic import parts_read
from tenfold.data.formula.calendar import Part
from tenfold.data.formula.factors import CategoryFactor, GapFactor, LearntFactor, NumericFactor
from tenfold.data.formula.grammar import Factor, Formula, parse
from tenfold.data.formula.tokens import Token
from tenfold.data.sample import Sample
from tenfold.data.table import Schema, Table
from tenfold.errors import InputError, plural, quote, quote_all, suggestion
from tenfold.findings import collecting, notify, relay
from tenfold.store.records import record, require

# Past either, a formula is far more likely a slip than a plan. The cells take 4 GB.
_MOST_COLUMNS, _MOST_CELLS = 20_000, 500_000_000


@record("formula_blueprint")
class FormulaBlueprint(Blueprint):
    """The design is one block for each of `products`, which lists positions in `factors`.

    A block has every product of one column from each factor; as in R, the first varies fastest.
    The sources are the formula's terms, and `names` spells them.
    """

    names: tuple[str, ...]
    factors: tuple[LearntFactor, ...]
    products: tuple[tuple[int, ...], ...]

    def check(self) -> None:
        used = {index for product in self.products for index in product}
        require(all(self.products) and used == set(range(len(self.factors))), "products of the factors")
        width = max((columns.stop for _, columns in self.blocks()), default=0)
        require(width == len(self.terms) == len(self.sources) == len(self.indicator), "a name for each term")
        require(((self.sources >= 0) & (self.sources < len(self.names))).all(), "sources in range")

    def check_schema(self, schema: Schema) -> None:
        for factor in self.factors:
            require(all(0 <= column < len(schema) for column in factor.columns), "columns in range")
            factor.check_schema(schema)

    def source_names(self, schema: Schema) -> tuple[str, ...]:
        return self.names

    def references(self, schema: Schema) -> dict[str, str]:
        return {
            factors.part_name(schema.names[each.column], each.part): each.coding.reference
            for each in self.factors
            if isinstance(each, CategoryFactor) and each.coding.reference is not None
        }

    def uses(self, n_columns: int) -> Mask:
        used = np.zeros((len(self), n_columns), dtype=bool)
        for product, terms in self.blocks():
            used[terms, [column for index in product for column in self.factors[index].columns]] = True
        return used

    def level_counts(self) -> dict[int, int]:
        categories = (each for each in self.factors if isinstance(each, CategoryFactor))
        return {each.column: each.coding.n_levels for each in categories if each.part is None}

    def blocks(self) -> Iterator[tuple[tuple[int, ...], slice]]:
        """Each product, and its columns in the design."""
        stop = 0
        for product in self.products:
            start, stop = stop, stop + math.prod(len(self.factors[index]) for index in product)
            yield product, slice(start, stop)

    def apply(self, table: Table) -> Matrix:
        design = np.empty((len(table), len(self)), order="F")
        with collecting() as findings, np.errstate(over="ignore", invalid="ignore"):
            values = [factor.apply(table) for factor in self.factors]
            for product, columns in self.blocks():
                design[:, columns] = reduce(_cross, (values[index] for index in product))
        relay(findings)  # once, though a column may be coded in two ways
        if not np.isfinite(design).all():
            row, column = np.argwhere(~np.isfinite(design))[0]
            raise InputError(f"The term {quote(self.terms[column])} overflows in row {row + 1}. Rescale it.")
        return design


def _cross(fast: Matrix, slow: Matrix) -> Matrix:
    return (slow[:, :, None] * fast[:, None, :]).reshape(len(fast), slow.shape[1] * fast.shape[1])


def read_formula(text: object, schema: Schema, *, intercept: bool, exposure: str | None = None) -> Formula:
    categories = [schema.names[column] for column in schema.categories]
    return parse(text, schema.given or schema.names, categories, intercept=intercept, exposure=exposure)


def check_formula(formula: Formula, sample: Sample) -> None:
    """Refuse a formula that the training rows cannot support.

    Tuning folds are not held to this: one may lack the reference level, or a distinct value.
    """
    table = sample.table
    check_kinds(formula, table.schema)
    for factor in formula.factors:
        if factor.function == "C" or factor == Factor(factor.column):
            continue
        x = factors.transformed(table, factor, sample.rows)
        needed = factors.values_needed(factor)
        if needed and (found := len(factors.distinct(x))) < needed:
            raise formula.mistake(
                factor,
                f"{quote(factor.name)} needs {plural(needed, 'distinct value')}, but the training rows have "
                f"{found:,}. Ask for a smaller basis, or use C().",
            )
    for name, (column, part) in referenced(formula, table.schema).items():
        check_reference(formula, name, category_of(table, column, part)[1])


def referenced(formula: Formula, schema: Schema) -> dict[str, tuple[int, Part | None]]:
    """The column, and any part of its dates, of each category that is given a reference level."""
    position = schema.positions
    sources = {
        factors.part_name(factor.column, factor.part): (position[factor.column], factor.part)
        for factor in formula.factors
        if factor.function == "C" or not factor.part
    }
    return {name: sources[name] for name in formula.references if name in sources}


def check_kinds(formula: Formula, schema: Schema) -> None:
    kinds = dict(zip(schema.names, schema.kinds, strict=True))
    for factor in formula.factors:
        for at, part in [(0, factor.part)] if factor.part else parts_read(factor.program):
            if (kind := kinds[factor.columns[at]]) != "date":
                message = (
                    f"{part}() needs dates, but {quote(factor.columns[at])} is a {kind}. Convert it with "
                    "pandas.to_datetime, or read the file with tenfold.read_table."
                )
                raise formula.mistake(factor, message)
        if factor.function == "C" or factor == Factor(factor.column):
            continue
        for name in factor.columns:
            if kinds[name] == "category":
                raise formula.mistake(
                    factor, f"{quote(factor.name)} needs numbers, but {quote(name)} is a category."
                )


def check_reference(formula: Formula, name: str, alone: Table) -> None:
    """Refuse a reference level that a category's rows lack."""
    token, levels = formula.references[name], alone.compact().schema.levels[0]
    if _level(token, levels) is None:
        message = f"{quote(name)} has no level {quote(token.text)} in the training rows."
        raise formula.mistake(token, f"{message} {suggestion(token.text, levels) if levels else ''}")


def is_plain(formula: Formula, schema: Schema) -> bool:
    """Whether the terms are just the columns."""
    return formula.terms == tuple((Factor(name),) for name in schema.names) and not formula.references


def learn_products(
    formula: Formula, sample: Sample, *, reference: bool, intercept: bool, max_levels: int | None
) -> FormulaBlueprint:
    """Learn a formula's levels, bases and fills. Without `reference`, every category keeps all its levels."""
    learner = Learner(formula, sample.table, sample.weights, max_levels)
    return learner.learn(reference=reference, intercept=intercept)


def _whole_factors(formula: Formula, schema: Schema, intercept: bool) -> Iterator[set[Factor]]:
    """For each term, the categories that need all their levels, by the rule of marginality.

    A category may leave out a level if the rest of its term is already in the model: as an earlier
    term, or as an earlier term summed over some of its categories. The empty term is the intercept.
    """
    kinds = dict(zip(schema.names, schema.kinds, strict=True))
    discrete = {
        factor
        for factor in formula.factors
        if factor.function == "C" or (factor == Factor(factor.column) and kinds[factor.column] == "category")
    }
    flags = {Factor(name) for name, kind in kinds.items() if kind == "boolean"}
    # By a term's numeric factors, the sets of categories that they have been crossed with.
    earlier: dict[frozenset[Factor], list[set[Factor]]] = defaultdict(list)
    if intercept:
        earlier[frozenset()].append(set())
    for term in formula.terms:
        # A lone boolean is a 0/1 column, as without a formula, and cannot stand in for the intercept.
        own = {factor for factor in term if factor in discrete or (factor in flags and len(term) > 1)}
        crossed = earlier[frozenset(term) - own]
        yield {factor for factor in own if not any(own - {factor} <= other for other in crossed)}
        crossed.append(own)
        if term[0] in flags and len(term) == 1 and earlier[frozenset()]:
            earlier[frozenset()].append({term[0]})


class Learner:
    """Gathers the blocks of a design, learning each factor once."""

    def __init__(self, formula: Formula, table: Table, weights: Vector, max_levels: int | None) -> None:
        self.formula, self.table, self.weights, self.max_levels = formula, table, weights, max_levels
        self.position = table.schema.positions
        self.known: dict[tuple[Factor, bool | None], int] = {}
        self.factors: list[LearntFactor] = []
        self.labels: list[list[str]] = []
        self.products: list[tuple[int, ...]] = []
        self.columns: list[tuple[str, int, bool]] = []  # name, source, and whether it is an indicator
        self.marked: list[str] = []

    def learn(self, *, reference: bool, intercept: bool) -> FormulaBlueprint:
        if (named := self.formula.references) and not reference:
            message = f"A penalised model keeps every level, so {quote_all(named)} has no reference."
            notify("reference_unused", message, named, quiet=True)
        with np.errstate(over="ignore", invalid="ignore"):  # applying the blueprint names the term
            for source, whole in enumerate(_whole_factors(self.formula, self.table.schema, intercept)):
                self.add_term(source, whole, reference)
        return self.blueprint()

    def add_term(self, source: int, whole: set[Factor], reference: bool) -> None:
        term = self.formula.terms[source]
        product = tuple(self._factor(factor, factor in whole, reference) for factor in term)
        width = len(self.columns) + math.prod(len(self.factors[index]) for index in product)
        if width > _MOST_COLUMNS + 2 * len(self.position) or width * len(self.table) > _MOST_CELLS:
            raise self.formula.mistake(
                term[-1],
                f"With {quote(term_name(term))}, the design has {len(self.table):,} rows and {width:,} columns, "
                "which is too large. Cross fewer factors, use smaller bases, or pool levels with max_levels.",
            )
        self._add_block(source, product)
        # A column's gaps are marked once, with the first term that fills them.
        for factor, index in zip(term, product, strict=True):
            learnt = self.factors[index]
            for name, column in zip(factor.columns, learnt.columns, strict=True):
                filled = isinstance(learnt, NumericFactor) and self.table.has_gaps[column]
                if filled and name not in self.marked:
                    self.marked.append(name)
                    self._add_block(source, (self._keep(GapFactor(column), [f"{name}[{GAP_LEVEL}]"]),))

    def _add_block(self, source: int, product: tuple[int, ...]) -> None:
        names = self.labels[product[0]]
        for index in product[1:]:
            names = [f"{fast}:{slow}" for slow in self.labels[index] for fast in names]
        indicator = all(self._is_indicator(self.factors[index]) for index in product)
        self.products.append(product)
        self.columns += [(name, source, indicator) for name in names]

    def _is_indicator(self, factor: LearntFactor) -> bool:
        if not isinstance(factor, NumericFactor):
            return True
        is_plain_column = not (factor.steps or factor.program) and factor.basis is None
        return is_plain_column and self.table.schema.kinds[factor.column] == "boolean"

    def _keep(self, factor: LearntFactor, labels: list[str]) -> int:
        self.factors.append(factor)
        self.labels.append(labels)
        return len(self.factors) - 1

    def _factor(self, factor: Factor, whole: bool, reference: bool) -> int:
        column = self.position[factor.column]
        discrete = whole or factor.function == "C" or self.table.schema.kinds[column] == "category"
        contrasted = (reference and not whole) if discrete else None
        if (factor, contrasted) not in self.known:
            learnt = (
                self._numeric(factor, column)
                if contrasted is None
                else self._category(column, factor.part, contrasted)
            )
            self.known[factor, contrasted] = self._keep(learnt, factors.labels_of(factor, learnt))
        return self.known[factor, contrasted]

    def _numeric(self, factor: Factor, column: int) -> NumericFactor:
        return factors.learn_numeric(factor, self.table, column, self.weights)

    def _reference(self, alone: Table, contrasted: bool) -> bool | str:
        token = self.formula.references.get(alone.schema.names[0])
        named = _level(token, alone.compact().schema.levels[0]) if token and contrasted else None
        return contrasted if named is None else named

    def _category(self, column: int, part: Part | None, contrasted: bool) -> CategoryFactor:
        values, alone = category_of(self.table, column, part)
        reference = self._reference(alone, contrasted)
        coding = learn_coding(alone, 0, self.weights, reference=reference, max_levels=self.max_levels)
        return CategoryFactor(column, values, coding, part)

    def blueprint(self) -> FormulaBlueprint:
        terms = tuple(name for name, _, _ in self.columns)
        if repeated := [name for name, count in Counter(terms).items() if count > 1]:
            raise InputError(
                f"The formula gives two terms the name {quote(repeated[0])}. Use only one of them."
            )
        notify_filled(self.marked)
        return FormulaBlueprint(
            terms,
            np.array([source for _, source, _ in self.columns], dtype=np.int64),
            np.array([indicator for _, _, indicator in self.columns], dtype=bool),
            tuple(map(term_name, self.formula.terms)),
            tuple(self.factors),
            tuple(self.products),
        )


def term_name(term: tuple[Factor, ...]) -> str:
    return ":".join(factor.name for factor in term)


def category_of(table: Table, column: int, part: Part | None = None) -> tuple[Vector | None, Table]:
    natural = table.schema.kinds[column] == "category"
    values = None if natural else factors.distinct(factors.column_of(table, column, part))
    return values, factors.as_category(table, column, values, part)


def _level(token: Token, levels: tuple[str, ...]) -> str | None:
    """The level that a token names: 3.0 names "3", and TRUE names "True"."""
    spellings = [token.text]
    with suppress(ValueError):
        spellings.append(level_name(float(token.text)))
    if token.text.lower() in ("true", "false"):
        spellings.append(token.text.capitalize())
    return next((spelling for spelling in spellings if spelling in levels), None)
