"""The public interface, read from the code. `python -m tools.interface` rewrites the two files made from it.

docs/api.md is the reference. tests/release/interface.txt pins every name, argument, default and flag.
"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import tenfold
from tenfold.cli import app
from tenfold.study.model import ClassificationModel, RegressionModel

ROOT = Path(__file__).parents[1]
REFERENCE, PINNED = ROOT / "docs" / "api.md", ROOT / "tests" / "release" / "interface.txt"
MODULES = (tenfold, tenfold.assess, tenfold.kernels, tenfold.plots)
# What these do is the same for every estimator, so the reference describes them once.
_SHARED = ("fit", "summary", "findings_", "tuning_", "n_features_in_", "feature_names_in_", "classes_")


def public() -> Iterator[tuple[str, Any]]:
    for module in MODULES:
        for name in sorted(module.__all__):
            if not inspect.ismodule(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value
    yield "study.model, for regression", RegressionModel
    yield "study.model, for classes", ClassificationModel


def members(cls: type) -> Iterator[tuple[str, Any]]:
    """The public methods and properties that tenfold itself defines."""
    for name in sorted(dir(cls)):
        owner = next((base for base in cls.__mro__ if name in vars(base)), object)
        hidden = name.startswith("_") or name == "check" or re.fullmatch(r"set_\w+_request", name)
        if owner.__module__.startswith("tenfold") and not hidden:
            value = getattr(cls, name)
            if callable(value) or isinstance(value, property):
                yield name, value


def signature(value: Any) -> str:
    """The arguments without their annotations; nothing for what users do not call."""
    built_for_users = value in (tenfold.Study, RegressionModel, ClassificationModel)
    if (
        not callable(value)
        or built_for_users
        or (isinstance(value, type) and issubclass(value, BaseException))
    ):
        return ""
    parameters = (each for each in inspect.signature(value).parameters.values() if each.name != "self")
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def pinned() -> str:
    lines = []
    for name, value in public():
        lines.append(name + signature(value))
        if isinstance(value, type):
            lines += [f"{name}.{member}{signature(each)}" for member, each in members(value)]
    commands: Any = typer.main.get_command(app)
    for name, command in commands.commands.items():
        lines += [
            f"tenfold {name} {'/'.join(each.opts + each.secondary_opts)}={each.default!r}"
            for each in command.params
        ]
    return "\n".join(lines) + "\n"


def _markdown(value: Any) -> str:
    """A docstring, with numpydoc's sections as lists."""
    prose, *sections = re.split(r"\n\n(\w+)\n-{3,}\n", inspect.getdoc(value) or "")
    parts = [" ".join(paragraph.split()) for paragraph in prose.split("\n\n")]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title not in ("Parameters", "Attributes"):
            parts.append(f"{title}: {' '.join(body.split())}")
            continue
        entries = re.findall(r"^(\S.*)((?:\n+ +.*)*)", body, re.MULTILINE)
        items = [(*head.partition(" : ")[::2], " ".join(text.split())) for head, text in entries]
        parts.append(
            "\n".join(
                f"- `{name}`" + f" ({kind})" * bool(kind) + f": {text}" * bool(text)
                for name, kind, text in items
            )
        )
    return "\n\n".join(filter(None, parts)).replace("<class>", "CLASS")


def _member_table(entries: list[tuple[str, Any]]) -> str:
    cells = [
        (name + signature(value), " ".join(_markdown(value).split()).replace("|", r"\|"))
        for name, value in entries
    ]
    return "\n".join(
        ["| member | meaning |", "|---|---|", *(f"| `{name}` | {text} |" for name, text in cells)]
    )


def reference() -> str:
    example = dict(members(tenfold.LogisticRidge))
    parts = [
        "# API reference",
        "`make docs` writes this page from the docstrings. Whatever is not on it is private.",
        "## Every estimator",
        _member_table([(name, example[name]) for name in _SHARED]),
    ]
    for name, value in public():
        parts.append(f"## {name}")
        parts += [f"`{value.__name__}{signature(value)}`"] * bool(signature(value)) + [_markdown(value)]
        if isinstance(value, type):
            own = [
                (member, each)
                for member, each in members(value)
                if member not in _SHARED or each is not example[member]
            ]
            parts += [_member_table(own)] * bool(own)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    REFERENCE.write_text(reference(), encoding="utf-8")
    PINNED.write_text(pinned(), encoding="utf-8")
