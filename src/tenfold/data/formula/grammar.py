"""A formula's text as a list of terms, by recursive descent.

    formula  = [[column] "~"] sum
    sum      = ["-"] product {("+" | "-") product}
    product  = crossing {"*" crossing}
    crossing = atom {":" atom}
    atom     = "(" sum ")" | "." | variable | function "(" variable {"," [name "="] value} ")"
    variable = column | part "(" column ")" | ("log" | "sqrt") "(" variable [("+" | "-") number] ")"
             | "I" "(" addition ")"
    part     = "hour" | "weekday" | "month"

    addition = multiple {("+" | "-") multiple}
    multiple = power {("*" | "/") power}
    power    = ("+" | "-") power | operand [("^" | "**") power]
    operand  = number | column | part "(" column ")" | ["log" | "sqrt" | "exp" | "abs" | "I"] "(" addition ")"

Outside parentheses, a sum may also hold 1 or 0, which stand for the intercept and its absence.
A part of a date is a category where it stands alone or in C(), and a number inside any other function.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from tenfold.data.columns import level_name
from tenfold.data.formula.arithmetic import FUNCTIONS, MOST_INSTRUCTIONS, Instruction, Program, spell
from tenfold.data.formula.calendar import PARTS, Part
from tenfold.data.formula.left_side import split_sides
from tenfold.data.formula.tokens import Token, mistake
from tenfold.errors import InputError, quote, quote_all, suggestion

MOST_TERMS = 10_000
_MOST_DEPTH, _MOST_LETTERS, _MOST_WORK = 30, 1_000_000, 1_000_000

_TRANSFORMS = ("log", "sqrt")
# Each function's parameters after the first, and the defaults of those that may be left out.
_PARAMETERS = {
    "poly": ("degree", "raw"),
    "spline": ("df",),
    "fourier": ("order", "period"),
    "rbf": ("centres",),
    "C": ("reference",),
}
_DEFAULTS = {"raw": False, "reference": None}
_LARGEST = {"degree": 30, "df": 500, "order": 500, "centres": 500}
_POWERS = 'For powers, write I(x^2) or poly(x, 2); for interactions, use ":" or "*".'
_HINTS = {
    "^": _POWERS,
    "**": _POWERS,
    "~": 'A formula has one "~", after the name of the target.',
    "/": 'For b within a, write "a + a:b". For a ratio, write I(a / b).',
}
_SYNONYMS = {"factor": "C", "as.factor": "C"}
# What to write in place of a function that R has.
_INSTEAD = {
    "offset": 'For offset(log(x)), use GeneralizedRegression with exposure="x", and leave it out of the formula.',
    "ns": "For a natural spline, write spline(x, df).",
    "exp": "Write I(exp(x)).",
    "abs": "Write I(abs(x)).",
}

# A transform, and the number that is added before it. A part of a date can only be the first step.
Step: TypeAlias = tuple[Literal["log", "sqrt"] | Part, float]


def part_in(steps: tuple[Step, ...]) -> Part | None:
    """The part of a date with which the steps begin, if they do."""
    return next((part for part in PARTS if steps and steps[0][0] == part), None)


@dataclass(frozen=True)
class Factor:
    """A column, after its `steps` and then its `function`, if any. `at` is its place in the text.

    With a `program`, the steps start from that arithmetic, whose inputs are the column and then the `others`.
    """

    column: str
    steps: tuple[Step, ...] = ()
    function: str = ""
    arguments: tuple[Any, ...] = ()
    at: int = field(default=0, compare=False)
    program: Program = ()
    others: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.column, *self.others

    @property
    def part(self) -> Part | None:
        return part_in(self.steps)

    @property
    def name(self) -> str:
        name = spell(self.program, self.columns) if self.program else self.column
        for transform, shift in self.steps:
            added = f" {'+' if shift > 0 else '-'} {level_name(abs(shift))}" if shift else ""
            name = f"{transform}({name}{added})"
        shown = [_spell(argument) for argument in self.arguments if argument is not False]
        if not self.function or (self.function == "C" and self.part):
            return name
        return f"{self.function}({', '.join([name, *shown])})"


def _spell(argument: Any) -> str:
    if isinstance(argument, tuple):
        return f"[{', '.join(map(level_name, argument))}]"
    return "raw=True" if argument is True else level_name(argument)


@dataclass(frozen=True)
class Formula:
    """Each term is a product of factors. As in R, main effects come first, then pairs, and so on.

    `references` holds the token of each level that `C` names, by column or by a part such as "hour(t)".
    """

    text: str
    terms: tuple[tuple[Factor, ...], ...]
    references: dict[str, Token]

    @property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for factor in self.factors for column in factor.columns))

    def mistake(self, where: Factor | Token, message: str) -> InputError:
        return mistake(self.text, where.at, message)


def parse(
    text: object,
    columns: Sequence[str],
    categories: Collection[str] = (),
    *,
    intercept: bool = True,
    exposure: str | None = None,
) -> Formula:
    """The terms of a formula over these columns. For one of `categories`, `C(x)` is the same factor as x.

    A dot stands for every column but the target and the `exposure`.
    """
    if not isinstance(text, str):
        raise InputError(f'formula must be text, such as "a + log(b)", or None; got a {type(text).__name__}.')
    if len(text) > _MOST_LETTERS:
        raise InputError(f'The formula is over {_MOST_LETTERS:,} characters long. Use "." for every column.')
    return _Parser(text, columns, categories, intercept, exposure).formula()


def _is_part(variable: Factor) -> bool:
    """Whether it is a part of a date, with no transform around it."""
    return variable.part is not None and len(variable.steps) == 1


# An ordered set of terms, each a set of factors' numbers.
_Terms: TypeAlias = dict[frozenset[int], None]


class _Parser:
    def __init__(
        self,
        text: str,
        columns: Sequence[str],
        categories: Collection[str],
        intercept: bool,
        exposure: str | None,
    ):
        self.text, self.columns, self.categories = text, dict.fromkeys(columns), set(categories)
        self.intercept, self.exposure = intercept, exposure
        self.target, tokens = split_sides(text)
        self.tokens = tokens[::-1]
        self.numbers: dict[Factor, int] = {}
        self.references: dict[str, Token] = {}
        self.work = 0

    def formula(self) -> Formula:
        terms = self.sum(0)
        if self.next.kind != "end":
            raise self.unexpected('"+", "-", "*" or ":"')
        factors = list(self.numbers)
        ordered = (tuple(factors[number] for number in sorted(term)) for term in sorted(terms, key=len))
        formula = Formula(self.text, tuple(ordered), self.references)
        for factor in formula.factors:
            if target := next(filter(self.is_target, factor.columns), None):
                raise formula.mistake(factor, f"{quote(target)} is the target, so it cannot be a term too.")
        return formula

    def is_target(self, column: str) -> bool:
        return self.target is not None and column == self.target.text

    @property
    def next(self) -> Token:
        return self.tokens[-1]

    def accept(self, *symbols: str) -> Token | None:
        return self.tokens.pop() if self.next.kind == "symbol" and self.next.text in symbols else None

    def expect(self, symbol: str) -> Token:
        if token := self.accept(symbol):
            return token
        raise self.unexpected(quote(symbol))

    def name_before(self, symbol: str) -> bool:
        return self.next.kind == "name" and self.tokens[-2][:2] == ("symbol", symbol)

    def fail(self, token: Token, message: str) -> InputError:
        return mistake(self.text, token.at, message)

    def unexpected(self, wanted: str) -> InputError:
        token = self.next
        if token.kind == "end":
            return self.fail(token, f"Expected {wanted}, but the formula ends.")
        hint = _HINTS.get(token.text, "")
        if token.kind != "symbol":
            hint = "A name that is a number, or has spaces or symbols, goes in back-quotes: `my column`."
        return self.fail(token, f"Expected {wanted}, not {quote(token.text)}. {hint}".rstrip())

    def spend(self, token: Token, work: int, depth: int = 0) -> None:
        """Stop a runaway before it takes the memory or the stack."""
        self.work += work
        if self.work > _MOST_WORK:
            raise self.fail(token, "This expands to too many terms. Name the interactions that you need.")
        if depth > _MOST_DEPTH:
            raise self.fail(token, f"Parentheses are nested more than {_MOST_DEPTH} deep.")

    def sum(self, depth: int) -> _Terms:
        terms: _Terms = {}
        sign = self.accept("+", "-")
        while True:
            adding = sign is None or sign.text == "+"
            if depth == 0 and self.next[:2] in (("number", "0"), ("number", "1")):
                self.constant(self.tokens.pop(), adding)
            elif adding:
                terms.update(self.product(depth))
            else:
                for term in self.product(depth):
                    terms.pop(term, None)
            if not (sign := self.accept("+", "-")):
                return terms

    def constant(self, token: Token, adding: bool) -> None:
        wanted = (token.text == "1") == adding
        if wanted != self.intercept:
            hint = f" The column of that name is written `{token.text}`." * (token.text in self.columns)
            verb = "have" if wanted else "leave out"
            raise self.fail(token, f"To {verb} the intercept, set fit_intercept={wanted}.{hint}")

    def product(self, depth: int) -> _Terms:
        terms = self.crossing(depth)
        while token := self.accept("*"):
            more = self.crossing(depth)
            terms = terms | more | self.cross(token, terms, more)
        return terms

    def crossing(self, depth: int) -> _Terms:
        terms = self.atom(depth)
        while token := self.accept(":"):
            terms = self.cross(token, terms, self.atom(depth))
        return terms

    def cross(self, token: Token, left: _Terms, right: _Terms) -> _Terms:
        self.spend(token, len(right) * sum(map(len, left)) + len(left) * sum(map(len, right)))
        terms = dict.fromkeys(one | other for one in left for other in right)
        if len(terms) > MOST_TERMS:
            raise self.fail(
                token, f"This expands to over {MOST_TERMS:,} terms. Name the interactions that you need."
            )
        return terms

    def atom(self, depth: int) -> _Terms:
        if token := self.accept("("):
            self.spend(token, 1, depth + 1)
            terms = self.sum(depth + 1)
            self.expect(")")
            return terms
        if token := self.accept("."):
            self.spend(token, len(self.columns))
            others = (each for each in self.columns if each != self.exposure and not self.is_target(each))
            factors = [Factor(column, at=token.at) for column in others]
        elif self.name_before("(") and self.next.text in _PARAMETERS | _SYNONYMS:
            factors = [self.call(depth)]
        else:
            variable = self.variable(depth)
            factors = [replace(variable, function="C") if _is_part(variable) else variable]
        return {frozenset([self.numbers.setdefault(factor, len(self.numbers))]): None for factor in factors}

    def variable(self, depth: int) -> Factor:
        if self.next.kind not in ("name", "quoted"):
            raise self.unexpected("a column's name")
        called, token = self.name_before("("), self.tokens.pop()
        if not called:
            if token.text not in self.columns:
                hint = suggestion(token.text, self.columns)
                if any(name.startswith(token.text) and not name.isidentifier() for name in self.columns):
                    hint += " A name with spaces or symbols goes in back-quotes: `my column`."
                raise self.fail(token, f"There is no column {quote(token.text)}. {hint}")
            return Factor(token.text, at=token.at)
        if token.text in _PARAMETERS | _SYNONYMS:
            raise self.fail(token, f'{token.text}() cannot go inside a function. Cross terms with ":".')
        if part := next((part for part in PARTS if part == token.text), None):
            return self.part(token, part, depth)
        if token.text == "I":
            return self.arithmetic(token, depth)
        if token.text not in _TRANSFORMS:
            functions = quote_all([*_TRANSFORMS, "I", *_PARAMETERS, *PARTS], most=20)
            hint = _INSTEAD.get(token.text, f"The functions are {functions}.")
            raise self.fail(token, f"There is no function {quote(token.text)}. {hint}")
        self.spend(self.expect("("), 1, depth + 1)
        inner = self.variable(depth + 1)
        added = self.next[:2] in (("symbol", "+"), ("symbol", "-"))
        if (self.next.kind == "symbol" and self.next.text in "**/^") or (
            added and self.tokens[-2].kind == "name"
        ):
            raise self.fail(self.next, f"Arithmetic goes inside I(), as in I({token.text}(a / b)).")
        shift = self.number() if added else 0.0
        self.expect(")")
        step: Step = ("log" if token.text == "log" else "sqrt", shift)
        return replace(inner, steps=(*inner.steps, step), at=token.at)

    def arithmetic(self, token: Token, depth: int) -> Factor:
        self.spend(self.expect("("), 1, depth + 1)
        inner = _Arithmetic(self)
        inner.addition(depth + 1)
        inner.close()
        if not inner.inputs:
            raise self.fail(token, "I() needs a column. A constant is the intercept.")
        first, *others = inner.inputs
        return Factor(first, at=token.at, program=tuple(inner.program), others=tuple(others))

    def part(self, token: Token, part: Part, depth: int) -> Factor:
        self.spend(self.expect("("), 1, depth + 1)
        inner = self.variable(depth + 1)
        if inner.steps or inner.program:
            raise self.fail(token, f"{part}() takes a column of dates itself, not a function of one.")
        self.expect(")")
        return Factor(inner.column, ((part, 0.0),), at=token.at)

    def call(self, depth: int) -> Factor:
        token, _ = self.tokens.pop(), self.expect("(")
        function, variable = _SYNONYMS.get(token.text, token.text), self.variable(depth + 1)
        parameters, given = _PARAMETERS[function], {}
        usage = f"Write {function}(x, {', '.join(name for name in parameters if name != 'raw')})."
        while self.accept(","):
            start, name = self.next, next((name for name in parameters if name not in given), "")
            if self.name_before("="):
                name, _ = self.tokens.pop().text.replace("centers", "centres"), self.expect("=")
            if name not in parameters or name in given:
                raise self.fail(start, f"{function}() does not take this argument. {usage}")
            given[name] = self.argument(name)
        close, values = self.expect(")"), _DEFAULTS | given
        if absent := [name for name in parameters if name not in values]:
            raise self.fail(close, f"{function}() needs its {absent[0]}. {usage}")
        if function == "C":
            return self.category(token, variable, given.get("reference"))
        return replace(variable, function=function, arguments=tuple(map(values.get, parameters)), at=token.at)

    def category(self, token: Token, variable: Factor, reference: Token | None) -> Factor:
        """A reference belongs to the column, so that `C(g, "a") + g:x` uses it in both terms."""
        if variable.program or (variable.steps and not _is_part(variable)):
            raise self.fail(token, "C() takes a column itself, not a function of one.")
        if reference and self.references.setdefault(variable.name, reference).text != reference.text:
            raise self.fail(reference, f"{quote(variable.name)} already has another reference level.")
        function = "" if variable.column in self.categories and not variable.steps else "C"
        return replace(variable, function=function, at=token.at)

    def argument(self, name: str) -> Any:
        token = self.next
        if name == "reference":
            if token[:2] == ("symbol", "-"):
                return Token("number", level_name(self.number()), token.at)
            if token.kind in ("symbol", "end"):
                raise self.unexpected("a level")
            return self.tokens.pop()
        if name == "raw":
            if token.kind != "name" or token.text.lower() not in ("true", "false"):
                raise self.fail(token, "raw must be True or False.")
            return self.tokens.pop().text.lower() == "true"
        if name == "centres" and self.accept("["):
            centres = {self.number()}
            while self.accept(","):
                centres.add(self.number())
            self.expect("]")
            return tuple(sorted(centres))
        number = self.number()
        if name == "period":
            if number <= 0:
                raise self.fail(token, "The period must be above 0.")
            return number
        if not number.is_integer() or not 1 <= number <= _LARGEST[name]:
            raise self.fail(token, f"The {name} must be a whole number from 1 to {_LARGEST[name]}.")
        return int(number)

    def number(self) -> float:
        sign, token = self.accept("+", "-"), self.next
        if token.kind != "number" or not math.isfinite(float(token.text)):
            raise self.fail(token, "Expected a finite number here.")
        return float((sign.text if sign else "") + self.tokens.pop().text)


class _Arithmetic:
    """Reads what is inside I(). Each operator is written after its operands, so a stack can run the result."""

    def __init__(self, parser: _Parser) -> None:
        self.parser = parser
        self.program: list[Instruction] = []
        self.inputs: dict[str, int] = {}

    def write(self, operation: str, value: float = 0.0) -> None:
        if len(self.program) == MOST_INSTRUCTIONS:
            message = f"I() takes up to {MOST_INSTRUCTIONS} numbers, names and operators."
            raise self.parser.fail(self.parser.next, message)
        self.program.append((operation, float(value)))

    def close(self) -> None:
        if not self.parser.accept(")"):
            message = 'Expected ")", or one of the operators that I() has: + - * / ^.'
            raise self.parser.fail(self.parser.next, message)

    def addition(self, depth: int) -> None:
        self.multiple(depth)
        while token := self.parser.accept("+", "-"):
            self.multiple(depth)
            self.write(token.text)

    def multiple(self, depth: int) -> None:
        self.power(depth)
        while token := self.parser.accept("*", "/"):
            self.power(depth)
            self.write(token.text)

    def power(self, depth: int) -> None:
        """As in R, -a^b is -(a^b), and a^b^c is a^(b^c)."""
        self.parser.spend(self.parser.next, 1, depth)
        if sign := self.parser.accept("+", "-"):
            self.power(depth + 1)
            if sign.text == "-":
                self.write("negate")
            return
        self.operand(depth)
        if self.parser.accept("^", "**"):
            self.power(depth + 1)
            self.write("^")

    def operand(self, depth: int) -> None:
        parser, token = self.parser, self.parser.next
        function = parser.tokens.pop().text if parser.name_before("(") and token.text not in PARTS else None
        if function not in (None, "I", *FUNCTIONS):
            functions = quote_all([*FUNCTIONS, *PARTS])
            raise parser.fail(token, f"I() has no function {quote(function)}. Its functions are {functions}.")
        if parser.accept("("):
            self.addition(depth + 1)
            self.close()
            if function in FUNCTIONS:
                self.write(function)
        elif token.kind == "number":
            self.write("number", parser.number())
        else:
            variable = parser.variable(depth)
            self.write(variable.part or "column", self.inputs.setdefault(variable.column, len(self.inputs)))
