"""The names, arguments and flags that the last release's docs show, and which of them the code has broken.

`python -m tools.release_interface` records those of the code, in tests/release/interface.txt. Run it only to release.
"""

import ast
import re
from collections.abc import Iterator
from typing import Any

import typer

from tenfold.cli import app
from tools.interface import ROOT, members, public, public_fields, signature

RELEASED = ROOT / "tests" / "release" / "interface.txt"


def current() -> list[str]:
    lines = []
    for name, value in public():
        lines.append(name + signature(value))
        if isinstance(value, type):
            lines += [f"{name}.{field}" for field in public_fields(value)]
            lines += [f"{name}.{member}{signature(each)}" for member, each in members(value)]
    commands: Any = typer.main.get_command(app)
    for name, command in commands.commands.items():
        lines += [
            f"tenfold {name} {'/'.join(each.opts + each.secondary_opts)}={each.default!r}"
            for each in command.params
        ]
    return lines


def breaks(released: list[str], now: list[str]) -> Iterator[tuple[str, str]]:
    """Each name, argument or flag whose change would stop a program, with its place. Additions stop none.

    Defaults are not compared: whether a new one breaks a program cannot be read from a signature.
    """
    signatures = dict(map(_parse, now))
    for place, before in map(_parse, released):
        if place not in signatures:
            yield re.split(r"[. ]", place.removesuffix("(...)"))[-1].split("/")[0], place
        else:
            yield from ((name, place) for name in _broken_arguments(before, signatures[place]))


def _parse(line: str) -> tuple[str, ast.arguments]:
    if line.startswith("tenfold "):  # a command's flag
        line = line.partition("=")[0]
    place, arguments = re.fullmatch(r"(.*?)(\((?!\.\.\.\)).*)?", line).groups("()")
    return place, ast.parse(f"def _{arguments}: pass").body[0].args


def _broken_arguments(before: ast.arguments, after: ast.arguments) -> list[str]:
    """Those that are gone, have moved, or must now be given."""
    old, new = ([each.arg for each in arguments.args] for arguments in (before, after))
    keywords = {*new, *(each.arg for each in after.kwonlyargs)}
    broken = [name for position, name in enumerate(old) if new[position : position + 1] != [name]]
    broken += [each.arg for each in before.kwonlyargs if each.arg not in keywords]
    for kind in ("vararg", "kwarg"):
        if getattr(before, kind) and not getattr(after, kind):
            broken.append(getattr(before, kind).arg)
    return sorted({*broken, *(_required(after) - _required(before))})


def _required(arguments: ast.arguments) -> set[str]:
    positional = arguments.args[: len(arguments.args) - len(arguments.defaults)]
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return {each.arg for each in positional} | {each.arg for each, default in keywords if default is None}


if __name__ == "__main__":
    RELEASED.write_text("\n".join(current()) + "\n", encoding="utf-8")
