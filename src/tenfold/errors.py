"""Errors, warnings, and the wording that their messages share."""

import difflib
import re
from collections.abc import Iterable


class TenfoldError(Exception):
    """The base of every error that tenfold raises."""


class InputError(TenfoldError, ValueError):
    """The data or a setting cannot be used. The message names the cause and the remedy."""


class InputTypeError(InputError, TypeError):
    """Input of a type that cannot be used."""


class ModelFileError(InputError):
    """A model cannot be saved, or a file cannot be opened as a model."""


class TenfoldWarning(UserWarning):
    """Something was dropped, filled or guessed, or did not converge."""


# Control characters, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Users' text with control characters spelled out, so that it cannot drive a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], str(text))


def quote(name: object) -> str:
    """A name, level or cell as it appears in a message."""
    text = printable(name)
    return f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."'


def quote_all(names: Iterable[object], most: int = 8) -> str:
    """Quoted names as a phrase: `"a", "b" and 3 more`."""
    every = list(names)
    words = [quote(name) for name in every[:most]]
    if len(every) > most:
        words.append(f"{len(every) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def suggestion(name: object, options: Iterable[object]) -> str:
    """A sentence that offers the nearest option, or lists the options when none is near."""
    folded = {str(option).casefold(): option for option in options}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    if nearest:
        return f"Did you mean {quote(folded[nearest[0]])}?"
    return f"Choose from {quote_all(folded.values(), most=12)}."
