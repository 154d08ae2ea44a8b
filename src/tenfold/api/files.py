"""Saving and loading models. This is the one place that knows every record type."""

import os
import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from tenfold import __version__, models
from tenfold.errors import InputTypeError, ModelFileError, printable
from tenfold.estimator.base import Estimator
from tenfold.findings import notify
from tenfold.models.foreign.estimators import Foreign
from tenfold.predictors.study.model import StudyModel
from tenfold.store.archive import read_archive, write_archive


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a study's model, or any fitted tenfold estimator, to a file that holds only data."""
    estimator = model.estimator if isinstance(model, StudyModel) else model
    if isinstance(estimator, Foreign) or not isinstance(estimator, Estimator):
        what = type(estimator.estimator if isinstance(estimator, Foreign) else estimator).__name__
        remedy = (
            "Use pickle for it." if hasattr(estimator, "fit") else "Save study.model, or a fitted estimator."
        )
        raise ModelFileError(
            f"{what} is not a tenfold estimator, so it cannot be saved: a model file holds only data, so that "
            f"opening one never runs code. {remedy}"
        )
    if not estimator.__sklearn_is_fitted__():
        raise ModelFileError(f"This {type(model).__name__} is not fitted yet. Call fit before saving it.")
    write_archive(model, _checked(path), f"tenfold {__version__}")
    if getattr(estimator, "_holds_rows", False):
        notify(
            "holds_rows",
            f"{printable(path)} contains training rows, as a kernel model must. Share it as you would the table.",
        )


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model file. No code in it is ever run, so a file from a stranger is safe to open."""
    register_records()
    model = read_archive(_checked(path))
    if not (
        isinstance(model, StudyModel) or (isinstance(model, Estimator) and model.__sklearn_is_fitted__())
    ):
        raise ModelFileError(f"{printable(path)} holds no fitted model.")
    return model


def _checked(path: Any) -> str | os.PathLike[str]:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"Give the model file as a path; got a {type(path).__name__}.")
    return path


@cache
def register_records() -> None:
    """Import every family. The list comes from this package, and never from a file."""
    for module in pkgutil.walk_packages(models.__path__, f"{models.__name__}."):
        import_module(module.name)
