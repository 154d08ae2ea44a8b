"""The models that the main job can compare, and how each is set up for a table of a given shape."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone, is_classifier, is_regressor

from tenfold.data.sample import Sample
from tenfold.errors import InputError, quote, suggestion
from tenfold.estimator.base import Estimator
from tenfold.findings import notify
from tenfold.models.baseline import BaselineClassifier, BaselineRegressor
from tenfold.models.foreign import ForeignClassifier, ForeignRegressor
from tenfold.models.linear.logistic_ridge import LogisticRidge
from tenfold.models.linear.ridge import Ridge
from tenfold.models.trees.forest import RandomForestClassifier, RandomForestRegressor
from tenfold.study.options import Options
from tenfold.study.shape import Shape


@dataclass(frozen=True)
class Candidate:
    """An unfitted estimator under its name on the leaderboard."""

    name: str
    estimator: Estimator[Any]


@dataclass(frozen=True)
class Family:
    """`unsuited` and `costly` give a reason to leave the family out. Naming it overrides only the second."""

    build: Callable[[Shape], Estimator[Any]]
    default: bool = True
    unsuited: Callable[[Shape], str | None] = lambda shape: None
    costly: Callable[[Shape], str | None] = lambda shape: None


def _baseline(shape: Shape) -> Estimator[Any]:
    return BaselineClassifier() if shape.classes else BaselineRegressor()


def _ridge(shape: Shape) -> Estimator[Any]:
    return LogisticRidge() if shape.classes else Ridge()


def _forest(shape: Shape) -> Estimator[Any]:
    # With many rows, larger leaves and fewer trees bound the model's size at little cost in error.
    size: dict[str, Any] = {
        "n_estimators": 500 if shape.rows <= 20_000 else 200,
        "min_samples_leaf": 1 + shape.rows // 100_000 * 2,
    }
    return RandomForestClassifier(calibrate=True, **size) if shape.classes else RandomForestRegressor(**size)


# From the simplest, which is the order that settles an exact tie.
FAMILIES = {
    "baseline": Family(_baseline),
    "ridge": Family(_ridge),
    "forest": Family(_forest),
}


def check_models(models: Any) -> tuple[str, ...] | Mapping[str, Any] | None:
    """The `models` option as names, or as a mapping of names to estimators."""
    if models is None:
        return None
    if isinstance(models, Mapping):
        for name, estimator in models.items():
            if name == "baseline" or not isinstance(name, str):
                raise InputError(f'A model needs a name in text, other than "baseline"; got {name!r}.')
            if isinstance(estimator, type) or not (
                hasattr(estimator, "fit") and hasattr(estimator, "get_params")
            ):
                raise InputError(
                    f"models[{quote(name)}] must be a scikit-learn estimator; got {estimator!r}."
                )
        return dict(models)
    names = [str(name).strip() for name in (models.split(",") if isinstance(models, str) else models)]
    for name in names:
        if name not in FAMILIES:
            raise InputError(f"There is no model {quote(name)}. {suggestion(name, FAMILIES)}")
    return tuple(dict.fromkeys(names))


def choose_candidates(sample: Sample, options: Options) -> list[Candidate]:
    """The baseline, then each model that was asked for and suits the table. The others are findings."""
    shape, models = Shape.of(sample, options.folds), options.models
    estimators = {"baseline": _baseline(shape)}
    if isinstance(models, Mapping):
        for name, estimator in models.items():
            if is_regressor(estimator) if shape.classes else is_classifier(estimator):
                _leave_out(name, f"it is not a {'classifier' if shape.classes else 'regressor'}")
            else:
                estimators[name] = _own(estimator, shape, options.seed)
    else:
        for name, family in FAMILIES.items():
            if not (family.default if models is None else name in models):
                continue
            if reason := family.unsuited(shape):
                _leave_out(name, reason)
            elif models is None and (reason := family.costly(shape)):
                _leave_out(name, f"{reason}. Name it in --models to run it anyway")
            else:
                estimators[name] = _set(family.build(shape), random_state=options.seed)
    return [Candidate(name, _set(estimator, n_jobs=options.jobs)) for name, estimator in estimators.items()]


def _leave_out(name: str, reason: str) -> None:
    notify("model_skipped", f"The model {quote(name)} was not run: {reason}.", quiet=True)


def _own(estimator: Any, shape: Shape, seed: int) -> Estimator[Any]:
    if isinstance(estimator, Estimator) and (not shape.classes or hasattr(estimator, "predict_proba")):
        copy: Estimator[Any] = clone(estimator)
        return copy
    return (ForeignClassifier if shape.classes else ForeignRegressor)(estimator, seed)


def _set(estimator: Estimator[Any], **settings: Any) -> Estimator[Any]:
    own = estimator.get_params(deep=False)
    estimator.set_params(**{name: value for name, value in settings.items() if name in own})
    return estimator
