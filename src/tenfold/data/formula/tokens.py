"""The words of a formula, and errors that point at one of them."""

import re
import unicodedata
from typing import NamedTuple

from tenfold.errors import InputError, printable

_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))
      | (?P<name>(?!\.(?![\w.]))(?:[\w.]|[^\x00-\x7f\s])+)
      | `(?P<quoted>(?:[^`]|``)*)`
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<symbol>\*\*|\S)""",
    re.VERBOSE,
)
_SHOWN_EACH_SIDE = 50


class Token(NamedTuple):
    """`kind` is number, name, quoted (a back-quoted name), text, symbol or end."""

    kind: str
    text: str
    at: int


def tokenize(formula: str) -> list[Token]:
    tokens = []
    for match in _TOKEN.finditer(formula):
        kind = str(match.lastgroup)
        text = match[kind]
        if kind == "symbol" and text in "`'\"":
            raise mistake(formula, match.start(), "This quotation mark is never closed.")
        text = text[1:-1] if kind == "text" else text.replace("``", "`")
        tokens.append(Token(kind, text, match.start()))
    return [*tokens, Token("end", "", len(formula.rstrip()))]


def mistake(formula: str, at: int, message: str) -> InputError:
    """An error that shows the formula, with a caret under position `at`."""
    line, start, stop = re.sub(r"\s", " ", formula), max(at - _SHOWN_EACH_SIDE, 0), at + _SHOWN_EACH_SIDE
    before = "..." * (start > 0) + printable(line[start:at])
    after = printable(line[at:stop]) + "..." * (stop < len(line))
    indent = sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in before)
    return InputError(f"In the formula: {message}\n    {before}{after}\n    {' ' * indent}^")
