"""A term's name as a reader would have it: `age:region[north]` becomes "age × region: north"."""

import re
from collections.abc import Iterable, Mapping

from tenfold.models.linear.base import INTERCEPT

# Brackets and colons inside a function's parentheses belong to the function.
_ANY_NAME = r"(?>\((?:[^()]|\([^()]*\))*\)|.)+?"


def readable_names(terms: Iterable[str], columns: Iterable[str], labels: Mapping[str, str]) -> list[str]:
    """`labels` may rename a whole term, one factor of it, or a column."""
    # A column's own name may hold a colon or a bracket, so such names are tried first.
    awkward = sorted((name for name in columns if re.search(r"[:\[]", name)), key=len, reverse=True)
    names = "|".join([*map(re.escape, awkward), _ANY_NAME])
    # A colon before a space is no interaction, but part of a derived column's name, as in "day: month".
    factors = re.compile(rf"(?P<factor>(?P<name>{names})(?:\[(?P<level>.*?)\])?)(?::(?! )|\Z)", re.DOTALL)
    labels = {INTERCEPT: "Intercept", **labels}

    def factor(match: re.Match[str]) -> str:
        name = labels.get(match["name"], match["name"])
        return labels.get(match["factor"], name if match["level"] is None else f"{name}: {match['level']}")

    return [labels.get(term) or " × ".join(map(factor, factors.finditer(term))) for term in terms]
