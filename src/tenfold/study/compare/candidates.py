"""Which models the main job compares."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import is_classifier, is_regressor

from tenfold.data.sample import Sample
from tenfold.errors import InputError, quote, quote_all, suggestion
from tenfold.estimator.base import Estimator
from tenfold.estimator.family import TO_PREDICT, Family, Shape
from tenfold.findings import notify
from tenfold.models.blend.family import BLEND
from tenfold.models.foreign.estimators import as_own
from tenfold.models.ordinal.order import are_numbers
from tenfold.predictors.study.target import Target
from tenfold.study.compare.families import BASELINE, FAMILIES, family_of
from tenfold.study.options import Options

# A default model may cost this many seconds in all, by its own rough reckoning.
_SECONDS_A_MODEL = {"quick": 15, "normal": 60, "thorough": 300}
# On a smaller table most fits spend their time in the interpreter, and threads only queue for it.
_FEWEST_CELLS_FOR_THREADS = 8000


@dataclass(frozen=True)
class Candidate:
    """An unfitted estimator under its name on the leaderboard."""

    name: str
    estimator: Estimator[Any]
    blends: bool = False  # it is made of the other candidates, and not fitted by itself

    @property
    def family(self) -> Family:
        return family_of(self.estimator)


def check_models(models: Any) -> tuple[str, ...] | Mapping[str, Any] | None:
    """The `models` option as names, or as a mapping of names to estimators."""
    if models is None:
        return None
    if isinstance(models, Mapping):
        for name, estimator in models.items():
            if name == "baseline" or not isinstance(name, str):
                raise InputError(f'A model needs a name in text, other than "baseline"; got {name!r}.')
            has_methods = hasattr(estimator, "fit") and hasattr(estimator, "get_params")
            if isinstance(estimator, type) or not has_methods:
                raise InputError(
                    f"models[{quote(name)}] must be a scikit-learn estimator; got {estimator!r}."
                )
        return dict(models)
    if isinstance(models, str):
        models = models.split(",")
    given = list(models) if isinstance(models, Iterable) else [models]
    if not all(isinstance(name, str) for name in given):
        raise InputError(f'models must be names, or a dict such as {{"mine": estimator}}; got {models!r}.')
    names = [name.strip() for name in given]
    for name in names:
        if name not in FAMILIES:
            raise InputError(f"There is no model {quote(name)}. {suggestion(name, FAMILIES)}")
    if BLEND.name in names and not set(names) - {BLEND.name, BASELINE.name}:
        raise InputError(
            "blend averages the other models, so name some beside it, as in --models ridge,boosting,blend."
        )
    return tuple(dict.fromkeys(names))


def shape_of(rows: Sample, target: Target, fits: int, effort: str) -> Shape:
    shape = Shape.of(rows, fits, effort)
    order = (
        None
        if target.order is None or target.classes is None
        else tuple(target.classes[target.shown].tolist())
    )
    return replace(shape, exposure=target.exposure, order=order)


def choose_candidates(shape: Shape, options: Options) -> list[Candidate]:
    """The baseline, then each model that was asked for and suits the table. The others are findings."""
    models, estimators = options.models, {}
    for name, family in FAMILIES.items():
        named = family is BASELINE or (isinstance(models, tuple) and name in models)
        if not named and not (models is None and options.effort in family.efforts and family.suits(shape)):
            continue
        cls = family.classifier if shape.classes else family.regressor
        if cls is None:
            _leave_out(name, f"it is for {'regression' if shape.classes else 'classification'} only")
        elif not named and (reason := family.unsuitable(shape) or _costly(family, shape)):
            _leave_out(name, f"{reason}. Name it in --models to run it anyway")
        else:
            settings = {**(TO_PREDICT if family.gives_tests else {}), **family.settings(shape)}
            estimators[name] = _set(cls(**settings), random_state=options.seed)
    for name, estimator in models.items() if isinstance(models, Mapping) else ():
        other = is_regressor if shape.classes else is_classifier
        if hasattr(estimator, "__sklearn_tags__") and other(estimator):
            _leave_out(name, f"it is not a {'classifier' if shape.classes else 'regressor'}")
        else:
            estimators[name] = as_own(estimator, bool(shape.classes), options.seed)
    for estimator in estimators.values():
        _set(estimator, n_jobs=options.jobs if family_of(estimator).compiled else useful_jobs(shape, options))
    return [
        Candidate(name, estimator, name == BLEND.name and not isinstance(models, Mapping))
        for name, estimator in estimators.items()
    ]


def give_order(candidates: list[Candidate], shape: Shape, target: Target) -> None:
    """Hand the order of the classes to each candidate that needs one and has none of its own."""
    for each in candidates:
        if not each.family.needs_order or each.estimator.get_params()["order"] is not None:
            continue
        if shape.order is None and target.classes is not None and not are_numbers(target.classes):
            raise InputError(
                f"The model {quote(each.name)} needs ordered classes, but those of {quote(target.name)} have no "
                f"order: {quote_all(target.labels)}. List them from the lowest in --order."
            )
        _set(each.estimator, order=shape.order)


def useful_jobs(shape: Shape, options: Options) -> int:
    """The threads that are worth using. A user's own models may be slow on a table of any size."""
    tiny = shape.rows * shape.terms < _FEWEST_CELLS_FOR_THREADS and not isinstance(options.models, Mapping)
    return 1 if tiny else options.jobs


def _costly(family: Family, shape: Shape) -> str | None:
    if shape.fits * family.cost(shape) <= _SECONDS_A_MODEL[shape.effort]:
        return None
    classes = f" and {shape.classes} classes" if shape.classes > 2 else ""
    return f"with {shape.rows:,} rows of {shape.terms:,} terms{classes}, it would take far longer than the others"


def _leave_out(name: str, reason: str) -> None:
    notify("model_skipped", f"The model {quote(name)} was not run: {reason}.", quiet=True)


def _set(estimator: Estimator[Any], **settings: Any) -> Estimator[Any]:
    own = estimator.get_params(deep=False)
    estimator.set_params(**{name: value for name, value in settings.items() if name in own})
    return estimator
