"""Records: frozen dataclasses of scalars, arrays and other records, each under a tag.

A tag and its field names are part of the model file's format. A new field needs a default, so
that a release's files still open. Any other change to a released record needs a migration.
"""

import inspect
import typing
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, fields, make_dataclass
from functools import cache
from importlib import import_module
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, dataclass_transform

import numpy as np

from tenfold.arrays import Layout
from tenfold.errors import ModelFileError, quote
from tenfold.findings import Finding
from tenfold.store.tags import HOMES

Class = TypeVar("Class", bound=type)

CLASSES: dict[str, type] = {}
TAGS: dict[type, str] = {}

_HAVE_PARAMETERS: set[type] = set()


def saveable(tag: str) -> Callable[[Class], Class]:
    """Let the model file hold a dataclass, or a class with scikit-learn's parameter protocol."""

    def register(cls: Class) -> Class:
        if tag in CLASSES and CLASSES[tag].__qualname__ != cls.__qualname__:
            raise TypeError(f"The tag {tag!r} belongs to {CLASSES[tag].__qualname__}.")
        CLASSES[tag], TAGS[cls] = cls, tag
        return cls

    return register


@dataclass_transform(frozen_default=True, eq_default=False)
def record(tag: str) -> Callable[[Class], Class]:
    """Make a class a saveable frozen dataclass.

    On saving and loading, each field is checked against its annotation. Then the method `check`,
    if there is one, uses `require` on all that prediction relies on: matching shapes, and
    indices in range.
    """

    def define(cls: Class) -> Class:
        dataclass(frozen=True, eq=False)(cls)
        return saveable(tag)(cls)

    return define


@dataclass_transform(eq_default=False)
def with_parameters(cls: Class) -> Class:
    """Write an estimator's `__init__`, which only stores its arguments, from its annotated attributes.

    They are declared as a dataclass's fields are, each with a default. A class's own parameters come before
    those of its bases, so the settings that a family shares end its signatures.

    The class itself does not become a dataclass. Dask hashes and rebuilds one from its fields alone, so it
    would lose the fitted state, and take two fits with the same parameters for one.
    """
    _HAVE_PARAMETERS.add(cls)
    parameters: dict[str, Any] = {}
    for owner in (base for base in cls.__mro__ if base in _HAVE_PARAMETERS):
        by_keyword = False
        for name, hint in inspect.get_annotations(owner).items():
            if hint is KW_ONLY:
                by_keyword = True
            elif name not in parameters:
                parameters[name] = name, hint, field(default=getattr(owner, name), kw_only=by_keyword)
    cls.__init__ = vars(make_dataclass(cls.__name__, parameters.values()))["__init__"]  # type: ignore[misc]
    return cls


@dataclass_transform(eq_default=False)
def saveable_estimator(tag: str) -> Callable[[Class], Class]:
    """Make an estimator `saveable`, and write its `__init__` as `with_parameters` does."""
    return lambda cls: saveable(tag)(with_parameters(cls))


def class_of(tag: str) -> Any:
    """The class under a tag. Its module is imported if need be."""
    if tag not in CLASSES and tag in HOMES:
        import_module(HOMES[tag])
    require(tag in CLASSES, f"a known type, not {quote(tag)} (a newer tenfold may know it)")
    return CLASSES[tag]


def require(condition: object, what: str) -> None:
    """Refuse a record in which `what` does not hold."""
    if not condition:
        raise ModelFileError(f"expected {what}")


def validate(instance: Any) -> None:
    """Check a record's fields against their annotations, and then against each other."""
    for name, hint in _hints(instance.__class__).items():
        require(_matches(getattr(instance, name), hint), f"another type or shape of {name}")
    if hasattr(instance, "check"):
        instance.check()


@cache
def _hints(cls: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(cls, include_extras=True)
    return {each.name: hints[each.name] for each in fields(cls)}


_SCALARS: dict[Any, tuple[type, ...]] = {
    float: (float, int, np.floating, np.integer),
    int: (int, np.integer),
    bool: (bool, np.bool_),
    None: (NoneType,),
}


def _matches(value: Any, hint: Any) -> bool:
    hint = getattr(hint, "__value__", hint)  # newer NumPy defines NDArray with a type statement
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return True
    if origin is Annotated:
        layout: Layout = arguments[1]
        return isinstance(value, np.ndarray) and value.dtype == layout.dtype and value.ndim == layout.ndim
    if origin in (Union, UnionType):
        return any(_matches(value, option) for option in arguments)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        hints = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return len(value) == len(hints) and all(map(_matches, value, hints))
    if origin is dict:
        return isinstance(value, dict) and all(_matches(item, arguments[1]) for item in value.values())
    return isinstance(value, _SCALARS.get(hint, origin or hint))


saveable("finding")(Finding)
