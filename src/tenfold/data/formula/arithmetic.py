"""The arithmetic inside I(), as a list of instructions for a stack: `a / 2` is column 0, number 2, "/".

It is plain data, so a model file can hold it, and it can ask for nothing but the operations listed here.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tenfold.arrays import Mask, Vector
from tenfold.data.columns import level_name
from tenfold.data.formula.calendar import PARTS, Part
from tenfold.errors import InputError, plural, quote
from tenfold.store.records import require

# An operation, and its value: the number itself, or else which of the program's inputs to read.
Instruction: TypeAlias = tuple[str, float]
Program: TypeAlias = tuple[Instruction, ...]
# Gives one input's numbers, or those of a part of its dates.
Reader: TypeAlias = Callable[[int, Part | None], Vector]

MOST_INSTRUCTIONS = 500
FUNCTIONS: dict[str, np.ufunc] = {"log": np.log, "sqrt": np.sqrt, "exp": np.exp, "abs": np.abs}
_UNARY = FUNCTIONS | {"negate": np.negative}
_BINARY: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
}
_READS: dict[str, Part | None] = {"column": None, **{part: part for part in PARTS}}
# How tightly each operator binds. A name, a number or a call binds tighter than any.
_BINDING, _TIGHTEST = {"+": 1, "-": 1, "*": 2, "/": 2, "negate": 3, "^": 4}, 5
_NEEDS = {
    "log": "log() needs values above 0",
    "sqrt": "sqrt() needs values of 0 or more",
    "^": "a power is not a finite real number",
}


def parts_read(program: Program) -> list[tuple[int, str]]:
    """The inputs that must be dates, each with the part that is read."""
    return [(int(value), operation) for operation, value in program if operation in PARTS]


def check_program(program: Program, n_inputs: int) -> None:
    """Refuse a loaded program that would not leave exactly one result."""
    require(len(program) <= MOST_INSTRUCTIONS, "shorter arithmetic")
    height = 0
    for operation, value in program:
        if operation in _BINARY:
            height -= 1
        elif operation not in _UNARY:
            require(operation == "number" or (operation in _READS and value in range(n_inputs)), "arithmetic")
            height += 1
        require(height > 0, "an operand for each operator")
    require(height == 1, "one result of arithmetic")


def spell(program: Program, names: Sequence[str]) -> str:
    """The program as R prints it, with only the parentheses that it needs."""
    stack: list[tuple[str, int]] = []

    def operand(binding: int) -> str:
        text, own = stack.pop()
        return text if own >= binding else f"({text})"

    for operation, value in program:
        binding = _BINDING.get(operation, _TIGHTEST)
        if operation in _BINARY:
            from_right = operation == "^"
            right, left = operand(binding + (not from_right)), operand(binding + from_right)
            text = f"{left}{operation}{right}" if operation in "/^" else f"{left} {operation} {right}"
        elif operation in _UNARY:
            text = f"-{operand(binding)}" if operation == "negate" else f"{operation}({operand(0)})"
        elif operation == "number":
            text = level_name(value)
        else:
            text = names[int(value)] if operation == "column" else f"{operation}({names[int(value)]})"
        stack.append((text, binding))
    return f"I({stack[0][0]})"


def calculate(program: Program, read: Reader, gaps: Mask) -> tuple[Vector, list[tuple[str, Mask]]]:
    """Each row's result, and each cause of failure with its rows. A failure, or a gap in any input, gives NaN."""
    stack: list[Vector] = []
    lost, failures = gaps.copy(), []
    for operation, value in program:
        if operation == "number" or operation in _READS:
            is_number = operation == "number"
            stack.append(
                np.full(len(gaps), float(value)) if is_number else read(int(value), _READS[operation])
            )
            continue
        last = stack.pop()
        with np.errstate(all="ignore"):
            result = (
                _BINARY[operation](stack.pop(), last) if operation in _BINARY else _UNARY[operation](last)
            )
        if (failed := ~np.isfinite(result) & ~lost).any():
            by_zero = operation == "/" and last[failed][0] == 0
            cause = "it divides by zero" if by_zero else _NEEDS.get(operation, "it overflows")
            failures.append((cause, failed))
            lost |= failed
        stack.append(result)
    return np.where(lost, np.nan, stack[0]), failures


def undefined(name: str, cause: str, rows: Sequence[int], cells: dict[str, float]) -> InputError:
    """`cells` are the inputs in the first of the `rows`."""
    shown = " and ".join(f"{quote(column)} is {value:g}" for column, value in cells.items())
    return InputError(
        f"{quote(name)} is undefined in {plural(len(rows), 'row')}: {cause}, and in row {rows[0] + 1} {shown}. "
        "Correct those rows, or change the arithmetic."
    )
