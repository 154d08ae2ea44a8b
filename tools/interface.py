"""The public interface, read from the code. `python -m tools.interface` writes its reference, docs/api.md."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import tenfold
from tenfold.predictors.study.model import ClassificationModel, RegressionModel

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "docs" / "api.md"
MODULES = (tenfold, tenfold.assess, tenfold.kernels, tenfold.plots)
# What these do is the same for every estimator, so the reference describes them once.
_SHARED = ("fit", "summary", "findings_", "tuning_", "n_features_in_", "feature_names_in_", "classes_")


def public() -> Iterator[tuple[str, Any]]:
    for module in MODULES:
        for name in sorted(module.__all__):
            if not inspect.ismodule(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value
                if module is tenfold.assess and (result := _result_of(value)):
                    yield f"{module.__name__}.{name}(...)", result
    yield "study.model, for regression", RegressionModel
    yield "study.model, for classes", ClassificationModel


def _result_of(function: Any) -> type | None:
    """The class of tenfold's own that a function returns. Users read its fields, though they never name it."""
    result = inspect.signature(function).return_annotation
    return result if isinstance(result, type) and result.__module__.startswith("tenfold") else None


def field_names(cls: type) -> list[str]:
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    return list(getattr(cls, "_fields", ()))


def public_fields(cls: type) -> list[str]:
    return [name for name in field_names(cls) if not name.startswith("_")]


def members(cls: type) -> Iterator[tuple[str, Any]]:
    """The public methods and properties that tenfold itself defines."""
    for name in sorted(dir(cls)):
        owner = next((base for base in cls.__mro__ if name in vars(base)), object)
        hidden = (
            name.startswith("_")
            or name in ("check", "get_params", "set_params")
            or re.fullmatch(r"set_\w+_request", name)
        )
        if owner.__module__.startswith("tenfold") and not hidden:
            value = getattr(cls, name)
            if (callable(value) or isinstance(value, property | cached_property)) and not _is_internal(value):
                yield name, value


def _is_internal(value: Any) -> bool:
    """Whether a member is for the rest of tenfold, and not for users."""
    return (inspect.getdoc(value) or "").startswith("Internal.")


def signature(value: Any) -> str:
    """The arguments without their annotations; nothing for what users do not call."""
    if isinstance(value, type):
        built_by_users = hasattr(value, "get_params")
        if not built_by_users:
            return ""
    elif not callable(value):
        return ""
    parameters = (each for each in inspect.signature(value).parameters.values() if each.name != "self")
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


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
    example = dict(members(tenfold.DecisionTreeClassifier))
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
            if fields := public_fields(value):
                parts.append(f"Fields: {', '.join(f'`{field}`' for field in fields)}.")
            own = [
                (member, each)
                for member, each in members(value)
                if member not in _SHARED or inspect.getdoc(each) != inspect.getdoc(example[member])
            ]
            parts += [_member_table(own)] * bool(own)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    REFERENCE.write_text(reference(), encoding="utf-8")
