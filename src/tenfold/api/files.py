"""Saving and loading models."""

import os
from typing import Any

from tenfold import __version__
from tenfold.errors import InputTypeError, ModelFileError, printable
from tenfold.findings import notify
from tenfold.predictors.base import Predictor
from tenfold.predictors.study.model import StudyModel
from tenfold.store.archive import read_archive, write_archive


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a study's model, or any fitted tenfold estimator, to a file that holds only data."""
    # These load scikit-learn, which `load` does without.
    from tenfold.estimator.base import Estimator
    from tenfold.models.foreign.estimators import Foreign

    estimator = model.estimator if isinstance(model, StudyModel) else model
    if isinstance(estimator, Foreign) or not isinstance(estimator, Estimator):
        what = type(estimator.estimator if isinstance(estimator, Foreign) else estimator).__name__
        fits = hasattr(estimator, "fit")
        remedy = "Use pickle for it." if fits else "Save study.model, or a fitted estimator."
        raise ModelFileError(
            f"{what} is not a tenfold estimator, so it cannot be saved: a model file holds only data, so that "
            f"opening one never runs code. {remedy}"
        )
    if (predictor := predictor_in(model)) is None:
        raise ModelFileError(f"This {type(model).__name__} is not fitted yet. Call fit before saving it.")
    saved = model if isinstance(model, StudyModel) else predictor
    write_archive(saved, _checked(path), f"tenfold {__version__}")
    if predictor.fitted.model.holds_rows:
        notify(
            "holds_rows",
            f"{printable(path)} contains training rows, as this model must. Share it as you would the table.",
        )


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model file. No code in it is ever run, so a file from a stranger is safe to open."""
    return read_archive(_checked(path), _as_model)


def _as_model(saved: Any) -> Any:
    if not isinstance(saved, StudyModel | Predictor):
        raise ModelFileError("it holds no fitted model")
    return saved.build() if isinstance(saved, Predictor) else saved


def predictor_in(model: Any) -> Predictor | None:
    """What predicts for a study's model or a fitted tenfold estimator. Anything else has none."""
    if isinstance(model, StudyModel):
        return model.winner.estimator
    from tenfold.estimator.base import Estimator, predictor_of

    return predictor_of(model) if isinstance(model, Estimator) and model.__sklearn_is_fitted__() else None


def _checked(path: Any) -> str | os.PathLike[str]:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"Give the model file as a path; got a {type(path).__name__}.")
    return path
