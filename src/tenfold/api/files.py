"""Saving and loading models. This is the one place that knows every record type."""

import os
import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from tenfold import __version__, models
from tenfold.errors import ModelFileError, printable
from tenfold.estimator.base import Estimator
from tenfold.store.archive import read_archive, write_archive


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a study's model, or any fitted tenfold estimator, to a file that holds only data."""
    if isinstance(model, Estimator) and not model.__sklearn_is_fitted__():
        raise ModelFileError(f"This {type(model).__name__} is not fitted yet. Call fit before saving it.")
    write_archive(model, path, f"tenfold {__version__}")


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model file. No code in it is ever run, so a file from a stranger is safe to open."""
    _register_records()
    model = read_archive(path)
    if not (isinstance(model, Estimator) and model.__sklearn_is_fitted__()):
        raise ModelFileError(f"{printable(path)} holds no fitted model.")
    return model


@cache
def _register_records() -> None:
    """Import every family. The list comes from this package, and never from a file."""
    for module in pkgutil.walk_packages(models.__path__, f"{models.__name__}."):
        import_module(module.name)
