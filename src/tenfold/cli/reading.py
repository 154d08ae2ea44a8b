"""The flags that say how to read a table. Every command has them."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

_PANEL = "Reading the table (found from the file unless given)"


def _flag(kind: Any, metavar: str, text: str, *names: str) -> Any:
    return Annotated[kind | None, typer.Option(*names, metavar=metavar, help=text, rich_help_panel=_PANEL)]


FLAGS = {
    "sheet": _flag(str, "NAME", "A workbook's sheet, by name or counted from 1."),
    "encoding": _flag(str, "NAME", "Such as utf-8, cp1252 or gb18030."),
    "separator": _flag(str, "MARK", "One character, or comma, semicolon, tab, bar or space."),
    "decimal": _flag(str, "MARK", "The decimal mark: point or comma."),
    "header": _flag(str, "LINE", "The line of the names, counted from 1, or none."),
    "day_first": _flag(bool, "", "Whether 03/04/2024 is in April.", "--day-first/--month-first"),
    "gaps": _flag(list[str], "A,B", "Further markers of a gap, such as -200."),
    "text": _flag(list[str], "A,B", "Columns to read as text."),
}


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Put the flags in the place of a command's parameter `reading`, which then gets them as a dict."""

    @wraps(command)
    def run(**options: Any) -> None:
        reading = {name: options.pop(name) for name in FLAGS}
        command(**options, reading=reading)

    own = [each for each in inspect.signature(command).parameters.values() if each.name != "reading"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in FLAGS.items()
    ]
    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
    return run
